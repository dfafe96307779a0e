"""The simulated 8-bit arithmetic against integer arithmetic."""

import numpy as np
import pytest
import tensorflow as tf
from scipy import signal

from rdcodec.models.ops.protocol import SIGNED, UNSIGNED
from rdcodec.models.ops.tensorflow_ops import TensorFlowOps, quantize_kernel


def test_each_channel_gets_the_finest_power_of_two_that_fits():
    kernel = np.array([[1.0, 1.01, -0.3, 0.0], [0.25, 0.5, 0.1, 1e-5]], np.float32)
    integers, scales = quantize_kernel(kernel[None, None])
    assert scales.numpy().tolist() == [2**-6, 2**-5, 2**-7, 2**-10]
    assert integers[0, 0].numpy().tolist() == [[64, 32, -38, 0], [16, 16, 13, 0]]


@pytest.mark.parametrize("output", [SIGNED, UNSIGNED])
def test_convolution_rounds_and_saturates_the_integer_sum(output):
    rng = np.random.default_rng(0)
    codes, weights = rng.integers(0, 256, (8, 8, 4)), rng.integers(-64, 65, (3, 3, 4))
    weights[0, 0, 0] = 64
    sums = signal.correlate(np.pad(codes, [(1, 1), (1, 1), (0, 0)]), weights, "valid", "direct")
    expected = np.rint(sums * UNSIGNED.scale / 128 / output.scale) + output.zero_point
    x, kernel = np.float32(codes[None] * UNSIGNED.scale), np.float32(weights[..., None] / 128)
    actual = TensorFlowOps().conv_int8(tf.constant(x), tf.constant(kernel), tf.zeros(1), output)
    assert np.array_equal(actual[0] / output.scale + output.zero_point, expected.clip(0, 255))


def test_rounding_passes_the_gradient_except_where_it_saturates():
    x = tf.constant([-9.0, 0.3, 7.0, 9.0])
    with tf.GradientTape() as tape:
        tape.watch(x)
        rounded = TensorFlowOps().quantize(x, SIGNED)
    assert tape.gradient(rounded, x).numpy().tolist() == [0, 1, 1, 0]
