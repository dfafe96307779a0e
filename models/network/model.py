"""The whole network, with a differentiable substitute for the range coder."""

from dataclasses import dataclass

import numpy as np
import tensorflow as tf
import tensorflow_compression as tfc

from rdcodec.models.network.architecture import Architecture
from rdcodec.models.network.context_model import ContextModel, Hyperanalysis
from rdcodec.models.network.filter_bank import build_filter_banks
from rdcodec.models.network.parameters import ParameterStore
from rdcodec.models.network.transforms import Analysis, Synthesis
from rdcodec.models.ops.moment_ops import MomentOps
from rdcodec.models.ops.moments import Moments
from rdcodec.models.ops.tensorflow_ops import TensorFlowOps

# Latents follow a logistic distribution around their means, with a log scale in this range.
MIN_LOG_SCALE, MAX_LOG_SCALE = -3.25, 4.625


@dataclass(frozen=True)
class QuantizedLatents:
    """The entropy model's results for a batch. Flat tensors have the shape (batch, latents)."""

    decoded: list[tf.Tensor]  # The latents as the decoder reconstructs them, by level.
    hyperlatents: tf.Tensor  # Before rounding.
    residuals: tf.Tensor  # Flat: latents minus their means, before rounding.
    symbols: tf.Tensor  # Flat.
    log_scales: tf.Tensor  # Flat.


def compute_logistic_bits(values: tf.Tensor, log_scales: tf.Tensor) -> tf.Tensor:
    """Return -log2 of the logistic mass within 1/2 of each value, accurate far into the tails."""
    inverse_scales = tf.exp(-log_scales)
    lower = (tf.abs(values) - 0.5) * inverse_scales
    numerator = -tf.math.expm1(-inverse_scales) * tf.sigmoid(lower + inverse_scales)
    return (tf.math.log(numerator) - tf.nn.softplus(lower)) / -np.log(2)


def compute_dead_zone_offsets(log_scales: tf.Tensor) -> tf.Tensor:
    """Return min(0.03 * exp(-log_scales), 0.35).

    A residual's magnitude rounds up when its fractional part is at least 0.5 + offset.
    """
    return tf.minimum(0.03 * tf.exp(-log_scales), 0.35)


def round_with_dead_zone(residuals: tf.Tensor, log_scales: tf.Tensor) -> tf.Tensor:
    """Return the encoder's symbols, without a gradient."""
    magnitudes = tf.floor(tf.abs(residuals) + 0.5 - compute_dead_zone_offsets(log_scales))
    return tf.stop_gradient(tf.sign(residuals) * magnitudes)


def _flatten(slices: list[tf.Tensor]) -> tf.Tensor:
    return tf.concat([tf.reshape(part, (part.shape[0], -1)) for part in slices], 1)


