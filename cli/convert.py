"""The path options of `rdcodec compress` and `rdcodec decompress`: one file, or a batch."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rdcodec.cli.console import show_progress
from rdcodec.cli.jobs.results import Status
from rdcodec.cli.parameters import FILE_OR_STREAM, combine_options, report_options
from rdcodec.cli.reporting import Reporter
from rdcodec.cli.streams import STANDARD_STREAM

if TYPE_CHECKING:
    from rdcodec.cli.jobs.conversion import ConversionJob

conversion_options = combine_options(
    click.argument("paths", metavar="IN [OUT]", nargs=-1, required=True, type=FILE_OR_STREAM),
    click.option("-o", "--output", metavar="FILE", type=FILE_OR_STREAM, help="The same as OUT."),
    click.option(
        "--output-dir",
        "output_directory",
        metavar="DIR",
        type=click.Path(file_okay=False, path_type=Path),
        help="Convert every given file and directory into DIR, in parallel.",
    ),
    click.option("--copy-others", is_flag=True, help="Copy files that are not converted to DIR."),
    click.option("--scheduler", metavar="ADDRESS", help="Run the batch on a Dask cluster."),
    click.option("--force", is_flag=True, help="Replace an existing output."),
    report_options,
)


@dataclass(frozen=True)
class Conversion:
    """The values of `conversion_options`."""

    paths: tuple[Path, ...]
    output: Path | None
    output_directory: Path | None
    copy_others: bool
    scheduler: str | None
    force: bool
    quiet: bool
    as_json: bool

    @classmethod
    def extract(cls, options: dict[str, Any]) -> "Conversion":
        """Remove the values from `options`, and raise a usage error if they conflict.

        With a scheduler, every path in `options` becomes absolute: its workers have other working
        directories.
        """
        if options["scheduler"] and STANDARD_STREAM not in options["paths"]:
            options.update(
                {name: x.absolute() for name, x in options.items() if isinstance(x, Path)}
            )
            options["paths"] = tuple(path.absolute() for path in options["paths"])
        conversion = cls(**{field.name: options.pop(field.name) for field in fields(cls)})
        conversion._validate()
        return conversion

    @property
    def writes_standard_output(self) -> bool:
        """Whether the converted file goes to standard output."""
        return not self.output_directory and (self.output or self.paths[-1]) == STANDARD_STREAM

    def _validate(self) -> None:
        if self.output_directory:
            if self.output:
                raise click.UsageError("choose only one of -o and --output-dir")
            if STANDARD_STREAM in self.paths:
                raise click.UsageError(
                    "--output-dir takes files and directories, not standard input"
                )
            return
        source = self.paths[0]
        if len(self.paths) + bool(self.output) > 2 or (
            source != STANDARD_STREAM and source.is_dir()
        ):
            raise click.UsageError("several files or a directory need --output-dir")
        if self.scheduler or self.copy_others:
            raise click.UsageError("--scheduler and --copy-others need --output-dir")
        if self.as_json and self.writes_standard_output:
            raise click.UsageError("--json needs an output file: it prints to standard output")

    def run(self, template: "ConversionJob", excluded: Sequence[Path] = ()) -> None:
        """Convert the files with jobs made from `template`, and exit with the resulting status.

        A batch does not read the directories in `excluded`.
        """
        template = replace(template, force=self.force)
        reporter = Reporter(self.quiet, self.as_json, "" if self.output_directory else "rdcodec: ")
        if self.output_directory:
            from rdcodec.cli.jobs.execution import run_jobs
            from rdcodec.cli.jobs.planning import ConversionPlanner

            planner = ConversionPlanner(template, self.output_directory, self.copy_others)
            plan = planner.create_plan(self.paths, excluded)
            results = run_jobs(plan.jobs, template.options.threads, self.scheduler)
            reporter.report_batch(chain(plan.results, results), len(plan.results) + len(plan.jobs))
            reporter.report_totals(Status.WRITTEN)
        else:
            job = replace(template, source=self.paths[0], output=self._get_output_path(template))
            with show_progress(not self.quiet) as progress:
                result = job.execute(progress)
            reporter.report_result(result)
        raise click.exceptions.Exit(reporter.exit_status)

    def _get_output_path(self, template: "ConversionJob") -> Path:
        source = self.paths[0]
        if self.output or len(self.paths) > 1 or source == STANDARD_STREAM:
            return self.output or self.paths[-1]
        return source.with_name(template.get_output_names(source).short)
