"""The files and the summary of `rdcodec inspect`. The summary's keys are public."""

import json
from typing import Any

import numpy as np

from rdcodec.common.arrays import Reals, Samples
from rdcodec.common.plotting import render_png
from rdcodec.common.quality import to_quantization_step
from rdcodec.common.tiling import MAX_TILE_SIZE
from rdcodec.image.raster import crop_center
from rdcodec.inference.engine import Engine
from rdcodec.inspection import figures
from rdcodec.inspection.isometry import InnerProducts, compute_relative_range
from rdcodec.inspection.measurements import QUANTIZATION_VARIANCE, ModelInspector

CROP_SIZE = 128  # For the measurements that run the network hundreds of times.
TANGENT_PAIR_COUNT, MONTE_CARLO_SAMPLE_COUNT = 100, 32
SUMMARY_FILE, SUMMARY_MARKER = "summary.json", "rdcodec inspect"
FIGURE_FILES = ("bits.png", "spectrum.png", "traversals.png", "isometry.png", "uncertainty.png")
OUTPUT_NAMES = (*FIGURE_FILES, SUMMARY_FILE)


def summarize_isometry(
    products_by_map: dict[str, InnerProducts], norms: Reals, variances: Reals
) -> dict[str, Any]:
    """Return the summary's isometry entries. `norms` and `variances` are by channel."""
    active_norms = norms[variances > QUANTIZATION_VARIANCE]
    summary: dict[str, Any] = {"active_channels": len(active_norms)}
    summary["norm_spread"] = compute_relative_range(active_norms) if len(active_norms) else None
    for name, products in products_by_map.items():
        summary |= {f"{name}_correlation": products.correlation, f"{name}_slope": products.slope}
    return summary


def _summarize_uncertainty(propagated: Reals, sampled: Reals) -> dict[str, float | None]:
    is_constant = not (propagated.std() > 0 and sampled.std() > 0)
    correlation = None if is_constant else np.corrcoef(propagated.ravel(), sampled.ravel())[0, 1]
    return {
        "uncertainty": float(np.sqrt(np.mean(propagated**2))),
        "sampled_uncertainty": float(np.sqrt(np.mean(sampled**2))),
        "uncertainty_correlation": correlation,
    }


def inspect_image(
    engine: Engine, pixels: Samples, nominal_step: float
) -> tuple[dict[str, Any], dict[str, bytes]]:
    """Return the summary, and the files by name. Only the central tile of `pixels` is used."""
    pixels = crop_center(pixels, MAX_TILE_SIZE, MAX_TILE_SIZE)
    height, width = pixels.shape[:2]
    quantization_step = to_quantization_step(nominal_step, engine.config.distortion)
    full = ModelInspector(engine, pixels, quantization_step)
    crop = ModelInspector(engine, crop_center(pixels, CROP_SIZE, CROP_SIZE), quantization_step)
    bits, norms = full.compute_bit_map(), crop.compute_jacobian_norms()
    products = crop.measure_inner_products(TANGENT_PAIR_COUNT)
    propagated = full.propagate_uncertainty()
    sampled = full.sample_uncertainty(MONTE_CARLO_SAMPLE_COUNT)
    summary = {
        "made_by": SUMMARY_MARKER,
        "model": engine.model.hash.hex(),
        "step": nominal_step,
        "width": width,
        "height": height,
        "latent_bpp": bits.sum() / (height * width),
        **summarize_isometry(products, norms, crop.variances),
        **_summarize_uncertainty(propagated, sampled),
        "variances": full.variances.tolist(),
        "jacobian_norms": norms.tolist(),
    }
    maps = {"RV layers": propagated, f"Monte Carlo, {MONTE_CARLO_SAMPLE_COUNT} samples": sampled}
    plots = (
        figures.plot_heat_maps(pixels, {"bit allocation": bits[:height, :width]}, "bits per pixel"),
        figures.plot_spectrum(full),
        figures.plot_traversals(crop),
        figures.plot_isometry(crop, products, norms),
        figures.plot_heat_maps(pixels, maps, "standard deviation in code values"),
    )
    contents = (*map(render_png, plots), json.dumps(summary, indent=1).encode())
    return summary, dict(zip(OUTPUT_NAMES, contents, strict=True))
