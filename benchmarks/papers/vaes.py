"""`python -m rdcodec.benchmarks.papers.vaes`: three VAEs, each with and without RV layers."""

import time
from collections.abc import Iterator
from functools import partial
from itertools import chain, product
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
import tensorflow as tf

from rdcodec.benchmarks.markdown import print_markdown_table
from rdcodec.benchmarks.papers import datasets
from rdcodec.benchmarks.papers.common import DIRECTORY, output_directory_option, save_figure
from rdcodec.common.arrays import Floats
from rdcodec.common.plotting import create_figure, show_image
from rdcodec.models.ops.tracing import trace_function
from rdcodec.models.optimizers.schedule import compute_learning_rate_scale
from rdcodec.models.vae import BetaTcVae, SoftIntroVae, Vae, compute_kl_divergence

MODELS = {"VAE": Vae, "beta-TCVAE": BetaTcVae, "Soft-Intro-VAE": SoftIntroVae}
# (without, with) RV layers after 150 epochs, from chapter 3 of V. C. Nicodemou's PhD thesis.
PUBLISHED_MNIST_MSE = {
    "VAE": (0.0081, 0.0005),
    "beta-TCVAE": (0.0021, 0.0004),
    "Soft-Intro-VAE": (0.0194, 0.0129),
}
DATA_NAMES = ("MNIST", "Crops")
BATCH_SIZE, LEARNING_RATE, EVALUATION_COUNT = 32, 3e-3, 10
CROP_SIZE, TEST_IMAGE_COUNT, DISPLAYED_IMAGE_COUNT = 24, 512, 12
HEADER = ("Data", "Model", "RV layers", "MSE", "Published MSE", "MSE of a sample", "KL", "CPU s")


class Scores(NamedTuple):
    """Means over the test images."""

    mse: float  # Of the noise-free reconstruction.
    sample_mse: float  # Of a decoded sample of the posterior.
    kl_divergence: float


def evaluate_model(model: Vae, images: Floats) -> Scores:
    """Return the scores of `model` on `images`."""
    latents = model.encode(images)
    noise = np.random.default_rng(0).standard_normal(latents.mean.shape)
    sampled = model.decode(latents.mean + tf.sqrt(latents.variance) * noise)
    mse, sample_mse = (np.mean((x - images) ** 2) for x in (model.predict_images(latents), sampled))
    return Scores(float(mse), float(sample_mse), float(np.mean(compute_kl_divergence(latents))))


def iter_training(model: Vae, images: Floats, iteration_count: int) -> Iterator[int]:
    """Train `model`, and yield the number of iterations done EVALUATION_COUNT times."""
    optimizer, rng = tf.keras.optimizers.legacy.Adam(), np.random.default_rng(0)

    @trace_function
    def update_weights(batch: tf.Tensor, seed: tf.Tensor) -> None:
        optimizer.apply_gradients(model.compute_gradients(batch, seed))

    for iteration in range(iteration_count):
        scale = compute_learning_rate_scale(iteration, iteration / iteration_count)
        optimizer.learning_rate = LEARNING_RATE * scale
        batch = images[rng.integers(len(images), size=BATCH_SIZE)]
        update_weights(batch, np.array([0, iteration], np.int32))
        if (iteration + 1) * EVALUATION_COUNT % iteration_count < EVALUATION_COUNT:
            yield iteration + 1


def _render_samples(model: Vae, images: Floats) -> Floats:
    """Return one RGB image with rows of originals, reconstructions and samples of the prior."""
    shape = (2, len(images), model.latent_size)
    prior_samples = np.random.default_rng(0).standard_normal(shape, np.float32)
    rows = images, model.predict_images(model.encode(images)), *map(model.decode, prior_samples)
    mosaic = np.vstack([np.hstack(list(row)) for row in rows])
    return np.broadcast_to(mosaic, (*mosaic.shape[:2], 3))


def _iter_table_rows(
    data_name: str,
    data: tuple[Floats, Floats],
    iteration_count: int,
    latent_size: int,
    output_directory: Path,
) -> Iterator[list[str]]:
    train, test = data[0], data[1][:TEST_IMAGE_COUNT]
    side, channels = train.shape[2:]
    curve_figure, curve_axes = create_figure(2, len(MODELS), (4.5, 3.2))
    sample_figure, sample_axes = create_figure(len(MODELS), 2, (6, 2.5))
    for (index, name), propagate in product(enumerate(MODELS), (False, True)):
        start_time = time.process_time()
        model = MODELS[name](side, channels, propagate, latent_size=latent_size)
        history = {
            iteration: evaluate_model(model, test)
            for iteration in iter_training(model, train, iteration_count)
        }
        title = f"RV-{name}" if propagate else name
        for axes, field in zip(curve_axes[:, index], ("mse", "kl_divergence"), strict=True):
            axes.plot(list(history), [getattr(x, field) for x in history.values()], label=title)
            axes.set(xlabel="iteration", ylabel=f"test {field}", yscale="log")
            axes.legend()
        show_image(
            sample_axes[index, int(propagate)],
            _render_samples(model, test[:DISPLAYED_IMAGE_COUNT]),
            f"{title}: originals, reconstructions, samples",
        )
        scores = history[iteration_count]
        yield [
            data_name,
            name,
            "yes" if propagate else "no",
            f"{scores.mse:.4f}",
            f"{PUBLISHED_MNIST_MSE[name][propagate]:.4f}" if data_name == "MNIST" else "",
            f"{scores.sample_mse:.4f}",
            f"{scores.kl_divergence:.1f}",
            f"{time.process_time() - start_time:.0f}",
        ]
    save_figure(curve_figure, output_directory, f"vaes-{data_name.lower()}-curves.png")
    save_figure(sample_figure, output_directory, f"vaes-{data_name.lower()}-samples.png")


@click.command()
@click.argument("directory", type=DIRECTORY)
@click.argument("images", type=DIRECTORY)
@click.argument("names", nargs=-1, type=click.Choice(DATA_NAMES))
@click.option("--steps", "iteration_count", type=click.IntRange(min=1), default=1000)
@click.option("--latents", "latent_size", type=click.IntRange(min=1), default=16)
@output_directory_option
def main(
    directory: Path,
    images: Path,
    names: tuple[str, ...],
    iteration_count: int,
    latent_size: int,
    output_directory: Path,
) -> None:
    """Train on DIRECTORY/mnist.npz, and on small crops of the directory IMAGES."""
    load_data = partial(datasets.load_image_set, directory=directory, images=images, side=CROP_SIZE)
    tables = (
        _iter_table_rows(name, load_data(name), iteration_count, latent_size, output_directory)
        for name in names or DATA_NAMES
    )
    print_markdown_table(HEADER, chain.from_iterable(tables))


if __name__ == "__main__":
    main()
