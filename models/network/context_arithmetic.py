"""The two number formats in which a level of the context model can be computed exactly."""

from typing import Protocol

from rdcodec.models.network.layers import Conv
from rdcodec.models.ops.protocol import ACTIVATION_LIMIT, SIGNED, UNSIGNED, ContextOps, Tensor


class Arithmetic(Protocol):
    """Activations are non-negative and bounded; signed tensors are what is added to them."""

    def to_activation(self, x: Tensor) -> Tensor:
        """Convert the previous level's state to this format."""

    def to_signed(self, x: Tensor) -> Tensor:
        """Convert a fixed-point tensor to this format."""

    def clip_signed(self, x: Tensor) -> Tensor:
        """Bound a signed tensor, so that it can be convolved."""

    def convolve(self, layer: Conv, x: Tensor) -> Tensor:
        """Return a signed tensor."""

    def convolve_and_activate(self, layer: Conv, x: Tensor) -> Tensor:
        """Return `layer` of `x`, clipped to an activation."""

    def convolve_to_fixed_point(self, layer: Conv, x: Tensor) -> Tensor:
        """Return `layer` of `x` as a fixed-point tensor."""

    def add_and_activate(self, a: Tensor, b: Tensor) -> Tensor:
        """Return a + b, clipped to an activation."""


class FixedPointArithmetic:
    """About 11 bits an activation, which the means of the coarsest latents need."""

    def __init__(self, ops: ContextOps) -> None:
        self._ops = ops

    def to_activation(self, x: Tensor) -> Tensor:
        return x

    to_signed = to_activation

    def clip_signed(self, x: Tensor) -> Tensor:
        return self._ops.clip(x, -ACTIVATION_LIMIT, ACTIVATION_LIMIT)

    def convolve(self, layer: Conv, x: Tensor) -> Tensor:
        return layer(self._ops, x)

    convolve_to_fixed_point = convolve

    def convolve_and_activate(self, layer: Conv, x: Tensor) -> Tensor:
        return self._ops.clip(self.convolve(layer, x), 0, ACTIVATION_LIMIT)

    def add_and_activate(self, a: Tensor, b: Tensor) -> Tensor:
        return self._ops.clip(self._ops.add(a, b), 0, ACTIVATION_LIMIT)


class Int8Arithmetic:
    """8-bit activations and weights, for the fine levels, which take most of the time."""

    def __init__(self, ops: ContextOps) -> None:
        self._ops = ops

    def to_activation(self, x: Tensor) -> Tensor:
        return self._ops.quantize(x, UNSIGNED)

    def to_signed(self, x: Tensor) -> Tensor:
        return self._ops.quantize(x, SIGNED)

    def clip_signed(self, x: Tensor) -> Tensor:
        return x  # Rounding to 8 bits has saturated it.

    def convolve(self, layer: Conv, x: Tensor) -> Tensor:
        return self._ops.conv_int8(x, layer.kernel, layer.bias, SIGNED)

    def convolve_to_fixed_point(self, layer: Conv, x: Tensor) -> Tensor:
        return self._ops.conv_int8(x, layer.kernel, layer.bias, None)

    def convolve_and_activate(self, layer: Conv, x: Tensor) -> Tensor:
        return self._ops.conv_int8(x, layer.kernel, layer.bias, UNSIGNED)

    def add_and_activate(self, a: Tensor, b: Tensor) -> Tensor:
        return self._ops.add_int8(a, b)
