"""Updating metadata when an image is oriented, cropped or scaled."""

from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from rdcodec.formats import exif, geotiff, photoshop, png_text
from rdcodec.formats.exif_geometry import transform_exif
from rdcodec.formats.xmp_geometry import transform_xmp
from rdcodec.image.attachments import Attachment, MediaType, select_gain_maps
from rdcodec.image.metadata import Metadata, Resolution
from rdcodec.image.raster import RasterImage, orient_samples, revert_orientation
from rdcodec.image.transform import Transform

IMAGEJ_OVERLAY_TAGS = {50838, 50839}  # Selections and overlays, in pixel coordinates.
# A Photoshop path record: its selector, and three (y, x) points in 8.24 fixed point.
PATH_RECORD = np.dtype([("selector", ">u2"), ("points", ">i4", (3, 2))])
PATH_KNOT_SELECTORS, PATH_SCALE = (1, 2, 4, 5), 1 << 24


def apply_orientation(image: RasterImage) -> RasterImage:
    """Return `image` rotated and mirrored as its EXIF orientation says, with that tag set to 1."""
    orientation = exif.get_orientation(exif.parse_exif(image.metadata.exif).root)
    if orientation == 1:
        return image
    transform = Transform.from_orientation(image.samples.shape, orientation)
    metadata = transform_metadata(image.metadata, transform, orientation)
    return RasterImage(orient_samples(image.samples, orientation), image.mode, metadata)


def record_applied_orientation(image: RasterImage, orientation: int) -> RasterImage:
    """Return `image`, whose decoder has applied `orientation`, with metadata that reflects that."""
    metadata = replace(image.metadata, exif=exif.set_orientation(image.metadata.exif, orientation))
    stored = revert_orientation(image.samples, orientation)
    metadata = apply_orientation(RasterImage(stored, image.mode, metadata)).metadata
    return replace(image, metadata=replace(metadata, exif=image.metadata.exif and metadata.exif))


def transform_metadata(metadata: Metadata, transform: Transform, orientation: int = 1) -> Metadata:
    """Return the `metadata` of the image after `transform`, which applies any `orientation`."""
    if transform.is_identity:
        return metadata
    chunks = (_transform_png_chunk(chunk, transform) for chunk in metadata.png_chunks)
    return replace(
        png_text.remove_exif_copies(metadata),
        exif=metadata.exif and transform_exif(metadata.exif, transform, orientation),
        xmp=metadata.xmp and transform_xmp(metadata.xmp, transform, orientation),
        tiff_tags=metadata.tiff_tags and _transform_tiff_tags(metadata.tiff_tags, transform),
        photoshop_resources=_transform_resources(metadata.photoshop_resources or b"", transform),
        png_chunks=tuple(filter(None, chunks)),
        attachments=_transform_attachments(metadata.attachments, transform, orientation),
    ).replace_resolution(_transform_resolution(metadata.get_resolution(), transform))


def _transform_attachments(
    attachments: tuple[Attachment, ...], transform: Transform, orientation: int
) -> tuple[Attachment, ...]:
    """Record the transform, which a writer applies. HEIC and AVIF images orient themselves."""
    if orientation != 1:
        return tuple(
            replace(item, orientation=orientation)
            if item.media_type in (MediaType.JPEG, MediaType.PNG)
            else item
            for item in attachments
        )
    left, top = (axis.origin / axis.source_length for axis in transform.axes)
    right, bottom = (
        min(1, (a.origin + a.length * a.stride) / a.source_length) for a in transform.axes
    )
    return select_gain_maps(attachments, (left, top, right, bottom))


def _transform_resolution(resolution: Resolution | None, transform: Transform) -> Resolution | None:
    if resolution is None:
        return None
    x, y = (resolution.y, resolution.x) if transform.is_transposed else (resolution.x, resolution.y)
    x_stride, y_stride = (Fraction(abs(axis.stride)) for axis in transform.axes)
    return Resolution(x / x_stride, y / y_stride, resolution.unit)


def _transform_tiff_tags(data: bytes, transform: Transform) -> bytes | None:
    structure = exif.parse_exif(data)
    with np.errstate(all="ignore"):
        tags = geotiff.transform_tags(structure.root, transform)
    structure.root = {tag: tags[tag] for tag in tags.keys() - IMAGEJ_OVERLAY_TAGS}
    return exif.serialize_exif(structure)


def _transform_resources(data: bytes, transform: Transform) -> bytes | None:
    resources = (
        replace(item, data=_transform_path(item.data, transform))
        if item.identifier in photoshop.PATH_IDS
        else item
        for item in photoshop.iter_resources(data)
        if item.identifier != photoshop.RESOLUTION_ID
    )
    return photoshop.serialize_resources(resources) or None


def _transform_path(data: bytes, transform: Transform) -> bytes:
    records: Any = np.frombuffer(data, PATH_RECORD, len(data) // PATH_RECORD.itemsize).copy()
    is_knot = np.isin(records["selector"], PATH_KNOT_SELECTORS)
    y, x = np.moveaxis(records["points"][is_knot] / PATH_SCALE, -1, 0)
    x, y = (y, x) if transform.is_transposed else (x, y)
    points = np.stack([transform.y.map_fraction(y), transform.x.map_fraction(x)], -1)
    records["points"][is_knot] = np.rint(np.clip(points, -127, 127) * PATH_SCALE)
    return records.tobytes()


def _transform_png_chunk(chunk: bytes, transform: Transform) -> bytes | None:
    """sCAL is a unit and a pixel's width and height as text. oFFs is a position on a page."""
    if chunk.startswith(b"sCAL"):
        with suppress(ValueError):
            sizes = chunk[5:].split(b"\0")[:: -1 if transform.is_transposed else 1]
            pairs = zip(sizes, transform.axes, strict=True)
            return chunk[:5] + b"\0".join(b"%r" % (float(x) * abs(a.stride)) for x, a in pairs)
    return None if chunk.startswith((b"oFFs", b"vpAg", b"caNv")) else chunk
