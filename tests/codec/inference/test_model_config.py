import json
from dataclasses import replace

import pytest

from rdcodec import InvalidModelError, UnsupportedInputError
from rdcodec.inference.model_config import parse_config, serialize_config

TABLE = [1, 2**24 - 3, 1, 1]
REQUIRED = {
    "format": 2,
    "slices": [[2, 64], [3, 8]],
    "margin": 64,
    "finest_step": 8,
    "coarsest_step": 200.0,
    "tables": [TABLE, TABLE],
    "leans": [0.25],
    "side_tables": [[1, 1]],
    "known_answer": 7,
    "distortion": "ssim",
}
OPTIONAL = {
    "default_step": 30.0,
    "int8_slices": 1,
    "noise_channels": 4,
    "noise_stride": 2,
    "previews": {"8": 2},
    "architecture": {"levels": []},
    "training": [{"distortion": "mse"}],
}


def parse_fields(fields):
    return parse_config(json.dumps(fields).encode())


def test_stored_keys_are_pinned():
    config = parse_fields(REQUIRED | OPTIONAL)
    assert json.loads(serialize_config(config)) == REQUIRED | OPTIONAL
    assert (config.dead_zone_offsets, config.hyperlatent_tables) == ([0.25], [[1, 1]])
    assert (config.self_test_checksum, config.preview_slice_counts) == (7, {8: 2})


def test_optional_keys_may_be_absent_and_unknown_keys_are_ignored():
    config = parse_fields(REQUIRED | {"future_key": 1})
    assert (config.default_step, config.noise_channels, config.preview_slice_counts) == (
        None,
        0,
        {},
    )


def test_format_1_takes_its_distortion_from_the_last_training_record():
    config = parse_fields(REQUIRED | OPTIONAL)
    expected = replace(config, format_version=1, distortion="mse")
    assert config.distortion == "ssim"
    assert parse_fields(REQUIRED | OPTIONAL | {"format": 1}) == expected


@pytest.mark.parametrize("key", REQUIRED)
def test_a_missing_key_is_named(key):
    with pytest.raises(InvalidModelError, match=f"{key} must be .* missing"):
        parse_fields({name: value for name, value in REQUIRED.items() if name != key})


@pytest.mark.parametrize(
    ("key", "value"),
    [(key, value) for key in REQUIRED | OPTIONAL for value in ("x", True, [[None]], float("nan"))]
    + [
        ("slices", [[2, 64], [3, 7]]),
        ("margin", 5),
        ("coarsest_step", 8),
        ("default_step", -3),
        ("tables", [TABLE, [1, 2, 3, 4]]),
        ("leans", [0.1, 0.1]),
        ("side_tables", [[1, 2]]),
        ("side_tables", [[1]]),
        ("previews", {"8": 3}),
        ("noise_stride", 0),
    ],
)
def test_an_invalid_value_is_reported_with_its_key(key, value):
    with pytest.raises(InvalidModelError, match=f"description.json: {key} must be"):
        parse_fields(REQUIRED | {key: value})


def test_a_newer_format_asks_for_an_upgrade():
    with pytest.raises(UnsupportedInputError, match="upgrade"):
        parse_fields({"format": 3})


def test_the_rate_condition_is_linear_in_the_steps_logarithm():
    config = parse_fields(REQUIRED)
    assert [config.get_rate_condition(x) for x in (1, 8, 40, 200, 999)] == [-256, -256, 0, 256, 256]
