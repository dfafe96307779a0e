"""Identifying image files and bitstreams on disk."""

from pathlib import Path
from typing import IO

from rdcodec.bitstream.constants import MAGIC, SUFFIX
from rdcodec.bitstream.source_record import SUFFIXES_BY_NUMBER
from rdcodec.common.filesystem import iter_files, read_prefix
from rdcodec.formats.detection import detect_format

IMAGE_SUFFIXES = frozenset(SUFFIXES_BY_NUMBER)
UNSUPPORTED_IMAGE_SUFFIXES = frozenset(
    {
        *(".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dng", ".erf", ".iiq", ".kdc", ".mrw", ".nef"),
        *(".nrw", ".orf", ".pef", ".raf", ".raw", ".rw2", ".rwl", ".sr2", ".srw", ".x3f"),
        *(".apng", ".dcm", ".dds", ".exr", ".fits", ".hdr", ".ico", ".j2k", ".jp2", ".jxr", ".pam"),
        *(".pcx", ".pfm", ".psb", ".psd", ".qoi", ".svg", ".tga", ".xcf"),
    }
)
APPLE_DOUBLE_PREFIX = "._"  # macOS stores the extended attributes of NAME in ._NAME.


def read_bitstream(file: IO[bytes]) -> bytes:
    """Return all of `file` if it starts with `MAGIC`, else a prefix that the parser rejects."""
    prefix = file.read(len(MAGIC))
    return prefix + file.read() if prefix == MAGIC else prefix


def _get_suffix(path: Path) -> str:
    return "" if path.name.startswith(APPLE_DOUBLE_PREFIX) else path.suffix.lower()


def is_bitstream_file(path: Path) -> bool:
    """Test the suffix and the content, so that a corrupt bitstream is reported and not skipped."""
    return _get_suffix(path) == SUFFIX or read_prefix(path).startswith(MAGIC)


def is_image_file(path: Path) -> bool:
    """Test the suffix and the content, so that a corrupt image is reported and not skipped."""
    return _get_suffix(path) in IMAGE_SUFFIXES or detect_format(read_prefix(path)) is not None


def is_any_image_file(path: Path) -> bool:
    """Like `is_image_file`, and also true for the suffixes of formats that cannot be read."""
    return _get_suffix(path) in UNSUPPORTED_IMAGE_SUFFIXES or is_image_file(path)


def find_images(path: Path) -> list[Path]:
    """Return the image files below `path` in a fixed order, or `[path]` if it is no directory."""
    if not path.is_dir():
        return [path]
    return [file for file in iter_files(path) if file.is_file() and is_image_file(file)]
