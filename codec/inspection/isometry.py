"""The isometry test: whether a map preserves the inner products of small tangent vectors."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from rdcodec.common.arrays import Reals
from rdcodec.inspection.forms import BilinearForm, compute_inner_product

TANGENT_NORM = 0.01

Map = Callable[[Reals], Reals]


@dataclass(frozen=True)
class InnerProducts:
    """Each tangent pair's inner product in the latent space and in the data space."""

    latent: Reals
    data: Reals

    @property
    def correlation(self) -> float:
        """Pearson's correlation coefficient, which is 1 for an isometry."""
        return float(np.corrcoef(self.latent, self.data)[0, 1])

    @property
    def slope(self) -> float:
        """The least-squares slope of `data` against `latent`, through the origin."""
        return float(self.latent @ self.data / (self.latent @ self.latent))


@dataclass(frozen=True)
class Probe:
    """A latent `point`, its decoded `data`, the metric's `form` there, and two latent tangents."""

    point: Reals
    data: Reals
    form: BilinearForm
    tangents: tuple[Reals, Reals]


def sample_tangent_pair(mask: Reals, rng: np.random.Generator) -> tuple[Reals, Reals]:
    """Return two vectors of norm TANGENT_NORM that are zero where the Boolean `mask` is false.

    Their angle is uniform on (0, pi); independent vectors would all be nearly orthogonal.
    """
    basis = np.linalg.qr(rng.standard_normal((int(mask.sum()), 2)))[0]
    angles = rng.uniform(0, 2 * np.pi) + np.array([0, rng.uniform(0, np.pi)])
    pair = np.zeros((2, *mask.shape), np.float32)
    pair[:, mask] = TANGENT_NORM * (basis @ [np.cos(angles), np.sin(angles)]).T
    return pair[0], pair[1]


def compute_differential(function: Map, point: Reals, tangent: Reals) -> Reals:
    """Return the central difference of `function` at `point` along `tangent`."""
    return function(point + tangent / 2) - function(point - tangent / 2)


def measure_isometry(encode: Map, decode: Map, probes: Iterable[Probe]) -> dict[str, InnerProducts]:
    """Return the inner products through the "decoder" and through the "encoder".

    The encoder receives the decoded tangents, because it may ignore directions off the manifold.
    """
    pairs: dict[str, list[tuple[float, float]]] = {"decoder": [], "encoder": []}
    for probe in probes:
        decoded = [compute_differential(decode, probe.point, v) for v in probe.tangents]
        encoded = [compute_differential(encode, probe.data, v) for v in decoded]
        data_product = probe.form(*decoded)
        pairs["decoder"].append((compute_inner_product(*probe.tangents), data_product))
        pairs["encoder"].append((compute_inner_product(*encoded), data_product))
    return {name: InnerProducts(*np.transpose(values)) for name, values in pairs.items()}


def compute_relative_range(norms: Reals) -> float:
    """Return max(norms) / min(norms) - 1."""
    return float(norms.max() / norms.min() - 1)
