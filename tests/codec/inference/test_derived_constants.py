import json

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from rdcodec import InvalidModelError, LimitExceededError
from rdcodec.inference import derived_constants
from rdcodec.inference.derived_constants import ConstantTable

WEIGHTS = {"kernel": np.array([[300, -0.5, 2.5], [1, 2, 3]], np.float16)}
KERNEL = ["weight", "kernel"]


def derive_last(*operations):
    """Return the last operation's result, as the onnx package reads it from the appended bytes."""
    text = json.dumps({"operations": operations, "graphs": {"g": {"w": len(operations) - 1}}})
    model = onnx.helper.make_model(onnx.helper.make_graph([], "name", [], []))
    suffix = ConstantTable(text.encode(), WEIGHTS).serialize_initializers("g")
    graph = onnx.load_from_string(model.SerializeToString() + suffix).graph
    assert (graph.name, [tensor.name for tensor in graph.initializer]) == ("name", ["w"])
    return numpy_helper.to_array(graph.initializer[0])


def test_a_square_does_not_overflow_float16():
    squares = derive_last(KERNEL, ["multiply", None, 0, 0], ["transpose", [1, 0], 1])
    assert squares.tolist() == [[90000, 1], [0.25, 4], [6.25, 9]]


def test_rounding_breaks_ties_to_even():
    integers = derive_last(KERNEL, ["round", None, 0], ["cast", "int32", 1])
    assert (integers.dtype, integers.tolist()) == (np.int32, [[300, 0, 2], [1, 2, 3]])


@pytest.mark.parametrize(
    "operation",
    [
        ["weight", "absent"],
        ["eval", "1"],
        ["add", None, 0, 1],
        ["add", None, 0, 9],
        ["cast", "object", 0],
        ["reshape", [5], 0],
        ["literal", 1e39],
        7,
    ],
    ids=str,
)
def test_an_invalid_operation_or_a_non_finite_result_is_rejected(operation):
    with pytest.raises(InvalidModelError):
        derive_last(KERNEL, operation)


def test_the_size_of_the_constants_is_limited(monkeypatch):
    monkeypatch.setattr(derived_constants, "MAX_DERIVED_BYTES", 1 << 20)
    with pytest.raises(LimitExceededError):
        derive_last(KERNEL, *(["concatenate", 0, index, index] for index in range(18)))
