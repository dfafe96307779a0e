"""Metadata as the ancillary chunks of a PNG file."""

import struct
import warnings
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from fractions import Fraction
from typing import Any

from rdcodec.errors import CodecWarning, CorruptDataError, LimitExceededError
from rdcodec.formats import photoshop, png_text
from rdcodec.formats.exif import EXIF_PREFIX
from rdcodec.image.color import match_profile
from rdcodec.image.metadata import (
    MAX_ITEM_BYTES,
    UNIT_NONE,
    Metadata,
    Resolution,
    parse_dpi,
)
from rdcodec.image.raster import RasterImage

# The `Metadata` field that holds each chunk's payload, by chunk type and length.
FIELDS_BY_CHUNK = {
    (b"gAMA", 4): "gamma",
    (b"cHRM", 32): "chromaticities",
    (b"sRGB", 1): "srgb",
    (b"cICP", 4): "cicp",
    (b"mDCV", 24): "mastering_display",
    (b"cLLI", 8): "content_light_level",
}
DRAFT_CHUNK_TYPES = {b"mDCv": b"mDCV", b"cLLi": b"cLLI"}
TEXT_CHUNKS = (b"tEXt", b"zTXt", b"iTXt")
# These describe only how the source file coded its samples.
STRUCTURAL_CHUNKS = (b"tRNS", b"hIST", b"acTL", b"fcTL", b"fdAT", b"iDOT", b"orNT")
# These remain valid for other samples, although their type does not mark them as safe to copy.
COPIED_CHUNKS = (b"tIME", b"bKGD", b"sPLT", b"sCAL", b"pCAL", b"sTER")
PHYSICAL_SIZE = struct.Struct(">IIB")  # Pixels per unit in x and y, and whether that is a meter.
METERS_PER_INCH = 0.0254
MAX_UINT31 = (1 << 31) - 1
MAX_CHUNK_COUNT = 1 << 16
# The hexadecimal form of a raw profile takes over twice the bytes of the item.
MAX_INFLATED_BYTES = 4 * MAX_ITEM_BYTES


def parse_metadata(chunks: Iterable[tuple[bytes, bytes]]) -> Metadata:
    """Return the metadata in the (type, payload) `chunks` of a PNG file."""
    fields: dict[str, Any] = {}
    entries, others, dropped_types, inflater = [], [], set(), _Inflater()
    bit_depth, palette, physical_size = 8, b"", None
    for index, (chunk_type, payload) in enumerate(x for x in chunks if x[0] != b"IDAT"):
        if index == MAX_CHUNK_COUNT:
            raise LimitExceededError(f"the PNG file has over {MAX_CHUNK_COUNT} ancillary chunks")
        chunk_type = DRAFT_CHUNK_TYPES.get(chunk_type, chunk_type)
        if name := FIELDS_BY_CHUNK.get((chunk_type, len(payload))):
            fields[name] = payload
        elif chunk_type in TEXT_CHUNKS:
            entries.append(inflater.inflate_text(chunk_type, payload))
        elif chunk_type == b"iCCP":
            fields["icc_profile"] = inflater.inflate(payload.partition(b"\0")[2][1:]) or None
        elif chunk_type == b"eXIf":
            fields["exif"] = payload.removeprefix(EXIF_PREFIX) or None
        elif chunk_type == b"sBIT":
            fields["significant_bits"] = payload[:4] or None
        elif chunk_type == b"pHYs" and len(payload) == PHYSICAL_SIZE.size:
            physical_size = payload
        elif chunk_type == b"IHDR":
            bit_depth = int.from_bytes(payload[8:9])
        elif chunk_type == b"PLTE":
            palette = payload
        elif chunk_type == b"bKGD":
            others.append(chunk_type + _expand_background(payload, bit_depth, palette))
        elif _is_copied(chunk_type):
            others.append(chunk_type + payload)
        elif chunk_type[:1].islower() and chunk_type not in STRUCTURAL_CHUNKS:
            dropped_types.add(ascii(chunk_type)[2:-1])
    if dropped_types:
        message = f"PNG chunks {', '.join(sorted(dropped_types)[:8])} are not kept"
        warnings.warn(f"{message}: they are invalid or unsafe to copy", CodecWarning, stacklevel=2)
    metadata = png_text.add_entries(Metadata(**fields, png_chunks=tuple(others)), entries)
    return _add_physical_size(metadata, physical_size) if physical_size else metadata


def _is_copied(chunk_type: bytes) -> bool:
    is_ancillary = len(chunk_type) == 4 and chunk_type.isalpha() and chunk_type[:1].islower()
    return is_ancillary and (chunk_type[3:].islower() or chunk_type in COPIED_CHUNKS)


