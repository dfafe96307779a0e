"""The `rdcodec` command."""

import atexit
import gc
import os
import signal
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import click

from rdcodec.cli.console import escape_control_characters, print_error
from rdcodec.cli.parameters import format_examples
from rdcodec.errors import CodecError

COMMAND_NAMES = (
    "compress",
    "decompress",
    "verify",
    "view",
    "info",
    "compare",
    "inspect",
    "train",
    "bench",
)
# Allocations between collections of the youngest generation. Python's default of 700 collects
# about a hundred times while the modules are imported.
GC_THRESHOLD = 20_000


class LazyCommands(Mapping[str, click.Command]):
    """The commands by name. Each is imported from the module of its name when it is needed."""

    def __getitem__(self, name: str) -> click.Command:
        if name not in COMMAND_NAMES:
            raise KeyError(name)
        return getattr(import_module(f"rdcodec.cli.{name}"), name)

    def __iter__(self) -> Iterator[str]:
        return iter(COMMAND_NAMES)

    def __len__(self) -> int:
        return len(COMMAND_NAMES)


@contextmanager
def _report_errors(arguments: list[str]) -> Iterator[None]:
    """Print an error that is no bug as one line, and exit with status 1."""
    try:
        yield
    except click.exceptions.NoArgsIsHelpError:
        raise
    except click.UsageError as error:
        message = escape_control_characters(error.format_message())
        raise click.UsageError(message, error.ctx) from error
    except CodecError as error:
        print_error(error, arguments)
    except OSError as error:
        print_error(": ".join(map(str, filter(None, (error.filename, error.strerror or error)))))
    except MemoryError:
        print_error("not enough memory")
    else:
        return
    raise click.exceptions.Exit(1)


class CommandGroup(click.Group):
    """A group that reports errors in one line."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _report_errors(args):
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _report_errors(list(ctx.args)):
            return super().invoke(ctx)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """List each whole summary, which click would truncate."""
        with formatter.section("Commands"):
            formatter.write_dl(
                [(name, x.get_short_help_str(sys.maxsize)) for name, x in self.commands.items()]
            )


@click.group(
    cls=CommandGroup,
    commands=LazyCommands(),
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
    epilog=format_examples(
        "rdcodec compress photo.jpg",
        "rdcodec decompress photo.rdc -o photo.png",
        "rdcodec compress --help",
        'eval "$(_RDCODEC_COMPLETE=bash_source rdcodec)"  # Shell completion',
    ),
)
@click.version_option(package_name="rdcodec")
def rdcodec() -> None:
    """A learned image codec for CPUs."""


def main() -> None:
    """Configure the process, and run the command in `sys.argv`."""
    # Unlike the signal's default action, SystemExit removes a partly written temporary file.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # The codec has its own worker threads; OpenBLAS's would only spin beside them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(GC_THRESHOLD)
    atexit.register(gc.freeze)  # Skips the garbage collections at interpreter shutdown.
    sys.stderr = sys.stderr or Path(os.devnull).open("w")  # noqa: SIM115
    try:
        rdcodec(prog_name="rdcodec")
    finally:
        _discard_unwritable_output()


def _discard_unwritable_output() -> None:
    """Keep the interpreter from reporting a failed write to standard output a second time."""
    try:
        if sys.stdout:
            sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
