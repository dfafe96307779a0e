"""Updating GeoTIFF tags when the pixel grid changes (OGC GeoTIFF 1.1, section 7.3)."""

import numpy as np

from rdcodec.common.arrays import Doubles
from rdcodec.formats.tiff_structure import Directory, Field, FieldType, get_numbers
from rdcodec.image.transform import Transform

PIXEL_SCALE, TIE_POINTS, TRANSFORMATION, KEY_DIRECTORY = 33550, 33922, 34264, 34735
RPC_COEFFICIENTS = 50844
TAGS = {PIXEL_SCALE, TIE_POINTS, TRANSFORMATION, KEY_DIRECTORY, 34736, 34737, RPC_COEFFICIENTS}
PIXEL_IS_POINT_KEY = (1025, 0, 1, 2)  # GTRasterTypeGeoKey, with the value RasterPixelIsPoint.
RPC_LENGTH = 92
# The indices of the offset, the scale and the 40 polynomial coefficients of each image axis.
RPC_LINE, RPC_SAMPLE = [2, 7, *range(12, 52)], [3, 8, *range(52, 92)]
PLANAR_AXES = [0, 1, 3]  # Of the 4x4 transformation, without the elevation.


def transform_tags(tags: Directory, transform: Transform) -> Directory:
    """Return `tags` such that each pixel keeps its model coordinates after `transform`."""
    keys = get_numbers(tags, KEY_DIRECTORY)
    is_point = PIXEL_IS_POINT_KEY in zip(*(keys[start::4] for start in range(4)), strict=False)
    to_source = _shift_origin(transform.get_inverse_matrix(), 0.5 if is_point else 0)
    scale, points, matrix, rpc = (
        np.array(get_numbers(tags, tag))
        for tag in (PIXEL_SCALE, TIE_POINTS, TRANSFORMATION, RPC_COEFFICIENTS)
    )
    changes: dict[int, Doubles] = {}
    if len(scale) == 3 and len(points) == 6:
        matrix = np.diag([*(scale * [1, -1, 1]), 1])
        matrix[:3, 3] = points[3:] - matrix[:3, :3] @ points[:3]
        tags = {tag: tags[tag] for tag in tags.keys() - {PIXEL_SCALE, TIE_POINTS, TRANSFORMATION}}
    elif len(points) and len(points) % 6 == 0:  # Ground control points.
        points = points.reshape(-1, 6)
        to_result = np.linalg.inv(to_source)
        points[:, :2] = points[:, :2] @ to_result[:2, :2].T + to_result[:2, 2]
        changes[TIE_POINTS] = points
    if matrix.size == 16:
        matrix = matrix.reshape(4, 4)
        matrix[:, PLANAR_AXES] = matrix[:, PLANAR_AXES] @ to_source
        is_north_up = (
            not transform.is_transposed and min(transform.x.stride, transform.y.stride) > 0
        )
        if len(scale) == 3 and len(points) == 6 and is_north_up:
            changes[PIXEL_SCALE] = matrix.diagonal()[:3] * [1, -1, 1]
            changes[TIE_POINTS] = np.array([0, 0, 0, *matrix[:3, 3]])
        else:
            changes[TRANSFORMATION] = matrix
    if len(rpc) == RPC_LENGTH:
        changes[RPC_COEFFICIENTS] = _transform_rpc(rpc, transform)
    return tags | {
        tag: Field.from_numbers(FieldType.DOUBLE, values.ravel()) for tag, values in changes.items()
    }


def _shift_origin(matrix: Doubles, offset: float) -> Doubles:
    """Return `matrix` for coordinates whose origin is `offset` pixels inside the image's corner."""
    shift = np.array([[1, 0, offset], [0, 1, offset], [0, 0, 1]], float)
    return np.linalg.inv(shift) @ matrix @ shift


def _transform_rpc(rpc: Doubles, transform: Transform) -> Doubles:
    """Rational polynomial coefficients have their origin at the center of the first pixel."""
    if transform.is_transposed:
        rpc[RPC_LINE + RPC_SAMPLE] = rpc[RPC_SAMPLE + RPC_LINE]
    for (offset, scale, *_), axis in ((RPC_LINE, transform.y), (RPC_SAMPLE, transform.x)):
        rpc[offset] = axis.map_coordinate(rpc[offset] + 0.5) - 0.5
        rpc[scale] /= axis.stride
    return rpc
