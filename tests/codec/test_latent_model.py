import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import rdcodec
from rdcodec.bitstream.chunks import ChunkType, iter_chunks, serialize_chunks
from rdcodec.inference.model_registry import get_model_path
from rdcodec.options import TUNES

from samples import compute_psnr, load_photograph


@pytest.fixture(scope="module")
def model():
    return rdcodec.load_model("psnr")


@pytest.fixture
def latents(model, photo):
    return model.analyze(photo[:64, :100], quality=40)


@pytest.mark.parametrize("tune", TUNES)
def test_latents_match_the_bitstream_across_tiles(tune):
    pixels = np.tile(load_photograph("coffee", 70, 550), (1, 2, 1))
    model, data = rdcodec.load_model(get_model_path(tune)), rdcodec.compress(pixels, 40, tune=tune)
    latents, info = model.analyze(pixels, quality=40), rdcodec.info(data)
    assert (latents.height, latents.width) == (70, 1100)
    assert latents.step == pytest.approx(info["step"], rel=1e-3)
    assert model.estimate_bits(latents) / 8 == pytest.approx(info["sections"]["latents"], rel=0.02)
    corrections = ChunkType.POST_FILTER, ChunkType.RESIDUAL
    plain = serialize_chunks(x for x in iter_chunks(data) if x.chunk_type not in corrections)
    assert (
        np.abs(model.synthesize(latents) - rdcodec.decompress_array(plain).astype(int)).max() <= 1
    )


def test_quantization_is_idempotent(model, photo, latents):
    continuous = model.analyze(photo[:64, :100], quality=40, quantize=False)
    assert not np.array_equal(continuous.slices[1], latents.slices[1])
    for source in (continuous, latents):
        assert all(map(np.array_equal, model.quantize(source).decoded, latents.slices))
    assert model.estimate_bits(continuous) == model.estimate_bits(latents)


@pytest.mark.parametrize("shape", [(1, 1), (33, 70), (33, 70, 1), (33, 70, 3)])
@pytest.mark.parametrize(("dtype", "scale"), [(np.uint8, 1), (np.uint16, 257)])
def test_synthesis_restores_the_shape_and_type(model, photo, shape, dtype, scale):
    channels = slice(shape[2]) if len(shape) == 3 else 1
    array = photo[: shape[0], : shape[1], channels].astype(dtype) * dtype(scale)
    decoded = model.synthesize(model.analyze(array, quality=70))
    assert (decoded.shape, decoded.dtype) == (shape, dtype)
    assert compute_psnr(array, decoded, 255 * scale) > 35


def test_invalid_arguments_are_rejected(model, photo, latents):
    nan_slices = [values * np.nan for values in latents.slices]
    for call, message in [
        (lambda: model.analyze(photo, quality=101), "quality=101"),
        (lambda: model.analyze(photo.tolist()), "NumPy array"),
        (lambda: model.synthesize(latents.slices), "result of analyze"),
        (lambda: model.synthesize(replace(latents, slices=latents.slices[1:])), "arrays"),
        (lambda: model.synthesize(replace(latents, slices=latents.slices[::-1])), "shape"),
        (lambda: model.estimate_bits(replace(latents, slices=nan_slices)), "NaN"),
        (lambda: rdcodec.load_model("ssim").synthesize(latents), "model_hash"),
        (lambda: rdcodec.load_model(None), "model=None"),
    ]:
        with pytest.raises(rdcodec.InvalidArgumentError, match=message):
            call()
    with pytest.raises(rdcodec.UnsupportedInputError, match="alpha"):
        model.analyze(photo[..., :2])
    with pytest.raises(rdcodec.LimitExceededError, match="max_pixels=10"):
        rdcodec.load_model("psnr", max_pixels=10).analyze(photo)
    with pytest.raises(rdcodec.FileAccessError, match=r"missing\.rdm"):
        rdcodec.load_model("missing.rdm")


def test_the_manuals_example_runs_without_tensorflow(working_directory):
    manual = (Path(__file__).parents[2] / "docs/python.md").read_text()
    example = re.search(r"## Latents.*?```python\n(.*?)```", manual, re.DOTALL)[1]
    checks = """
import sys
assert "tensorflow" not in sys.modules
assert 0.2 < bpp < 2
assert rdcodec.compare(array, decoded).psnr > rdcodec.compare(array, blurred).psnr + 1 > 20
"""
    subprocess.run([sys.executable, "-c", example + checks], check=True)
