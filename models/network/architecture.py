"""The sizes that define a network, and their JSON form in model files and `--architecture`."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rdcodec.errors import InvalidArgumentError, wrap_errors

PHASE_COUNT = 4  # A channel group is coded as the four polyphase components of its 2x2 cells.
TEXTURE_LEVEL = 2  # Index of the level whose last latent channels describe texture.
COARSEST_STRIDE = 32  # The hyperlatents then have one position per 64x64 block.
MAX_CHANNELS = 1024

# JSON key -> (field, minimum, maximum). Released model files contain these keys.
LEVEL_KEYS = {
    "factor": ("stride", 2, 8),
    "width": ("trunk_channels", 1, MAX_CHANNELS),
    "carried": ("passthrough_channels", 0, MAX_CHANNELS),
    "groups": ("groups", 1, MAX_CHANNELS),
    "hidden": ("hidden_channels", 1, MAX_CHANNELS),
    "analysis_blocks": ("analysis_blocks", 0, 64),
    "synthesis_blocks": ("synthesis_blocks", 0, 64),
    "state": ("state_channels", 1, MAX_CHANNELS),
    "embedding": ("embedding_channels", 1, MAX_CHANNELS),
    "int8_context": ("int8_context", False, True),
}
ARCHITECTURE_KEYS = {
    "side_channels": ("hyperlatent_channels", 1, 64),
    "rate_classes": ("rate_classes", 1, 16),
    "finest_step": ("min_quantization_step", 1.0, 2048.0),
    "coarsest_step": ("max_quantization_step", 1.0, 2048.0),
    "noise_channels": ("noise_channels", 0, 64),
    "texture_channels": ("texture_channels", 0, 16),
}


@dataclass(frozen=True)
class Level:
    """One pyramid level: it downsamples the previous level and outputs some channels as latents."""

    stride: int  # Relative to the previous level.
    trunk_channels: int
    passthrough_channels: int  # Bands that the initial weights pass on to the next level.
    groups: tuple[int, ...]  # The channel count of each latent group, in coding order.
    hidden_channels: int  # Inside a residual block.
    analysis_blocks: int
    synthesis_blocks: int
    state_channels: int  # Of the context model.
    embedding_channels: int  # Of a decoded slice inside the context model.
    int8_context: bool = False  # The context model computes this level with 8-bit integers.

    @property
    def latent_channels(self) -> int:
        return sum(self.groups)


@dataclass(frozen=True)
class Architecture:
    """Levels from fine to coarse. The hyperlatents have half the last level's resolution."""

    levels: tuple[Level, ...] = (
        Level(4, 48, 3, (3, 5, 10, 17), 32, 3, 5, 48, 16),
        Level(2, 48, 3, (3, 6), 48, 3, 4, 64, 16),
        Level(2, 48, 3, (3, 6), 48, 2, 2, 48, 16),
        Level(2, 32, 0, (4, 8), 32, 0, 0, 48, 16),
    )
    hyperlatent_channels: int = 8
    rate_classes: int = 4  # Intervals of the quantization step, each with its own hyperprior.
    min_quantization_step: float = 8.0
    max_quantization_step: float = 200.0
    noise_channels: int = 0  # Of the synthesis's noise input, at the first level's resolution.
    texture_channels: int = 0  # Latent channels that carry the amplitude of that noise.

    def __post_init__(self) -> None:
        strides = [level.stride for level in self.levels]
        if math.prod(strides) != COARSEST_STRIDE:
            raise InvalidArgumentError(
                f"the product of the levels' factor must be {COARSEST_STRIDE}, got {strides}"
            )
        if self.min_quantization_step >= self.max_quantization_step:
            raise InvalidArgumentError(
                f"finest_step must be below coarsest_step={self.max_quantization_step}, "
                f"got {self.min_quantization_step}"
            )
        for index, level in enumerate(self.levels):
            required = level.passthrough_channels + level.latent_channels
            if level.trunk_channels < required:
                raise InvalidArgumentError(
                    f"levels[{index}].width must be at least carried + sum(groups) = {required}, "
                    f"got {level.trunk_channels}"
                )
        is_int8 = [level.int8_context for level in self.levels]
        if is_int8[-1] or is_int8 != sorted(is_int8, reverse=True):
            raise InvalidArgumentError(
                f"int8_context must be true for the first levels only, not the last, got {is_int8}"
            )
        texture_limit = sum(x.latent_channels for x in self.levels[TEXTURE_LEVEL:][:1])
        if self.texture_channels > texture_limit or (
            bool(self.texture_channels) != bool(self.noise_channels)
        ):
            raise InvalidArgumentError(
                f"texture_channels must be 0 without noise_channels and 1 to {texture_limit} "
                f"with them, got {self.texture_channels}"
            )

    @property
    def slice_shapes(self) -> list[tuple[int, int]]:
        """Each slice's (channels, stride in pixels) in coding order, the hyperlatents first."""
        shapes: list[tuple[int, int]] = []
        stride = 2  # A slice holds every second row and column of its level.
        for level in self.levels:
            stride *= level.stride
            shapes[:0] = [(count, stride) for count in level.groups for _ in range(PHASE_COUNT)]
        return [(self.hyperlatent_channels, stride), *shapes]

    def to_json(self) -> dict[str, Any]:
        """Return the object that `from_json` accepts, with every key."""
        levels = [
            _to_object(level, LEVEL_KEYS) | {"groups": list(level.groups)} for level in self.levels
        ]
        return {"levels": levels, **_to_object(self, ARCHITECTURE_KEYS)}

    @classmethod
    def from_json(cls, document: Any) -> "Architecture":
        """Validate a parsed JSON object. Missing keys take the default architecture's values."""
        _check_type("the architecture", document, dict, "an object")
        entries = document.get("levels", [{}] * len(cls.levels))
        _check_type("levels", entries, list, "a list")
        levels = []
        for index, entry in enumerate(entries):
            _check_type(f"levels[{index}]", entry, dict, "an object")
            default = cls.levels[min(index, len(cls.levels) - 1)]
            levels.append(replace(default, **_parse_fields(entry, LEVEL_KEYS, f"levels[{index}].")))
        others = {key: value for key, value in document.items() if key != "levels"}
        return cls(tuple(levels), **_parse_fields(others, ARCHITECTURE_KEYS, ""))

    @classmethod
    def read(cls, path: Path) -> "Architecture":
        """Load and validate the JSON file at `path`."""
        with wrap_errors(f"cannot read the architecture {path}", InvalidArgumentError):
            document = json.loads(path.read_bytes())
        return cls.from_json(document)


