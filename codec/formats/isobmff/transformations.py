"""An image item's crop (`clap`), rotation (`irot`) and mirroring (`imir`)."""

import math
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rdcodec.errors import CorruptDataError
from rdcodec.formats.isobmff.boxes import FieldReader
from rdcodec.formats.isobmff.items import Item, Property
from rdcodec.image.raster import orient_samples

ORIENTING_TYPES = (b"irot", b"imir")
TRANSFORMING_TYPES = (b"clap", *ORIENTING_TYPES)


def apply_transformations(samples: NDArray[Any], item: Item) -> NDArray[Any]:
    """Return a view of the decoded `samples` of `item`, as it is displayed."""
    for item_property in item.properties:
        samples = _apply_property(samples, item_property)
    return samples


def get_orientation(item: Item) -> int:
    """Return the EXIF orientation that is equivalent to the rotation and mirroring of `item`."""
    probe = transformed = np.arange(6, dtype=np.uint8).reshape(2, 3, 1)
    for item_property in item.properties:
        if item_property.box_type in ORIENTING_TYPES:
            transformed = _apply_property(transformed, item_property)
    return next(n for n in range(1, 9) if np.array_equal(orient_samples(probe, n), transformed))


def _apply_property(samples: NDArray[Any], item_property: Property) -> NDArray[Any]:
    reader = FieldReader(item_property.box_type, item_property.payload)
    if item_property.box_type == b"irot":
        return np.rot90(samples, reader.read_integer(1) & 3)  # Counterclockwise.
    if item_property.box_type == b"imir":
        return np.flip(samples, reader.read_integer(1) & 1)  # 0 exchanges the top and the bottom.
    if item_property.box_type == b"clap":
        width, height, x_offset, y_offset = (_read_fraction(reader) for _ in range(4))
        rows = _get_crop_range(samples.shape[0], height, y_offset)
        return samples[rows, _get_crop_range(samples.shape[1], width, x_offset)]
    return samples


def _read_fraction(reader: FieldReader) -> Fraction:
    numerator, denominator = reader.read_integer(4, signed=True), reader.read_integer(4)
    if not denominator:
        raise CorruptDataError("the 'clap' box has a denominator of 0")
    return Fraction(numerator, denominator)


def _get_crop_range(size: int, length: Fraction, center_offset: Fraction) -> slice:
    """Round and clamp as libheif does."""
    start = math.floor(center_offset + (size - length) / 2)
    stop = start + math.floor(length + Fraction(1, 2))
    if min(stop, size) <= max(start, 0):
        raise CorruptDataError(f"the 'clap' box selects {start} to {stop} of {size} pixels")
    return slice(max(start, 0), stop)
