"""The rate-distortion benchmark from end to end: measure, then write tables, plots and a page."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from tqdm import tqdm

from rdcodec.benchmarks import data_files, figures
from rdcodec.benchmarks.cache import CACHE_FILE_NAME, MeasurementCache
from rdcodec.benchmarks.codecs import BASELINES, Codec, build_rdcodec
from rdcodec.benchmarks.config import DEFAULT_ANCHOR, DEFAULT_BASELINES, BenchmarkConfig
from rdcodec.benchmarks.curves import Curve
from rdcodec.benchmarks.equal_size import compare_at_equal_size
from rdcodec.benchmarks.measurement import CodecEvaluator, Measurement, compute_mean_curve
from rdcodec.benchmarks.metrics.registry import METRICS, MS_SSIM, PSNR, Metric
from rdcodec.benchmarks.page import render_page
from rdcodec.benchmarks.published import read_curve_files, select_displayed_curves
from rdcodec.benchmarks.summary import Anchor, Table, build_table
from rdcodec.common.filesystem import write_atomically
from rdcodec.errors import InvalidArgumentError, wrap_system_errors
from rdcodec.formats.discovery import find_images
from rdcodec.formats.reading import read_rgb
from rdcodec.options import TUNES

INDEX_FILE, INDEX_MARKER = "index.html", "<title>rdcodec benchmark"
COMPRESSAI_DIRECTORY = "compressai"
OUTPUT_NAMES = (
    *("pictures.csv", "curves.csv", "summary.csv", COMPRESSAI_DIRECTORY),
    *("curves.png", "crop.png", INDEX_FILE),
)


def _replace_settings(codec: Codec, settings: Sequence[float]) -> Codec:
    return replace(codec, settings=sorted(set(settings))) if settings else codec


def _select_candidates(config: BenchmarkConfig) -> list[Codec]:
    """Model files are labeled by file name, or by path where two have one name."""
    paths = list(dict.fromkeys(config.models))
    tunes = list(dict.fromkeys(config.tunes or (() if paths else TUNES)))
    file_names = [*tunes, *(path.name for path in paths)]
    names: dict[str | Path, str] = {tune: tune for tune in tunes}
    for path in paths:
        names[path] = path.name if file_names.count(path.name) == 1 else str(path.absolute())
    return [
        _replace_settings(build_rdcodec(model, effort, name), config.qualities)
        for model, name in names.items()
        for effort in sorted(set(config.efforts or [1]))
    ]


def _select_baselines(config: BenchmarkConfig) -> list[Codec]:
    """A baseline that is named as an anchor is included."""
    settings = {spec.name: spec.settings for spec in config.baselines}
    settings = settings or dict.fromkeys(DEFAULT_BASELINES, ())
    for name, codec in BASELINES.items():
        if {name, codec.label.lower()} & set(map(str.lower, config.anchors)):
            settings.setdefault(name, ())
    return [_replace_settings(BASELINES[name], values) for name, values in settings.items()]


def _resolve_anchor(name: str, curves: Sequence[Curve]) -> str:
    """Return the label of the first curve that `name` identifies, ignoring case."""
    key = name.lower()
    aliases = {key, f"rdcodec {key}", BASELINES[key].label.lower() if key in BASELINES else key}
    for curve in curves:
        if aliases & {curve.name.lower(), curve.label.lower()}:
            return curve.label
    choices = ", ".join([*BASELINES, *(curve.name for curve in curves)])
    raise InvalidArgumentError(f"anchor={name!r} is not one of {choices}")


def _find_benchmark_images(config: BenchmarkConfig) -> dict[str, Path]:
    """Return the images by relative path, without those in the output directory."""
    images = {
        path.relative_to(config.image_directory).as_posix(): path
        for path in find_images(config.image_directory)
        if config.output_directory.resolve() not in path.resolve().parents
    }
    if not images:
        raise InvalidArgumentError(f"{config.image_directory}: found no images")
    return images


def _measure_images(
    config: BenchmarkConfig,
    images: dict[str, Path],
    codecs: Sequence[Codec],
    metrics: Sequence[Metric],
) -> list[Measurement]:
    with closing(MeasurementCache(config.output_directory / CACHE_FILE_NAME)) as cache:
        evaluator = CodecEvaluator(codecs, metrics, cache, config.retime)
        rows = (
            row
            for name, path in images.items()
            for row in evaluator.measure_image(name, read_rgb(path))
        )
        total = len(images) * evaluator.points_per_image
        return list(tqdm(rows, total=total, unit="file", leave=False, disable=None))


def _create_directory(directory: Path) -> None:
    with wrap_system_errors(f"cannot create {directory}"):
        directory.mkdir(parents=True, exist_ok=True)


def run_benchmark(config: BenchmarkConfig) -> list[Table]:
    """Write OUTPUT_NAMES into the output directory, and return one table for each anchor."""
    images, loaded_curves = _find_benchmark_images(config), read_curve_files(config.published)
    candidates, baselines = _select_candidates(config), _select_baselines(config)
    codecs = [*candidates, *baselines]
    optional_metrics = (METRICS[name.replace("-", "_")] for name in config.metrics)
    metrics = list(dict.fromkeys([PSNR, MS_SSIM, *optional_metrics]))
    labels = [codec.label for codec in codecs]
    default_anchor = DEFAULT_ANCHOR if BASELINES[DEFAULT_ANCHOR].label in labels else None
    anchor_labels = dict.fromkeys(
        _resolve_anchor(name, [*(Curve(label, []) for label in labels), *loaded_curves])
        for name in config.anchors or [default_anchor or baselines[0].label]
    )
    _create_directory(config.output_directory)
    measurements = _measure_images(config, images, codecs, metrics)

    curves = [*(compute_mean_curve(measurements, codec) for codec in codecs), *loaded_curves]
    curves_by_label = {curve.label: curve for curve in curves}
    anchors = [
        Anchor.from_curve(curves_by_label[label], metrics, config.bpp_range)
        for label in anchor_labels
    ]
    displayed = select_displayed_curves(curves)
    displayed += [x.curve for x in anchors if x.curve.label not in {y.label for y in displayed}]
    tables = [build_table(anchor, displayed, measurements) for anchor in anchors]

    sample_name = list(images)[len(images) // 2]
    sample = read_rgb(images[sample_name])
    sample_rows = [row for row in measurements if row.image_name == sample_name]
    comparisons = [
        comparison
        for baseline in baselines
        if (comparison := compare_at_equal_size(sample, candidates[0], baseline, sample_rows))
    ]
    plot = figures.plot_curves(displayed, metrics)
    compressai_files = data_files.render_compressai_files(codecs, measurements, metrics)
    files = {
        # The index is first because it marks the other files as this command's.
        INDEX_FILE: render_page(config.image_directory.resolve().name, plot, tables, comparisons),
        "pictures.csv": data_files.render_measurements_csv(measurements, metrics),
        "curves.csv": data_files.render_curves_csv(curves, metrics),
        "summary.csv": data_files.render_summary_csv(anchors, curves, measurements),
        "curves.png": plot,
        **({"crop.png": figures.plot_comparison(comparisons[0])} if comparisons else {}),
        **{f"{COMPRESSAI_DIRECTORY}/{name}": data for name, data in compressai_files.items()},
    }
    _create_directory(config.output_directory / COMPRESSAI_DIRECTORY)
    for name, data in files.items():
        write_atomically(config.output_directory / name, data)
    return tables
