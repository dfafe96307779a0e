import imagecodecs
import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

import rdcodec
from rdcodec import InvalidModelError
from rdcodec.bitstream.container import parse_bitstream
from rdcodec.inference.engine import load_engine
from rdcodec.inference.model_file import ModelFile
from rdcodec.inference.model_registry import open_model
from rdcodec.models.export.repack import main

from golden_files import GOLDEN_DIRECTORY, get_golden_model_path
from samples import load_photograph


def run_repack(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False).output


def assert_golden_file_decodes(name, model_path, monkeypatch):
    """Decode with the model at `model_path`, as if the registry listed it under the file's hash."""
    data = (GOLDEN_DIRECTORY / f"{name}.rdc").read_bytes()
    model = ModelFile.read(model_path, parse_bitstream(data).header.latents.model_hash)
    monkeypatch.setattr("rdcodec.pipeline.find_model", lambda *_: model)
    expected = imagecodecs.png_decode((GOLDEN_DIRECTORY / f"{name}.png").read_bytes())
    assert np.abs(rdcodec.decompress_array(data).astype(int) - expected).max() <= 1


def test_an_upgraded_model_decodes_the_originals_bitstreams(tmp_path, monkeypatch):
    source, output = get_golden_model_path(1), tmp_path / "upgraded.rdm"
    Image.fromarray(load_photograph("coffee", 300, 300)).save(tmp_path / "coffee.png")
    entry = run_repack("upgrade", source, output, tmp_path)
    assert entry == f'"{open_model(source).hash.hex()}": "upgraded.rdm",\n'
    config = open_model(output).config
    assert (config.format_version, config.preview_slice_counts) == (2, {4: 13, 8: 9})
    assert_golden_file_decodes("v1-format1", output, monkeypatch)


def test_a_model_whose_weights_differ_from_its_graphs_is_not_upgraded(monkeypatch):
    from rdcodec.models.export.model_upgrade import upgrade_model

    model = ModelFile.read(get_golden_model_path(1))
    weights = model.read_weights()
    weights["context.3.0.predict.bias"] = weights["context.3.0.predict.bias"] + 0.01
    monkeypatch.setattr(model, "read_weights", lambda: weights)
    with pytest.raises(InvalidModelError, match="context graphs do not match"):
        upgrade_model(model, [])


def test_a_decoder_only_model_decodes_but_cannot_encode(tmp_path, monkeypatch):
    source, output = get_golden_model_path(2), tmp_path / "decoder.rdm"
    run_repack("decoder-only", source, output)
    assert_golden_file_decodes("v2-format2", output, monkeypatch)
    assert not any(name.startswith("analysis") for name in open_model(output).read_weights())
    with pytest.raises(InvalidModelError, match=r"no member analysis\.onnx"):
        load_engine(open_model(output)).analyze(np.zeros((3, 64, 64), np.float32), 0)
