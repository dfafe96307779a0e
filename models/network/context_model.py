"""The context model: the mean and scale of each latent, from everything decoded before it.

Latents are coded in slices: level by level from coarse to fine, group by group within a level,
and one polyphase component at a time within a group. Only convolutions, sums, clips and powers of
two appear here, so that export can turn the model into exact integer arithmetic.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from rdcodec.common.arrays import Doubles
from rdcodec.models.network.architecture import PHASE_COUNT, Architecture, Level
from rdcodec.models.network.context_arithmetic import (
    Arithmetic,
    FixedPointArithmetic,
    Int8Arithmetic,
)
from rdcodec.models.network.filter_bank import FilterBank
from rdcodec.models.network.layers import Conv
from rdcodec.models.network.parameters import ParameterStore
from rdcodec.models.ops.protocol import ACTIVATION_LIMIT, ContextOps, Ops, SynthesisOps, Tensor

PHASE_ORDER = (0, 3, 1, 2)  # The coding order within a 2x2 cell, as row * 2 + column.
HYPERLATENT_LIMIT = 24.0
HYPERANALYSIS_CHANNELS = 64

# Takes the next slice's means and log scales, and returns its integer symbols.
SliceCallback = Callable[[Tensor, Tensor], Tensor]


def _split_phases(ops: Ops, x: Tensor, channels: int) -> list[Tensor]:
    """Return the polyphase components of `x` in coding order."""
    phases = ops.split(ops.space_to_depth(x, 2), [channels] * PHASE_COUNT)
    return [phases[index] for index in PHASE_ORDER]


def _merge_phases(ops: SynthesisOps, phases: Sequence[Tensor]) -> Tensor:
    ordered = [phases[PHASE_ORDER.index(index)] for index in range(PHASE_COUNT)]
    return ops.depth_to_space(ops.concat(ordered), 2)


class Hyperanalysis:
    """Computes the hyperlatents from the coarsest latents. Only the encoder runs it, in floats."""

    def __init__(self, weights: ParameterStore, latent_scales: Doubles, channels: int) -> None:
        self.input_projection = Conv(
            weights,
            "side.enter",
            np.tile(latent_scales, PHASE_COUNT),
            HYPERANALYSIS_CHANNELS,
            channel_group_counts=(PHASE_COUNT, 1),
        )
        self.output_projection = Conv(weights, "side.leave", HYPERANALYSIS_CHANNELS, channels)

    def __call__(self, ops: Ops, latents: Tensor) -> Tensor:
        hidden = ops.relu(self.input_projection(ops, ops.space_to_depth(latents, 2)))
        return self.output_projection(ops, hidden)


class GroupContext:
    """Predicts the four slices of one channel group, and adds their embeddings to the state."""

    def __init__(
        self,
        weights: ParameterStore,
        name: str,
        level: Level,
        latent_scales: Doubles,
        is_last: bool,
    ) -> None:
        channels, state, embedding = (
            len(latent_scales),
            level.state_channels,
            level.embedding_channels,
        )
        self.channels, self.state_channels = channels, state
        self.input_gains = 0.5 ** np.round(np.log2(2 * latent_scales))
        self.spatial_context_convs = [
            Conv(
                weights,
                f"{name}.neighbours{count}",
                count * embedding,
                state,
                size=3,
                gain=0.5,
                channel_group_counts=(count, 1),
            )
            for count in range(1, PHASE_COUNT)
        ]
        self.hidden_conv = Conv(weights, f"{name}.hidden", state, state, gain=1.4)
        self.residual_conv = Conv(weights, f"{name}.refine", state, state, gain=0.5)
        self.prediction_conv = Conv(
            weights,
            f"{name}.predict",
            state,
            np.concatenate([latent_scales, np.full(channels, 2.0)]),
            gain=0.01,
            channel_group_counts=(1, 2),
        )
        self.prediction_conv.bias.assign(np.append(np.zeros(channels), np.log(latent_scales / 3)))
        self.embedding_conv = Conv(
            weights, f"{name}.embed", 2 * channels, embedding, channel_group_counts=(2, 1)
        )
        self.update_conv = (
            None if is_last else Conv(weights, f"{name}.update", embedding, state, 3, gain=0.5)
        )

    def __call__(
        self, ops: ContextOps, arithmetic: Arithmetic, state: Tensor, code_slice: SliceCallback
    ) -> tuple[list[Tensor], Tensor]:
        """Return the decoded slices and the updated state."""
        decoded: list[Tensor] = []
        embeddings: list[Tensor] = []
        for features in _split_phases(ops, state, self.state_channels):
            if embeddings:
                layer = self.spatial_context_convs[len(embeddings) - 1]
                context = arithmetic.convolve(layer, ops.concat(embeddings))
                features = arithmetic.add_and_activate(features, context)
            hidden = arithmetic.convolve_and_activate(self.hidden_conv, features)
            residual = arithmetic.convolve(self.residual_conv, hidden)
            features = arithmetic.add_and_activate(features, residual)
            prediction = arithmetic.convolve_to_fixed_point(self.prediction_conv, features)
            means, log_scales = ops.split(prediction, [self.channels] * 2)
            symbols = code_slice(means, log_scales)
            decoded.append(ops.add(symbols, means))
            embeddings.append(self._embed_slice(ops, arithmetic, symbols, decoded[-1]))
        if self.update_conv:
            update = arithmetic.convolve(self.update_conv, _merge_phases(ops, embeddings))
            state = arithmetic.add_and_activate(state, update)
        return decoded, state

    def _embed_slice(
        self, ops: Ops, arithmetic: Arithmetic, symbols: Tensor, decoded: Tensor
    ) -> Tensor:
        magnitudes = ops.absolute(symbols)
        # Two ramps approximate a logarithm.
        steep_ramp = ops.scale(ops.clip(magnitudes, 0, 2), 0.5)
        shallow_ramp = ops.clip(ops.scale(magnitudes, 0.25), 0, ACTIVATION_LIMIT)
        magnitude_features = arithmetic.to_signed(ops.add(steep_ramp, shallow_ramp))
        values = arithmetic.clip_signed(arithmetic.to_signed(ops.scale(decoded, self.input_gains)))
        inputs = ops.concat([values, magnitude_features])
        return arithmetic.clip_signed(arithmetic.convolve(self.embedding_conv, inputs))


class LevelContext:
    """Upsamples the coarser level's state, and predicts this level's groups in turn."""

    def __init__(
        self,
        weights: ParameterStore,
        name: str,
        level: Level,
        bank: FilterBank,
        input_channels: int,
        is_finest: bool,
    ) -> None:
        state = level.state_channels
        self.create_arithmetic: Callable[[ContextOps], Arithmetic] = (
            Int8Arithmetic if level.int8_context else FixedPointArithmetic
        )
        self.input_conv = Conv(weights, f"{name}.digest", input_channels, state, 3, gain=1.4)
        self.rate_bias = Conv(weights, f"{name}.step_bias", 1, state, gain=0.3)
        self.upsampling_conv = Conv(
            weights, f"{name}.spread", state, 4 * state, channel_group_counts=(1, 4)
        )
        group_scales = np.split(bank.latent_scales, np.cumsum(level.groups)[:-1])
        last_index = len(group_scales) - 1 if is_finest else None
        self.groups = [
            GroupContext(weights, f"{name}.{index}", level, scales, index == last_index)
            for index, scales in enumerate(group_scales)
        ]

    def __call__(
        self, ops: ContextOps, state: Tensor, rate_condition: Tensor, code_slice: SliceCallback
    ) -> tuple[list[Tensor], Tensor]:
        """Return the decoded slices and this level's final state."""
        arithmetic = self.create_arithmetic(ops)
        state = arithmetic.convolve(self.input_conv, arithmetic.to_activation(state))
        rate_bias = arithmetic.to_signed(self.rate_bias(ops, rate_condition))
        state = arithmetic.add_and_activate(state, rate_bias)
        state = ops.depth_to_space(arithmetic.convolve_and_activate(self.upsampling_conv, state), 2)
        decoded = []
        for group in self.groups:
            slices, state = group(ops, arithmetic, state, code_slice)
            decoded += slices
        return decoded, state


