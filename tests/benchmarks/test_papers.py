"""The parts of the papers' experiments that have a known answer, and the manual's examples."""

import re
import shlex
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from click.testing import CliRunner
from sklearn.metrics import precision_recall_fscore_support

from rdcodec.benchmarks.papers import anomaly, normality, toy, vaes
from rdcodec.models.ops.moments import Moments
from rdcodec.models.vae import Vae, compute_kl_divergence, estimate_total_correlation

MANUAL = (Path(__file__).parents[2] / "docs" / "papers.md").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def patches(photo):
    return photo.reshape(24, 8, 32, 8, 3).swapaxes(1, 2).reshape(-1, 8, 8, 3) / np.float32(255)


def run_experiment(module, *arguments):
    """Return the cells of the printed tables, by the first cell of each row."""
    result = CliRunner().invoke(module.main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    rows = (line.strip("| ").split(" | ") for line in result.stdout.splitlines())
    return {name: cells for name, *cells in rows}


def run_manual_example(heading):
    """Execute the first Python block after `heading`, and return its variables."""
    variables = {}
    exec(re.search(rf"# {heading}\n.*?```python\n(.*?)```", MANUAL, re.DOTALL)[1], variables)
    return variables


def test_the_kl_divergence_of_a_gaussian():
    latents = Moments(tf.constant([[0.0, 2.0]]), tf.constant([[1.0, np.e]]))
    assert float(compute_kl_divergence(latents)[0]) == pytest.approx(1 + np.e / 2)


@pytest.mark.parametrize("correlation", [0.0, 0.8])
def test_the_total_correlation_of_two_gaussians(correlation):
    rng, variance = np.random.default_rng(0), 0.19
    covariance = [[1 - variance, correlation], [correlation, 1 - variance]]
    means = rng.multivariate_normal([0, 0], covariance, 1500)
    samples = tf.constant(means + rng.normal(0, variance**0.5, means.shape))
    latents = Moments(tf.constant(means), np.full_like(means, variance))
    actual = np.mean(estimate_total_correlation(latents, samples))
    assert actual == pytest.approx(-np.log(1 - correlation**2) / 2, abs=0.05)


def test_the_rv_decoder_without_variance_is_the_ordinary_one():
    model = Vae(8, 3, propagate=True)
    means = tf.random.stateless_normal((4, model.latent_size), [0, 0])
    output = model.reconstruct(Moments(means, 0 * means), None)
    assert np.allclose(output.mean, model.decode(means), atol=1e-5)


@pytest.mark.parametrize("propagate", [False, True])
@pytest.mark.parametrize("name", vaes.MODELS)
def test_each_vae_halves_its_error(patches, name, propagate):
    model = vaes.MODELS[name](8, 3, propagate)
    initial_mse = vaes.evaluate_model(model, patches).mse
    assert list(vaes.iter_training(model, patches, 120))[-1] == 120
    assert vaes.evaluate_model(model, patches).mse < initial_mse / 2


def test_sums_approach_the_normal_and_a_relu_does_not(tmp_path):
    distances = run_experiment(normality, "--output-dir", tmp_path)
    # One uniform operand is 0.057 from the normal with its variance.
    assert float(distances["uniform + scalar"][0]) == pytest.approx(0.057, abs=0.01)
    assert float(distances["uniform + uniform"][-1]) < 0.02
    assert float(distances["Convolution"][0]) < 0.025
    assert float(distances["Convolution, ReLU"][0]) > 0.2
    assert len(list(tmp_path.glob("*.png"))) == 2


def test_radogaga_recovers_a_gaussian_density(tmp_path):
    rng = np.random.default_rng(0)
    sources = rng.standard_normal((2000, 3))
    densities = np.exp(-np.sum(sources**2, 1) / 2)
    table = np.column_stack([sources @ rng.uniform(-1, 1, (3, 16)), densities])
    np.savetxt(tmp_path / "toy.csv", table, delimiter=",")
    rows = run_experiment(toy, tmp_path, "--steps", 175, "--seeds", 1, "--output-dir", tmp_path)
    assert float(rows["RaDOGAGA"][0]) > 0.9


def test_detection_scores_match_scikit_learn():
    rng = np.random.default_rng(0)
    is_anomalous = rng.random(200) < 0.2
    scores = rng.normal(size=200) - is_anomalous
    is_flagged = scores < np.quantile(scores, 0.15)
    expected = precision_recall_fscore_support(is_anomalous, is_flagged, average="binary")[:3]
    assert anomaly.compute_detection_scores(scores, is_anomalous, 0.15) == pytest.approx(expected)


def test_the_commands_in_the_manual_parse(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("data", "train", "validation"):
        Path(name).mkdir()
    experiments = set()
    for command in re.findall(r"^    (python .*)", MANUAL, re.MULTILINE):
        _, flag, module_name, *arguments = shlex.split(command)
        assert flag == "-m"
        import_module(module_name).main.make_context(module_name, arguments)
        experiments.add(module_name.rpartition(".")[2])
    assert experiments == {"anomaly", "isometry", "normality", "objectives", "toy", "vaes"}


def test_the_rv_example_in_the_manual(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    variables = run_manual_example("RV layers")
    noise = np.random.default_rng(0).normal(0, 0.1, (10_000, 8))
    outputs, _ = variables["model"]([1 + noise, 0 * noise])
    assert np.allclose(variables["mean"], np.mean(outputs, 0), atol=0.01)
    assert np.all(np.array(variables["variance"]) > 0)


def test_the_objective_example_in_the_manual():
    variables = run_manual_example("The objective on your own model")
    jacobian = variables["decoder"].get_weights()[0]
    expected = np.eye(2) * 6 / variables["LAMBDA"]
    assert np.allclose(jacobian @ jacobian.T, expected, atol=0.15 * expected.max())


def test_the_anomaly_example_in_the_manual():
    assert run_manual_example("Anomaly detection")["labels"].tolist() == [1, -1]
