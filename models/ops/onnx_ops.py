"""`Ops` that record a floating-point ONNX graph of (1, channels, rows, columns) tensors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partialmethod
from typing import Any, TypeVar

import numpy as np

from rdcodec.models.ops.graph_recorder import GraphRecorder, Value
from rdcodec.models.ops.protocol import ResidualBranch
from rdcodec.models.ops.symbolic_weights import SymbolicWeight, to_symbolic_weight

UNBOUNDED_INDEX = 1 << 30  # A slice bound beyond either end of any axis.

V = TypeVar("V", bound=Value)


@dataclass(frozen=True)
class Expression(Value):
    """A value whose arithmetic operators record nodes in `ops`."""

    ops: "OnnxOps"
    __array_ufunc__ = None  # A NumPy operand on the left then defers to the reflected operator.

    def _apply(self, operator: str, *others: Any) -> "Expression":
        operands = (other if isinstance(other, Value) else float(other) for other in others)
        return self.ops.apply(operator, self, *operands)

    __add__ = __radd__ = partialmethod(_apply, "Add")
    __mul__ = __rmul__ = partialmethod(_apply, "Mul")
    __sub__, __truediv__ = partialmethod(_apply, "Sub"), partialmethod(_apply, "Div")
    __pow__ = partialmethod(_apply, "Pow")

    def __rsub__(self, other: float) -> "Expression":
        return self._apply("Neg")._apply("Add", other)


class OnnxOps:
    """Records nodes in `recorder`. Each result has the class and other fields of its input."""

    def __init__(self) -> None:
        self.recorder = GraphRecorder()

    def apply(self, operator: str, x: V, *others: Any, **attributes: Any) -> V:
        """Record the ONNX `operator` with one output."""
        return replace(x, name=self.recorder.add_node(operator, [x, *others], **attributes)[0])

    def conv(self, x: V, kernel: SymbolicWeight, bias: Any, padded: bool) -> V:
        pads = [kernel.shape[0] // 2 * padded] * 4
        result = self.apply("Conv", x, kernel.transpose(3, 2, 0, 1), bias, pads=pads)
        return replace(result, channels=kernel.shape[3])

    def gdn(self, x: V, beta: SymbolicWeight, gamma: SymbolicWeight) -> V:
        return self.apply("Div", x, self.conv(self.absolute(x), gamma[None, None], beta, False))

    def add(self, a: V, b: V) -> V:
        return self.apply("Add", a, b)

    def begin_residual(self, x: V) -> V:
        return x

    def add_residual(self, x: V, branch: ResidualBranch) -> V:
        return self.add(x, branch.output)

    def multiply(self, a: V, b: V) -> V:
        return self.apply("Mul", a, b)

    def scale(self, x: V, factors: Any) -> V:
        return self.apply("Mul", x, to_symbolic_weight(factors).reshape(-1, 1, 1))

    def relu(self, x: V) -> V:
        return self.apply("Relu", x)

    def erf(self, x: V) -> V:
        return self.apply("Erf", x)

    def exp(self, x: V) -> V:
        return self.apply("Exp", x)

    def clip(self, x: V, minimum: float, maximum: float) -> V:
        return self.apply("Clip", x, float(minimum), float(maximum))

    def absolute(self, x: V) -> V:
        return self.apply("Abs", x)

    def transpose_matrix(self, matrix: SymbolicWeight) -> SymbolicWeight:
        return matrix.transpose(1, 0)

    def get_diagonal(self, matrix: SymbolicWeight) -> SymbolicWeight:
        return matrix.reshape(-1).take(np.arange(0, matrix.value.size, matrix.shape[0] + 1), 0)

    def concat(self, parts: Sequence[V]) -> V:
        joined = self.apply("Concat", *parts, axis=1) if len(parts) > 1 else parts[0]
        return replace(joined, channels=sum(part.channels for part in parts))

    def split(self, x: V, sizes: Sequence[int]) -> list[V]:
        names = self.recorder.add_node("Split", [x, sizes], len(sizes), axis=1)
        return [replace(x, name=n, channels=size) for n, size in zip(names, sizes, strict=True)]

    def space_to_depth(self, x: V, factor: int) -> V:
        result = self.apply("SpaceToDepth", x, blocksize=factor)
        return replace(result, channels=x.channels * factor**2, stride=x.stride * factor)

    def depth_to_space(self, x: V, factor: int) -> V:
        result = self.apply("DepthToSpace", x, blocksize=factor)
        return replace(result, channels=x.channels // factor**2, stride=x.stride // factor)

    def pad_symmetric(self, x: V, margin: int, parities: Any) -> V:
        for axis, signs in zip((2, 3), parities, strict=True):
            before, after = self.reflect_edges(x, margin, axis, signs)
            x = self.apply("Concat", before, x, after, axis=axis)
        return x

    def reflect_edges(self, x: V, margin: int, axis: int, signs: Any) -> list[V]:
        """Return the first and the last `margin` entries of `axis`, reversed and times `signs`."""
        return [
            self.scale(self.apply("Slice", x, [start], [stop], [axis], [-1]), signs)
            for start, stop in ((margin - 1, -UNBOUNDED_INDEX), (-1, -margin - 1))
        ]

    def crop(self, x: V, margin: int) -> V:
        return self.apply("Slice", x, [margin] * 2, [-margin] * 2, [2, 3])
