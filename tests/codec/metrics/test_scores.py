import numpy as np
import pytest
import tensorflow as tf
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

import rdcodec
from rdcodec.errors import InvalidArgumentError
from rdcodec.metrics.ms_ssim_loss import MsSsimLoss
from rdcodec.metrics.ssim import compute_ssim_scores
from rdcodec.models.losses import distortion

from samples import load_photograph, make_noise


def make_image_pair(height, width):
    clean = load_photograph("astronaut", height, width)
    return clean, (clean * 0.9 + make_noise(clean.shape) / 12).astype(np.uint8)


@pytest.mark.parametrize("shape", [(11, 11), (42, 43), (200, 331)])
def test_psnr_and_ssim_match_scikit_image(shape):
    a, b = make_image_pair(*shape)
    scores = rdcodec.compare(a, b)
    options = {"channel_axis": 2, "gaussian_weights": True, "use_sample_covariance": False}
    assert scores.psnr == pytest.approx(peak_signal_noise_ratio(a, b), abs=1e-4)
    assert scores.ssim == pytest.approx(structural_similarity(a, b, **options), abs=1e-4)


@pytest.mark.parametrize("shape", [(161, 175), (256, 192)])
def test_ms_ssim_matches_tensorflow_at_either_depth(shape):
    a, b = make_image_pair(*shape)
    expected = float(tf.image.ssim_multiscale(a, b, 255))
    assert rdcodec.compare(a, b).ms_ssim == pytest.approx(expected, abs=1e-4)
    assert rdcodec.compare(a.astype(np.uint16) * 257, b).ms_ssim == pytest.approx(
        expected, abs=1e-4
    )


def test_training_distortions_match_the_metrics_with_symmetric_padding():
    a, b = make_image_pair(64, 64)
    batches = [x[None].astype(np.float32) for x in (a, b)]
    options = {"gaussian_weights": True, "use_sample_covariance": False, "full": True}
    scores = structural_similarity(a, b, channel_axis=2, **options)[1]
    assert float(distortion.compute_ssim_loss(*batches)) == pytest.approx(
        1 - scores.mean(), abs=1e-4
    )
    # In a large mosaic of mirror images, the metric's unpadded edges are negligible.
    mosaics = (np.pad(x, [(0, 1984), (0, 1984), (0, 0)], "symmetric") for x in (a, b))
    assert float(distortion.compute_ms_ssim_loss(*batches)) == pytest.approx(
        1 - rdcodec.compare(*mosaics).ms_ssim, rel=0.01
    )


def test_small_or_differently_sized_images():
    assert rdcodec.compare(*make_image_pair(160, 200)).ms_ssim is None
    assert rdcodec.compare(*make_image_pair(10, 200)).ssim is None
    with pytest.raises(InvalidArgumentError, match="differ in size"):
        rdcodec.compare(make_image_pair(20, 20)[0], make_image_pair(20, 21)[0])


def test_ms_ssim_loss_approximates_the_metric_and_matches_its_gradient():
    rng, target = np.random.default_rng(0), load_photograph("astronaut", 512, 512) - 128.0
    distorted = target + rng.normal(0, 3, target.shape)
    planes = [x.transpose(2, 0, 1) for x in (target, distorted, rng.normal(0, 0.01, target.shape))]
    loss = MsSsimLoss(planes[0], np.ones((512, 512)))
    value, gradient = loss(planes[1])
    expected = 1 - compute_ssim_scores(target + 128, distorted + 128)[1]
    assert value / 512**2 == pytest.approx(expected, rel=0.06)
    change = loss(planes[1] + planes[2])[0] - loss(planes[1] - planes[2])[0]
    assert change == pytest.approx(2 * np.sum(gradient * planes[2]), rel=1e-3)
