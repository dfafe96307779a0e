"""Each RV layer against 10,000 samples through the ordinary layer, and as a Keras layer."""

import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

from rdcodec.models import rv
from rdcodec.models.ops.moments import propagate_maximum
from rdcodec.models.ops.tensorflow_ops import TensorFlowOps

SAMPLE_COUNT, SHAPE = 10_000, (1, 4, 4, 3)
layers = tf.keras.layers


def sample_gaussian(seed=0):
    rng = np.random.default_rng(seed)
    mean, deviation = rng.normal(size=SHAPE), rng.uniform(0.3, 1, SHAPE)
    samples = mean + deviation * rng.normal(size=(SAMPLE_COUNT, *SHAPE[1:]))
    mean, variance, samples = (tf.constant(x, tf.float32) for x in (mean, deviation**2, samples))
    return rv.Moments(mean, variance), samples


def assert_within_sampling_error(moments, samples):
    samples = np.asarray(samples, float)
    for actual, terms in zip(moments, (samples, (samples - samples.mean(0)) ** 2), strict=True):
        assert actual.shape[1:] == terms.shape[1:]
        # The constant covers events too rare to be among the samples.
        tolerance = 4.5 * terms.std(0) / SAMPLE_COUNT**0.5 + 1e-4
        assert np.all(abs(actual[0] - terms.mean(0)) <= tolerance)


@pytest.mark.parametrize(
    ("layer", "reference"),
    [
        (rv.Dense(5), None),
        (rv.Conv2D(4, 3), None),
        (rv.Conv2D(4, 2, strides=2, padding="valid"), None),
        (rv.Conv2DTranspose(2, 3, strides=2), None),
        (rv.ReLU(), tf.nn.relu),
        (rv.LeakyReLU(0.3), layers.LeakyReLU(0.3)),
        (rv.Sigmoid(), tf.sigmoid),
        (rv.Tanh(), tf.tanh),
        (rv.Reshape((2, -1)), layers.Reshape((2, -1))),
        (rv.AveragePooling2D(), layers.AveragePooling2D()),
        (rv.UpSampling2D(), layers.UpSampling2D()),
    ],
    ids=lambda layer: type(layer).__name__,
)
def test_exact_layers(layer, reference):
    moments, samples = sample_gaussian()
    assert_within_sampling_error(layer(moments), (reference or layer.plain)(samples))


@pytest.mark.parametrize("activation", [*rv.NEGATIVE_SLOPES, *rv.SMOOTH_ACTIVATIONS, tf.nn.relu])
def test_activation_arguments(activation):
    tf.keras.utils.set_random_seed(0)
    (moments, samples), layer = sample_gaussian(), rv.Dense(2, activation=activation)
    reference = layers.Activation(activation)
    assert_within_sampling_error(layer(moments), reference(layer.plain(samples)))


def test_an_activation_that_is_not_elementwise_is_rejected():
    with pytest.raises(ValueError, match="softmax"):
        rv.Dense(2, activation="softmax")


def test_sum_and_maximum_of_two_inputs():
    (a, first), (b, second) = sample_gaussian(1), sample_gaussian(2)
    assert_within_sampling_error(rv.Add()([a, b]), first + second)
    assert_within_sampling_error(rv.Add()([a, b.mean]), first + b.mean)
    maximum = propagate_maximum(TensorFlowOps(), a, b)
    assert_within_sampling_error(maximum, tf.maximum(first, second))


def test_batch_normalization_in_training_and_inference():
    moments, samples = sample_gaussian()
    layer, reference = rv.BatchNormalization(momentum=0), layers.BatchNormalization(momentum=0)
    for training in (True, False):
        assert_within_sampling_error(
            layer(moments, training=training), reference(samples, training=training)
        )


@pytest.mark.parametrize(
    ("layer", "mean_tolerance", "deviation_tolerance"),
    [(rv.MaxPooling2D(), 0.05, 0.05), (rv.GDN(), 0.05, 0.2)],
)
def test_approximate_layers(layer, mean_tolerance, deviation_tolerance):
    moments, samples = sample_gaussian()
    mean, variance = layer(moments)
    is_gdn = isinstance(layer, rv.GDN)
    outputs = layer.plain(TensorFlowOps(), samples) if is_gdn else layers.MaxPool2D()(samples)
    deviation = np.std(outputs, 0)
    assert np.max(abs(mean - np.mean(outputs, 0)) / deviation) < mean_tolerance
    assert np.max(abs(variance**0.5 / deviation - 1)) < deviation_tolerance


@pytest.mark.parametrize("size", [1, 2, 3])
def test_a_plain_array_has_zero_variance(size):
    pixels = np.random.default_rng(0).normal(size=(2, 7, 8, 3))
    mean, variance = rv.MaxPooling2D(size)(pixels)
    assert np.allclose(mean, layers.MaxPool2D(size)(pixels), atol=1e-5)
    assert not np.any(variance)


def test_gradients_are_finite_for_extreme_inputs_without_variance():
    stack = [rv.ReLU(), rv.Conv2D(4, 3), rv.GDN(), rv.MaxPooling2D(), rv.Tanh()]
    x = 1e4 * sample_gaussian()[0].mean
    with tf.GradientTape() as tape:
        for layer in stack:
            x = layer(x)
        loss = tf.reduce_sum(x.mean + x.variance)
    gradients = tape.gradient(loss, [w for layer in stack for w in layer.trainable_weights])
    assert len(gradients) == 4
    assert all(np.isfinite(gradient).all() for gradient in gradients)


def create_layers():
    return [
        rv.Conv2D(4, 3, activation="relu"),
        rv.BatchNormalization(epsilon=0.1),
        rv.GDN(),
        rv.UpSampling2D(3),
        rv.MaxPooling2D(),
        rv.LeakyReLU(0.4),
        rv.Conv2DTranspose(2, 3, 2, "valid"),
        rv.AveragePooling2D(4),
        rv.Tanh(),
        rv.Reshape((-1,)),
        rv.Dense(5, activation=tf.nn.softplus),
        rv.ReLU(),
        rv.Dense(2),
        rv.Sigmoid(),
    ]


def create_model(has_variance=True):
    moments = rv.Moments(*(tf.keras.Input(SHAPE[1:]) for _ in range(2)))
    x = inputs = moments if has_variance else moments.mean
    x = rv.Add()([x, rv.Conv2D(3, 1)(x)])
    for layer in create_layers():
        x = layer(x)
    return tf.keras.Model(inputs, x)


@pytest.mark.parametrize(
    ("file_name", "has_variance"),
    [("model.keras", False), ("model.keras", True), ("model.h5", True), ("saved_model", True)],
)
def test_a_saved_model_loads_with_its_weights(tmp_path, file_name, has_variance):
    model = create_model(has_variance)
    moments, rng = sample_gaussian()[0], np.random.default_rng(0)
    inputs = moments if has_variance else moments.mean
    model.set_weights([x + rng.uniform(0, 0.1, x.shape) for x in model.get_weights()])
    model.save(tmp_path / file_name)
    loaded = tf.keras.models.load_model(tmp_path / file_name, compile=False)
    assert [type(x) for x in loaded.layers] == [type(x) for x in model.layers]
    assert np.allclose(loaded(inputs), model(inputs), atol=1e-7)


def test_importing_the_module_registers_the_layers(tmp_path):
    create_model().save(tmp_path / "model.keras")
    script = "import sys, keras, rdcodec.models.rv; keras.models.load_model(sys.argv[1])"
    subprocess.run([sys.executable, "-c", script, tmp_path / "model.keras"], check=True)
