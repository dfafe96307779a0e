"""The options of the encoder and the decoder. Importing this module does not load NumPy.

The field names are public: they are the keyword arguments of the Python API.
"""

import math
import os
from collections.abc import Collection
from dataclasses import dataclass
from numbers import Integral, Real

from rdcodec.common.quality import DISTORTIONS, MAX_STEP, MIN_STEP, quality_to_step, to_nominal_step
from rdcodec.common.tiling import DEFAULT_MAX_PIXELS
from rdcodec.errors import InvalidArgumentError

# The options that set the rate, with their inclusive ranges.
RATE_OPTIONS = {
    "quality": (0.0, 100.0),
    "step": (MIN_STEP, MAX_STEP),
    **dict.fromkeys(("target_size", "target_bpp", "target_psnr"), (1e-9, 1e15)),
}
EFFORTS = range(1, 10)
DEFAULT_TUNE = "ssim"
TUNES = (DEFAULT_TUNE, "psnr")
DEVICES = ("cpu", "cuda")
DOWNSCALE_FACTORS = (1, 2, 4, 8, 16)


def _check_number(
    name: str, value: object, minimum: float, maximum: float = math.inf, is_integer: bool = False
) -> None:
    is_number = isinstance(value, Real) and (isinstance(value, Integral) or not is_integer)
    if not (is_number and isinstance(value, Real) and minimum <= float(value) <= maximum):
        kind = "an integer" if is_integer else "a number"
        limits = f"from {minimum:g} to {maximum:g}" if maximum < math.inf else f">= {minimum:g}"
        raise InvalidArgumentError(f"{name}={value!r} must be {kind} {limits}")


def _check_choice(name: str, value: object, choices: Collection[object]) -> None:
    if not isinstance(value, str | Real) or value not in choices:
        raise InvalidArgumentError(
            f"{name}={value!r} must be one of {', '.join(map(str, choices))}"
        )


@dataclass(frozen=True, kw_only=True)
class RuntimeOptions:
    """The options that the encoder and the decoder share."""

    model: str | os.PathLike[str] | None = None
    threads: int | None = None
    max_pixels: int = DEFAULT_MAX_PIXELS
    device: str = "cpu"

    def __post_init__(self) -> None:
        if not isinstance(self.model, str | os.PathLike | None):
            raise InvalidArgumentError(f"model must be a path, got {type(self.model).__name__}")
        if self.threads is not None:
            _check_number("threads", self.threads, 1, is_integer=True)
            object.__setattr__(self, "threads", int(self.threads))
        _check_number("max_pixels", self.max_pixels, 1)
        _check_choice("device", self.device, DEVICES)


@dataclass(frozen=True, kw_only=True)
class DecoderOptions(RuntimeOptions):
    """`crop` is (left, top, width, height) in full-size pixels, and precedes `downscale`."""

    partial: bool = False
    crop: tuple[int, int, int, int] | None = None
    downscale: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_choice("downscale", self.downscale, DOWNSCALE_FACTORS)
        object.__setattr__(self, "downscale", int(self.downscale))
        if self.crop is not None:
            if not isinstance(self.crop, Collection) or len(self.crop) != 4:
                raise InvalidArgumentError(f"crop={self.crop!r} must be (left, top, width, height)")
            for name, value in zip(("left", "top", "width", "height"), self.crop, strict=True):
                minimum = 1 if name in ("width", "height") else 0
                _check_number(f"the crop's {name}", value, minimum, is_integer=True)
            object.__setattr__(self, "crop", tuple(map(int, self.crop)))


@dataclass(frozen=True, kw_only=True)
class EncoderOptions(RuntimeOptions):
    """At most one of `RATE_OPTIONS` and `lossless` may be set. `step` is the nominal step."""

    quality: float | None = None
    step: float | None = None
    target_size: int | None = None
    target_bpp: float | None = None
    target_psnr: float | None = None
    lossless: bool = False
    tune: str | None = None
    effort: int = 1
    strip: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        rates = {name: value for name in RATE_OPTIONS if (value := getattr(self, name)) is not None}
        arguments = [f"{name}={value}" for name, value in rates.items()]
        arguments += ["lossless=True"] if self.lossless else []
        if len(arguments) > 1:
            raise InvalidArgumentError(f"choose only one of {' and '.join(arguments)}")
        for name, value in rates.items():
            _check_number(name, value, *RATE_OPTIONS[name])
            object.__setattr__(self, name, float(value))  # NumPy's small integers would overflow.
        _check_choice("effort", self.effort, EFFORTS)
        object.__setattr__(self, "effort", int(self.effort))
        if self.tune is not None:
            _check_choice("tune", self.tune, TUNES)

    @property
    def selected_tune(self) -> str:
        """The default for a PSNR target is "psnr", which meets it in the fewest bytes."""
        return self.tune or ("psnr" if self.target_psnr else DEFAULT_TUNE)

    def get_nominal_step(self, model_default: float | None, distortion: str) -> float:
        """Return the step for `step` or `quality`, or else the model's default.

        `model_default` is the quantization step of a model that was trained for one rate.
        """
        step = model_default or quality_to_step(DISTORTIONS[distortion].default_quality)
        if self.quality is not None:
            step = quality_to_step(self.quality)
        return self.step or min(MAX_STEP, to_nominal_step(step, distortion))
