"""Efforts above 1."""

import numpy as np
import pytest

import rdcodec
from rdcodec.common.quality import get_distortion_weights, to_quantization_step
from rdcodec.encoder import error_bound
from rdcodec.encoder.rd_objective import RdObjective

from samples import load_photograph


def measure_rd_cost(pixels, step, effort, tune, distortion):
    mse_weight, ms_ssim_weight = get_distortion_weights(
        to_quantization_step(step, distortion), distortion
    )
    data = rdcodec.compress(pixels, step=step, effort=effort, tune=tune)
    decoded = rdcodec.decompress_array(data)
    cost = 8 * len(data) / np.prod(pixels.shape[:2])
    cost += mse_weight * np.mean((decoded - pixels.astype(float)) ** 2)
    return cost + ms_ssim_weight * (1 - rdcodec.compare(pixels, decoded).ms_ssim)


@pytest.mark.parametrize(("tune", "distortion"), [("psnr", "mse"), ("ssim", "ssim")])
def test_rd_cost_decreases_with_effort(photo, tune, distortion):
    costs = [measure_rd_cost(photo[:180, :200], 30, x, tune, distortion) for x in range(1, 10)]
    assert (np.diff(costs) <= 1e-9).all()
    assert costs[-1] < 0.98 * costs[0]


def test_effort_improves_ms_ssim_at_equal_size(photo):
    optimized = rdcodec.compress(photo, tune="ssim", effort=6)
    default = rdcodec.compress(photo, tune="ssim", target_size=len(optimized))
    before, after = (rdcodec.compare(photo, rdcodec.decompress(x)) for x in (default, optimized))
    assert after.ms_ssim > before.ms_ssim


@pytest.mark.parametrize("channels", [slice(None), 1], ids=["color", "gray"])
def test_gradient_through_the_post_filter_lowers_the_cost(monkeypatch, channels):
    pixels = load_photograph("coffee", 192, 256)[..., channels]
    cost = measure_rd_cost(pixels, 20, 6, "psnr", "mse")
    compute_gradient = RdObjective.compute_distortion_gradient
    monkeypatch.setattr(
        RdObjective,
        "compute_distortion_gradient",
        lambda self, slices, _: compute_gradient(self, slices, b""),
    )
    assert cost < measure_rd_cost(pixels, 20, 6, "psnr", "mse")


def test_candidates_are_ranked_under_the_final_roi_bound(monkeypatch, photo):
    mask, weights, error_map = np.zeros((64, 128), bool), [], error_bound.ErrorMap
    mask[:, :32] = True
    monkeypatch.setattr(error_bound, "ErrorMap", lambda *x: weights.append(x[3]) or error_map(*x))
    rdcodec.compress(photo[:64, :128], 90, roi=mask, effort=2, tune="psnr")
    assert len(weights) == 3  # Two candidates, and the bitstream.
    assert np.max(weights[-1]) > 1
    assert all(np.array_equal(x, weights[-1]) for x in weights)
