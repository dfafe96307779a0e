"""Serializing an `ItemTable` as a HEIF or AVIF file."""

import struct

from rdcodec.errors import LimitExceededError
from rdcodec.formats.isobmff.boxes import BOX_HEADER_BYTES, FULL_BOX_V0, serialize_box
from rdcodec.formats.isobmff.items import Item, ItemTable

MAX_ITEM_ID = 0xFFFE
MAX_PROPERTY_COUNT = 0x7FFF
MAX_PROPERTIES_PER_ITEM = 0xFF
MAX_REFERENCES_PER_ITEM = 0xFFFF
MAX_DATA_BYTES = 1 << 31
ESSENTIAL_FLAG = 0x8000


def serialize_items(table: ItemTable) -> bytes:
    """Return the file with the items of `table`."""
    _check_field_ranges(table)
    tone_map_ids = [key for key, item in table.items.items() if item.item_type == b"tmap"]
    brands = [*table.brands, b"tmap"] if tone_map_ids else table.brands
    file_type = serialize_box(b"ftyp", brands[0], bytes(4), *brands)
    handler = serialize_box(b"hdlr", FULL_BOX_V0, bytes(4), b"pict", bytes(13))
    primary = serialize_box(b"pitm", FULL_BOX_V0, table.primary_id.to_bytes(2))
    descriptions = [
        _serialize_entries(table.items),
        _serialize_references(table.items),
        _serialize_properties(table.items),
        _serialize_alternatives([*tone_map_ids, table.primary_id], max(table.items) + 1),
    ]

    def serialize_meta(data_offset: int) -> bytes:
        locations = _serialize_locations(table.items, data_offset)
        return serialize_box(b"meta", FULL_BOX_V0, handler, primary, locations, *descriptions)

    meta = serialize_meta(len(file_type) + len(serialize_meta(0)) + BOX_HEADER_BYTES)
    extents = [extent for item in table.items.values() for extent in item.extents]
    return file_type + meta + serialize_box(b"mdat", *extents)


def _check_field_ranges(table: ItemTable) -> None:
    items = table.items.values()
    reference_counts = [len(targets) for item in items for targets in item.references.values()]
    values_and_limits = {
        "item ID": (max(table.items), MAX_ITEM_ID),
        "property count": (len({p for item in items for p in item.properties}), MAX_PROPERTY_COUNT),
        "item property count": (max(len(i.properties) for i in items), MAX_PROPERTIES_PER_ITEM),
        "item reference count": (max(reference_counts, default=0), MAX_REFERENCES_PER_ITEM),
        "data size": (sum(len(e) for item in items for e in item.extents), MAX_DATA_BYTES),
    }
    for name, (value, limit) in values_and_limits.items():
        if value > limit:
            raise LimitExceededError(f"HEIF {name} {value} exceeds the limit of {limit}")


def _serialize_locations(items: dict[int, Item], offset: int) -> bytes:
    entries = []
    for item_id, item in items.items():
        if length := sum(map(len, item.extents)):  # A length of 0 would mean the whole file.
            entries.append(struct.pack(">HHHII", item_id, 0, 1, offset, length))
            offset += length
    return serialize_box(b"iloc", FULL_BOX_V0, b"\x44\x00", len(entries).to_bytes(2), *entries)


def _serialize_entries(items: dict[int, Item]) -> bytes:
    entries = [
        serialize_box(
            b"infe",
            struct.pack(">B2xBHH4sx", 2, item.is_hidden, item_id, 0, item.item_type),
            item.content_type + b"\0" if item.content_type else b"",
        )
        for item_id, item in items.items()
    ]
    return serialize_box(b"iinf", FULL_BOX_V0, len(entries).to_bytes(2), *entries)


def _serialize_references(items: dict[int, Item]) -> bytes:
    entries = [
        serialize_box(box_type, struct.pack(f">{2 + len(ids)}H", item_id, len(ids), *ids))
        for item_id, item in items.items()
        for box_type, ids in item.references.items()
        if ids
    ]
    return serialize_box(b"iref", FULL_BOX_V0, *entries) if entries else b""


def _serialize_properties(items: dict[int, Item]) -> bytes:
    indices: dict[tuple[bytes, bytes], int] = {}
    entries = []
    for item_id, item in sorted(items.items()):
        fields = [
            indices.setdefault((item_property.box_type, item_property.payload), len(indices) + 1)
            | ESSENTIAL_FLAG * item_property.is_essential
            for item_property in item.properties
        ]
        if fields:
            entries.append(struct.pack(f">HB{len(fields)}H", item_id, len(fields), *fields))
    container = serialize_box(b"ipco", *(serialize_box(*key) for key in indices))
    wide_indices = (1).to_bytes(4)  # Version 0, with the flag for 15-bit indices.
    associations = serialize_box(b"ipma", wide_indices, len(entries).to_bytes(4), *entries)
    return serialize_box(b"iprp", container, associations)


def _serialize_alternatives(item_ids: list[int], group_id: int) -> bytes:
    """Return the group that tells a reader to display the first of `item_ids` that it supports."""
    if len(item_ids) < 2:
        return b""
    fields = struct.pack(f">{2 + len(item_ids)}I", group_id, len(item_ids), *item_ids)
    return serialize_box(b"grpl", serialize_box(b"altr", FULL_BOX_V0, fields))
