"""Training and validation batches: crops, each with a quantization step."""

import math

import numpy as np

from rdcodec.common.arrays import Floats, Samples
from rdcodec.models.network.architecture import Architecture
from rdcodec.models.training.config import TrainingConfig
from rdcodec.models.training.dataset import CropSampler, split_dataset

VALIDATION_CROP_COUNT = 96
# The rate condition saturates at the finest step, but the codec also uses smaller steps.
STEP_RANGE = (3.3, Architecture.max_quantization_step)
TARGET_STEP_SPREAD = 1.25  # With rd_lambda, steps are within this factor of the target step.
STEP_SKEW = 0.8  # Below 1, coarse steps are sampled more often than log-uniformly.

Batch = tuple[Samples, Floats]  # uint8 (batch, rows, columns, 3), and float32 (batch,) steps.


class BatchSource:
    """Loads the images of `config`, and samples batches from them."""

    def __init__(self, config: TrainingConfig) -> None:
        self._config = config
        images, validation_images = config.images, config.validation_images
        split = (images, validation_images) if validation_images else split_dataset(images)
        self.image_count = len(split[0])
        self._crops, validation_crops = (CropSampler(paths, config.crop_size) for paths in split)
        rng = np.random.default_rng(0)
        self.validation_batches = [
            (
                validation_crops.sample_batch(config.batch_size, rng, augment=False),
                self._sample_steps(rng, skew=1.0),
            )
            for _ in range(math.ceil(VALIDATION_CROP_COUNT / config.batch_size))
        ]

    def sample_batch(self, seed: int, batch_index: int) -> Batch:
        """Return a batch that depends only on the arguments, so a resumed run is reproducible."""
        rng = np.random.default_rng([seed, batch_index])
        skew = 1.0 if self._config.rd_lambda else STEP_SKEW
        return self._crops.sample_batch(self._config.batch_size, rng), self._sample_steps(rng, skew)

    def _sample_steps(self, rng: np.random.Generator, skew: float) -> Floats:
        """Return stratified quantization steps, which are log-uniform if `skew` is 1."""
        (low, high), count = STEP_RANGE, self._config.batch_size
        if target_step := self._config.target_step:
            low, high = target_step / TARGET_STEP_SPREAD, target_step * TARGET_STEP_SPREAD
        fractions = ((np.arange(count) + rng.random(count)) / count) ** skew
        return (low * (high / low) ** fractions).astype(np.float32)
