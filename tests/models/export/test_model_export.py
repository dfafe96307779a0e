"""Each exported graph against the TensorFlow network that it was recorded from."""

from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf

from rdcodec import InvalidModelError
from rdcodec.entropy.frequency_table import SYMBOL_LIMIT
from rdcodec.inference.engine import load_engine
from rdcodec.inference.model_file import ModelFile
from rdcodec.inference.model_registry import open_model
from rdcodec.inference.texture_noise import generate_noise
from rdcodec.models.export.frequency_tables import TABLE_COUNT, compute_table_indices
from rdcodec.models.export.model_export import export_model
from rdcodec.models.export.model_import import import_network
from rdcodec.models.network.architecture import Architecture
from rdcodec.models.network.model import Network
from rdcodec.models.ops.moment_ops import MomentOps
from rdcodec.models.ops.moments import Moments

import reference
from golden_files import compute_digest, get_golden_model_path
from make_golden_model import ARCHITECTURE, create_network
from samples import compute_psnr, load_photograph

STEP, RATE_CONDITION, ORIGIN = 30.0, 64, (128, 64)
CONDITION_TENSOR = np.full((1, 1, 1, 1), RATE_CONDITION / 256, np.float32)


def to_tensor(planes):
    return tf.constant(planes.transpose(1, 2, 0)[None], tf.float32)


def to_planes(tensor):
    return np.ascontiguousarray(np.transpose(tensor[0], (2, 0, 1)))


def normalize_pixels(pixels):
    return (to_planes(pixels[None]).astype(np.float32) - 128) / STEP


def assert_close(actual, expected, tolerance=1e-4):
    assert np.abs(actual - expected).max() <= tolerance * np.abs(expected).max()


@pytest.fixture(scope="module")
def network():
    # The first levels are wide enough for Winograd convolutions and the blocked channel layout.
    first, second, *others = ARCHITECTURE.levels
    levels = (
        replace(first, trunk_channels=16, hidden_channels=32),
        replace(second, trunk_channels=32, hidden_channels=48),
        *others,
    )
    return create_network(replace(ARCHITECTURE, levels=levels))


@pytest.fixture(scope="module")
def model_path(network, tmp_path_factory):
    pixels = np.stack([load_photograph(name, 256, 256) for name in ("coffee", "chelsea")])
    path = tmp_path_factory.mktemp("export") / "model.rdm"
    path.write_bytes(export_model(network, [(pixels, np.float32([20, 60]))]))
    return path


@pytest.fixture(scope="module")
def engine(model_path):
    return load_engine(open_model(model_path))


@pytest.fixture(scope="module")
def image(photo):
    return normalize_pixels(photo[:128, :192])


@pytest.fixture(scope="module")
def slices(engine, image):
    return engine.analyze(image, RATE_CONDITION)


@pytest.fixture(scope="module")
def noise(network):
    return to_tensor(generate_noise((network.architecture.noise_channels, 32, 48), 32, 16))


def test_analysis(network, image, slices):
    latents = network.analysis(network.ops, to_tensor(image), CONDITION_TENSOR)
    expected = network.context.to_slices(network.ops, latents)
    for actual, tensor in zip(slices[1:], expected, strict=True):
        assert_close(actual, to_planes(tensor), 1e-3)


def test_synthesis_and_its_gradient(network, engine, slices, noise):
    inputs = [to_tensor(part) for part in slices[1:]]
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        latents = network.context.from_slices(network.ops, inputs)
        expected = network.synthesis(network.ops, latents, CONDITION_TENSOR, noise)
    assert_close(engine.synthesize(slices, RATE_CONDITION, ORIGIN), to_planes(expected))
    assert np.abs(engine.synthesize(slices, RATE_CONDITION) - to_planes(expected)).max() > 0.01

    gradient = np.random.default_rng(0).standard_normal((3, 128, 192), np.float32)
    actual = engine.backpropagate(slices, RATE_CONDITION, gradient, ORIGIN)
    expected_gradients = tape.gradient(expected, inputs, to_tensor(gradient))
    for part, tensor in zip(actual[1:], expected_gradients, strict=True):
        assert_close(part, to_planes(tensor), 1e-3)


