import pickle

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.utils.estimator_checks import check_estimator

from rdcodec.models.embedding.anomaly import DagmmDetector, RadogagaDetector
from rdcodec.models.embedding.scoring import append_error_features

DETECTOR_CLASSES = [RadogagaDetector, DagmmDetector]


def sample_curve(rng, row_count):
    angles = rng.uniform(0, 2, (row_count, 1))
    return 0.5 + 0.4 * np.sin(angles + np.arange(5)) + rng.normal(0, 0.01, (row_count, 5))


@pytest.mark.parametrize("detector_class", DETECTOR_CLASSES)
def test_detectors_find_rows_off_a_curve_in_any_units(detector_class):
    rng = np.random.default_rng(0)
    train, test = sample_curve(rng, 500), np.vstack([sample_curve(rng, 200), rng.random((50, 5))])
    detector = detector_class(widths=(8, 1), steps=500, batch=64, learning_rate=1e-2)
    scores = detector.fit(train).score_samples(test)
    assert roc_auc_score(np.arange(250) < 200, scores) > 0.95
    assert np.mean(detector.predict(train) == -1) == pytest.approx(0.05, abs=0.005)
    assert np.array_equal(pickle.loads(pickle.dumps(detector)).score_samples(test), scores)
    units = 2.0 ** np.array([-20, -5, 0, 10, 30])  # Powers of two scale exactly.
    assert np.array_equal(detector.fit(train * units).score_samples(test * units), scores)
    reseeded = detector.set_params(random_state=1).fit(train).score_samples(test)
    assert not np.array_equal(reseeded, scores)


def test_the_last_stage_equals_a_plain_fit():
    rows = sample_curve(np.random.default_rng(0), 100)
    detector = RadogagaDetector(widths=(4, 1), steps=150, batch=16, checkpoints=2)
    model_counts = [len(stage.models_) for stage in detector.staged_fit(rows, 3)]
    assert model_counts == [1, 2, 2]
    scores = detector.score_samples(rows)
    assert np.array_equal(detector.fit(rows).score_samples(rows), scores)


def test_error_features_of_known_vectors():
    rows, decoded = np.array([[3.0, 4], [3, 4]]), np.array([[-3.0, -4], [6, 8]])
    features = append_error_features(np.array([[7.0], [9]]), rows, decoded)
    assert np.allclose(features, [[7, 2, 1], [9, 1, 0]], atol=1e-3)


@pytest.mark.parametrize("parameter", [{"steps": 0}, {"widths": ()}, {"contamination": 2}])
def test_invalid_parameters_are_named(parameter):
    with pytest.raises(ValueError, match=next(iter(parameter))):
        RadogagaDetector(**parameter).fit(np.eye(3))


@pytest.mark.parametrize("detector_class", DETECTOR_CLASSES)
def test_scikit_learn_estimator_checks(detector_class):
    check_estimator(detector_class(widths=(1,), steps=1, batch=8), on_skip=None)
