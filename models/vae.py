"""Three variational autoencoders for small images, each with or without RV layers.

Without RV layers the decoder receives a sample of the latents. With them it receives their mean
and variance, and the loss is on the output's mean and squared variance, as in RV-VAE's code.
Images are (batch, side, side, channels) in 0..1, with a side divisible by 4.
"""

from typing import Any

import numpy as np
import tensorflow as tf

from rdcodec.models import rv
from rdcodec.models.ops.moments import Moments

HIDDEN_CHANNELS = (16, 32)
ERROR_WEIGHT = 10.0  # Of the summed squared error: a likelihood with a standard deviation of 0.22.
VARIANCE_WEIGHT = 50.0


def _sample_normal(shape: tf.TensorShape, seed: tf.Tensor, stream: int) -> tf.Tensor:
    return tf.random.stateless_normal(shape, tf.add(seed, [stream << 16, 0]))


def _sample_posterior(latents: Moments, seed: tf.Tensor, stream: int = 0) -> tf.Tensor:
    noise = _sample_normal(latents.mean.shape, seed, stream)
    return latents.mean + tf.sqrt(latents.variance) * noise


def compute_kl_divergence(latents: Moments) -> tf.Tensor:
    """Return each row's Kullback-Leibler divergence from the standard normal, in nats."""
    mean, variance = latents
    return tf.reduce_sum(mean**2 + variance - tf.math.log(variance) - 1, 1) / 2


def estimate_total_correlation(latents: Moments, samples: tf.Tensor) -> tf.Tensor:
    """Return the total correlation of the batch's aggregate posterior, at one sample per row."""
    mean, variance = latents
    log_densities = -((samples[:, None] - mean) ** 2 / variance + tf.math.log(variance)) / 2
    log_count = np.log(samples.shape[0])
    log_joint = tf.reduce_logsumexp(tf.reduce_sum(log_densities, 2), 1) - log_count
    return log_joint - tf.reduce_sum(tf.reduce_logsumexp(log_densities, 1) - log_count, 1)


