"""Reading and writing boxes and their big-endian fields."""

from collections.abc import Iterator
from dataclasses import dataclass

from rdcodec.errors import CorruptDataError, LimitExceededError

MAX_BOX_COUNT = 1 << 16  # In one parent.
BOX_HEADER_BYTES = 8
FULL_BOX_V0 = bytes(4)  # The version and the flags that start a full box.


@dataclass(frozen=True)
class Box:
    """A box. `start` and `end` include its header, and are offsets in its parent's payload."""

    box_type: bytes
    payload: memoryview
    start: int
    end: int


class FieldReader:
    """Reads the consecutive fields of one box."""

    def __init__(self, box_type: bytes, payload: bytes | memoryview) -> None:
        self._box_type = box_type
        self.remaining = memoryview(payload)

    def read_bytes(self, length: int) -> bytes:
        """Return the next `length` bytes, or raise `CorruptDataError` if the box has fewer."""
        if length > len(self.remaining):
            raise CorruptDataError(f"the {self._box_type.decode('latin-1')!a} box is too short")
        field, self.remaining = self.remaining[:length], self.remaining[length:]
        return bytes(field)

    def read_integer(self, length: int, signed: bool = False) -> int:
        """Return the next integer of `length` bytes. A `length` of 0 gives 0."""
        return int.from_bytes(self.read_bytes(length), signed=signed)

    def read_version_and_flags(self) -> tuple[int, int]:
        """Return the two fields that start a full box."""
        return self.read_integer(1), self.read_integer(3)


def iter_boxes(data: bytes | memoryview) -> Iterator[Box]:
    """Yield the boxes in `data`, up to the first one that is invalid or does not fit.

    Phones append data that is no box, so the caller decides whether a remainder is an error.
    """
    view, start = memoryview(data), 0
    for _ in range(MAX_BOX_COUNT):
        size, header_size = int.from_bytes(view[start : start + 4]), BOX_HEADER_BYTES
        if size == 1:
            size, header_size = int.from_bytes(view[start + 8 : start + 16]), 16
        elif size == 0:
            size = len(view) - start
        if not header_size <= size <= len(view) - start:
            return
        end = start + size
        yield Box(bytes(view[start + 4 : start + 8]), view[start + header_size : end], start, end)
        start = end
    raise LimitExceededError(f"the file has more than {MAX_BOX_COUNT} boxes in one parent")


def index_boxes(data: bytes | memoryview) -> dict[bytes, memoryview]:
    """Return the payload of the first box of each type in `data`."""
    return {box.box_type: box.payload for box in reversed(list(iter_boxes(data)))}


def serialize_box(box_type: bytes, *fields: bytes | memoryview) -> bytes:
    """Return the box of `box_type` whose payload is the concatenated `fields`."""
    return b"".join([(BOX_HEADER_BYTES + sum(map(len, fields))).to_bytes(4), box_type, *fields])
