"""The sizes of an image's metadata items and attachments, without their content.

A reversible JPEG keeps both inside its JPEG data. Its inventory chunk lets `info` list them
without reconstructing that data.
"""

from dataclasses import dataclass

from rdcodec.bitstream.attachment_chunks import (
    check_attachment_limits,
    parse_description,
    serialize_description,
)
from rdcodec.bitstream.metadata_chunks import ITEMS_BY_NUMBER
from rdcodec.bitstream.primitives import decode_varint, encode_varint
from rdcodec.errors import build_corruption_error
from rdcodec.image.attachments import AttachmentKind, MediaType
from rdcodec.image.metadata import Metadata

ATTACHMENT_ENTRY = 0xFF  # In place of an item number.
MAX_INVENTORY_BYTES = 4096


@dataclass(frozen=True)
class Inventory:
    """Lengths in bytes."""

    item_lengths: dict[int, int]  # By metadata item number. DPI is not listed.
    attachments: list[tuple[AttachmentKind, MediaType, int]]


def build_inventory(metadata: Metadata) -> Inventory:
    """Return the inventory of `metadata`."""
    values = {number: getattr(metadata, item.field) for number, item in ITEMS_BY_NUMBER.items()}
    values = {key: value for key, value in values.items() if ITEMS_BY_NUMBER[key].field != "dpi"}
    return Inventory(
        {key: len(ITEMS_BY_NUMBER[key].pack(value)) for key, value in values.items() if value},
        [(item.kind, item.media_type, len(item.data)) for item in metadata.attachments],
    )


def serialize_inventory(inventory: Inventory) -> bytes:
    """Return the payload of the inventory chunk."""
    _check_attachments(inventory)
    entries = [bytes([key]) + encode_varint(size) for key, size in inventory.item_lengths.items()]
    entries += [
        bytes([ATTACHMENT_ENTRY]) + encode_varint(length) + serialize_description(kind, media_type)
        for kind, media_type, length in inventory.attachments
    ]
    return b"".join(entries)


def parse_inventory(payload: bytes) -> Inventory:
    """Parse the inventory chunk's `payload`."""
    if len(payload) > MAX_INVENTORY_BYTES:
        raise build_corruption_error(f"the inventory has more than {MAX_INVENTORY_BYTES} bytes")
    inventory = Inventory({}, [])
    while payload:
        number = payload[0]
        length, payload = decode_varint(payload[1:])
        if number == ATTACHMENT_ENTRY:
            inventory.attachments.append((*parse_description(payload), length))
            payload = payload[2:]
        elif number in ITEMS_BY_NUMBER:
            inventory.item_lengths[number] = length
        else:
            raise build_corruption_error(f"unknown metadata item number {number} in the inventory")
    _check_attachments(inventory)
    return inventory


def _check_attachments(inventory: Inventory) -> None:
    lengths = [length for *_, length in inventory.attachments]
    check_attachment_limits(len(lengths), sum(lengths))
