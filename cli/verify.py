"""`rdcodec verify`."""

from itertools import chain
from pathlib import Path
from typing import Any

import click

from rdcodec.cli.jobs.results import Status
from rdcodec.cli.parameters import FILE_OR_STREAM, format_examples, report_options, runtime_options
from rdcodec.cli.reporting import Reporter
from rdcodec.options import DecoderOptions


@click.command(
    epilog=format_examples("rdcodec verify archive", "rdcodec verify archive --against photos")
)
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=FILE_OR_STREAM)
@click.option(
    "--against",
    metavar="DIR",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Also report missing or changed sources in DIR, and the lowest PSNR.",
)
@report_options
@runtime_options
def verify(
    paths: tuple[Path, ...], against: Path | None, quiet: bool, as_json: bool, **options: Any
) -> None:
    """Decode bitstreams without writing, and name each one that fails."""
    from rdcodec.cli.jobs.execution import run_jobs
    from rdcodec.cli.jobs.verification import VerificationPlanner

    planner = VerificationPlanner(paths, against, DecoderOptions(**options))
    plan, reporter = planner.create_plan(), Reporter(quiet, as_json)
    results = planner.match_sources(chain(plan.results, run_jobs(plan.jobs, options["threads"])))
    reporter.report_batch(results, len(plan.results) + len(plan.jobs))
    reporter.report_totals(Status.VERIFIED)
    raise click.exceptions.Exit(reporter.exit_status)
