"""Color quantization with a rate-distortion trade-off: tree-structured vector quantization."""

import heapq
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rdcodec.common.arrays import Doubles, Integers, Samples

MAX_PALETTE_SIZE = 255  # Leaves a value for the patch layer's key color.
# The rate model: the bits for a palette entry, and the ratio of a lossless coder's bits to the
# zero-order entropy of the pixels that differ from their neighbors.
BITS_PER_ENTRY, ENTROPY_RATIO = 40, 1.0
REPEATED_PIXEL_WEIGHT = 0.002  # In that entropy, of a pixel that equals a neighbor.


@dataclass(frozen=True)
class _Split:
    slope: float  # The squared error that it removes, per bit that it adds.
    halves: tuple[Integers, Integers]  # Indices of distinct colors.

    def __lt__(self, other: "_Split") -> bool:
        return self.slope > other.slope


class PaletteTree:
    """The nested palettes of 8-bit `pixels` (count, channels), from one color upward.

    `is_novel` marks the pixels that differ from their neighbors, which are those that cost bits.
    """

    def __init__(self, pixels: Samples, is_novel: NDArray[np.bool_]) -> None:
        shifts = 8 * np.arange(pixels.shape[1], dtype=np.uint32)
        keys = np.sum(pixels.T.astype(np.uint32, order="C") << shifts[:, None], 0, np.uint32)
        # Sorting only the first pixel of each run is much faster.
        starts = np.flatnonzero(np.diff(keys, prepend=-1))
        distinct, run_colors = np.unique(keys[starts], return_inverse=True)
        self._run_colors, self._run_lengths = run_colors, np.diff(starts, append=len(pixels))
        self._colors = (distinct[:, None] >> shifts & 255).astype(float)
        self._counts = np.bincount(run_colors, self._run_lengths)
        novel_counts = np.bincount(run_colors, is_novel[starts])
        self._rate_weights = novel_counts + REPEATED_PIXEL_WEIGHT * self._counts
        self._root = np.arange(len(distinct))
        self._splits: list[_Split] = []
        queue = self._find_splits(self._root)
        while queue and len(self._splits) < MAX_PALETTE_SIZE - 2:
            self._splits.append(split := heapq.heappop(queue))
            for candidate in self._find_splits(*split.halves):
                heapq.heappush(queue, candidate)

    def _get_centroid(self, members: Integers) -> Doubles:
        counts = self._counts[members]
        if 2 * counts.max() > counts.sum():  # A background or text color stays exact.
            return self._colors[members[counts.argmax()]]
        return np.rint(counts @ self._colors[members] / counts.sum())

    def _find_splits(self, *clusters: Integers) -> list[_Split]:
        """Return the best split along the principal axis of each cluster with several colors."""
        splits = []
        for members in (members for members in clusters if len(members) > 1):
            counts = self._counts[members]
            offsets = self._colors[members] - counts @ self._colors[members] / counts.sum()
            moments = offsets * counts[:, None]
            order = np.argsort(offsets @ np.linalg.eigh(moments.T @ offsets)[1][:, -1])
            left_counts = counts[order].cumsum()[:-1]
            gains = np.square(moments[order].cumsum(0)[:-1]).mean(1)
            gains *= 1 / left_counts + 1 / (counts.sum() - left_counts)
            size = int(gains.argmax()) + 1
            halves = members[order[:size]], members[order[size:]]
            weights = np.array([self._rate_weights[half].sum() for half in halves])
            bits = BITS_PER_ENTRY - ENTROPY_RATIO * weights @ np.log2(weights / weights.sum())
            splits.append(_Split(float(gains.max() / bits), halves))
        return splits

    def quantize_pixels(self, distortion_weight: float) -> Samples:
        """Return the quantized pixels, for a weight in bits per squared error of a pixel.

        The last split applies only to the first of the pixels, so that the error and the rate vary
        continuously with `distortion_weight`.
        """
        slopes = np.sort([split.slope for split in self._splits])[::-1]
        log_weights = -np.log([2 * slopes.max(initial=1), *slopes])
        split_count = np.interp(np.log(distortion_weight), log_weights, np.arange(len(log_weights)))
        mapping = np.tile(self._get_centroid(self._root), (len(self._root), 1)).astype(np.uint8)
        for split in self._splits[: int(split_count)]:
            for half in split.halves:
                mapping[half] = self._get_centroid(half)
        runs = mapping[self._run_colors]
        if fraction := split_count % 1:
            halves = self._splits[int(split_count)].halves
            affected = np.flatnonzero(np.isin(self._run_colors, np.concatenate(halves)))
            affected = affected[: int(fraction * len(affected))]
            for half in halves:
                mapping[half] = self._get_centroid(half)
            runs[affected] = mapping[self._run_colors[affected]]
        return runs.repeat(self._run_lengths, 0)
