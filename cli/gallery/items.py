"""The files that a gallery shows, and their renderings."""

import io
import threading
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rdcodec.bitstream.container import parse_bitstream, read_header
from rdcodec.bitstream.summary import summarize_bitstream
from rdcodec.cli.formatting import format_bitstream_summary
from rdcodec.cli.gallery.metadata_rows import iter_metadata_rows
from rdcodec.cli.loading import load_bitstream
from rdcodec.cli.streams import open_input
from rdcodec.cli.thumbnails import create_thumbnail, decode_thumbnail
from rdcodec.formats import writing
from rdcodec.formats.geometry import apply_orientation
from rdcodec.formats.pillow_images import create_pillow_image
from rdcodec.formats.reading import read_path
from rdcodec.formats.source import read_source
from rdcodec.image.color import to_srgb
from rdcodec.image.metadata import Metadata
from rdcodec.image.raster import RasterImage
from rdcodec.inference.model_registry import find_model
from rdcodec.options import DecoderOptions
from rdcodec.pipeline import decode_image, decode_jpeg, read_metadata

THUMBNAIL_SIZE = 250  # 1/16 of a 12-megapixel photograph's long side.
# The first requests arrive together, and each would otherwise load its own copy of the engine.
_engine_lock = threading.Lock()


@dataclass(frozen=True)
class Item(ABC):
    """The file `path` of a gallery."""

    path: Path
    options: DecoderOptions

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """Return the image's `width` and `height`, and `rows` of (label, text) pairs."""

    def render_thumbnail(self) -> bytes:
        """Return the thumbnail as a PNG."""
        return _encode_display_png(self._decode_thumbnail())

    def render_image(self) -> bytes:
        """Return the full image as a PNG, for display."""
        image = apply_orientation(self._decode_image())
        return _encode_display_png(to_srgb(image) if image.is_cmyk else image)

    def export_image(self, suffix: str) -> bytes:
        """Return the file that `decompress --flatten` writes for the output suffix `suffix`."""
        output_format = writing.get_output_format(suffix)
        if output_format is writing.JPEG and (jpeg := self._read_original_jpeg()):
            return jpeg
        return writing.encode_image(self._decode_image(), output_format, flatten=True)

    @abstractmethod
    def _decode_image(self) -> RasterImage: ...

    @abstractmethod
    def _decode_thumbnail(self) -> RasterImage: ...

    @abstractmethod
    def _read_original_jpeg(self) -> bytes | None: ...


class BitstreamItem(Item):
    """A bitstream."""

    def describe(self) -> dict[str, Any]:
        data = load_bitstream(self.path)
        summary = summarize_bitstream(data)
        metadata = read_metadata(parse_bitstream(data), self.options)
        rows = format_bitstream_summary(summary)
        return _build_description(summary["height"], summary["width"], metadata, rows)

    def _decode_image(self) -> RasterImage:
        return decode_image(load_bitstream(self.path), self.options)

    def _decode_thumbnail(self) -> RasterImage:
        options = replace(self.options, threads=1)  # The requests already run in parallel.
        data = load_bitstream(self.path)
        if latents := read_header(io.BytesIO(data)).latents:
            from rdcodec.inference.engine import load_engine

            with _engine_lock:
                load_engine(find_model(latents.model_hash, options.model), 1, options.device)
        return decode_thumbnail(data, THUMBNAIL_SIZE, options)

    def _read_original_jpeg(self) -> bytes | None:
        bitstream = parse_bitstream(load_bitstream(self.path))
        return decode_jpeg(bitstream, self.options) if bitstream.header.is_reversible_jpeg else None


class ImageFileItem(Item):
    """An image file that an archive holds in place of a bitstream."""

    def describe(self) -> dict[str, Any]:
        image = self._decode_image()
        rows = {"mode": f"{image.mode}, {image.bit_depth} bits"}
        return _build_description(image.height, image.width, image.metadata, rows)

    def _decode_image(self) -> RasterImage:
        return read_path(self.path, self.options.max_pixels)

    def _decode_thumbnail(self) -> RasterImage:
        return create_thumbnail(self._decode_image(), THUMBNAIL_SIZE)

    def _read_original_jpeg(self) -> bytes | None:
        with open_input(self.path) as file:
            return read_source(file, self.path.suffix, self.options.max_pixels).jpeg_data


def _build_description(
    height: int, width: int, metadata: Metadata, file_rows: dict[str, str]
) -> dict[str, Any]:
    rows = [("size", f"{width}x{height}"), *iter_metadata_rows(metadata)]
    rows += [row for row in file_rows.items() if row != rows[0]]
    return {"width": width, "height": height, "rows": rows}


def _encode_display_png(image: RasterImage) -> bytes:
    """On the loopback interface, deflate would take longer than the transfer that it saves."""
    if image.metadata.cicp:  # Pillow does not write this chunk.
        return writing.encode_image(image, writing.PNG)
    file = io.BytesIO()
    create_pillow_image(image.to_8_bit()).save(file, "PNG", compress_level=0)
    return file.getvalue()
