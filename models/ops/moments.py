"""The mean and variance of nonlinear functions of independent Gaussians."""

import math
from typing import NamedTuple, Protocol

from rdcodec.models.ops.protocol import Ops, Tensor, Weight

TINY_VARIANCE = 1e-12
MAX_STANDARD_SCORE = 6.0


class Moments(NamedTuple):
    """The elementwise mean and variance of a random tensor."""

    mean: Tensor
    variance: Tensor


class MomentBackend(Ops, Protocol):
    """What the formulas need, besides arithmetic operators on tensors and on weights."""

    def erf(self, x: Tensor) -> Tensor: ...

    def exp(self, x: Tensor) -> Tensor: ...

    def transpose_matrix(self, matrix: Weight) -> Weight: ...

    def get_diagonal(self, matrix: Weight) -> Weight: ...


def compute_deviation(x: Moments) -> Tensor:
    """Return the standard deviation of `x`, which is never 0."""
    return (x.variance + TINY_VARIANCE) ** 0.5


def _compute_relu_moments(ops: MomentBackend, x: Moments) -> tuple[Tensor, Tensor, Tensor]:
    """Return P(x > 0), the mean of max(x, 0), and its variance minus P(x > 0) * var(x)."""
    deviation = compute_deviation(x)
    score = ops.clip(x.mean / deviation, -MAX_STANDARD_SCORE, MAX_STANDARD_SCORE)
    cdf = 0.5 + 0.5 * ops.erf(score / math.sqrt(2))
    pdf = ops.exp(score * score * -0.5) / math.sqrt(2 * math.pi)
    correction = score * (score * cdf * (1 - cdf) + pdf * (1 - 2 * cdf)) - pdf * pdf
    return cdf, x.mean * cdf + deviation * pdf, x.variance * correction


def propagate_maximum(ops: MomentBackend, a: Moments, b: Moments) -> Moments:
    """Return the moments of max(a, b) (Clark, 1961), in a form that avoids cancellation."""
    difference = Moments(a.mean - b.mean, a.variance + b.variance)
    probability, relu_mean, variance_correction = _compute_relu_moments(ops, difference)
    variance = probability * a.variance + (1 - probability) * b.variance + variance_correction
    return Moments(b.mean + relu_mean, ops.relu(variance))


def propagate_leaky_relu(ops: MomentBackend, x: Moments, slope: float) -> Moments:
    """Return the moments of slope * x + (1 - slope) * max(x, 0); with `slope` -1, of |x|."""
    probability, relu_mean, variance_correction = _compute_relu_moments(ops, x)
    variance = x.variance * (probability + slope**2 * (1 - probability))
    variance += (1 - slope) ** 2 * variance_correction
    return Moments(slope * x.mean + (1 - slope) * relu_mean, ops.relu(variance))


def propagate_gdn(ops: MomentBackend, x: Moments, beta: Weight, gamma: Weight) -> Moments:
    """Return the moments of x / (beta + |x| @ gamma), expanded about the means.

    The expansion is accurate while the divisor's standard deviation is small relative to its mean.
    """
    magnitude, kernel = propagate_leaky_relu(ops, x, -1.0), gamma[None, None]
    divisor = ops.conv(magnitude.mean, kernel, beta, padded=False)
    divisor_variance = ops.conv(magnitude.variance, kernel * kernel, 0 * beta, padded=False)
    relative_variance = divisor_variance / divisor**2
    # Each element is also in its own divisor: cov(x, |x|) = var(x) * (2 P(x > 0) - 1).
    covariance = x.variance * (2 * _compute_relu_moments(ops, x)[0] - 1)
    covariance = ops.scale(covariance / divisor, ops.get_diagonal(gamma))
    mean = x.mean * (1 + relative_variance) - covariance
    variance = ops.relu(x.variance - 2 * x.mean * covariance + x.mean**2 * relative_variance)
    return Moments(mean / divisor, variance / divisor**2)