def test_uncertainty(network, engine, slices, noise):
    ops, variances = MomentOps(network.ops), [np.full_like(part, 1 / 12) for part in slices]
    inputs = [Moments(*map(to_tensor, pair)) for pair in zip(slices, variances, strict=True)]
    latents = network.context.from_slices(ops, inputs[1:])
    expected = network.synthesis(ops, latents, ops.constant(CONDITION_TENSOR), ops.constant(noise))
    actual = engine.compute_variance(slices, variances, RATE_CONDITION, ORIGIN)
    assert_close(actual, to_planes(expected.variance), 1e-3)


def test_context_graphs_follow_the_simulated_arithmetic(network, engine, slices):
    recorded = []

    def record_slice(index, rectangle, means, table_indices):
        recorded.append((np.rint(slices[index] - means), means, table_indices))
        return recorded[-1][0]

    engine.entropy_model.run_context_model(128, 192, RATE_CONDITION, record_slice)
    remaining = iter(recorded[1:])

    def compare_slice(expected_means, log_scales):
        symbols, means, table_indices = next(remaining)
        expected_indices = compute_table_indices(to_planes(log_scales)).clip(0, TABLE_COUNT - 1)
        # Training does not round the fixed-point levels, so a few 8-bit codes differ by one.
        assert np.abs(means - to_planes(expected_means)).mean() < 0.1 * means.std()
        assert np.abs(table_indices - expected_indices).mean() < 0.3
        return to_tensor(symbols)

    network.context(network.ops, to_tensor(recorded[0][0]), CONDITION_TENSOR, compare_slice)
    assert next(remaining, None) is None


def test_context_graphs_are_exact_for_any_symbols(model_path, engine):
    def code_slice(index, table_indices):
        values = [-SYMBOL_LIMIT, -9, -1, 0, 0, 1, 2, SYMBOL_LIMIT + 1]
        return np.random.default_rng(index).choice(values, table_indices.shape)

    expected = reference.Model(model_path).run_context_model(128, 64, -99, code_slice)
    actual = engine.entropy_model.run_context_model(
        128, 64, -99, lambda index, _, means, tables: code_slice(index, tables)
    )
    assert compute_digest(part * 256 for part in actual) == compute_digest(expected)


@pytest.mark.parametrize(("factor", "slice_count"), [(4, 17), (8, 13)])
def test_a_preview_approximates_the_box_filtered_synthesis(engine, slices, factor, slice_count):
    assert engine.config.preview_slice_counts[factor] == slice_count
    full = engine.synthesize(slices, RATE_CONDITION)
    expected = full.reshape(3, 128 // factor, factor, 192 // factor, factor).mean((2, 4))
    actual = engine.synthesize_preview(slices[:slice_count], RATE_CONDITION, factor)
    assert compute_psnr(expected * STEP, actual * STEP) > 30


def test_a_model_of_the_default_size_takes_at_most_2_5_bytes_for_each_weight():
    network = Network(Architecture())
    weight_count = sum(x.size for x in network.weights.get_values().values())
    assert len(export_model(network)) <= 2.5 * weight_count


@pytest.mark.parametrize("format_version", [1, 2])
def test_a_model_of_either_format_can_be_trained_further(format_version):
    model = open_model(get_golden_model_path(format_version))
    network, stored = import_network(model), model.read_weights()
    assert all(np.array_equal(x, stored[name]) for name, x in network.weights.get_values().items())


def test_export_is_deterministic_and_squares_large_weights_without_overflow(image):
    network = import_network(open_model(get_golden_model_path(1)))
    network.synthesis.levels[1].blocks[0].input_projection.kernel[0, 0, 0, 0].assign(300.0)
    data = export_model(network)
    assert export_model(import_network(ModelFile(data))) == data
    engine = load_engine(ModelFile(data))
    slices = engine.analyze(image, 0)
    assert np.isfinite(engine.compute_variance(slices, list(map(np.ones_like, slices)), 0)).all()
    assert not engine.config.preview_slice_counts  # There were no images to fit them to.


@pytest.mark.parametrize("value", [np.nan, 1e5])
def test_diverged_weights_are_rejected(value):
    network = create_network()
    network.weights.variables["side.leave.bias"].assign_add([value, 0])
    with pytest.raises(InvalidModelError, match=r"side\.leave\.bias have diverged"):
        export_model(network)
