"""The context model's bit-exact 8-bit arithmetic, recorded as channels-last ONNX nodes.

All scales are powers of two, weights are within -64..64 and sums stay below 2**24, so the runtime's
float requantization is exact and no processor's intermediate results saturate.

An operation may record its result in two forms, whole and as polyphase components. Extraction
keeps only the nodes that are used, so a level's state is never interleaved just to be split again.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx

from rdcodec.models.ops.fixed_point_ops import (
    RESOLUTION,
    FixedPointOps,
    FixedPointValue,
    check_exact_range,
)
from rdcodec.models.ops.graph_recorder import FLOAT, UINT8, Value
from rdcodec.models.ops.protocol import UNSIGNED, Int8Format
from rdcodec.models.ops.symbolic_weights import SymbolicWeight, to_symbolic_weight
from rdcodec.models.ops.tensorflow_ops import quantize_kernel

RUNTIME_DOMAIN = "com.microsoft"  # It has the channels-last convolution and the 8-bit sum.
INPUT_CHANNEL_MULTIPLE = 4  # The runtime's fast convolution requires it.
INT32 = onnx.TensorProto.INT32


@dataclass(frozen=True)
class Int8Value(Value):
    """A uint8 tensor of codes in `format`."""

    format: Int8Format
    is_channels_last: bool = True
    parts: tuple["Int8Value", ...] = ()  # If known, the tensors that it concatenates.
    phases: tuple["Int8Value", ...] = ()  # If known, its 2x2 polyphase components, row by row.

    @property
    def channel_axis(self) -> int:
        return 3 if self.is_channels_last else 1


def _get_operands(int8_format: Int8Format) -> list[Any]:
    return [int8_format.scale, np.uint8(int8_format.zero_point)]


class Int8Ops(FixedPointOps):
    """`ContextOps`: the fixed-point operations, and those on 8-bit tensors."""

    def _apply(self, operator: str, x: Int8Value, *others: Any, **attributes: Any) -> Int8Value:
        result = self.float_ops.apply(operator, x, *others, output_type=UINT8, **attributes)
        return replace(result, parts=(), phases=())

    def quantize(self, x: FixedPointValue | Int8Value, output: Int8Format) -> Int8Value:
        if isinstance(x, Int8Value):
            assert x.format == output
            return x
        codes = self.to_uint8(x, output.scale, output.zero_point)
        return Int8Value(codes.name, x.channels, output, is_channels_last=False)

    def _to_channels_last(self, x: Int8Value, multiple: int = 1) -> Int8Value:
        """A tensor that must be transposed is first padded to a `multiple` of channels."""
        if x.is_channels_last:
            return x
        if count := -x.channels % multiple:
            padded = self._apply("Pad", x, [0, 0, 0, 0, 0, count, 0, 0])
            x = replace(padded, channels=x.channels + count)
        return replace(self._apply("Transpose", x, perm=[0, 2, 3, 1]), is_channels_last=True)

    def conv_int8(
        self, x: Int8Value, kernel: SymbolicWeight, bias: SymbolicWeight, output: Int8Format | None
    ) -> FixedPointValue | Int8Value:
        x = self._to_channels_last(x, INPUT_CHANNEL_MULTIPLE)
        scales = np.asarray(quantize_kernel(kernel.value)[1])
        kernel = (kernel * (1 / scales)).apply("round").pad_zeros(x.channels - kernel.shape[2], 2)
        bias = (bias * (1 / (scales * x.format.scale))).apply("round")
        bounds = 255 * np.abs(kernel.value).sum((0, 1, 2), float) + np.abs(bias.value)
        check_exact_range(bounds)
        if output is None:
            return self._project_to_fixed_point(x, kernel, bias, scales, bounds)
        operands = [
            *_get_operands(x.format),
            kernel.apply("cast", "int8").transpose(3, 2, 0, 1),
            to_symbolic_weight(scales),
            np.int8(0),
            *_get_operands(output),
            bias.apply("cast", "int32"),
        ]

        def convolve(pads: list[int], stride: int) -> Int8Value:
            attributes = {"pads": pads, "strides": [stride] * 2, "channels_last": 1}
            result = self._apply("QLinearConv", x, *operands, domain=RUNTIME_DOMAIN, **attributes)
            return replace(result, channels=kernel.shape[3], format=output)

        result = convolve([kernel.shape[0] // 2] * 4, 1)
        if not x.phases or kernel.shape[0] != 3:
            return result
        phases = (
            convolve([1 - row, 1 - column, row, column], 2) for row, column in np.ndindex(2, 2)
        )
        return replace(result, phases=tuple(phases))

    def _project_to_fixed_point(
        self, x: Int8Value, kernel: SymbolicWeight, bias: SymbolicWeight, scales: Any, bounds: Any
    ) -> FixedPointValue:
        """Apply an integer 1x1 `kernel` and `bias`. `bounds` are those of each channel's sums."""
        assert kernel.shape[0] == 1
        ops, factors = self.float_ops, scales * x.format.scale / RESOLUTION
        check_exact_range((bounds * factors + 0.5) / np.minimum(factors, 0.5))
        operands = kernel[0, 0].apply("cast", "int8"), np.uint8(x.format.zero_point)
        sums = ops.apply("MatMulInteger", x, *operands, output_type=INT32)
        sums = ops.apply("Transpose", sums, perm=[0, 3, 1, 2], output_type=INT32)
        scaled = ops.scale(ops.apply("Cast", sums, to=FLOAT), factors)
        shifted = ops.apply("Add", scaled, (bias * factors + 0.5).reshape(-1, 1, 1))
        bound = np.ceil((bounds * factors).max() + 0.5)
        return FixedPointValue(ops.apply("Floor", shifted).name, len(factors), RESOLUTION, bound)

    def add_int8(self, a: Int8Value, b: Int8Value) -> Int8Value:
        if a.phases and b.phases:
            return self._interleave(list(map(self.add_int8, a.phases, b.phases)))
        a, b = self._to_channels_last(a), self._to_channels_last(b)
        operands = *_get_operands(a.format), b, *_get_operands(b.format), *_get_operands(UNSIGNED)
        total = self._apply("QLinearAdd", a, *operands, domain=RUNTIME_DOMAIN)
        return replace(total, format=UNSIGNED)

    def _interleave(self, phases: Sequence[Int8Value]) -> Int8Value:
        """Return the tensor with these polyphase components, without a transposition."""
        even_rows, odd_rows = self.concat(phases[:2]), self.concat(phases[2:])
        channels = phases[0].channels
        row_pairs = self._apply("Concat", even_rows, odd_rows, axis=2)
        result = self._apply("Reshape", row_pairs, [1, -1, 0, channels])
        return replace(result, channels=channels, phases=tuple(phases))

    def concat(self, parts: Sequence[Any]) -> Any:
        first = parts[0]
        if not isinstance(first, Int8Value):
            return super().concat(parts)
        assert len({(part.format, part.is_channels_last) for part in parts}) == 1
        if len(parts) == 1:
            return first
        joined = self._apply("Concat", *parts, axis=first.channel_axis)
        return replace(joined, channels=sum(part.channels for part in parts), parts=tuple(parts))

    def split(self, x: Any, sizes: Sequence[int]) -> list[Any]:
        if not isinstance(x, Int8Value):
            return super().split(x, sizes)
        if [part.channels for part in x.parts] == list(sizes):
            return list(x.parts)
        recorder = self.float_ops.recorder
        names = recorder.add_node("Split", [x, sizes], len(sizes), UINT8, axis=x.channel_axis)
        pairs = zip(names, sizes, strict=True)
        return [Int8Value(name, size, x.format, x.is_channels_last) for name, size in pairs]

    def space_to_depth(self, x: Any, factor: int) -> Any:
        if not isinstance(x, Int8Value):
            return super().space_to_depth(x, factor)
        assert len(x.phases) == factor**2
        return self.concat(x.phases)

    def depth_to_space(self, x: Any, factor: int) -> Any:
        if not isinstance(x, Int8Value):
            return super().depth_to_space(x, factor)
        assert factor == 2 and x.is_channels_last
        return self._interleave(self.split(x, [x.channels // 4] * 4))
