"""Distortions as bilinear forms: for a small error e at x, D(x, x + e) is about e' A(x) e.

After appendix D of Kato et al. (2020). Images are (channels, rows, columns) in 8-bit code values.
"""

from collections.abc import Callable

import numpy as np

from rdcodec.common.arrays import Reals
from rdcodec.metrics import ssim

BilinearForm = Callable[[Reals, Reals], float]  # Returns v' A w.


def compute_inner_product(v: Reals, w: Reals) -> float:
    """Return the Euclidean inner product: the form of the squared error."""
    return float(np.sum(v * w, dtype=float))


def build_ssim_form(image: Reals, include_luminance: bool = True) -> BilinearForm:
    """Return the form of 1 - SSIM at `image`: Eq. 53, with the metric's window and constants."""
    vertical, horizontal = (
        ssim.build_blur_matrix(length - ssim.WINDOW_OVERLAP).astype(float)
        for length in image.shape[1:]
    )
    vertical, horizontal = vertical / vertical.sum(0), horizontal / horizontal.sum(0)

    def blur_planes(planes: Reals) -> Reals:
        return vertical.T @ planes @ horizontal

    mean = blur_planes(image)
    luminance = 2 * mean**2 + ssim.LUMINANCE_CONSTANT if include_luminance else np.inf
    contrast = 2 * (blur_planes(np.square(image, dtype=float)) - mean**2) + ssim.CONTRAST_CONSTANT

    def evaluate(v: Reals, w: Reals) -> float:
        mean_product = blur_planes(v) * blur_planes(w)
        covariance = blur_planes(v * w) - mean_product
        return float(np.mean(mean_product / luminance + covariance / contrast))

    return evaluate


def _build_padded_pyramid(planes: Reals) -> list[Reals]:
    scales = [planes]
    for _ in ssim.SCALE_WEIGHTS[1:]:
        scales.append(ssim.downsample_planes(scales[-1]))
    return list(map(ssim.pad_for_window, scales))


def build_ms_ssim_form(image: Reals) -> BilinearForm:
    """Return the form of 1 - MS-SSIM with symmetric padding, as in training.

    The sides of `image` must be multiples of 16.
    """
    *finer, coarsest = _build_padded_pyramid(image)
    forms = [build_ssim_form(scale, include_luminance=False) for scale in finer]
    forms.append(build_ssim_form(coarsest))

    def evaluate(v: Reals, w: Reals) -> float:
        pyramids = _build_padded_pyramid(v), _build_padded_pyramid(w)
        terms = zip(ssim.SCALE_WEIGHTS, forms, *pyramids, strict=True)
        return sum(weight * form(v_scale, w_scale) for weight, form, v_scale, w_scale in terms)

    return evaluate


def build_cross_entropy_form(probabilities: Reals, epsilon: float = 1e-6) -> BilinearForm:
    """Return the form of binary cross-entropy (Eq. 57).

    It is infinite at 0 and 1, so `probabilities` are mapped into [epsilon, 1 - epsilon].
    """
    x = epsilon + (1 - 2 * epsilon) * probabilities.astype(float)
    diagonal = (1 / x + 1 / (1 - x)) / 2
    return lambda v, w: compute_inner_product(v * diagonal, w)


def form_to_matrix(form: BilinearForm, shape: tuple[int, ...]) -> Reals:
    """Return the dense matrix A of `form` on flattened arrays of `shape`."""
    basis = np.eye(int(np.prod(shape))).reshape(-1, *shape)
    return np.array([[form(v, w) for w in basis] for v in basis])


def compute_log_volume(matrix: Reals, latent_count: int, gain: float) -> float:
    """Return the logarithm of the data volume per unit of latent volume (Eq. 37).

    The map is isometric to `matrix`, with latent distances `gain` times the data's, and spans the
    eigenvectors of the `latent_count` smallest eigenvalues.
    """
    return float(-np.log(gain**2 * np.linalg.eigvalsh(matrix)[:latent_count]).sum() / 2)


def compute_data_log_density(
    latent_log_density: float, matrix: Reals, latent_count: int, gain: float
) -> float:
    """Convert a log density of the latents to that of the data (Eq. 60)."""
    return latent_log_density - compute_log_volume(matrix, latent_count, gain)
