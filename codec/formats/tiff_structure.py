"""The image file directories of TIFF and EXIF, with each value in its original type."""

import struct
from collections.abc import Container, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import IO, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL.ExifTags import IFD, Base

from rdcodec.errors import CorruptDataError, LimitExceededError


class FieldType(IntEnum):
    """The field types that this package creates or inspects."""

    BYTE = 1
    ASCII = 2
    SHORT = 3
    LONG = 4
    RATIONAL = 5
    UNDEFINED = 7
    SIGNED_RATIONAL = 10
    DOUBLE = 12
    IFD = 13


# Types 13 and 18, which point to directories, are absent: their targets would not be copied.
DTYPES = {
    **dict.fromkeys((1, 2, 7, 129), "u1"),
    **{3: "u2", 4: "u4", 5: "u4", 6: "i1", 8: "i2", 9: "i4", 10: "i4"},
    **{11: "f4", 12: "f8", 16: "u8", 17: "i8"},
}
POINTER_DTYPES = {4: "u4", 13: "u4", 16: "u8", 18: "u8"}
RATIONAL_TYPES = (FieldType.RATIONAL, FieldType.SIGNED_RATIONAL)
# The pointer tags that are followed, by the tag that points to their directory; 0 is the root.
CHILD_TAGS: dict[int, tuple[int, ...]] = {0: (IFD.Exif, IFD.GPSInfo), IFD.Exif: (IFD.Interop,)}
BYTE_ORDERS = {b"II": "<", b"MM": ">"}
HEADER_BYTES, ENTRY_BYTES, INLINE_BYTES = 8, 12, 4
MAX_ENTRY_COUNT, MAX_OFFSET = 0xFFFF, 0xFFFFFFFF


@dataclass(frozen=True, eq=False)
class Field:
    """The value of a tag. A rational takes two elements of `values`."""

    type: int
    values: NDArray[Any]
    entry_offset: int = 0  # The offsets in the structure that it was parsed from.
    value_offset: int = 0

    @classmethod
    def from_numbers(cls, field_type: int, numbers: Sequence[float] | NDArray[Any]) -> "Field":
        """Return a field of `numbers`. A rational takes a numerator and a denominator."""
        return cls(field_type, np.array(numbers, DTYPES[field_type]))

    @classmethod
    def from_bytes(cls, field_type: int, data: bytes) -> "Field":
        """Return a field of `data`, for a `field_type` whose values have one byte."""
        return cls(field_type, np.frombuffer(data, np.uint8))

    @classmethod
    def from_text(cls, text: bytes) -> "Field":
        """Return an ASCII field of `text`, with its terminating NUL."""
        return cls.from_bytes(FieldType.ASCII, text + b"\0")

    @property
    def count(self) -> int:
        return len(self.values) // (2 if self.type in RATIONAL_TYPES else 1)

    @property
    def data(self) -> bytes:
        """The value's bytes, in the byte order that it was parsed from."""
        return self.values.tobytes()

    def serialize_values(self, byte_order: str) -> bytes:
        """Return the values in `byte_order`, which is "<" or ">"."""
        return self.values.astype(byte_order + DTYPES[self.type]).tobytes()


Directory: TypeAlias = dict[int, "Field | Directory"]


@dataclass
class Structure:
    """A root directory with its EXIF, GPS and interoperability directories, and a thumbnail."""

    byte_order: str = "<"
    root: Directory = field(default_factory=dict)
    thumbnail_directory: Directory = field(default_factory=dict)
    thumbnail: bytes = b""  # A JPEG file.


def get_field(directory: Directory, tag: int) -> Field | None:
    """Return the field `tag` of `directory`, or None if it is absent."""
    value = directory.get(tag)
    return value if isinstance(value, Field) else None


def get_child(directory: Directory, tag: int) -> Directory:
    """Return the directory that `tag` points to, or a new empty one."""
    value = directory.get(tag)
    return value if isinstance(value, dict) else {}


def get_bytes(directory: Directory, tag: int) -> bytes:
    """Return the bytes of the field `tag`, which are empty if it is absent."""
    value = get_field(directory, tag)
    return value.data if value else b""


