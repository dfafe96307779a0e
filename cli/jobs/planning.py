"""Planning a batch: listing its files, and giving each a job and a distinct output path."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from rdcodec.cli.jobs.base import Job, OutputJob
from rdcodec.cli.jobs.conversion import ConversionJob
from rdcodec.cli.jobs.copying import CopyJob
from rdcodec.cli.jobs.results import Result, Status
from rdcodec.common.filesystem import iter_files
from rdcodec.errors import InvalidArgumentError


class Entry(NamedTuple):
    """One input file."""

    path: Path
    depth: int  # The number of path components below a directory argument; 0 for a file argument.

    @property
    def relative_path(self) -> Path:
        """The path below the directory argument, or the name of a file argument."""
        return Path(*self.path.parts[-max(1, self.depth) :])


@dataclass
class Plan:
    """The jobs to run, and the results that are known without running one."""

    jobs: list[Job] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)

    @property
    def has_failure(self) -> bool:
        """Whether any of `results` is a failure."""
        return any(result.status is Status.FAILED for result in self.results)

    def add_failure(self, path: Path, reason: str) -> None:
        """Record that `path` cannot be processed."""
        self.results.append(Result(path, Status.FAILED, reason=reason))

    def iter_entries(self, paths: Iterable[Path], excluded: Sequence[Path] = ()) -> Iterator[Entry]:
        """Yield the files in `paths`, and the regular files below the directories in it.

        Broken links, special files and unreadable directories are recorded in `results`.
        """

        def record_error(path: Path, error: OSError) -> None:
            self.add_failure(path, f"cannot read it: {error.strerror}")

        for root in paths:
            if not os.path.isdir(root):  # noqa: PTH112 (it never raises)
                yield Entry(root, 0)
                continue
            for path in iter_files(root, excluded=excluded, on_error=record_error):
                try:
                    if path.is_file():
                        yield Entry(path, len(path.parts) - len(root.parts))
                    elif path.exists():
                        self.results.append(
                            Result(path, Status.IGNORED, reason="not a regular file")
                        )
                    else:
                        self.add_failure(path, f"broken symbolic link to {path.readlink()}")
                except OSError as error:
                    record_error(path, error)


def _normalize_path(path: Path | str) -> str:
    """Return a key that is equal for paths that differ only in letter case or Unicode form."""
    return unicodedata.normalize("NFC", str(path)).casefold()


class ConversionPlanner:
    """Plans the conversion of many files into `directory`, with jobs made from `template`."""

    def __init__(self, template: ConversionJob, directory: Path, copies_others: bool) -> None:
        self._template, self._directory, self._copies_others = template, directory, copies_others
        self._real_directory = Path(os.path.realpath(directory))
        self._plan = Plan()
        self._sources_by_output: dict[str, Path] = {}
        self._reserved_keys: set[str] = set()  # The paths of inputs and copies.
        self._sources_by_short_name: dict[str, list[Path]] = defaultdict(list)

    def create_plan(self, paths: Sequence[Path], excluded: Sequence[Path] = ()) -> Plan:
        """Return the plan for the files and directories in `paths`, without those in `excluded`."""
        entries = {
            (os.path.realpath(entry.path), str(entry.relative_path)): entry
            for entry in self._plan.iter_entries(paths, [self._directory, *excluded])
        }
        conversions = []
        for (real_path, relative_path), entry in entries.items():
            is_in_place = real_path == os.path.realpath(self._directory / relative_path)
            if not entry.depth or self._template.accepts(entry.path):
                conversions.append((entry, self._copies_others and not is_in_place))
                self._reserved_keys.add(_normalize_path(real_path))
                short_path, _ = self._get_candidates(entry)
                self._sources_by_short_name[self._get_key(short_path)].append(entry.path)
            elif not is_in_place:
                self._add_other_file(entry)
        for entry, may_copy in conversions:
            copy_path = self._directory / entry.relative_path if may_copy else None
            job = replace(self._template, copy_path=copy_path)
            self._add_job(job, entry, self._select_output(entry))
        if not self._plan.jobs and not self._plan.has_failure:
            raise InvalidArgumentError(f"found no file that is {self._template.SOURCE_DESCRIPTION}")
        return self._plan

    def _get_key(self, relative_path: Path) -> str:
        return _normalize_path(self._real_directory / relative_path)

    def _get_candidates(self, entry: Entry) -> list[Path]:
        parent = entry.relative_path.parent
        return [parent / name for name in self._template.get_output_names(entry.path)]

    def _add_other_file(self, entry: Entry) -> None:
        if self._copies_others:
            self._reserved_keys.add(self._get_key(entry.relative_path))
            self._add_job(CopyJob(force=self._template.force), entry, entry.relative_path)
        else:
            reason = f"not {self._template.SOURCE_DESCRIPTION}; --copy-others copies it"
            self._plan.results.append(Result(entry.path, Status.IGNORED, reason=reason))

    def _add_job(self, template: OutputJob, entry: Entry, relative_output: Path) -> None:
        output = self._directory / relative_output
        owner = self._sources_by_output.setdefault(self._get_key(relative_output), entry.path)
        if owner is entry.path:
            job = replace(template, source=entry.path, output=output, mirrored_depth=entry.depth)
            self._plan.jobs.append(job)
        else:
            reason = f"its output {output} collides with that of {owner}; rename one"
            self._plan.add_failure(entry.path, reason)

    def _select_output(self, entry: Entry) -> Path:
        """Return the name that an earlier run chose, or else the short one unless it collides."""
        template, suffix = self._template, entry.path.suffix.lower()
        short_path, long_path = self._get_candidates(entry)
        if self._get_key(short_path) in self._reserved_keys:
            return long_path
        is_long_free = self._get_key(long_path) not in self._sources_by_short_name
        if is_long_free and template.read_source_suffix(self._directory / long_path) == suffix:
            return long_path
        group = self._sources_by_short_name[self._get_key(short_path)]
        if template.has_standard_suffix(entry.path):
            if recorded_suffix := template.read_source_suffix(self._directory / short_path):
                return short_path if recorded_suffix == suffix else long_path
            group = list(filter(template.has_standard_suffix, group))
        return long_path if len({_normalize_path(path.name) for path in group}) > 1 else short_path
