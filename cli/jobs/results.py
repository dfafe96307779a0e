"""The record that a job returns."""

from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import Any


class Status(Enum):
    """What happened to a file. The values are public: `--json` prints them."""

    WRITTEN = "written"
    VERIFIED = "verified"
    UP_TO_DATE = "up_to_date"
    LARGER = "larger"
    COPIED = "copied"
    IGNORED = "ignored"
    FAILED = "failed"


@dataclass(frozen=True)
class Result:
    """The outcome for one source file."""

    source: Path
    status: Status
    output: Path | None = None  # None unless the file exists.
    source_bytes: int | None = None
    output_bytes: int | None = None
    reason: str | None = None  # Why the source failed or was not converted.
    details: dict[str, Any] = field(default_factory=dict)  # Further JSON fields, by public key.
    warnings: tuple[str, ...] = ()

    def to_json(self) -> dict[str, Any]:
        """Return the object that `--json` prints."""
        has_sizes = self.source_bytes and self.output_bytes is not None
        return {
            "source": str(self.source),
            "output": self.output and str(self.output),
            "status": self.status.value,
            "source_bytes": self.source_bytes,
            "output_bytes": self.output_bytes,
            "saving": 1 - (self.output_bytes or 0) / (self.source_bytes or 1)
            if has_sizes
            else None,
            **self.details,
            "reason": self.reason,
            "warnings": list(self.warnings),
        }
