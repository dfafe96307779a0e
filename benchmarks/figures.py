"""The benchmark's figures: rate-distortion curves, and crops side by side."""

from collections.abc import Sequence

from matplotlib import colormaps

from rdcodec.benchmarks.curves import Curve, CurveSource
from rdcodec.benchmarks.equal_size import Comparison
from rdcodec.benchmarks.metrics.registry import Metric
from rdcodec.common.plotting import create_figure, render_png, show_image
from rdcodec.common.tiling import divide_up
from rdcodec.image.raster import crop_center

CROP_SIZE = 192
COLORS = [colormaps["tab20"](index) for index in (*range(0, 20, 2), *range(1, 20, 2))]


def plot_curves(curves: Sequence[Curve], metrics: Sequence[Metric]) -> bytes:
    """Return a PNG file with one panel for each metric, over the rates of the first curve."""
    column_count = 2 if len(metrics) in (2, 4) else 3
    figure, grid = create_figure(divide_up(len(metrics), column_count), column_count, (5.5, 5))
    rates = [point.bpp for point in curves[0].points]
    for axes, metric in zip(grid.flat, metrics, strict=False):
        for index, curve in enumerate(curves):
            is_measured = curve.source is CurveSource.MEASURED
            is_rdcodec = is_measured and curve.name.startswith("rdcodec")
            axes.plot(
                *curve.compute_frontier(metric),
                "o-" if is_rdcodec else ".-" if is_measured else "--",
                color=COLORS[index % len(COLORS)],
                linewidth=2.2 if is_rdcodec else 1.1,
                markersize=4,
                zorder=3 if is_rdcodec else 2,
            )
        axes.set(xlabel="bits per pixel", xlim=(0, 1.03 * max(rates)))
        axes.set_ylabel(f"{metric.label} ({metric.unit})" if metric.unit else metric.label)
        intervals = [
            interval
            for curve in curves
            if curve.source is CurveSource.MEASURED and curve.name.startswith("rdcodec")
            if (interval := curve.compute_interval(metric, (min(rates), max(rates))))
        ]
        if intervals:
            low, high = min(x[0] for x in intervals), max(x[1] for x in intervals)
            if margin := 0.05 * (high - low):
                axes.set_ylim(low - margin, high + margin)
        axes.grid(alpha=0.3)
    for axes in grid.flat[len(metrics) :]:
        axes.set_axis_off()
    labels = [curve.label for curve in curves]
    legend = figure.legend(
        grid[0, 0].lines, labels, loc="outside lower center", ncols=3, fontsize=9
    )
    for text in legend.get_texts():
        text.set_parse_math(False)  # Labels contain file names.
    return render_png(figure)


def plot_comparison(comparison: Comparison) -> bytes:
    """Return a PNG file of the central crop of the original and of both decoded images."""
    panels = {"original": comparison.original}
    for image in (comparison.candidate, comparison.baseline):
        panels[f"{image.codec_label}\n{image.caption}"] = image.pixels
    figure, (row,) = create_figure(1, len(panels), (3.95, 4.7))
    for axes, (title, pixels) in zip(row, panels.items(), strict=True):
        show_image(axes, crop_center(pixels, CROP_SIZE, CROP_SIZE), title, interpolation="nearest")
        axes.title.set_parse_math(False)
    return render_png(figure)
