"""Copying a file that is not converted into the output tree."""

import filecmp
import shutil
from dataclasses import dataclass
from pathlib import Path

from rdcodec.cli import overwrite
from rdcodec.cli.jobs.base import OutputJob
from rdcodec.cli.jobs.results import Result, Status
from rdcodec.cli.streams import open_input
from rdcodec.common.filesystem import open_atomically
from rdcodec.common.parallel import Progress


def have_equal_contents(first: Path, second: Path) -> bool:
    """Return whether both paths are regular files with the same bytes."""
    filecmp.clear_cache()  # It would trust unchanged sizes and modification times.
    return second.is_file() and filecmp.cmp(first, second, shallow=False)


@dataclass(frozen=True, kw_only=True)
class CopyJob(OutputJob):
    """Copies `source` to `output`, with its modification time and permissions."""

    def _run(self, progress: Progress | None) -> Result:
        overwrite.check_output_path(self.source, self.output)
        status = self.source.stat()
        if have_equal_contents(self.source, self.output):
            outcome = Status.UP_TO_DATE
        else:
            if not self.force:
                overwrite.check_absent(self.output)
            self._create_directories(self.output)
            with (
                open_input(self.source) as source_file,
                open_atomically(self.output, status, mode=0o777) as output_file,
            ):
                shutil.copyfileobj(source_file, output_file)
            outcome = Status.COPIED
        return Result(self.source, outcome, self.output, status.st_size, status.st_size)
