import re

import numpy as np
import pytest

from rdcodec.errors import InvalidArgumentError
from rdcodec.options import DEFAULT_TUNE, DecoderOptions, EncoderOptions


@pytest.mark.parametrize(
    "arguments",
    [
        {"quality": 101},
        {"quality": float("nan")},
        {"quality": "60"},
        {"step": 0},
        {"quality": 50, "step": 20},
        {"step": 20, "lossless": True},
        {"target_bpp": -1},
        {"effort": 10},
        {"effort": 1.5},
        {"tune": "other"},
        {"threads": 0},
        {"threads": "2"},
        {"max_pixels": None},
        {"device": "abacus"},
    ],
    ids=str,
)
def test_invalid_encoder_option_is_named_with_its_value(arguments):
    message = " and ".join(f"{name}={value!r}" for name, value in arguments.items())
    with pytest.raises(InvalidArgumentError, match=re.escape(message)):
        EncoderOptions(**arguments)


@pytest.mark.parametrize(
    "arguments",
    [
        {"downscale": 3},
        {"downscale": "2"},
        {"crop": 4},
        {"crop": (0, 0, 8)},
        {"crop": (-1, 0, 8, 8)},
        {"crop": (0, 0, 0, 8)},
        {"crop": (0, 0, 8.5, 8)},
        {"model": 1},
    ],
    ids=str,
)
def test_invalid_decoder_option_is_named(arguments):
    with pytest.raises(InvalidArgumentError, match=next(iter(arguments))):
        DecoderOptions(**arguments)


def test_numpy_scalars_become_python_numbers():
    assert sum(DecoderOptions(crop=np.full(4, 200, np.uint8)).crop) == 800
    assert 2 * EncoderOptions(target_size=np.uint8(200)).target_size == 400


def test_psnr_target_selects_the_psnr_tune_by_default():
    assert EncoderOptions().selected_tune == DEFAULT_TUNE
    assert EncoderOptions(target_psnr=33).selected_tune == "psnr"
    assert EncoderOptions(target_psnr=33, tune="ssim").selected_tune == "ssim"
