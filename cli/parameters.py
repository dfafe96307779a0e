"""Parameter types and options that several commands share."""

import math
import re
from collections.abc import Callable, Mapping
from functools import reduce
from pathlib import Path
from typing import Any, TypeVar

import click

from rdcodec.cli.flags import translate_parameters
from rdcodec.common.quality import DISTORTIONS, MAX_STEP, MIN_STEP
from rdcodec.errors import InvalidArgumentError
from rdcodec.options import DEFAULT_TUNE, DEVICES, EFFORTS, TUNES, RuntimeOptions

DIRECTORY_OR_FILE = click.Path(exists=True, path_type=Path)
FILE_OR_STREAM = click.Path(path_type=Path, readable=False)
EFFORT_RANGE = click.IntRange(min(EFFORTS), max(EFFORTS))
# The suffixes of `formats.writing`, which --help must not import.
FORMAT_NAMES = (
    *("png", "jpg", "jpeg", "tif", "tiff", "webp", "avif", "bmp", "gif"),
    *("pnm", "ppm", "pgm", "pbm", "heic", "heif", "hif", "jxl"),
)
ORIGINAL_FORMAT = "original"

Command = TypeVar("Command", bound=Callable[..., Any])
Options = TypeVar("Options", bound=RuntimeOptions)


class FiniteFloatRange(click.FloatRange):
    """A range that excludes NaN and infinity."""

    name = "number"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        if not math.isfinite(number):
            self.fail(f"{value} is not a finite number", param, ctx)
        return number


POSITIVE_NUMBER = FiniteFloatRange(min=0, min_open=True)


class ByteCount(click.ParamType):  # type: ignore[type-arg]
    """A positive size with an optional decimal or binary prefix: 50000, 50k, 1.5MB, 64KiB."""

    name = "bytes"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        match = re.fullmatch(
            r"(\d{1,12}\.?\d*|\.\d+) ?(?:([kmg])(i?))?b?", str(value).strip().lower()
        )
        if match:
            power = " kmg".index(match[2] or " ")
            if count := int(round(float(match[1]) * (1024 if match[3] else 1000) ** power, 6)):
                return count
        self.fail(f"{value!r} is not a size like 50000, 50k or 1.5MB", param, ctx)


class CropRectangle(click.ParamType):  # type: ignore[type-arg]
    """Four comma-separated pixel counts."""

    name = "left,top,width,height"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> tuple[int, ...]:
        if not re.fullmatch(r"(\d{1,12}, ?){3}\d{1,12}", value):
            self.fail(f"{value!r} is not four non-negative integers like 0,0,512,512", param, ctx)
        return tuple(map(int, value.split(",")))


def combine_options(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    """Return one decorator that applies all of `options`, in the order of the help text."""
    return lambda command: reduce(lambda inner, option: option(inner), options[::-1], command)


def format_examples(*command_lines: str) -> str:
    """Return a help epilog that lists `command_lines` without wrapping them."""
    return "\n  ".join(("\b\nExamples:", *command_lines))


def create_options(options_type: type[Options], values: Mapping[str, Any]) -> Options:
    """Return `options_type(**values)`. Values that conflict raise a usage error."""
    if values.get("tune") and values["model"]:
        raise click.UsageError("choose only one of --tune and --model: --tune selects a model")
    try:
        return options_type(**values)
    except InvalidArgumentError as error:
        raise click.UsageError(translate_parameters(str(error))) from error


runtime_options = combine_options(
    click.option("--model", type=click.Path(path_type=Path), help="A file from `rdcodec train`."),
    click.option("--threads", type=click.IntRange(min=1), help="[default: every core]"),
    click.option(
        "--max-pixels",
        type=click.IntRange(min=1),
        default=RuntimeOptions.max_pixels,
        help="Reject larger images.",
    ),
    click.option(
        "--device",
        type=click.Choice(DEVICES),
        default=RuntimeOptions.device,
        help="Where the transforms run.",
    ),
)

_default_qualities = (
    f"{distortion.default_quality:g} for {name}" for name, distortion in DISTORTIONS.items()
)
rate_options = combine_options(
    click.option(
        "-q",
        "--quality",
        type=FiniteFloatRange(0, 100),
        help=f"[default, by the model's distortion: {', '.join(_default_qualities)}]",
    ),
    click.option(
        "--step",
        type=FiniteFloatRange(MIN_STEP, MAX_STEP),
        help="The nominal step in 8-bit code values, which bounds the error.",
    ),
    click.option(
        "--tune",
        type=click.Choice(TUNES),
        help="The shipped model, by what it is trained for. "
        f"[default: {DEFAULT_TUNE}, or psnr with --target-psnr]",
    ),
)

json_option = click.option("--json", "as_json", is_flag=True, help="Print a JSON object per file.")
report_options = combine_options(
    click.option("--quiet", is_flag=True, help="Print no messages except errors."), json_option
)
