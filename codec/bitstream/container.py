"""A whole bitstream: which chunks it has, and in what order."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import IO

from rdcodec.bitstream.attachment_chunks import parse_attachments, serialize_attachments
from rdcodec.bitstream.chunks import SIGNATURE_SIZE, Chunk, ChunkType, iter_chunks, serialize_chunks
from rdcodec.bitstream.header import Header, parse_header, serialize_header
from rdcodec.bitstream.inventory import (
    Inventory,
    build_inventory,
    parse_inventory,
    serialize_inventory,
)
from rdcodec.bitstream.metadata_chunks import parse_metadata, serialize_metadata
from rdcodec.bitstream.primitives import decode_varint, encode_varint
from rdcodec.common.tiling import count_blocks
from rdcodec.errors import (
    CodecError,
    TruncatedDataError,
    UnsupportedInputError,
    build_corruption_error,
)
from rdcodec.image.metadata import Metadata

MAX_HEADER_END = 64  # The signature and the longest header chunk have 60 bytes.
LOSSY_CHUNK_TYPES = {
    ChunkType.POST_FILTER,
    ChunkType.RESIDUAL,
    ChunkType.OUTLIERS,
    ChunkType.PATCHES,
}

PayloadsByType = dict[ChunkType, list[bytes]]
TileChunksByType = dict[ChunkType, dict[int, list[bytes]]]


@dataclass(frozen=True)
class TileChunk:
    """A chunk that belongs to one tile."""

    chunk_type: ChunkType
    tile_index: int
    data: bytes


@dataclass(frozen=True)
class Bitstream:
    """A parsed file, whose samples are still encoded."""

    header: Header
    metadata: Metadata  # In a reversible JPEG only the DPI; see `pipeline.read_metadata`.
    roi_map: bytes
    tile_chunks: TileChunksByType  # By type and tile index, in file order.
    section_sizes: dict[ChunkType, int]  # In bytes. The signature counts toward the header.
    is_complete: bool
    version: int
    inventory: Inventory
    jpeg_parts: list[bytes]  # Empty unless `header.is_reversible_jpeg`.


def serialize_bitstream(
    header: Header, metadata: Metadata, tile_chunks: Sequence[TileChunk], roi_map: bytes = b""
) -> bytes:
    """Return the file for an image, with `tile_chunks` in the given order."""
    chunks = [Chunk(ChunkType.HEADER, serialize_header(header))]
    chunks += [Chunk(ChunkType.METADATA, payload) for payload in serialize_metadata(metadata)]
    chunks += [Chunk(ChunkType.ROI_MAP, roi_map)] if roi_map else []
    chunks += [
        Chunk(chunk.chunk_type, encode_varint(chunk.tile_index) + chunk.data)
        for chunk in tile_chunks
    ]
    # Last, so that a truncated file loses them before it loses any of the image.
    attachments = serialize_attachments(metadata.attachments)
    chunks += [Chunk(ChunkType.ATTACHMENT, payload) for payload in attachments]
    return serialize_chunks(chunks)


def serialize_jpeg_bitstream(header: Header, metadata: Metadata, parts: Sequence[bytes]) -> bytes:
    """Return the file for a reversible JPEG whose encoded `parts` contain `metadata`."""
    chunks = [Chunk(ChunkType.HEADER, serialize_header(header))]
    chunks += [
        Chunk(ChunkType.METADATA, dpi) for dpi in serialize_metadata(Metadata(dpi=metadata.dpi))
    ]
    inventory = serialize_inventory(build_inventory(metadata))
    chunks += [Chunk(ChunkType.INVENTORY, inventory)] if inventory else []
    return serialize_chunks([*chunks, *(Chunk(ChunkType.JPEG_PART, part) for part in parts)])


def get_metadata_size(metadata: Metadata) -> int:
    """Return the payload bytes that `metadata` takes in a file, with its attachments."""
    payloads = [*serialize_metadata(metadata), *serialize_attachments(metadata.attachments)]
    return sum(map(len, payloads))


def read_header(file: IO[bytes]) -> Header:
    """Return the header of the bitstream `file`, reading only `MAX_HEADER_END` bytes."""
    prefix = file.read(MAX_HEADER_END)
    chunk = next(iter_chunks(prefix), None)
    if chunk is None and len(prefix) < MAX_HEADER_END:
        raise TruncatedDataError("the file is truncated within its header")
    if chunk is None or chunk.chunk_type != ChunkType.HEADER:
        raise build_corruption_error("the first chunk must be a header")
    return parse_header(chunk.payload)


def parse_bitstream(data: bytes, partial: bool = False) -> Bitstream:
    """Parse the file `data`, and check that it has data for every tile that its header declares.

    A truncated file raises `TruncatedDataError`, unless `partial` is set and every tile has data.
    """
    payloads, section_sizes, is_complete = _group_chunks(data)
    if not is_complete and not partial:
        raise TruncatedDataError("the file is truncated; use another copy, or try partial=True")
    if not payloads:
        raise _build_missing_data_error(is_complete)
    header = parse_header(payloads.pop(ChunkType.HEADER)[0])
    version = data[SIGNATURE_SIZE - 1]
    if version == 1 and _uses_version_2(header, payloads):
        raise build_corruption_error("it is of version 1, but has fields of version 2")
    metadata = parse_metadata(payloads.pop(ChunkType.METADATA, []))
    if header.is_reversible_jpeg:
        inventory = parse_inventory(b"".join(payloads.pop(ChunkType.INVENTORY, [])))
        jpeg_parts, roi_map = payloads.pop(ChunkType.JPEG_PART, []), b""
    else:
        attachments = parse_attachments(payloads.pop(ChunkType.ATTACHMENT, []))
        metadata = replace(metadata, attachments=attachments)
        inventory = build_inventory(metadata)
        jpeg_parts, roi_map = [], b"".join(payloads.pop(ChunkType.ROI_MAP, []))
    tile_chunks = _group_by_tile(payloads, header)
    if not (jpeg_parts if header.is_reversible_jpeg else _covers_image(tile_chunks, header)):
        raise _build_missing_data_error(is_complete)
    return Bitstream(
        header=header,
        metadata=metadata,
        roi_map=roi_map,
        tile_chunks=tile_chunks,
        section_sizes=section_sizes,
        is_complete=is_complete,
        version=version,
        inventory=inventory,
        jpeg_parts=jpeg_parts,
    )


def _uses_version_2(header: Header, payloads: PayloadsByType) -> bool:
    has_fields = header.sample_range or header.source_record or header.is_reversible_jpeg
    return bool(has_fields) or any(chunk_type > ChunkType.POST_FILTER for chunk_type in payloads)


def _group_chunks(data: bytes) -> tuple[PayloadsByType, dict[ChunkType, int], bool]:
    """Return the payloads and stored sizes by type, and whether the last chunk is present."""
    payloads: PayloadsByType = defaultdict(list)
    section_sizes = Counter({ChunkType.HEADER: SIGNATURE_SIZE})
    is_complete = False
    for chunk in iter_chunks(data):
        if chunk.chunk_type > max(ChunkType):
            raise UnsupportedInputError(f"unknown chunk type {chunk.chunk_type}; upgrade rdcodec")
        chunk_type, is_complete = ChunkType(chunk.chunk_type), chunk.is_last
        if (chunk_type == ChunkType.HEADER) == bool(payloads):
            raise build_corruption_error("the first chunk, and no other, must be a header")
        payloads[chunk_type].append(chunk.payload)
        section_sizes[chunk_type] += chunk.stored_size
    return payloads, dict(section_sizes), is_complete


def _get_required_types(header: Header) -> set[ChunkType]:
    """Return the chunk types that every tile must have."""
    if header.is_reversible_jpeg:
        return set()
    required = {ChunkType.LATENTS if header.latents else ChunkType.LOSSLESS}
    return required | {ChunkType.ALPHA} if header.mode.endswith("A") else required


def _group_by_tile(payloads: PayloadsByType, header: Header) -> TileChunksByType:
    allowed_types = _get_required_types(header)
    if header.latents:
        allowed_types |= LOSSY_CHUNK_TYPES
    tile_chunks: TileChunksByType = {chunk_type: {} for chunk_type in ChunkType}
    for chunk_type, group in payloads.items():
        if chunk_type not in allowed_types:
            raise build_corruption_error(f"the header allows no {chunk_type.name} chunk")
        for tile_index, data in map(decode_varint, group):
            if tile_index >= header.grid.tile_count:
                raise build_corruption_error(
                    f"tile index must be below {header.grid.tile_count}, got {tile_index}"
                )
            if chunk_type != ChunkType.LATENTS and tile_index in tile_chunks[chunk_type]:
                raise build_corruption_error(
                    f"duplicate {chunk_type.name} chunk in tile {tile_index}"
                )
            tile_chunks[chunk_type].setdefault(tile_index, []).append(data)
    return tile_chunks


def _covers_image(tile_chunks: TileChunksByType, header: Header) -> bool:
    """Return whether every tile has its chunks, and the latents have 1 byte per block or more.

    That minimum rejects oversized header dimensions before the image is allocated.
    """
    grid = header.grid
    if any(
        len(tile_chunks[required]) < grid.tile_count for required in _get_required_types(header)
    ):
        return False
    packets = (packet for tile in tile_chunks[ChunkType.LATENTS].values() for packet in tile)
    latent_bytes = sum(len(packet) - 1 for packet in packets)
    return not header.latents or latent_bytes >= count_blocks(grid.height, grid.width)


def _build_missing_data_error(is_complete: bool) -> CodecError:
    if is_complete:
        return build_corruption_error("it has less data than its declared dimensions require")
    return TruncatedDataError("the file is truncated too early for a partial image")
