"""Linear heads that estimate a downscaled image from the synthesis trunk of the coarse levels."""

import math
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from rdcodec.common.arrays import Doubles
from rdcodec.models.network.architecture import PHASE_COUNT, Architecture
from rdcodec.models.network.transforms import Synthesis
from rdcodec.models.ops.protocol import SynthesisOps, Tensor

# By downscale factor, how many residual blocks of the last decoded level run before the head. At
# 1/8 they would add half to the time, for 2 to 4 dB.
BLOCK_COUNTS = {4: None, 8: 0}
KERNEL_SIZE = 3
HEAD_STRIDE = 2  # A head outputs a square of this many preview pixels a side at each position.
HEAD_CHANNELS = 3 * HEAD_STRIDE**2
RIDGE = 1e-6  # Relative to each feature's energy. It bounds the error from float16 weights.


def get_preview_levels(architecture: Architecture) -> dict[int, int]:
    """Return the index of the level at each preview's resolution, by downscale factor."""
    strides = [level.stride for level in architecture.levels]
    levels = {math.prod(strides[:n]): n - 1 for n, x in enumerate(strides) if x == HEAD_STRIDE}
    return {factor: levels[factor] for factor in BLOCK_COUNTS if factor in levels}


def count_preview_slices(architecture: Architecture, level_index: int) -> int:
    """Return the number of slices that are coded before those of the level `level_index`."""
    return 1 + PHASE_COUNT * sum(len(x.groups) for x in architecture.levels[level_index + 1 :])


def compute_preview_features(
    ops: SynthesisOps,
    synthesis: Synthesis,
    factor: int,
    coarse_latents: Sequence[Tensor],
    rate_condition: Tensor,
) -> Tensor:
    """Return a head's padded input: the trunk at the level of the first of `coarse_latents`."""
    level = synthesis.levels[-len(coarse_latents)]
    trunk = synthesis.compute_trunk(ops, coarse_latents[1:], rate_condition)
    trunk = level.add_latents(ops, trunk, coarse_latents[0], rate_condition)
    for block in level.blocks[: BLOCK_COUNTS[factor]]:
        trunk = block(ops, trunk)
    return ops.pad_symmetric(trunk, KERNEL_SIZE // 2, level.upsampling.parities)


def compute_normal_equations(
    features: tf.Tensor, rate_condition: tf.Tensor, images: tf.Tensor, steps: tf.Tensor
) -> tf.Tensor:
    """Return the Gram matrix of a head's inputs, with their cross-correlation to its targets.

    The inputs are the patches of `features`, the rate condition and 1. The targets are the
    box-filtered normalized `images`. Both are scaled by `steps`, to measure errors in code values.
    """
    window = [1, KERNEL_SIZE, KERNEL_SIZE, 1]
    patches = tf.image.extract_patches(features, window, [1] * 4, [1] * 4, "VALID")
    factor = images.shape[1] // patches.shape[1] // HEAD_STRIDE
    targets = tf.nn.space_to_depth(tf.nn.avg_pool2d(images, factor, factor, "VALID"), HEAD_STRIDE)
    ones = tf.ones_like(patches[..., :1])
    rows = (
        tf.concat([patches, ones * rate_condition, ones, targets], 3) * steps[:, None, None, None]
    )
    rows = tf.cast(tf.reshape(rows, (-1, rows.shape[3])), tf.float64)
    return tf.matmul(rows[:, :-HEAD_CHANNELS], rows, transpose_a=True)


def solve_preview_head(factor: int, equations: Doubles) -> dict[str, Doubles]:
    """Return the head's weights by stored name, from a sum of `compute_normal_equations`."""
    gram, cross_correlation = equations[:, :-HEAD_CHANNELS], equations[:, -HEAD_CHANNELS:]
    regularizer = np.diag(RIDGE * gram.diagonal() + 1e-9 * gram[-1, -1] + 1e-9)
    solution = np.linalg.solve(gram + regularizer, cross_correlation)
    return {
        f"preview{factor}.kernel": solution[:-2].reshape(
            KERNEL_SIZE, KERNEL_SIZE, -1, HEAD_CHANNELS
        ),
        f"preview{factor}.rate_kernel": solution[-2].reshape(1, 1, 1, HEAD_CHANNELS),
        f"preview{factor}.bias": solution[-1],
    }
