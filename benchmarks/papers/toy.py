"""`python -m rdcodec.benchmarks.papers.toy`: the latent density against the true one."""

from pathlib import Path
from typing import Any

import click
import numpy as np
from sklearn.mixture import GaussianMixture

from rdcodec.benchmarks.markdown import print_markdown_table
from rdcodec.benchmarks.papers.common import DIRECTORY, output_directory_option, save_figure
from rdcodec.benchmarks.papers.datasets import load_toy_density
from rdcodec.common.plotting import create_figure
from rdcodec.models.embedding.anomaly import DagmmDetector, RadogagaDetector

CLUSTER_COUNT = 3  # Of the data. The rows marked EM fit this many Gaussians to the latents.
SHARED_OPTIONS: dict[str, Any] = {
    "widths": (64, 32, 16, 3),
    "error_features": False,
    "checkpoints": 1,
    "precondition": True,
    # Without spare components that start separated, one Gaussian often covers two clusters.
    "components": 16,
    "dropout": 0.0,
    "sharpness": 10.0,
}


@click.command()
@click.argument("directory", type=DIRECTORY, default="data")
@click.option("--steps", "iteration_count", type=click.IntRange(min=1), default=1000)
@click.option("--seeds", "seed_count", type=click.IntRange(min=1), default=5)
@output_directory_option
def main(directory: Path, iteration_count: int, seed_count: int, output_directory: Path) -> None:
    """Fit to a random half of DIRECTORY/toy.csv, and compare densities on the other half."""
    rows, densities = load_toy_density(directory)
    options: dict[str, Any] = SHARED_OPTIONS | {"steps": iteration_count}
    detectors = {
        "RaDOGAGA": RadogagaDetector(lambda1=1e6, lambda2=1e3, **options),
        "DAGMM": DagmmDetector(**options),
    }
    figure, (axes_row,) = create_figure(1, len(detectors), (5, 4.5))
    table = []
    for axes, (name, detector) in zip(axes_row, detectors.items(), strict=True):
        correlations, refitted_correlations = [], []
        for seed in range(seed_count):
            train, test = np.array_split(np.random.default_rng(seed).permutation(len(rows)), 2)
            detector.set_params(random_state=seed).fit(rows[train])
            estimates = np.exp(detector.score_samples(rows[test]))
            correlations.append(np.corrcoef(densities[test], estimates)[0, 1])
            latents = detector.models_[-1].autoencoder.encode(detector.scaler_.transform(rows))
            mixture = GaussianMixture(CLUSTER_COUNT, n_init=3, random_state=seed)
            scores = mixture.fit(latents.numpy()[train]).score_samples(latents.numpy()[test])
            refitted_correlations.append(np.corrcoef(densities[test], np.exp(scores))[0, 1])
        axes.plot(densities[test], estimates, ".", markersize=2)
        axes.set(title=f"{name}: r = {correlations[-1]:.3f}")
        axes.set(xlabel="true density", ylabel="latent density")
        for label, values in ((name, correlations), (f"{name}, EM", refitted_correlations)):
            table.append([label, *(f"{f(values):.3f}" for f in (np.mean, np.min, np.max))])
    print_markdown_table(("Method", "Mean correlation", "Lowest", "Highest"), table)
    save_figure(figure, output_directory, "toy.png")


if __name__ == "__main__":
    main()
