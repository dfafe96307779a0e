"""Keras layers that propagate a mean and a variance instead of a sample.

The method is RV-VAE's (Nicodemou, Oikonomidis and Argyros). Elements are assumed independent, and
Gaussian at a nonlinear layer; both are approximations after a layer has mixed them.

A layer takes `Moments`, a (mean, variance) pair, or a plain tensor, which has variance 0. It
returns `Moments`. Images are (batch, rows, columns, channels). Import this module before
`keras.models.load_model`, to register the layers.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
import tensorflow as tf

from rdcodec.models.network.layers import Gdn
from rdcodec.models.network.parameters import ParameterStore
from rdcodec.models.ops.moments import Moments as Moments
from rdcodec.models.ops.moments import (
    compute_deviation,
    propagate_gdn,
    propagate_leaky_relu,
    propagate_maximum,
)
from rdcodec.models.ops.tensorflow_ops import TensorFlowOps

QUADRATURE_POINT_COUNT = 32
DEFAULT_LEAKY_SLOPE = 0.2
# The activations that `activation=` accepts: closed forms by negative slope, and smooth functions.
NEGATIVE_SLOPES = {"relu": 0.0, "leaky_relu": DEFAULT_LEAKY_SLOPE}
SMOOTH_ACTIVATIONS = ("sigmoid", "tanh", "softplus", "softsign", "elu", "gelu", "swish")

ActivationArgument = str | Callable[..., Any] | None

_KerasLayer: Any = tf.keras.layers.Layer
_OPS = TensorFlowOps()
_register_layer = tf.keras.utils.register_keras_serializable("rdcodec.rv")


def propagate_smooth_function(function: Callable[[tf.Tensor], tf.Tensor], x: Moments) -> Moments:
    """Return the moments of the elementwise `function` of `x`, by Gauss-Hermite quadrature."""
    points, weights = np.polynomial.hermite_e.hermegauss(QUADRATURE_POINT_COUNT)
    weights /= weights.sum()
    values = function(x.mean[..., None] + compute_deviation(x)[..., None] * points)
    mean = tf.reduce_sum(values * weights, -1)
    return Moments(mean, tf.reduce_sum(tf.square(values - mean[..., None]) * weights, -1))


def _to_moments(inputs: Any) -> Moments:
    # Keras restores a named tuple from a saved model as a list.
    if isinstance(inputs, list | tuple):
        return Moments(*inputs)
    return Moments(tf.convert_to_tensor(inputs), tf.zeros_like(inputs))


def _get_mean_shape(input_shape: Any) -> tf.TensorShape:
    is_pair = isinstance(input_shape[0], list | tuple | tf.TensorShape)
    return tf.TensorShape(input_shape[0] if is_pair else input_shape)


def _get_activation_name(activation: ActivationArgument) -> str:
    name = getattr(activation, "__name__", activation) or "linear"
    supported = ("linear", *NEGATIVE_SLOPES, *SMOOTH_ACTIVATIONS)
    if name not in supported:
        raise ValueError(f"activation must be one of {', '.join(supported)}, got {activation!r}")
    return str(name)


def _propagate_activation(name: str, x: Moments) -> Moments:
    if name in NEGATIVE_SLOPES:
        return propagate_leaky_relu(_OPS, x, NEGATIVE_SLOPES[name])
    return x if name == "linear" else propagate_smooth_function(tf.keras.activations.get(name), x)


class _MomentLayer(_KerasLayer):
    """Converts the input to `Moments`, and saves the constructor's `arguments` in the config."""

    def __init__(self, arguments: dict[str, Any] | None = None, **layer_options: Any) -> None:
        super().__init__(**layer_options)
        self._argument_names = tuple(arguments or ())
        for name, value in (arguments or {}).items():
            setattr(self, name, value)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {name: getattr(self, name) for name in self._argument_names}

    def call(self, inputs: Any) -> Moments:
        return self.propagate_moments(_to_moments(inputs))

    def propagate_moments(self, x: Moments) -> Moments:
        """Return the moments of the layer's output."""
        raise NotImplementedError


