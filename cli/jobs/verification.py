"""Verifying bitstreams, alone or against their source files."""

import io
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from rdcodec.bitstream.container import read_header
from rdcodec.bitstream.header import Header
from rdcodec.bitstream.source_record import compute_digest
from rdcodec.cli.jobs.base import Job
from rdcodec.cli.jobs.copying import have_equal_contents
from rdcodec.cli.jobs.planning import Plan
from rdcodec.cli.jobs.results import Result, Status
from rdcodec.cli.loading import load_bitstream
from rdcodec.cli.overwrite import is_same_file
from rdcodec.common.parallel import Progress
from rdcodec.errors import CodecError, InvalidArgumentError
from rdcodec.formats.discovery import (
    IMAGE_SUFFIXES,
    is_any_image_file,
    is_bitstream_file,
    is_image_file,
)
from rdcodec.formats.reading import read_path
from rdcodec.image.raster import RasterImage
from rdcodec.metrics.scores import compute_image_psnr
from rdcodec.options import DecoderOptions
from rdcodec.pipeline import decode_image

ORIGINAL_KEY = "original"


@dataclass(frozen=True, kw_only=True)
class VerificationJob(Job):
    """Decodes the bitstream `source`, and compares it with its original if there is one."""

    options: DecoderOptions
    # The files whose names match the bitstream's. None skips the comparison.
    candidates: tuple[Path, ...] | None = None

    def _run(self, progress: Progress | None) -> Result:
        data = load_bitstream(self.source)
        image = decode_image(data, self.options, progress)
        result = Result(self.source, Status.VERIFIED, source_bytes=len(data))
        if self.candidates is None:
            return result
        header = read_header(io.BytesIO(data))
        original, is_changed = self._find_original(header)
        if original is None:
            return replace(result, status=Status.FAILED, reason="its source file is missing")
        result = replace(result, details={ORIGINAL_KEY: str(original)})
        if is_changed:
            return replace(
                result, status=Status.FAILED, reason=f"its source {original} has changed"
            )
        return self._compare_pixels(result, image, header, original)

    def _find_original(self, header: Header) -> tuple[Path | None, bool]:
        """Return the candidate that the bitstream was made from, and whether it has changed."""
        record, images = header.source_record, list(filter(is_image_file, self.candidates or ()))
        if record is None:
            images.sort(key=lambda path: path.suffix.lower() not in IMAGE_SUFFIXES)
            return next(iter(images), None), False
        for path in images:
            with path.open("rb") as file:
                if compute_digest(file) == record.digest:
                    return path, False
        return next((path for path in images if path.suffix == record.suffix), None), True

    def _compare_pixels(
        self, result: Result, image: RasterImage, header: Header, original: Path
    ) -> Result:
        try:
            expected = read_path(original, self.options.max_pixels)
            psnr = compute_image_psnr(expected, image)
        except CodecError as error:
            return replace(result, status=Status.FAILED, reason=f"its source {original}: {error}")
        result = replace(result, details=result.details | {"psnr": psnr})
        if header.nominal_step == 0 and math.isfinite(psnr):
            reason = f"it is lossless, but differs from its source {original}"
            return replace(result, status=Status.FAILED, reason=reason)
        return result


@dataclass(frozen=True, kw_only=True)
class CopyVerificationJob(Job):
    """Compares `source`, a file that was copied into an archive, with `original`."""

    original: Path

    def _run(self, progress: Progress | None) -> Result:
        result = Result(self.source, Status.VERIFIED, details={ORIGINAL_KEY: str(self.original)})
        if have_equal_contents(self.original, self.source):
            return result
        return replace(result, status=Status.FAILED, reason=f"it differs from {self.original}")


class VerificationPlanner:
    """Plans the verification of the archive in `paths`, against `source_directory` if given."""

    def __init__(
        self, paths: Sequence[Path], source_directory: Path | None, options: DecoderOptions
    ) -> None:
        self._paths, self._source_directory, self._options = paths, source_directory, options
        self._unmatched_sources: set[Path] = set()

    def create_plan(self) -> Plan:
        """Return a job for each bitstream, and for each copy of a file in the source directory."""
        plan = Plan()
        source_directories = [self._source_directory] if self._source_directory else []
        sources = {
            entry.relative_path: entry.path
            for entry in plan.iter_entries(source_directories, excluded=self._paths)
        }
        sources_by_stem = defaultdict(list)
        for relative_path, path in sources.items():
            for key in {relative_path, relative_path.with_suffix("")}:
                sources_by_stem[key].append(path)
        if any(map(Path.is_dir, self._paths)):
            self._unmatched_sources = set(sources.values())
        for entry in plan.iter_entries(self._paths, excluded=source_directories):
            original = sources.get(entry.relative_path)
            is_copy = bool(original and not is_same_file(original, entry.path))
            if original and is_copy:
                plan.jobs.append(CopyVerificationJob(source=entry.path, original=original))
            elif not entry.depth or is_bitstream_file(entry.path):
                self._unmatched_sources.discard(original or entry.path)  # An archive in place.
                stem = entry.relative_path.parent / entry.path.stem
                candidates = tuple(sources_by_stem.get(stem, ())) if source_directories else None
                job = VerificationJob(
                    source=entry.path, options=self._options, candidates=candidates
                )
                plan.jobs.append(job)
        if not (plan.jobs or plan.has_failure or self._unmatched_sources):
            raise InvalidArgumentError("found no bitstreams to verify")
        return plan

    def match_sources(self, results: Iterator[Result]) -> Iterator[Result]:
        """Yield `results`, and then one result for each source file that none of them matched."""
        for result in results:
            if ORIGINAL_KEY in result.details:
                self._unmatched_sources.discard(Path(result.details[ORIGINAL_KEY]))
            yield result
        for path in sorted(self._unmatched_sources):
            status = Status.FAILED if is_any_image_file(path) else Status.IGNORED
            yield Result(path, status, reason="it is missing from the archive")
