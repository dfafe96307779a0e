"""Fully connected autoencoders and their losses.

Batches have shape (rows, features). A loss has one value per row, and rates are in nats.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
import tensorflow as tf

from rdcodec.models.losses.objectives import NOISE_VARIANCE, add_noise, compute_radogaga_loss
from rdcodec.models.network.layers import Conv
from rdcodec.models.network.parameters import ParameterStore

Activation = Callable[[tf.Tensor], tf.Tensor]
Distortion = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]
RateFunction = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]  # (latents, reconstruction) -> nats

MIN_PROBABILITY = 1e-6


def compute_squared_error(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    """Return the squared Euclidean distance between corresponding rows."""
    return tf.reduce_sum(tf.square(a - b), 1)


def compute_cross_entropy(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    """Return the binary cross-entropy minus the entropy of `a`, which is 0 if `a` equals `b`."""
    a, b = (MIN_PROBABILITY + (1 - 2 * MIN_PROBABILITY) * x for x in (a, b))
    return tf.reduce_sum(a * tf.math.log(a / b) + (1 - a) * tf.math.log((1 - a) / (1 - b)), 1)


def compute_isometric_gain(lambda2: float) -> float:
    """Return the ratio of latent distances to data distances at the objective's optimum."""
    return (2 * lambda2 * NOISE_VARIANCE) ** 0.5


@dataclass(frozen=True)
class Perceptron:
    """Dense layers, with `activation` between them and none after the last."""

    layers: Sequence[tuple[Any, Any]]  # (kernel, bias), with a kernel of (1, 1, inputs, outputs).
    activation: Activation

    @classmethod
    def create(
        cls,
        parameters: ParameterStore,
        name: str,
        layer_sizes: Sequence[int],
        activation: Activation = tf.tanh,
    ) -> Self:
        """Add the variables to `parameters`. `layer_sizes` starts with the input size."""
        sizes = enumerate(pairwise(layer_sizes))
        layers = [Conv(parameters, f"{name}.{index}", *pair) for index, pair in sizes]
        return cls([(layer.kernel, layer.bias) for layer in layers], activation)

    def freeze_weights(self) -> Self:
        """Return a copy that has the current weights as float64 arrays."""
        layers = [(np.array(kernel, float), np.array(bias, float)) for kernel, bias in self.layers]
        return replace(self, layers=layers)

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        for index, (kernel, bias) in enumerate(self.layers):
            matrix = tf.reshape(kernel, kernel.shape[2:])
            x = tf.matmul(self.activation(x) if index else x, matrix) + bias
        return x


@dataclass(frozen=True)
class Autoencoder:
    """The encoder's output is multiplied by `latent_gain`, and the decoder's input divided by it.

    With `compute_isometric_gain`, the latents start at the scale that the objective requires.
    """

    encoder: Perceptron
    decoder: Perceptron
    output_activation: Activation
    latent_gain: float

    @classmethod
    def create(
        cls,
        parameters: ParameterStore,
        layer_sizes: Sequence[int],
        activation: Activation = tf.tanh,
        output_activation: Activation = tf.identity,
        latent_gain: float = 1.0,
    ) -> Self:
        """`layer_sizes` runs from the data to the latents. The decoder has them in reverse."""
        encoder = Perceptron.create(parameters, "encoder", layer_sizes, activation)
        decoder = Perceptron.create(parameters, "decoder", layer_sizes[::-1], activation)
        return cls(encoder, decoder, output_activation, latent_gain)

    def freeze_weights(self) -> Self:
        """Return a copy that has the current weights as float64 arrays."""
        return replace(
            self, encoder=self.encoder.freeze_weights(), decoder=self.decoder.freeze_weights()
        )

    def encode(self, rows: tf.Tensor) -> tf.Tensor:
        """Return the (rows, latent size) latents of `rows`, which is (rows, features)."""
        return self.latent_gain * self.encoder(rows)

    def decode(self, latents: tf.Tensor) -> tf.Tensor:
        """Return the (rows, features) reconstruction of `latents`."""
        return self.output_activation(self.decoder(latents / self.latent_gain))

    def compute_radogaga_loss(
        self,
        rows: tf.Tensor,
        seed: tf.Tensor,
        compute_rate: RateFunction,
        lambdas: tuple[float, float],
        log_floor: float | None = None,
        distortion: Distortion = compute_squared_error,
    ) -> tf.Tensor:
        """Return the objective of each row, with uniform latent noise that `seed` determines."""
        latents = self.encode(rows)
        clean, noisy = self.decode(latents), self.decode(*add_noise([latents], seed))
        errors = distortion(rows, clean), distortion(clean, noisy)
        return compute_radogaga_loss(compute_rate(latents, clean), *errors, *lambdas, log_floor)
