"""VGG-16's feature maps, computed in strips of rows so that no map is held whole.

All arrays are (rows, columns, channels).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from rdcodec.benchmarks.metrics import winograd
from rdcodec.common.arrays import Floats
from rdcodec.metrics.perceptual_weights import (
    VGG_INPUT_MEAN,
    VGG_INPUT_STD,
    VGG_STAGE_CHANNELS,
    Convolution,
    load_vgg_stages,
)

STRIP_PIXELS = 3072  # A layer buffers this many pixels, so that its matrix products are efficient.


@dataclass(frozen=True)
class WindowOperator:
    """A function of windows that start every `stride` rows and extend `stride + overlap` rows."""

    apply: Callable[[Floats], Floats]  # Takes rows that hold a whole number of windows.
    stride: int
    overlap: int
    padding: int  # Zero rows and columns on each side of the image.
    downscale: int = 1


def build_convolution(layer: Convolution) -> WindowOperator:
    """Return the operator of `layer`, with its ReLU."""
    apply = partial(winograd.convolve, winograd.transform_kernel(layer.kernel), layer.bias)
    return WindowOperator(apply, winograd.TILE_SIZE, overlap=2, padding=1)


def _pool_maximum(rows: Floats) -> Floats:
    rows = np.maximum(rows[::2], rows[1::2])
    return np.maximum(rows[:, :-1:2], rows[:, 1::2])


def _pool_l2(rows: Floats) -> Floats:
    power = np.square(rows)
    power = power[:-2:2] + 2 * power[1:-1:2] + power[2::2]
    power = power[:, :-2:2] + 2 * power[:, 1:-1:2] + power[:, 2::2]
    return np.sqrt(power / 16 + 1e-12)


MAX_POOLING = WindowOperator(_pool_maximum, stride=2, overlap=0, padding=0, downscale=2)
L2_POOLING = WindowOperator(_pool_l2, stride=2, overlap=1, padding=1, downscale=2)


class StreamingLayer:
    """Applies a `WindowOperator` to an image that arrives in consecutive strips of rows."""

    def __init__(self, operator: WindowOperator) -> None:
        self._operator = operator
        self._strips: list[Floats] = []
        self._padding_rows = operator.padding  # To add above the first strip.

    def push(self, strip: Floats | None, is_last: bool) -> Floats | None:
        """Return the next output rows, or None until enough input rows have accumulated."""
        operator, strips = self._operator, self._strips
        if strip is not None:
            strips.append(strip)
        if not is_last and sum(part[..., 0].size for part in strips) < STRIP_PIXELS:
            return None
        top, padding = self._padding_rows, operator.padding
        height, (_, width, channel_count) = sum(map(len, strips)), strips[0].shape
        available = top + height + padding * is_last - operator.overlap
        # The last convolution tile may be incomplete: it is computed on zeros and then cropped.
        consumed = available + operator.stride - 1 if is_last else available
        consumed -= consumed % operator.stride
        if consumed <= 0:
            return None
        shape = max(consumed + operator.overlap, top + height), width + 2 * padding, channel_count
        rows = np.empty(shape, np.float32)
        rows[:top] = rows[top + height :] = rows[:, :padding] = rows[:, padding + width :] = 0
        interior = rows[: top + height, padding : padding + width]
        np.concatenate(strips, out=interior[top:])
        self._strips, self._padding_rows = [interior[consumed:].copy()], 0
        output = operator.apply(rows[: consumed + operator.overlap])
        return output[: available // operator.downscale]


@cache
def _load_operators() -> list[list[WindowOperator]]:
    return [list(map(build_convolution, stage)) for stage in load_vgg_stages()]


class FeatureStream:
    """The last ReLU output of each VGG stage, for one image.

    Streams of images of equal size return strips of equal shapes at each call.
    """

    def __init__(self, pooling: WindowOperator) -> None:
        first, *others = _load_operators()
        stages = [first, *([pooling, *stage] for stage in others)]
        self._stages = [list(map(StreamingLayer, stage)) for stage in stages]

    def push(self, rgb: Floats, is_last: bool) -> list[Floats]:
        """Take the next rows in [0, 1], and return each stage's new (pixels, channels)."""
        strip: Floats | None = ((rgb - VGG_INPUT_MEAN) / VGG_INPUT_STD).astype(np.float32)
        features = []
        for layers, channel_count in zip(self._stages, VGG_STAGE_CHANNELS, strict=True):
            for layer in layers:
                strip = layer.push(strip, is_last)
            pixels = np.empty(0, np.float32) if strip is None else strip
            features.append(pixels.reshape(-1, channel_count))
        return features