KeyTable = Mapping[str, tuple[str, Any, Any]]


def _to_object(record: Any, keys: KeyTable) -> dict[str, Any]:
    return {key: getattr(record, field) for key, (field, _, _) in keys.items()}


def _check_type(name: str, value: Any, expected: type, description: str) -> None:
    if not isinstance(value, expected):
        raise InvalidArgumentError(f"{name} must be {description}, got {value!r}")


def _parse_fields(entry: Mapping[str, Any], keys: KeyTable, prefix: str) -> dict[str, Any]:
    fields = {}
    for key, value in entry.items():
        if key not in keys:
            raise InvalidArgumentError(
                f"unknown architecture key {prefix + key!r}; expected one of {', '.join(keys)}"
            )
        field, minimum, maximum = keys[key]
        if key != "groups":
            fields[field] = _parse_number(prefix + key, value, minimum, maximum)
        elif isinstance(value, list | tuple) and value:
            fields[field] = tuple(_parse_number(prefix + key, x, minimum, maximum) for x in value)
        else:
            raise InvalidArgumentError(f"{prefix}{key} must be a non-empty list, got {value!r}")
    return fields


def _parse_number(name: str, value: Any, minimum: Any, maximum: Any) -> Any:
    """The type of `minimum` is the expected type, though a float field also accepts an int."""
    expected = type(minimum)
    if type(value) not in ({int, float} if expected is float else {expected}) or not (
        minimum <= value <= maximum
    ):
        raise InvalidArgumentError(
            f"{name} must be of type {expected.__name__}, from {minimum} to {maximum}, "
            f"got {value!r}"
        )
    return expected(value)
