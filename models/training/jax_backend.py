"""Runs the exported weight update in JAX, on its default device, without TensorFlow."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any

import jax
import numpy as np

from rdcodec.errors import InvalidArgumentError
from rdcodec.models.optimizers.eigenbasis import compute_eigenbases
from rdcodec.models.training.backend import TrainingInputs
from rdcodec.models.training.checkpoint import Arrays, select_variables
from rdcodec.models.training.config import TrainingConfig
from rdcodec.models.training.jax_program import import_program
from rdcodec.models.training.xla_archive import (
    COMPILED_KEYS,
    EIGENBASES_PROGRAM,
    VALIDATE_PROGRAM,
    ProgramArchive,
)

COPY_VARIABLES, COPY_COVARIANCES = "copy_variables", "copy_covariances"


class JaxBackend:
    """The `TrainingBackend` of the programs in `config.programs_path`.

    Call `set_variables` or `reset_variables` before training. One instance can serve several
    runs, and compiles each program once.
    """

    is_chief = is_asynchronous = True

    def __init__(self, config: TrainingConfig) -> None:
        self._config = config
        self._archive = archive = ProgramArchive.read(config.programs_path)
        if archive.options != config.to_record(COMPILED_KEYS):
            raise InvalidArgumentError(
                f"{config.programs_path} was exported with other options: {archive.options}"
            )
        self.architecture = archive.architecture
        self.weight_names: Sequence[str] = archive.weight_names
        self._constants = jax.device_put(archive.constants)
        self._variables: dict[str, Any] = {}
        self._executor = ThreadPoolExecutor(len(archive.programs) + 2)
        self._executables: dict[str, Future[Any]] = {}
        self._pending_eigenbases: Future[list[Any]] | None = None

    def start_compilation(self, phases: set[str]) -> None:
        """Compile, on background threads, the programs that training in `phases` needs."""
        archive = self._archive
        if missing := sorted(phases - archive.programs.keys()):
            raise InvalidArgumentError(
                f"{self._config.programs_path} was exported with other options: "
                f"it has no program for the objective {missing[0]}"
            )
        inputs = TrainingInputs.create_zeros(self._config.batch_shape)
        tasks = {phase: partial(self._compile_program, phase, inputs) for phase in phases}
        tasks[VALIDATE_PROGRAM] = partial(self._compile_program, VALIDATE_PROGRAM, inputs[:2])
        tasks[COPY_VARIABLES] = partial(self._compile_copy, list(archive.variable_shapes))
        if phases and archive.covariance_names:
            eigenbases = self._get_types(archive.eigenbasis_names)
            tasks[EIGENBASES_PROGRAM] = partial(
                self._compile_program, EIGENBASES_PROGRAM, eigenbases
            )
            tasks[COPY_COVARIANCES] = partial(self._compile_copy, archive.covariance_names)
        for name, task in tasks.items():
            if name not in self._executables:
                self._executables[name] = self._executor.submit(task)

    def prepare_phases(self, phases: set[str]) -> None:
        self.start_compilation(phases)
        for executable in self._executables.values():
            executable.result()

    def _get_types(self, names: Sequence[str]) -> list[Any]:
        shapes = self._archive.variable_shapes
        return [jax.ShapeDtypeStruct(tuple(shapes[name]), np.float32) for name in names]

    def _compile_copy(self, names: Sequence[str]) -> Callable[[], list[Any]]:
        """Return a function that copies variables on the device, where donation cannot reach."""
        copy_arrays = jax.jit(lambda arrays: [array.copy() for array in arrays])
        executable = copy_arrays.lower(self._get_types(names)).compile()
        return lambda: executable([self._variables[name] for name in names])

    def _compile_program(self, name: str, example_inputs: Sequence[Any]) -> Callable[..., Any]:
        """Return a function that runs program `name` and stores the updated variables."""
        program = self._archive.programs[name]
        call_program, updated_names = import_program(program), program.updated_names
        read_names = [name for name in program.captured_names if name not in updated_names]

        def run_program(updated: list[Any], read_only: list[Any], *inputs: Any) -> list[Any]:
            arrays = dict(zip(updated_names + read_names, updated + read_only, strict=True))
            return call_program(*inputs, *(arrays[name] for name in program.captured_names))

        read_types = [
            self._constants[name] if name in self._constants else self._get_types([name])[0]
            for name in read_names
        ]
        executable = (
            jax.jit(run_program, donate_argnums=0)
            .lower(self._get_types(updated_names), read_types, *example_inputs)
            .compile()
        )

        def execute(*inputs: Any) -> list[Any]:
            arrays = self._constants | self._variables
            outputs = executable(
                [arrays[name] for name in updated_names],
                [arrays[name] for name in read_names],
                *inputs,
            )
            self._variables.update(zip(updated_names, outputs, strict=False))
            return outputs[len(updated_names) :]

        return execute

    def _execute(self, name: str, *inputs: Any) -> list[Any]:
        return self._executables[name].result()(*inputs)

    def transfer_batch(self, batch: tuple[Any, Any]) -> tuple[Any, Any]:
        return jax.device_put(batch)

    def train_batch(self, phase: str, inputs: TrainingInputs) -> tuple[Any, Any]:
        if self._pending_eigenbases and self._pending_eigenbases.done():
            self._apply_eigenbases()
        loss, is_finite = self._execute(phase, *inputs)
        loss.copy_to_host_async()
        is_finite.copy_to_host_async()
        return loss, is_finite

    def validate_batch(self, pixels: Any, quantization_steps: Any) -> Any:
        return self._execute(VALIDATE_PROGRAM, pixels, quantization_steps)[0]

    def update_eigenbases(self, blocking: bool) -> None:
        if not self._pending_eigenbases:
            covariances = self._execute(COPY_COVARIANCES)
            self._pending_eigenbases = self._executor.submit(
                lambda: jax.device_put(compute_eigenbases(jax.device_get(covariances)))
            )
        if blocking:
            self._apply_eigenbases()

    def _apply_eigenbases(self) -> None:
        future, self._pending_eigenbases = self._pending_eigenbases, None
        if future:
            self._execute(EIGENBASES_PROGRAM, *future.result())

    def broadcast_elapsed_time(self, seconds: float) -> float:
        return seconds

    def capture_variables(self) -> Callable[[], Arrays]:
        copies = self._execute(COPY_VARIABLES)
        return lambda: dict(zip(self._archive.variable_shapes, jax.device_get(copies), strict=True))

    def set_variables(self, variables: Arrays) -> None:
        selected = select_variables(variables, self._archive.variable_shapes)
        # astype copies, so that donation cannot overwrite the caller's arrays on a CPU device.
        self._variables = jax.device_put(
            {name: array.astype(np.float32) for name, array in selected.items()}
        )
        self._pending_eigenbases = None

    def reset_variables(self, weights: Arrays) -> None:
        """Assign the network's `weights`, and reset the optimizer to its initial state."""
        shapes = self._archive.variable_shapes
        variables = {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
        for name in self._archive.eigenbasis_names:
            variables[name] += np.eye(shapes[name][-1], dtype=np.float32)
        weight_shapes = {name: shapes[name] for name in self.weight_names}
        self.set_variables(variables | select_variables(weights, weight_shapes))
