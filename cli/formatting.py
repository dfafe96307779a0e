"""The text of sizes, scores and bitstream properties in reports."""

import json
from collections.abc import Mapping
from typing import Any


def format_saving(source_bytes: int, output_bytes: int) -> str:
    """Return the source's size, and how much smaller or larger the output is."""
    ratio = output_bytes / source_bytes if source_bytes else 1
    if ratio <= 1:
        return f"source {source_bytes} bytes, saving {1 - ratio:.1%}"
    growth = f"{ratio - 1:.1%}" if ratio < 3 else f"{ratio:.1f} times"
    return f"source {source_bytes} bytes, output {growth} larger than the source"


def format_scores(scores: Mapping[str, Any]) -> dict[str, str]:
    """Return the fields of `Scores` as text, by label."""
    similarities = {"SSIM": scores["ssim"], "MS-SSIM": scores["ms_ssim"]}
    return {"PSNR": f"{scores['psnr']:.2f} dB"} | {
        label: "n/a" if value is None else f"{value:.5f}" for label, value in similarities.items()
    }


def format_bitstream_summary(summary: Mapping[str, Any]) -> dict[str, str]:
    """Return the result of `rdcodec.info` as text, by label."""
    exact_mode = "lossless, reversible JPEG" if summary["reversible_jpeg"] else "lossless"
    rows = {
        "size": f"{summary['width']}x{summary['height']}",
        "mode": f"{summary['mode']}, {summary['bit_depth']} bits",
        "rate": f"{summary['bytes']} bytes, {summary['bpp']:.4f} bpp",
        "step": exact_mode if summary["lossless"] else f"{summary['step']:.4g}",
        "model": summary["model"] or "none",
        "tiles": str(summary["tiles"]),
        "version": str(summary["version"]),
        "metadata": _format_sizes(summary["metadata"]),
        "attachments": _format_sizes({x["name"]: x["bytes"] for x in summary["attachments"]}),
        "sections": _format_sizes(summary["sections"]),
    }
    if summary["source"]:
        rows["source"] = "{format} ({suffix}), SHA-256 {digest}...".format(**summary["source"])
    if summary["dpi"]:
        rows["dpi"] = "{:g}x{:g}".format(*summary["dpi"])
    return rows


def format_model_summary(summary: Mapping[str, Any]) -> dict[str, str]:
    """Return the result of `summarize_model` as text, by label."""
    default_step = f", default {summary['default_step']:.4g}" if summary["default_step"] else ""
    return {
        "model": summary["model"],
        "size": f"{summary['bytes']} bytes",
        "distortion": summary["distortion"],
        "steps": f"{summary['finest_step']:.4g} to {summary['coarsest_step']:.4g}{default_step}",
        "previews": ", ".join(f"1/{factor}" for factor in summary["preview_downscales"]) or "none",
        "training runs": str(len(summary["training"])),
        "architecture": json.dumps(summary["architecture"]),
    }


def _format_sizes(sizes: Mapping[str, int]) -> str:
    return ", ".join(f"{name} {size}" for name, size in sizes.items()) or "none"
