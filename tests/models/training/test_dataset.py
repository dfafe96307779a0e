import numpy as np
import pytest
from PIL import Image

from rdcodec.models.training.dataset import CropSampler


def test_training_crops_favor_detail(tmp_path):
    pixels = np.full((64, 4096, 3), 128, np.uint8)
    pixels[:, 2048:] = np.random.default_rng(0).integers(256, size=(64, 2048, 3))
    Image.fromarray(pixels).save(tmp_path / "half.png")
    sampler, rng = CropSampler([tmp_path / "half.png"], 64), np.random.default_rng(0)
    uniform_fraction, training_fraction = (
        np.mean(sampler.sample_batch(200, rng, augment)[..., 0].std((1, 2)) > 12)
        for augment in (False, True)
    )
    assert uniform_fraction == pytest.approx(0.5, abs=0.1)
    assert training_fraction == pytest.approx(1 - 0.5**3, abs=0.1)  # Best of three candidates.
