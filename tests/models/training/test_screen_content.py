"""The rendered training images."""

import numpy as np
from click.testing import CliRunner
from PIL import Image

from rdcodec.models.training.screen_content import write_pages


def test_pages_are_reproducible_and_mostly_flat_with_sharp_edges(tmp_path):
    for name in "ab":
        assert CliRunner().invoke(write_pages, [str(tmp_path / name), "--count=2"]).exit_code == 0
    first, second = (
        np.stack([Image.open(p) for p in sorted(tmp_path.glob(f"{x}/*"))]) for x in "ab"
    )
    assert np.array_equal(first, second)
    assert not np.array_equal(*first)
    gradients = np.abs(np.diff(first[..., 1].astype(int)))
    assert np.mean(gradients == 0) > 0.5
    assert np.mean(gradients > 100) > 0.01
