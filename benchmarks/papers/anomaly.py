"""`python -m rdcodec.benchmarks.papers.anomaly`: RaDOGAGA's Table 4."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import click
import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import IsolationForest

from rdcodec.benchmarks.markdown import print_markdown_table
from rdcodec.benchmarks.papers import datasets
from rdcodec.benchmarks.papers.common import DIRECTORY
from rdcodec.models.embedding.anomaly import DagmmDetector, RadogagaDetector

METHODS = ("RaDOGAGA, h = d", "RaDOGAGA, h = log", "DAGMM", "Isolation forest")
HEADER = ("Data", "Method", "Precision", "Recall", "F1", "F1, last mixture alone", "Published F1")


@dataclass(frozen=True)
class Task:
    """The sizes and lambdas of the paper's Table 3, and the F1 scores of its Table 4."""

    load_data: Callable[[Path], datasets.LabeledRows]
    layer_sizes: tuple[int, ...]
    component_count: int
    linear_lambdas: tuple[float, float]  # With h(d) = d.
    log_lambdas: tuple[float, float]
    iteration_count: int
    published_scores: tuple[float, float, float]  # In the order of METHODS.
    collapse_weight: float = DagmmDetector.collapse_weight

    def create_detectors(self) -> list[Any]:
        """Return one detector for each of METHODS."""
        shared: Any = {
            "widths": self.layer_sizes,
            "components": self.component_count,
            "steps": self.iteration_count,
        }
        radogaga = (
            RadogagaDetector(lambda1=lambda1, lambda2=lambda2, logarithmic=is_log, **shared)
            for (lambda1, lambda2), is_log in (
                (self.linear_lambdas, False),
                (self.log_lambdas, True),
            )
        )
        dagmm = DagmmDetector(collapse_weight=self.collapse_weight, **shared)
        return [*radogaga, dagmm, IsolationForest()]


_load_thyroid = partial(datasets.load_odds, name="thyroid")
_load_arrhythmia = partial(datasets.load_odds, name="arrhythmia")
TASKS = {
    "KDDCup99": Task(
        datasets.load_kdd, (60, 30, 1), 4, (100, 100), (100, 1000), 2000, (0.953, 0.944, 0.937)
    ),
    "Thyroid": Task(
        _load_thyroid, (12, 4, 1), 2, (1e3, 1e4), (100, 1e4), 4000, (0.585, 0.585, 0.478), 1e-4
    ),
    "Arrhythmia": Task(
        _load_arrhythmia, (10, 2), 2, (1000, 100), (1000, 100), 1000, (0.497, 0.512, 0.498)
    ),
    "KDDCup-rev": Task(
        datasets.load_kdd_reversed,
        (60, 30, 1),
        2,
        (100, 100),
        (100, 1000),
        2000,
        (0.976, 0.980, 0.938),
    ),
}


def compute_detection_scores(
    scores: NDArray[Any], is_anomalous: NDArray[np.bool_], fraction: float
) -> list[float]:
    """Return precision, recall and F1 if the `fraction` of rows that score lowest is flagged."""
    flagged_count = max(1, round(fraction * len(scores)))
    hit_count = int(is_anomalous[np.argsort(scores, kind="stable")[:flagged_count]].sum())
    anomaly_count = int(is_anomalous.sum())
    f1_score = 2 * hit_count / (flagged_count + anomaly_count)
    return [hit_count / flagged_count, hit_count / anomaly_count, f1_score]


def _run_trial(
    detector: Any, data: datasets.LabeledRows, row_ids: NDArray[Any], seed: int
) -> list[float]:
    """Return precision, recall, F1 and the last mixture's F1. Equal rows have equal `row_ids`."""
    rows, is_anomalous = data
    train, test = np.array_split(np.random.default_rng(seed).permutation(len(rows)), 2)
    detector.set_params(random_state=seed).fit(rows[train[~is_anomalous[train]]])
    # Most of KDD's rows are duplicates, which are scored once.
    _, first_indices, inverse = np.unique(row_ids[test], return_index=True, return_inverse=True)
    test_rows = rows[test[first_indices]]

    def evaluate_scores(scores: NDArray[Any]) -> list[float]:
        return compute_detection_scores(scores[inverse], is_anomalous[test], is_anomalous.mean())

    results = evaluate_scores(detector.score_samples(test_rows))
    if isinstance(detector, IsolationForest):
        return [*results, np.nan]
    scaled_rows = detector.scaler_.transform(test_rows.astype(np.float64))
    return [*results, evaluate_scores(detector.models_[-1].compute_mixture_score(scaled_rows))[-1]]


def _iter_table_rows(directory: Path, name: str, seeds: range) -> Iterator[list[str]]:
    task = TASKS[name]
    data = task.load_data(directory)
    keys = np.ascontiguousarray(data.rows).view(f"V{data.rows[0].nbytes}").ravel()
    _, row_ids = np.unique(keys, return_inverse=True)
    published = [*(f"{score:.3f}" for score in task.published_scores), ""]
    for method, detector, score in zip(METHODS, task.create_detectors(), published, strict=True):
        columns = np.transpose([_run_trial(detector, data, row_ids, seed) for seed in seeds])
        cells = ("" if np.isnan(x[0]) else f"{x.mean():.3f} ± {x.std():.3f}" for x in columns)
        yield [name, method, *cells, score]


@click.command()
@click.argument("directory", type=DIRECTORY)
@click.argument("names", nargs=-1, type=click.Choice(list(TASKS)))
@click.option("--seeds", "seed_count", type=click.IntRange(min=1), default=20)
def main(directory: Path, names: tuple[str, ...], seed_count: int) -> None:
    """Fit to the inliers of a random half of each data set in DIRECTORY, and test on the rest."""
    tables = (_iter_table_rows(directory, name, range(seed_count)) for name in names or TASKS)
    print_markdown_table(HEADER, chain.from_iterable(tables))


if __name__ == "__main__":
    main()
