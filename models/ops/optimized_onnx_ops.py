"""`OnnxOps` that record equivalent graphs which ONNX Runtime runs faster on a CPU."""

from dataclasses import replace
from typing import Any

from rdcodec.common.tiling import BLOCK_SIZE
from rdcodec.models.ops import winograd
from rdcodec.models.ops.graph_recorder import PER_IMAGE
from rdcodec.models.ops.onnx_ops import OnnxOps, V
from rdcodec.models.ops.protocol import ResidualBranch
from rdcodec.models.ops.symbolic_weights import SymbolicWeight, to_symbolic_weight

# The runtime's fast convolutions store channels in blocks of 8 or 16, depending on the processor.
CHANNEL_BLOCK = 16
MAX_ROW_COUNT = 1 << 20
MIN_WINOGRAD_CHANNELS = 32  # With fewer, the transforms cost more than they save.


class OptimizedOnnxOps(OnnxOps):
    """Inputs need their `stride`, and must cover whole 64x64 blocks of the image.

    The runtime convolves in a blocked channel layout, and converts a tensor back for any sum that
    has a term in the plain layout. These operations keep a level's trunk blocked. A wrong guess
    about a tensor's layout costs time, but does not change the result.
    """

    def __init__(self) -> None:
        super().__init__()
        self._blocked_names: set[str] = set()
        self._channels_last_names: dict[str, str] = {}  # Transposed forms, by the tensor's name.

    def conv(self, x: V, kernel: SymbolicWeight, bias: Any, padded: bool) -> V:
        is_wide = x.channels >= MIN_WINOGRAD_CHANNELS and x.channels % CHANNEL_BLOCK == 0
        has_whole_tiles = padded and BLOCK_SIZE % (x.stride * winograd.OUTPUT_COUNT) == 0
        if kernel.shape[0] == winograd.TAP_COUNT and is_wide and has_whole_tiles:
            return self._convolve_winograd(x, kernel, bias)
        result = super().conv(x, kernel, bias, padded)
        if result.channels % CHANNEL_BLOCK == 0 and (x.channels < 8 or x.channels % 4 == 0):
            self._blocked_names.add(result.name)
        return result

    def _filter_rows(self, x: V, taps: Any, **attributes: Any) -> V:
        """Correlate the rows of every channel with `taps`."""
        kernel = to_symbolic_weight(taps).reshape(1, 1, -1, 1).take([0] * x.channels, 0)
        return self.apply("Conv", x, kernel, group=x.channels, **attributes)

    def _convolve_winograd(self, x: V, kernel: SymbolicWeight, bias: Any) -> V:
        """Apply Winograd's algorithm along the vertical axis, for 42% of the multiplications."""
        taps = [kernel.take([row], 0).transpose(3, 2, 0, 1) for row in range(winograd.TAP_COUNT)]
        products = []
        for index, (a, b, c) in enumerate(winograd.FILTER_TRANSFORM):
            rows = self._filter_rows(
                x,
                winograd.INPUT_TRANSFORM[index],
                strides=[winograd.OUTPUT_COUNT, 1],
                pads=[1, 0, 1, 0],
            )
            operands = [taps[0] * a + taps[1] * b + taps[2] * c, *([] if index else [bias])]
            products.append(self.apply("Conv", rows, *operands, pads=[0, 1, 0, 1]))
        # A matrix product on (channels, tiles, products, columns) leaves the rows in their order.
        stacked = self.apply("Concat", *products, axis=3)
        stacked = self.apply("Reshape", stacked, [0, 0, 0, winograd.INPUT_COUNT, -1])
        stacked = self.apply("Squeeze", stacked, [0])
        (name,) = self.recorder.add_node("MatMul", [winograd.OUTPUT_TRANSFORM, stacked])
        channels = kernel.shape[3]
        tiles = replace(x, name=name, channels=channels)
        return self.apply("Reshape", tiles, [1, channels, -1, 0])

    def _to_blocked(self, x: V) -> V:
        """Return `x` after an identity convolution, unless it already is in the blocked layout."""
        if x.name in self._blocked_names or x.channels % CHANNEL_BLOCK:
            return x
        x = self._filter_rows(x, [1.0])
        self._blocked_names.add(x.name)
        return x

    def add(self, a: V, b: V) -> V:
        if a.name not in self._blocked_names:
            return super().add(a, b)
        if b.stride == PER_IMAGE:
            # Broadcasting is slow within a row of the blocked layout, so repeat `b` to a whole row.
            b = super().add(self._filter_rows(a, [0.0], strides=[MAX_ROW_COUNT, 1]), b)
        elif b.name not in self._blocked_names:
            return super().add(a, b)
        total = super().add(a, b)
        self._blocked_names.add(total.name)
        return total

    def add_residual(self, x: V, branch: ResidualBranch) -> V:
        return self.add(self._to_blocked(x), branch.output)

    def depth_to_space(self, x: V, factor: int) -> V:
        result = super().depth_to_space(x, factor)
        if x.name in self._blocked_names and result.channels % CHANNEL_BLOCK == 0:
            # With the channels last, the runtime copies whole rows of a block instead of elements.
            run_length = factor * result.channels
            y = self.apply("Transpose", x, perm=[0, 2, 3, 1])
            y = self.apply("Reshape", y, [0, 0, 0, factor, run_length])
            y = self.apply("Squeeze", self.apply("Transpose", y, perm=[0, 1, 3, 2, 4]), [0])
            y = self.apply("Reshape", y, [1, -1, 0, run_length])
            y = self.apply("Reshape", y, [0, 0, -1, result.channels])
            self._channels_last_names[result.name] = y.name
        return result

    def crop(self, x: V, margin: int) -> V:
        if x.name not in self._channels_last_names:
            return super().crop(x, margin)
        x = replace(x, name=self._channels_last_names[x.name])
        x = self.apply("Slice", x, [margin] * 2, [-margin] * 2, [1, 2])
        return self._to_blocked(self.apply("Transpose", x, perm=[0, 3, 1, 2]))
