"""Storing a JPEG file in fewer bytes, so that every byte of it can be restored.

The file is split into parts. The tables and scans of each JPEG image in it are transcoded to JPEG
XL; everything else, and any image that does not round-trip exactly, is deflated.
"""

import struct
import zlib
from collections.abc import Iterator, Sequence
from enum import IntEnum

import imagecodecs

from rdcodec.bitstream.attachment_chunks import MAX_ATTACHMENT_BYTES
from rdcodec.bitstream.primitives import decode_varint, deflate, encode_varint, inflate
from rdcodec.errors import CodecError, LimitExceededError, build_corruption_error
from rdcodec.formats.attachments.jpeg_extraction import find_image_end, locate_files
from rdcodec.formats.jpeg_segments import EOI, SOI, iter_segments
from rdcodec.formats.jxl_header import parse_jxl_header
from rdcodec.image.attachments import MediaType

START_OF_IMAGE = bytes([0xFF, SOI])
CHECKSUM = struct.Struct("<I")
MAX_PART_COUNT = 64
# The limits that follow from the primary image's pixel count.
MAX_BYTES_PER_PIXEL = 16
MAX_TRANSCODED_PIXEL_RATIO = 4
# Lower bounds on the transcoded size: a fraction of the entropy that DEFLATE leaves in a sample.
MIN_TRANSCODED_FRACTION = 0.4
SAMPLE_COUNT, SAMPLE_BYTES = 16, 4096
LIBJXL_ERRORS = (RuntimeError, ValueError, IndexError)


class PartCoding(IntEnum):
    """The stored number of each way to code a part."""

    DEFLATE = 0
    JPEG_XL = 1


def estimate_min_transcoded_size(data: bytes) -> float:
    """Return a fast estimate of the stored bytes of the primary image's scans, biased low."""
    start, end = _find_coded_range(data, 0)
    offsets = range(start, end, max(SAMPLE_BYTES, (end - start) // SAMPLE_COUNT))
    sample = b"".join(data[offset : min(end, offset + SAMPLE_BYTES)] for offset in offsets)
    # JPEG spends bits on every flat block and JPEG XL almost none, so redundancy counts twice.
    ratio = min(1.0, len(zlib.compress(sample, 1)) / max(1, len(sample)))
    return MIN_TRANSCODED_FRACTION * ratio**2 * (end - start)


def encode_jpeg_parts(data: bytes, pixel_count: int, threads: int) -> list[bytes]:
    """Return the chunk payloads for the JPEG file `data`, whose image has `pixel_count` pixels."""
    _check_file_size(len(data), pixel_count)
    parts, position = [], 0
    remaining_pixels = MAX_TRANSCODED_PIXEL_RATIO * pixel_count
    for start, end in _iter_coded_ranges(data):
        transcoded = _transcode_verified(data[start:end], remaining_pixels, threads)
        if transcoded:
            remaining_pixels -= _count_pixels(transcoded)
            checksum = CHECKSUM.pack(zlib.crc32(data[start:end]))
            parts.append(_deflate_part(data[position:start]))
            parts.append(_serialize_part(PartCoding.JPEG_XL, end - start, checksum + transcoded))
            position = end
    return [*parts, _deflate_part(data[position:])] if data[position:] else parts


def decode_jpeg_parts(parts: Sequence[bytes], pixel_count: int, threads: int) -> bytes:
    """Return the JPEG file in the chunk payloads `parts`, whose image has `pixel_count` pixels."""
    if len(parts) > MAX_PART_COUNT:
        raise build_corruption_error(
            f"{len(parts)} JPEG parts exceed the limit of {MAX_PART_COUNT}"
        )
    fields = [decode_varint(part[1:]) for part in parts]
    _check_file_size(sum(length for length, _ in fields), pixel_count)
    remaining_pixels = MAX_TRANSCODED_PIXEL_RATIO * pixel_count
    contents = []
    for part, (length, coded) in zip(parts, fields, strict=True):
        if part[0] == PartCoding.DEFLATE:
            content = inflate(coded, length)
        elif part[0] == PartCoding.JPEG_XL:
            checksum, transcoded = coded[: CHECKSUM.size], coded[CHECKSUM.size :]
            remaining_pixels -= _count_pixels(transcoded)
            if remaining_pixels < 0:
                raise build_corruption_error(
                    "its JPEG parts are larger than its declared dimensions"
                )
            content = _reconstruct_part(transcoded, length, threads)
            if checksum != CHECKSUM.pack(zlib.crc32(content)):
                raise build_corruption_error("a JPEG part does not reconstruct to its checksum")
        else:
            raise build_corruption_error(f"unknown JPEG part coding {part[0]}")
        if len(content) != length:
            raise build_corruption_error(
                f"a JPEG part must have {length} bytes, got {len(content)}"
            )
        contents.append(content)
    return b"".join(contents)


def _check_file_size(size: int, pixel_count: int) -> None:
    if size > (limit := MAX_ATTACHMENT_BYTES + MAX_BYTES_PER_PIXEL * pixel_count):
        raise LimitExceededError(f"JPEG file size {size} exceeds the limit of {limit} bytes")


def _iter_coded_ranges(data: bytes) -> Iterator[tuple[int, int]]:
    primary_start, primary_end = _find_coded_range(data, 0)
    yield primary_start, primary_end
    for file in locate_files(data, primary_end, len(data)):
        if file.media_type is MediaType.JPEG:
            yield _find_coded_range(data, file.start)


def _find_coded_range(data: bytes, start: int) -> tuple[int, int]:
    """Return the range from the first segment that is not metadata to the end of the image."""
    segments = iter_segments(data, start)
    first = next(s for s in segments if s.marker == EOI or not (s.is_metadata or s.marker == SOI))
    return first.start, find_image_end(data, start) or len(data)


def _transcode_verified(content: bytes, max_pixels: int, threads: int) -> bytes | None:
    """Return the JPEG XL form of `content`, if it is smaller and reconstructs exactly."""
    try:
        transcoded = bytes(
            imagecodecs.jpegxl_encode_jpeg(START_OF_IMAGE + content, numthreads=threads)
        )
        is_useful = len(transcoded) < len(content) and _count_pixels(transcoded) <= max_pixels
        if is_useful and _reconstruct_part(transcoded, len(content), threads) == content:
            return transcoded
    except (*LIBJXL_ERRORS, CodecError):  # For example CMYK, or arithmetic coding.
        pass
    return None


def _reconstruct_part(transcoded: bytes, length: int, threads: int) -> bytes:
    try:
        # With `out`, libjxl stops at the declared length.
        jpeg = imagecodecs.jpegxl_decode_jpeg(
            transcoded, numthreads=threads, out=len(START_OF_IMAGE) + length
        )
    except LIBJXL_ERRORS as error:
        raise build_corruption_error("a JPEG part does not decode") from error
    return bytes(jpeg).removeprefix(START_OF_IMAGE)


def _count_pixels(transcoded: bytes) -> int:
    header = parse_jxl_header(transcoded)
    return header.height * header.width


def _deflate_part(content: bytes) -> bytes:
    return _serialize_part(PartCoding.DEFLATE, len(content), deflate(content))


def _serialize_part(coding: PartCoding, length: int, coded: bytes) -> bytes:
    return bytes([coding]) + encode_varint(length) + coded
