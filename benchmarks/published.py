"""Reading curves from files: published results, and the results of earlier runs."""

import csv
import io
import json
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from rdcodec.benchmarks.curves import Curve, CurveSource, Point
from rdcodec.benchmarks.metrics.registry import METRICS, MS_SSIM, PSNR
from rdcodec.benchmarks.spreadsheet import unescape_cell
from rdcodec.errors import CorruptDataError, wrap_errors

MS_SSIM_SUFFIX = " for MS-SSIM"
# A file of more than MAX_DISPLAYED_CURVES published curves is displayed as these only.
REFERENCE_CURVE_NAMES = ("VTM", "ELIC", "mbt2018-mean", "bmshj2018-hyperprior")
MAX_DISPLAYED_CURVES = 8
DELIMITERS = ",;\t"
TRAINING_METRIC_COLUMN = "optimised_for"
COLUMN_ALIASES = {
    "psnr_rgb": PSNR.key,
    "ms_ssim_rgb": MS_SSIM.key,
    "lpips_vgg": "lpips",
    "optimized_for": TRAINING_METRIC_COLUMN,
}


def _normalize_column(name: str) -> str:
    name = "_".join(name.lower().replace("-", " ").split())
    return COLUMN_ALIASES.get(name, name)


def _parse_number(column: str, text: str) -> float:
    try:
        return float(text or "nan")
    except ValueError:
        raise ValueError(f"{column} must be a number such as 0.25, got {text!r}") from None


def _parse_point(cells: Mapping[str, str]) -> Point:
    bpp = _parse_number("bpp", cells["bpp"])
    if not 0 < bpp < math.inf:
        raise ValueError(f"bpp must be above 0, got {cells['bpp']!r}")
    scores = {key: _parse_number(key, cells[key]) for key in METRICS if cells.get(key)}
    if scores.get(MS_SSIM.key, 0) > 1:
        raise ValueError(f"ms_ssim must be at most 1, not in dB, got {cells[MS_SSIM.key]!r}")
    return Point(bpp, scores)


def _find_header(path: Path, lines: Sequence[str]) -> tuple[int, str, list[str]]:
    """Return the header's line index, its delimiter and its normalized column names."""
    for index, line in enumerate(lines):
        for delimiter in DELIMITERS:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            columns = list(map(_normalize_column, cells))
            if {"codec", "bpp"} <= set(columns) and METRICS.keys() & columns:
                for column in ("codec", "bpp", *METRICS):
                    if columns.count(column) > 1:
                        raise CorruptDataError(f"{path}: the header has two {column} columns")
                return index, delimiter, columns
    raise CorruptDataError(
        f"{path}: found no header with the columns codec, bpp and one of {', '.join(METRICS)}"
    )


def _iter_csv_points(path: Path, text: str) -> Iterator[tuple[str, Point]]:
    lines = io.StringIO(text).readlines()
    header_index, delimiter, columns = _find_header(path, lines)
    rows = csv.reader(lines[header_index + 1 :], delimiter=delimiter, skipinitialspace=True)
    for row in rows:
        with wrap_errors(f"{path}, line {header_index + 1 + rows.line_num}", CorruptDataError):
            row = [cell.strip() for cell in row]
            if not any(row) or list(map(_normalize_column, row)) == columns:
                continue
            if any(row[len(columns) :]) or len(row) < len(columns) - columns.count(""):
                raise ValueError(f"{len(row)} values for {len(columns)} columns")
            cells = dict(zip(columns, row, strict=False))
            label, point = unescape_cell(cells["codec"]), _parse_point(cells)
            if not label:
                raise ValueError("codec is empty")
        if TRAINING_METRIC_COLUMN in cells:
            is_for_ms_ssim = _normalize_column(cells[TRAINING_METRIC_COLUMN]) == MS_SSIM.key
            label += MS_SSIM_SUFFIX * is_for_ms_ssim + CurveSource.PUBLISHED.value
        yield label, point


def _iter_compressai_points(path: Path, text: str) -> Iterator[tuple[str, Point]]:
    document = json.loads(text)
    results = {_normalize_column(key): values for key, values in document["results"].items()}
    columns = ["bpp", *(METRICS.keys() & results)]
    for values in zip(*(results[column] for column in columns), strict=True):
        cells = dict(zip(columns, map(str, values), strict=True))
        yield str(document.get("name", path.stem)), _parse_point(cells)


def read_curves(path: Path) -> list[Curve]:
    """Read a UTF-8 CSV file of curves, or a CompressAI results file if the suffix is .json.

    Curves are published if the file has the column `optimised_for` or their label says so, and
    otherwise imported.
    """
    iter_points = _iter_compressai_points if path.suffix.lower() == ".json" else _iter_csv_points
    points_by_label = defaultdict(list)
    with wrap_errors(f"cannot read {path}", CorruptDataError):
        for label, point in iter_points(path, path.read_text("utf-8-sig")):
            points_by_label[label].append(point)
    if not points_by_label:
        raise CorruptDataError(f"{path}: found no points")
    curves = []
    for label, points in points_by_label.items():
        name = label.removesuffix(CurveSource.PUBLISHED.value)
        source = CurveSource.IMPORTED if name == label else CurveSource.PUBLISHED
        curves.append(Curve(name, points, source))
    return curves


def read_curve_files(paths: Sequence[Path]) -> list[Curve]:
    """Read each file. A different curve with an earlier one's label gets its path appended."""
    curves: dict[str, Curve] = {}
    for path in paths:
        for curve in read_curves(path):
            if curves.setdefault(curve.label, curve) != curve:
                renamed = replace(curve, name=f"{curve.name} in {path}")
                curves[renamed.label] = renamed
    return list(curves.values())


def select_displayed_curves(curves: Sequence[Curve]) -> list[Curve]:
    """Return the curves to print and plot.

    A model that was published for both PSNR and MS-SSIM appears under each metric only in the
    variant that was trained for it.
    """
    published = {curve.name for curve in curves if curve.source is CurveSource.PUBLISHED}
    displayed = []
    for curve in curves:
        model_name = curve.name.removesuffix(MS_SSIM_SUFFIX)
        if curve.source is CurveSource.PUBLISHED:
            if len(published) > MAX_DISPLAYED_CURVES and model_name not in REFERENCE_CURVE_NAMES:
                continue
            if {model_name, model_name + MS_SSIM_SUFFIX} <= published:
                omitted = MS_SSIM.key if curve.name == model_name else PSNR.key
                points = [Point(p.bpp, {**p.scores, omitted: math.nan}) for p in curve.points]
                curve = replace(curve, points=points)
        displayed.append(curve)
    return displayed
