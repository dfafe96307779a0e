"""Decompressing one bitstream."""

import io
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import rdcodec
from rdcodec.bitstream.container import parse_bitstream, read_header
from rdcodec.bitstream.header import Header
from rdcodec.bitstream.source_record import FORMATS_BY_NUMBER, SourceRecord
from rdcodec.cli import overwrite
from rdcodec.cli.jobs.conversion import ConversionJob, OutputNames
from rdcodec.cli.jobs.results import Result, Status
from rdcodec.cli.loading import find_header, load_bitstream
from rdcodec.cli.parameters import ORIGINAL_FORMAT
from rdcodec.cli.streams import STANDARD_STREAM, get_file_status, open_output
from rdcodec.cli.thumbnails import decode_thumbnail
from rdcodec.common.parallel import Progress
from rdcodec.errors import CodecWarning, InvalidArgumentError
from rdcodec.formats import writing
from rdcodec.formats.capabilities import Capability
from rdcodec.formats.discovery import is_bitstream_file
from rdcodec.options import DecoderOptions
from rdcodec.pipeline import decode_image, decode_jpeg

DEFAULT_SUFFIX = ".png"
Writer = Callable[[IO[bytes]], object]


@dataclass(frozen=True, kw_only=True)
class DecompressionJob(ConversionJob):
    """Decodes the bitstream `source` to the image file `output`."""

    SOURCE_DESCRIPTION = "a bitstream"

    options: DecoderOptions
    format_name: str | None = None  # A suffix without its dot, or ORIGINAL_FORMAT.
    quality: int | None = None
    flatten: bool = False
    thumbnail_size: int | None = None
    attachment_directory: Path | None = None

    def accepts(self, source: Path) -> bool:
        return is_bitstream_file(source)

    def get_output_names(self, source: Path) -> OutputNames:
        stem, suffix = source.stem, f".{self.format_name}" if self.format_name else DEFAULT_SUFFIX
        if self.format_name == ORIGINAL_FORMAT:
            header = find_header(source)
            record = header and header.source_record
            suffix = record.suffix if record else DEFAULT_SUFFIX
            stem = stem.removesuffix(suffix) or stem if record else stem
        return OutputNames(stem + suffix, source.name + suffix)

    def _run(self, progress: Progress | None) -> Result:
        self._prepare_output()
        overwrite.check_image_path(self.output)
        if not (self.force or self.is_in_batch):
            overwrite.check_absent(self.output)
        data = load_bitstream(self.source)
        header = read_header(io.BytesIO(data))
        write_image, details = self._decode(data, header, progress)
        attachments = self._get_attachments(data)
        pending = {
            path: item for path, item in attachments.items() if self._check_needs_write(path, item)
        }
        status, output_bytes = self._write_output(write_image)
        for path, contents in pending.items():
            self._create_directories(path)
            with open_output(path, get_file_status(self.source)) as file:
                file.write(contents)
        details["attachments"] = list(map(str, attachments))
        status = Status.WRITTEN if pending else status
        return Result(self.source, status, self.output, len(data), output_bytes, details=details)

    def _select_format(self, record: SourceRecord | None) -> writing.OutputFormat:
        suffix = self.output.suffix
        if self.format_name == ORIGINAL_FORMAT and record:
            selected = writing.get_output_format(dict(FORMATS_BY_NUMBER)[record.format])
        elif self.format_name and self.format_name != ORIGINAL_FORMAT:
            selected = writing.get_output_format(f".{self.format_name}")
        else:
            return writing.get_output_format(suffix)
        by_suffix = writing.FORMATS_BY_SUFFIX.get(suffix.lower(), selected)
        if by_suffix.name == selected.name:
            return by_suffix
        if self.format_name == ORIGINAL_FORMAT and record and suffix == record.suffix:
            is_bitmap = record.format == "PPM" and by_suffix.name == "PBM"
            return by_suffix if is_bitmap else selected  # Else the source had a wrong suffix.
        raise InvalidArgumentError(
            f"--format {self.format_name} selects {selected.name}, but {self.output} has the "
            f"suffix of {by_suffix.name}"
        )

    def _decode(
        self, data: bytes, header: Header, progress: Progress | None
    ) -> tuple[Writer, dict[str, Any]]:
        """Return the function that writes the output, and the details of the result."""
        output_format, options = self._select_format(header.source_record), self.options
        is_whole = not (options.crop or options.downscale > 1 or self.thumbnail_size)
        keeps_quality = self.quality is None or self.format_name == ORIGINAL_FORMAT
        if (
            header.is_reversible_jpeg
            and output_format is writing.JPEG
            and is_whole
            and keeps_quality
        ):
            jpeg = decode_jpeg(parse_bitstream(data), options)
            size = {"width": header.grid.width, "height": header.grid.height}
            return lambda file: file.write(jpeg), size | {"reversible_jpeg": True}
        self._warn_about_format(header, output_format)
        if self.thumbnail_size:
            image = decode_thumbnail(data, self.thumbnail_size, options)
        else:
            image = decode_image(data, options, progress)
        writer = partial(
            writing.write_image, image, output_format, flatten=self.flatten, quality=self.quality
        )
        return writer, {"width": image.width, "height": image.height, "reversible_jpeg": False}

    def _warn_about_format(self, header: Header, output_format: writing.OutputFormat) -> None:
        name, is_lossy = output_format.name, Capability.QUALITY in output_format.capabilities
        message = None
        if self.format_name != ORIGINAL_FORMAT:
            if self.quality is not None and not is_lossy:
                message = f"--quality has no effect on {name} output"
        elif not header.source_record:
            message = f"it does not record its source's format, so the output is {name}"
        elif is_lossy and header.latents is None:
            message = f"it is lossless, but {name} output is lossy; --format png keeps every sample"
        if message:
            warnings.warn(message, CodecWarning, stacklevel=1)

    def _write_output(self, write_image: Writer) -> tuple[Status, int]:
        """Return the status and the output's size. A rerun's output must equal the existing one."""
        if not self.force and overwrite.has_existing_file(self.output):
            write_image(buffer := io.BytesIO())
            self._check_needs_write(self.output, buffer.getvalue())  # Raises if they differ.
            return Status.UP_TO_DATE, len(buffer.getbuffer())
        if self.is_in_batch:
            self._create_directories(self.output)
        with open_output(self.output, get_file_status(self.source)) as file:
            write_image(file)
            return Status.WRITTEN, file.seek(0, io.SEEK_END)

    def _check_needs_write(self, path: Path, contents: bytes) -> bool:
        """Return whether `path` lacks `contents`. Replacing other contents needs `force`."""
        if (
            path.is_file()
            and path.stat().st_size == len(contents)
            and path.read_bytes() == contents
        ):
            return False
        overwrite.check_output_path(self.source, path)
        if not self.force:
            overwrite.check_absent(path)
        return True

    def _get_attachments(self, data: bytes) -> dict[Path, bytes]:
        """Return the contents of each attachment, by its path."""
        if not self.attachment_directory:
            return {}
        subdirectories = self.source.parts[-max(1, self.mirrored_depth or 0) : -1]
        directory = self.attachment_directory.joinpath(*subdirectories)
        prefix = "" if self.source == STANDARD_STREAM else f"{self.source.stem}."
        attachments = rdcodec.read_attachments(
            data, partial=self.options.partial, max_pixels=self.options.max_pixels
        )
        return {directory / (prefix + name): contents for name, contents in attachments.items()}
