"""Calls an exported StableHLO program from JAX. Only this module uses JAX's lowering internals."""

from collections.abc import Callable
from typing import Any

import jax
from jax.extend.core import Primitive
from jax.interpreters import mlir
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import func, stablehlo

from rdcodec.models.training.xla_archive import Program


def import_program(program: Program) -> Callable[..., list[Any]]:
    """Return a traceable function from the parameters of `program` to its outputs."""

    def lower_call(context: Any, *operands: Any) -> list[Any]:
        module = ir.Module.parse(program.text)
        main: Any = ir.SymbolTable(module.operation)["main"]
        result_types = main.type.results
        name = mlir.merge_mlir_modules(context.module_context.module, "program", module)
        outputs = func.CallOp(result_types, name, list(operands)).result
        if not isinstance(result_types[0], ir.TupleType):  # A single output has no tuple.
            return [outputs]
        return [stablehlo.get_tuple_element(outputs, index) for index in range(len(output_types))]

    output_types = [
        jax.core.ShapedArray(tuple(shape), jax.numpy.dtype(dtype))
        for shape, dtype in program.output_types
    ]
    primitive = Primitive("exported_program")
    primitive.multiple_results = True
    primitive.def_abstract_eval(lambda *_: output_types)
    mlir.register_lowering(primitive, lower_call)
    return primitive.bind
