"""Terminal output: messages, tables, JSON and progress bars."""

import json
import math
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from rdcodec.cli.flags import translate_parameters
from rdcodec.cli.streams import get_input_name, open_standard_output
from rdcodec.cli.warning_capture import capture_warnings
from rdcodec.errors import CodecError


def escape_control_characters(text: str) -> str:
    """Return `text` with backslash escapes for the characters that a terminal would interpret."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def print_message(message: str) -> None:
    """Print one line on standard error."""
    click.echo(escape_control_characters(message), err=True)


def print_error(error: object, paths: Iterable[object] = ()) -> None:
    """Print `error` with flags in place of parameter names, except within `paths`."""
    print_message(f"rdcodec: {translate_parameters(str(error), paths)}")


def print_output(line: str) -> None:
    """Print one line on standard output."""
    with open_standard_output():
        click.echo(escape_control_characters(line))


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """Print `rows` on standard output, in aligned columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print_output("  ".join(map(str.ljust, row, widths)).rstrip())


def print_json(fields: Mapping[str, Any]) -> None:
    """Print `fields` as one line of JSON. An infinite value, which JSON lacks, becomes null."""
    print_output(json.dumps({key: None if x == math.inf else x for key, x in fields.items()}))


@contextmanager
def prefix_messages(path: Path) -> Iterator[None]:
    """Put the name of the input `path` before the error and the warnings of a block."""
    try:
        with capture_warnings() as messages:
            yield
    except CodecError as error:
        raise type(error)(f"{get_input_name(path)}: {error}") from error
    for message in messages:
        print_message(f"{get_input_name(path)}: warning: {translate_parameters(message)}")


@contextmanager
def show_progress(is_enabled: bool = True) -> Iterator[Callable[[str, float], None]]:
    """Yield a callback that takes a label and the finished fraction, and draws a progress bar.

    The bar appears only on a terminal, and only if the first fraction is below 1.
    """
    bars: list[Any] = []

    def update_bar(label: str, fraction: float) -> None:
        if is_enabled and not bars and fraction < 1 and sys.stderr.isatty():
            from tqdm import tqdm

            tqdm.monitor_interval = 0  # Workers are forked, which a second thread makes unsafe.
            layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
            bars.append(tqdm(total=1.0, bar_format=layout, leave=False, mininterval=0, miniters=0))
        for bar in bars:
            bar.set_description_str(label, refresh=False)
            bar.update(fraction - bar.n)

    try:
        yield update_bar
    finally:
        for bar in bars:
            bar.close()
