"""Rate-distortion curves, and the BD-rate between two."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum

import numpy as np
from scipy.interpolate import PchipInterpolator

from rdcodec.benchmarks.metrics.registry import Interval, Metric

UNBOUNDED = (-math.inf, math.inf)


class CurveSource(Enum):
    """Where a curve's points come from. The value is the suffix of its label."""

    MEASURED = ""
    PUBLISHED = " (published)"
    IMPORTED = " (imported)"  # From the results of another run.


@dataclass(frozen=True)
class Point:
    """A rate in bits per pixel, and the known scores by metric key."""

    bpp: float
    scores: Mapping[str, float]


@dataclass(frozen=True)
class Curve:
    """The points of one codec, in any order."""

    name: str
    points: Sequence[Point]
    source: CurveSource = CurveSource.MEASURED

    @property
    def label(self) -> str:
        """The name, with a suffix unless this run measured the curve."""
        return self.name + self.source.value

    def compute_frontier(self, metric: Metric) -> tuple[list[float], list[float]]:
        """Return the rates and axis values of the Pareto-optimal points, by increasing rate."""
        rates, values, best = [], [], -math.inf
        for point in sorted(self.points, key=lambda point: point.bpp):
            value = metric.to_axis(point.scores.get(metric.key, math.nan))
            if best < metric.sign * value < math.inf:
                best = metric.sign * value
                rates.append(point.bpp)
                values.append(value)
        return rates, values

    def compute_interval(self, metric: Metric, bpp_range: Interval) -> Interval | None:
        """Return the interval of axis values within `bpp_range`, or None without two points."""
        rates, values = self.compute_frontier(metric)
        # Of points at one rate, the last is the best.
        values_by_log_rate = dict(zip(np.log(rates), values, strict=True))
        if len(values_by_log_rate) < 2:
            return None
        spline = PchipInterpolator(list(values_by_log_rate), list(values_by_log_rate.values()))
        low, high = sorted(spline(np.log(np.clip(bpp_range, rates[0], rates[-1]))).tolist())
        return low, high


@dataclass(frozen=True)
class BdRate:
    """A mean change in rate, over the axis values from `low` to `high`."""

    percent: float
    low: float
    high: float


def compute_bd_rate(
    anchor: Curve, test: Curve, metric: Metric, interval: Interval = UNBOUNDED
) -> BdRate | None:
    """Return the mean change in rate at equal quality (Bjøntegaard, 2001), with PCHIP splines.

    The mean is over the part of `interval` that both curves cover; None if that is empty.
    """
    splines = []
    low, high = interval
    for curve in (anchor, test):
        rates, values = curve.compute_frontier(metric)
        if len(rates) < 2:
            return None
        low, high = max(low, min(values)), min(high, max(values))
        splines.append(PchipInterpolator(values[:: metric.sign], np.log(rates)[:: metric.sign]))
    if low >= high:
        return None
    anchor_area, test_area = (spline.integrate(low, high) for spline in splines)
    return BdRate(100 * math.expm1((test_area - anchor_area) / (high - low)), low, high)
