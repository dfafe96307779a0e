"""Distortions between the VGG-16 features of two batches. Each returns shape (batch,)."""

import tensorflow as tf

from rdcodec.metrics.perceptual_weights import (
    DISTS_CONSTANT,
    VGG_INPUT_MEAN,
    VGG_INPUT_STD,
    load_dists_weights,
    load_vgg_stages,
)
from rdcodec.models.losses.distortion import average_pool

# For each VGG stage, half the side of the windows whose statistics are compared, in positions of
# that stage. The windows are 16, 16, 16, 32 and 64 pixels wide.
WASSERSTEIN_STRIDES = (8, 4, 2, 2, 2)

Features = list[tf.Tensor]  # The image in 0..1, then each stage's output; all channels-last.


def _apply_l2_pooling(x: tf.Tensor) -> tf.Tensor:
    """DISTS's anti-aliased pooling. Max pooling would reward patterns aligned with its grid."""
    energy = tf.square(x)
    for axis in (1, 2):
        shape = energy.shape.as_list()
        shape[axis : axis + 1] = shape[axis] // 2, 2
        even, odd = tf.unstack(tf.reshape(energy, shape), axis=axis + 1)
        head, last = tf.split(odd, [-1, 1], axis)
        energy = (tf.concat([tf.zeros_like(last), head], axis) + odd) / 4 + even / 2
    return tf.sqrt(energy + 1e-12)


class FeatureNetwork:
    """VGG-16's frozen convolutions, multiplied in `precision`."""

    def __init__(self, precision: str) -> None:
        self._precision = precision
        self.constants: dict[str, tf.Variable] = {}
        self._stages = [
            [
                (
                    self._add_constant(f"vgg.{stage}.{index}.kernel", layer.kernel, (2, 3, 1, 0)),
                    self._add_constant(f"vgg.{stage}.{index}.bias", layer.bias, (0,)),
                )
                for index, layer in enumerate(layers)
            ]
            for stage, layers in enumerate(load_vgg_stages())
        ]

    def _add_constant(self, name: str, value: tf.Tensor, axes: tuple[int, ...]) -> tf.Variable:
        self.constants[name] = tf.Variable(value.transpose(axes).astype("f2"), trainable=False)
        return self.constants[name]

    def __call__(self, pixels: tf.Tensor) -> Features:
        """`pixels` are (batch, rows, columns, 3) in 0..255, with sides divisible by 32."""
        features = [pixels / 255]
        # The first layer runs in float32: bfloat16 would round away differences of one code value.
        x = (features[0] - VGG_INPUT_MEAN) / VGG_INPUT_STD
        for index, layers in enumerate(self._stages):
            if index:
                x = tf.cast(_apply_l2_pooling(features[-1]), self._precision)
            for kernel, bias in layers:
                x = tf.nn.conv2d(x, tf.cast(kernel, x.dtype), 1, "SAME")
                x = tf.cast(tf.nn.relu(tf.nn.bias_add(x, tf.cast(bias, x.dtype))), self._precision)
            features.append(tf.cast(x, tf.float32))
        return features


def _compute_window_statistics(x: tf.Tensor, stride: int) -> tf.Tensor:
    """Means and standard deviations in windows that overlap by half, joined as channels."""
    mean, power = (
        tf.nn.avg_pool2d(average_pool(y, stride), 2, 1, "VALID") for y in (x, tf.square(x))
    )
    return tf.concat([mean, tf.sqrt(tf.nn.relu(power - tf.square(mean)) + 1e-4)], 3)


def compute_wasserstein_distortion(original: Features, decoded: Features) -> tf.Tensor:
    """Return the Wasserstein distortion (Qiu et al., 2024) between Gaussian fits to each window.

    It is zero for another sample of the same texture. Each window's squared distance is relative
    to the energy of the original's statistics, and the stages count equally.
    """
    terms = []
    for a, b, stride in zip(original[1:], decoded[1:], WASSERSTEIN_STRIDES, strict=True):
        expected, actual = (_compute_window_statistics(x, stride) for x in (a, b))
        energy = tf.reduce_sum(tf.square(expected), 3) + 1e-3
        distances = tf.reduce_sum(tf.square(expected - actual), 3)
        terms.append(tf.reduce_mean(distances / energy, (1, 2)))
    return tf.add_n(terms) / len(terms)


def compute_dists(
    original: Features, decoded: Features, constant: float = DISTS_CONSTANT
) -> tf.Tensor:
    """Return DISTS (Ding et al., 2020). A larger `constant` damps nearly inactive channels."""
    terms = []
    alphas, betas = load_dists_weights()
    for index, (a, b) in enumerate(zip(original, decoded, strict=True)):
        mean_a, mean_b, power_a, power_b, error_power = (
            tf.reduce_mean(x, (1, 2)) for x in (a, b, tf.square(a), tf.square(b), tf.square(a - b))
        )
        mean_energy, mean_error = tf.square(mean_a) + tf.square(mean_b), tf.square(mean_a - mean_b)
        offset = constant if index else DISTS_CONSTANT  # The image's own variance is far smaller.
        texture = mean_error / (mean_energy + offset)
        variance = tf.nn.relu(power_a + power_b - mean_energy)
        structure = (error_power - mean_error) / (variance + offset)
        terms.append(tf.reduce_sum(alphas[index] * texture + betas[index] * structure, 1))
    return tf.add_n(terms)
