"""Listing directories, and writing files atomically."""

import io
import os
import stat
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO

from rdcodec.errors import FileAccessError, wrap_system_errors

DATA_FILE_MODE = 0o666


@contextmanager
def open_atomically(
    path: Path, source_status: os.stat_result | None = None, mode: int = DATA_FILE_MODE
) -> Iterator[IO[bytes]]:
    """Yield a seekable file whose contents replace `path` if the block ends without an exception.

    The result has the modification time in `source_status`. Its permissions are no wider than
    `mode`, the umask, those in `source_status` or those of the file that it replaces.
    """
    with wrap_system_errors(f"cannot write {path}"):
        if path.exists() and not path.is_file():  # A pipe or a device is written, not replaced.
            yield (buffer := io.BytesIO())
            path.write_bytes(buffer.getbuffer())
            return
        path = Path(os.path.realpath(path))  # Write through a symbolic link.
        limits = [status for status in (source_status, path.exists() and path.stat()) if status]
        for status in limits:
            mode &= status.st_mode
        temporary = path.with_name(f".rdcodec-{os.urandom(8).hex()}.part")
        try:
            with open(temporary, "x+b", opener=partial(os.open, mode=mode)) as file:
                if limits:
                    _copy_group(limits[0], temporary)
                yield file
                file.flush()
                os.fsync(file.fileno())
            if source_status:
                os.utime(temporary, ns=(source_status.st_atime_ns, source_status.st_mtime_ns))
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)


def _copy_group(source_status: os.stat_result, path: Path) -> None:
    """Keep the source's group permissions from applying to a different group."""
    status = path.stat()
    excess_permissions = status.st_mode & ~(source_status.st_mode << 3) & stat.S_IRWXG
    if excess_permissions and status.st_gid != source_status.st_gid:
        try:
            os.chown(path, -1, source_status.st_gid)
        except OSError:
            path.chmod(status.st_mode & ~excess_permissions)


def write_atomically(path: Path, data: bytes) -> None:
    """Write all of `data` or nothing: a crash or a full disk leaves an existing file unchanged."""
    with open_atomically(path) as file:
        file.write(data)


def read_prefix(path: Path, byte_count: int = 64) -> bytes:
    """Return the first `byte_count` bytes of `path`, or none if it is no readable regular file."""
    try:
        if path.is_file():
            with path.open("rb") as file:
                return file.read(byte_count)
    except OSError:
        pass
    return b""


def _raise_listing_error(directory: Path, error: OSError) -> None:
    raise FileAccessError(f"cannot list {directory}: {error.strerror}") from error


def iter_files(
    directory: Path,
    *,
    follow_links: bool = True,
    excluded: Iterable[Path] = (),
    on_error: Callable[[Path, OSError], None] = _raise_listing_error,
) -> Iterator[Path]:
    """Yield every entry below `directory` that is no directory, including broken links.

    The order is fixed. Each directory is listed once, by its own path in preference to a symbolic
    link, and subdirectories in `excluded` are not listed. `on_error` is called for each directory
    that cannot be listed.
    """
    visited = set(map(os.path.realpath, excluded)) - {os.path.realpath(directory)}
    pending = deque([directory])
    while pending:
        parent = pending.popleft()
        if (real_path := os.path.realpath(parent)) in visited:
            continue
        visited.add(real_path)
        try:
            paths = sorted(parent.iterdir(), key=lambda path: path.name)
        except OSError as error:
            on_error(parent, error)
            continue
        subdirectories = []
        for path in paths:
            if not os.path.isdir(path):  # noqa: PTH112 (it never raises)
                yield path
            elif not path.is_symlink():
                subdirectories.append(path)
            elif follow_links:
                pending.append(path)
        pending.extendleft(reversed(subdirectories))
