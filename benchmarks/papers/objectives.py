"""`python -m rdcodec.benchmarks.papers.objectives`: small codecs, trained in several ways."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np

from rdcodec.benchmarks.markdown import print_markdown_table
from rdcodec.benchmarks.papers.common import DIRECTORY, output_directory_option, save_figure
from rdcodec.common.arrays import Samples
from rdcodec.common.plotting import create_figure
from rdcodec.common.quality import DISTORTIONS, quality_to_step
from rdcodec.formats.discovery import find_images
from rdcodec.formats.reading import read_rgb
from rdcodec.image.raster import crop_center
from rdcodec.inference.engine import Engine
from rdcodec.inference.model_file import ModelFile
from rdcodec.inference.model_registry import get_model_path, open_model
from rdcodec.inspection import report
from rdcodec.inspection.isometry import InnerProducts
from rdcodec.inspection.measurements import ModelInspector
from rdcodec.models.network.architecture import Architecture, Level
from rdcodec.models.training.config import TrainingConfig
from rdcodec.models.training.trainer import train_model
from rdcodec.options import TUNES

SMALL_ARCHITECTURE = Architecture(
    (
        Level(4, 48, 3, (8, 27), 16, 1, 2, 24, 8),
        Level(2, 16, 3, (9,), 16, 1, 1, 24, 8),
        Level(2, 12, 3, (9,), 16, 0, 0, 16, 8),
        Level(2, 12, 0, (12,), 16, 0, 0, 16, 8),
    )
)
RECIPES: dict[str, dict[str, Any]] = {
    "radogaga": {"rounded_fraction": 0.0},
    "radogaga-rv": {"rounded_fraction": 0.0, "propagate_variance": True},
    "radogaga-then-rounded": {},
    "rounded": {"objective": "rounded"},
    "rounded-adam": {"objective": "rounded", "optimizer": "adam", "learning_rate": 2e-3},
}
BATCH_SIZE, TANGENT_PAIRS_PER_IMAGE = 4, 10
HEADER = (
    *("Model", "Validation loss", "Seconds", "Decoder r", "Slope", "Encoder r", "Slope"),
    *("Active channels", "Spread of their norms"),
)


def _measure_isometry(model: ModelFile, crops: Sequence[Samples]) -> list[str]:
    """Return the table cells from "Decoder r" on, at the default quality of `model`."""
    quantization_step = quality_to_step(DISTORTIONS[model.config.distortion].default_quality)
    engine = Engine(model)
    inspectors = [ModelInspector(engine, pixels, quantization_step) for pixels in crops]
    results = [
        inspector.measure_inner_products(TANGENT_PAIRS_PER_IMAGE, seed)
        for seed, inspector in enumerate(inspectors)
    ]
    products_by_side = {
        side: InnerProducts(*np.hstack([(x[side].latent, x[side].data) for x in results]))
        for side in results[0]
    }
    norms = np.sqrt(np.mean([x.compute_jacobian_norms() ** 2 for x in inspectors], 0))
    variances = np.mean([inspector.variances for inspector in inspectors], 0)
    summary = report.summarize_isometry(products_by_side, norms, variances)
    keys = (f"{side}_{name}" for side in products_by_side for name in ("correlation", "slope"))
    cells = [f"{summary[key]:.3g}" for key in keys]
    return [*cells, str(summary["active_channels"]), f"{summary['norm_spread']:.0%}"]


@click.command()
@click.argument("train", type=DIRECTORY)
@click.argument("validation", type=DIRECTORY)
@click.argument("names", nargs=-1, type=click.Choice([*RECIPES, *TUNES]))
@click.option("--steps", "iteration_count", type=click.IntRange(min=1), default=600)
@output_directory_option
def main(
    train: Path,
    validation: Path,
    names: tuple[str, ...],
    iteration_count: int,
    output_directory: Path,
) -> None:
    """Train each recipe for the same iterations, and measure its and the tunes' isometry."""
    validation_images, side = tuple(find_images(validation)), report.CROP_SIZE
    crops = [crop_center(read_rgb(path), side, side) for path in validation_images]
    figure, ((axes,),) = create_figure(1, 1, (7, 4.5))
    output_directory.mkdir(parents=True, exist_ok=True)

    def measure_model(name: str) -> list[str]:
        if name in TUNES:
            cells = _measure_isometry(open_model(get_model_path(name)), crops)
            return [f"shipped {name}", "", "", *cells]
        config = TrainingConfig(
            output_directory / f"small-{name}.rdm",
            tuple(find_images(train)),
            validation_images,
            architecture=SMALL_ARCHITECTURE,
            max_iterations=iteration_count,
            batch_size=BATCH_SIZE,
            **RECIPES[name],
        )
        state = train_model(config, resume=False, log_message=click.echo)
        assert state is not None
        iterations, losses = np.transpose(state.validation_losses)
        axes.plot(iterations[1:], losses[1:], "o-", label=name)
        cells = _measure_isometry(open_model(config.output), crops)
        return [name, f"{losses[-1]:.4f}", f"{state.elapsed_seconds:.0f}", *cells]

    print_markdown_table(HEADER, map(measure_model, names or [*RECIPES, *TUNES]))
    if axes.lines:
        axes.set(xlabel="iteration", ylabel="validation bpp + λ · MSE, rounded", yscale="log")
        axes.legend()
        save_figure(figure, output_directory, "objectives.png")


if __name__ == "__main__":
    main()
