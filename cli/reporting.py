"""Printing the results of jobs: a line for each file, JSON, and the totals of a batch."""

import math
import sys
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import click

from rdcodec.cli.console import print_json, print_message, show_progress
from rdcodec.cli.flags import translate_parameters
from rdcodec.cli.formatting import format_saving, format_scores
from rdcodec.cli.jobs.results import Result, Status
from rdcodec.cli.streams import STANDARD_STREAM, get_input_name

STATUS_LABELS = {
    Status.WRITTEN: "written",
    Status.VERIFIED: "verified",
    Status.UP_TO_DATE: "skipped as already done",
    Status.LARGER: "skipped as larger than the source",
    Status.COPIED: "copied",
    Status.FAILED: "failed",
    Status.IGNORED: "ignored",
}
ERASE_LINE = "\r\x1b[K"


@dataclass
class Reporter:
    """Prints each `Result` as it arrives, and keeps only the totals."""

    is_quiet: bool = False
    prints_json: bool = False
    error_prefix: str = ""
    counts: Counter[Status] = field(default_factory=Counter)
    source_bytes: int = 0
    output_bytes: int = 0
    lowest_psnr: tuple[float, Path] | None = None

    def report_result(self, result: Result) -> None:
        """Print the warnings and the outcome of one file."""
        self._add_to_totals(result)
        name, paths = get_input_name(result.source), (result.source, result.output)
        warnings = [translate_parameters(message, paths) for message in result.warnings]
        reason = result.reason and translate_parameters(result.reason, paths)
        if self.prints_json:
            print_json(result.to_json() | {"reason": reason, "warnings": warnings})
        if not self.is_quiet:
            for message in warnings:
                print_message(f"{name}: warning: {message}")
        if result.status is Status.FAILED:
            copy_notice = f" (copied to {result.output})" if result.output else ""
            print_message(f"{self.error_prefix}{name}: {reason}{copy_notice}")
        elif not self.is_quiet and (line := _format_outcome(result, reason)):
            print_message(line)

    def report_batch(self, results: Iterable[Result], count: int) -> None:
        """Report `count` `results`, with a progress bar on a terminal."""
        with show_progress(not self.is_quiet) as update_bar:
            for index, result in enumerate(results, 1):
                if sys.stderr.isatty() and not self.is_quiet:
                    click.echo(ERASE_LINE, err=True, nl=False)
                self.report_result(result)
                update_bar(f"{index}/{count}", index / count)

    def report_totals(self, main_status: Status) -> None:
        """Print the count of each status that occurred, and always that of `main_status`."""
        if self.is_quiet:
            return
        line = ", ".join(
            f"{self.counts[status]} {label}"
            for status, label in STATUS_LABELS.items()
            if self.counts[status] or status is main_status
        )
        if self.output_bytes:
            saving = format_saving(self.source_bytes, self.output_bytes)
            line += f"; total {self.output_bytes} bytes; {saving}"
        if self.lowest_psnr:
            psnr, path = self.lowest_psnr
            line += f"; lowest PSNR {psnr:.2f} dB ({path if psnr < math.inf else 'all identical'})"
        print_message(line)

    @property
    def exit_status(self) -> int:
        """1 if any file failed, else 0."""
        return int(self.counts[Status.FAILED] > 0)

    def _add_to_totals(self, result: Result) -> None:
        self.counts[result.status] += 1
        if result.output and result.source_bytes and result.output_bytes:
            self.source_bytes += result.source_bytes
            self.output_bytes += result.output_bytes
        if "psnr" in result.details:
            candidate = (result.details["psnr"], result.source)
            self.lowest_psnr = min(candidate, self.lowest_psnr or candidate)


def _format_outcome(result: Result, reason: str | None) -> str | None:
    name = get_input_name(result.source)
    if result.status is Status.WRITTEN:
        prefix = "" if result.output == STANDARD_STREAM else f"{result.output}: "
        saving = format_saving(result.source_bytes or 0, result.output_bytes or 0)
        return f"{prefix}{_format_details(result)}; {saving}"
    if result.status is Status.COPIED:
        return f"{result.output}: copied" + (f" ({reason})" if reason else "")
    if result.status in (Status.LARGER, Status.IGNORED):
        return f"{name}: skipped: {reason}"
    return None


def _format_details(result: Result) -> str:
    details, size = result.details, f"{result.output_bytes} bytes"
    if "bpp" in details:
        parts = [size, f"{details['bpp']:.3f} bpp"]
    else:
        parts = [f"{details['width']}x{details['height']}", size]
    if details.get("lossless"):
        parts.append("lossless")
    if details.get("reversible_jpeg"):
        parts.append("reversible JPEG")
    if "psnr" in details:
        parts += [f"{label} {value}" for label, value in format_scores(details).items()]
    return ", ".join(parts + [f"attachment {path}" for path in details.get("attachments", ())])
