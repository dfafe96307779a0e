"""What training minimizes, in bits per pixel: the RaDOGAGA objective and the rounded objective."""

from collections.abc import Callable

import tensorflow as tf
import tensorflow_compression as tfc

from rdcodec.common.quality import (
    DISTORTIONS,
    REFERENCE_STEP,
    STEP_SQUARED_LAMBDA,
    get_distortion_weights,
)
from rdcodec.models.losses.distortion import compute_ms_ssim_loss, compute_mse, compute_ssim_loss
from rdcodec.models.losses.perceptual import PerceptualLoss
from rdcodec.models.network.model import Network, compute_logistic_bits
from rdcodec.models.ops.moments import Moments

NOISE_VARIANCE = 1 / 12  # Of uniform noise of width 1.
SSIM_WEIGHT = 5.0  # At REFERENCE_STEP, where it gives about the rate that MSE does.
# Below this log scale, the rate of noisy residuals is too steep to give a useful gradient.
MIN_PROXY_LOG_SCALE = -2.0
BALANCING_EXPONENT = 0.7  # The loss falls about as this power of the quantization step.

# (reference pixels, other pixels, quantization steps) -> each image's cost in bits per pixel.
DistortionCost = Callable[[tf.Tensor, tf.Tensor, tf.Tensor], tf.Tensor]


def compute_radogaga_loss(
    rate: tf.Tensor,
    reconstruction: tf.Tensor,
    sensitivity: tf.Tensor,
    lambda1: tf.Tensor | float,
    lambda2: tf.Tensor | float,
    log_floor: tf.Tensor | float | None = None,
) -> tf.Tensor:
    """Return rate + lambda1 * h(reconstruction) + lambda2 * sensitivity (Kato et al., 2020).

    `reconstruction` is D(x, x_hat) and `sensitivity` is D(x_hat, x_noisy). h(d) is
    log(d + log_floor) if `log_floor` is given, and d otherwise. The last term makes the decoder's
    Jacobian a scaled isometry of the distortion D.
    """
    if log_floor is not None:
        reconstruction = tf.math.log(reconstruction + log_floor)
    return rate + lambda1 * reconstruction + lambda2 * sensitivity


def _compute_ssim_cost(a: tf.Tensor, b: tf.Tensor, quantization_steps: tf.Tensor) -> tf.Tensor:
    return SSIM_WEIGHT * (REFERENCE_STEP / quantization_steps) ** 2 * compute_ssim_loss(a, b)


# Where RaDOGAGA's noise term differs from the rounded objective's distortion: the paper uses
# single-scale SSIM.
SENSITIVITY_COSTS: dict[str, DistortionCost] = {"ssim": _compute_ssim_cost}


