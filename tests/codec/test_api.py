"""The input types of the Python API."""

import io
from pathlib import Path

import numpy as np
import pytest

import rdcodec
from rdcodec import FileAccessError, InvalidArgumentError


class ReadOnlyStream:
    """Like a network response: it cannot seek, and has no name."""

    def __init__(self, data):
        self.read = io.BytesIO(data).read


def open_at_offset(data):
    file = io.BytesIO(b"prefix" + data)
    file.seek(6)
    return file


FILE_TYPES = [bytes, bytearray, memoryview, io.BytesIO, ReadOnlyStream, open_at_offset]


@pytest.mark.parametrize("wrap", FILE_TYPES)
def test_every_form_of_a_file_gives_the_same_result(working_directory, photo, wrap):
    png, bitstream = Path("photo.png").read_bytes(), rdcodec.compress("photo.png", lossless=True)
    assert rdcodec.compress(wrap(png), lossless=True) == bitstream
    assert np.array_equal(rdcodec.decompress(wrap(bitstream)), photo)
    assert rdcodec.info(wrap(bitstream)) == rdcodec.info(bitstream)
    assert rdcodec.compare(wrap(png), wrap(bitstream)).psnr == float("inf")


def test_an_open_file_gives_its_suffix_and_stays_open(working_directory):
    path = Path("photo.png").rename("photo.PNG")
    with path.open("rb") as file:
        assert rdcodec.compress(file, lossless=True) == rdcodec.compress(path, lossless=True)
        assert not file.closed


@pytest.mark.parametrize("function", [rdcodec.compress, rdcodec.decompress, rdcodec.info])
def test_other_arguments_raise_specific_errors(working_directory, function):
    closed = io.BytesIO()
    closed.close()
    for argument in (None, 7, io.StringIO("text"), closed):
        with pytest.raises(InvalidArgumentError):
            function(argument)
    with pytest.raises(FileAccessError, match="missing"):
        function("missing")
