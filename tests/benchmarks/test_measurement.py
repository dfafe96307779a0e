from contextlib import closing
from dataclasses import replace
from unittest.mock import Mock

import pytest

from rdcodec.benchmarks import measurement
from rdcodec.benchmarks.cache import MeasurementCache
from rdcodec.benchmarks.codecs import BASELINES
from rdcodec.benchmarks.metrics.registry import MS_SSIM, PSNR

from samples import compute_psnr

JPEG = BASELINES["jpeg"]


@pytest.fixture
def measure(tmp_path, photo):
    """Return the measurements, the number of encoded images and the number of computed scores."""

    def run(pixels=photo, metrics=(PSNR,), retime=False, **changes):
        codec = replace(JPEG, encode=Mock(wraps=JPEG.encode), **{"settings": (20, 50)} | changes)
        metrics = [replace(x, compute_scores=Mock(wraps=x.compute_scores)) for x in metrics]
        with closing(MeasurementCache(tmp_path / "cache")) as cache:
            evaluator = measurement.CodecEvaluator([codec], metrics, cache, retime)
            rows = list(evaluator.measure_image("photo", pixels))
        encode_count = sum(call.args[0] is pixels for call in codec.encode.mock_calls)
        score_calls = [call for metric in metrics for call in metric.compute_scores.mock_calls]
        return rows, encode_count, sum(len(call.args[1]) for call in score_calls)

    return run


def test_only_what_changed_is_measured_again(measure, photo):
    rows, *counts = measure()
    assert counts == [2, 2]
    assert measure() == (rows, 0, 0)
    assert measure(settings=(20, 50, 80))[1:] == (1, 1)
    assert measure(metrics=(PSNR, MS_SSIM))[1:] == (2, 2)
    assert measure(fingerprint="another version")[1:] == (2, 0)
    assert measure(retime=True)[1:] == (2, 0)
    assert measure(photo[::-1])[1:] == (2, 2)


def test_batches_keep_each_score_with_its_setting(measure, photo, monkeypatch):
    monkeypatch.setattr(measurement, "MAX_BATCH_IMAGES", 2)
    measure(settings=(30,))
    settings = (10, 30, 50, 70, 90, 95)
    files = [JPEG.encode(photo, setting) for setting in settings]
    rows = measure(settings=settings)[0]
    assert [row.round_trip.byte_count for row in rows] == list(map(len, files))
    expected = [compute_psnr(photo, JPEG.decode(data)) for data in files]
    assert [row.scores["psnr"] for row in rows] == pytest.approx(expected, abs=1e-3)
