import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import special, stats
from skimage.metrics import structural_similarity

import rdcodec
from rdcodec.inference.engine import load_engine
from rdcodec.inference.model_registry import get_model_path, open_model
from rdcodec.inspection import forms, isometry, report
from rdcodec.inspection.measurements import ModelInspector
from rdcodec.models.losses.distortion import compute_ms_ssim_loss
from rdcodec.options import DEFAULT_TUNE, TUNES


def create_inspector(photo, tune):
    return ModelInspector(load_engine(open_model(get_model_path(tune)), 1, "cpu"), photo, 30.0)


@pytest.mark.parametrize("offset", [0.0, 0.02])
def test_the_ssim_form_matches_scikit_image_for_small_errors(photo, offset):
    image = photo[:40, :50].transpose(2, 0, 1).astype(float)
    error = np.random.default_rng(0).normal(offset, 0.02, image.shape)
    options = {"gaussian_weights": True, "use_sample_covariance": False, "data_range": 255}
    expected = 1 - structural_similarity(image, image + error, channel_axis=0, **options)
    assert forms.build_ssim_form(image)(error, error) == pytest.approx(expected, rel=0.01)


def test_the_ms_ssim_form_matches_the_training_distortion_for_small_errors(photo):
    image = photo[:64, :128].astype(np.float32)
    noise = np.random.default_rng(0).normal(0, 0.2, (2, *image.shape))
    error = (noise[0] + noise[1, ::16, ::16].repeat(16, 0).repeat(16, 1)).astype(np.float32)
    expected = float(compute_ms_ssim_loss(image[None], (image + error)[None]))
    image, error = image.transpose(2, 0, 1), error.transpose(2, 0, 1)
    assert forms.build_ms_ssim_form(image)(error, error) == pytest.approx(expected, rel=0.02)


def test_the_cross_entropy_form_matches_the_divergence_for_small_errors():
    rng = np.random.default_rng(0)
    x, error = rng.uniform(0.05, 0.95, 100), rng.normal(0, 1e-4, 100)
    expected = np.sum(special.rel_entr(x, x + error) + special.rel_entr(1 - x, 1 - x - error))
    assert forms.build_cross_entropy_form(x)(error, error) == pytest.approx(expected, rel=0.005)
    assert np.isfinite(forms.build_cross_entropy_form(np.array([0.0, 1.0]))(error[:2], error[:2]))


def test_the_density_correction_inverts_a_map_isometric_to_cross_entropy():
    gain, latents = 3.0, np.array([2.0, 4.5, 5.5])
    # x = sin(z / scale)**2 is isometric to cross-entropy, and its density follows from dx / dz.
    scale = gain * np.sqrt(2)
    x, slopes = np.sin(latents / scale) ** 2, np.sin(2 * latents / scale) / scale
    matrix = forms.form_to_matrix(forms.build_cross_entropy_form(x), x.shape)
    corrected = forms.compute_data_log_density(-1.5, matrix, 3, gain)
    assert corrected == pytest.approx(-1.5 - np.log(slopes).sum(), abs=1e-4)


def test_the_volume_is_the_product_of_the_jacobians_singular_values(photo):
    image = photo[None, :11, :11, 0].astype(float)
    matrix = forms.form_to_matrix(forms.build_ssim_form(image), image.shape)
    values, vectors = np.linalg.eigh(matrix)
    jacobian = vectors[:, :4] / np.sqrt(values[:4]) @ stats.ortho_group.rvs(4, random_state=0) / 5
    assert jacobian.T @ matrix @ jacobian * 25 == pytest.approx(np.eye(4), abs=1e-6)
    expected = np.log(np.linalg.svd(jacobian, compute_uv=False)).sum()
    assert forms.compute_log_volume(matrix, 4, 5.0) == pytest.approx(expected)


