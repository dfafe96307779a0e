"""`rdcodec info`."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import click

from rdcodec.cli.console import prefix_messages, print_error, print_json, print_output, print_table
from rdcodec.cli.formatting import format_bitstream_summary, format_model_summary
from rdcodec.cli.loading import load_bitstream
from rdcodec.cli.parameters import FILE_OR_STREAM, format_examples, json_option
from rdcodec.cli.streams import STANDARD_STREAM
from rdcodec.common.filesystem import iter_files, read_prefix
from rdcodec.errors import CodecError, InvalidArgumentError
from rdcodec.formats.discovery import is_bitstream_file
from rdcodec.options import TUNES

MODEL_SUFFIX = ".rdm"
ZIP_SIGNATURE = b"PK\x03\x04"


@click.command(
    epilog=format_examples(
        "rdcodec info photo.rdc",
        "rdcodec info archive --json",
        "rdcodec info psnr --architecture > architecture.json",
    )
)
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=FILE_OR_STREAM)
@json_option
@click.option(
    "--architecture", is_flag=True, help="Print only a model's JSON for `train --architecture`."
)
@click.option("--partial", is_flag=True, help="Accept a truncated bitstream.")
def info(paths: tuple[Path, ...], as_json: bool, architecture: bool, partial: bool) -> None:
    """Describe bitstreams and model files without decoding.

    PATH is a file, a directory or the name of a tune.
    """
    has_several_files = len(paths) > 1 or paths[0].is_dir()
    success_count = failure_count = 0
    for path in _iter_files(paths):
        try:
            with prefix_messages(path):
                summary, rows = _describe_file(path, architecture, partial)
        except CodecError as error:
            print_error(error, paths)
            failure_count += 1
            continue
        if architecture:
            print_json(summary["architecture"])
        elif as_json:
            print_json({"path": str(path), **summary})
        else:
            if success_count:
                print_output("")
            print_table([*[("file", str(path))] * has_several_files, *rows.items()])
        success_count += 1
    if not success_count + failure_count:
        raise InvalidArgumentError("found no bitstreams or model files")
    raise click.exceptions.Exit(int(failure_count > 0))


def _iter_files(paths: tuple[Path, ...]) -> Iterator[Path]:
    for path in paths:
        if path == STANDARD_STREAM or not path.is_dir():
            yield path
        else:
            yield from (
                x for x in iter_files(path) if x.suffix == MODEL_SUFFIX or is_bitstream_file(x)
            )


def _describe_file(
    path: Path, requires_model: bool, partial: bool
) -> tuple[Mapping[str, Any], dict[str, str]]:
    """Return the summary of a bitstream, a model file or a tune, and its rows as text."""
    is_tune = str(path) in TUNES and not path.exists()
    is_model = path.suffix == MODEL_SUFFIX or read_prefix(path).startswith(ZIP_SIGNATURE)
    if is_tune or is_model or requires_model:
        from rdcodec.inference.model_registry import get_model_path
        from rdcodec.inference.model_summary import summarize_model

        model_summary = summarize_model(get_model_path(str(path)) if is_tune else path)
        return model_summary, format_model_summary(model_summary)

    from rdcodec.bitstream.summary import summarize_bitstream

    summary = summarize_bitstream(load_bitstream(path), partial)
    return summary, format_bitstream_summary(summary)
