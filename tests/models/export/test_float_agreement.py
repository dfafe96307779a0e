"""A shipped model against its TensorFlow network, and the formulas that both sides implement."""

import numpy as np
import pytest
import tensorflow as tf

from rdcodec.benchmarks.fidelity import FidelityEvaluator
from rdcodec.coding.latent_coder import round_residuals
from rdcodec.inference.engine import load_engine
from rdcodec.inference.model_registry import get_model_path, open_model
from rdcodec.models.export.frequency_tables import LOG_SCALES
from rdcodec.models.network.layers import Gdn
from rdcodec.models.network.model import round_with_dead_zone

from samples import load_photograph

QUANTIZATION_STEPS = np.float32([3, 8, 14, 30, 60, 120, 200, 500])


@pytest.fixture(scope="module")
def evaluator():
    return FidelityEvaluator("psnr")


@pytest.fixture(scope="module")
def engine():
    return load_engine(open_model(get_model_path("psnr")))


@pytest.mark.parametrize("quantization_step", [14, 60])
def test_files_match_the_float_network(evaluator, quantization_step):
    # One differently rounded symbol changes later means, so one image's rate varies by 0.5%.
    images = load_photograph("astronaut", 512, 512), load_photograph("coffee", 384, 576)
    results = [evaluator.evaluate_image(pixels, quantization_step) for pixels in images]
    ratios = [result.payload_bpp / result.estimated_bpp for result in results]
    assert np.mean(ratios) == pytest.approx(1, abs=0.01)
    for result in results:
        assert result.payload_psnr == pytest.approx(result.float_psnr, abs=0.04)


def test_the_gradient_graph_matches_tensorflow(evaluator, engine, photo, monkeypatch):
    # The graph rounds gamma to float16. Another gamma moves the gradient's discontinuities.
    stored = property(lambda gdn: np.square(gdn.gamma_root).astype(np.float16).astype(np.float32))
    monkeypatch.setattr(Gdn, "gamma", stored)
    network = evaluator.network
    output_gradient = np.random.default_rng(0).standard_normal((3, 64, 128), np.float32)
    planes = (photo[:64, :128].transpose(2, 0, 1).astype(np.float32, order="C") - 128) / 30
    slices = [np.round(part) for part in engine.analyze(planes, 64)]
    gradients = engine.backpropagate(slices, 64, output_gradient)
    inputs = [tf.constant(part.transpose(1, 2, 0)[None]) for part in slices[1:]]
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        latents = network.context.from_slices(network.ops, inputs)
        image = network.synthesis(network.ops, latents, tf.fill((1, 1, 1, 1), 0.25))
        loss = tf.reduce_sum(output_gradient.transpose(1, 2, 0) * image)
    for actual, expected in zip(gradients[1:], tape.gradient(loss, inputs), strict=True):
        assert np.allclose(actual.transpose(1, 2, 0), expected[0], atol=2e-3)


def test_rate_conditions_match(evaluator, engine):
    expected = 256 * np.ravel(evaluator.network.compute_rate_condition(QUANTIZATION_STEPS))
    actual = list(map(engine.config.get_rate_condition, QUANTIZATION_STEPS))
    assert actual == pytest.approx(expected, abs=0.501)


def test_hyperlatents_use_the_same_rate_class(evaluator, engine, monkeypatch):
    network, classes, actual = evaluator.network, engine.config.hyperlatent_tables, []

    def code_slice(index, rectangle, means, table_indices):
        actual.append(classes.index(table_indices[:, 0, 0].tolist()))
        return np.zeros(means.shape, np.int16)

    for rate_condition in map(engine.config.get_rate_condition, QUANTIZATION_STEPS):
        engine.entropy_model.run_context_model(64, 64, rate_condition, code_slice, slice_count=1)
    # Under this prior, a hyperlatent costs as many bits as the index of its rate class.
    log_masses = np.float32(-np.log(2) * np.arange(len(classes))).reshape(1, 1, 1, -1, 1)
    monkeypatch.setattr(type(network.hyperlatent_prior), "log_prob", lambda *_: log_masses)
    expected = network.compute_hyperlatent_bits(tf.zeros((1, 1, 1, 1)), QUANTIZATION_STEPS)
    assert actual == np.rint(expected).tolist()
    assert set(actual) == set(range(len(classes)))


def test_dead_zone_rounding_matches(engine):
    # The stored offsets have four decimals, so residuals lie halfway between such numbers.
    magnitudes = np.arange(0.00005, 3, 0.0101)
    residuals, indices = np.meshgrid(
        np.float32([*magnitudes, *-magnitudes]), range(len(LOG_SCALES))
    )
    expected = round_with_dead_zone(residuals, np.float32(LOG_SCALES[indices]))
    assert np.array_equal(round_residuals(engine, residuals, indices), expected)
    assert not np.array_equal(expected, np.rint(residuals))
