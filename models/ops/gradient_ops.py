"""Reverse-mode differentiation of a recorded graph, so that the encoder needs no TensorFlow."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from rdcodec.models.ops.graph_recorder import Value
from rdcodec.models.ops.onnx_ops import OnnxOps
from rdcodec.models.ops.protocol import ResidualBranch
from rdcodec.models.ops.symbolic_weights import SymbolicWeight

# Maps the gradient at an operation's result to the gradients at its arguments.
BackwardFunction = Callable[[Value], Iterable[Value]]


class GradientOps:
    """`SynthesisOps` that record in `ops`, and keep a tape of what depends on `variables`."""

    def __init__(self, ops: OnnxOps, variables: Sequence[Value]) -> None:
        self._ops, self._variables = ops, variables
        self._dependent_names = {value.name for value in variables}
        self._tape: list[tuple[Value, Sequence[Value], BackwardFunction]] = []

    def _record(
        self, result: Value, arguments: Sequence[Value], backward: BackwardFunction
    ) -> Value:
        is_dependent = any(argument.name in self._dependent_names for argument in arguments)
        if is_dependent and result.name not in self._dependent_names:
            self._dependent_names.add(result.name)
            self._tape.append((result, arguments, backward))
        return result

    def backpropagate(self, result: Value, output_gradient: Value) -> list[Value]:
        """Return the gradient of sum(result * output_gradient) at each of the variables."""
        gradients = {result.name: output_gradient}
        for output, arguments, backward in reversed(self._tape):
            for argument, term in zip(arguments, backward(gradients[output.name]), strict=True):
                previous = gradients.get(argument.name)
                gradients[argument.name] = self._ops.add(previous, term) if previous else term
        return [gradients[variable.name] for variable in self._variables]

    def conv(self, x: Value, kernel: SymbolicWeight, bias: SymbolicWeight, padded: bool) -> Value:
        def backward(gradient: Value) -> list[Value]:
            transposed = kernel[::-1, ::-1].transpose(0, 1, 3, 2)
            if padded:
                return [self._ops.conv(gradient, transposed, np.zeros(x.channels), padded)]
            pads = [kernel.shape[0] - 1] * 4
            result = self._ops.apply("Conv", gradient, transposed.transpose(3, 2, 0, 1), pads=pads)
            return [replace(result, channels=x.channels)]

        return self._record(self._ops.conv(x, kernel, bias, padded), [x], backward)

    def gdn(self, x: Value, beta: SymbolicWeight, gamma: SymbolicWeight) -> Value:
        ops = self._ops
        magnitude = self._record(ops.absolute(x), [x], lambda g: [self._multiply_by_sign(g, x)])
        divisor = self.conv(magnitude, gamma[None, None], beta, False)
        result = ops.apply("Div", x, divisor)

        def backward(gradient: Value) -> list[Value]:
            quotient = ops.apply("Div", gradient, divisor)
            return [quotient, ops.apply("Neg", ops.multiply(quotient, result))]

        return self._record(result, [x, divisor], backward)

    def _multiply_by_sign(self, gradient: Value, x: Value) -> Value:
        return self._ops.multiply(gradient, self._ops.apply("Sign", x))

    def add(self, a: Value, b: Value) -> Value:
        return self._record(self._ops.add(a, b), [a, b], lambda g: [g, g])

    def begin_residual(self, x: Value) -> Value:
        return x

    def add_residual(self, x: Value, branch: ResidualBranch) -> Value:
        return self.add(x, branch.output)

    def multiply(self, a: Value, b: Value) -> Value:
        multiply = self._ops.multiply
        return self._record(multiply(a, b), [a, b], lambda g: [multiply(g, b), multiply(g, a)])

    def relu(self, x: Value) -> Value:
        result = self._ops.relu(x)
        return self._record(result, [x], lambda g: [self._multiply_by_sign(g, result)])

    def concat(self, parts: Sequence[Value]) -> Value:
        sizes = [part.channels for part in parts]
        return self._record(self._ops.concat(parts), parts, lambda g: self._ops.split(g, sizes))

    def depth_to_space(self, x: Value, factor: int) -> Value:
        result = self._ops.depth_to_space(x, factor)
        return self._record(result, [x], lambda g: [self._ops.space_to_depth(g, factor)])

    def crop(self, x: Value, margin: int) -> Value:
        result, pads = self._ops.crop(x, margin), [0, 0, margin, margin] * 2
        return self._record(result, [x], lambda g: [self._ops.apply("Pad", g, pads)])

    def pad_symmetric(self, x: Value, margin: int, parities: Any) -> Value:
        ops = self._ops

        def backward(gradient: Value) -> list[Value]:
            """Add the gradient of each extension to that of the edge which it reflects."""
            for axis, signs in zip((2, 3), parities, strict=True):
                before, after = ops.reflect_edges(gradient, margin, axis, signs)
                first, middle, last = (
                    ops.apply("Slice", gradient, [start], [stop], [axis])
                    for start, stop in pairwise((margin, 2 * margin, -2 * margin, -margin))
                )
                parts = ops.add(first, before), middle, ops.add(last, after)
                gradient = ops.apply("Concat", *parts, axis=axis)
            return [gradient]

        return self._record(ops.pad_symmetric(x, margin, parities), [x], backward)
