"""The operations that the network is written in.

The network is described once, against these protocols. Training runs it with `TensorFlowOps`;
export runs the same description with backends that record ONNX graphs. Weights are TensorFlow
variables in training and symbolic in export, so layers combine them with Python's operators only.
Kernels have the shape (rows, columns, input channels, output channels).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

Tensor = Any  # A feature map of whichever backend is running.
Weight = Any

# Fixed-point context activations stay within this magnitude, so that export can bound every sum.
ACTIVATION_LIMIT = 6.0
# Larger 8-bit weights can saturate the 16-bit intermediate sums of x86 processors without VNNI.
INT8_WEIGHT_LIMIT = 64


@dataclass(frozen=True)
class Int8Format:
    """An 8-bit activation: the code q, from 0 to 255, stands for (q - zero_point) * scale."""

    scale: float
    zero_point: int


UNSIGNED, SIGNED = Int8Format(1 / 32, 0), Int8Format(1 / 16, 128)


@dataclass(frozen=True)
class ResidualBranch:
    """A residual block's output, with what variance propagation needs to linearize the block."""

    output: Tensor
    gdn_input: Tensor
    gdn_output: Tensor
    is_gated: bool  # The GDN output multiplies the input projection, instead of replacing it.
    input_kernel: Weight
    spatial_kernel: Weight
    output_kernel: Weight


class SynthesisOps(Protocol):
    """The subset that the synthesis transform uses."""

    def conv(self, x: Tensor, kernel: Weight, bias: Weight, padded: bool) -> Tensor:
        """Convolve with stride 1; with `padded`, over zeros that preserve the size."""

    def gdn(self, x: Tensor, beta: Weight, gamma: Weight) -> Tensor:
        """Return x / (beta + |x| @ gamma)."""

    def add(self, a: Tensor, b: Tensor) -> Tensor: ...

    def multiply(self, a: Tensor, b: Tensor) -> Tensor: ...

    def relu(self, x: Tensor) -> Tensor: ...

    def begin_residual(self, x: Tensor) -> Tensor:
        """Return `x` as the input of a residual branch, which may use a lower precision."""

    def add_residual(self, x: Tensor, branch: ResidualBranch) -> Tensor:
        """Return x + branch.output, where the branch was computed from `x`."""

    def concat(self, parts: Sequence[Tensor]) -> Tensor: ...

    def depth_to_space(self, x: Tensor, factor: int) -> Tensor: ...

    def pad_symmetric(self, x: Tensor, margin: int, parities: Any) -> Tensor:
        """Extend each edge by its reflection, times `parities` of shape (2 axes, channels)."""

    def crop(self, x: Tensor, margin: int) -> Tensor: ...


class Ops(SynthesisOps, Protocol):
    """Everything that the analysis transform uses."""

    def scale(self, x: Tensor, factors: Any) -> Tensor:
        """Multiply by a constant, or by one constant per channel."""

    def clip(self, x: Tensor, minimum: float, maximum: float) -> Tensor: ...

    def absolute(self, x: Tensor) -> Tensor: ...

    def split(self, x: Tensor, sizes: Sequence[int]) -> list[Tensor]: ...

    def space_to_depth(self, x: Tensor, factor: int) -> Tensor: ...


class ContextOps(Ops, Protocol):
    """Adds the 8-bit arithmetic of the context model.

    8-bit tensors also pass through `concat`, `split`, `space_to_depth` and `depth_to_space`.
    Rounding is to the nearest code, ties to even, and saturates at codes 0 and 255.
    """

    def quantize(self, x: Tensor, output: Int8Format) -> Tensor:
        """Round a fixed-point tensor to 8 bits. An 8-bit tensor in that format is unchanged."""

    def conv_int8(
        self, x: Tensor, kernel: Weight, bias: Weight, output: Int8Format | None
    ) -> Tensor:
        """Convolve an 8-bit tensor over zero padding, and round the result to `output`.

        The weights are those of `quantize_kernel`, and the bias is rounded to the accumulator's
        unit. Without `output`, the result is a fixed-point tensor like that of `conv`.
        """

    def add_int8(self, a: Tensor, b: Tensor) -> Tensor:
        """Add two 8-bit tensors, broadcasting `b`, and saturate the exact sum to `UNSIGNED`."""
