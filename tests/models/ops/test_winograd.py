import numpy as np

from rdcodec.models.ops import winograd


def test_the_transforms_compute_a_correlation_accurately_in_float32():
    rng = np.random.default_rng(0)
    transforms = winograd.INPUT_TRANSFORM, winograd.FILTER_TRANSFORM, winograd.OUTPUT_TRANSFORM
    input_transform, filter_transform, output_transform = map(np.float32, transforms)
    inputs, taps = (rng.standard_normal((n, 1000), np.float32) for n in (winograd.INPUT_COUNT, 3))
    actual = output_transform @ ((filter_transform @ taps) * (input_transform @ inputs))
    expected = np.transpose(list(map(np.correlate, inputs.T.astype(float), taps.T)))
    assert np.linalg.norm(actual - expected) < 2e-6 * np.linalg.norm(expected)
