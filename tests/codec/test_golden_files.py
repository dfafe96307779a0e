"""Files of every released version keep decoding, to the same integers in both decoders."""

import json
from functools import cache

import imagecodecs
import numpy as np
import pytest

import rdcodec
from rdcodec.bitstream.chunks import ChunkType, iter_chunks
from rdcodec.bitstream.container import parse_bitstream
from rdcodec.coding.latent_coder import decode_tile
from rdcodec.inference.engine import Engine
from rdcodec.inference.model_registry import FILES_BY_HASH, open_model
from rdcodec.inference.session import SessionConfig

import reference
from golden_files import (
    CONTENTS_PATH,
    DIGESTS_PATH,
    GOLDEN_DIRECTORY,
    compute_content_digests,
    compute_digest,
    decode_golden_file,
    find_model_path,
)

DIGESTS = json.loads(DIGESTS_PATH.read_text())
CONTENTS = json.loads(CONTENTS_PATH.read_text())
PATHS = sorted(GOLDEN_DIRECTORY.glob("*.rdc"))


@cache
def create_engine(model_path, threads, optimize):
    return Engine(open_model(model_path), SessionConfig(threads, optimize=optimize))


@pytest.mark.parametrize(("threads", "optimize"), [(1, True), (2, True), (2, False)])
@pytest.mark.parametrize("name", DIGESTS)
def test_latents_do_not_depend_on_threads_or_graph_optimization(name, threads, optimize):
    data = (GOLDEN_DIRECTORY / f"{name}.rdc").read_bytes()
    stream, engine = parse_bitstream(data), create_engine(find_model_path(data), threads, optimize)
    packets, header = stream.tile_chunks[ChunkType.LATENTS][0], stream.header
    slices = decode_tile(engine, packets, header.grid.padded_shape, header.latents.rate_condition)
    assert compute_digest(part * 256 for part in slices) == DIGESTS[name]


@pytest.mark.parametrize("name", DIGESTS)
def test_latents_match_in_the_int64_reference_decoder(name):
    data = (GOLDEN_DIRECTORY / f"{name}.rdc").read_bytes()
    slices = reference.decode_latents(data, reference.Model(find_model_path(data)))
    assert compute_digest(slices) == DIGESTS[name]


@pytest.mark.parametrize("path", PATHS, ids=lambda path: path.stem)
def test_images_match_within_one_code_value(path):
    expected = imagecodecs.png_decode(path.with_suffix(".png").read_bytes())
    actual = decode_golden_file(path.read_bytes())
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    # Builds of libjpeg may decode a JPEG file differently.
    is_exact = (summary := rdcodec.info(path))["lossless"] and not summary["reversible_jpeg"]
    assert np.abs(actual.astype(int) - expected).max() <= (0 if is_exact else 1)


@pytest.mark.parametrize("name", CONTENTS)
def test_attachments_and_original_files_match_exactly(name):
    assert (
        compute_content_digests((GOLDEN_DIRECTORY / f"{name}.rdc").read_bytes()) == CONTENTS[name]
    )


def test_every_chunk_type_is_in_a_golden_file():
    chunks = [chunk for path in PATHS for chunk in iter_chunks(path.read_bytes())]
    assert {chunk.chunk_type for chunk in chunks} == set(ChunkType)


def test_every_shipped_model_has_a_golden_file():
    assert {rdcodec.info(path)["model"] for path in PATHS} >= set(FILES_BY_HASH)
