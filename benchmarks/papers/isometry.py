"""`python -m rdcodec.benchmarks.papers.isometry`: RaDOGAGA's autoencoder against two baselines."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path

import click
import numpy as np
import tensorflow as tf

from rdcodec.benchmarks.markdown import print_markdown_table
from rdcodec.benchmarks.papers import datasets
from rdcodec.benchmarks.papers.common import DIRECTORY, output_directory_option, save_figure
from rdcodec.common.arrays import Floats, Reals
from rdcodec.common.plotting import create_figure
from rdcodec.inspection import figures, isometry
from rdcodec.inspection.forms import BilinearForm, build_cross_entropy_form, compute_inner_product
from rdcodec.metrics.scores import mse_to_psnr
from rdcodec.models.embedding.autoencoder import (
    Activation,
    Autoencoder,
    Distortion,
    Perceptron,
    compute_cross_entropy,
    compute_isometric_gain,
    compute_squared_error,
)
from rdcodec.models.embedding.fitting import Fitter, Loss
from rdcodec.models.embedding.priors import FactorizedPrior, MixtureEstimator
from rdcodec.models.losses.objectives import add_noise, compute_radogaga_loss
from rdcodec.models.network.parameters import ParameterStore
from rdcodec.models.ops.moments import Moments
from rdcodec.models.ops.tracing import trace_function
from rdcodec.models.vae import compute_kl_divergence

BATCH_SIZE, LEARNING_RATE, CROP_SIZE = 256, 3e-3, 8
TANGENT_PAIR_COUNT, JACOBIAN_COUNT = 500, 40
HEADER = ("Data", "Method", "PSNR", "Decoder r", "Encoder r", "Spread of the Jacobian's norms")

EnergyFunction = Callable[[tf.Tensor], tf.Tensor]


@dataclass(frozen=True)
class Task:
    """The network, distortion and loss weights for one data set."""

    layer_sizes: tuple[int, ...]
    create_prior: Callable[[ParameterStore, int], EnergyFunction]
    output_activation: Activation
    distortion: Distortion
    build_form: Callable[[Reals], BilinearForm]  # The distortion's local bilinear form.
    lambdas: tuple[float, float]  # RaDOGAGA's, for a rate in nats.
    vae_lambdas: tuple[float, float]


def _create_factorized_prior(parameters: ParameterStore, latent_size: int) -> EnergyFunction:
    return FactorizedPrior(parameters, latent_size).compute_energy


def _create_mixture_prior(parameters: ParameterStore, latent_size: int) -> EnergyFunction:
    """A crop's latents are all large or all small, which a factorized prior cannot express."""
    estimator = MixtureEstimator(
        parameters, latent_size, component_count=8, dropout_rate=0.0, inverse_temperature=10.0
    )
    return lambda points: estimator.estimate_mixture(points).compute_energy(points)


