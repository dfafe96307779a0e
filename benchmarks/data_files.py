"""The benchmark's CSV and JSON files. Their column names and keys are public."""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import astuple
from statistics import fmean

from rdcodec.benchmarks.codecs import Codec
from rdcodec.benchmarks.curves import Curve
from rdcodec.benchmarks.measurement import Measurement, compute_mean_curve, group_by_setting
from rdcodec.benchmarks.metrics.registry import Metric
from rdcodec.benchmarks.spreadsheet import render_csv
from rdcodec.benchmarks.summary import Anchor, compute_median_times

TIME_COLUMNS = ("encode_ms", "decode_ms")
STANDARD_METRIC_COUNT = 2  # Optional metrics come last, so that the other columns do not move.


def render_measurements_csv(
    measurements: Sequence[Measurement], metrics: Sequence[Metric]
) -> bytes:
    """Return pictures.csv: one row for each image, codec and setting."""
    standard = [metric.key for metric in metrics[:STANDARD_METRIC_COUNT]]
    optional = [metric.key for metric in metrics[STANDARD_METRIC_COUNT:]]
    header = ["picture", "codec", "setting", "bytes", "bpp", *standard, *TIME_COLUMNS, *optional]
    rows = (
        [
            row.image_name,
            row.codec_label,
            int(row.setting) if row.setting.is_integer() else row.setting,
            row.round_trip.byte_count,
            row.bpp,
            *map(row.scores.get, standard),
            row.round_trip.encode_ms,
            row.round_trip.decode_ms,
            *map(row.scores.get, optional),
        ]
        for row in measurements
    )
    return render_csv(header, rows)


def render_curves_csv(curves: Sequence[Curve], metrics: Sequence[Metric]) -> bytes:
    """Return curves.csv: one row for each point of each curve."""
    keys = [metric.key for metric in metrics]
    rows = (
        [curve.label, point.bpp, *(point.scores.get(key, math.nan) for key in keys)]
        for curve in curves
        for point in curve.points
    )
    return render_csv(["codec", "bpp", *keys], rows)


def render_summary_csv(
    anchors: Sequence[Anchor], curves: Sequence[Curve], measurements: Sequence[Measurement]
) -> bytes:
    """Return summary.csv: one row of BD-rates and times for each anchor and curve."""
    fields = ("bd_rate", "low", "high")
    split = STANDARD_METRIC_COUNT * len(fields)
    columns = [f"{metric.key}_{field}" for metric in anchors[0].intervals for field in fields]
    rows = []
    for anchor in anchors:
        for curve in curves:
            rates = anchor.compute_bd_rates(curve).values()
            cells = [x for rate in rates for x in (astuple(rate) if rate else [None] * len(fields))]
            times = compute_median_times(measurements, curve)
            rows.append([curve.label, *cells[:split], *times, anchor.curve.label, *cells[split:]])
    header = ["codec", *columns[:split], *TIME_COLUMNS, "anchor", *columns[split:]]
    return render_csv(header, rows)


def render_compressai_files(
    codecs: Sequence[Codec], measurements: Sequence[Measurement], metrics: Sequence[Metric]
) -> dict[str, bytes]:
    """Return each codec's mean curve in CompressAI's results format, by file name."""
    files: dict[str, bytes] = {}
    for codec in codecs:
        points = compute_mean_curve(measurements, codec).points
        round_trips = [
            [row.round_trip for row in rows] for rows in group_by_setting(measurements, codec)
        ]
        results = {
            "bpp": [point.bpp for point in points],
            **{x.compressai_key: [point.scores[x.key] for point in points] for x in metrics},
            "encoding_time": [
                fmean(trip.encode_ms for trip in group) / 1000 for group in round_trips
            ],
            "decoding_time": [
                fmean(trip.decode_ms for trip in group) / 1000 for group in round_trips
            ],
        }
        finite = {key: values for key, values in results.items() if all(map(math.isfinite, values))}
        document = {"name": codec.label, "description": "rdcodec bench", "results": finite}
        stem = re.sub(r"\W+", "-", codec.label.replace(":", "").lower())
        while f"{stem}.json" in files:
            stem += "_"
        files[f"{stem}.json"] = json.dumps(document, indent=2).encode()
    return files
