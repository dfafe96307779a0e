"""A model file is untrusted data."""

import io
import json
import zipfile

import numpy as np
import onnx
import pytest

import rdcodec
from rdcodec import InvalidModelError
from rdcodec.inference.model_file import ModelFile

from golden_files import GOLDEN_DIRECTORY

IMAGE = np.random.default_rng(0).integers(100, 140, (64, 64, 3), np.uint8)


@pytest.fixture(params=sorted(GOLDEN_DIRECTORY.glob("*.rdm")), ids=lambda path: path.stem)
def model_path(request):
    return request.param


def rewrite_member(source_path, output_directory, member, rewrite):
    """Copy a model with one member changed, and return the copy's path."""
    path = output_directory / "modified.rdm"
    with zipfile.ZipFile(source_path) as source, zipfile.ZipFile(path, "w") as output:
        for name in source.namelist():
            data = source.read(name)
            output.writestr(name, rewrite(data) if name == member else data)
    return path


def rewrite_description(source_path, output_directory, **fields):
    def rewrite(text):
        return json.dumps(json.loads(text) | fields)

    return rewrite_member(source_path, output_directory, "description.json", rewrite)


def test_the_models_default_step_is_used(model_path, tmp_path):
    path = rewrite_description(model_path, tmp_path, default_step=77.0)
    assert rdcodec.info(rdcodec.compress(IMAGE, model=path))["step"] == 77


def test_a_wrong_checksum_fails_the_self_test(model_path, tmp_path):
    with pytest.raises(InvalidModelError, match="self-test"):
        rdcodec.compress(IMAGE, model=rewrite_description(model_path, tmp_path, known_answer=1))


def test_slices_that_contradict_the_graphs_are_rejected(model_path, tmp_path):
    *slices, (channels, stride) = ModelFile.read(model_path).config.slices
    path = rewrite_description(model_path, tmp_path, slices=[*slices, (channels + 1, stride)])
    with pytest.raises(InvalidModelError, match=f"must output means{len(slices)} with the shape"):
        rdcodec.compress(IMAGE, model=path)


@pytest.mark.parametrize("member", ["uncertainty.onnx", "weights.safetensors", "context3.onnx"])
def test_a_corrupt_member_is_rejected_on_loading(model_path, member):
    data = bytearray(model_path.read_bytes())
    info = zipfile.ZipFile(io.BytesIO(data)).getinfo(member)
    data[info.header_offset + len(info.FileHeader()) + info.compress_size // 2] ^= 0x10
    with pytest.raises(InvalidModelError, match=f"{member} is corrupt"):
        ModelFile(bytes(data))


def add_external_data(graph):
    graph.initializer[0].data_location = onnx.TensorProto.EXTERNAL
    graph.initializer[0].external_data.add(key="location", value="other.bin")


@pytest.mark.parametrize(
    ("modify", "message"),
    [
        (add_external_data, "external data"),
        (lambda graph: setattr(graph.node[0], "domain", "com.example"), "not allowed"),
        (lambda graph: setattr(graph.node[0], "domain", "com.microsoft"), "not allowed"),
        (lambda graph: setattr(graph.node[0], "op_type", "Loop"), "not allowed"),
    ],
)
def test_graphs_may_hold_only_standard_arithmetic(model_path, tmp_path, modify, message):
    def rewrite(data):
        model = onnx.load_from_string(data)
        modify(model.graph)
        return model.SerializeToString()

    path = rewrite_member(model_path, tmp_path, "analysis.onnx", rewrite)
    with pytest.raises(InvalidModelError, match=message):
        rdcodec.compress(IMAGE, model=path)
