"""Updating the EXIF fields that depend on the pixel grid."""

import io
import re
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction

import numpy as np
from PIL import Image
from PIL.ExifTags import IFD, Base

from rdcodec.errors import CodecError
from rdcodec.formats import exif, pillow_adapter
from rdcodec.formats.tiff_structure import (
    Directory,
    Field,
    FieldType,
    Structure,
    get_child,
    get_field,
    get_numbers,
)
from rdcodec.image.metadata import to_rational
from rdcodec.image.raster import orient_samples
from rdcodec.image.transform import Transform

Edits = Iterator[tuple[Field, Field]]
MAX_THUMBNAIL_PIXELS = 1 << 22
SUBJECT_TAGS = (0x9214, 0xA214)  # SubjectArea and SubjectLocation.
OME_AXIS_ATTRIBUTE = re.compile(rb'(\s(?:Physical)?Size)([XY])(Unit)?="([^"<]{1,32})"')


def transform_exif(data: bytes, transform: Transform, orientation: int = 1) -> bytes | None:
    """Return the EXIF `data` of the image after `transform`, which applies any `orientation`.

    Fields are overwritten where they are, which keeps the offsets in a MakerNote valid.
    """
    structure = exif.parse_exif(data)
    root, child = structure.root, get_child(structure.root, IFD.Exif)
    size = (transform.x.length, transform.y.length)
    edits = [
        *_iter_integer_edits(root, {Base.ImageWidth: size[0], Base.ImageLength: size[1]}),
        *_iter_integer_edits(child, {Base.ExifImageWidth: size[0], Base.ExifImageHeight: size[1]}),
        *_iter_density_edits(root, Base.XResolution, Base.YResolution, transform),
        *_iter_density_edits(
            child, Base.FocalPlaneXResolution, Base.FocalPlaneYResolution, transform
        ),
        *_iter_subject_edits(child, transform),
        *_iter_description_edits(root, transform),
    ]
    data = exif.overwrite_fields(data, structure.byte_order, edits)
    if orientation != 1:
        return exif.set_orientation(_orient_thumbnail(data, structure, orientation), 1)
    return remove_previews(data) if transform.is_cropped else data


def remove_previews(data: bytes) -> bytes | None:
    """Return the EXIF `data` without its thumbnail, for an image whose content has changed."""
    structure = exif.parse_exif(data)
    if not structure.thumbnail_directory:
        return data
    return exif.serialize_exif(Structure(structure.byte_order, structure.root))


def _iter_integer_edits(directory: Directory, values: dict[int, int]) -> Edits:
    for tag, value in values.items():
        if old := get_field(directory, tag):
            is_short = old.type == FieldType.SHORT and value <= 0xFFFF
            yield old, Field.from_numbers(FieldType.SHORT if is_short else FieldType.LONG, [value])


def _iter_density_edits(
    directory: Directory, x_tag: int, y_tag: int, transform: Transform
) -> Edits:
    densities = [exif.get_fraction(directory, tag) for tag in (x_tag, y_tag)]
    if min(densities) > 0:
        densities = densities[::-1] if transform.is_transposed else densities
        for tag, density, axis in zip((x_tag, y_tag), densities, transform.axes, strict=True):
            value = density / Fraction(abs(axis.stride))
            if (old := get_field(directory, tag)) and value != exif.get_fraction(directory, tag):
                yield old, Field.from_numbers(FieldType.RATIONAL, to_rational(value))


def _iter_subject_edits(directory: Directory, transform: Transform) -> Edits:
    """A subject is a center, then a diameter or a width and height. It is clamped to the image."""
    for tag in SUBJECT_TAGS:
        old, numbers = get_field(directory, tag), get_numbers(directory, tag)
        if old and 2 <= len(numbers) <= 4:
            order = -1 if transform.is_transposed else 1
            center, extent = numbers[:2][::order], numbers[2:][::order]
            values = [
                min(axis.map_coordinate(value + 0.5), axis.length - 1)
                for axis, value in zip(transform.axes, center, strict=True)
            ]
            values += [a.map_distance(v) for a, v in zip(transform.axes, extent, strict=False)]
            yield old, Field.from_numbers(FieldType.SHORT, np.clip(values, 0, 0xFFFF))


def _iter_description_edits(root: Directory, transform: Transform) -> Edits:
    """An OME-TIFF file's description has its size in pixels, and the size of one pixel."""

    def transform_attribute(match: re.Match[bytes]) -> bytes:
        prefix, name, unit, value = match.groups(b"")
        axis_index = (name == b"Y") != transform.is_transposed
        axis = transform.axes[axis_index]
        if not prefix.endswith(b"PhysicalSize"):
            value = b"%d" % axis.length
        elif not unit:
            with suppress(ValueError):
                value = b"%r" % (float(value) * abs(axis.stride))
        return b'%s%s%s="%s"' % (prefix, (b"X", b"Y")[axis_index], unit, value)

    old = get_field(root, Base.ImageDescription)
    if old and b"<OME" in old.data:
        description = OME_AXIS_ATTRIBUTE.sub(transform_attribute, old.data)
        yield old, Field.from_bytes(FieldType.ASCII, description)


def _orient_thumbnail(data: bytes, structure: Structure, orientation: int) -> bytes | None:
    """Return `data` with its JPEG thumbnail oriented. Any other thumbnail is removed."""
    directory, old = structure.thumbnail_directory, structure.thumbnail
    try:
        thumbnail = pillow_adapter.open_image(io.BytesIO(old), "JPEG", MAX_THUMBNAIL_PIXELS)
        samples = orient_samples(pillow_adapter.from_pillow(thumbnail).samples, orientation)
        file = io.BytesIO()
        oriented = Image.fromarray(samples[..., 0] if samples.shape[2] == 1 else samples)
        with pillow_adapter.wrap_encoder_errors("JPEG"):
            tables = thumbnail.quantization  # type: ignore[attr-defined]
            oriented.save(file, "JPEG", qtables=tables, optimize=True)
    except CodecError:
        return remove_previews(data)
    new, start = file.getvalue(), int(get_numbers(directory, Base.JpegIFOffset)[0])
    buffer = bytearray(data)
    buffer[start : start + len(old)] = bytes(len(old))
    if len(new) > len(old) and start + len(old) < len(buffer) - 1:  # Other data follows it.
        start = len(buffer)
    buffer[start : start + len(new)] = new
    values: dict[int, int] = {Base.JpegIFOffset: start, Base.JpegIFByteCount: len(new)}
    values |= {Base.ImageWidth: oriented.width, Base.ImageLength: oriented.height}
    edits = _iter_integer_edits(directory, values | {Base.Orientation: 1})
    return exif.overwrite_fields(bytes(buffer), structure.byte_order, edits)
