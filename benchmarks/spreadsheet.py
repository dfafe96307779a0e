"""CSV files whose text cells a spreadsheet does not evaluate as formulas."""

import csv
import io
from collections.abc import Iterable, Sequence

FORMULA_PREFIXES = ("=", "+", "-", "@")


def _is_formula(text: str) -> bool:
    return text.lstrip().startswith(FORMULA_PREFIXES)


def _format_cell(value: object) -> object:
    if isinstance(value, str) and _is_formula(value):
        return f"'{value}"
    return round(value, 6) if isinstance(value, float) else value


def unescape_cell(text: str) -> str:
    """Remove the apostrophe that `render_csv` puts before a formula."""
    return text[1:] if text.startswith("'") and _is_formula(text[1:]) else text


def render_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    """Return a UTF-8 CSV file. Floats have six decimals, and None is an empty cell."""
    text = io.StringIO()
    csv.writer(text).writerows(map(_format_cell, row) for row in (header, *rows))
    return text.getvalue().encode(errors="replace")
