"""The quality scale, the two steps that it maps to, and the distortions that models minimize.

Steps are in 8-bit code values. The nominal step is what users pass, and it sets the error bound.
The quantization step is what the network divides the samples by.
"""

import math
import struct
from dataclasses import dataclass
from typing import Any

STEP_SQUARED_LAMBDA = 26.0  # A step minimizes bpp + lambda * MSE, with lambda = 26 / step**2.
MIN_STEP, MAX_STEP = 1.0, 2048.0
STEP_AT_QUALITY_0, STEP_AT_QUALITY_100 = 170.0, 2.4
REFERENCE_STEP = 45.0  # The quantization step at which `Distortion.ms_ssim_weight` is given.
RATE_FIT_STEPS = (3, 6, 14, 30, 60, 120, 200)  # Quantization steps.


@dataclass(frozen=True)
class RateFit:
    """The constants of the encoder's rate model, fitted on the validation images."""

    zero_rate_threshold: float  # A DCT coefficient below this many quantization steps is free.
    # log(bpp) = exponent * log(the DCT's bpp) + offset, with an offset for each of RATE_FIT_STEPS.
    exponent: float
    offsets: tuple[float, ...]


@dataclass(frozen=True, kw_only=True)
class Distortion:
    """The constants that depend on the distortion that a model was trained for."""

    default_quality: float  # Gives about 0.7 bpp on Kodak.
    # A model that is not trained for MSE moves error from smooth areas into textured ones, so its
    # nominal step grows faster than its quantization step: by this power, from quality 100 down.
    nominal_step_exponent: float
    mse_weight: float  # A factor on the lambda of the nominal step.
    ms_ssim_weight: float  # Bits per pixel for a unit of 1 - MS-SSIM, at REFERENCE_STEP.
    rate_fit: RateFit
    # The loss also compares texture statistics, so the decoder's detail is not the source's.
    synthesizes_texture: bool = False


# The keys are stored in model files.
DISTORTIONS = {
    "mse": Distortion(
        default_quality=40.0,
        nominal_step_exponent=1.0,
        mse_weight=1.0,
        ms_ssim_weight=0.0,
        rate_fit=RateFit(0.38, 1.0, (-0.25, -0.19, -0.1, -0.04, 0.03, 0.08, 0.07)),
    ),
    "ssim": Distortion(
        default_quality=44.0,
        nominal_step_exponent=1.25,
        mse_weight=0.45,  # Keeps the error bound, text and color.
        ms_ssim_weight=16.0,  # Gives about the rate of "mse" at REFERENCE_STEP.
        rate_fit=RateFit(0.46, 0.85, (0.11, 0.13, 0.05, -0.11, -0.24, -0.29, -0.31)),
    ),
    "perceptual": Distortion(
        default_quality=44.0,
        nominal_step_exponent=1.33,
        mse_weight=0.3,
        ms_ssim_weight=2.5,
        rate_fit=RateFit(0.46, 0.85, (0.05, 0.06, 0.01, -0.12, -0.25, -0.32, -0.19)),
        synthesizes_texture=True,
    ),
}


def quality_to_step(quality: float) -> float:
    """Return the quantization step for a `quality` from 0 to 100."""
    return STEP_AT_QUALITY_0 * math.pow(STEP_AT_QUALITY_100 / STEP_AT_QUALITY_0, quality / 100)


def lambda_to_step(rd_lambda: float) -> float:
    """Return the step that minimizes bpp + `rd_lambda` * MSE."""
    return math.sqrt(STEP_SQUARED_LAMBDA / rd_lambda)


def to_nominal_step(quantization_step: Any, distortion: str) -> Any:
    """Return the nominal step for a number or a tensor of quantization steps."""
    exponent = DISTORTIONS[distortion].nominal_step_exponent
    return quantization_step * (quantization_step / STEP_AT_QUALITY_100) ** (exponent - 1)


def to_quantization_step(nominal_step: float, distortion: str) -> float:
    """Invert `to_nominal_step`. Below STEP_AT_QUALITY_100, only the residual layer gets finer."""
    step = max(nominal_step, STEP_AT_QUALITY_100)
    exponent = DISTORTIONS[distortion].nominal_step_exponent
    return step * math.pow(step / STEP_AT_QUALITY_100, 1 / exponent - 1)


def get_distortion_weights(quantization_step: Any, distortion: str) -> tuple[Any, Any]:
    """Return the bits per pixel for a unit of MSE and of 1 - MS-SSIM.

    `quantization_step` is a number or a tensor, and the results have its shape.
    """
    constants = DISTORTIONS[distortion]
    rd_lambda = STEP_SQUARED_LAMBDA / to_nominal_step(quantization_step, distortion) ** 2
    return (
        constants.mse_weight * rd_lambda,
        constants.ms_ssim_weight * (REFERENCE_STEP / quantization_step) ** 2,
    )


def compute_bpp(byte_count: float, height: int, width: int) -> float:
    """Return the rate in bits per pixel."""
    return 8 * byte_count / (height * width)


def round_to_float32(value: float) -> float:
    """Return `value` as a decoder reads it from a 32-bit header field."""
    return float(struct.unpack("f", struct.pack("f", value))[0])
