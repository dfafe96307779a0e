"""Texture that is too fine to code: the encoder sends its amplitude, and the decoder adds noise."""

import math

import numpy as np
from scipy import fft

from rdcodec.models.network.architecture import TEXTURE_LEVEL, Architecture
from rdcodec.models.network.filter_bank import FilterBank
from rdcodec.models.network.layers import Conv, Gdn
from rdcodec.models.network.parameters import ParameterStore
from rdcodec.models.ops.protocol import Ops, SynthesisOps, Tensor

# With these gains, amplitudes of 0.02 to 0.5 quantization steps start on about 7 symbols.
MAGNITUDE_GAIN, LATENT_GAIN = 15.0, 3.0
AMPLITUDE_MAP_CHANNELS = 4


def _get_relative_stride(architecture: Architecture) -> int:
    """The stride of the texture latents, in positions of the first level."""
    return math.prod(level.stride for level in architecture.levels[1 : TEXTURE_LEVEL + 1])


class TextureAnalysis:
    """Measures the local magnitude of the finest latents that quantization would set to zero.

    The initial weights already do so: a channel whose symbols all start at zero gets no gradient.
    """

    def __init__(self, weights: ParameterStore, architecture: Architecture) -> None:
        count, self.stride = architecture.texture_channels, _get_relative_stride(architecture)
        inputs = architecture.levels[0].latent_channels
        outputs = architecture.levels[TEXTURE_LEVEL].latent_channels
        membership = np.eye(count)[np.arange(inputs) * count // inputs]
        band_means = MAGNITUDE_GAIN * membership / membership.sum(0).clip(1)
        self.band_pooling = Conv(weights, "texture.bands", inputs, count, initial_kernel=band_means)
        area = self.stride**2
        self.spatial_pooling = Conv(
            weights,
            "texture.pooling",
            area * count,
            count,
            initial_kernel=np.tile(np.eye(count), (area, 1)) / area,
            channel_group_counts=(area, 1),
        )
        self.gdn = Gdn(weights, "texture.compression", count)
        decorrelation = LATENT_GAIN * fft.dct(np.eye(count), axis=1, norm="ortho")
        kernel = np.pad(decorrelation, [(0, 0), (outputs - count, 0)])
        self.projection = Conv(weights, "texture.latents", count, outputs, initial_kernel=kernel)

    def __call__(self, ops: Ops, finest_latents: Tensor) -> Tensor:
        """Return the term to add to the latents of TEXTURE_LEVEL."""
        magnitudes = self.band_pooling(ops, ops.clip(ops.absolute(finest_latents), 0, 0.5))
        pooled = self.spatial_pooling(ops, ops.space_to_depth(magnitudes, self.stride))
        return self.projection(ops, self.gdn(ops, pooled))


class TextureSynthesis:
    """Adds noise to the finest trunk, with an amplitude from the trunk and the texture latents."""

    def __init__(
        self, weights: ParameterStore, architecture: Architecture, banks: list[FilterBank]
    ) -> None:
        count, self.stride = architecture.noise_channels, _get_relative_stride(architecture)
        area, trunk_scales = self.stride**2, banks[0].channel_scales
        self.upsampling_conv = Conv(
            weights,
            "texture.upsampling",
            banks[TEXTURE_LEVEL].latent_scales,
            area * AMPLITUDE_MAP_CHANNELS,
            size=3,
            gain=0.5,
            channel_group_counts=(1, area),
        )
        # Equal initial weights for all phases, so that the amplitude starts without a period.
        first_phase = self.upsampling_conv.kernel.numpy()[..., :AMPLITUDE_MAP_CHANNELS]
        self.upsampling_conv.kernel.assign(np.tile(first_phase, area))
        self.map_projection = Conv(weights, "texture.map", AMPLITUDE_MAP_CHANNELS, count)
        self.trunk_projection = Conv(weights, "texture.trunk", trunk_scales, count)
        self.gdn = Gdn(weights, "texture.gate", count)
        self.amplitude_conv = Conv(weights, "texture.amplitude", count, count, 3, gain=0.5)
        self.output_projection = Conv(weights, "texture.output", count, len(trunk_scales), gain=0.3)

    def __call__(self, ops: SynthesisOps, trunk: Tensor, latents: Tensor, noise: Tensor) -> Tensor:
        """`latents` are those of TEXTURE_LEVEL. `noise` is uniform in [-0.5, 0.5)."""
        amplitude_map = ops.depth_to_space(self.upsampling_conv(ops, latents), self.stride)
        features = self.gdn(ops, self.trunk_projection(ops, trunk))
        hidden = ops.relu(ops.add(features, self.map_projection(ops, amplitude_map)))
        # The noise is symmetric, so the amplitude needs no rectifier that could stop learning.
        texture = ops.multiply(self.amplitude_conv(ops, hidden), noise)
        return ops.add(trunk, self.output_projection(ops, texture))
