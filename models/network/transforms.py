"""Analysis and synthesis: a linear pyramid with residual GDN blocks at every level.

Both work on (pixels - 128) / quantization_step, so rounding the latents quantizes the image with
that step. `rate_condition`, of shape (batch, 1, 1, 1), runs from -1 at the architecture's smallest
quantization step to 1 at its largest.
"""

from collections.abc import Sequence

import numpy as np

from rdcodec.common.arrays import Doubles
from rdcodec.models.network.architecture import TEXTURE_LEVEL, Architecture, Level
from rdcodec.models.network.filter_bank import FilterBank
from rdcodec.models.network.layers import Conv, LappedDownsampling, LappedUpsampling, ResidualBlock
from rdcodec.models.network.parameters import ParameterStore
from rdcodec.models.network.texture import TextureAnalysis, TextureSynthesis
from rdcodec.models.ops.protocol import Ops, SynthesisOps, Tensor


def _build_selection_matrix(level: Level) -> Doubles:
    """The (trunk, latents) matrix that selects the bands which become latents at this level."""
    return np.eye(level.trunk_channels, level.latent_channels, -level.passthrough_channels)


def _build_blocks(
    weights: ParameterStore, name: str, level: Level, bank: FilterBank, count: int
) -> list[ResidualBlock]:
    """Gated and filtering blocks alternate."""
    return [
        ResidualBlock(
            weights,
            f"{name}.{'filter' if index % 2 else 'block'}{index}",
            bank.channel_scales,
            level.hidden_channels,
            is_gated=index % 2 == 0,
        )
        for index in range(count)
    ]


def _apply_blocks(ops: SynthesisOps, blocks: Sequence[ResidualBlock], x: Tensor) -> Tensor:
    for block in blocks:
        x = block(ops, x)
    return x


class RateGain:
    """A gain for each latent channel that is linear in the rate condition."""

    def __init__(self, weights: ParameterStore, name: str, channels: int) -> None:
        self.gain = Conv(weights, f"{name}.step_gain", 1, channels, gain=0)
        self.gain.bias.assign(np.ones(channels))

    def __call__(self, ops: SynthesisOps, latents: Tensor, rate_condition: Tensor) -> Tensor:
        return ops.multiply(latents, self.gain(ops, rate_condition))


class AnalysisLevel:
    """Downsamples the previous level's trunk, and extracts this level's latents."""

    def __init__(
        self,
        weights: ParameterStore,
        name: str,
        level: Level,
        bank: FilterBank,
        previous: FilterBank | None,
    ) -> None:
        self.downsampling = LappedDownsampling(weights, f"{name}.down", bank, previous)
        self.rate_bias = Conv(weights, f"{name}.step_bias", 1, level.trunk_channels, gain=0)
        self.blocks = _build_blocks(weights, name, level, bank, level.analysis_blocks)
        self.output_projection = Conv(
            weights,
            f"{name}.leave",
            bank.channel_scales,
            level.latent_channels,
            initial_kernel=_build_selection_matrix(level),
        )
        self.rate_gain = RateGain(weights, name, level.latent_channels)

    def __call__(self, ops: Ops, x: Tensor, rate_condition: Tensor) -> tuple[Tensor, Tensor]:
        """Return this level's trunk and latents."""
        x = ops.add(self.downsampling(ops, x), self.rate_bias(ops, rate_condition))
        x = _apply_blocks(ops, self.blocks, x)
        return x, self.rate_gain(ops, self.output_projection(ops, x), rate_condition)


class Analysis:
    """The transform from a normalized image to latents."""

    def __init__(
        self, weights: ParameterStore, architecture: Architecture, banks: list[FilterBank]
    ) -> None:
        self.levels = [
            AnalysisLevel(weights, f"analysis.{index}", level, bank, previous)
            for index, (level, bank, previous) in enumerate(
                zip(architecture.levels, banks, [None, *banks], strict=False)
            )
        ]
        has_texture = architecture.texture_channels > 0
        self.texture = TextureAnalysis(weights, architecture) if has_texture else None

    def __call__(self, ops: Ops, x: Tensor, rate_condition: Tensor) -> list[Tensor]:
        """Return each level's latents, from fine to coarse."""
        latents = []
        for level in self.levels:
            x, level_latents = level(ops, x, rate_condition)
            latents.append(level_latents)
        if self.texture:
            latents[TEXTURE_LEVEL] = ops.add(latents[TEXTURE_LEVEL], self.texture(ops, latents[0]))
        return latents


class SynthesisLevel:
    """The layers that add one level's latents to the trunk and upsample it."""

    def __init__(self, weights: ParameterStore, name: str, level: Level, bank: FilterBank) -> None:
        self.rate_gain = RateGain(weights, name, level.latent_channels)
        self.input_projection = Conv(
            weights,
            f"{name}.enter",
            bank.latent_scales,
            level.trunk_channels,
            initial_kernel=_build_selection_matrix(level).T,
        )
        self.rate_bias = Conv(weights, f"{name}.step_bias", 1, level.trunk_channels, gain=0)
        self.blocks = _build_blocks(weights, name, level, bank, level.synthesis_blocks)
        self.upsampling = LappedUpsampling(weights, f"{name}.up", bank)

    def add_latents(
        self, ops: SynthesisOps, trunk: Tensor | None, latents: Tensor, rate_condition: Tensor
    ) -> Tensor:
        """Return the input of the residual blocks. The coarsest level has no `trunk` yet."""
        x = self.input_projection(ops, self.rate_gain(ops, latents, rate_condition))
        x = x if trunk is None else ops.add(trunk, x)
        return ops.add(x, self.rate_bias(ops, rate_condition))


class Synthesis:
    """The transform from latents to a normalized image."""

    def __init__(
        self, weights: ParameterStore, architecture: Architecture, banks: list[FilterBank]
    ) -> None:
        self.levels = [
            SynthesisLevel(weights, f"synthesis.{index}", level, banks[index])
            for index, level in enumerate(architecture.levels)
        ]
        has_texture = architecture.noise_channels > 0
        self.texture = TextureSynthesis(weights, architecture, banks) if has_texture else None

    def compute_trunk(
        self, ops: SynthesisOps, coarse_latents: Sequence[Tensor], rate_condition: Tensor
    ) -> Tensor:
        """Return the trunk at the resolution of the level before the first of `coarse_latents`.

        These are the latents of the last few levels, from fine to coarse.
        """
        trunk = None
        for level, latents in zip(self.levels[::-1], coarse_latents[::-1], strict=False):
            trunk = level.add_latents(ops, trunk, latents, rate_condition)
            trunk = level.upsampling(ops, _apply_blocks(ops, level.blocks, trunk))
        return trunk

    def __call__(
        self,
        ops: SynthesisOps,
        latents: Sequence[Tensor],
        rate_condition: Tensor,
        noise: Tensor | None = None,
    ) -> Tensor:
        """`noise` has `noise_channels` at the first level's resolution, if there are any."""
        finest, trunk = self.levels[0], self.compute_trunk(ops, latents[1:], rate_condition)
        trunk = finest.add_latents(ops, trunk, latents[0], rate_condition)
        # The later blocks shape the noise along the edges that the earlier ones reconstructed.
        middle = len(finest.blocks) // 2
        trunk = _apply_blocks(ops, finest.blocks[:middle], trunk)
        if self.texture:
            trunk = self.texture(ops, trunk, latents[TEXTURE_LEVEL], noise)
        return finest.upsampling(ops, _apply_blocks(ops, finest.blocks[middle:], trunk))
