"""The interfaces of jobs. A job is immutable and picklable, so any process can run it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from rdcodec.cli.jobs.results import Result, Status
from rdcodec.cli.streams import STANDARD_STREAM
from rdcodec.cli.warning_capture import capture_warnings
from rdcodec.common.parallel import Progress
from rdcodec.errors import CodecError, FileAccessError, wrap_system_errors
from rdcodec.options import RuntimeOptions


@dataclass(frozen=True, kw_only=True)
class Job(ABC):
    """The work on one file, `source`."""

    source: Path = STANDARD_STREAM
    options: RuntimeOptions = RuntimeOptions()  # noqa: RUF009

    def execute(self, progress: Progress | None = None) -> Result:
        """Run the job, and return its warnings and any `CodecError` in the result."""
        with capture_warnings() as warnings:
            try:
                result = self._run(progress)
            except CodecError as error:
                return self._handle_error(error)
            except OSError as error:
                path = f"{error.filename}: " if error.filename else ""
                return self._handle_error(FileAccessError(f"{path}{error.strerror or error}"))
            except MemoryError:
                return Result(self.source, Status.FAILED, reason="not enough memory")
        return replace(result, warnings=(*warnings, *result.warnings))

    def with_threads(self, thread_count: int) -> Self:
        """Return this job, limited to `thread_count` threads."""
        return replace(self, options=replace(self.options, threads=thread_count))

    @abstractmethod
    def _run(self, progress: Progress | None) -> Result: ...

    def _handle_error(self, error: CodecError) -> Result:
        return Result(self.source, Status.FAILED, reason=str(error))


@dataclass(frozen=True, kw_only=True)
class OutputJob(Job):
    """A job that writes the file `output`."""

    output: Path = STANDARD_STREAM
    force: bool = False
    # In a batch, the number of directories above `output` that mirror directories above `source`.
    mirrored_depth: int | None = None

    @property
    def is_in_batch(self) -> bool:
        """Whether the job creates its output's directory, and skips an up-to-date output."""
        return self.mirrored_depth is not None

    def _create_directories(self, output: Path) -> None:
        """Create the directories above `output`, with no wider permissions than they mirror."""
        depth = self.mirrored_depth or 0
        with wrap_system_errors(f"cannot create the directory {output.parent}"):
            output.parents[min(depth, len(output.parents) - 1)].mkdir(parents=True, exist_ok=True)
            for index in reversed(range(depth)):
                mode = self.source.parents[index].stat().st_mode & 0o777 | 0o700
                output.parents[index].mkdir(mode, exist_ok=True)
