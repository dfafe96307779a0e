"""The image header of a JPEG XL file (ISO/IEC 18181-1), which imagecodecs does not report."""

import struct
from dataclasses import dataclass

from rdcodec.errors import (
    CorruptDataError,
    TruncatedDataError,
    build_animation_error,
)
from rdcodec.formats.isobmff.boxes import iter_boxes
from rdcodec.image.color import CHROMATICITIES_BY_CODE, D65, SRGB_TRANSFER
from rdcodec.image.metadata import PNG_FRACTION_SCALE, Metadata

CODESTREAM_SIGNATURE = b"\xff\x0a"
MAX_HEADER_BYTES = 1 << 14
ALPHA_CHANNEL, SPOT_COLOR_CHANNEL, BLACK_CHANNEL, CFA_CHANNEL = 0, 2, 4, 5
GRAY_COLOR_SPACE, XYB_COLOR_SPACE = 1, 2
D65_WHITE, CUSTOM, DCI_WHITE = 1, 2, 11
SRGB_PRIMARIES, P3_PRIMARIES, P3_D65_CODE = 1, 11, 12
WHITE_POINTS = {D65_WHITE: D65, 10: (1 / 3, 1 / 3), DCI_WHITE: (0.314, 0.351)}
GAMMAS_BY_TRANSFER = {8: 1.0, 17: 1 / 2.6}
ASPECT_RATIOS = ((1, 1), (12, 10), (4, 3), (3, 2), (16, 9), (5, 4), (2, 1))

# A 2-bit selector chooses one of four (offset, bit count) pairs.
Distribution = tuple[tuple[int, int], ...]
DIMENSION = ((1, 9), (1, 13), (1, 18), (1, 30))
PREVIEW_BLOCKS = ((16, 0), (32, 0), (1, 5), (33, 9))
PREVIEW_DIMENSION = ((1, 6), (65, 8), (321, 10), (1345, 12))
ENUMERATION = ((0, 0), (1, 0), (2, 4), (18, 6))
COORDINATE = ((0, 19), (1 << 19, 19), (1 << 20, 20), (1 << 21, 21))


@dataclass
class JxlHeader:
    """The fields that are needed to bound and to interpret the decoded samples."""

    height: int
    width: int
    orientation: int = 1  # As in EXIF. `height` and `width` precede it.
    bit_depth: int = 8
    is_float: bool = False
    is_premultiplied: bool = False
    is_cmyk: bool = False
    is_xyb: bool = True  # The samples are in the lossy mode's color space.
    color: Metadata | None = None  # None if only an ICC profile can describe the color.


class BitReader:
    """Reads fields, least significant bit first."""

    def __init__(self, data: bytes) -> None:
        self._bits, self._remaining_count = int.from_bytes(data, "little"), 8 * len(data)

    def read_bits(self, count: int) -> int:
        """Return the next `count` bits."""
        if count > self._remaining_count:
            raise TruncatedDataError("the JPEG XL header is truncated")
        value = self._bits & (1 << count) - 1
        self._bits >>= count
        self._remaining_count -= count
        return value

    def read_flag(self) -> bool:
        """Return the next bit."""
        return bool(self.read_bits(1))

    def read_integer(self, distribution: Distribution) -> int:
        """Return the next integer, which is coded with `distribution`."""
        offset, bit_count = distribution[self.read_bits(2)]
        return offset + self.read_bits(bit_count)


def parse_jxl_header(data: bytes) -> JxlHeader:
    """Return the header of `data`, a codestream or a container. Animations are rejected."""
    reader = BitReader(_read_codestream_prefix(data).removeprefix(CODESTREAM_SIGNATURE))
    header = JxlHeader(*_read_size(reader), color=Metadata())
    if reader.read_flag():  # All fields have their defaults.
        return header
    if reader.read_flag():
        header.orientation = 1 + reader.read_bits(3)
        _skip_extra_fields(reader)
    header.bit_depth, header.is_float = _read_bit_depth(reader)
    reader.read_flag()  # Whether 16-bit buffers suffice.
    for _ in range(reader.read_integer(((0, 0), (1, 0), (2, 4), (1, 12)))):
        _read_extra_channel(reader, header)
    header.is_xyb = reader.read_flag()
    header.color = _read_color_encoding(reader)
    return header


def _read_codestream_prefix(data: bytes) -> bytes:
    if data.startswith(CODESTREAM_SIGNATURE):
        return data[:MAX_HEADER_BYTES]
    prefix = b""
    for box in iter_boxes(data):
        if box.box_type in (b"jxlc", b"jxlp") and len(prefix) < MAX_HEADER_BYTES:
            prefix += box.payload[4 * (box.box_type == b"jxlp") : MAX_HEADER_BYTES]
    if not prefix.startswith(CODESTREAM_SIGNATURE):
        raise CorruptDataError("the JPEG XL file has no complete codestream box")
    return prefix


