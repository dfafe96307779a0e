import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from samples import encode_with_pillow


@pytest.fixture
def write_image(working_directory, photo):
    """Write a small crop of the photograph. Crops with different `offset` differ."""

    def write(name, format_name="PNG", offset=0, **options):
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        crop = photo[64 + offset :, 96:][:64, :96]
        path.write_bytes(encode_with_pillow(crop, format_name, **options))
        return path

    return write


@pytest.fixture
def run_json_cli(run_cli):
    """Run a command with --json in this process, and return its objects by source path."""

    def invoke(*arguments, status=0):
        lines = run_cli(*arguments, "--json", "--threads", 1, status=status).stdout.splitlines()
        return {Path(fields["source"]).as_posix(): fields for fields in map(json.loads, lines)}

    return invoke


@pytest.fixture
def run_shell(working_directory):
    """Run a bash script, in which `rdcodec` is `python -m rdcodec`."""
    if os.name != "posix":
        pytest.skip("needs a POSIX shell")

    def invoke(script):
        prelude = 'set -o pipefail; rdcodec() { "$0" -m rdcodec "$@"; }; '
        command = ["bash", "-c", prelude + script, sys.executable]
        return subprocess.run(command, capture_output=True, text=True)

    return invoke


@pytest.fixture
def list_files():
    def list_relative_paths(directory):
        paths = filter(Path.is_file, Path(directory).rglob("*"))
        return {path.relative_to(directory).as_posix() for path in paths}

    return list_relative_paths
