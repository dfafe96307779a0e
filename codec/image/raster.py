"""An image in memory: its samples, and the metadata that describes them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rdcodec.common.arrays import Samples
from rdcodec.errors import UnsupportedInputError
from rdcodec.image.metadata import Metadata

MODES = ("L", "LA", "RGB", "RGBA", "CMYK", "CMYKA")
STRIP_PIXELS = 1 << 20


@dataclass(frozen=True)
class RasterImage:
    """(rows, columns, channels) uint8 or uint16 `samples`, whose channels `mode` names.

    Alpha is not premultiplied. CMYK samples are ink amounts.
    """

    samples: Samples
    mode: str
    metadata: Metadata = field(default_factory=Metadata)

    @classmethod
    def from_array(cls, array: NDArray[Any], metadata: Metadata | None = None) -> "RasterImage":
        """Wrap a bool, uint8 or uint16 `array` of gray or RGB samples, with optional alpha."""
        if array.dtype == bool:
            array = array * np.uint8(255)
        if array.dtype.kind != "u" or array.itemsize > 2:
            type_name = "floating-point" if array.dtype.kind == "f" else array.dtype.name
            raise UnsupportedInputError(
                f"{type_name} samples are not supported; convert to uint8 or uint16"
            )
        samples = array[..., None] if array.ndim == 2 else array
        if samples.ndim != 3 or not 1 <= samples.shape[2] <= 4 or not samples.size:
            raise UnsupportedInputError(
                f"the shape {array.shape} is not (rows, columns, 1 to 4 channels)"
            )
        native = samples.astype(samples.dtype.newbyteorder("="), copy=False)
        return cls(native, MODES[samples.shape[2] - 1], metadata or Metadata())

    @classmethod
    def create_blank(cls, mode: str, bit_depth: int, metadata: Metadata) -> "RasterImage":
        """Return an image of one pixel whose samples are zero."""
        return cls(np.zeros((1, 1, len(mode)), f"u{bit_depth // 8}"), mode, metadata)

    @property
    def height(self) -> int:
        return int(self.samples.shape[0])

    @property
    def width(self) -> int:
        return int(self.samples.shape[1])

    @property
    def bit_depth(self) -> int:
        return 8 * self.samples.itemsize

    @property
    def max_value(self) -> int:
        return (1 << self.bit_depth) - 1

    @property
    def has_alpha(self) -> bool:
        return self.mode.endswith("A")

    @property
    def is_opaque(self) -> bool:
        return not self.has_alpha or int(self.samples[..., -1].min()) == self.max_value

    @property
    def is_gray(self) -> bool:
        return self.mode.startswith("L")

    @property
    def is_cmyk(self) -> bool:
        return self.mode.startswith("CMYK")

    @property
    def color(self) -> Samples:
        """A view of the samples without alpha."""
        return self.samples[..., :-1] if self.has_alpha else self.samples

    @property
    def array(self) -> Samples:
        """A view of the samples in NumPy's convention: mode L has no channel axis."""
        return self.samples[..., 0] if self.mode == "L" else self.samples

    def map_color(self, convert: Callable[[Samples], Samples]) -> "RasterImage":
        """Return the image with `convert`, which returns gray or RGB, applied to color strips."""
        channel_count = self.color.shape[2]

        def convert_strip(strip: Samples) -> Samples:
            color, alpha = np.split(strip, [channel_count], 2)
            return np.concatenate([convert(color), alpha], 2) if self.has_alpha else convert(color)

        return RasterImage.from_array(map_strips(convert_strip, self.samples), self.metadata)

    def to_8_bit(self) -> "RasterImage":
        """Return the image with its samples rounded to uint8."""
        if self.bit_depth == 8:
            return self
        samples = map_strips(lambda x: to_samples(x / np.float32(257), np.uint8), self.samples)
        return replace(self, samples=samples)

    def composite_on_white(self) -> "RasterImage":
        """Return the image, which has alpha, composited on a white background."""
        white = 0 if self.is_cmyk else self.max_value

        def composite(strip: Samples) -> Samples:
            opacity = strip[..., -1:] / np.float32(self.max_value)
            return to_samples(strip[..., :-1] * opacity + white * (1 - opacity), strip.dtype)

        samples = self.color if self.is_opaque else map_strips(composite, self.samples)
        return RasterImage(samples, self.mode[:-1], self.metadata)


def orient_samples(samples: Samples, orientation: int) -> Samples:
    """Return a view of `samples`, transposed and mirrored for the EXIF `orientation` (1 to 8)."""
    if orientation in (5, 6, 7, 8):
        samples = samples.swapaxes(0, 1)
    if orientation in (3, 4, 7, 8):
        samples = samples[::-1]
    if orientation in (2, 3, 6, 7):
        samples = samples[:, ::-1]
    return samples


def revert_orientation(samples: Samples, orientation: int) -> Samples:
    """Return the view that `orient_samples` with `orientation` maps to `samples`."""
    return orient_samples(samples, {6: 8, 8: 6}.get(orientation, orientation))


def iter_strips(height: int, width: int) -> Iterator[slice]:
    """Yield the row ranges of strips of about `STRIP_PIXELS` that cover an image."""
    row_count = max(1, STRIP_PIXELS // width)
    for top in range(0, height, row_count):
        yield slice(top, min(top + row_count, height))


def map_strips(
    convert: Callable[[Samples], Samples], samples: Samples, in_place: bool = False
) -> Samples:
    """Apply the per-pixel function `convert` in strips, which bounds its temporary arrays.

    `in_place` overwrites `samples` if it is writable and has the result's shape and dtype.
    """
    first_row = convert(samples[:1])
    shape = (len(samples), *first_row.shape[1:])
    is_reusable = samples.flags.writeable and (samples.shape, samples.dtype) == (
        shape,
        first_row.dtype,
    )
    result = samples if in_place and is_reusable else np.empty(shape, first_row.dtype)
    for rows in iter_strips(*samples.shape[:2]):
        result[rows] = convert(samples[rows])
    return result


def get_sample_scale(samples: Samples) -> int:
    """Return the number of sample values in one 8-bit code value: 257 for uint16, else 1."""
    return 257 if samples.itemsize == 2 else 1


def crop_center(samples: Samples, height: int, width: int) -> Samples:
    """Return a view of the central `height` x `width` pixels, or fewer if `samples` is smaller."""
    top, left = max(0, (samples.shape[0] - height) // 2), max(0, (samples.shape[1] - width) // 2)
    return samples[top : top + height, left : left + width]


def to_samples(values: NDArray[np.floating[Any]], dtype: Any) -> Samples:
    """Round `values` and clip them to the range of `dtype`. `values` is overwritten."""
    return np.clip(np.rint(values, out=values), 0, np.iinfo(dtype).max, out=values).astype(dtype)