def get_numbers(directory: Directory, tag: int) -> list[float]:
    """Return the numbers in the field `tag`. The list is empty unless all of them are finite."""
    value = get_field(directory, tag)
    if value is None:
        return []
    with np.errstate(all="ignore"):
        numbers = value.values.astype(float)
        numbers = numbers[::2] / numbers[1::2] if value.type in RATIONAL_TYPES else numbers
    return numbers.tolist() if np.isfinite(numbers).all() else []


class StructureReader:
    """Reads directories from a seekable `file` in TIFF or BigTIFF format.

    Cameras write faulty EXIF, so a field or child directory outside the file is skipped.
    """

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._size = file, file.seek(0, 2)
        # Overlapping values could otherwise make a small file allocate unbounded memory.
        self._remaining_bytes = 4 * self._size + 4096
        header = self.read_bytes(0, min(16, self._size)).ljust(16, b"\0")
        if header[:2] not in BYTE_ORDERS:
            raise CorruptDataError(f"invalid TIFF byte order mark {header[:2]!r}")
        self.byte_order = order = BYTE_ORDERS[header[:2]]
        is_bigtiff = struct.unpack_from(order + "H", header, 2) == (43,)
        self._count = struct.Struct(order + ("Q" if is_bigtiff else "H"))
        self._offset = struct.Struct(order + ("Q" if is_bigtiff else "I"))
        self._entry = struct.Struct(order + ("HHQQ" if is_bigtiff else "HHII"))
        self.first_offset: int = self._offset.unpack_from(header, self._offset.size)[0]

    def read_bytes(self, offset: int, length: int) -> bytes:
        """Return `length` bytes at `offset`, or no bytes if they are not all within the file."""
        if not 0 <= offset <= offset + length <= self._size:
            return b""
        self._remaining_bytes -= length
        if self._remaining_bytes < 0:
            raise CorruptDataError("the TIFF fields overlap: they total over 4 times the file size")
        self._file.seek(offset)
        return self._file.read(length)

    def read_directory(
        self, offset: int, skipped_tags: Container[int] = (), parent_tag: int = 0
    ) -> tuple[Directory, int]:
        """Return the directory at `offset` with its children, and the next one's offset or 0."""
        directory: Directory = {}
        count_bytes = self.read_bytes(offset, self._count.size)
        if offset < HEADER_BYTES or not count_bytes:
            return directory, 0
        start, entry_size = offset + self._count.size, self._entry.size
        (count,) = self._count.unpack(count_bytes)
        count = min(count, MAX_ENTRY_COUNT, (self._size - start) // entry_size)
        entries = self._entry.iter_unpack(self.read_bytes(start, count * entry_size))
        for index, (tag, *entry) in enumerate(entries):
            if tag in directory or tag in skipped_tags:
                continue
            is_pointer = tag in CHILD_TAGS.get(parent_tag, ())
            dtypes = POINTER_DTYPES if is_pointer else DTYPES
            value = self._read_field(start + index * entry_size, entry, dtypes)
            if value and not is_pointer:
                directory[tag] = value
            elif value and value.count == 1:
                directory[tag] = self.read_directory(int(value.values[0]), parent_tag=tag)[0]
        link = self.read_bytes(start + count * entry_size, self._offset.size)
        return directory, self._offset.unpack(link)[0] if link else 0

    def _read_field(
        self, entry_offset: int, entry: list[int], dtypes: dict[int, str]
    ) -> Field | None:
        field_type, count, value_offset = entry
        if field_type not in dtypes:
            return None
        dtype = np.dtype(self.byte_order + dtypes[field_type])
        length = count * dtype.itemsize * (2 if field_type in RATIONAL_TYPES else 1)
        if length <= self._offset.size:
            value_offset = entry_offset + self._entry.size - self._offset.size
        data = self.read_bytes(value_offset, length)
        if len(data) < length:
            return None
        return Field(field_type, np.frombuffer(data, dtype), entry_offset, value_offset)


def overwrite_field(buffer: bytearray, byte_order: str, old: Field, new: Field) -> None:
    """Replace `old` by `new` in the classic TIFF `buffer` that `old` was parsed from.

    Nothing moves, so offsets stay valid. A value that does not fit is appended.
    """
    data = new.serialize_values(byte_order)
    if len(data) > INLINE_BYTES:
        offset = old.value_offset
        if len(data) > old.values.nbytes:
            buffer += bytes(len(buffer) % 2)
            offset = len(buffer)
        buffer[offset : offset + len(data)] = data
        data = struct.pack(byte_order + "I", offset)
    struct.pack_into(byte_order + "HI4s", buffer, old.entry_offset + 2, new.type, new.count, data)


def serialize_structure(structure: Structure) -> bytes:
    """Return `structure` as classic TIFF. A parsed MakerNote stays at its `value_offset`."""
    return _StructureWriter(structure).serialize()


class _StructureWriter:
    def __init__(self, structure: Structure) -> None:
        self._structure, self._byte_order = structure, structure.byte_order
        self._buffer, self._cursor = bytearray(HEADER_BYTES), HEADER_BYTES
        # Many MakerNotes hold offsets from the start of the structure, in undocumented formats.
        note = get_field(get_child(structure.root, IFD.Exif), Base.MakerNote)
        is_pinned = note and note.value_offset >= HEADER_BYTES and len(note.data) > INLINE_BYTES
        self._pinned_field = note if is_pinned else None
        self._reserved = range(0)
        if note := self._pinned_field:
            self._reserved = range(note.value_offset, note.value_offset + len(note.data))
            self._write_at(note.value_offset, note.serialize_values(self._byte_order))

    def serialize(self) -> bytes:
        structure, order = self._structure, self._byte_order
        root_offset, link_offset = self._write_directory(structure.root)
        if structure.thumbnail:
            location = {
                Base.JpegIFOffset: self._append_value(structure.thumbnail),
                Base.JpegIFByteCount: len(structure.thumbnail),
            }
            directory = structure.thumbnail_directory | {
                int(tag): Field.from_numbers(FieldType.LONG, [n]) for tag, n in location.items()
            }
            offset, _ = self._write_directory(directory)
            self._write_at(link_offset, struct.pack(order + "I", offset))
        mark = b"II" if order == "<" else b"MM"
        self._write_at(0, mark + struct.pack(order + "HI", 42, root_offset))
        return bytes(self._buffer)

    def _write_directory(self, directory: Directory) -> tuple[int, int]:
        """Return the offsets of the directory and of its link to the next one."""
        items = sorted(item for item in directory.items() if item[1])
        if len(items) > MAX_ENTRY_COUNT:
            raise LimitExceededError(f"{len(items)} TIFF tags exceed the limit {MAX_ENTRY_COUNT}")
        order, size = self._byte_order, 2 + ENTRY_BYTES * len(items)
        offset = self._append_value(bytes(size + 4))
        entries = [struct.pack(order + "H", len(items))]
        for tag, value in items:
            if isinstance(value, dict):
                value = Field.from_numbers(FieldType.LONG, [self._write_directory(value)[0]])
            elif value.type == 16 and value.values.max(initial=0) <= MAX_OFFSET:
                value = replace(value, type=FieldType.LONG)  # Classic readers have no LONG8.
            data = value.serialize_values(order)
            if len(data) > INLINE_BYTES:
                is_pinned = value is self._pinned_field
                value_offset = value.value_offset if is_pinned else self._append_value(data)
                data = struct.pack(order + "I", value_offset)
            entries.append(struct.pack(order + "HHI4s", tag, value.type, value.count, data))
        self._write_at(offset, b"".join(entries))
        return offset, offset + size

    def _append_value(self, data: bytes) -> int:
        offset = self._cursor
        if offset < self._reserved.stop and offset + len(data) > self._reserved.start:
            offset = self._reserved.stop
        offset += offset % 2
        self._write_at(offset, data)
        self._cursor = offset + len(data) + len(data) % 2
        return offset

    def _write_at(self, offset: int, data: bytes) -> None:
        self._buffer += bytes(max(0, offset - len(self._buffer)))
        self._buffer[offset : offset + len(data)] = data
