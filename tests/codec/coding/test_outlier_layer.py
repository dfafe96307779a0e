import numpy as np
import pytest

from rdcodec.bitstream.primitives import deflate
from rdcodec.coding.outlier_layer import apply_outlier_layer, encode_outlier_layer
from rdcodec.errors import CorruptDataError

from samples import make_noise


@pytest.mark.parametrize("channel_count", [1, 3])
def test_only_the_listed_pixels_are_overwritten(channel_count):
    source = make_noise((40, 50, channel_count), np.uint16)
    is_outlier, samples = make_noise((40, 50), seed=1) < 9, np.zeros_like(source)
    apply_outlier_layer(samples, encode_outlier_layer(source, is_outlier))
    assert np.array_equal(samples, source * is_outlier[..., None])


def test_payload_matches_the_specification():
    samples = np.zeros((2, 3, 1), np.uint16)
    apply_outlier_layer(samples, deflate(bytes([1, 3, 0, 0, 0, 0, 0, 0, 7, 8, 1, 0])))
    assert samples[..., 0].tolist() == [[0, 263, 0], [0, 0, 8]]


@pytest.mark.parametrize("data", [b"", bytes(5), bytes([6, 0, 0, 0, 0, 0]), bytes(6 * 7)])
def test_invalid_payload_is_rejected(data):
    with pytest.raises(CorruptDataError):
        apply_outlier_layer(np.zeros((2, 3, 1), np.uint16), deflate(data))
