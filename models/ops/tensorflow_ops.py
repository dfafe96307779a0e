"""The network's operations in TensorFlow, for training."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from rdcodec.models.ops.protocol import (
    INT8_WEIGHT_LIMIT,
    UNSIGNED,
    Int8Format,
    ResidualBranch,
    Tensor,
)

MIN_WEIGHT_SCALE = 2.0**-10  # Keeps accumulators, with their bias, below 2**24.


def quantize_kernel(kernel: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Return integer weights within INT8_WEIGHT_LIMIT, and each output channel's scale.

    A scale is the smallest power of two, from MIN_WEIGHT_SCALE, at which the channel's rounded
    weights fit.
    """
    largest = tf.reduce_max(tf.abs(kernel), (0, 1, 2))
    # Comparisons are exact on every device, which a logarithm is not.
    candidates = (MIN_WEIGHT_SCALE * 2.0 ** np.arange(16)[:, None]).astype(np.float32)
    fits = largest < candidates * (INT8_WEIGHT_LIMIT + 0.5)
    scales = tf.reduce_min(tf.where(fits, candidates, candidates[-1]), 0)
    return tf.round(kernel / scales), scales


def _pass_gradient(x: Tensor, value: Tensor) -> Tensor:
    """Return `value` with the gradient of `x` (the straight-through estimator)."""
    return tf.stop_gradient(value) + (x - tf.stop_gradient(x))


class TensorFlowOps:
    """`ContextOps` on (batch, rows, columns, channels) tensors. 8-bit arithmetic is simulated."""

    add = staticmethod(tf.add)
    multiply = staticmethod(tf.multiply)
    relu = staticmethod(tf.nn.relu)
    absolute = staticmethod(tf.abs)
    erf = staticmethod(tf.math.erf)
    exp = staticmethod(tf.exp)
    transpose_matrix = staticmethod(tf.transpose)
    get_diagonal = staticmethod(tf.linalg.diag_part)
    space_to_depth = staticmethod(tf.nn.space_to_depth)
    depth_to_space = staticmethod(tf.nn.depth_to_space)

    def __init__(self, precision: str = "float32", accelerated: bool = False) -> None:
        """3x3 convolutions multiply in `precision`; if `accelerated`, so do whole branches.

        The trunk stays in float32, because its coarse bands reach 1,000 quantization steps. On a
        CPU, bfloat16 is faster only in the 3x3 convolutions.
        """
        self.precision, self.accelerated = precision, accelerated
        self._branch_precision = precision if accelerated else "float32"

    def conv(self, x: Tensor, kernel: tf.Tensor, bias: tf.Tensor, padded: bool) -> Tensor:
        return self._convolve(x, kernel, bias, padded, self.precision if padded else x.dtype)

    @staticmethod
    def _convolve(
        x: Tensor, kernel: tf.Tensor, bias: tf.Tensor, padded: bool, precision: Any
    ) -> Tensor:
        """Multiply in `precision`, and return the type of `x`."""
        inputs, kernel = tf.cast(x, precision), tf.cast(kernel, precision)
        if kernel.shape[0] > 1:
            product = tf.nn.conv2d(inputs, kernel, 1, "SAME" if padded else "VALID")
        else:  # On a CPU, a matrix product trains faster than a 1x1 convolution.
            product = tf.reshape(inputs, (-1, x.shape[-1])) @ tf.reshape(kernel, kernel.shape[2:])
            product = tf.reshape(product, [*tf.unstack(tf.shape(x))[:-1], kernel.shape[-1]])
        return tf.cast(tf.nn.bias_add(tf.cast(product, tf.float32), bias), x.dtype)

    def gdn(self, x: Tensor, beta: tf.Tensor, gamma: tf.Tensor) -> Tensor:
        return x / self.conv(tf.abs(x), gamma[None, None], beta, padded=False)

    def begin_residual(self, x: Tensor) -> Tensor:
        return tf.cast(x, self._branch_precision)

    def add_residual(self, x: Tensor, branch: ResidualBranch) -> Tensor:
        return x + tf.cast(branch.output, x.dtype)

    def scale(self, x: Tensor, factors: Any) -> Tensor:
        return x * tf.cast(factors, tf.float32)

    def clip(self, x: Tensor, minimum: float, maximum: float) -> Tensor:
        # The values of tf.clip_by_value, with a gradient that is several times cheaper.
        if (minimum, maximum) == (0, 6):
            return tf.nn.relu6(x)
        span = (maximum - minimum) / 6
        return tf.nn.relu6((x - minimum) / span) * span + minimum

    def quantize(self, x: Tensor, output: Int8Format) -> Tensor:
        minimum, maximum = ((code - output.zero_point) * output.scale for code in (0, 255))
        clipped = tf.clip_by_value(x, minimum, maximum)
        return _pass_gradient(clipped, tf.round(clipped / output.scale) * output.scale)

    def conv_int8(
        self, x: Tensor, kernel: tf.Tensor, bias: tf.Tensor, output: Int8Format | None
    ) -> Tensor:
        integers, scales = quantize_kernel(kernel)
        padded = kernel.shape[0] > 1
        precision = self.precision if padded else self._branch_precision
        kernel = _pass_gradient(kernel, integers * scales)
        result = self._convolve(x, kernel, bias, padded, precision)
        return self.quantize(result, output) if output else result

    def add_int8(self, a: Tensor, b: Tensor) -> Tensor:
        total = a + b
        # A sum of exactly 0 is common, and must pass no gradient, as in ReLU.
        return tf.minimum(tf.nn.relu(total), 255 * UNSIGNED.scale)

    def concat(self, parts: Sequence[Tensor]) -> Tensor:
        return tf.concat(list(parts), -1)

    def split(self, x: Tensor, sizes: Sequence[int]) -> list[Tensor]:
        return list(tf.split(x, list(sizes), -1))

    def pad_symmetric(self, x: Tensor, margin: int, parities: Any) -> Tensor:
        for axis, signs in zip((1, 2), np.asarray(parities, np.float32), strict=True):
            first, middle, last = tf.split(x, [margin, -1, margin], axis)
            before, after = (tf.reverse(edge, [axis]) * signs for edge in (first, last))
            x = tf.concat([before, first, middle, last, after], axis)
        return x

    def crop(self, x: Tensor, margin: int) -> Tensor:
        return x[:, margin:-margin, margin:-margin]
