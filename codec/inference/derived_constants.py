"""The graphs' constants, which are derived from the stored weights when a graph is loaded.

`constants.json` lists array operations, and names the results that each graph needs. A model thus
stores each weight once, however many transposed, squared or quantized copies its graphs use.
"""

import json
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rdcodec.bitstream.primitives import encode_varint
from rdcodec.errors import InvalidModelError, LimitExceededError, wrap_errors

CONSTANTS_MEMBER = "constants.json"
MAX_DERIVED_BYTES = 2 << 30
Array = NDArray[Any]

_CAST_TYPES = {"int8": np.int8, "int32": np.int32, "float16": np.float16, "float32": np.float32}
# Each takes its JSON parameter, followed by its operands.
OPERATORS: dict[str, Callable[..., Array]] = {
    "literal": lambda values: np.array(values, np.float32),
    "add": lambda _, a, b: a + b,
    "multiply": lambda _, a, b: a * b,
    "matmul": lambda _, a, b: a @ b,
    "round": lambda _, x: np.rint(x),
    "cast": lambda type_name, x: x.astype(_CAST_TYPES[type_name]),
    "transpose": lambda axes, x: x.transpose(axes),
    "reshape": lambda shape, x: x.reshape(shape),
    "take": lambda axis_and_indices, x: x.take(axis_and_indices[1], axis_and_indices[0]),
    "concatenate": lambda axis, *parts: np.concatenate(parts, axis),
}
_ONNX_TYPES = {np.dtype(np.float32): 1, np.dtype(np.int8): 3, np.dtype(np.int32): 6}
_VARINT, _BYTES = 0, 2  # Protobuf's wire types.
# The field numbers in onnx.proto.
_GRAPH, _INITIALIZER, _DIMENSIONS, _DATA_TYPE, _NAME, _RAW_DATA = 7, 5, 1, 2, 8, 9


@lru_cache(4096)
def _encode_field_prefix(number: int, wire_type: int, value: int) -> bytes:
    """Return a protobuf field's key, followed by its integer `value` or its length."""
    return bytes([number << 3 | wire_type]) + encode_varint(value)


def _encode_initializer_header(name: str, array: Array) -> bytes:
    """Return the start of a `ModelProto` with one initializer; the array's bytes complete it.

    Protobuf merges concatenated messages. Appending one to a graph avoids the import of the onnx
    package, which takes longer than decoding an image.
    """
    header = b"".join([_encode_field_prefix(_DIMENSIONS, _VARINT, n) for n in array.shape])
    header += _encode_field_prefix(_DATA_TYPE, _VARINT, _ONNX_TYPES[array.dtype])
    header += _encode_field_prefix(_NAME, _BYTES, len(name.encode())) + name.encode()
    header += _encode_field_prefix(_RAW_DATA, _BYTES, array.nbytes)
    for number in (_INITIALIZER, _GRAPH):
        header = _encode_field_prefix(number, _BYTES, len(header) + array.nbytes) + header
    return header


class ConstantTable:
    """The operations in the `constants.json` `text`, applied to `weights`."""

    def __init__(self, text: bytes, weights: Mapping[str, Array]) -> None:
        with wrap_errors(f"invalid {CONSTANTS_MEMBER}", InvalidModelError):
            document = json.loads(text)
            self._operations, self._graphs = document["operations"], document["graphs"]
        self._weights = weights

    def serialize_initializers(self, graph_name: str) -> bytes:
        """Return the bytes that add its constants to the serialized ONNX graph `graph_name`."""
        # The table is untrusted, so a type or index error here is the file's.
        with (
            wrap_errors(f"invalid {CONSTANTS_MEMBER}", InvalidModelError),
            np.errstate(all="ignore"),
        ):
            indices = self._graphs[graph_name]
            results = self._evaluate(indices.values())
            parts: list[bytes] = []
            for name, index in indices.items():
                array = np.asarray(results[index], order="C")
                if not np.isfinite(array).all():
                    raise InvalidModelError(
                        f"the constant {name} of the model's graph {graph_name} is not finite"
                    )
                parts += _encode_initializer_header(name, array), array.tobytes()
            return b"".join(parts)

    def get_used_weights(self, graph_names: Iterable[str]) -> dict[str, Array]:
        """Return by name the weights from which the graphs `graph_names` derive their constants."""
        indices = [index for name in graph_names for index in self._graphs[name].values()]
        operations = [self._operations[index] for index in self._list_dependencies(indices)]
        return {name: self._weights[name] for kind, name, *_ in operations if kind == "weight"}

    def _list_dependencies(self, indices: Iterable[int]) -> list[int]:
        """Return `indices` and the operations that they depend on, in increasing order."""
        required, pending = set[int](), list(indices)
        while pending:
            if (index := pending.pop()) not in required:
                required.add(index)
                pending += self._operations[index][2:]
        return sorted(required)

    def _evaluate(self, indices: Iterable[int]) -> dict[int, Array]:
        results: dict[int, Array] = {}
        byte_count = 0
        for index in self._list_dependencies(indices):
            operator, parameter, *operands = self._operations[index]
            if operator == "weight":
                results[index] = self._weights[parameter].astype(np.float32)
            else:
                results[index] = OPERATORS[operator](parameter, *(results[n] for n in operands))
            byte_count += results[index].nbytes
            if byte_count > MAX_DERIVED_BYTES:
                raise LimitExceededError(
                    f"a graph's constants exceed the limit of {MAX_DERIVED_BYTES >> 20} MiB"
                )
        return results
