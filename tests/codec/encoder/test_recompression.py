import numpy as np
import pytest

from rdcodec.options import TUNES

from round_trips import round_trip
from samples import compute_psnr


@pytest.mark.parametrize("quality", [15, 45, 60, 75, 90, 100])
@pytest.mark.parametrize("tune", TUNES)
def test_ten_generations_lose_little(photo, quality, tune):
    pixels = photo[:128, :192]
    first = last = round_trip(pixels, quality=quality, tune=tune)
    for _ in range(9):
        previous, last = last, round_trip(last, quality=quality, tune=tune)
        if np.array_equal(previous, last):
            break
    assert compute_psnr(pixels, last) > compute_psnr(pixels, first) - 1.5
    assert np.abs(last.mean((0, 1)) - first.mean((0, 1))).max() < 0.25
