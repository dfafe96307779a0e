import numpy as np
import pytest
from skimage.measure import block_reduce

from rdcodec.coding.downscaling import downscale_samples

from samples import make_noise


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("factor", [2, 16])
@pytest.mark.parametrize("shape", [(1, 1, 1), (131, 47, 3)], ids=str)
def test_each_pixel_is_the_mean_of_its_box(shape, factor, dtype):
    samples = make_noise(shape, dtype)
    expected = block_reduce(samples.astype(float), (factor, factor, 1), np.nanmean, np.nan)
    assert np.abs(downscale_samples(samples, factor) - expected).max() <= 0.51


def test_color_is_weighted_by_alpha():
    samples = np.array([[[200, 240], [100, 80], [10, 0]], [[0, 0], [255, 0], [30, 0]]], np.uint8)
    assert downscale_samples(samples, 2, has_alpha=True).tolist() == [[[175, 80], [20, 0]]]
