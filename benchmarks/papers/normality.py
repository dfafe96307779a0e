"""`python -m rdcodec.benchmarks.papers.normality`: how close to normal the layers' outputs are.

These are Table 1 and Figures 1 and 2 of RV-VAE's supplement, with distances added.
"""

from collections.abc import Iterator
from itertools import combinations_with_replacement
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray
from scipy import stats

from rdcodec.benchmarks.markdown import print_markdown_table
from rdcodec.benchmarks.papers.common import output_directory_option, save_figure
from rdcodec.common.plotting import create_figure
from rdcodec.models import rv
from rdcodec.models.ops.tensorflow_ops import TensorFlowOps

SAMPLE_COUNT = 10_000
OPERANDS = {
    "uniform": stats.uniform(-1, 2),
    "normal": stats.norm(),
    "scalar": stats.rv_discrete(values=([1], [1])),
}
OPERAND_COUNTS = (2, 3, 5, 10)
IMAGE_SHAPE = (4, 4, 1)


class SampledVariable(NamedTuple):
    """Samples of a scalar random variable, with its propagated moments."""

    samples: NDArray[Any]
    mean: float
    variance: float

    def compute_ks_distance(self) -> float:
        """Return the Kolmogorov-Smirnov distance from the normal with the propagated moments."""
        if self.variance < 1e-12:
            return float(np.mean(np.abs(self.samples - self.mean) > 1e-5))
        normal = stats.norm(self.mean, np.sqrt(self.variance))
        return float(stats.kstest(self.samples, normal.cdf).statistic)

    def plot_histogram(self, axes: Any, title: str) -> None:
        """Draw the histogram and the normal density on `axes`."""
        edges = axes.hist(self.samples, 50, density=True, alpha=0.6)[1]
        if self.variance:
            axes.plot(edges, stats.norm(self.mean, np.sqrt(self.variance)).pdf(edges))
        axes.set(title=title, yticks=[])


def _split_elements(moments: rv.Moments, samples: tf.Tensor) -> list[SampledVariable]:
    columns = np.reshape(samples, (SAMPLE_COUNT, -1)).T
    return list(map(SampledVariable, columns, np.ravel(moments.mean), np.ravel(moments.variance)))


def _iter_sum_rows(output_directory: Path) -> Iterator[list[str]]:
    """Yield the distances of sums whose operands alternate between two distributions."""
    pairs, rng = list(combinations_with_replacement(OPERANDS, 2)), np.random.default_rng(0)
    figure, axes_grid = create_figure(len(pairs), len(OPERAND_COUNTS), (3, 1.8))
    for axes_row, pair in zip(axes_grid, pairs, strict=True):
        cells = [" + ".join(pair)]
        for axes, count in zip(axes_row, OPERAND_COUNTS, strict=True):
            terms = [OPERANDS[pair[index % 2]] for index in range(count)]
            total = SampledVariable(
                np.sum([term.rvs(size=SAMPLE_COUNT, random_state=rng) for term in terms], 0),
                sum(term.mean() for term in terms),
                sum(term.var() for term in terms),
            )
            total.plot_histogram(axes, f"{cells[0]}, n = {count}")
            cells.append(f"{total.compute_ks_distance():.3f}")
        yield cells
    save_figure(figure, output_directory, "normality-sums.png")


def _iter_layer_rows(output_directory: Path) -> Iterator[list[str]]:
    """Yield each layer's largest distance, for pixels that are uniform on (0, 1)."""
    tf.keras.utils.set_random_seed(0)
    pixels = np.random.default_rng(0).random((SAMPLE_COUNT, *IMAGE_SHAPE), np.float32)
    uniform = rv.Moments(tf.fill((1, *IMAGE_SHAPE), 0.5), tf.fill((1, *IMAGE_SHAPE), 1 / 12))
    convolution, transposed = rv.Conv2D(1, 3, padding="valid"), rv.Conv2DTranspose(1, 3)
    moments, samples = convolution(uniform), convolution.plain(pixels)
    figure, (axes_row,) = create_figure(1, 4, (3.2, 2.6))
    for index, element in enumerate(_split_elements(moments, samples)):
        element.plot_histogram(axes_row[index], f"output pixel {index}")
    save_figure(figure, output_directory, "normality-convolution.png")

    center, gdn, dense = tf.reduce_mean(moments.mean), rv.GDN(), rv.Dense(1)
    centered, centered_samples = moments._replace(mean=moments.mean - center), samples - center
    outputs = {
        "Dense": (dense(rv.Reshape((-1,))(uniform)), dense.plain(pixels.reshape(SAMPLE_COUNT, -1))),
        "Convolution": (moments, samples),
        "Transposed convolution": (transposed(uniform), transposed.plain(pixels)),
        "Average pooling": (
            rv.AveragePooling2D()(uniform),
            tf.nn.avg_pool2d(pixels, 2, 2, "VALID"),
        ),
        "Max pooling": (rv.MaxPooling2D()(uniform), tf.nn.max_pool2d(pixels, 2, 2, "VALID")),
        "Convolution, ReLU": (rv.ReLU()(centered), tf.nn.relu(centered_samples)),
        "Convolution, leaky ReLU": (rv.LeakyReLU()(centered), tf.nn.leaky_relu(centered_samples)),
        "Convolution, sigmoid": (rv.Sigmoid()(centered), tf.sigmoid(centered_samples)),
        "Convolution, tanh": (rv.Tanh()(centered), tf.tanh(centered_samples)),
        "Convolution, GDN": (gdn(centered), gdn.plain(TensorFlowOps(), centered_samples)),
    }
    for name, output in outputs.items():
        distance = max(element.compute_ks_distance() for element in _split_elements(*output))
        yield [name, f"{distance:.3f}"]


@click.command()
@output_directory_option
def main(output_directory: Path) -> None:
    """Print the distance of samples from the normal that the propagated moments describe."""
    header = ("Operands", *(f"n = {count}" for count in OPERAND_COUNTS))
    print_markdown_table(header, _iter_sum_rows(output_directory))
    click.echo()
    print_markdown_table(("Layers", "Largest distance"), _iter_layer_rows(output_directory))


if __name__ == "__main__":
    main()
