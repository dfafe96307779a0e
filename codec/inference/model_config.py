"""A model file's `description.json`: its fields, their stored keys and their valid values."""

import json
import math
import reprlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from rdcodec.bitstream.constants import RATE_CONDITION_SCALE
from rdcodec.common.quality import DISTORTIONS, MAX_STEP, MIN_STEP
from rdcodec.common.tiling import BLOCK_SIZE
from rdcodec.entropy.frequency_table import FREQUENCY_TOTAL
from rdcodec.errors import InvalidModelError, UnsupportedInputError, wrap_errors
from rdcodec.inference.texture_noise import MAX_NOISE_CHANNELS

CONFIG_MEMBER = "description.json"
MODEL_FORMAT = 2
MAX_SLICE_COUNT = 255
MAX_TABLE_COUNT = 256
MAX_CHANNELS = 1024
MAX_TABLE_LENGTH = 1 << 15
PREVIEW_KEYS = ("2", "4", "8", "16")
MARGINS = (64, 128, 192, 256)


@dataclass(frozen=True, kw_only=True)
class ModelConfig:
    """Everything that the codec needs of a network, besides its graphs."""

    format_version: int = MODEL_FORMAT
    slices: list[tuple[int, int]]  # (channels, stride in pixels); the hyperlatents come first.
    margin: int  # Pixels of context that the transforms need around a tile.
    finest_step: float  # The quantization steps at the two ends of the rate condition.
    coarsest_step: float
    default_step: float | None = None  # Set in a model that was trained for one lambda.
    distortion: str  # The distortion measure that the encoder minimizes.
    tables: list[list[int]]  # The latents' frequencies by increasing scale, then the hyperlatents'.
    dead_zone_offsets: list[float]  # For each of the latents' tables.
    hyperlatent_tables: list[list[int]]  # The table index by rate class and channel.
    self_test_checksum: int  # Of the entropy model's outputs for a fixed input.
    int8_slice_count: int = 0  # The last slices, whose context graphs use 8-bit operators.
    noise_channels: int = 0  # Of the synthesis's noise input.
    noise_stride: int = 4  # Pixels between its values.
    # By downscale factor, the number of slices that its preview graph reads.
    preview_slice_counts: dict[int, int] = field(default_factory=dict)
    architecture: dict[str, Any] = field(default_factory=dict)
    training: list[dict[str, Any]] = field(default_factory=list)  # Every run, oldest first.

    def get_slice_shape(self, index: int, height: int, width: int) -> tuple[int, int, int]:
        """Return (channels, rows, columns) of slice `index`, for `height` x `width` pixels."""
        channels, stride = self.slices[index]
        return channels, height // stride, width // stride

    def get_rate_condition(self, quantization_step: float) -> int:
        """Return the network's rate input for `quantization_step`, from -256 to 256."""
        step_range = math.log(self.coarsest_step / self.finest_step)
        fraction = math.log(quantization_step / self.finest_step) / step_range
        return round(RATE_CONDITION_SCALE * min(1, max(-1, 2 * fraction - 1)))


def _is_integer(value: Any, low: int, high: int) -> bool:
    return type(value) is int and low <= value <= high


def _is_number(value: Any, low: float, high: float) -> bool:
    return type(value) in (int, float) and low <= value <= high


def _is_list(value: Any, low: int, high: float, is_valid_item: Callable[[Any], bool]) -> bool:
    return type(value) is list and low <= len(value) <= high and all(map(is_valid_item, value))


def _is_stride(value: Any) -> bool:
    return _is_integer(value, 1, BLOCK_SIZE) and BLOCK_SIZE % value == 0


def _is_slice_shape(value: Any) -> bool:
    is_pair = _is_list(value, 2, 2, lambda number: _is_integer(number, 1, MAX_CHANNELS))
    return is_pair and _is_stride(value[1])


def _is_table(value: Any) -> bool:
    return (
        type(value) is list
        and len(value) in range(4, MAX_TABLE_LENGTH + 1, 2)
        and set(map(type, value)) == {int}
        and min(value) > 0
        and sum(value) == FREQUENCY_TOTAL
    )


def _is_hyperlatent_table_list(value: Any, stored: dict[str, Any]) -> bool:
    channels, last_index = stored["slices"][0][0], len(stored["tables"]) - 1
    return _is_list(value, channels, channels, lambda index: _is_integer(index, 0, last_index))


class _Field(NamedTuple):
    attribute: str
    requirement: str
    is_valid: Callable[[Any, dict[str, Any]], bool]  # Given the value and all stored fields.
    is_optional: bool = False


