"""RaDOGAGA on vectors, against the closed forms of the paper's appendices."""

import numpy as np
import pytest
import tensorflow as tf
from scipy import special, stats

from rdcodec.models.embedding.autoencoder import (
    Autoencoder,
    compute_cross_entropy,
    compute_isometric_gain,
)
from rdcodec.models.embedding.fitting import Fitter
from rdcodec.models.embedding.priors import FactorizedPrior, GaussianMixture
from rdcodec.models.losses.objectives import add_noise
from rdcodec.models.network.parameters import ParameterStore


def sample_gaussian_rows(deviations):
    rows = np.random.default_rng(0).standard_normal((20_000, len(deviations)))
    return (rows / rows.std(0) * deviations).astype(np.float32)


@pytest.mark.parametrize(("log_floor", "lambda1"), [(1e-3, 4.0), (None, 4.0), (None, 10.0)])
def test_the_linear_case_in_one_dimension(log_floor, lambda1):
    weights, lambda2 = ParameterStore(0), 24.0
    autoencoder = Autoencoder.create(weights, (1, 1))
    weights.assign({name: np.full_like(x, x.ndim > 1) for name, x in weights.get_values().items()})

    def compute_entropy(latents, _):
        return tf.math.log(tf.math.reduce_std(latents))

    def compute_loss(x, seed):
        return autoencoder.compute_radogaga_loss(
            x, seed, compute_entropy, (lambda1, lambda2), log_floor
        )

    Fitter(weights, compute_loss).fit(sample_gaussian_rows([1]), 3000, 512, 5e-3)
    a, b = (weights.get_values()[f"{side}.0.kernel"].item() for side in ("encoder", "decoder"))
    assert a * b == pytest.approx(1 if log_floor else (1 + (1 - 2 / lambda1) ** 0.5) / 2, abs=0.005)
    assert b == pytest.approx(1 / compute_isometric_gain(lambda2), rel=0.02)


def test_latent_variances_follow_the_principal_components():
    weights, lambda2, deviations = ParameterStore(0), 300.0, np.array([2, 1, 0.5])
    rows = sample_gaussian_rows(deviations) @ stats.ortho_group.rvs(6, random_state=0)[:3].astype(
        "f4"
    )
    autoencoder = Autoencoder.create(weights, (6, 3), latent_gain=4)
    prior = FactorizedPrior(weights, 3)

    def compute_loss(x, seed):
        def compute_rate(latents, _):
            return prior.compute_energy(*add_noise([latents], seed))

        return autoencoder.compute_radogaga_loss(x, seed, compute_rate, (lambda2, lambda2))

    Fitter(weights, compute_loss).fit(rows, 4000, 256, 1e-2)
    latents = autoencoder.encode(rows).numpy()
    expected = (compute_isometric_gain(lambda2) * deviations) ** 2
    assert np.sort(latents.var(0))[::-1] == pytest.approx(expected, rel=0.08)
    assert np.abs(np.corrcoef(latents.T) - np.eye(3)).max() < 0.1


def test_the_mixture_energy_matches_scipy():
    rng = np.random.default_rng(0)
    factors, means, points = (
        rng.normal(size=(2, 3, 3)),
        rng.normal(size=(2, 3)),
        rng.normal(size=(9, 3)),
    )
    mixture = GaussianMixture(np.array([0.3, 0.7]), means, factors @ factors.swapaxes(1, 2))
    density = sum(
        weight * stats.multivariate_normal(mean, covariance).pdf(points)
        for weight, mean, covariance in zip(*mixture, strict=True)
    )
    assert mixture.compute_energy(tf.constant(points)).numpy() == pytest.approx(-np.log(density))


def test_cross_entropy_is_the_bernoulli_kl_divergence():
    a, b = np.random.default_rng(0).uniform(0.01, 0.99, (2, 5, 7))
    expected = (special.rel_entr(a, b) + special.rel_entr(1 - a, 1 - b)).sum(1)
    assert compute_cross_entropy(a, b).numpy() == pytest.approx(expected, rel=1e-3)