def test_tangent_pairs_have_a_uniform_angle():
    rng, mask = np.random.default_rng(0), np.arange(60) < 50
    pairs = np.array([isometry.sample_tangent_pair(mask, rng) for _ in range(500)]) / 0.01
    assert np.linalg.norm(pairs, axis=2) == pytest.approx(1, abs=1e-5)
    assert not pairs[..., 50:].any()
    angles = np.arccos((pairs[:, 0] * pairs[:, 1]).sum(1).clip(-1, 1))
    assert stats.kstest(angles, stats.uniform(0, np.pi).cdf).pvalue > 0.01


@pytest.mark.parametrize(("gains", "is_isometric"), [((2, 2, 2), True), ((6, 1, 0.2), False)])
def test_the_isometry_test_distinguishes_uniform_from_anisotropic_scaling(gains, is_isometric):
    rng, decoder = np.random.default_rng(0), stats.ortho_group.rvs(8, random_state=0)[:, :3] * gains
    tangents = [isometry.sample_tangent_pair(np.ones(3, bool), rng) for _ in range(200)]
    point = rng.normal(size=3)
    probes = [
        isometry.Probe(point, decoder @ point, forms.compute_inner_product, pair)
        for pair in tangents
    ]
    for products in isometry.measure_isometry(
        np.linalg.pinv(decoder).dot, decoder.dot, probes
    ).values():
        if is_isometric:
            assert (products.correlation, products.slope) == pytest.approx((1, 4), rel=1e-4)
        else:
            assert products.correlation < 0.85


def test_the_bit_map_sums_to_the_payload_size(photo):
    payload = rdcodec.info(rdcodec.compress(photo, step=30, tune="psnr"))["sections"]["latents"]
    assert create_inspector(photo, "psnr").compute_bit_map().sum() / 8 == pytest.approx(
        payload, rel=0.02
    )


@pytest.mark.parametrize("tune", TUNES)
def test_propagated_uncertainty_follows_monte_carlo(photo, tune):
    inspector = create_inspector(photo, tune)
    propagated, sampled = inspector.propagate_uncertainty(), inspector.sample_uncertainty(40)
    assert np.corrcoef(propagated.ravel(), sampled.ravel())[0, 1] > 0.8
    assert 0.9 < propagated.mean() / sampled.mean() < 1.4


def test_a_model_with_a_noise_input_and_other_slices_can_be_inspected(photo):
    engine = load_engine(open_model(Path(__file__).parents[2] / "golden/format2.rdm"))
    inspector = ModelInspector(engine, photo[:50, :70], 30.0)
    assert 4 * len(inspector.channels) == sum(count for count, _ in engine.config.slices[1:])
    assert inspector.measure_inner_products(12)["decoder"].correlation > 0.8
    propagated, sampled = inspector.propagate_uncertainty(), inspector.sample_uncertainty(20)
    assert propagated.mean() == pytest.approx(sampled.mean(), rel=0.2)


def test_inspect_writes_its_figures_and_does_not_overwrite_other_files(
    run_cli, run_failing_cli, monkeypatch
):
    monkeypatch.setattr(report, "TANGENT_PAIR_COUNT", 12)
    Image.new("LA", (3, 1), (7, 9)).save("dot.png")
    run_cli("inspect", "dot.png")
    stdout = run_cli("inspect", "photo.png", "--step", "20").stdout
    output_directory = Path("inspect-results")
    summary = json.loads((output_directory / "summary.json").read_text())
    assert summary["decoder_correlation"] > 0.9
    assert f"{summary['encoder_slope']:.4g}" in stdout
    slices = open_model(get_model_path(DEFAULT_TUNE)).config.slices
    channel_count = sum(channels for channels, _ in slices[1:]) // 4
    assert len(summary["variances"]) == len(summary["jacobian_norms"]) == channel_count
    assert all(Image.open(output_directory / name).width > 500 for name in report.FIGURE_FILES)
    (output_directory / "summary.json").write_text("{}")
    assert "already exists" in run_failing_cli("inspect", "photo.png")
    assert "missing.png" in run_failing_cli("inspect", "missing.png", "--output-dir", "other")
