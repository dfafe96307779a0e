import numpy as np
import pytest

from rdcodec.image.range_detection import detect_sample_range

from samples import make_noise

FULL_RANGE = (0, 65535)


def make_10_bit_noise(offset=0):
    return make_noise((200, 300, 1), np.uint16) // 64 + np.uint16(offset)


@pytest.mark.parametrize("offset", [0, 30000, 64512])
def test_range_spans_the_extremes(offset):
    assert detect_sample_range(make_10_bit_noise(offset)) == (offset, offset + 1023)


@pytest.mark.parametrize(
    ("area", "value"),
    [
        (np.s_[::11, ::13], 65535),
        (np.s_[::11, ::13], 5000 + make_noise((19, 24, 1), np.uint16) // 2),
        (np.s_[:, 7], 40000),
        (np.s_[4:8, 4:8], 40000),
        (np.s_[:120], 0),
    ],
    ids=["saturated pixels", "hot pixels", "hot column", "small spot", "no data"],
)
def test_outliers_do_not_widen_the_range(area, value):
    samples = make_10_bit_noise(2000)
    samples[area] = value
    assert detect_sample_range(samples) == (2000, 3023)


def test_bright_object_is_part_of_the_range():
    samples = make_10_bit_noise()
    samples[:30, :30] = 40000 + samples[:30, :30]
    assert detect_sample_range(samples) == (0, samples.max())


def test_invisible_pixels_do_not_count():
    samples, alpha = make_10_bit_noise(), np.ones((200, 300), np.uint16)
    samples[:100], alpha[:100] = make_noise((100, 300, 1), np.uint16), 0
    assert detect_sample_range(samples, alpha) == (0, 1023)
    assert detect_sample_range(samples, alpha * 0) == FULL_RANGE


def test_full_range_is_kept_for_8_bit_constant_and_wide_images():
    assert detect_sample_range(make_noise((20, 20, 3)) // 8) == (0, 255)
    assert detect_sample_range(np.full((1, 9, 3), 500, np.uint16)) == FULL_RANGE
    assert detect_sample_range(make_10_bit_noise(20) * np.uint16(60)) == FULL_RANGE
