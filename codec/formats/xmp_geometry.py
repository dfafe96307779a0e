"""Updating the XMP properties that depend on the pixel grid."""

import re
from collections.abc import Callable
from fractions import Fraction

from rdcodec.formats import xmp
from rdcodec.image.transform import AxisTransform, Transform

NUMBER = re.compile(rb"-?\d{1,12}(?:\.\d+|/[1-9]\d*)?")
PREVIEW_PROPERTIES = (b"xmp:Thumbnails", b"xap:Thumbnails")
REGION_PROPERTIES = (b"mwg-rs:Regions", b"MP:RegionInfo")
Formatter = Callable[[AxisTransform, Fraction], str]


def _format_length(axis: AxisTransform, value: Fraction) -> str:
    return str(axis.length)


def _format_density(axis: AxisTransform, value: Fraction) -> str:
    density = (value / Fraction(abs(axis.stride))).limit_denominator(1 << 24)
    return f"{density.numerator}/{density.denominator}"


def _format_relative_coordinate(axis: AxisTransform, value: Fraction) -> str:
    return f"{axis.map_fraction(float(value)):.6f}"


def _format_distance(axis: AxisTransform, value: Fraction) -> str:
    return str(round(axis.map_distance(float(value))))


def _format_panorama_offset(axis: AxisTransform, value: Fraction) -> str:
    return _format_distance(axis, value + Fraction(axis.origin))


# The names of a horizontal and a vertical property, and the function that gives their new values.
AXIS_PROPERTIES: tuple[tuple[bytes, bytes, Formatter], ...] = (
    (b"exif:PixelXDimension", b"exif:PixelYDimension", _format_length),
    (b"tiff:ImageWidth", b"tiff:ImageLength", _format_length),
    (b"tiff:XResolution", b"tiff:YResolution", _format_density),
    (b"exif:FocalPlaneXResolution", b"exif:FocalPlaneYResolution", _format_density),
)
# Only those within the face regions. A region's size is unchanged unless the image is cropped.
REGION_AXIS_PROPERTIES: tuple[tuple[bytes, bytes, Formatter], ...] = (
    (b"stDim:w", b"stDim:h", _format_length),
    (b"stArea:x", b"stArea:y", _format_relative_coordinate),
    (b"stArea:w", b"stArea:h", lambda axis, value: f"{float(value):.6f}"),
)
# These describe the displayed image, so orientation does not change them.
PANORAMA_PROPERTIES: tuple[tuple[bytes, bytes, Formatter], ...] = (
    (b"GPano:CroppedAreaImageWidthPixels", b"GPano:CroppedAreaImageHeightPixels", _format_length),
    (b"GPano:FullPanoWidthPixels", b"GPano:FullPanoHeightPixels", _format_distance),
    (b"GPano:CroppedAreaLeftPixels", b"GPano:CroppedAreaTopPixels", _format_panorama_offset),
)


def transform_xmp(packet: bytes, transform: Transform, orientation: int = 1) -> bytes:
    """Return the XMP `packet` of the image after `transform`, which applies any `orientation`."""
    if transform.is_cropped:
        packet = xmp.remove_properties(packet, REGION_PROPERTIES.__contains__)
    if transform.is_cropped or orientation != 1:
        packet = xmp.remove_properties(packet, PREVIEW_PROPERTIES.__contains__)
    if orientation != 1:
        packet = xmp.map_values(packet, b"tiff:Orientation", lambda value: b"1")
    else:
        packet = _transform_properties(packet, PANORAMA_PROPERTIES, transform)
    regions = next((x for x in xmp.iter_properties(packet) if x.name == REGION_PROPERTIES[0]), None)
    if regions:
        content = packet[regions.start : regions.end]
        content = _transform_properties(content, REGION_AXIS_PROPERTIES, transform)
        packet = packet[: regions.start] + content + packet[regions.end :]
    return _transform_properties(packet, AXIS_PROPERTIES, transform)


def _transform_properties(
    packet: bytes, properties: tuple[tuple[bytes, bytes, Formatter], ...], transform: Transform
) -> bytes:
    for x_name, y_name, formatter in properties:
        if transform.is_transposed:
            packet = xmp.swap_names(packet, x_name, y_name)
        packet = _transform_values(packet, x_name, formatter, transform.x)
        packet = _transform_values(packet, y_name, formatter, transform.y)
    return packet


def _transform_values(
    packet: bytes, name: bytes, formatter: Formatter, axis: AxisTransform
) -> bytes:
    def convert(text: bytes) -> bytes:
        return formatter(axis, Fraction(text.decode())).encode() if NUMBER.fullmatch(text) else text

    return xmp.map_values(packet, name, convert)
