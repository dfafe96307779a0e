"""Corrupt, truncated and oversized bitstreams are rejected with the matching error class."""

import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rdcodec
from rdcodec import (
    CodecError,
    CodecWarning,
    CorruptDataError,
    LimitExceededError,
    ModelNotFoundError,
    TruncatedDataError,
    UnsupportedInputError,
)
from rdcodec.bitstream.chunks import SIGNATURE_SIZE, Chunk, ChunkType, iter_chunks, serialize_chunks
from rdcodec.bitstream.constants import MAGIC, VERSION
from rdcodec.bitstream.container import TileChunk, parse_bitstream, serialize_bitstream
from rdcodec.bitstream.primitives import deflate
from rdcodec.common.tiling import TileGrid
from rdcodec.image.metadata import MAX_ITEM_BYTES, Metadata

from phone_files import make_motion_photo
from samples import make_noise

INPUT_ERRORS = (CorruptDataError, LimitExceededError, ModelNotFoundError, UnsupportedInputError)


@pytest.fixture(scope="module")
def layered_bitstream(photo):
    """A small file with alpha, a region of interest, latents and a residual layer."""
    pixels = np.dstack([photo[:40, :64], np.full((40, 64), 7, np.uint8)])
    pixels[:32, :32, :3] = make_noise((32, 32, 3)) // 128 * 255
    data = rdcodec.compress(pixels, step=90, roi=np.eye(40, 64, 50, dtype=bool))
    assert {"alpha", "regions", "latents", "repair"} <= rdcodec.info(data)["sections"].keys()
    return data


@pytest.fixture(scope="module", params=["layers", "attachments", "jpeg"])
def small_bitstream(request, photo):
    """Between them, these files have every chunk type that the container itself parses."""
    if request.param == "layers":
        return request.getfixturevalue("layered_bitstream")
    options = {"lossless": True} if request.param == "jpeg" else {"quality": 0}
    data = rdcodec.compress(make_motion_photo(photo[:48, :64]), **options)
    assert request.param in rdcodec.info(data)["sections"]
    return data


def test_every_truncation_is_rejected(small_bitstream):
    for length in range(len(small_bitstream)):
        with pytest.raises(TruncatedDataError):
            rdcodec.decompress(small_bitstream[:length])


def test_every_bit_flip_is_rejected_or_reported_as_a_partial_result(layered_bitstream):
    for bit_index in range(8 * len(layered_bitstream)):
        flipped = bytearray(layered_bitstream)
        flipped[bit_index // 8] ^= 1 << bit_index % 8
        expected = UnsupportedInputError if bit_index < 8 * SIGNATURE_SIZE else CorruptDataError
        with pytest.raises(expected):
            rdcodec.decompress(flipped)
        with pytest.raises((expected, CodecWarning)):  # The test suite raises warnings.
            rdcodec.decompress(flipped, partial=True)


def test_appended_bytes_and_missing_chunks_are_rejected(small_bitstream):
    with pytest.raises(CorruptDataError, match="1 bytes follow the last chunk"):
        rdcodec.decompress(small_bitstream + b"\0")
    sizes = [chunk.stored_size for chunk in iter_chunks(small_bitstream)]
    ends = np.cumsum([SIGNATURE_SIZE, *sizes])
    with pytest.raises(CorruptDataError, match="checksum"):
        rdcodec.decompress(small_bitstream[: ends[1]] + small_bitstream[ends[2] :])


def test_altered_symbols_are_detected_despite_valid_checksums(bitstream):
    chunks = list(iter_chunks(bitstream))
    payload = bytearray(chunks[1].payload)
    payload[len(payload) // 2] ^= 4
    chunks[1] = Chunk(ChunkType.LATENTS, bytes(payload))
    with pytest.raises(CorruptDataError):
        rdcodec.decompress(serialize_chunks(chunks))


@settings(max_examples=150)
@given(data=st.data())
def test_mutations_with_valid_checksums_decode_or_raise_an_input_error(small_bitstream, data):
    chunks = list(iter_chunks(small_bitstream))
    index = data.draw(st.integers(0, len(chunks) - 1))
    payload = chunks[index].payload
    start = data.draw(st.integers(0, min(40, len(payload))))
    end = start + data.draw(st.integers(0, 3))
    chunks[index] = Chunk(
        data.draw(st.just(chunks[index].chunk_type) | st.integers(0, len(ChunkType))),
        payload[:start] + data.draw(st.binary(max_size=3)) + payload[end:],
    )
    mutated = serialize_chunks(chunks)
    try:
        decoded = rdcodec.decompress_array(mutated)
    except CodecError as error:
        assert isinstance(error, INPUT_ERRORS)
    else:
        summary = rdcodec.info(mutated)
        assert decoded.shape[:2] == (summary["height"], summary["width"])


def test_later_versions_and_chunk_types_ask_for_an_upgrade(bitstream):
    later_version = MAGIC + bytes([VERSION + 1]) + bitstream[SIGNATURE_SIZE:]
    for data in (later_version, serialize_chunks([*iter_chunks(bitstream), Chunk(99, b"")])):
        with pytest.raises(UnsupportedInputError, match="upgrade"):
            rdcodec.decompress(data)


def test_metadata_size_is_limited_in_both_directions(bitstream):
    oversized = Chunk(ChunkType.METADATA, b"\0" + deflate(bytes(MAX_ITEM_BYTES + 1)))
    header, *chunks = iter_chunks(bitstream)
    with pytest.raises(CorruptDataError, match=f"more than {MAX_ITEM_BYTES} bytes"):
        rdcodec.info(serialize_chunks([header, oversized, *chunks]))
    metadata = Metadata(xmp=bytes(MAX_ITEM_BYTES + 1))
    with pytest.raises(LimitExceededError, match=r"xmp .* 16 MiB"):
        serialize_bitstream(parse_bitstream(bitstream).header, metadata, [])


@pytest.mark.skipif(sys.platform != "linux", reason="needs a working limit on address space")
@pytest.mark.parametrize(
    ("side", "tile_count", "packet_length", "expected_error"),
    [
        (10**6, 1, 8, CorruptDataError),
        (16000, 256, 8, CorruptDataError),
        (18000, 324, 256, LimitExceededError),
        (16000, 256, 256, CorruptDataError),
    ],
)
def test_overstated_dimensions_are_rejected_within_1_gib(
    bitstream, tmp_path, side, tile_count, packet_length, expected_error
):
    parsed = parse_bitstream(bitstream)
    header = replace(parsed.header, grid=TileGrid(side, side, 1024, 1024))
    slice_count = parsed.tile_chunks[ChunkType.LATENTS][0][-1][:1]
    packet = slice_count + bytes(packet_length)
    chunks = [TileChunk(ChunkType.LATENTS, index, packet) for index in range(tile_count)]
    (tmp_path / "a.rdc").write_bytes(serialize_bitstream(header, Metadata(), chunks))
    program = "import rdcodec; rdcodec.decompress('a.rdc', threads=2)"
    command = ["bash", "-c", 'ulimit -v 1048576; exec "$@"', "-", sys.executable, "-c", program]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert re.match(rf"rdcodec\.errors\.{expected_error.__name__}:", result.stderr.splitlines()[-1])


def test_max_pixels_applies_in_both_directions(photo, bitstream):
    pixel_count = photo[..., 0].size
    for function, source in ((rdcodec.compress, photo), (rdcodec.decompress, bitstream)):
        with pytest.raises(LimitExceededError, match=f"max_pixels={pixel_count - 1}"):
            function(source, max_pixels=pixel_count - 1)
        assert function(source, max_pixels=pixel_count)
