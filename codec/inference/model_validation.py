"""Checks that an untrusted graph does only standard arithmetic on its own constants."""

import onnx

from rdcodec.errors import InvalidModelError, wrap_errors

OPERATORS_BY_DOMAIN = {
    "": {"Abs", "Add", "Cast", "Clip", "Concat", "Conv", "DepthToSpace", "Div", "Erf", "Exp"}
    | {"Floor", "MatMulInteger", "Mul", "Neg", "Pad", "Pow", "QuantizeLinear", "Relu", "Reshape"}
    | {"Sign", "Slice", "SpaceToDepth", "Split", "Sub", "Transpose", "MatMul", "Squeeze"},
    "com.microsoft": {"QLinearAdd", "QLinearConv"},
}
ALLOWED_ATTRIBUTE_TYPES = (onnx.AttributeProto.INT, onnx.AttributeProto.INTS)


def check_graph(name: str, data: bytes) -> None:
    """Raise `InvalidModelError` unless `data`, the ONNX graph `name`, is safe to load."""
    with wrap_errors(f"the model's graph {name} is corrupt", InvalidModelError):
        model = onnx.load_model_from_string(data)
    if model.functions or model.training_info or model.graph.sparse_initializer:
        raise InvalidModelError(
            f"the model's graph {name} has functions, training information or sparse tensors"
        )
    for tensor in model.graph.initializer:
        if tensor.external_data or tensor.data_location != onnx.TensorProto.DEFAULT:
            raise InvalidModelError(f"the model's graph {name} refers to external data")
    for node in model.graph.node:
        has_plain_attributes = all(item.type in ALLOWED_ATTRIBUTE_TYPES for item in node.attribute)
        if node.op_type not in OPERATORS_BY_DOMAIN.get(node.domain, ()) or not has_plain_attributes:
            raise InvalidModelError(
                f"the model's graph {name} uses the operator {node.op_type!r}, which is not allowed"
            )