# By stored key. A check may read the fields above it.
STORED_FIELDS = {
    "slices": _Field(
        "slices",
        f"2 to {MAX_SLICE_COUNT} pairs of 1 to {MAX_CHANNELS} channels and a divisor of 64",
        lambda value, _: _is_list(value, 2, MAX_SLICE_COUNT, _is_slice_shape),
    ),
    "margin": _Field(
        "margin", "64, 128, 192 or 256", lambda value, _: type(value) is int and value in MARGINS
    ),
    "finest_step": _Field(
        "finest_step", "a number from 1e-6 to 1e6", lambda value, _: _is_number(value, 1e-6, 1e6)
    ),
    "coarsest_step": _Field(
        "coarsest_step",
        "a number above finest_step, up to 1e6",
        lambda value, stored: _is_number(value, 0, 1e6) and value > stored["finest_step"],
    ),
    "default_step": _Field(
        "default_step",
        f"null or a number from {MIN_STEP:g} to {MAX_STEP:g}",
        lambda value, _: value is None or _is_number(value, MIN_STEP, MAX_STEP),
        is_optional=True,
    ),
    "tables": _Field(
        "tables",
        f"2 to {MAX_TABLE_COUNT} even-length lists of positive integers with the sum 2**24",
        lambda value, _: _is_list(value, 2, MAX_TABLE_COUNT, _is_table),
    ),
    "leans": _Field(
        "dead_zone_offsets",
        "a list of numbers from 0 to 0.5 that is shorter than tables",
        lambda value, stored: _is_list(
            value, 1, len(stored["tables"]) - 1, lambda offset: _is_number(offset, 0, 0.5)
        ),
    ),
    "side_tables": _Field(
        "hyperlatent_tables",
        "for each rate class, an index into tables for each channel of slice 0",
        lambda value, stored: _is_list(
            value, 1, math.inf, lambda indices: _is_hyperlatent_table_list(indices, stored)
        ),
    ),
    "known_answer": _Field(
        "self_test_checksum", "a 32-bit checksum", lambda value, _: _is_integer(value, 0, 2**32 - 1)
    ),
    "int8_slices": _Field(
        "int8_slice_count",
        "a number of slices",
        lambda value, stored: _is_integer(value, 0, len(stored["slices"])),
        is_optional=True,
    ),
    "noise_channels": _Field(
        "noise_channels",
        f"an integer from 0 to {MAX_NOISE_CHANNELS}",
        lambda value, _: _is_integer(value, 0, MAX_NOISE_CHANNELS),
        is_optional=True,
    ),
    "noise_stride": _Field(
        "noise_stride", "a divisor of 64", lambda value, _: _is_stride(value), is_optional=True
    ),
    "previews": _Field(
        "preview_slice_counts",
        f"an object that maps some of {', '.join(PREVIEW_KEYS)} to a number of slices",
        lambda value, stored: (
            type(value) is dict
            and all(
                key in PREVIEW_KEYS and _is_integer(count, 2, len(stored["slices"]))
                for key, count in value.items()
            )
        ),
        is_optional=True,
    ),
    "architecture": _Field(
        "architecture", "an object", lambda value, _: type(value) is dict, is_optional=True
    ),
    "training": _Field(
        "training",
        "a list of objects",
        lambda value, _: _is_list(value, 0, math.inf, lambda record: type(record) is dict),
        is_optional=True,
    ),
    "distortion": _Field(
        "distortion",
        f"one of {', '.join(DISTORTIONS)}",
        lambda value, _: type(value) is str and value in DISTORTIONS,
    ),
}


def _build_field_error(key: str, requirement: str, stored: dict[str, Any]) -> InvalidModelError:
    actual = f"got {reprlib.repr(stored[key])}" if key in stored else "but is missing"
    return InvalidModelError(f"invalid {CONFIG_MEMBER}: {key} must be {requirement}, {actual}")


def _get_last_distortion(training: Any) -> Any:
    """Return the distortion of a format 1 model, which stores it only in its training records."""
    has_records = _is_list(training, 1, math.inf, lambda record: type(record) is dict)
    return training[-1].get("distortion") if has_records else "mse"


def parse_config(text: bytes) -> ModelConfig:
    """Return the validated contents of a `description.json`. Unknown keys are ignored."""
    with wrap_errors(f"invalid {CONFIG_MEMBER}", InvalidModelError):
        stored = json.loads(text)
    if type(stored) is not dict:
        raise InvalidModelError(f"invalid {CONFIG_MEMBER}: expected a JSON object")
    if not _is_integer(stored.get("format"), 1, 2**32):
        raise _build_field_error("format", "a positive integer", stored)
    if stored["format"] > MODEL_FORMAT:
        raise UnsupportedInputError(
            f"model format {stored['format']} is newer than {MODEL_FORMAT}; upgrade rdcodec"
        )
    if stored["format"] == 1:
        stored["distortion"] = _get_last_distortion(stored.get("training"))
    values = {"format_version": stored["format"]}
    for key, (attribute, requirement, is_valid, is_optional) in STORED_FIELDS.items():
        if key in stored and is_valid(stored[key], stored):
            values[attribute] = stored[key]
        elif key in stored or not is_optional:
            raise _build_field_error(key, requirement, stored)
    values["slices"] = [tuple(shape) for shape in values["slices"]]
    previews = values.get("preview_slice_counts", {})
    values["preview_slice_counts"] = {int(factor): count for factor, count in previews.items()}
    return ModelConfig(**values)


def serialize_config(config: ModelConfig) -> bytes:
    """Return `config` as a `description.json`."""
    stored = {key: getattr(config, entry.attribute) for key, entry in STORED_FIELDS.items()}
    return json.dumps({"format": config.format_version, **stored}, separators=(",", ":")).encode()
