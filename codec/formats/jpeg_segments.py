"""The marker segments of a JPEG file (ITU-T T.81, annex B)."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from rdcodec.errors import CorruptDataError, LimitExceededError, TruncatedDataError

SOI, EOI, SOS, COM = 0xD8, 0xD9, 0xDA, 0xFE
APP0, APP1, APP2, APP8 = 0xE0, 0xE1, 0xE2, 0xE8
APP11, APP13, APP14, APP15 = 0xEB, 0xED, 0xEE, 0xEF
MAX_PAYLOAD_BYTES = 65533
MAX_SEGMENT_COUNT = 1 << 16
# Stuffed zeros, fill bytes, and the TEM and restart markers do not start a segment.
_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd7\xff]")


@dataclass(frozen=True)
class Segment:
    """A marker and its payload. `data[start:end]` is its serialized form in the parsed file."""

    marker: int
    payload: bytes  # Without the marker and the length field.
    start: int
    end: int  # For SOS, the entropy-coded data extends from here to the next segment's `start`.

    @property
    def is_metadata(self) -> bool:
        """Whether this is an application or comment segment."""
        return APP0 <= self.marker <= APP15 or self.marker == COM

    def matches(self, marker: int, identifier: bytes) -> bool:
        """Return whether the segment has `marker` and its payload starts with `identifier`."""
        return self.marker == marker and self.payload.startswith(identifier)


def iter_segments(data: bytes, start: int = 0) -> Iterator[Segment]:
    """Yield the segments of the JPEG image at `data[start:]`, from SOI to EOI inclusive.

    Bytes after the last segment's `end` are a trailer. As in libjpeg, extraneous bytes between
    segments are skipped. Raises `TruncatedDataError` if `data` ends before EOI.
    """
    if not data.startswith(bytes([0xFF, SOI]), start):
        raise CorruptDataError(f"no JPEG start-of-image marker at offset {start}")
    end = start
    for _ in range(MAX_SEGMENT_COUNT):
        match = _MARKER.search(data, end)
        if match is None:
            raise TruncatedDataError("the JPEG file is truncated: it has no end-of-image marker")
        start, end = match.span()
        marker = data[start + 1]
        if marker not in (SOI, EOI):
            end += max(2, int.from_bytes(data[end : end + 2]))
        if end > len(data):
            raise TruncatedDataError(f"the JPEG file is truncated in the segment at offset {start}")
        yield Segment(marker, data[start + 4 : end], start, end)
        if marker == EOI:
            return
    raise LimitExceededError(f"the JPEG file has more than {MAX_SEGMENT_COUNT} segments")


def serialize_segment(marker: int, payload: bytes) -> bytes:
    """Return the bytes of a segment. `payload` has at most `MAX_PAYLOAD_BYTES`."""
    if len(payload) > MAX_PAYLOAD_BYTES:
        raise LimitExceededError(
            f"a JPEG segment holds at most {MAX_PAYLOAD_BYTES} bytes, got {len(payload)}"
        )
    return bytes([0xFF, marker]) + (len(payload) + 2).to_bytes(2) + payload
