"""A list of ONNX nodes under construction, from which graphs are extracted."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from rdcodec.common.tiling import BLOCK_SIZE
from rdcodec.models.ops.symbolic_weights import SymbolicWeight

IR_VERSION = 8
OPSETS_BY_DOMAIN = {"": 13, "com.microsoft": 1}
RATE_INPUT = "position"  # The stored name of the rate condition.
PER_IMAGE = 0  # The stride of a tensor that has one row and one column.
FLOAT, UINT8 = onnx.TensorProto.FLOAT, onnx.TensorProto.UINT8


@dataclass(frozen=True)
class Value:
    """A four-dimensional tensor of a graph, with a batch size of 1."""

    name: str
    channels: int
    # Image pixels between its elements, where that matters.
    stride: int = field(default=BLOCK_SIZE, kw_only=True)


@dataclass(frozen=True)
class ExportedGraph:
    """An ONNX graph, and by name the constants that the loader must derive for it."""

    model: onnx.ModelProto
    constants: dict[str, SymbolicWeight]


class GraphRecorder:
    """Records nodes in topological order. A node that repeats an earlier one is not added."""

    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._outputs_by_signature: dict[str, list[str]] = {}
        self._constant_names: dict[tuple[Any, ...], str] = {}
        self._literals: dict[str, onnx.TensorProto] = {}
        self._weights: dict[str, SymbolicWeight] = {}
        self._types: dict[str, int] = {}
        self._public_names: dict[str, str] = {}

    def add_node(
        self,
        operator: str,
        operands: Sequence[Any],
        output_count: int = 1,
        output_type: int = FLOAT,
        **attributes: Any,
    ) -> list[str]:
        """Return the names of the node's outputs. `operands` are values, weights or literals."""
        inputs = [self._get_name(operand) for operand in operands]
        signature = repr((operator, inputs, attributes))
        if signature not in self._outputs_by_signature:
            outputs = [f"t{len(self._types) + index}" for index in range(output_count)]
            self._types |= dict.fromkeys(outputs, output_type)
            self._nodes.append(helper.make_node(operator, inputs, outputs, **attributes))
            self._outputs_by_signature[signature] = outputs
        return self._outputs_by_signature[signature]

    def _get_name(self, operand: Any) -> str:
        if isinstance(operand, Value):
            return operand.name
        if isinstance(operand, SymbolicWeight):
            # Not merged by value: the graphs' structure must not depend on the weights.
            name = f"w{len(self._weights)}"
            self._weights[name] = operand
            return name
        array = np.asarray(operand)
        if array.dtype.itemsize > 1:
            array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        key = array.dtype, array.shape, array.tobytes()
        name = self._constant_names.setdefault(key, f"c{len(self._constant_names)}")
        self._literals[name] = numpy_helper.from_array(array, name)
        return name

    def extract_graphs(self, stages: Iterable[dict[str, Value]]) -> list[ExportedGraph]:
        """Return one graph for each of `stages`, which map output names to values.

        A node goes into the first graph that needs it. That graph also outputs whatever later
        graphs read of its tensors.
        """
        stages, remaining, nodes_by_stage = list(stages), self._nodes, []
        for outputs in stages:
            self._public_names |= {value.name: name for name, value in outputs.items()}
            required = {value.name for value in outputs.values()}
            for node in reversed(remaining):
                if required.intersection(node.output):
                    required.update(node.input)
            nodes_by_stage.append([x for x in remaining if required.intersection(x.output)])
            remaining = [x for x in remaining if not required.intersection(x.output)]
        graphs: list[ExportedGraph] = []
        later_inputs: set[str] = set()
        for outputs, nodes in zip(stages[::-1], nodes_by_stage[::-1], strict=True):
            shared = [name for node in nodes for name in node.output if name in later_inputs]
            names = dict.fromkeys([*(value.name for value in outputs.values()), *shared])
            graphs.insert(0, self._build_graph(nodes, list(names)))
            later_inputs.update(name for node in nodes for name in node.input)
        return graphs

    def _build_graph(self, nodes: Sequence[onnx.NodeProto], outputs: list[str]) -> ExportedGraph:
        external = {name for node in nodes for name in node.input}
        external -= {name for node in nodes for name in node.output}
        inputs = sorted(external - self._literals.keys() - self._weights.keys())
        graph = helper.make_graph(
            nodes,
            "rdcodec",
            [self._describe_tensor(name) for name in inputs],
            [self._describe_tensor(name) for name in outputs],
            [self._literals[name] for name in sorted(external & self._literals.keys())],
        )
        for node in graph.node:
            for names in (node.input, node.output):
                names[:] = [self._public_names.get(name, name) for name in names]
        domains = sorted({"", *(node.domain for node in nodes)})
        opsets = [helper.make_opsetid(domain, OPSETS_BY_DOMAIN[domain]) for domain in domains]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)
        weights = {name: self._weights[name] for name in sorted(external & self._weights.keys())}
        return ExportedGraph(model, weights)

    def _describe_tensor(self, name: str) -> onnx.ValueInfoProto:
        shape = [1, 1, 1, 1] if name == RATE_INPUT else [1, None, None, None]
        public_name = self._public_names.get(name, name)
        return helper.make_tensor_value_info(public_name, self._types.get(name, FLOAT), shape)
