"""Translating the Python parameter names in the library's messages to command-line flags."""

import re
from collections.abc import Iterable

import click

ASSIGNMENT = r"(?<![^\s(])(?P<name>[a-z_]+)=(?P<value>\([^)]*\)|'[^']*'|[^\s,;:)]*)"


def translate_parameters(message: str, paths: Iterable[object] = ()) -> str:
    """Return `message` with `max_pixels=10` as `--max-pixels 10`, `partial=True` as `--partial`.

    Only names that a command has as options change. `paths` in the message stay as they are.
    """
    context = click.get_current_context(silent=True)
    if context is None or "=" not in message:
        return message
    commands = getattr(context.find_root().command, "commands", {}).values()
    flags = {
        name: flag
        for command in (*commands, context.command)
        for parameter in command.params
        for flag in parameter.opts
        if flag.startswith("--")
        for name in (parameter.name, flag[2:].replace("-", "_"))
    }

    def translate(match: re.Match[str]) -> str:
        if match["name"] not in flags:
            return match[0]
        value = match["value"].strip("'")
        if value.startswith("("):
            value = value.strip("()").replace(" ", "")
        return flags[match["name"]] + ("" if value in ("", "True") else f" {value}")

    literals = [re.escape(str(path)) for path in paths if "=" in str(path)]
    return re.sub("|".join([*literals, ASSIGNMENT]), translate, message)