def _read_size(reader: BitReader) -> tuple[int, int]:
    is_small = reader.read_flag()

    def read_dimension() -> int:
        return 8 * (reader.read_bits(5) + 1) if is_small else reader.read_integer(DIMENSION)

    height = read_dimension()
    if ratio_number := reader.read_bits(3):
        numerator, denominator = ASPECT_RATIOS[ratio_number - 1]
        return height, height * numerator // denominator
    return height, read_dimension()


def _skip_extra_fields(reader: BitReader) -> None:
    if reader.read_flag():
        _read_size(reader)  # The intrinsic size.
    if reader.read_flag():
        preview_dimension = PREVIEW_BLOCKS if reader.read_flag() else PREVIEW_DIMENSION
        reader.read_integer(preview_dimension)
        if not reader.read_bits(3):
            reader.read_integer(preview_dimension)
    if reader.read_flag():
        raise build_animation_error()


def _read_bit_depth(reader: BitReader) -> tuple[int, bool]:
    if not reader.read_flag():
        return reader.read_integer(((8, 0), (10, 0), (12, 0), (1, 6))), False
    bit_depth = reader.read_integer(((32, 0), (16, 0), (24, 0), (1, 6)))
    reader.read_bits(4)  # The exponent's bit count.
    return bit_depth, True


def _read_extra_channel(reader: BitReader, header: JxlHeader) -> None:
    if reader.read_flag():  # Straight 8-bit alpha.
        return
    channel_type = reader.read_integer(ENUMERATION)
    _read_bit_depth(reader)
    reader.read_integer(((0, 0), (3, 0), (4, 0), (1, 3)))  # The downsampling shift.
    reader.read_bits(8 * reader.read_integer(((0, 0), (0, 4), (16, 5), (48, 10))))  # The name.
    if channel_type == ALPHA_CHANNEL:
        header.is_premultiplied |= reader.read_flag()
    elif channel_type == SPOT_COLOR_CHANNEL:
        reader.read_bits(4 * 16)
    elif channel_type == CFA_CHANNEL:
        reader.read_integer(((1, 0), (0, 2), (3, 4), (19, 8)))
    header.is_cmyk |= channel_type == BLACK_CHANNEL


def _read_color_encoding(reader: BitReader) -> Metadata | None:
    """Return the color encoding as PNG's cICP, or its gAMA and cHRM, if either can express it."""
    if reader.read_flag():  # sRGB.
        return Metadata()
    has_profile, color_space = reader.read_flag(), reader.read_integer(ENUMERATION)
    if has_profile or color_space == XYB_COLOR_SPACE:
        return None
    white = reader.read_integer(ENUMERATION)
    white_point = _read_coordinates(reader, 2) if white == CUSTOM else WHITE_POINTS.get(white, D65)
    primaries = SRGB_PRIMARIES
    if color_space != GRAY_COLOR_SPACE:
        primaries = reader.read_integer(ENUMERATION)
    named_points = CHROMATICITIES_BY_CODE.get(primaries, ())[2:]
    points = (
        *white_point,
        *(_read_coordinates(reader, 6) if primaries == CUSTOM else named_points),
    )
    has_gamma = reader.read_flag()
    transfer = 0 if has_gamma else reader.read_integer(ENUMERATION)
    gamma = reader.read_bits(24) / 1e7 if has_gamma else GAMMAS_BY_TRANSFER.get(transfer)
    # Apart from P3 with a D65 white, the enumerations use the code points of ITU-T H.273.
    code = {(D65_WHITE, P3_PRIMARIES): P3_D65_CODE}.get((white, primaries), primaries)
    if not has_gamma and primaries != CUSTOM and CHROMATICITIES_BY_CODE.get(code) == points:
        is_srgb = (code, transfer) == (SRGB_PRIMARIES, SRGB_TRANSFER)
        return Metadata(cicp=None if is_srgb else bytes([code, transfer, 0, 1]))
    if len(points) == 8 and min(points) >= 0 and (gamma or transfer == SRGB_TRANSFER):
        fractions = [round(point * PNG_FRACTION_SCALE) for point in points]
        stored_gamma = round(gamma * PNG_FRACTION_SCALE).to_bytes(4) if gamma else None
        return Metadata(gamma=stored_gamma, chromaticities=struct.pack(">8I", *fractions))
    return None


def _read_coordinates(reader: BitReader, count: int) -> tuple[float, ...]:
    zigzag_values = [reader.read_integer(COORDINATE) for _ in range(count)]
    return tuple((value >> 1 ^ -(value & 1)) / 1e6 for value in zigzag_values)