class _LinearLayer(_MomentLayer):
    """`plain` is the ordinary Keras layer, without the activation. It maps the mean."""

    def __init__(
        self, plain: Any, activation: ActivationArgument, arguments: dict[str, Any], **options: Any
    ) -> None:
        super().__init__(arguments | {"activation": _get_activation_name(activation)}, **options)
        self.plain = plain

    def build(self, input_shape: Any) -> None:
        self.plain.build(_get_mean_shape(input_shape))

    def propagate_moments(self, x: Moments) -> Moments:
        mean = self.plain(x.mean)
        variance = self._apply_kernel(x.variance, tf.square(self.plain.kernel), tf.shape(mean))
        return _propagate_activation(self.activation, Moments(mean, variance))

    def _apply_kernel(self, x: tf.Tensor, kernel: tf.Tensor, output_shape: tf.Tensor) -> tf.Tensor:
        raise NotImplementedError


@_register_layer
class Dense(_LinearLayer):
    """A fully connected layer with `units` outputs."""

    def __init__(self, units: int, activation: ActivationArgument = None, **options: Any) -> None:
        super().__init__(tf.keras.layers.Dense(units), activation, {"units": units}, **options)

    def _apply_kernel(self, x: tf.Tensor, kernel: tf.Tensor, output_shape: tf.Tensor) -> tf.Tensor:
        return tf.tensordot(x, kernel, 1)


@_register_layer
class Conv2D(_LinearLayer):
    """A convolution with `filters` output channels and a kernel of side `size`."""

    _plain_class = tf.keras.layers.Conv2D

    def __init__(
        self,
        filters: int,
        size: int,
        strides: int = 1,
        padding: str = "same",
        activation: ActivationArgument = None,
        **options: Any,
    ) -> None:
        arguments = {"filters": filters, "size": size, "strides": strides, "padding": padding}
        super().__init__(self._plain_class(*arguments.values()), activation, arguments, **options)

    def _apply_kernel(self, x: tf.Tensor, kernel: tf.Tensor, output_shape: tf.Tensor) -> tf.Tensor:
        return self.plain.convolution_op(x, kernel)


@_register_layer
class Conv2DTranspose(Conv2D):
    """A transposed convolution, with the arguments of `Conv2D`."""

    _plain_class = tf.keras.layers.Conv2DTranspose

    def _apply_kernel(self, x: tf.Tensor, kernel: tf.Tensor, output_shape: tf.Tensor) -> tf.Tensor:
        strides, padding = self.plain.strides, self.plain.padding.upper()
        return tf.nn.conv2d_transpose(x, kernel, output_shape, strides, padding)


@_register_layer
class LeakyReLU(_MomentLayer):
    """max(x, 0) + `slope` * min(x, 0)."""

    def __init__(self, slope: float = DEFAULT_LEAKY_SLOPE, **options: Any) -> None:
        super().__init__({"slope": slope}, **options)

    def propagate_moments(self, x: Moments) -> Moments:
        return propagate_leaky_relu(_OPS, x, self.slope)


@_register_layer
class ReLU(_MomentLayer):
    """max(x, 0)."""

    def propagate_moments(self, x: Moments) -> Moments:
        return _propagate_activation("relu", x)


@_register_layer
class Sigmoid(_MomentLayer):
    """The logistic function."""

    def propagate_moments(self, x: Moments) -> Moments:
        return _propagate_activation("sigmoid", x)


@_register_layer
class Tanh(_MomentLayer):
    """The hyperbolic tangent."""

    def propagate_moments(self, x: Moments) -> Moments:
        return _propagate_activation("tanh", x)