class Vae:
    """The VAE of Kingma and Welling (2014). `propagate` selects RV layers in the decoder.

    A `seed` argument of a method is a pair of integers that determines its noise.
    """

    def __init__(
        self, side: int, channels: int, propagate: bool, seed: int = 0, latent_size: int = 16
    ) -> None:
        tf.keras.utils.set_random_seed(seed)
        self.propagate, self.latent_size, layers = propagate, latent_size, tf.keras.layers
        self.encoder = tf.keras.Sequential([tf.keras.Input((side, side, channels))])
        for filters in HIDDEN_CHANNELS:
            self.encoder.add(layers.Conv2D(filters, 3, 2, "same", activation=tf.nn.leaky_relu))
        self.encoder.add(layers.Flatten())
        self.encoder.add(layers.Dense(2 * latent_size))
        feature_shape = (side // 4, side // 4, HIDDEN_CHANNELS[1])
        self._projection = rv.Dense(int(np.prod(feature_shape)))
        self._reshape = rv.Reshape(feature_shape)
        self._upsampling_layers = [
            rv.Conv2DTranspose(filters, 4, 2) for filters in (HIDDEN_CHANNELS[0], channels)
        ]
        self._decode_moments(Moments(tf.zeros((1, latent_size)), tf.ones((1, latent_size))))
        self.decoder_variables = [
            variable
            for layer in (self._projection, *self._upsampling_layers)
            for variable in layer.weights
        ]

    def encode(self, images: tf.Tensor) -> Moments:
        """Return the posterior of each image, with shape (batch, latent_size)."""
        mean, log_variance = tf.split(self.encoder(images - 0.5), 2, 1)
        return Moments(mean, tf.exp(tf.clip_by_value(log_variance - 2, -12, 4)))

    def decode(self, latents: tf.Tensor) -> tf.Tensor:
        """Return the images of deterministic `latents`."""
        x = self._reshape.plain(self._projection.plain(latents))
        for layer in self._upsampling_layers:
            x = layer.plain(tf.nn.leaky_relu(x))
        return tf.sigmoid(x)

    def _decode_moments(self, latents: Moments) -> Moments:
        x = self._reshape(self._projection(latents))
        for layer in self._upsampling_layers:
            x = layer(rv.LeakyReLU()(x))
        return rv.Sigmoid()(x)

    def reconstruct(self, latents: Moments, seed: tf.Tensor, stream: int = 0) -> Moments:
        """Return the output that training sees. Each `stream` has independent noise."""
        if self.propagate:
            return self._decode_moments(latents)
        return Moments(self.decode(_sample_posterior(latents, seed, stream)), 0.0)

    def predict_images(self, latents: Moments) -> tf.Tensor:
        """Return the noise-free reconstruction: the propagated mean, or the decoded mean."""
        return self._decode_moments(latents).mean if self.propagate else self.decode(latents.mean)

    def compute_reconstruction_loss(self, images: tf.Tensor, output: Moments) -> tf.Tensor:
        """Return the weighted squared error of each image."""
        squares = tf.square(output.mean - images) + VARIANCE_WEIGHT * tf.square(output.variance)
        return ERROR_WEIGHT * tf.reduce_sum(squares, (1, 2, 3))

    def compute_latent_loss(self, latents: Moments, seed: tf.Tensor) -> tf.Tensor:
        """Return the regularization term of each image."""
        return compute_kl_divergence(latents)

    def compute_losses(self, images: tf.Tensor, seed: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Return the encoder's and the decoder's loss for each image."""
        latents = self.encode(images)
        loss = self.compute_reconstruction_loss(images, self.reconstruct(latents, seed))
        loss += self.compute_latent_loss(latents, seed)
        return loss, loss

    def compute_gradients(self, images: tf.Tensor, seed: tf.Tensor) -> list[tuple[tf.Tensor, Any]]:
        """Return (gradient, variable) pairs for a Keras optimizer."""
        variables = self.encoder.weights, self.decoder_variables
        with tf.GradientTape(persistent=True) as tape:
            losses = self.compute_losses(images, seed)
        if losses[0] is losses[1]:
            gradients = tape.gradient(losses[0], variables)
        else:
            gradients = [tape.gradient(*pair) for pair in zip(losses, variables, strict=True)]
        return list(zip(tf.nest.flatten(gradients), tf.nest.flatten(variables), strict=True))


class BetaTcVae(Vae):
    """Chen et al. (2018): the total correlation within the divergence has the weight `beta`."""

    beta = 4.0

    def compute_latent_loss(self, latents: Moments, seed: tf.Tensor) -> tf.Tensor:
        correlation = estimate_total_correlation(latents, _sample_posterior(latents, seed))
        return compute_kl_divergence(latents) + (self.beta - 1) * correlation


class SoftIntroVae(Vae):
    """Daniel and Tamar (2021): the encoder also lowers the evidence bound of generated images."""

    generated_kl_weight = 32.0  # In the encoder's loss.

    def compute_losses(self, images: tf.Tensor, seed: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        scale, latents = 1 / np.prod(images.shape[1:]), self.encode(images)
        output = self.reconstruct(latents, seed)
        error = self.compute_reconstruction_loss(images, output)
        encoder_loss, decoder_loss = scale * (error + compute_kl_divergence(latents)), scale * error
        prior_samples = self.decode(_sample_normal(latents.mean.shape, seed, 1))
        for stream, generated in enumerate((output.mean, prior_samples), 2):
            posterior = self.encode(generated)
            divergence = compute_kl_divergence(posterior)
            reconstruction = self.reconstruct(posterior, seed, stream)
            error = self.compute_reconstruction_loss(generated, reconstruction)
            encoder_loss += tf.exp(-2 * scale * (error + self.generated_kl_weight * divergence)) / 4
            decoder_loss += scale * divergence / 2
        return encoder_loss, decoder_loss
