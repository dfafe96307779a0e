"""Samsung's trailer: named blocks, followed by a directory that ends the file.

Video and depth maps become attachments of their own. The trailer attachment keeps their blocks
without the content, and `fill_trailer` restores it.
"""

import struct
from collections.abc import Sequence
from dataclasses import dataclass, replace

from rdcodec.formats.attachments.media_types import VIDEO_TYPES, detect_media_type
from rdcodec.image.attachments import Attachment, AttachmentKind, MediaType

BLOCK_HEADER = struct.Struct("<4sI")  # The block's type, and the length of its name.
DIRECTORY_HEADER = struct.Struct("<4sII")  # "SEFH", a version, and the entry count.
DIRECTORY_ENTRY = struct.Struct("<4sII")  # The type, the distance before the directory, the length.
FOOTER = struct.Struct("<I4s")  # The directory's length, and "SEFT".
VIDEO_BLOCK_NAME = b"MotionPhoto_Data"
DEPTH_BLOCK_PREFIX = b"DualShot_DepthMap"


@dataclass(frozen=True)
class Block:
    """One named block."""

    block_type: bytes
    name: bytes
    content: bytes

    @property
    def kind(self) -> AttachmentKind | None:
        """The kind of attachment that the content is, if any."""
        if self.name.startswith(DEPTH_BLOCK_PREFIX):
            return AttachmentKind.DEPTH_MAP
        return AttachmentKind.VIDEO if self.name == VIDEO_BLOCK_NAME else None


@dataclass(frozen=True)
class Trailer:
    """A parsed trailer."""

    start: int  # Offset in the file.
    version: int
    blocks: list[Block]


def parse_trailer(data: bytes) -> Trailer | None:
    """Return the trailer that ends `data`, or None unless its blocks are valid and contiguous."""
    directory_length, signature = FOOTER.unpack(data[-FOOTER.size :].rjust(FOOTER.size))
    directory_start = len(data) - FOOTER.size - directory_length
    if signature != b"SEFT" or directory_start < 0 or directory_length < DIRECTORY_HEADER.size:
        return None
    signature, version, count = DIRECTORY_HEADER.unpack_from(data, directory_start)
    table = data[directory_start + DIRECTORY_HEADER.size : -FOOTER.size]
    if signature != b"SEFH" or len(table) != count * DIRECTORY_ENTRY.size:
        return None
    blocks, end = [], directory_start
    for _, distance, length in sorted(DIRECTORY_ENTRY.iter_unpack(table), key=lambda e: e[1]):
        start = directory_start - distance
        if start < 0 or start + length != end or length < BLOCK_HEADER.size:
            return None
        block_type, name_length = BLOCK_HEADER.unpack_from(data, start)
        body = data[start + BLOCK_HEADER.size : end]
        blocks.append(Block(block_type, body[:name_length], body[name_length:]))
        end = start
    return Trailer(end, version, blocks[::-1])


def serialize_trailer(version: int, blocks: Sequence[Block]) -> bytes:
    """Return the trailer that holds `blocks`."""
    bodies = [
        BLOCK_HEADER.pack(block.block_type, len(block.name)) + block.name + block.content
        for block in blocks
    ]
    directory = [DIRECTORY_HEADER.pack(b"SEFH", version, len(blocks))]
    distance = sum(map(len, bodies))
    for block, body in zip(blocks, bodies, strict=True):
        directory.append(DIRECTORY_ENTRY.pack(block.block_type, distance, len(body)))
        distance -= len(body)
    return b"".join([*bodies, *directory, FOOTER.pack(sum(map(len, directory)), b"SEFT")])


def split_trailer(trailer: Trailer) -> list[Attachment]:
    """Return the video and the depth maps of `trailer`, and last the trailer without them."""
    attachments = []
    for block in trailer.blocks:
        if block.kind is AttachmentKind.DEPTH_MAP:
            attachments.append(Attachment(block.kind, MediaType.BINARY, block.content))
        # In a HEIC file, the video block can hold just the offset of the video's own box.
        elif block.kind and (media_type := detect_media_type(block.content)) in VIDEO_TYPES:
            attachments.append(Attachment(block.kind, media_type, block.content))
    blocks = [replace(block, content=b"") if block.kind else block for block in trailer.blocks]
    remainder = serialize_trailer(trailer.version, blocks)
    return [*attachments, Attachment(AttachmentKind.TRAILER, MediaType.BINARY, remainder)]


def fill_trailer(trailer: Trailer, attachments: list[Attachment]) -> tuple[bytes, int | None]:
    """Return `trailer` with its empty blocks filled, and the offset of the video in it, if any.

    The content is taken from the end of `attachments`, and removed from that list.
    """
    blocks: list[Block] = []
    for block in reversed(trailer.blocks):
        candidates = [
            index
            for index, item in enumerate(attachments)
            if item.kind is block.kind and item.media_type in (MediaType.BINARY, *VIDEO_TYPES)
        ]
        if candidates:
            blocks.append(replace(block, content=attachments.pop(candidates[-1]).data))
        elif not block.kind:
            blocks.append(block)
    blocks.reverse()
    offset, video_offset = 0, None
    for block in blocks:
        offset += BLOCK_HEADER.size + len(block.name)
        video_offset = offset if block.kind is AttachmentKind.VIDEO else video_offset
        offset += len(block.content)
    return serialize_trailer(trailer.version, blocks), video_offset
