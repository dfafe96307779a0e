"""Stored files guard the container fields of version 2.

Both were made from `phone_files.make_motion_photo` with orientation 6, followed by vendor data.
"""

import hashlib
from pathlib import Path

import pytest

import rdcodec

from phone_files import VIDEO

DIRECTORY = Path(__file__).parents[2] / "golden" / "container"
SOURCE_SHA256 = "38977436d47bdfe5448ed0b18b10df18a0a1c12035676d71a98211538419c19b"


@pytest.fixture(scope="module")
def source():
    return rdcodec.decompress_jpeg(DIRECTORY / "v2-reversible-jpeg.rdc")


def test_the_reversible_jpeg_restores_its_source(source):
    assert hashlib.sha256(source).hexdigest() == SOURCE_SHA256


@pytest.mark.parametrize("name", ["v2-reversible-jpeg.rdc", "v2-attachments.rdc"])
def test_the_source_record_and_the_attachments_are_read(source, name):
    summary, attachments = (
        rdcodec.info(DIRECTORY / name),
        rdcodec.read_attachments(DIRECTORY / name),
    )
    assert (summary["version"], summary["width"], summary["height"]) == (2, 64, 96)
    assert summary["source"] == {"format": "JPEG", "suffix": ".jpg", "digest": SOURCE_SHA256[:16]}
    assert [item["name"] for item in summary["attachments"]] == list(attachments)
    assert (attachments["video.mp4"], attachments["trailer.bin"]) == (VIDEO, b"vendor data")
    assert source.endswith(b"".join(attachments.values()))
