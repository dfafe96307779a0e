"""The progress and loss history of a training run."""

import math
from dataclasses import dataclass, field
from typing import Any

from rdcodec.models.training.config import TrainingConfig


@dataclass
class TrainingState:
    """Everything that a checkpoint holds besides the variables."""

    # The training records of the initial weights, oldest first.
    previous_records: list[dict[str, Any]] = field(default_factory=list)
    iteration: int = 0
    elapsed_seconds: float = 0.0
    skipped_count: int = 0  # Iterations whose gradients were not finite.
    losses: list[float] = field(default_factory=list)  # One per iteration.
    validation_losses: list[tuple[int, float]] = field(default_factory=list)  # (iteration, loss)

    def compute_progress(self, config: TrainingConfig) -> float:
        """Return the completed fraction of the run, in 0..1."""
        if config.max_iterations == 0:
            return 1.0
        by_iterations = self.iteration / (config.max_iterations or math.inf)
        by_time = self.elapsed_seconds / 60 / (config.max_minutes or math.inf)
        return min(1.0, max(by_iterations, by_time))

    def build_records(self, config: TrainingConfig, image_count: int) -> list[dict[str, Any]]:
        """Return the training records of the current weights, oldest first."""
        record = config.to_record() | {
            "steps": self.iteration,
            "minutes": round(self.elapsed_seconds / 60, 1),
            "pictures": image_count,
        }
        return [*self.previous_records, record] if self.iteration else self.previous_records
