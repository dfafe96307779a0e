"""Training in JAX, from exported programs to a checkpoint and a snapshot."""

import time
from collections.abc import Callable

import jax

from rdcodec.models.training.batches import BatchSource
from rdcodec.models.training.checkpoint import load_checkpoint
from rdcodec.models.training.config import TrainingConfig
from rdcodec.models.training.jax_backend import JaxBackend
from rdcodec.models.training.loop import TrainingLoop
from rdcodec.models.training.snapshot import Snapshot
from rdcodec.models.training.state import TrainingState


def run_programs(config: TrainingConfig, log_message: Callable[[str], None]) -> TrainingState:
    """Continue from the checkpoint or, if there is none, start from the weights `config.init`."""
    start_time = time.monotonic()
    # In JAX 0.4.30, a CPU executable that is loaded from the cache corrupts the heap.
    jax.config.update("jax_enable_compilation_cache", jax.default_backend() != "cpu")
    if not jax.config.jax_compilation_cache_dir:  # type: ignore[attr-defined]
        jax.config.update("jax_compilation_cache_dir", str(config.compilation_cache_path))
    backend = JaxBackend(config)
    if config.init and not config.checkpoint_path.exists():
        snapshot = Snapshot.read(config.init)
        backend.reset_variables(snapshot.weights)
        state = TrainingState(snapshot.records)
        log_message(f"Starting from {config.init} with a new optimizer.")
    else:
        variables, state = load_checkpoint(config)
        backend.set_variables(variables)
        log_message(f"Resuming from iteration {state.iteration} of {config.checkpoint_path}.")
    phases = config.get_phases(state.compute_progress(config))
    backend.start_compilation(phases)
    source = BatchSource(config)
    log_message(f"Loaded the images after {time.monotonic() - start_time:.0f} s.")
    backend.prepare_phases(phases)
    device = jax.devices()[0].device_kind
    log_message(f"Compiled for {device} after {time.monotonic() - start_time:.0f} s.")
    TrainingLoop(config, backend, source, state).run()
    return state
