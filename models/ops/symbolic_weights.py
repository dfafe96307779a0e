"""Weights that record the array operations applied to them, for a model's `constants.json`."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rdcodec.inference.derived_constants import OPERATORS, Array


@dataclass(frozen=True, eq=False)
class SymbolicWeight:
    """An array `value`, with the operation that derives it from a model's stored weights."""

    value: Array
    operator: str
    parameter: Any = None
    operands: tuple["SymbolicWeight", ...] = ()
    __array_ufunc__ = None  # A NumPy operand on the left then defers to the reflected operator.

    @classmethod
    def from_stored(cls, name: str, value: Array) -> "SymbolicWeight":
        """Return the stored weight `name`."""
        return cls(value.astype(np.float32), "weight", name)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.value.shape

    def apply(self, operator: str, parameter: Any = None, *others: Any) -> "SymbolicWeight":
        """Return `OPERATORS[operator]` of this weight and `others`, which may be plain arrays."""
        operands = (self, *map(to_symbolic_weight, others))
        value = OPERATORS[operator](parameter, *(operand.value for operand in operands))
        return SymbolicWeight(value, operator, parameter, operands)

    def __add__(self, other: Any) -> "SymbolicWeight":
        return self.apply("add", None, other)

    def __mul__(self, other: Any) -> "SymbolicWeight":
        return self.apply("multiply", None, other)

    __rmul__ = __mul__

    def __matmul__(self, other: Any) -> "SymbolicWeight":
        return self.apply("matmul", None, other)

    def __getitem__(self, indices: Sequence[int | slice | None]) -> "SymbolicWeight":
        result, axis = self, 0
        for index in indices:
            if index is None:
                result = result.reshape(*result.shape[:axis], 1, *result.shape[axis:])
            else:
                result = result.take(np.arange(result.shape[axis])[index], axis)
            axis += not isinstance(index, int)
        return result

    def take(self, indices: Any, axis: int) -> "SymbolicWeight":
        return self.apply("take", [axis, np.asarray(indices).tolist()])

    def reshape(self, *shape: int) -> "SymbolicWeight":
        return self.apply("reshape", list(shape))

    def transpose(self, *axes: int) -> "SymbolicWeight":
        return self.apply("transpose", list(axes))

    def pad_zeros(self, count: int, axis: int) -> "SymbolicWeight":
        """Append `count` zeros along `axis`."""
        return self.apply("concatenate", axis, self.take([0] * count, axis) * 0) if count else self


def to_symbolic_weight(value: Any) -> SymbolicWeight:
    """Return `value`, as a literal unless it already is symbolic."""
    if isinstance(value, SymbolicWeight):
        return value
    array = np.asarray(value, np.float32)
    return SymbolicWeight(array, "literal", array.tolist())


def serialize_constants(constants_by_graph: Mapping[str, Mapping[str, SymbolicWeight]]) -> bytes:
    """Return the `constants.json` for each graph's constants by name."""
    indices: dict[str, int] = {}  # By operation in JSON, so that each is listed once.

    def register(weight: SymbolicWeight) -> int:
        operation = [weight.operator, weight.parameter, *map(register, weight.operands)]
        return indices.setdefault(json.dumps(operation), len(indices))

    graphs = {
        graph: {name: register(weight) for name, weight in constants.items()}
        for graph, constants in constants_by_graph.items()
    }
    document = {"operations": [json.loads(operation) for operation in indices], "graphs": graphs}
    return json.dumps(document, separators=(",", ":")).encode()
