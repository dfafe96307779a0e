import subprocess
import sys
from pathlib import Path

import click
import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

import rdcodec
from rdcodec.cli import train
from rdcodec.cli.flags import translate_parameters
from rdcodec.cli.main import rdcodec as command_line
from rdcodec.cli.parameters import FORMAT_NAMES, ByteCount
from rdcodec.formats.writing import FORMATS_BY_SUFFIX


def test_pipes(run_shell, bitstream):
    result = run_shell("cat photo.png | rdcodec compress - | rdcodec decompress - - > out")
    assert result.returncode == 0, result.stderr
    assert np.array_equal(Image.open("out"), rdcodec.decompress(bitstream))


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("rdcodec info a.rdc >/dev/full", "standard output: No space left"),
        ("rdcodec --help >/dev/full", "No space left"),
        ("rdcodec info a.rdc >&-", "standard output: it is closed"),
        ("rdcodec decompress a.rdc - >&-", "standard output: it is closed"),
        ("exec 3> >(true); wait $!; rdcodec info a.rdc --json >&3", "standard output: Broken pipe"),
        ("rdcodec info - <&-", "standard input: cannot read it"),
    ],
)
def test_unusable_standard_streams_give_one_line(run_shell, bitstream, script, cause):
    Path("a.rdc").write_bytes(bitstream)
    result = run_shell(script)
    (line,) = result.stderr.splitlines()
    assert (result.returncode, line[:9]) == (1, "rdcodec: ")
    assert cause in line


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("compress missing.png", "missing.png: cannot read it: No such file"),
        ("compress photo.png no/such.rdc", "does not exist"),
        ("compress valid.rdc b.rdc", "already an rdcodec bitstream"),
        ("compress photo.png --model photo.png", "not an rdcodec model"),
        ("compress photo.png --roi none.png", "the mask none.png"),
        ("compress photo.png --device cuda", "onnxruntime-gpu"),
        ("compress photo.png --max-pixels 10", "--max-pixels 10"),
        ("compress " + "n" * 300, "too long"),
        ("decompress photo.png b.png", "not an rdcodec bitstream"),
        ("decompress truncated.rdc", "--partial"),
        ("decompress corrupt.rdc", "corrupt"),
        ("decompress valid.rdc b.xyz", "cannot write .xyz"),
        ("decompress valid.rdc b.png --format jpg", "suffix of PNG"),
        ("decompress valid.rdc --crop 250,0,7,7", "--crop 250,0,7,7 exceeds"),
        ("info photo.png", "not an rdcodec bitstream"),
        ("info valid.rdc --architecture", "not an rdcodec model"),
        ("view photo.png", "found no bitstreams"),
    ],
)
def test_errors_are_one_line_and_write_nothing(run_failing_cli, bitstream, arguments, cause):
    Path("valid.rdc").write_bytes(bitstream)
    Path("truncated.rdc").write_bytes(bitstream[:-9])
    Path("corrupt.rdc").write_bytes(bitstream[:99] + bytes([bitstream[99] ^ 1]) + bitstream[100:])
    assert cause in run_failing_cli(*arguments.split())


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("compress photo.png -q nan", "nan"),
        ("compress photo.png -q 9 --lossless", "--quality 9.0 and --lossless"),
        ("compress photo.png a b", "--output-dir"),
        ("compress photo.png a -o b", "--output-dir"),
        ("compress photo.png -o a --output-dir b", "only one of -o and --output-dir"),
        ("compress photo.png --target-size 1,5k", "not a size"),
        ("compress photo.png --tune psnr --model a.rdm", "only one of --tune and --model"),
        ("inspect photo.png --tune psnr --model a.rdm", "only one of --tune and --model"),
        ("compress photo.png --copy-others", "--output-dir"),
        ("compress photo.png - --json", "--json needs an output file"),
        ("compress - --skip-if-larger", "--skip-if-larger needs an output file"),
        ("compress - --output-dir b", "not standard input"),
        ("decompress a.rdc --crop 1,2,3", "four non-negative integers"),
        ("decompress a.rdc --crop 0,0,0,9", "width"),
        ("decompress a.rdc --downscale 3", "--downscale"),
    ],
)
def test_usage_errors_exit_with_status_2(run_cli, arguments, cause):
    message = run_cli(*arguments.split(), status=2).stderr
    assert "Usage" in message
    assert cause in message


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("exceeds max_pixels=10; try partial=True", "exceeds --max-pixels 10; try --partial"),
        ("device='cuda' fails (crop=(1, 2, 3, 4))", "--device cuda fails (--crop 1,2,3,4)"),
        ("margin=5 is invalid", "margin=5 is invalid"),
        ("cannot write quality=40/a.rdc: step=3", "cannot write quality=40/a.rdc: --step 3"),
    ],
)
def test_parameter_names_become_flags(message, expected):
    with click.Context(command_line):
        assert translate_parameters(message, [Path("quality=40/a.rdc")]) == expected


def test_byte_counts():
    sizes = {"50000": 50000, "50k": 50000, "1.5MB": 1_500_000, "2 KiB": 2048, "4.35k": 4350}
    assert {text: ByteCount().convert(text, None, None) for text in sizes} == sizes
    with pytest.raises(click.BadParameter):
        ByteCount().convert("0", None, None)


def test_format_names_match_the_writers():
    assert {f".{name}" for name in FORMAT_NAMES} == set(FORMATS_BY_SUFFIX)


def test_control_characters_in_names_are_escaped(run_failing_cli):
    assert r"\x1b[2J\nb" in run_failing_cli("compress", "a\x1b[2J\nb.png")


def test_help_has_whole_summaries_and_examples(run_cli):
    assert "...\n" not in run_cli("--help").stdout.partition("Commands:")[2]
    for name in command_line.commands:
        assert f"Examples:\n    rdcodec {name} " in run_cli(name, "--help").stdout


def test_shell_completion():
    environment = {
        "_RDCODEC_COMPLETE": "bash_complete",
        "COMP_WORDS": "rdcodec decompress --format or",
        "COMP_CWORD": "3",
    }
    result = CliRunner().invoke(command_line, env=environment, prog_name="rdcodec")
    assert result.stdout == "plain,original\n"


@pytest.mark.parametrize(
    ("arguments", "module"),
    [("--help", "numpy"), ("info a.rdc", "onnxruntime"), ("decompress a.rdc", "flask")],
)
def test_commands_import_only_what_they_need(working_directory, bitstream, arguments, module):
    Path("a.rdc").write_bytes(bitstream)
    command = [sys.executable, "-X", "importtime", "-m", "rdcodec", *arguments.split()]
    lines = subprocess.run(command, check=True, capture_output=True, text=True).stderr.splitlines()
    modules = {line.rpartition("|")[2].strip() for line in lines}
    assert "click" in modules
    assert module not in modules


def test_train_names_the_missing_extra(run_failing_cli, monkeypatch):
    monkeypatch.setattr(train, "find_spec", lambda name: None)
    assert "pip install '.[train]'" in run_failing_cli("train", "--lambda", "0.01")
