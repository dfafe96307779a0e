"""Bit-exact fixed-point arithmetic, recorded as float32 ONNX nodes.

Values are multiples of 1 / 256. Weights are integers over a power of two, as precise as they can
be while no partial sum of any input reaches 2**24, so the order of summation cannot matter.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rdcodec.errors import LimitExceededError
from rdcodec.models.ops.graph_recorder import UINT8, Value
from rdcodec.models.ops.onnx_ops import OnnxOps
from rdcodec.models.ops.symbolic_weights import SymbolicWeight

RESOLUTION = 1 / 256
EXACT_INTEGER_LIMIT = 1 << 24  # float32 represents every integer below this.
HEADROOM = 2048  # The magnitude that may be added to a convolution's result before its floor.
MAX_WEIGHT_FRACTION_BITS = 16


@dataclass(frozen=True)
class FixedPointValue(Value):
    """A tensor that represents its elements times `unit`, which is a power of two."""

    unit: float
    bound: float  # The largest magnitude of an element, for any symbols.
    # Otherwise a floor is pending. It is deferred past sums and clips, which the runtime can fuse.
    is_integer: bool = True
    headroom: int = 0  # The magnitude that can be added exactly before that floor.


def check_exact_range(bound: Any) -> None:
    """Raise an error unless `bound`, in units of the lowest bit, is exact in float32."""
    if np.max(bound) >= EXACT_INTEGER_LIMIT:
        raise LimitExceededError(
            f"the context model's sums reach {np.max(bound):.3g}, and exact arithmetic requires "
            "less than 2**24; train with a lower learning rate"
        )


class FixedPointOps:
    """The operations of the context model's fixed-point levels."""

    def __init__(self) -> None:
        self.float_ops = OnnxOps()

    def add_input(
        self, name: str, channels: int, bound: float, unit: float = 1.0
    ) -> FixedPointValue:
        """Return the graph input `name`: multiples of `unit` up to the magnitude `bound`."""
        x = FixedPointValue(name, channels, unit, bound / unit)
        return x if unit == 1 else self.float_ops.apply("Mul", x, 1 / unit)

    def to_float(self, x: FixedPointValue) -> Value:
        """Return a tensor of the values that `x` represents."""
        return self.float_ops.apply("Mul", self.apply_pending_floor(x), x.unit)

    def to_uint8(self, x: FixedPointValue, scale: float, zero_point: int) -> Value:
        """Return x / scale + zero_point, rounded with ties to even and saturated to 0..255."""
        # A convolution's result still holds the offset of 1/2 that makes its floor round.
        x = self.apply_pending_floor(x) if x.headroom else x
        operands = scale / x.unit, np.uint8(zero_point)
        return self.float_ops.apply("QuantizeLinear", x, *operands, output_type=UINT8)

    def apply_pending_floor(self, x: FixedPointValue) -> FixedPointValue:
        if x.is_integer:
            return x
        return replace(self.float_ops.apply("Floor", x), is_integer=True, headroom=0)

    def _to_integers(self, x: FixedPointValue, unit: float = RESOLUTION) -> FixedPointValue:
        """Return `x` in a `unit` that is no larger than its own."""
        x, factor = self.apply_pending_floor(x), x.unit / unit
        assert factor >= 1
        if factor == 1:
            return x
        return replace(self.float_ops.apply("Mul", x, factor), unit=unit, bound=x.bound * factor)

    def conv(
        self, x: FixedPointValue, kernel: SymbolicWeight, bias: SymbolicWeight, padded: bool
    ) -> FixedPointValue:
        x, bias = self._to_integers(x), bias * (1 / RESOLUTION) + 0.5  # The floor then rounds.
        candidates = 2.0 ** np.arange(MAX_WEIGHT_FRACTION_BITS, -1, -1)[:, None]
        weights = np.round(kernel.value.reshape(-1, 1, kernel.shape[3]) * candidates)
        bounds = np.abs(weights).sum(0) * x.bound + np.abs(np.round(bias.value * candidates))
        bounds += HEADROOM * candidates
        check_exact_range(bounds.min(0))
        factors = candidates[(bounds < EXACT_INTEGER_LIMIT).argmax(0), 0]
        kernel, bias = ((part * factors).apply("round") * (1 / factors) for part in (kernel, bias))
        magnitudes = np.abs(kernel.value).sum((0, 1, 2), float) * x.bound + np.abs(bias.value)
        result = self.float_ops.conv(x, kernel, bias, padded)
        return replace(result, bound=np.ceil(magnitudes.max()), is_integer=False, headroom=HEADROOM)

    def add(self, a: FixedPointValue, b: FixedPointValue) -> FixedPointValue:
        unit = min(a.unit, b.unit)
        small, large = sorted((a, b), key=lambda x: x.bound * x.unit)
        small = self._to_integers(small, unit)
        if small.bound > large.headroom:
            large = self._to_integers(large, unit)
        check_exact_range(small.bound + large.bound)
        total = self.float_ops.add(large, small)
        return replace(total, bound=small.bound + large.bound, headroom=0)

    def scale(self, x: FixedPointValue, factors: Any) -> FixedPointValue:
        assert np.all(np.frexp(factors)[0] == 0.5), "only powers of two are exact"
        x, unit = self.apply_pending_floor(x), x.unit * np.asarray(factors)
        if not unit.ndim and unit >= RESOLUTION:
            return replace(x, unit=float(unit))
        result = self.float_ops.scale(x, unit / RESOLUTION)
        bound = np.ceil(x.bound * unit.max() / RESOLUTION)
        return replace(result, unit=RESOLUTION, bound=bound, is_integer=False)

    def clip(self, x: FixedPointValue, minimum: float, maximum: float) -> FixedPointValue:
        assert minimum % x.unit == maximum % x.unit == 0
        result = self.float_ops.clip(x, minimum / x.unit, maximum / x.unit)
        return self.apply_pending_floor(replace(result, bound=max(-minimum, maximum) / x.unit))

    def absolute(self, x: FixedPointValue) -> FixedPointValue:
        return self.float_ops.absolute(self.apply_pending_floor(x))

    def concat(self, parts: Sequence[FixedPointValue]) -> FixedPointValue:
        parts = [self._to_integers(part) for part in parts]
        return replace(self.float_ops.concat(parts), bound=max(part.bound for part in parts))

    def split(self, x: FixedPointValue, sizes: Sequence[int]) -> list[FixedPointValue]:
        return self.float_ops.split(self.apply_pending_floor(x), sizes)

    def space_to_depth(self, x: FixedPointValue, factor: int) -> FixedPointValue:
        return self.float_ops.space_to_depth(x, factor)

    def depth_to_space(self, x: FixedPointValue, factor: int) -> FixedPointValue:
        return self.float_ops.depth_to_space(x, factor)
