"""The metadata that accompanies an image's samples, independent of any file format."""

import struct
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

from rdcodec.image.attachments import Attachment, AttachmentKind

MAX_ITEM_BYTES = 16 << 20
PNG_FRACTION_SCALE = 100_000
# TIFF's ResolutionUnit values.
UNIT_NONE, UNIT_INCH, UNIT_CENTIMETER = 1, 2, 3
UNITS_PER_INCH = {UNIT_INCH: 1.0, UNIT_CENTIMETER: 2.54}
# The numerators and denominators of x and y, and the unit.
RESOLUTION_LAYOUT = struct.Struct(">4IB")


@dataclass(frozen=True)
class Resolution:
    """Pixels per `unit`. With `UNIT_NONE`, the unit is unknown or the description names it."""

    x: Fraction
    y: Fraction
    unit: int

    @property
    def terms(self) -> tuple[int, ...]:
        """The numerators and denominators of `x` and `y`, approximated to fit 32 bits."""
        return (*to_rational(self.x), *to_rational(self.y))


UNKNOWN_RESOLUTION = Resolution(Fraction(1), Fraction(1), UNIT_NONE)


@dataclass(frozen=True)
class Metadata:
    """Everything that a file states about its image.

    bitstream/metadata_chunks.py assigns each field its stored item number.
    """

    icc_profile: bytes | None = None
    exif: bytes | None = None  # A TIFF structure, without the prefix that JPEG adds.
    xmp: bytes | None = None  # One packet, which includes JPEG's extended XMP.
    dpi: tuple[float, float] | None = None
    # The payloads of PNG's gAMA, cHRM, sRGB, cICP, mDCV, cLLI and sBIT chunks.
    gamma: bytes | None = None
    chromaticities: bytes | None = None
    srgb: bytes | None = None
    cicp: bytes | None = None
    mastering_display: bytes | None = None
    content_light_level: bytes | None = None
    significant_bits: bytes | None = None
    exact_resolution: bytes | None = None  # In `RESOLUTION_LAYOUT`, where `dpi` loses something.
    iptc: bytes | None = None  # IIM datasets.
    photoshop_resources: bytes | None = None  # Image resource blocks, except the IPTC one.
    tiff_tags: bytes | None = None  # A TIFF structure with the tags that are not EXIF's.
    comments: tuple[bytes, ...] = ()
    png_text: tuple[bytes, ...] = ()  # Type and payload of uncompressed tEXt and iTXt chunks.
    png_chunks: tuple[bytes, ...] = ()  # Type and payload of other ancillary chunks.
    jpeg_segments: tuple[bytes, ...] = ()  # Marker and payload of other application segments.
    attachments: tuple[Attachment, ...] = ()

    def strip(self) -> "Metadata":
        """Return only what affects appearance: color, DPI, pixel aspect ratio and gain maps."""
        resolution = self.get_resolution()
        is_anisotropic = resolution and resolution.x != resolution.y
        return Metadata(
            **{name: getattr(self, name) for name in COLOR_FIELDS},
            dpi=self.dpi,
            exact_resolution=self.exact_resolution if is_anisotropic else None,
            attachments=tuple(
                item for item in self.attachments if item.kind is AttachmentKind.GAIN_MAP
            ),
        )

    def drop_color_description(self) -> "Metadata":
        """Return the metadata without `COLOR_FIELDS`, for samples that were converted."""
        cleared: dict[str, Any] = dict.fromkeys(COLOR_FIELDS)
        return replace(self, **cleared)

    def get_resolution(self) -> Resolution | None:
        """Return the resolution in its original unit, or None if it is unknown."""
        if self.exact_resolution:
            *terms, unit = RESOLUTION_LAYOUT.unpack(self.exact_resolution)
            if all(terms):
                return Resolution(Fraction(*terms[:2]), Fraction(*terms[2:]), unit)
        if self.dpi:
            x, y = (Fraction(value).limit_denominator(10_000) for value in self.dpi)
            return Resolution(x, y, UNIT_INCH)
        return None

    def replace_resolution(self, resolution: Resolution | None) -> "Metadata":
        """Return the metadata with `dpi` and `exact_resolution` set from `resolution`."""
        if resolution is None:
            return replace(self, dpi=None, exact_resolution=None)
        factor = UNITS_PER_INCH.get(resolution.unit, 0)
        dpi = parse_dpi((resolution.x * factor, resolution.y * factor))
        is_exact = resolution.unit == UNIT_INCH and dpi == (
            float(resolution.x),
            float(resolution.y),
        )
        packed = None if is_exact else RESOLUTION_LAYOUT.pack(*resolution.terms, resolution.unit)
        return replace(self, dpi=dpi, exact_resolution=packed)


HDR_AND_DEPTH_FIELDS = ("mastering_display", "content_light_level", "significant_bits")
COLOR_FIELDS = ("icc_profile", "gamma", "chromaticities", "srgb", "cicp", *HDR_AND_DEPTH_FIELDS)


def parse_dpi(pair: Any) -> tuple[float, float] | None:
    """Return `pair` rounded to 4 decimals, or None for the values that mean unknown, such as 0."""
    x, y = map(float, pair if isinstance(pair, tuple | list) else (0, 0))
    return (round(x, 4), round(y, 4)) if 0.1 < x < 1e7 and 0.1 < y < 1e7 else None


def to_rational(value: Fraction) -> tuple[int, int]:
    """Return the numerator and denominator of the closest uint32 fraction to `value` > 0."""
    max_term = 0xFFFFFFFF
    if value > 1:
        return to_rational(1 / value)[::-1]
    closest = value.limit_denominator(max_term)
    return (closest.numerator, closest.denominator) if closest else (1, max_term)
