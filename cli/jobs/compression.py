"""Compressing one image file."""

import io
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from rdcodec import pipeline
from rdcodec.bitstream.constants import SUFFIX
from rdcodec.bitstream.container import parse_bitstream, read_header
from rdcodec.bitstream.header import Header
from rdcodec.bitstream.source_record import compute_digest
from rdcodec.cli import overwrite
from rdcodec.cli.formatting import format_saving
from rdcodec.cli.jobs.conversion import ConversionJob, OutputNames
from rdcodec.cli.jobs.copying import have_equal_contents
from rdcodec.cli.jobs.results import Result, Status
from rdcodec.cli.loading import find_header
from rdcodec.cli.streams import get_file_status, open_input, open_output
from rdcodec.common.parallel import Progress
from rdcodec.common.quality import compute_bpp
from rdcodec.errors import CodecError, CorruptDataError, FileAccessError, UnsupportedInputError
from rdcodec.formats.discovery import IMAGE_SUFFIXES, is_image_file
from rdcodec.formats.reading import read_path
from rdcodec.formats.source import read_source
from rdcodec.options import DecoderOptions, EncoderOptions

if TYPE_CHECKING:
    from rdcodec.image.raster import RasterImage

METADATA_WARNING = "the copy keeps its metadata, despite --strip"


@dataclass(frozen=True, kw_only=True)
class CompressionJob(ConversionJob):
    """Encodes the image file `source` as the bitstream `output`."""

    SOURCE_DESCRIPTION = "an image in a supported format"

    options: EncoderOptions
    roi: Path | None = None
    metrics: bool = False
    skip_if_larger: bool = False

    def accepts(self, source: Path) -> bool:
        return is_image_file(source)

    def get_output_names(self, source: Path) -> OutputNames:
        return OutputNames(source.stem + SUFFIX, source.name + SUFFIX)

    def has_standard_suffix(self, source: Path) -> bool:
        # Camera raw files have TIFF signatures. They must not rename the JPEG of a pair.
        return source.suffix.lower() in IMAGE_SUFFIXES or not source.suffix

    def read_source_suffix(self, output: Path) -> str | None:
        header = find_header(output)
        return header.source_record.suffix.lower() if header and header.source_record else None

    def _run(self, progress: Progress | None) -> Result:
        self._prepare_output()
        overwrite.check_bitstream_path(self.output)
        source_status, roi = get_file_status(self.source), self._read_roi()
        with open_input(self.source) as file:
            if not self.force and overwrite.has_existing_file(self.output):
                file = file if source_status else io.BytesIO(file.read())
                if result := self._check_existing_output(file, roi):
                    return result
            elif result := self._find_kept_original():
                return result
            source = read_source(file, self.source.suffix, self.options.max_pixels)
        data = pipeline.encode_source(source, self.options, roi, progress)
        header = read_header(io.BytesIO(data))
        details = self._get_details(source.image, data, header, progress)
        result = Result(
            self.source, Status.WRITTEN, self.output, source.size, len(data), None, details
        )
        if self.skip_if_larger and len(data) > source.size:
            reason = f"{len(data)} bytes; {format_saving(source.size, len(data))}"
            if self.copy_path:
                return self._copy_source(self.copy_path, reason)
            return replace(result, status=Status.LARGER, output=None, reason=reason)
        self._check_replacement(header)
        if self.is_in_batch:
            self._create_directories(self.output)
        with open_output(self.output, source_status) as file:
            file.write(data)
        return result

    def _read_roi(self) -> "RasterImage | None":
        try:
            return read_path(self.roi, self.options.max_pixels) if self.roi else None
        except CodecError as error:
            raise FileAccessError(f"the mask {self.roi}: {error}") from error

    def _check_existing_output(self, file: IO[bytes], roi: "RasterImage | None") -> Result | None:
        """Reject an output of another source before encoding. Return a result if it is current."""
        start = file.tell()
        header = overwrite.check_same_source(self.output, compute_digest(file))
        source_bytes = file.tell() - start
        file.seek(start)
        if not (self.is_in_batch and header and header.source_record):
            return None
        fingerprint = pipeline.compute_options_fingerprint(self.options, roi)
        if header.source_record.options_fingerprint != fingerprint:
            return None
        data = self.output.read_bytes()
        try:
            parse_bitstream(data)
        except CorruptDataError:
            return None
        return Result(self.source, Status.UP_TO_DATE, self.output, source_bytes, len(data))

    def _find_kept_original(self) -> Result | None:
        """Return a result if an earlier run with --skip-if-larger copied the source instead."""
        if self.force or not (self.skip_if_larger and self.copy_path):
            return None
        if not have_equal_contents(self.source, self.copy_path):
            return None
        size = self.copy_path.stat().st_size
        return Result(self.source, Status.UP_TO_DATE, self.copy_path, size, size)

    def _check_replacement(self, header: Header) -> None:
        """Check again after encoding: another process may have written the output meanwhile."""
        assert header.source_record
        if self.force:
            return
        if existing := overwrite.check_same_source(self.output, header.source_record.digest):
            overwrite.check_lossless_kept(self.output, existing, header, self.options.strip)

    def _get_details(
        self, image: "RasterImage", data: bytes, header: Header, progress: Progress | None
    ) -> dict[str, Any]:
        details = {
            "width": image.width,
            "height": image.height,
            "bpp": compute_bpp(len(data), image.height, image.width),
            "lossless": header.latents is None and image.is_cmyk == header.mode.startswith("CMYK"),
            "reversible_jpeg": header.is_reversible_jpeg,
        }
        if not self.metrics:
            return details

        from rdcodec.metrics.scores import compare_images

        options = DecoderOptions(
            model=self.options.model,
            threads=self.options.threads,
            max_pixels=self.options.max_pixels,
            device=self.options.device,
        )
        decoded = pipeline.decode_image(data, options, progress)
        return details | asdict(compare_images(image, decoded))

    def _handle_error(self, error: CodecError) -> Result:
        if self.copy_path and isinstance(error, UnsupportedInputError):  # Valid, so no failure.
            return self._copy_source(self.copy_path, str(error))
        return super()._handle_error(error)

    def _copy_source(self, copy_path: Path, reason: str) -> Result:
        result = super()._copy_source(copy_path, reason)
        keeps_metadata = self.options.strip and result.output
        return replace(result, warnings=(METADATA_WARNING,)) if keeps_metadata else result
