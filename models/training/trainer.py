"""Training in TensorFlow, from a configuration to a model file."""

from collections.abc import Callable

from rdcodec.common.filesystem import write_atomically
from rdcodec.common.quality import lambda_to_step
from rdcodec.models.export.model_export import export_model
from rdcodec.models.network.model import Network
from rdcodec.models.ops.tensorflow_ops import TensorFlowOps
from rdcodec.models.training.batches import BatchSource
from rdcodec.models.training.checkpoint import load_checkpoint
from rdcodec.models.training.config import TrainingConfig
from rdcodec.models.training.loop import TrainingLoop
from rdcodec.models.training.state import TrainingState
from rdcodec.models.training.tensorboard import TensorBoardLog
from rdcodec.models.training.tensorflow_backend import TensorFlowBackend
from rdcodec.models.training.termination import defer_sigterm

# The frequency tables are fitted to one batch per ITERATIONS_PER_TABLE_BATCH iterations of the
# last run, and to at most MAX_TABLE_PIXELS.
MAX_TABLE_PIXELS, ITERATIONS_PER_TABLE_BATCH = 40_000_000, 4


def build_model_file(
    config: TrainingConfig, network: Network, source: BatchSource, state: TrainingState
) -> bytes:
    """Return the model file of `network`, with frequency tables fitted to new batches."""
    records = state.build_records(config, source.image_count)
    last_record = records[-1] if records else {}
    batch_count = 1 + min(
        MAX_TABLE_PIXELS // (config.batch_size * config.crop_size**2),
        last_record.get("steps", 0) // ITERATIONS_PER_TABLE_BATCH,
    )
    first_index = state.iteration * config.batches_per_iteration
    batches = (
        source.sample_batch(config.seed, first_index + index) for index in range(batch_count)
    )
    network.ops = TensorFlowOps()  # Inference does not use the training precision.
    rd_lambda = config.rd_lambda or last_record.get("trade_off")
    default_step = lambda_to_step(rd_lambda) if rd_lambda else None
    return export_model(network, batches, default_step, records)


def train_model(
    config: TrainingConfig, resume: bool, log_message: Callable[[str], None]
) -> TrainingState | None:
    """Train and write `config.output`. Returns None on workers other than the chief."""
    backend = TensorFlowBackend(config)
    state = TrainingState(backend.initial_records)
    if resume:
        variables, state = load_checkpoint(config)
        backend.set_variables(variables)
        log_message(f"Resuming from iteration {state.iteration}.")
    source = BatchSource(config)
    loop = TrainingLoop(config, backend, source, state)
    if not backend.is_chief:
        loop.run()
        return None
    has_checkpoint = resume or config.max_iterations != 0
    if has_checkpoint:
        loop.run(TensorBoardLog(config.tensorboard_path).append_losses)
    model_data = build_model_file(config, backend.network, source, state)
    with defer_sigterm():
        write_atomically(config.output, model_data)
        if has_checkpoint:
            config.checkpoint_path.unlink()
            config.snapshot_path.unlink()
    return state
