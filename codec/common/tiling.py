"""Rectangles, and the grid of tiles that are entropy coded independently."""

from collections.abc import Iterator
from dataclasses import dataclass

from rdcodec.errors import LimitExceededError

BLOCK_SIZE = 64  # The network's input is padded to a multiple of this many pixels.
MAX_TILE_SIZE = 1024
MIN_BLOCKS_TO_PARTITION = 48
DEFAULT_MAX_PIXELS = 1 << 28
MAX_UNPADDED_LENGTH = 1 << 16  # For longer images, `max_pixels` counts at least a block's width.

Rectangle = tuple[slice, slice]  # Rows and columns, each with an explicit start and stop.


def divide_up(dividend: int, divisor: int) -> int:
    """Return the quotient, rounded up."""
    return -(-dividend // divisor)


def round_up(length: int, multiple: int) -> int:
    """Return the smallest multiple of `multiple` that is at least `length`."""
    return divide_up(length, multiple) * multiple


def make_rectangle(height: int, width: int, top: int = 0, left: int = 0) -> Rectangle:
    """Return the rectangle of this size whose first pixel is (top, left)."""
    return slice(top, top + height), slice(left, left + width)


def get_shape(rectangle: Rectangle) -> tuple[int, int]:
    """Return (height, width)."""
    rows, columns = rectangle
    return rows.stop - rows.start, columns.stop - columns.start


def get_origin(rectangle: Rectangle) -> tuple[int, int]:
    """Return (top, left)."""
    return rectangle[0].start, rectangle[1].start


def downscale_rectangle(rectangle: Rectangle, factor: int) -> Rectangle:
    """Return the indices of the `factor` x `factor` blocks that overlap `rectangle`."""
    rows, columns = (
        slice(axis.start // factor, divide_up(axis.stop, factor)) for axis in rectangle
    )
    return rows, columns


def expand_rectangle(rectangle: Rectangle, margin: int, multiple: int = 1) -> Rectangle:
    """Move each edge outward by `margin`, and then to the next multiple of `multiple`."""
    rows, columns = (
        slice((axis.start - margin) // multiple * multiple, round_up(axis.stop + margin, multiple))
        for axis in rectangle
    )
    return rows, columns


def intersect_rectangles(first: Rectangle, second: Rectangle) -> Rectangle:
    """Return the intersection. If the rectangles are disjoint, it has a side of length 0."""
    rows, columns = (
        slice(start := max(a.start, b.start), max(start, min(a.stop, b.stop)))
        for a, b in zip(first, second, strict=True)
    )
    return rows, columns


def to_relative(rectangle: Rectangle, parent: Rectangle) -> Rectangle:
    """Return `rectangle` as an index into an array that covers `parent`."""
    rows, columns = (
        slice(axis.start - origin, axis.stop - origin)
        for axis, origin in zip(rectangle, get_origin(parent), strict=True)
    )
    return rows, columns


@dataclass(frozen=True)
class TileGrid:
    """The size of an image and of its tiles, in pixels."""

    height: int
    width: int
    tile_height: int
    tile_width: int

    @classmethod
    def from_size(cls, height: int, width: int, max_tile_size: int = MAX_TILE_SIZE) -> "TileGrid":
        """Return the grid with the fewest tiles, as equal in size as whole blocks allow."""
        tile_height, tile_width = (
            round_up(divide_up(length, divide_up(length, max_tile_size)), BLOCK_SIZE)
            for length in (height, width)
        )
        return cls(height, width, tile_height, tile_width)

    @property
    def tile_count(self) -> int:
        return divide_up(self.height, self.tile_height) * divide_up(self.width, self.tile_width)

    @property
    def padded_shape(self) -> tuple[int, int]:
        return round_up(self.height, BLOCK_SIZE), round_up(self.width, BLOCK_SIZE)

    @property
    def bounds(self) -> Rectangle:
        """The image without its padding."""
        return make_rectangle(self.height, self.width)

    def clip_to_image(self, rectangle: Rectangle) -> Rectangle:
        """Return the part of `rectangle` within `bounds`."""
        return intersect_rectangles(rectangle, self.bounds)

    def select_tiles(self, rectangle: Rectangle) -> dict[int, Rectangle]:
        """Return the tiles that overlap `rectangle`, by index, in raster order.

        Tiles at the right and bottom edges include the padding.
        """
        rows, columns = self.clip_to_image(rectangle)
        height, width = self.tile_height, self.tile_width
        column_count, padded = divide_up(self.width, width), make_rectangle(*self.padded_shape)
        return {
            row * column_count + column: intersect_rectangles(
                make_rectangle(height, width, row * height, column * width), padded
            )
            for row in range(rows.start // height, divide_up(rows.stop, height))
            for column in range(columns.start // width, divide_up(columns.stop, width))
        }

    def __iter__(self) -> Iterator[Rectangle]:
        return iter(self.select_tiles(self.bounds).values())


def count_blocks(height: int, width: int) -> int:
    """Return the number of blocks that cover `height` x `width` pixels."""
    return divide_up(height, BLOCK_SIZE) * divide_up(width, BLOCK_SIZE)


def get_tile_partitions(height: int, width: int) -> list[Rectangle]:
    """Return the one or two parts of a tile whose contexts are modeled independently."""
    rows, columns = make_rectangle(height, width)
    if count_blocks(height, width) < MIN_BLOCKS_TO_PARTITION:
        return [(rows, columns)]
    length = max(height, width)
    boundary = round_up(length // 2, BLOCK_SIZE)
    parts = slice(0, boundary), slice(boundary, length)
    return [(part, columns) if height >= width else (rows, part) for part in parts]


def check_image_size(height: int, width: int, max_pixels: int) -> None:
    """Raise `LimitExceededError` if the image has more than `max_pixels` pixels."""
    shorter, longer = sorted((height, width))
    # Padding makes a strip of one pixel's width cost as much as one of a block's width.
    pixel_count = longer * (max(shorter, BLOCK_SIZE) if longer > MAX_UNPADDED_LENGTH else shorter)
    if pixel_count > max_pixels:
        raise LimitExceededError(
            f"image size {width}x{height} ({pixel_count} pixels) exceeds max_pixels={max_pixels}"
        )
