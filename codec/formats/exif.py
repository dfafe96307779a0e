"""EXIF blocks: reading their orientation, resolution and color space, and editing them."""

import io
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction

import numpy as np
from PIL.ExifTags import IFD, Base, Interop

from rdcodec.errors import CorruptDataError, UnsupportedInputError
from rdcodec.formats.tiff_structure import (
    Directory,
    Field,
    FieldType,
    Structure,
    StructureReader,
    get_bytes,
    get_child,
    get_field,
    get_numbers,
    overwrite_field,
    serialize_structure,
)
from rdcodec.image import color
from rdcodec.image.metadata import (
    UNIT_CENTIMETER,
    UNIT_INCH,
    UNIT_NONE,
    UNKNOWN_RESOLUTION,
    Resolution,
)
from rdcodec.image.raster import RasterImage

EXIF_PREFIX = b"Exif\0\0"
# Values of the ColorSpace tag. Only some cameras use the second.
COLOR_SPACE_SRGB, COLOR_SPACE_ADOBE_RGB = 1, 2
ADOBE_RGB_INTEROP_INDEX = b"R03"  # DCF's option file.
DEFAULT_GAMMA = 2.2  # Of TIFF 6.0's default TransferFunction.


def parse_exif(data: bytes | None) -> Structure:
    """Return the fields of `data` that can be read: none, if it is not a classic TIFF structure."""
    if not data or data[2:4] not in (b"*\0", b"\0*"):
        return Structure()
    try:
        reader = StructureReader(io.BytesIO(data))
        root, next_offset = reader.read_directory(reader.first_offset)
        directory, _ = reader.read_directory(next_offset, parent_tag=IFD.IFD1)
        location = [
            get_numbers(directory, tag) for tag in (Base.JpegIFOffset, Base.JpegIFByteCount)
        ]
        thumbnail = reader.read_bytes(*(int(x[0]) for x in location)) if all(location) else b""
    except CorruptDataError:  # Faulty EXIF does not affect the samples.
        return Structure()
    return Structure(reader.byte_order, root, directory, thumbnail)


def serialize_exif(structure: Structure) -> bytes | None:
    """Return the bytes of `structure`, or None if it has no fields."""
    return serialize_structure(structure) if any(structure.root.values()) else None


def overwrite_fields(data: bytes, byte_order: str, edits: Iterable[tuple[Field, Field]]) -> bytes:
    """Return `data` with each (old, new) pair of `edits` applied by `overwrite_field`."""
    buffer = bytearray(data)
    for old, new in edits:
        overwrite_field(buffer, byte_order, old, new)
    return bytes(buffer)


def get_orientation(directory: Directory) -> int:
    """Return the Orientation field of `directory`, or 1 if it is absent or invalid."""
    numbers = get_numbers(directory, Base.Orientation)
    return int(numbers[0]) if numbers and numbers[0] in range(1, 9) else 1


def set_orientation(data: bytes | None, orientation: int) -> bytes | None:
    """Return the EXIF `data` with `orientation`, without invalidating any offset."""
    structure = parse_exif(data)
    if get_orientation(structure.root) == orientation:
        return data
    new = Field.from_numbers(FieldType.SHORT, [orientation])
    if data and (old := get_field(structure.root, Base.Orientation)):
        return overwrite_fields(data, structure.byte_order, [(old, new)])
    structure.root[Base.Orientation] = new
    return serialize_exif(structure)


def get_resolution(directory: Directory) -> Resolution | None:
    """Return the resolution in `directory`, or None if it is absent or invalid."""
    x, y = (get_fraction(directory, tag) for tag in (Base.XResolution, Base.YResolution))
    unit = (get_numbers(directory, Base.ResolutionUnit) or [UNIT_INCH])[0]
    is_valid = x > 0 and y >= 0 and unit in (UNIT_NONE, UNIT_INCH, UNIT_CENTIMETER)
    resolution = Resolution(x, y or x, int(unit)) if is_valid else None
    # ImageJ names its unit in the description, so there 1 pixel per unit is a real scale.
    has_unit = b"\nunit=" in get_bytes(directory, Base.ImageDescription)
    return resolution if resolution != UNKNOWN_RESOLUTION or has_unit else None


def get_fraction(directory: Directory, tag: int) -> Fraction:
    """Return the exact first number of the field `tag`, or 0 if there is none."""
    field, numbers = get_field(directory, tag), get_numbers(directory, tag)
    if field and numbers and field.type == FieldType.RATIONAL:
        return Fraction(*field.values[:2].tolist())
    return Fraction(numbers[0] if numbers else 0)


def build_resolution_fields(resolution: Resolution) -> Directory:
    """Return the XResolution, YResolution and ResolutionUnit fields for `resolution`."""
    return {
        Base.XResolution: Field.from_numbers(FieldType.RATIONAL, resolution.terms[:2]),
        Base.YResolution: Field.from_numbers(FieldType.RATIONAL, resolution.terms[2:]),
        Base.ResolutionUnit: Field.from_numbers(FieldType.SHORT, [resolution.unit]),
    }


def add_implied_profile(image: RasterImage) -> RasterImage:
    """Return `image` with an ICC profile, if its EXIF or TIFF tags imply a space other than sRGB.

    That is the implied profile, unless the metadata explicitly says sRGB. Then it is sRGB's, which
    overrides the tags in the formats that otherwise leave sRGB untagged.
    """
    metadata = image.metadata
    if metadata.icc_profile or not metadata.exif or not image.mode.startswith("RGB"):
        return image
    with suppress(UnsupportedInputError):  # Viewers also ignore degenerate chromaticities.
        profile = _build_implied_profile(parse_exif(metadata.exif).root)
        if profile and (metadata.cicp or metadata.srgb or metadata.chromaticities):
            profile = None if color.get_icc_profile(image) else color.build_srgb_profile()
        if profile:
            return replace(image, metadata=replace(metadata, icc_profile=profile, srgb=None))
    return image


def _build_implied_profile(root: Directory) -> bytes | None:
    exif_directory = get_child(root, IFD.Exif)
    color_space = get_numbers(exif_directory, Base.ColorSpace)
    if color_space == [COLOR_SPACE_SRGB]:
        return None
    index = get_bytes(get_child(exif_directory, IFD.Interop), Interop.InteropIndex)
    if color_space == [COLOR_SPACE_ADOBE_RGB] or index.startswith(ADOBE_RGB_INTEROP_INDEX):
        return color.build_adobe_rgb_profile()
    white, primaries = (get_numbers(root, t) for t in (Base.WhitePoint, Base.PrimaryChromaticities))
    chromaticities = [
        *(white if len(white) == 2 else color.D65),
        *(primaries if len(primaries) == 6 else color.SRGB_CHROMATICITIES[2:]),
    ]
    table = get_numbers(root, Base.TransferFunction)
    if len(table) >= 256:
        # There is one table, or one for each channel: then green's is used.
        table = table if len(table) % 3 else table[len(table) // 3 : 2 * len(table) // 3]
        curve = np.interp(color.SIGNAL, np.linspace(0, 1, len(table)), table) / 65535
        return color.build_profile(chromaticities, curve.clip(0, 1))
    gamma = (get_numbers(exif_directory, Base.Gamma) or [DEFAULT_GAMMA])[0]
    gamma = gamma if 0.1 < gamma < 10 else DEFAULT_GAMMA
    return color.build_profile(chromaticities, color.get_gamma_curve(gamma, chromaticities))