class Objective:
    """The losses of a batch, with shape (batch,).

    Args:
        distortion: A key of DISTORTIONS.
        propagate_variance: Take the noise's effect on MSE from RV layers instead of a sample.

    The methods take `pixels` and `quantization_steps` as `Network` does, and a `seed` of two
    integers that determines all noise.
    """

    def __init__(self, network: Network, distortion: str, propagate_variance: bool = False) -> None:
        self.network, self.distortion = network, distortion
        self.propagate_variance = propagate_variance
        self.constants: dict[str, tf.Variable] = {}  # Frozen variables that the loss reads.
        self._perceptual_loss = None
        if DISTORTIONS[distortion].synthesizes_texture:
            self._perceptual_loss = PerceptualLoss(network.ops.precision, network.ops.accelerated)
            self.constants = self._perceptual_loss.feature_network.constants
        self._compute_sensitivity = SENSITIVITY_COSTS.get(distortion, self.compute_distortion_cost)

    def __call__(
        self, phase: str, pixels: tf.Tensor, quantization_steps: tf.Tensor, seed: tf.Tensor
    ) -> tf.Tensor:
        """`phase` is "rounded", "radogaga" or "radogaga-log"."""
        if phase == "rounded":
            return self.compute_rounded_loss(pixels, quantization_steps, seed)
        is_logarithmic = phase == "radogaga-log"
        return self.compute_isometric_loss(pixels, quantization_steps, seed, is_logarithmic)

    def compute_distortion_cost(
        self, original: tf.Tensor, decoded: tf.Tensor, quantization_steps: tf.Tensor
    ) -> tf.Tensor:
        """Return lambda * distortion, in bits per pixel."""
        mse_weight, ms_ssim_weight = get_distortion_weights(quantization_steps, self.distortion)
        cost = mse_weight * compute_mse(original, decoded)
        if DISTORTIONS[self.distortion].ms_ssim_weight:
            cost += ms_ssim_weight * compute_ms_ssim_loss(original, decoded)
        if self._perceptual_loss:
            cost += self._perceptual_loss(original, decoded, quantization_steps)
        return cost

    def compute_isometric_loss(
        self,
        pixels: tf.Tensor,
        quantization_steps: tf.Tensor,
        seed: tf.Tensor,
        is_logarithmic: bool,
    ) -> tf.Tensor:
        """Return the RaDOGAGA objective, with uniform noise of the quantizer's width.

        The reconstruction term is always MSE: with SSIM there, the paper reports divergence.
        """
        network, steps = self.network, quantization_steps
        latents = network.analyze(pixels, steps)
        quantized = network.quantize(latents, steps)
        hyperlatents, residuals, *noisy_latents = add_noise(
            [quantized.hyperlatents, quantized.residuals, *latents], seed
        )
        bits = compute_logistic_bits(residuals, quantized.log_scales)
        rate = self._compute_bpp(bits, hyperlatents, pixels, steps)
        clean = network.synthesize(latents, steps, seed)

        lambda1, log_floor = STEP_SQUARED_LAMBDA / steps**2, None
        if self.propagate_variance:
            moments = [Moments(level, tf.fill(level.shape, NOISE_VARIANCE)) for level in latents]
            noisy = network.synthesize_moments(moments, steps, seed)
            variance = tf.reduce_mean(noisy.variance, (1, 2, 3))
            sensitivity = lambda1 * (compute_mse(clean, noisy.mean) + variance)
        else:
            noisy_pixels = network.synthesize(noisy_latents, steps, seed)
            sensitivity = self._compute_sensitivity(clean, noisy_pixels, steps)
        if is_logarithmic:
            # As steep as h(d) = d where the error equals that of the noise.
            noise_error = steps**2 * NOISE_VARIANCE
            lambda1, log_floor = lambda1 * noise_error, noise_error / 10
        reconstruction = compute_mse(pixels, clean)
        return compute_radogaga_loss(rate, reconstruction, sensitivity, lambda1, 1.0, log_floor)

    def compute_rounded_loss(
        self, pixels: tf.Tensor, quantization_steps: tf.Tensor, seed: tf.Tensor
    ) -> tf.Tensor:
        """Return bpp + lambda * distortion of the real symbols.

        The entropy model learns from those symbols. They have no gradient, so the latents take
        theirs from the rate of noisy residuals.
        """
        network, steps = self.network, quantization_steps
        quantized = network.quantize(network.analyze(pixels, steps), steps)
        hyperlatents, residuals = add_noise([quantized.hyperlatents, quantized.residuals], seed)
        proxy_scales = tf.stop_gradient(tf.maximum(quantized.log_scales, MIN_PROXY_LOG_SCALE))
        proxy_bits = compute_logistic_bits(residuals, proxy_scales)
        bits = compute_logistic_bits(quantized.symbols, quantized.log_scales)
        bits += proxy_bits - tf.stop_gradient(proxy_bits)
        decoded = network.synthesize(quantized.decoded, steps, seed)
        decoded = tfc.upper_bound(tfc.lower_bound(decoded, 0.0), 255.0)
        rate = self._compute_bpp(bits, hyperlatents, pixels, steps)
        return rate + self.compute_distortion_cost(pixels, decoded, steps)

    def _compute_bpp(
        self,
        latent_bits: tf.Tensor,
        hyperlatents: tf.Tensor,
        pixels: tf.Tensor,
        quantization_steps: tf.Tensor,
    ) -> tf.Tensor:
        bits = self.network.compute_hyperlatent_bits(hyperlatents, quantization_steps)
        return (tf.reduce_sum(latent_bits, 1) + bits) / (pixels.shape[1] * pixels.shape[2])


def compute_balanced_mean(losses: tf.Tensor, quantization_steps: tf.Tensor) -> tf.Tensor:
    """Return a weighted mean in which 1% of a loss counts about equally at every rate."""
    return tf.reduce_mean((quantization_steps / REFERENCE_STEP) ** BALANCING_EXPONENT * losses)


def add_noise(tensors: list[tf.Tensor], seed: tf.Tensor) -> list[tf.Tensor]:
    """Return each tensor plus independent uniform noise in [-0.5, 0.5)."""
    seeds = tf.unstack(tf.random.experimental.stateless_split(seed, len(tensors)))
    return [
        x + tf.random.stateless_uniform(x.shape, tensor_seed, -0.5, 0.5)
        for x, tensor_seed in zip(tensors, seeds, strict=True)
    ]
