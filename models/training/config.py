"""The options of a training run. Importing this module does not import TensorFlow."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rdcodec.common.quality import lambda_to_step
from rdcodec.errors import InvalidArgumentError
from rdcodec.models.network.architecture import Architecture

OBJECTIVES = ("radogaga-log", "radogaga", "rounded")
OPTIMIZERS = ("soap", "adam")
PRECISIONS = ("float32", "bfloat16")
ROUNDED_PHASE = "rounded"

# The key in training records, checkpoints and program archives -> the TrainingConfig field.
STORED_KEYS = {
    "trade_off": "rd_lambda",
    "distortion": "distortion",
    "objective": "objective",
    "rv": "propagate_variance",
    "optimiser": "optimizer",
    "seed": "seed",
    "rounded_share": "rounded_fraction",
    "learning_rate": "learning_rate",
    "batch": "batch_size",
    "crop": "crop_size",
    "accumulate": "batches_per_iteration",
}


@dataclass(frozen=True)
class TrainingConfig:
    """A training run. It ends at `max_iterations` or `max_minutes`, whichever comes first."""

    output: Path  # The model file. The paths of the other outputs add a suffix to it.
    images: tuple[Path, ...]
    validation_images: tuple[Path, ...] = ()  # If empty, every tenth image is held out.
    init: Path | None = None  # A model file or a snapshot.
    architecture: Architecture | None = None  # By default that of `init`, or Architecture().
    rd_lambda: float | None = None  # If None, the model covers every rate.
    distortion: str = "mse"
    objective: str = "radogaga"  # Of the phase before the rounded one.
    propagate_variance: bool = False  # Compute the noise term analytically, not from a sample.
    rounded_fraction: float = 0.9  # The final fraction of the run, which trains through rounding.
    max_iterations: int | None = None
    max_minutes: float | None = None
    optimizer: str = "soap"
    precision: str | None = None  # Of the branch layers; by default the fastest on the device.
    learning_rate: float = 4e-3
    batch_size: int = 8
    batches_per_iteration: int = 1  # Their gradients are accumulated.
    crop_size: int = 128
    seed: int = 0

    def __post_init__(self) -> None:
        if self.propagate_variance and (
            self.distortion != "mse" or self.objective == ROUNDED_PHASE
        ):
            raise InvalidArgumentError(
                "propagate_variance=True requires distortion=mse and a RaDOGAGA objective, "
                f"got distortion={self.distortion} and objective={self.objective}"
            )

    def to_record(self, keys: Iterable[str] = STORED_KEYS) -> dict[str, Any]:
        """Return the options with the stored names `keys`, for serialization as JSON."""
        return {key: getattr(self, STORED_KEYS[key]) for key in keys}

    def get_phase(self, progress: float) -> str:
        """Return the objective that is minimized at `progress`, in 0..1."""
        return self.objective if progress < 1 - self.rounded_fraction else ROUNDED_PHASE

    def get_phases(self, progress: float = 0.0) -> set[str]:
        """Return the objectives that are minimized from `progress` to the end of the run."""
        last_phase = ROUNDED_PHASE if self.rounded_fraction else self.objective
        return {self.get_phase(progress), last_phase} if progress < 1 else set()

    @property
    def target_step(self) -> float | None:
        """The quantization step that corresponds to `rd_lambda`."""
        return lambda_to_step(self.rd_lambda) if self.rd_lambda else None

    @property
    def batch_shape(self) -> tuple[int, int, int, int]:
        return self.batch_size, self.crop_size, self.crop_size, 3

    @property
    def programs_path(self) -> Path:
        return self._add_suffix(".xla")

    @property
    def compilation_cache_path(self) -> Path:
        return self._add_suffix(".xla.cache")

    @property
    def checkpoint_path(self) -> Path:
        return self._add_suffix(".checkpoint")

    @property
    def snapshot_path(self) -> Path:
        return self._add_suffix(".safetensors")

    @property
    def loss_plot_path(self) -> Path:
        return self._add_suffix(".loss.png")

    @property
    def loss_table_path(self) -> Path:
        return self._add_suffix(".loss.csv")

    @property
    def tensorboard_path(self) -> Path:
        return self._add_suffix(".tensorboard")

    def _add_suffix(self, suffix: str) -> Path:
        return self.output.with_name(self.output.name + suffix)
