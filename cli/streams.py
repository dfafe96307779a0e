"""Opening a command's inputs and outputs, where the path `-` names a standard stream."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TextIO

from rdcodec.common.filesystem import open_atomically
from rdcodec.errors import FileAccessError, wrap_system_errors

STANDARD_STREAM = Path("-")


def get_input_name(path: Path) -> str:
    """Return the name of the input `path` in messages."""
    return "standard input" if path == STANDARD_STREAM else str(path)


def get_file_status(path: Path) -> os.stat_result | None:
    """Return the status of the input `path`, or None if it is not a regular file."""
    with wrap_system_errors("cannot read it"):
        return path.stat() if path != STANDARD_STREAM and path.is_file() else None


@contextmanager
def open_input(path: Path) -> Iterator[IO[bytes]]:
    """Yield the binary file at `path`, which may be a pipe."""
    with wrap_system_errors("cannot read it"):
        if path != STANDARD_STREAM:
            with path.open("rb") as file:
                yield file
        elif sys.stdin is None:
            raise FileAccessError("cannot read it: it is closed")
        else:
            yield sys.stdin.buffer


@contextmanager
def open_standard_output() -> Iterator[TextIO]:
    """Yield standard output and flush it. A closed or full one raises `FileAccessError`."""
    if sys.stdout is None:
        raise FileAccessError("cannot write to standard output: it is closed")
    with wrap_system_errors("cannot write to standard output"):
        yield sys.stdout
        sys.stdout.flush()


@contextmanager
def open_output(path: Path, source_status: os.stat_result | None) -> Iterator[IO[bytes]]:
    """Like `open_atomically`, and also for standard output."""
    if path != STANDARD_STREAM:
        with open_atomically(path, source_status) as file:
            yield file
        return
    yield (buffer := io.BytesIO())
    with open_standard_output() as stream:
        stream.buffer.write(buffer.getbuffer())
