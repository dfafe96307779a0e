"""The JSON form of an architecture."""

import json
import re

import pytest

from rdcodec import InvalidArgumentError
from rdcodec.models.network.architecture import Architecture, Level


def test_stored_keys_map_to_their_fields():
    level = {"factor": 2, "width": 30, "carried": 3, "groups": [4, 5], "hidden": 6}
    level |= {"analysis_blocks": 7, "synthesis_blocks": 8, "state": 9, "embedding": 10}
    document = {"levels": [level | {"int8_context": False}] * 5, "side_channels": 11}
    document |= {"rate_classes": 12, "finest_step": 13.0, "coarsest_step": 14.0}
    document |= {"noise_channels": 15, "texture_channels": 2}
    expected = Architecture((Level(2, 30, 3, (4, 5), 6, 7, 8, 9, 10),) * 5, 11, 12, 13, 14, 15, 2)
    assert Architecture.from_json(document) == expected
    assert json.loads(json.dumps(expected.to_json())) == document


def test_missing_keys_take_their_defaults():
    assert Architecture.from_json({}) == Architecture()
    levels = Architecture.from_json({"levels": [{"hidden": 5}, {}, {}, {}]}).levels
    assert levels[0].hidden_channels == 5
    assert levels[1:] == Architecture().levels[1:]


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ([], "the architecture must be an object"),
        ({"levels": 3}, "levels must be a list"),
        ({"levels": []}, "factor must be 32"),
        ({"side_channels": "8"}, "side_channels must be of type int, from 1 to 64, got '8'"),
        ({"finest_step": 300}, "finest_step must be below coarsest_step=200"),
        ({"noise_channels": 4}, "texture_channels must be"),
        ({"levels": [{"widht": 1}]}, "unknown architecture key 'levels[0].widht'"),
        ({"levels": [{"groups": []}]}, "levels[0].groups must be a non-empty list"),
        ({"levels": [{"hidden": True}]}, "levels[0].hidden must be of type int"),
        ({"levels": [{"width": 8}, {}, {}, {}]}, "levels[0].width must be at least"),
        ({"levels": [{}, {"int8_context": True}, {}, {}]}, "int8_context must be true for"),
    ],
)
def test_an_invalid_document_names_its_key(document, message):
    with pytest.raises(InvalidArgumentError, match=re.escape(message)):
        Architecture.from_json(document)