class Network:
    """The transforms and the entropy model.

    `pixels` are (batch, rows, columns, 3) in 0..255, with sides that are multiples of 64.
    `quantization_steps` are (batch,), in 8-bit code values. Latents are lists of
    (batch, rows, columns, channels), from the finest level to the coarsest.
    """

    def __init__(
        self, architecture: Architecture, seed: int = 0, ops: TensorFlowOps | None = None
    ) -> None:
        self.architecture = architecture
        self.weights = weights = ParameterStore(seed)
        self.ops = ops or TensorFlowOps()
        banks = build_filter_banks(architecture)
        self.analysis = Analysis(weights, architecture, banks)
        self.synthesis = Synthesis(weights, architecture, banks)
        self.context = ContextModel(weights, architecture, banks)
        self.hyperanalysis = Hyperanalysis(
            weights, banks[-1].latent_scales, architecture.hyperlatent_channels
        )
        shape = (architecture.rate_classes, architecture.hyperlatent_channels)
        self.hyperlatent_prior = weights.register_prior(
            "side.prior", lambda: tfc.NoisyDeepFactorized(batch_shape=shape, init_scale=3)
        )

    def compute_rate_condition(self, quantization_steps: tf.Tensor) -> tf.Tensor:
        """Return (batch, 1, 1, 1) values from -1 to 1, linear in the step's logarithm."""
        architecture = self.architecture
        low, high = np.log([architecture.min_quantization_step, architecture.max_quantization_step])
        condition = 2 * (tf.math.log(quantization_steps) - low) / (high - low) - 1
        return tf.clip_by_value(condition, -1, 1)[:, None, None, None]

    def analyze(self, pixels: tf.Tensor, quantization_steps: tf.Tensor) -> list[tf.Tensor]:
        """Return the unquantized latents."""
        normalized = (pixels - 128) / quantization_steps[:, None, None, None]
        return self.analysis(self.ops, normalized, self.compute_rate_condition(quantization_steps))

    def sample_noise(self, latents: tf.Tensor, seed: tf.Tensor | tuple[int, int]) -> tf.Tensor:
        """Return the synthesis's noise input for the finest level's `latents`."""
        shape = (*latents.shape[:3], self.architecture.noise_channels)
        return tf.random.stateless_uniform(shape, seed, -0.5, 0.5)

    def synthesize(
        self,
        latents: list[tf.Tensor],
        quantization_steps: tf.Tensor,
        seed: tf.Tensor | tuple[int, int] = (0, 0),
    ) -> tf.Tensor:
        """Return unclipped pixels. `seed` is a pair of integers that determines the texture."""
        condition = self.compute_rate_condition(quantization_steps)
        noise = self.sample_noise(latents[0], seed)
        normalized = self.synthesis(self.ops, latents, condition, noise)
        return normalized * quantization_steps[:, None, None, None] + 128

    def synthesize_moments(
        self,
        latents: list[Moments],
        quantization_steps: tf.Tensor,
        seed: tf.Tensor | tuple[int, int] = (0, 0),
    ) -> Moments:
        """Return the pixels' mean and variance, for latents that are independent variables."""
        ops, steps = MomentOps(self.ops), quantization_steps[:, None, None, None]
        condition = ops.constant(self.compute_rate_condition(quantization_steps))
        noise = ops.constant(self.sample_noise(latents[0].mean, seed))
        normalized = self.synthesis(ops, latents, condition, noise)
        return Moments(normalized.mean * steps + 128, normalized.variance * steps**2)

    def quantize(self, latents: list[tf.Tensor], quantization_steps: tf.Tensor) -> QuantizedLatents:
        """Round every slice around its predicted means, with straight-through gradients."""
        hyperlatents = self.hyperanalysis(self.ops, latents[-1])
        slices = self.context.to_slices(self.ops, latents)
        residuals, symbols, log_scales = [], [], []

        def code_slice(slice_means: tf.Tensor, slice_log_scales: tf.Tensor) -> tf.Tensor:
            residuals.append(next(slices) - slice_means)
            log_scales.append(slice_log_scales)
            symbols.append(round_with_dead_zone(residuals[-1], slice_log_scales))
            return residuals[-1] + tf.stop_gradient(symbols[-1] - residuals[-1])

        condition = self.compute_rate_condition(quantization_steps)
        decoded = self.context(self.ops, tfc.round_st(hyperlatents), condition, code_slice)
        return QuantizedLatents(
            self.context.from_slices(self.ops, decoded),
            hyperlatents,
            _flatten(residuals),
            _flatten(symbols),
            tfc.upper_bound(tfc.lower_bound(_flatten(log_scales), MIN_LOG_SCALE), MAX_LOG_SCALE),
        )

    def compute_hyperlatent_bits(
        self, hyperlatents: tf.Tensor, quantization_steps: tf.Tensor
    ) -> tf.Tensor:
        """Return each image's bits under the factorized entropy bottleneck of its rate class."""
        count = self.architecture.rate_classes
        condition = self.compute_rate_condition(quantization_steps)
        rate_class = tf.minimum(tf.cast((condition + 1) * (count / 2), tf.int32), count - 1)
        log_mass = self.hyperlatent_prior.log_prob(hyperlatents[..., None, :])
        selected = tf.one_hot(rate_class, count, axis=3) * log_mass
        return tf.reduce_sum(selected, (1, 2, 3, 4)) / -np.log(2)
