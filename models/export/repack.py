"""`python -m rdcodec.models.export.repack`: repacks a released model for the package."""

from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np

from rdcodec.common.arrays import Floats, Samples
from rdcodec.common.filesystem import write_atomically
from rdcodec.formats.discovery import find_images
from rdcodec.formats.reading import read_rgb
from rdcodec.inference.model_config import ModelConfig
from rdcodec.inference.model_registry import open_model
from rdcodec.models.export.decoder_only import strip_encoder
from rdcodec.models.ops.tensorflow_config import configure_tensorflow

CROP_SIZE, MAX_CROP_COUNT = 256, 120

source_argument = click.argument("source", type=click.Path(exists=True, path_type=Path))
output_argument = click.argument("output", type=click.Path(dir_okay=False, path_type=Path))


def _iter_batches(directory: Path, config: ModelConfig) -> Iterator[tuple[Samples, Floats]]:
    """Yield one random crop of each of some images, with a log-uniform quantization step."""
    rng, paths = np.random.default_rng(0), list(find_images(directory))
    for index in rng.permutation(len(paths))[:MAX_CROP_COUNT]:
        image = read_rgb(paths[index])
        if min(image.shape[:2]) >= CROP_SIZE:
            top, left = (rng.integers(length - CROP_SIZE + 1) for length in image.shape[:2])
            step_ratio = config.coarsest_step / config.finest_step
            steps = config.finest_step * step_ratio ** rng.random(1)
            crop = image[None, top : top + CROP_SIZE, left : left + CROP_SIZE]
            yield crop, steps.astype(np.float32)


@click.group()
def main() -> None:
    """Repack a model so that it decodes the same bitstreams, and print its registry entry."""


def _write_model(output: Path, data: bytes, model_hash: bytes) -> None:
    write_atomically(output, data)
    click.echo(f'"{model_hash.hex()}": "{output.name}",')


@main.command("upgrade")
@source_argument
@output_argument
@click.argument("images", type=click.Path(exists=True, file_okay=False, path_type=Path))
def run_upgrade(source: Path, output: Path, images: Path) -> None:
    """Convert the format 1 model SOURCE to format 2, with previews fitted to IMAGES."""
    configure_tensorflow()
    from rdcodec.models.export.model_upgrade import upgrade_model

    model = open_model(source)
    _write_model(output, upgrade_model(model, _iter_batches(images, model.config)), model.hash)


@main.command("decoder-only")
@source_argument
@output_argument
def run_decoder_only(source: Path, output: Path) -> None:
    """Remove from the model SOURCE what only encoding and training use."""
    model = open_model(source)
    _write_model(output, strip_encoder(model), model.hash)


if __name__ == "__main__":
    main()
