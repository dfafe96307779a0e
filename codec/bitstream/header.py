"""The payload of the header chunk."""

import struct
from dataclasses import dataclass

from rdcodec.bitstream.constants import HASH_BYTES, RATE_CONDITION_SCALE
from rdcodec.bitstream.primitives import decode_varint, encode_varint, get_by_number
from rdcodec.bitstream.source_record import (
    RECORD,
    SourceRecord,
    parse_source_record,
    serialize_source_record,
)
from rdcodec.common.quality import MAX_STEP, MIN_STEP
from rdcodec.common.tiling import BLOCK_SIZE, MAX_TILE_SIZE, TileGrid
from rdcodec.errors import build_corruption_error

MODES_BY_NUMBER = ("L", "LA", "RGB", "RGBA", "CMYK", "CMYKA")
MODE_MASK = 0x07
FLAG_16_BIT = 0x08
FLAG_GRAYSCALE_RGB = 0x10
FLAG_SAMPLE_RANGE = 0x20
FLAG_SOURCE_RECORD = 0x40
FLAG_REVERSIBLE_JPEG = 0x80
MAX_DIMENSION = (1 << 35) - 1  # The largest varint.
IMAGE_FIELDS = struct.Struct("<BBBf")
SAMPLE_RANGE = struct.Struct("<HH")
LATENT_FIELDS = struct.Struct(f"<{HASH_BYTES}sfh")


@dataclass(frozen=True)
class LatentParameters:
    """The model and the quantization that produced an image's latents."""

    model_hash: bytes
    quantization_step: float
    rate_condition: int  # From -RATE_CONDITION_SCALE (finest) to RATE_CONDITION_SCALE (coarsest).


@dataclass(frozen=True)
class Header:
    """The image's dimensions, sample format and coding parameters."""

    grid: TileGrid
    mode: str
    bit_depth: int
    nominal_step: float  # 0 if lossless coding was requested.
    latents: LatentParameters | None  # None in a lossless file.
    is_grayscale_rgb: bool = False  # The three channels are equal, and only one is coded.
    sample_range: tuple[int, int] | None = None  # The 16-bit values that lossy coding spans.
    source_record: SourceRecord | None = None  # None if the source was not a file.
    is_reversible_jpeg: bool = False  # The file holds a JPEG file instead of tiles.


def serialize_header(header: Header) -> bytes:
    """Return the payload of the header chunk."""
    grid, latents = header.grid, header.latents
    layout = MODES_BY_NUMBER.index(header.mode)
    layout |= FLAG_16_BIT * (header.bit_depth == 16) | FLAG_GRAYSCALE_RGB * header.is_grayscale_rgb
    layout |= FLAG_SAMPLE_RANGE * bool(header.sample_range)
    layout |= FLAG_SOURCE_RECORD * bool(header.source_record)
    layout |= FLAG_REVERSIBLE_JPEG * header.is_reversible_jpeg
    payload = encode_varint(grid.width) + encode_varint(grid.height)
    payload += IMAGE_FIELDS.pack(
        layout, grid.tile_width // BLOCK_SIZE, grid.tile_height // BLOCK_SIZE, header.nominal_step
    )
    if header.sample_range:
        payload += SAMPLE_RANGE.pack(*header.sample_range)
    if header.source_record:
        payload += serialize_source_record(header.source_record)
    if latents:
        payload += LATENT_FIELDS.pack(
            latents.model_hash, latents.quantization_step, latents.rate_condition
        )
    return payload


def parse_header(payload: bytes) -> Header:
    """Parse the header chunk's `payload`. A `CorruptDataError` names the first invalid field."""
    width, fields = decode_varint(payload)
    height, fields = decode_varint(fields)
    layout = int.from_bytes(fields[:1])
    range_end = IMAGE_FIELDS.size + SAMPLE_RANGE.size * bool(layout & FLAG_SAMPLE_RANGE)
    record_end = range_end + RECORD.size * bool(layout & FLAG_SOURCE_RECORD)
    if len(fields) not in (record_end, record_end + LATENT_FIELDS.size):
        raise build_corruption_error(f"invalid header length {len(payload)}")
    _, tile_columns, tile_rows, nominal_step = IMAGE_FIELDS.unpack_from(fields)
    sample_range, record = fields[IMAGE_FIELDS.size : range_end], fields[range_end:record_end]
    latents = fields[record_end:]
    header = Header(
        TileGrid(height, width, tile_rows * BLOCK_SIZE, tile_columns * BLOCK_SIZE),
        mode=get_by_number(MODES_BY_NUMBER, layout & MODE_MASK, "header field mode"),
        bit_depth=16 if layout & FLAG_16_BIT else 8,
        nominal_step=nominal_step,
        latents=LatentParameters(*LATENT_FIELDS.unpack(latents)) if latents else None,
        is_grayscale_rgb=bool(layout & FLAG_GRAYSCALE_RGB),
        sample_range=SAMPLE_RANGE.unpack(sample_range) if sample_range else None,
        source_record=parse_source_record(record) if record else None,
        is_reversible_jpeg=bool(layout & FLAG_REVERSIBLE_JPEG),
    )
    _validate_header(header)
    return header


def _validate_header(header: Header) -> None:
    grid, latents = header.grid, header.latents
    _check_range("width", grid.width, 1, MAX_DIMENSION)
    _check_range("height", grid.height, 1, MAX_DIMENSION)
    _check_range("tile_width", grid.tile_width, BLOCK_SIZE, MAX_TILE_SIZE)
    _check_range("tile_height", grid.tile_height, BLOCK_SIZE, MAX_TILE_SIZE)
    if latents or header.nominal_step != 0:
        _check_range("nominal_step", header.nominal_step, MIN_STEP, MAX_STEP)
    if latents:
        if header.mode.startswith("CMYK"):
            raise build_corruption_error(f"header field mode is {header.mode} in a lossy file")
        _check_range("quantization_step", latents.quantization_step, MIN_STEP, MAX_STEP)
        _check_range(
            "rate_condition", latents.rate_condition, -RATE_CONDITION_SCALE, RATE_CONDITION_SCALE
        )
    if header.sample_range:
        if not latents or header.bit_depth != 16:
            raise build_corruption_error("header field sample_range requires a lossy 16-bit image")
        low, high = header.sample_range
        _check_range("sample_range low", low, 0, high - 1)
    if header.is_reversible_jpeg and (
        latents or header.bit_depth != 8 or header.mode.endswith("A")
    ):
        raise build_corruption_error(
            "a reversible JPEG cannot have latents, alpha or 16-bit samples"
        )


def _check_range(name: str, value: float, minimum: float, maximum: float) -> None:
    if not minimum <= value <= maximum:
        raise build_corruption_error(
            f"header field {name} must be from {minimum} to {maximum}, got {value}"
        )
