import numpy as np
from scipy import stats

from rdcodec.inference.texture_noise import generate_noise

import reference


def test_noise_matches_the_specification_at_any_origin():
    top, left = 70_000_001, 123_457
    noise = generate_noise((3, 4, 5), top, left)
    for (channel, row, column), value in np.ndenumerate(noise):
        assert value == reference.compute_noise(channel, top + row, left + column)


def test_noise_is_uniform_and_uncorrelated_at_every_offset():
    noise = generate_noise((4, 512, 512), 0, 0).astype(float)
    assert noise.min() >= -0.5 and noise.max() < 0.5
    assert stats.chisquare(np.histogram(noise, 256, (-0.5, 0.5))[0]).pvalue > 0.01
    autocorrelation = np.fft.ifftn(np.abs(np.fft.fftn(noise)) ** 2).real.ravel()
    # Six standard deviations: the largest of 2**19 independent values is about five.
    assert np.abs(autocorrelation[1:] / autocorrelation[0]).max() < 6 / np.sqrt(noise.size)
