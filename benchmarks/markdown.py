"""Markdown tables on standard output."""

from collections.abc import Iterable, Sequence

import click


def print_markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print each row as soon as `rows` yields it. All columns but the first are right-aligned."""
    click.echo(f"| {' | '.join(header)} |\n|---|{'--:|' * (len(header) - 1)}")
    for row in rows:
        click.echo(f"| {' | '.join(row)} |")
