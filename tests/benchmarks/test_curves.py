import bjontegaard
import numpy as np
import pytest

from rdcodec.benchmarks.curves import Curve, Point, compute_bd_rate
from rdcodec.benchmarks.metrics.registry import DISTS, MS_SSIM, PSNR

RATES, PSNRS = np.array([0.1, 0.3, 0.8, 2.0]), [27.0, 31.0, 35.5, 41.0]


def make_curve(metric, rates, scores):
    pairs = zip(rates, scores, strict=True)
    return Curve("", [Point(rate, {metric.key: score}) for rate, score in pairs])


@pytest.mark.parametrize(
    ("metric", "scores", "interval"),
    [
        (PSNR, PSNRS, (28, 40)),
        (MS_SSIM, [0.9, 0.97, 0.99, 0.999], (11, 22)),
        (DISTS, [0.3, 0.2, 0.1, 0.05], (0.08, 0.25)),
    ],
)
def test_the_bd_rate_of_a_scaled_curve_is_the_scale(metric, scores, interval):
    anchor, test = make_curve(metric, RATES, scores), make_curve(metric, 0.8 * RATES, scores)
    rate = compute_bd_rate(anchor, test, metric, interval)
    assert (rate.percent, rate.low, rate.high) == pytest.approx((-20, *interval))
    assert compute_bd_rate(anchor, test, metric, (50, 60)) is None


def test_the_bd_rate_matches_the_bjontegaard_package():
    other = [0.12, 0.25, 0.9, 1.7], [28.2, 30.4, 36.9, 40.1]
    expected = bjontegaard.bd_rate(RATES, PSNRS, *other, method="pchip")
    actual = compute_bd_rate(make_curve(PSNR, RATES, PSNRS), make_curve(PSNR, *other), PSNR)
    assert actual.percent == pytest.approx(expected)


def test_the_frontier_omits_dominated_and_undefined_points():
    curve = make_curve(DISTS, [2, 1, 3, 4, 5], [0.2, 0.3, 0.25, np.nan, 0.1])
    assert curve.compute_frontier(DISTS) == ([1, 2, 5], [0.3, 0.2, 0.1])
    assert make_curve(PSNR, [1, 2], [30, np.inf]).compute_frontier(PSNR) == ([1], [30])


def test_a_rate_range_gives_the_quality_interval_within_the_curve():
    curve = make_curve(DISTS, [0.25, 1, 4], [0.3, 0.2, 0.1])
    assert curve.compute_interval(DISTS, (0.5, 2)) == pytest.approx((0.15, 0.25))
    assert curve.compute_interval(DISTS, (0.01, 1)) == pytest.approx((0.2, 0.3))
    assert curve.compute_interval(PSNR, (0.5, 2)) is None
