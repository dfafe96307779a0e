"""Exports the weight update as XLA programs, for accelerators that TensorFlow 2.14 cannot use."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf
from jaxlib import xla_extension
from numpy.typing import NDArray
from tensorflow.compiler.xla import xla_data_pb2
from tensorflow.compiler.xla.service import hlo_pb2

from rdcodec.models.optimizers.soap import ROTATION_SCOPE
from rdcodec.models.training.backend import TrainingInputs
from rdcodec.models.training.checkpoint import load_checkpoint, save_checkpoint
from rdcodec.models.training.config import TrainingConfig
from rdcodec.models.training.snapshot import Snapshot
from rdcodec.models.training.state import TrainingState
from rdcodec.models.training.tensorflow_backend import TensorFlowBackend
from rdcodec.models.training.xla_archive import (
    COMPILED_KEYS,
    EIGENBASES_PROGRAM,
    VALIDATE_PROGRAM,
    Program,
    ProgramArchive,
)


def _set_matmul_precision(serialized_hlo: bytes) -> bytes:
    """Request full precision for float32 products, except SOAP's rotations, which may use TF32."""
    module, precisions = (
        hlo_pb2.HloModuleProto.FromString(serialized_hlo),
        xla_data_pb2.PrecisionConfig,
    )
    for computation in module.computations:
        for instruction in computation.instructions:
            if instruction.opcode in ("dot", "convolution"):
                is_exact = (
                    instruction.shape.element_type == xla_data_pb2.F32
                    and ROTATION_SCOPE not in instruction.metadata.op_name
                )
                precision = precisions.HIGHEST if is_exact else precisions.DEFAULT
                instruction.precision_config.operand_precision[:] = [precision] * 2
    return module.SerializeToString()


class ProgramExporter:
    """Converts functions to programs, and collects the constants that they capture."""

    def __init__(
        self, variables: Mapping[str, tf.Variable], constants: Mapping[str, tf.Variable]
    ) -> None:
        self._variables = variables
        self.constants = {name: np.asarray(value.numpy()) for name, value in constants.items()}
        self._names = {
            value.handle.ref(): name for name, value in {**variables, **constants}.items()
        }

    def _register_capture(self, tensor: tf.Tensor) -> str:
        if tensor.ref() not in self._names:
            name = self._names[tensor.ref()] = f"tensor{len(self._names)}"
            self.constants[name] = np.asarray(tensor.numpy())
        return self._names[tensor.ref()]

    def export_program(
        self,
        function: Callable[..., Sequence[tf.Tensor] | None],
        inputs: Sequence[NDArray[Any]],
        updated_names: Sequence[str] = (),
    ) -> Program:
        """Trace `function` on `inputs`. It may assign only the variables `updated_names`."""

        @tf.function(autograph=False, jit_compile=True)
        def run_function(*arguments: tf.Tensor) -> list[tf.Tensor]:
            results = function(*arguments) or ()
            return [*(self._variables[name].read_value() for name in updated_names), *results]

        graph = run_function.get_concrete_function(*inputs)
        hlo = run_function.experimental_get_compiler_ir(*inputs)(stage="hlo_serialized")
        computation = xla_extension.XlaComputation(_set_matmul_precision(hlo))
        return Program(
            text=xla_extension.mlir.xla_computation_to_mlir_module(computation),  # type: ignore[attr-defined]
            captured_names=[self._register_capture(tensor) for tensor in graph.captured_inputs],
            updated_names=list(updated_names),
            output_types=[(tensor.shape.as_list(), tensor.dtype.name) for tensor in graph.outputs],
        )


def build_archive(config: TrainingConfig, backend: TensorFlowBackend) -> ProgramArchive:
    """Return the programs that a run of `config` needs."""
    optimizer, inputs = backend.optimizer, TrainingInputs.create_zeros(config.batch_shape)
    exporter = ProgramExporter(backend.variables, backend.objective.constants)
    programs = {
        phase: exporter.export_program(
            partial(backend.compute_update, phase), inputs, list(backend.variables)
        )
        for phase in sorted(config.get_phases())
    }
    programs[VALIDATE_PROGRAM] = exporter.export_program(
        lambda *batch: [backend.compute_validation_loss(*batch)], inputs[:2]
    )
    if optimizer.eigenbases:
        programs[EIGENBASES_PROGRAM] = exporter.export_program(
            lambda *eigenbases: optimizer.set_eigenbases(eigenbases),
            [variable.numpy() for variable in optimizer.eigenbases.values()],
            list(optimizer.variables),
        )
    return ProgramArchive(
        options=config.to_record(COMPILED_KEYS),
        architecture=backend.architecture,
        variable_shapes={name: list(value.shape) for name, value in backend.variables.items()},
        weight_names=list(backend.weight_names),
        covariance_names=list(optimizer.covariances),
        eigenbasis_names=list(optimizer.eigenbases),
        programs=programs,
        constants=exporter.constants,
    )


def export_programs(config: TrainingConfig, resume: bool) -> None:
    """Write the programs and, unless `resume` is set, the initial checkpoint and snapshot."""
    config = replace(config, precision=config.precision or "bfloat16")
    backend = TensorFlowBackend(config, tf.distribute.get_strategy(), accelerated=True)
    if resume:
        backend.set_variables(load_checkpoint(config)[0])
    build_archive(config, backend).write(config.programs_path)
    if not resume:
        variables = backend.capture_variables()()
        save_checkpoint(config, variables, TrainingState(backend.initial_records))
        weights = {name: variables[name] for name in backend.weight_names}
        Snapshot(weights, backend.architecture, backend.initial_records).write(config.snapshot_path)
