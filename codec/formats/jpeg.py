"""JPEG files. Pillow decodes them, and libjpeg-turbo's warnings show where scan data is missing."""

import io
import warnings
import zlib
from dataclasses import replace
from itertools import pairwise
from typing import IO

import numpy as np
import simplejpeg

from rdcodec.errors import CodecWarning, TruncatedDataError
from rdcodec.formats import exif, geometry, jpeg_metadata, pillow_adapter
from rdcodec.formats.jpeg_segments import APP0, EOI, SOS, Segment, iter_segments
from rdcodec.image.color import get_icc_profile
from rdcodec.image.metadata import Metadata
from rdcodec.image.raster import RasterImage, map_strips

SEQUENTIAL_FRAME_MARKERS, PROGRESSIVE_FRAME_MARKERS = (0xC0, 0xC1, 0xC9), (0xC2, 0xCA)
END_MARKER = bytes([0xFF, EOI])
COEFFICIENT_COUNT = 64
MISSING_DATA_WARNINGS = ("premature end", "instead of RST")
COLOR_SPACES = {"L": "GRAY", "RGB": "RGB", "CMYK": "CMYK"}


def read_image(file: IO[bytes], max_pixels: int) -> RasterImage:
    """Return the primary image in `file`. Raises `TruncatedDataError` if scan data is missing."""
    data = file.read()
    segments = _list_segments(data)
    image = pillow_adapter.open_image(file, "JPEG", max_pixels)
    if not _has_all_scans(segments) or _has_short_scan(data, segments, max_pixels):
        raise TruncatedDataError("the JPEG file is truncated: its scan data ends before the image")
    if any(segment.matches(*jpeg_metadata.JUMBF) for segment in segments):
        message = "JUMBF data (content credentials) is valid only for the original file's bytes"
        warnings.warn(f"{message}, so it is not kept with the pixels", CodecWarning, stacklevel=2)
    metadata = _parse_metadata(data, segments)
    del data  # Pillow reads the file again.
    return replace(pillow_adapter.from_pillow(image), metadata=metadata)


def read_oriented_metadata(data: bytes, max_pixels: int) -> Metadata:
    """Return the metadata that `reading.read_file` gives for the JPEG `data`, without decoding."""
    image = pillow_adapter.open_image(io.BytesIO(data), "JPEG", max_pixels)
    samples = np.broadcast_to(np.uint8(0), (image.height, image.width, len(image.mode)))
    blank = RasterImage(samples, image.mode, _parse_metadata(data, _list_segments(data)))
    return geometry.apply_orientation(exif.add_implied_profile(blank)).metadata


def _list_segments(data: bytes) -> list[Segment]:
    """Return the segments, with an end marker supplied: some cameras omit it after a whole scan."""
    return list(iter_segments(data + END_MARKER))


def _parse_metadata(data: bytes, segments: list[Segment]) -> Metadata:
    metadata = jpeg_metadata.parse_metadata(segments)
    if segments[-1].end >= len(data):
        return metadata
    from rdcodec.formats.attachments.jpeg_extraction import extract_attachments

    return replace(metadata, attachments=extract_attachments(data))


def _has_all_scans(segments: list[Segment]) -> bool:
    """Return whether the scans code the last bit of every coefficient of every component."""
    pending: dict[int, set[int]] = {}
    is_progressive = False
    for segment in segments:
        payload = segment.payload
        if segment.marker in SEQUENTIAL_FRAME_MARKERS + PROGRESSIVE_FRAME_MARKERS:
            is_progressive = segment.marker in PROGRESSIVE_FRAME_MARKERS
            pending = {component: set(range(COEFFICIENT_COUNT)) for component in payload[6::3]}
        elif segment.marker == SOS and len(payload) > 3:
            first, last, bit_positions = payload[-3:] if is_progressive else (0, 63, 0)
            for component in pending.keys() & set(payload[1:-3:2]):
                if not bit_positions & 0x0F:
                    pending[component] -= set(range(first, last + 1))
    return not any(pending.values())


def _has_short_scan(data: bytes, segments: list[Segment], max_pixels: int) -> bool:
    """Return whether a scan reaches a marker before its last block. Pillow does not report it."""
    # libjpeg reports only its first warning, so metadata and extraneous bytes are removed.
    coded = b"".join(
        memoryview(data)[segment.start : following.start if segment.marker == SOS else segment.end]
        for segment, following in pairwise(segments)
        if not segment.is_metadata
    )
    try:
        simplejpeg.decode_jpeg(coded + END_MARKER, "GRAY", min_height=1, min_width=1, strict=True)
    except ValueError as error:
        if any(text in str(error) for text in MISSING_DATA_WARNINGS):
            return True
        # Another warning came first, or TurboJPEG rejects the sampling factors. The last scan is
        # complete if the pixels do not depend on bytes that are appended to it.
        paddings = (b"", bytes(range(1, 255)))
        return len({_compute_checksum(coded + x + END_MARKER, max_pixels) for x in paddings}) > 1
    return False


def _compute_checksum(data: bytes, max_pixels: int) -> int:
    image = pillow_adapter.open_image(io.BytesIO(data), "JPEG", max_pixels)
    return zlib.crc32(pillow_adapter.from_pillow(image).samples.data)


def write_image(image: RasterImage, file: IO[bytes], quality: int) -> None:
    """Write `image` at libjpeg's `quality`, without chroma subsampling."""
    # JPEG files store CMYK inverted.
    samples = map_strips(np.invert, image.samples) if image.is_cmyk else image.samples
    with pillow_adapter.wrap_encoder_errors("JPEG"):
        data = simplejpeg.encode_jpeg(
            np.ascontiguousarray(samples),
            max(1, quality),
            COLOR_SPACES[image.mode],
            "Gray" if image.is_gray else "444",
            fastdct=False,
        )
    start = next(s.start for s in iter_segments(data) if s.start and s.marker != APP0)
    metadata = replace(image.metadata, icc_profile=get_icc_profile(image))
    file.write(data[:2] + jpeg_metadata.serialize_metadata(metadata))
    file.write(memoryview(data)[start:])
