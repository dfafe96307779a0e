import json
from pathlib import Path

import rdcodec
from rdcodec.inference.model_registry import get_model_path
from rdcodec.models.network.architecture import Architecture


def test_a_bitstream(run_cli, bitstream):
    Path("a.rdc").write_bytes(bitstream)
    summary = json.loads(run_cli("info", "a.rdc", "--json").stdout)
    assert summary == {"path": "a.rdc", **rdcodec.info(bitstream)}
    assert summary["model"] in run_cli("info", "a.rdc").stdout


def test_several_paths_continue_after_a_failure(run_cli, bitstream):
    Path("archive/sub").mkdir(parents=True)
    contents = {"a.rdc": bitstream[:-9], "sub/b": bitstream, "notes.txt": b"text"}
    for name, data in contents.items():
        Path("archive", name).write_bytes(data)
    result = run_cli("info", "archive", "psnr", "--json", status=1)
    paths = [Path(json.loads(line)["path"]) for line in result.stdout.splitlines()]
    assert paths == [Path("archive/sub/b"), Path("psnr")]
    (error,) = result.stderr.splitlines()
    assert "a.rdc: the file is truncated" in error
    assert run_cli("info", "archive", "--partial").stdout.count("256x192") == 2


def test_a_model_file_and_its_architecture(run_cli, photo):
    path = get_model_path("psnr")
    summary = json.loads(run_cli("info", path, "--json").stdout)
    assert summary["model"] == rdcodec.info(rdcodec.compress(photo, tune="psnr"))["model"]
    assert summary["distortion"] == "mse"
    assert json.dumps(summary["architecture"]) in run_cli("info", path).stdout
    Path("architecture.json").write_text(run_cli("info", "psnr", "--architecture").stdout)
    expected = Architecture.from_json(summary["architecture"])
    assert Architecture.read(Path("architecture.json")) == expected
