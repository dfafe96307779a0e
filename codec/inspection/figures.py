"""The figures of `rdcodec inspect`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from rdcodec.common.arrays import Reals, Samples
from rdcodec.common.plotting import create_figure, show_image
from rdcodec.inspection.isometry import InnerProducts
from rdcodec.inspection.measurements import QUANTIZATION_VARIANCE, ModelInspector

TRAVERSAL_DEVIATIONS = (-2, -1, 0, 1, 2)


def plot_heat_maps(pixels: Samples, maps: Mapping[str, Reals], unit: str) -> Figure:
    """Draw the image beside `maps`, which are by title and share one color scale."""
    aspect = float(np.clip(pixels.shape[0] / pixels.shape[1], 0.3, 1.5))
    figure, (row,) = create_figure(1, 1 + len(maps), (6, 5.5 * aspect + 0.4))
    show_image(row[0], np.broadcast_to(pixels, (*pixels.shape[:2], 3)), "image")
    maximum = max(np.quantile(values, 0.999) for values in maps.values())
    for axes, (title, values) in zip(row[1:], maps.items(), strict=True):
        artist = show_image(axes, values, title, cmap="inferno", vmin=0, vmax=maximum)
    figure.colorbar(artist, ax=row[-1], label=unit, shrink=0.8)
    return figure


def _plot_channel_bars(axes: Any, inspector: ModelInspector, values: Reals) -> None:
    ranks = np.argsort(np.argsort(-inspector.variances))
    strides = np.array([channel.stride for channel in inspector.channels])
    for stride in np.unique(strides):
        axes.bar(ranks[strides == stride], values[strides == stride], label=f"1/{stride}")
    axes.set_xlabel("channel, by decreasing variance")
    axes.legend(title="pyramid level", ncols=4, fontsize=8)


def plot_spectrum(inspector: ModelInspector) -> Figure:
    """Draw each channel's variance."""
    figure, ((axes,),) = create_figure(1, 1, (9, 4.5))
    _plot_channel_bars(axes, inspector, inspector.variances)
    axes.axhline(QUANTIZATION_VARIANCE, color="gray", linestyle="--")
    axes.set(yscale="log", ylabel="variance in squared steps (dashed: quantization noise)")
    return figure


def plot_traversals(inspector: ModelInspector) -> Figure:
    """Draw traversals of three channels each of the highest, median and lowest variance."""
    order, count = np.argsort(-inspector.variances), len(inspector.channels)
    ranks = np.r_[:3, count // 2 - 1 : count // 2 + 2, count - 3 : count].clip(0, count - 1)
    figure, grid = create_figure(len(ranks), len(TRAVERSAL_DEVIATIONS), (1.6, 1.5))
    for row, rank in zip(grid, ranks, strict=True):
        for axes, deviations in zip(row, TRAVERSAL_DEVIATIONS, strict=True):
            image = inspector.render_traversal(inspector.channels[order[rank]], deviations)
            show_image(axes, image, "" if rank else f"{deviations:+} deviations")
        row[0].set_ylabel(f"rank {rank}\nvariance {inspector.variances[order[rank]]:.2g}")
    return figure


def plot_inner_products(axes: Any, products: InnerProducts, title: str) -> None:
    """Draw a scatter plot of `products`, with their regression line."""
    axes.plot(products.latent, products.data, ".", markersize=4)
    axes.axline((0, 0), slope=products.slope, color="gray", linewidth=1)
    axes.ticklabel_format(scilimits=(-2, 2))
    axes.set(xlabel="inner product in the latents", ylabel="inner product in the data")
    axes.set_title(f"{title}: r = {products.correlation:.3f}, slope {products.slope:.3g}", pad=14)


def plot_isometry(
    inspector: ModelInspector, products_by_map: Mapping[str, InnerProducts], norms: Reals
) -> Figure:
    """Draw the inner products through each map, and each channel's Jacobian norm."""
    figure, (row,) = create_figure(1, len(products_by_map) + 1, (5, 4.5))
    for axes, (name, products) in zip(row, products_by_map.items(), strict=False):
        plot_inner_products(axes, products, name)
    _plot_channel_bars(row[-1], inspector, norms)
    row[-1].set(title="the decoder's Jacobian", ylabel="norm", ylim=(0, 1.3 * norms.max()))
    return figure
