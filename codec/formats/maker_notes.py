"""Moving an EXIF MakerNote, whose directory may hold offsets from the start of the file."""

import struct
from dataclasses import replace

import numpy as np

from rdcodec.formats.tiff_structure import (
    DTYPES,
    ENTRY_BYTES,
    HEADER_BYTES,
    INLINE_BYTES,
    RATIONAL_TYPES,
    Field,
    FieldType,
)

MAX_SIGNATURE_BYTES = 20  # A vendor's signature can precede the directory.
MAX_ENTRY_COUNT = 512
MAX_VALUE_GAP = 64  # Bytes between the directory and its first value.


def move_to_start(note: Field, byte_order: str) -> Field:
    """Return `note` placed directly after the TIFF header, with its absolute offsets adjusted.

    A note whose offsets are relative to itself, or that has no directory, keeps its bytes.
    """
    pointers = _find_pointers(note, 0, byte_order)
    for _, target in list(pointers.values()):  # Olympus and Ricoh nest further directories.
        pointers |= _find_pointers(note, target - note.value_offset, byte_order)
    data = bytearray(note.data)
    for order, _ in list(pointers.values())[:1]:  # Canon's footer repeats the note's offset.
        if data[-4:] == struct.pack(order + "I", note.value_offset):
            pointers[len(data) - 4] = (order, note.value_offset)
    for position, (order, target) in pointers.items():
        struct.pack_into(order + "I", data, position, target - note.value_offset + HEADER_BYTES)
    return replace(Field.from_bytes(note.type, bytes(data)), value_offset=HEADER_BYTES)


def _find_pointers(note: Field, start: int, byte_order: str) -> dict[int, tuple[str, int]]:
    """Return the absolute offsets of a directory that follows a signature at `start` in `note`.

    The keys are positions in the note, and the values are a byte order and the offset.
    """
    data = note.values.view(np.uint8).data
    for order in (byte_order, "<" if byte_order == ">" else ">"):
        for position in range(start, start + MAX_SIGNATURE_BYTES + 1, 2):
            if pointers := _read_absolute_offsets(data, note.value_offset, position, order):
                return {position: (order, target) for position, target in pointers.items()}
    return {}


def _read_absolute_offsets(data: memoryview, offset: int, start: int, order: str) -> dict[int, int]:
    """Return the offsets by position, if `data[start:]` is a directory with absolute offsets.

    `offset` is where `data` is in its file.
    """
    count = int.from_bytes(data[start : start + 2], "little" if order == "<" else "big")
    end = start + 2 + count * ENTRY_BYTES
    if not 0 < count <= MAX_ENTRY_COUNT or end > len(data):
        return {}
    pointers = {}
    for position in range(start + 2, end, ENTRY_BYTES):
        _, field_type, length, target = struct.unpack_from(order + "HHII", data, position)
        if field_type > FieldType.IFD:
            return {}
        length *= np.dtype(DTYPES.get(field_type, "V0")).itemsize
        length *= 2 if field_type in RATIONAL_TYPES else 1
        is_pointer = length > INLINE_BYTES or field_type == FieldType.IFD
        if is_pointer and offset + end <= target <= offset + len(data) - length:
            pointers[position + 8] = target
    is_adjacent = pointers and min(pointers.values()) - (offset + end) <= MAX_VALUE_GAP
    return pointers if is_adjacent else {}
