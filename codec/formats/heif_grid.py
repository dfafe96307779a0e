"""Encoding a large HEIC or AVIF image as a grid of tiles (ISO/IEC 23008-12, image grid derivation).

AV1 and HEVC encoders need several times more memory than the samples of what they encode.
"""

import struct
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from rdcodec.common.arrays import Samples
from rdcodec.common.tiling import TileGrid
from rdcodec.errors import LimitExceededError
from rdcodec.formats.isobmff.boxes import FULL_BOX_V0
from rdcodec.formats.isobmff.items import Item, ItemTable, Property, parse_items
from rdcodec.image.raster import RasterImage

MAX_UNTILED_PIXELS = 3_000_000
MAX_TILE_SIZE, MAX_TILES_PER_SIDE = 1024, 256
# Version, the flag for 32-bit sizes, rows - 1, columns - 1, width and height.
GRID = struct.Struct(">BBBBII")
ALPHA_TYPES = {
    b"av01": b"urn:mpeg:mpegB:cicp:systems:auxiliary:alpha\0",
    b"hvc1": b"urn:mpeg:hevc:2015:auxid:1\0",
}
Encoder = Callable[[RasterImage], bytes]


def encode_items(image: RasterImage, encode: Encoder) -> ItemTable:
    """Return the items of `image`, without metadata. `encode` returns the file of one tile."""
    if image.height * image.width <= MAX_UNTILED_PIXELS:
        return parse_items(encode(RasterImage(image.samples, image.mode)))
    table = ItemTable({}, 0, [])
    table.primary_id = _add_grid(table, image.color, encode)
    if not image.is_opaque:  # Coded separately, because encoders omit an opaque tile's alpha.
        alpha = table.items[_add_grid(table, image.samples[..., -1:], encode)]
        tile_type = table.items[alpha.references[b"dimg"][0]].item_type
        alpha.properties = [entry for entry in alpha.properties if entry.box_type != b"colr"]
        alpha.properties.append(Property(b"auxC", FULL_BOX_V0 + ALPHA_TYPES[tile_type], True))
        alpha.references[b"auxl"] = [table.primary_id]
    return table


def _add_grid(table: ItemTable, samples: Samples, encode: Encoder) -> int:
    """Add the tiles of the gray or RGB `samples` and their grid item, and return the grid's ID."""
    height, width = samples.shape[:2]
    grid = TileGrid.from_size(height, width, MAX_TILE_SIZE)
    tops, lefts = range(0, height, grid.tile_height), range(0, width, grid.tile_width)
    if max(len(tops), len(lefts)) > MAX_TILES_PER_SIDE:
        raise LimitExceededError(
            f"image size {width}x{height} exceeds {MAX_TILES_PER_SIDE * MAX_TILE_SIZE} a side"
        )
    tile_ids = []
    for top, left in ((top, left) for top in tops for left in lefts):
        tile = samples[top : top + grid.tile_height, left : left + grid.tile_width]
        padding = [(0, grid.tile_height - len(tile)), (0, grid.tile_width - tile.shape[1]), (0, 0)]
        encoded = parse_items(encode(RasterImage.from_array(np.pad(tile, padding, "edge"))))
        table.brands = table.brands or encoded.brands
        properties = [entry for entry in encoded.primary.properties if entry.box_type != b"colr"]
        tile_ids.append(
            table.add_item(replace(encoded.primary, is_hidden=True, properties=properties))
        )
    shared = [entry for entry in encoded.primary.properties if entry.box_type in (b"colr", b"pixi")]
    size = Property(b"ispe", FULL_BOX_V0 + struct.pack(">II", width, height))
    layout = memoryview(GRID.pack(0, 1, len(tops) - 1, len(lefts) - 1, width, height))
    return table.add_item(
        Item(b"grid", extents=[layout], properties=[size, *shared], references={b"dimg": tile_ids})
    )
