"""The properties of a bitstream that are known without decoding it."""

from typing import TypedDict

from rdcodec.bitstream.chunks import ChunkType
from rdcodec.bitstream.container import parse_bitstream
from rdcodec.bitstream.inventory import Inventory
from rdcodec.bitstream.metadata_chunks import ITEMS_BY_NUMBER
from rdcodec.bitstream.source_record import SourceRecord
from rdcodec.common.quality import compute_bpp
from rdcodec.image.attachments import get_file_names

SECTION_KEYS = {
    ChunkType.HEADER: "header",
    ChunkType.METADATA: "metadata",
    ChunkType.LOSSLESS: "lossless",
    ChunkType.ALPHA: "alpha",
    ChunkType.LATENTS: "latents",
    ChunkType.RESIDUAL: "repair",
    ChunkType.ROI_MAP: "regions",
    ChunkType.POST_FILTER: "filter",
    ChunkType.OUTLIERS: "outliers",
    ChunkType.PATCHES: "patches",
    ChunkType.ATTACHMENT: "attachments",
    ChunkType.JPEG_PART: "jpeg",
    ChunkType.INVENTORY: "inventory",
}


class SourceInfo(TypedDict):
    """The file that a bitstream was made from."""

    format: str
    suffix: str
    digest: str  # The first 16 hexadecimal digits of its SHA-256.


class AttachmentInfo(TypedDict):
    """One attachment."""

    name: str  # Its key in `rdcodec.read_attachments`.
    kind: str
    media_type: str
    bytes: int


class Info(TypedDict):
    """The result of `rdcodec.info`. Its keys are public."""

    width: int
    height: int
    mode: str
    bit_depth: int
    bytes: int
    bpp: float
    lossless: bool
    model: str | None  # The model file's hash; None in a lossless file.
    step: float | None
    tiles: int
    complete: bool  # False if the file is truncated.
    dpi: tuple[float, float] | None
    metadata: dict[str, int]  # The length in bytes of each item that is present.
    sections: dict[str, int]  # The stored size in bytes of each chunk type.
    version: int
    reversible_jpeg: bool
    source: SourceInfo | None
    attachments: list[AttachmentInfo]


def summarize_bitstream(data: bytes, partial: bool = False) -> Info:
    """Return the properties of the file `data`, which may be truncated if `partial` is set."""
    stream = parse_bitstream(data, partial)
    header, grid = stream.header, stream.header.grid
    item_lengths = stream.inventory.item_lengths
    return Info(
        width=grid.width,
        height=grid.height,
        mode=header.mode,
        bit_depth=header.bit_depth,
        bytes=len(data),
        bpp=compute_bpp(len(data), grid.height, grid.width),
        lossless=header.latents is None,
        model=header.latents.model_hash.hex() if header.latents else None,
        step=float(f"{header.nominal_step:.7g}") if header.latents else None,
        tiles=grid.tile_count,
        complete=stream.is_complete,
        dpi=stream.metadata.dpi,
        metadata={ITEMS_BY_NUMBER[number].key: size for number, size in item_lengths.items()},
        sections={SECTION_KEYS[key]: size for key, size in stream.section_sizes.items()},
        version=stream.version,
        reversible_jpeg=header.is_reversible_jpeg,
        source=_summarize_source(header.source_record) if header.source_record else None,
        attachments=_summarize_attachments(stream.inventory),
    )


def _summarize_source(record: SourceRecord) -> SourceInfo:
    return SourceInfo(format=record.format, suffix=record.suffix, digest=record.digest.hex())


def _summarize_attachments(inventory: Inventory) -> list[AttachmentInfo]:
    names = get_file_names([(kind, media_type) for kind, media_type, _ in inventory.attachments])
    return [
        AttachmentInfo(name=name, kind=kind.value, media_type=media_type.value, bytes=length)
        for name, (kind, media_type, length) in zip(names, inventory.attachments, strict=True)
    ]
