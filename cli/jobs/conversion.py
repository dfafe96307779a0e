"""What compression and decompression jobs share."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar, NamedTuple

from rdcodec.cli import overwrite
from rdcodec.cli.jobs.base import OutputJob
from rdcodec.cli.jobs.copying import CopyJob
from rdcodec.cli.jobs.results import Result, Status
from rdcodec.cli.streams import STANDARD_STREAM
from rdcodec.errors import CodecError, FileAccessError, InvalidModelError, ModelNotFoundError


class OutputNames(NamedTuple):
    """The candidates for an output's file name."""

    short: str  # The usual one: IMG_1.rdc.
    long: str  # With the source's suffix, for when the short one collides: IMG_1.HEIC.rdc.


@dataclass(frozen=True, kw_only=True)
class ConversionJob(OutputJob):
    """Converts `source` to `output`. A batch's planner makes each job from one template."""

    SOURCE_DESCRIPTION: ClassVar[str]  # With its article, as in "not an image".

    copy_path: Path | None = None  # Where --copy-others puts a source that is not converted.

    @abstractmethod
    def accepts(self, source: Path) -> bool:
        """Return whether a batch converts the file `source` that it found in a directory."""

    @abstractmethod
    def get_output_names(self, source: Path) -> OutputNames:
        """Return the names that the output of `source` can have."""

    def has_standard_suffix(self, source: Path) -> bool:
        """Return whether `source` takes precedence over files with the same stem that do not."""
        return True

    def read_source_suffix(self, output: Path) -> str | None:
        """Return the lower-case suffix of the file that an existing `output` was made from."""
        return None

    def _prepare_output(self) -> None:
        overwrite.check_output_path(self.source, self.output)
        directory = self.output.parent
        if not self.is_in_batch and self.output != STANDARD_STREAM and not directory.is_dir():
            raise FileAccessError(f"the directory {directory} does not exist")

    def _handle_error(self, error: CodecError) -> Result:
        failure = super()._handle_error(error)
        is_about_source = not isinstance(
            error, FileAccessError | InvalidModelError | ModelNotFoundError
        )
        if not (self.copy_path and is_about_source):
            return failure
        return replace(self._copy_source(self.copy_path, str(error)), status=Status.FAILED)

    def _copy_source(self, copy_path: Path, reason: str) -> Result:
        """Copy the source, which was not converted because of `reason`, to `copy_path`."""
        result = CopyJob(
            source=self.source,
            output=copy_path,
            force=self.force,
            mirrored_depth=self.mirrored_depth,
        ).execute()
        return replace(result, reason="; ".join(filter(None, (reason, result.reason))))
