"""The overwrite policy: which existing files a command may replace."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from rdcodec.cli.loading import find_header
from rdcodec.cli.streams import STANDARD_STREAM, open_standard_output
from rdcodec.common.filesystem import read_prefix
from rdcodec.errors import FileAccessError
from rdcodec.formats.discovery import is_any_image_file, is_bitstream_file

if TYPE_CHECKING:
    from rdcodec.bitstream.header import Header

BATCH_HINT = "to convert several files, use --output-dir"


def check_output_directory(
    directory: Path, names: Iterable[str], index_name: str, marker: str
) -> None:
    """Reject replacing any of `names`, unless the file `index_name` contains `marker`."""
    if marker.encode() not in read_prefix(directory / index_name, 512):
        for path in filter(Path.exists, map(directory.joinpath, names)):
            raise FileAccessError(f"{path} already exists; use --force or another --output-dir")


def check_output_path(source: Path, output: Path) -> None:
    """Reject a terminal, a directory or `source` itself as the output, even with --force."""
    if output == STANDARD_STREAM:
        with open_standard_output() as stream:
            if stream.isatty():
                raise FileAccessError("standard output is a terminal; redirect it, or name a file")
    elif output.is_dir():
        raise FileAccessError(f"{output} is a directory; name a file, or use --output-dir")
    elif source != STANDARD_STREAM and is_same_file(source, output):
        raise FileAccessError("the output would replace the input; name another file")


def check_bitstream_path(output: Path) -> None:
    """Reject writing a bitstream over an image or under an image suffix, even with --force."""
    if is_any_image_file(output):
        raise FileAccessError(
            f"{output} is an image or has an image suffix, so it cannot be the output; {BATCH_HINT}"
        )


def check_image_path(output: Path) -> None:
    """Reject writing an image over a bitstream or under its suffix, even with --force."""
    if is_bitstream_file(output):
        raise FileAccessError(
            f"{output} is a bitstream or has its suffix, so it cannot be the output; {BATCH_HINT}"
        )


def check_absent(output: Path) -> None:
    """Reject an `output` that is an existing regular file."""
    if has_existing_file(output):
        raise FileAccessError(f"{output} already exists; --force replaces it")


def check_same_source(output: Path, digest: bytes) -> "Header | None":
    """Return the header of an existing `output`, which must come from the source with `digest`."""
    if not has_existing_file(output):
        return None
    header = find_header(output)
    if header and header.source_record and header.source_record.digest == digest:
        return header
    if not is_bitstream_file(output):  # Such as the video or sidecar that `IMG_1.*` also matches.
        raise FileAccessError(f"{output} already exists and is not a bitstream; {BATCH_HINT}")
    if header is None:
        cause = "is not a readable bitstream"
    elif header.source_record is None:
        cause = "does not record its source file"
    else:
        cause = "was made from a different source file"
    raise FileAccessError(
        f"{output} already exists and {cause}; choose another output, or --force replaces it"
    )


def check_lossless_kept(output: Path, existing: "Header", new: "Header", strips: bool) -> None:
    """Reject replacing a lossless bitstream by one that holds less of the same source.

    The source may have been deleted because the lossless one exists. `strips` says whether
    `new` was made with --strip.
    """
    if existing.latents is not None or existing.source_record == new.source_record:
        return
    is_converted = new.mode != existing.mode or existing.is_reversible_jpeg > new.is_reversible_jpeg
    if new.latents is not None or is_converted or strips:
        loss = "has no metadata" if strips and new.latents is None else "is lossy"
        raise FileAccessError(
            f"{output} is lossless and its replacement {loss}; "
            "choose another output, or --force replaces it"
        )


def has_existing_file(output: Path) -> bool:
    """Return whether writing `output` would replace a regular file."""
    return output != STANDARD_STREAM and output.is_file()


def is_same_file(first: Path, second: Path) -> bool:
    """Return whether both paths exist and name one regular file."""
    return first.is_file() and second.is_file() and first.samefile(second)