class ContextModel:
    """The autoregressive entropy model of all levels, conditioned on the hyperlatents."""

    def __init__(
        self, weights: ParameterStore, architecture: Architecture, banks: list[FilterBank]
    ) -> None:
        self.levels = architecture.levels[::-1]
        channels = [architecture.hyperlatent_channels, *(x.state_channels for x in self.levels)]
        self.level_contexts = [
            LevelContext(
                weights,
                f"context.{index}",
                level,
                banks[-1 - index],
                channels[index],
                is_finest=index + 1 == len(self.levels),
            )
            for index, level in enumerate(self.levels)
        ]

    def __call__(
        self,
        ops: ContextOps,
        hyperlatents: Tensor,
        rate_condition: Tensor,
        code_slice: SliceCallback,
    ) -> list[Tensor]:
        """Return the decoded slices, symbols plus means, in coding order."""
        state = ops.scale(ops.clip(hyperlatents, -HYPERLATENT_LIMIT, HYPERLATENT_LIMIT), 0.25)
        decoded = []
        for context in self.level_contexts:
            slices, state = context(ops, state, rate_condition, code_slice)
            decoded += slices
        return decoded

    def to_slices(self, ops: Ops, latents: list[Tensor]) -> Iterator[Tensor]:
        """Split each level's latents, given from fine to coarse, into slices in coding order."""
        for level, values in zip(self.levels, reversed(latents), strict=True):
            for channels, group in zip(level.groups, ops.split(values, level.groups), strict=True):
                yield from _split_phases(ops, group, channels)

    def from_slices(self, ops: SynthesisOps, slices: Sequence[Tensor]) -> list[Tensor]:
        """Invert `to_slices`. The slices of only the coarsest levels give only those levels."""
        groups = [
            _merge_phases(ops, slices[start : start + PHASE_COUNT])
            for start in range(0, len(slices), PHASE_COUNT)
        ]
        latents: list[Tensor] = []
        for level in self.levels:
            if groups:
                latents.insert(0, ops.concat(groups[: len(level.groups)]))
                del groups[: len(level.groups)]
        return latents
