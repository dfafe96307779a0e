"""The synthesis on random variables: `SynthesisOps` whose tensors are a mean and a variance."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rdcodec.models.ops.moments import (
    MomentBackend,
    Moments,
    compute_deviation,
    propagate_gdn,
    propagate_leaky_relu,
)
from rdcodec.models.ops.protocol import ResidualBranch, Tensor, Weight


class MomentOps:
    """Computes in `backend`. Elements are assumed independent, except in `add_residual`."""

    def __init__(self, backend: MomentBackend) -> None:
        self._backend = backend

    def constant(self, x: Tensor) -> Moments:
        """Return `x` with a variance of 0."""
        return Moments(x, x * 0.0)

    def conv(self, x: Moments, kernel: Weight, bias: Weight, padded: bool) -> Moments:
        return Moments(
            self._backend.conv(x.mean, kernel, bias, padded),
            self._backend.conv(x.variance, kernel * kernel, 0 * bias, padded),
        )

    def gdn(self, x: Moments, beta: Weight, gamma: Weight) -> Moments:
        return propagate_gdn(self._backend, x, beta, gamma)

    def add(self, a: Moments, b: Moments) -> Moments:
        return Moments(a.mean + b.mean, a.variance + b.variance)

    def begin_residual(self, x: Moments) -> Moments:
        return x

    def add_residual(self, x: Moments, branch: ResidualBranch) -> Moments:
        """Branches learn to cancel noise, so each element's path through one is linearized."""
        backend, output = self._backend, branch.output
        input_matrix, gains = branch.input_kernel[0, 0], branch.gdn_output.mean
        if not branch.is_gated:
            input_matrix = input_matrix @ branch.spatial_kernel[1, 1]
            gains = compute_deviation(branch.gdn_output) / compute_deviation(branch.gdn_input)
        paths = backend.transpose_matrix(input_matrix) * branch.output_kernel[0, 0]
        zeros = np.zeros(paths.shape[1], np.float32)
        slope = backend.conv(gains, paths[None, None], zeros, padded=False)
        independent_variance = backend.relu(output.variance - x.variance * slope * slope)
        variance = x.variance * (1 + slope) * (1 + slope) + independent_variance
        return Moments(x.mean + output.mean, variance)

    def multiply(self, a: Moments, b: Moments) -> Moments:
        variance = a.variance * (b.variance + b.mean * b.mean) + b.variance * a.mean * a.mean
        return Moments(a.mean * b.mean, variance)

    def relu(self, x: Moments) -> Moments:
        return propagate_leaky_relu(self._backend, x, 0.0)

    def concat(self, parts: Sequence[Moments]) -> Moments:
        return Moments(*map(self._backend.concat, zip(*parts, strict=True)))

    def depth_to_space(self, x: Moments, factor: int) -> Moments:
        return Moments(*(self._backend.depth_to_space(part, factor) for part in x))

    def pad_symmetric(self, x: Moments, margin: int, parities: Any) -> Moments:
        return Moments(
            self._backend.pad_symmetric(x.mean, margin, parities),
            self._backend.pad_symmetric(x.variance, margin, np.abs(parities)),
        )

    def crop(self, x: Moments, margin: int) -> Moments:
        return Moments(*(self._backend.crop(part, margin) for part in x))