def _build_radogaga(
    task: Task, parameters: ParameterStore, model: Autoencoder
) -> tuple[Autoencoder, Loss]:
    model = replace(model, latent_gain=compute_isometric_gain(task.lambdas[1]))
    compute_energy = task.create_prior(parameters, task.layer_sizes[-1])

    def compute_loss(rows: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        def compute_rate(latents: tf.Tensor, _: tf.Tensor) -> tf.Tensor:
            return compute_energy(*add_noise([latents], seed))

        return model.compute_radogaga_loss(
            rows, seed, compute_rate, task.lambdas, distortion=task.distortion
        )

    return model, compute_loss


def _build_beta_vae(
    task: Task, parameters: ParameterStore, model: Autoencoder
) -> tuple[Autoencoder, Loss]:
    """The paper's Eq. 72: the same terms, with a fixed prior and learned noise."""
    hidden_size, latent_size = task.layer_sizes[-2:]
    noise_network = Perceptron.create(parameters, "noise", (latent_size, hidden_size, latent_size))

    def compute_loss(rows: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        means = model.encode(rows)
        variances = tf.exp(noise_network(means) - 2)
        noise = tf.sqrt(variances) * tf.random.stateless_normal(means.shape, seed)
        clean, noisy = model.decode(means), model.decode(means + noise)
        errors = task.distortion(rows, clean), task.distortion(clean, noisy)
        divergence = compute_kl_divergence(Moments(means, variances))
        return compute_radogaga_loss(divergence, *errors, *task.vae_lambdas)

    return model, compute_loss


def _build_plain_autoencoder(
    task: Task, _: ParameterStore, model: Autoencoder
) -> tuple[Autoencoder, Loss]:
    return model, lambda rows, _: task.distortion(rows, model.decode(model.encode(rows)))


METHODS = {
    "RaDOGAGA": _build_radogaga,
    "beta-VAE": _build_beta_vae,
    "Reconstruction alone": _build_plain_autoencoder,
}
TASKS = {
    # The paper's lambdas of 0.01 are for a rate in bits per pixel.
    "MNIST": Task(
        (784, 256, 256, 32),
        _create_factorized_prior,
        tf.sigmoid,
        compute_cross_entropy,
        build_cross_entropy_form,
        (0.01 * 784 * np.log(2),) * 2,
        (10.0, 1.0),
    ),
    # Eight latents leave a large reconstruction error, which dominates with a larger lambda1.
    "Crops": Task(
        (3 * CROP_SIZE**2, 64, 64, 8),
        _create_mixture_prior,
        tf.identity,
        compute_squared_error,
        lambda _: compute_inner_product,
        (120.0, 384.0),
        (120.0, 12.0),
    ),
}


def _wrap_batch_function(function: Callable[[tf.Tensor], tf.Tensor]) -> isometry.Map:
    """Return `function` for a single NumPy row."""
    graph = trace_function(function)
    return lambda row: graph(row[None].astype(np.float32))[0].numpy()


def _measure_model(
    task: Task, model: Autoencoder, test_rows: Floats
) -> tuple[dict[str, isometry.InnerProducts], float]:
    """Return the inner products by side, and the relative range of the Jacobian's column norms."""
    encode, decode = _wrap_batch_function(model.encode), _wrap_batch_function(model.decode)
    rng, is_active = np.random.default_rng(0), np.ones(task.layer_sizes[-1], bool)
    points = list(map(encode, test_rows[:TANGENT_PAIR_COUNT]))
    probes = [
        isometry.Probe(point, x, task.build_form(x), isometry.sample_tangent_pair(is_active, rng))
        for point, x in zip(points, map(decode, points), strict=True)
    ]
    squared_norms = [
        [
            probe.form(*[isometry.compute_differential(decode, probe.point, axis)] * 2)
            for probe in probes[:JACOBIAN_COUNT]
        ]
        for axis in isometry.TANGENT_NORM * np.eye(len(is_active))
    ]
    spread = isometry.compute_relative_range(np.mean(squared_norms, 1) ** 0.5)
    return isometry.measure_isometry(encode, decode, probes), spread


def _iter_table_rows(
    name: str, data: tuple[Floats, Floats], iteration_count: int, seed: int, output_directory: Path
) -> Iterator[list[str]]:
    task, (train, test) = TASKS[name], (images.reshape(len(images), -1) for images in data)
    figure, axes_grid = create_figure(2, len(METHODS), (5.5, 4.5))
    for axes_column, (method, build_model) in zip(axes_grid.T, METHODS.items(), strict=True):
        parameters = ParameterStore(seed)
        model = Autoencoder.create(
            parameters, task.layer_sizes, tf.nn.softplus, task.output_activation
        )
        model, loss = build_model(task, parameters, model)
        Fitter(parameters, loss).fit(train, iteration_count, BATCH_SIZE, LEARNING_RATE, seed)
        mse = np.mean(np.square(255 * (model.decode(model.encode(test)) - test)))
        products_by_side, spread = _measure_model(task, model, test)
        for axes, (side, products) in zip(axes_column, products_by_side.items(), strict=True):
            figures.plot_inner_products(axes, products, f"{method}, {side}")
        correlations = (f"{products.correlation:.3f}" for products in products_by_side.values())
        yield [name, method, f"{mse_to_psnr(float(mse)):.1f}", *correlations, f"{spread:.0%}"]
    save_figure(figure, output_directory, f"isometry-{name.lower()}.png")


@click.command()
@click.argument("directory", type=DIRECTORY)
@click.argument("images", type=DIRECTORY)
@click.argument("names", nargs=-1, type=click.Choice(list(TASKS)))
@click.option("--steps", "iteration_count", type=click.IntRange(min=1), default=2000)
@click.option("--seed", type=click.IntRange(min=0), default=1)
@output_directory_option
def main(
    directory: Path,
    images: Path,
    names: tuple[str, ...],
    iteration_count: int,
    seed: int,
    output_directory: Path,
) -> None:
    """Train on DIRECTORY/mnist.npz with cross-entropy, and on crops of IMAGES with MSE."""
    load_data = partial(datasets.load_image_set, directory=directory, images=images, side=CROP_SIZE)
    tables = (
        _iter_table_rows(name, load_data(name), iteration_count, seed, output_directory)
        for name in names or TASKS
    )
    print_markdown_table(HEADER, chain.from_iterable(tables))


if __name__ == "__main__":
    main()