class _Inflater:
    """Decompresses chunk payloads, up to `MAX_INFLATED_BYTES` for all of a file's chunks."""

    def __init__(self) -> None:
        self._remaining_bytes = MAX_INFLATED_BYTES

    def inflate(self, data: bytes) -> bytes:
        try:
            result = zlib.decompressobj().decompress(data, self._remaining_bytes + 1)
        except zlib.error as error:
            raise CorruptDataError(f"a compressed PNG chunk is corrupt: {error}") from error
        self._remaining_bytes -= len(result)
        if self._remaining_bytes < 0:
            raise LimitExceededError(
                f"the PNG file's compressed metadata exceeds {MAX_INFLATED_BYTES >> 20} MiB"
            )
        return result

    def inflate_text(self, chunk_type: bytes, payload: bytes) -> bytes:
        """Return the uncompressed text entry for a text chunk."""
        keyword, _, content = payload.partition(b"\0")
        if chunk_type == b"zTXt":
            return b"tEXt" + keyword + b"\0" + self.inflate(content[1:])
        if chunk_type == b"iTXt" and content.startswith(b"\1"):
            *labels, text = content[2:].split(b"\0", 2)
            return b"iTXt" + keyword + bytes(3) + b"\0".join([*labels, self.inflate(text)])
        return chunk_type + payload


def _expand_background(payload: bytes, bit_depth: int, palette: bytes) -> bytes:
    """Return the bKGD `payload` for samples that are expanded from a palette or to 8 bits."""
    if len(payload) == 1:
        return b"".join(value.to_bytes(2) for value in palette[3 * payload[0] :][:3])
    if len(payload) == 2 and 0 < bit_depth < 8:
        return min(255, int.from_bytes(payload) * 255 // (2**bit_depth - 1)).to_bytes(2)
    return payload


def _add_physical_size(metadata: Metadata, payload: bytes) -> Metadata:
    x, y, is_metric = PHYSICAL_SIZE.unpack(payload)
    if is_metric:
        return replace(metadata, dpi=parse_dpi((x * METERS_PER_INCH, y * METERS_PER_INCH)))
    is_anisotropic = x and y and x != y
    return metadata.replace_resolution(
        Resolution(Fraction(x), Fraction(y), UNIT_NONE) if is_anisotropic else None
    )


def iter_metadata_chunks(image: RasterImage) -> Iterator[tuple[bytes, bytes]]:
    """Yield the type and payload of each chunk that holds metadata of `image`."""
    metadata, color_count = image.metadata, image.color.shape[2]
    for (chunk_type, _), name in FIELDS_BY_CHUNK.items():
        if payload := getattr(metadata, name):
            yield chunk_type, payload
    if profile := match_profile(metadata.icc_profile, color_count):
        yield b"iCCP", b"ICC profile\0\0" + zlib.compress(profile)
    if bit_counts := metadata.significant_bits:  # Alpha is added when it replaces a tRNS chunk.
        yield b"sBIT", bit_counts.ljust(4, bytes([image.bit_depth]))[: len(image.mode)]
    if resolution := metadata.get_resolution():
        yield b"pHYs", _pack_physical_size(resolution, metadata.dpi)
    if metadata.exif:
        yield b"eXIf", metadata.exif
    for chunk in _iter_text_entries(metadata):
        if chunk.startswith(TEXT_CHUNKS):
            yield chunk[:4], chunk[4:]
    for chunk in metadata.png_chunks:
        is_mismatched = chunk.startswith(b"bKGD") and len(chunk) != 4 + 2 * color_count
        if _is_copied(chunk[:4]) and not is_mismatched:
            yield chunk[:4], chunk[4:]


def _pack_physical_size(resolution: Resolution, dpi: tuple[float, float] | None) -> bytes:
    if dpi:
        return PHYSICAL_SIZE.pack(*(round(value / METERS_PER_INCH) for value in dpi), 1)
    ratio = (resolution.x / resolution.y).limit_denominator(0xFFFF)
    return PHYSICAL_SIZE.pack(min(max(ratio.numerator, 1), MAX_UINT31), ratio.denominator, 0)


def _iter_text_entries(metadata: Metadata) -> Iterator[bytes]:
    if metadata.xmp:
        yield b"iTXt" + png_text.XMP_KEYWORD.encode() + bytes(5) + metadata.xmp
    if metadata.iptc:
        yield png_text.build_raw_profile("iptc", metadata.iptc)
    if metadata.photoshop_resources:
        yield png_text.build_raw_profile("8bim", photoshop.join_resources(metadata))
    for comment in metadata.comments:  # PNG text cannot contain NUL.
        yield png_text.build_entry(png_text.COMMENT_KEYWORD, comment.replace(b"\0", b""))
    yield from metadata.png_text
