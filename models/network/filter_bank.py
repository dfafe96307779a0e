"""The linear transform that training starts from: a pyramid of lapped cosine transforms.

Each level is a time-domain lapped transform (Tran, Liang and Tu, 2003): a filter across the block
edges, then a DCT of the blocks. Bands are ranked by their energy under a power-law spectrum; the
strongest go on to the next level, the next become latents, and the weakest are dropped.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import fft, linalg

from rdcodec.common.arrays import Doubles
from rdcodec.models.network.architecture import Architecture

OPPONENT_COLORS = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([[3], [2], [6]])
# A typical photograph in units of a mid-range step: each color's deviation and spectral slope.
COLOR_DEVIATIONS = (2.0, 0.6, 0.28)
COLOR_SLOPES = (2.4, 2.5, 2.5)
# Above 1, synthesis functions fade out more smoothly than analysis functions.
SMOOTHING = 1.3
FREQUENCIES = np.fft.fftfreq(256)


@dataclass(frozen=True)
class Band:
    """A separable function of the image."""

    color: int
    vertical: Doubles
    horizontal: Doubles

    @property
    def deviation(self) -> float:
        radius = np.hypot(FREQUENCIES[:, None], FREQUENCIES)
        spectrum = np.hypot(radius, 0.004) ** -COLOR_SLOPES[self.color]
        rows, columns = (abs(np.fft.fft(f, len(FREQUENCIES))) ** 2 for f in self.axes)
        fraction = rows @ spectrum @ columns / spectrum.sum()
        return float(COLOR_DEVIATIONS[self.color] * np.sqrt(fraction))

    @property
    def rank(self) -> tuple[bool, float]:
        """Each color's average comes first, so that it reaches the top of the pyramid."""
        is_average = self.vertical.sum() * self.horizontal.sum() > 1e-6
        return not is_average, -round(self.deviation, 9)

    @property
    def axes(self) -> tuple[Doubles, Doubles]:
        return self.vertical, self.horizontal

    @property
    def parity(self) -> list[float]:
        """For each axis, 1 if reflecting the image keeps the band's sign and -1 if not."""
        return [float(np.sign(taps @ taps[::-1])) for taps in self.axes]


@dataclass(frozen=True)
class FilterBank:
    """One level's filters, as (window, window, input channels, trunk channels)."""

    analysis: Doubles
    synthesis: Doubles
    channel_scales: Doubles  # Expected magnitudes in quantization steps, from 1.
    latent_scales: Doubles  # Those of the channels that become latents.
    parities: Doubles  # (axis, channel)


def build_lapped_filters(stride: int) -> tuple[Doubles, Doubles]:
    """Return the analysis and synthesis filters, each of shape (stride, 2 * stride)."""
    half = stride // 2
    identity, flip = np.eye(half), np.eye(half)[::-1]
    butterfly = np.block([[identity, flip], [flip, -identity]]) / np.sqrt(2)
    dct2, dct4 = (fft.dct(identity, kind, axis=0, norm="ortho") for kind in (2, 4))
    rotation = flip @ dct2.T @ np.diag([SMOOTHING] + [1] * (half - 1)) @ dct4 @ flip
    edge = butterfly @ linalg.block_diag(identity, rotation) @ butterfly
    block = np.pad(fft.dct(np.eye(stride), axis=0, norm="ortho"), ((0, 0), (half, half)))
    inverse = np.linalg.inv(edge).T
    return block @ linalg.block_diag(edge, edge), block @ linalg.block_diag(inverse, inverse)


def build_filter_banks(architecture: Architecture) -> list[FilterBank]:
    """Return each level's initial filters, from fine to coarse."""
    banks = []
    parents = [Band(color, np.ones(1), np.ones(1)) for color in range(3)]
    mixing, stride = OPPONENT_COLORS, 1
    for level in architecture.levels:
        filters = build_lapped_filters(level.stride)
        dilated = [np.kron(taps, np.eye(stride)[0])[: 1 - stride or None] for taps in filters[0]]
        bands = {
            (index, row, column): Band(
                parent.color,
                np.convolve(parent.vertical, dilated[row]),
                np.convolve(parent.horizontal, dilated[column]),
            )
            for index, parent in enumerate(parents)
            for row, column in product(range(level.stride), repeat=2)
        }
        ranked = sorted(bands, key=lambda key: bands[key].rank)[: level.trunk_channels]
        kernels = np.zeros(
            (2, 2 * level.stride, 2 * level.stride, mixing.shape[1], level.trunk_channels)
        )
        scales, parities = np.ones(level.trunk_channels), np.ones((2, level.trunk_channels))
        for channel, (index, row, column) in enumerate(ranked):
            for kernel, taps in zip(kernels, filters, strict=True):
                kernel[..., channel] = np.einsum(
                    "y,x,c->yxc", taps[row], taps[column], mixing[index]
                )
            band = bands[index, row, column]
            scales[channel], parities[:, channel] = max(1, band.deviation), band.parity
        latent_scales = scales[level.passthrough_channels :][: level.latent_channels]
        banks.append(FilterBank(kernels[0], kernels[1], scales, latent_scales, parities))
        parents = [bands[key] for key in ranked[: level.passthrough_channels]]
        mixing, stride = np.eye(level.trunk_channels), stride * level.stride
    return banks
