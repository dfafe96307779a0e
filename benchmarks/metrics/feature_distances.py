"""DISTS (Ding et al., 2020) and LPIPS-VGG 0.1 (Zhang et al., 2018), on whole images."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from rdcodec.benchmarks.metrics import vgg
from rdcodec.benchmarks.metrics.winograd import TILE_SIZE
from rdcodec.common.arrays import Doubles, Floats, Samples
from rdcodec.common.parallel import count_available_threads
from rdcodec.common.tiling import divide_up
from rdcodec.metrics.perceptual_weights import (
    DISTS_CONSTANT,
    load_dists_weights,
    load_lpips_weights,
)

LPIPS_EPSILON = 1e-10  # Added to the norm of each feature vector.
LPIPS_MIN_SIZE = 16  # Four max poolings leave one pixel.


def _iter_features(
    images: Sequence[Samples], pooling: vgg.WindowOperator
) -> Iterator[tuple[int, Sequence[Floats]]]:
    """Yield a stage index and the same (pixels, channels) of that stage from each image.

    Stage 0 is the image in [0, 1]. The images advance together, so that the reference's features
    are computed once and no feature map is held whole.
    """
    streams = [vgg.FeatureStream(pooling) for _ in images]
    height, width = images[0].shape[:2]
    strip_height = TILE_SIZE * divide_up(vgg.STRIP_PIXELS, TILE_SIZE * width)

    def push_strip(top: int, stream: vgg.FeatureStream, image: Samples) -> list[Floats]:
        rgb = image[top : top + strip_height] / np.float32(255)
        return [rgb.reshape(-1, 3), *stream.push(rgb, top + strip_height >= height)]

    with ThreadPoolExecutor(count_available_threads()) as pool:
        for top in range(0, height, strip_height):
            stages = zip(*pool.map(partial(push_strip, top), streams, images), strict=True)
            yield from ((index, maps) for index, maps in enumerate(stages) if maps[0].size)


def _sum_moments(maps: Sequence[Floats]) -> Doubles:
    """Return (4, images, channels): the sums of 1, x, x**2 and x * the first image's x."""
    # Centering keeps float32 sums accurate where the variance is far below the squared mean.
    centers = [features[::17].mean(0) for features in maps]
    centered = [features - center for features, center in zip(maps, centers, strict=True)]
    total = np.array([np.einsum("pc->c", x) for x in centered], float)
    power = np.array([np.einsum("pc,pc->c", x, x) for x in centered], float)
    product = np.array([np.einsum("pc,pc->c", x, centered[0]) for x in centered], float)
    offset = np.array(centers, float)
    count = np.full_like(total, len(maps[0]))
    power += offset * (2 * total + count * offset)
    product += offset * total[0] + offset[0] * (total + count * offset)
    return np.array([count, total + count * offset, power, product])


def compute_dists(reference: Samples, distorted: Sequence[Samples]) -> list[float]:
    """Return the DISTS of each `distorted` image: 0 for `reference` itself, higher is worse.

    Images are uint8 (rows, columns, 3) of one size, and are not resized.
    """
    alphas, betas = load_dists_weights()
    sums = [np.zeros((4, 1 + len(distorted), len(alpha))) for alpha in alphas]
    for stage, maps in _iter_features([reference, *distorted], vgg.L2_POOLING):
        sums[stage] += _sum_moments(maps)
    distances = np.zeros(len(distorted))
    for stage_sums, alpha, beta in zip(sums, alphas, betas, strict=True):
        mean, power, product = stage_sums[1:] / stage_sums[0]
        variance, covariance = power - mean**2, product - mean * mean[0]
        texture = (2 * mean[0] * mean[1:], mean[0] ** 2 + mean[1:] ** 2)
        structure = (2 * covariance[1:], variance[0] + variance[1:])
        for (numerator, denominator), weights in ((texture, alpha), (structure, beta)):
            distances += (denominator - numerator) / (denominator + DISTS_CONSTANT) @ weights
    return distances.tolist()


def _normalize_features(features: Floats) -> Floats:
    norms = np.sqrt(np.einsum("pc,pc->p", features, features))
    return features / (norms[:, None] + LPIPS_EPSILON)


def compute_lpips(reference: Samples, distorted: Sequence[Samples]) -> list[float]:
    """Return the LPIPS of each `distorted` image, with the arguments of `compute_dists`.

    The result is NaN if a side is under LPIPS_MIN_SIZE pixels.
    """
    if min(reference.shape[:2]) < LPIPS_MIN_SIZE:
        return [np.nan] * len(distorted)
    weights = load_lpips_weights()
    sums, counts = np.zeros((len(weights), len(distorted))), np.zeros((len(weights), 1))
    for stage, maps in _iter_features([reference, *distorted], vgg.MAX_POOLING):
        if stage:
            expected = _normalize_features(maps[0])
            errors = (_normalize_features(features) - expected for features in maps[1:])
            sums[stage - 1] += [np.einsum("pc,pc->c", e, e) @ weights[stage - 1] for e in errors]
            counts[stage - 1] += len(expected)
    return (sums / counts).sum(0).tolist()
