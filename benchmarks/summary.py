"""BD-rates and median times of curves against an anchor."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import median

from rdcodec.benchmarks.curves import BdRate, Curve, compute_bd_rate
from rdcodec.benchmarks.measurement import Measurement
from rdcodec.benchmarks.metrics.registry import Interval, Metric

DEFAULT_BPP_RANGE = (0.25, 1.5)  # For the metrics without a default interval.


@dataclass(frozen=True)
class Table:
    """Rows of text, of which the first is the header, and a sentence that explains them."""

    rows: Sequence[Sequence[str]]
    caption: str


@dataclass(frozen=True)
class Anchor:
    """A reference curve, and for each metric the interval of its BD-rates, if there is one."""

    curve: Curve
    intervals: Mapping[Metric, Interval | None]

    @classmethod
    def from_curve(
        cls, curve: Curve, metrics: Sequence[Metric], bpp_range: Interval | None
    ) -> "Anchor":
        """Use the quality that `curve` has within `bpp_range`, or else each metric's default."""
        intervals = {
            metric: metric.default_interval
            if metric.default_interval and not bpp_range
            else curve.compute_interval(metric, bpp_range or DEFAULT_BPP_RANGE)
            for metric in metrics
        }
        return cls(curve, intervals)

    def compute_bd_rates(self, test: Curve) -> dict[Metric, BdRate | None]:
        """Return the BD-rate of `test` under each metric, or None where it is undefined."""
        return {
            metric: interval and compute_bd_rate(self.curve, test, metric, interval)
            for metric, interval in self.intervals.items()
        }


def compute_median_times(measurements: Sequence[Measurement], curve: Curve) -> list[float | None]:
    """Return the median encode and decode milliseconds of `curve`, if this run measured it."""
    round_trips = [row.round_trip for row in measurements if row.codec_label == curve.label]
    if not round_trips:
        return [None, None]
    return [
        median(trip.encode_ms for trip in round_trips),
        median(trip.decode_ms for trip in round_trips),
    ]


def build_table(
    anchor: Anchor, curves: Sequence[Curve], measurements: Sequence[Measurement]
) -> Table:
    """Return the BD-rates and times of `curves` for display."""
    intervals = {metric: interval for metric, interval in anchor.intervals.items() if interval}

    def format_bd_rate(metric: Metric, rate: BdRate | None) -> str:
        if rate is None:
            return ""
        covered = metric.format_interval((rate.low, rate.high))
        is_complete = covered == metric.format_interval(intervals[metric])
        return f"{rate.percent:+.1f}%" + ("" if is_complete else f" ({covered})")

    rows = [["codec", *(f"BD-rate, {x.label}" for x in intervals), "encode ms", "decode ms"]]
    for curve in curves:
        rates, times = anchor.compute_bd_rates(curve), compute_median_times(measurements, curve)
        cells = [format_bd_rate(metric, rates[metric]) for metric in intervals]
        rows.append([curve.label, *cells, *(f"{time:.1f}" if time else "" for time in times)])
    ranges = ", ".join(f"{x.label} {x.format_interval(own)}" for x, own in intervals.items())
    caption = (
        f"BD-rates are against {anchor.curve.label}, over {ranges or 'no interval'}, unless a cell "
        "gives a narrower interval; lower is better. Times are medians over all images and "
        "settings. Published curves are as their authors measured them."
    )
    return Table(rows, caption)
