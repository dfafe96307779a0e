import numpy as np
import pytest

import rdcodec
from rdcodec.errors import InvalidArgumentError

from round_trips import round_trip
from samples import compute_psnr, load_photograph


def test_roi_gains_at_equal_size():
    pixels = load_photograph("coffee", 384, 512)
    mask = np.zeros(pixels.shape[:2], bool)
    mask[96:288, 128:384] = True
    data = rdcodec.compress(pixels)
    without_roi = rdcodec.decompress_array(data)
    with_roi = round_trip(pixels, roi=mask, target_size=len(data))
    before, after = (compute_psnr(pixels[mask], x[mask]) for x in (without_roi, with_roi))
    assert after > before + 1.5


def test_roi_gains_at_the_finest_steps(photo):
    pixels, mask = photo[:128, :128], np.zeros((128, 128), bool)
    mask[32:96, 32:96] = True
    before, after = (
        compute_psnr(pixels[mask], round_trip(pixels, quality=85, roi=roi)[mask])
        for roi in (None, mask)
    )
    assert after > before + 4


def test_mask_of_another_size_is_rejected(photo):
    with pytest.raises(InvalidArgumentError, match="mask is 8x4"):
        rdcodec.compress(photo, roi=np.ones((4, 8), np.uint8))


def test_black_mask_has_no_effect(photo, bitstream):
    assert rdcodec.compress(photo, roi=np.zeros_like(photo)) == bitstream
