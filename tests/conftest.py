import sys
from importlib.util import find_spec

import pytest
from click.testing import CliRunner
from hypothesis import settings
from PIL import Image

import rdcodec
from rdcodec.cli.main import rdcodec as command_line
from rdcodec.models.ops.tensorflow_config import configure_tensorflow

from samples import load_photograph


class TensorFlowSkipper:
    """An import hook that skips each test or test module that needs TensorFlow."""

    def find_spec(self, name, path=None, target=None):
        if name in ("tensorflow", "tensorflow_compression", "tensorflow_probability", "keras"):
            pytest.skip("tensorflow-compression is not installed", allow_module_level=True)


if not find_spec("tensorflow_compression"):  # It has no wheel for Windows or Apple silicon.
    sys.meta_path.insert(0, TensorFlowSkipper())
configure_tensorflow()
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def photo():
    return load_photograph("astronaut", 192, 256)


@pytest.fixture(scope="session")
def bitstream(photo):
    return rdcodec.compress(photo)


@pytest.fixture
def working_directory(tmp_path, monkeypatch, photo):
    """Change to a temporary directory that contains only photo.png."""
    monkeypatch.chdir(tmp_path)
    Image.fromarray(photo).save("photo.png")
    return tmp_path


@pytest.fixture
def run_cli(working_directory):
    def invoke(*arguments, status=0, stdin=None):
        result = CliRunner().invoke(
            command_line, list(map(str, arguments)), stdin, catch_exceptions=False
        )
        assert result.exit_code == status, result.output
        return result

    return invoke


@pytest.fixture
def run_failing_cli(run_cli, working_directory):
    """Run a command that must fail in one line and change no file, and return that line."""

    def read_files():
        return {path: path.read_bytes() for path in working_directory.rglob("*") if path.is_file()}

    def invoke(*arguments):
        before = read_files()
        (line,) = run_cli(*arguments, status=1).stderr.splitlines()
        assert read_files() == before
        return line

    return invoke