@_register_layer
class Add(_MomentLayer):
    """The sum of a list of independent inputs."""

    def call(self, inputs: Sequence[Any]) -> Moments:
        return Moments(*map(tf.add_n, zip(*map(_to_moments, inputs), strict=True)))


@_register_layer
class Reshape(_MomentLayer):
    """Reshapes each example to `target_shape`, which may contain one -1."""

    def __init__(self, target_shape: Sequence[int], **options: Any) -> None:
        super().__init__({"target_shape": tuple(target_shape)}, **options)
        self.plain = tf.keras.layers.Reshape(target_shape)

    def propagate_moments(self, x: Moments) -> Moments:
        return Moments(*map(self.plain, x))


class _ResamplingLayer(_MomentLayer):
    def __init__(self, size: int = 2, **options: Any) -> None:
        super().__init__({"size": size}, **options)


@_register_layer
class AveragePooling2D(_ResamplingLayer):
    """The mean of each window of side `size`."""

    def propagate_moments(self, x: Moments) -> Moments:
        mean, variance = (tf.nn.avg_pool2d(part, self.size, self.size, "VALID") for part in x)
        return Moments(mean, variance / self.size**2)


@_register_layer
class MaxPooling2D(_ResamplingLayer):
    """The maximum of each window of side `size`. Each pairwise maximum is assumed Gaussian."""

    def propagate_moments(self, x: Moments) -> Moments:
        size = self.size
        slices = [slice(offset, offset + 1 - size or None, size) for offset in range(size)]
        phases = (
            Moments(*(part[:, rows, columns] for part in x))
            for rows in slices
            for columns in slices
        )
        return reduce(partial(propagate_maximum, _OPS), phases)


@_register_layer
class UpSampling2D(_ResamplingLayer):
    """Repeats each row and column `size` times."""

    def propagate_moments(self, x: Moments) -> Moments:
        return Moments(*(tf.repeat(tf.repeat(part, self.size, 1), self.size, 2) for part in x))


@_register_layer
class BatchNormalization(_MomentLayer):
    """A channel's batch variance is the variance of the means plus the mean of the variances."""

    def __init__(self, momentum: float = 0.99, epsilon: float = 1e-3, **options: Any) -> None:
        super().__init__({"momentum": momentum, "epsilon": epsilon}, **options)

    def build(self, input_shape: Any) -> None:
        add_vector = partial(self.add_weight, shape=_get_mean_shape(input_shape)[-1:])
        self.gamma = add_vector("gamma", initializer="ones")
        self.beta = add_vector("beta", initializer="zeros")
        self.moving_mean = add_vector("moving_mean", initializer="zeros", trainable=False)
        self.moving_variance = add_vector("moving_variance", initializer="ones", trainable=False)

    def call(self, inputs: Any, training: bool = False) -> Moments:
        x, mean, variance = _to_moments(inputs), self.moving_mean, self.moving_variance
        if training and self.trainable:
            axes = list(range(len(x.mean.shape) - 1))
            mean, variance = tf.nn.moments(x.mean, axes)
            variance += tf.reduce_mean(x.variance, axes)
            for average, value in ((self.moving_mean, mean), (self.moving_variance, variance)):
                average.assign_add((1 - self.momentum) * (value - average))
        gain = self.gamma * tf.math.rsqrt(variance + self.epsilon)
        return Moments((x.mean - mean) * gain + self.beta, x.variance * gain**2)


@_register_layer
class GDN(_MomentLayer):
    """Generalized divisive normalization: x / (beta + |x| @ gamma)."""

    def build(self, input_shape: Any) -> None:
        self.plain = Gdn(ParameterStore(seed=0), self.name, _get_mean_shape(input_shape)[-1])
        # Keras trains and saves the variables that are attributes of the layer.
        self.beta_root, self.gamma_root = self.plain.beta_root, self.plain.gamma_root

    def propagate_moments(self, x: Moments) -> Moments:
        return propagate_gdn(_OPS, x, self.plain.beta, self.plain.gamma)
