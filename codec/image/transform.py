"""The coordinate mapping of a rotation, mirroring, crop or scaling."""

from dataclasses import dataclass

import numpy as np

from rdcodec.common.arrays import Doubles
from rdcodec.common.tiling import divide_up


@dataclass(frozen=True)
class AxisTransform:
    """Maps a source coordinate to (coordinate - origin) / stride.

    Coordinates are in pixels, with 0 at the outer edge of the first pixel.
    """

    source_length: int
    length: int
    origin: float = 0
    stride: float = 1  # Source pixels per result pixel; negative if the axis is mirrored.

    @property
    def is_cropped(self) -> bool:
        return self.length * abs(self.stride) < self.source_length - 0.5 or (
            self.stride > 0 and self.origin > 0
        )

    def map_coordinate(self, coordinate: float) -> float:
        """Return the source `coordinate` in the result's pixels."""
        return (coordinate - self.origin) / self.stride

    def map_distance(self, distance: float) -> float:
        """Return `distance`, which is in source pixels, in the result's pixels."""
        return distance / abs(self.stride)

    def map_fraction(self, fraction: float) -> float:
        """Map a coordinate that is relative to the image's length."""
        return self.map_coordinate(fraction * self.source_length) / self.length


@dataclass(frozen=True)
class Transform:
    """An optional transposition, followed by a transform of each axis."""

    x: AxisTransform
    y: AxisTransform
    is_transposed: bool = False

    @classmethod
    def from_orientation(cls, shape: tuple[int, ...], orientation: int) -> "Transform":
        """Return what `orient_samples` does to an image of `shape` (rows, columns)."""
        is_transposed = orientation >= 5
        height, width = shape[1::-1] if is_transposed else shape[:2]
        x, y = (
            AxisTransform(length, length, *((length, -1) if orientation in mirrored else (0, 1)))
            for length, mirrored in ((width, (2, 3, 6, 7)), (height, (3, 4, 7, 8)))
        )
        return cls(x, y, is_transposed)

    @classmethod
    def from_crop(
        cls, shape: tuple[int, ...], crop: tuple[int, int, int, int] | None, downscale: int
    ) -> "Transform":
        """Return the transform of `crop` (left, top, width, height), followed by `downscale`."""
        left, top, width, height = crop or (0, 0, shape[1], shape[0])
        return cls(
            AxisTransform(shape[1], divide_up(width, downscale), left, downscale),
            AxisTransform(shape[0], divide_up(height, downscale), top, downscale),
        )

    @property
    def axes(self) -> tuple[AxisTransform, AxisTransform]:
        return self.x, self.y

    @property
    def is_cropped(self) -> bool:
        return self.x.is_cropped or self.y.is_cropped

    @property
    def is_identity(self) -> bool:
        return not (self.is_transposed or self.is_cropped) and self.x.stride == self.y.stride == 1

    def get_inverse_matrix(self) -> Doubles:
        """Return the 3x3 matrix that maps the result's (x, y, 1) to the source's."""
        rows = [[self.x.stride, 0, self.x.origin], [0, self.y.stride, self.y.origin]]
        return np.array([*(rows[::-1] if self.is_transposed else rows), [0, 0, 1]], float)
