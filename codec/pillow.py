"""Importing this module lets Pillow open and save .rdc files."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import fields, replace
from typing import IO, Any

from PIL import AvifImagePlugin, Image, ImageFile, PngImagePlugin
from PIL.ExifTags import Base

from rdcodec import pipeline
from rdcodec.bitstream.constants import MAGIC, SUFFIX
from rdcodec.bitstream.container import parse_bitstream
from rdcodec.errors import CodecError
from rdcodec.formats import exif, geometry, pillow_adapter, pillow_images, png_chunks, png_metadata
from rdcodec.formats.pillow_info import HDR_FIELDS, parse_info
from rdcodec.image.metadata import Metadata
from rdcodec.image.raster import RasterImage
from rdcodec.image.transform import Transform
from rdcodec.options import DOWNSCALE_FACTORS, DecoderOptions, EncoderOptions

FORMAT = "RDC"
METADATA_ARGUMENTS = ("icc_profile", "exif", "xmp", "dpi", "comment")


class PluginError(CodecError, OSError):
    """A `CodecError` that is also the `OSError` that Pillow's callers expect."""


@contextmanager
def _convert_errors() -> Iterator[None]:
    try:
        yield
    except CodecError as error:
        raise PluginError(str(error)) from error


class RdcImageFile(ImageFile.ImageFile):
    """An opened bitstream. `draft` and `thumbnail` select the decoder's `downscale`."""

    format = FORMAT
    format_description = "rdcodec bitstream"

    def _open(self) -> None:
        assert self.fp
        with _convert_errors():
            bitstream = parse_bitstream(self.fp.read(), ImageFile.LOAD_TRUNCATED_IMAGES)
            header = bitstream.header
            metadata = pipeline.read_metadata(bitstream, DecoderOptions())
            # One pixel has the mode and the info of the whole image.
            self._blank = RasterImage.create_blank(header.mode, header.bit_depth, metadata)
            prototype = pillow_images.create_pillow_image(self._blank)
        self._mode, self._size = prototype.mode, (header.grid.width, header.grid.height)
        self._original_info = prototype.info
        self.info.update(prototype.info)
        self.tile = [ImageFile._Tile(FORMAT, (0, 0, *self.size), 0, (1,))]

    def draft(
        self, mode: str | None, size: tuple[int, int] | None
    ) -> tuple[str, tuple[int, int, float, float]] | None:
        """Select the largest `downscale` that leaves at least `size` pixels. `mode` is ignored."""
        if not size or [tile.args for tile in self.tile] != [(1,)]:
            return None
        width, height = self.size
        max_factor = min(width // max(1, size[0]), height // max(1, size[1]))
        factor = max((x for x in DOWNSCALE_FACTORS if x <= max_factor), default=1)
        transform = Transform.from_crop((height, width), None, factor)
        self._size = (transform.x.length, transform.y.length)
        self.tile = [ImageFile._Tile(FORMAT, (0, 0, *self.size), 0, (factor,))]
        self._transform_info(transform)
        return self.mode, (0, 0, width / factor, height / factor)

    def _transform_info(self, transform: Transform) -> None:
        """Update the dimensions and the DPI in the entries that the caller has not changed."""
        metadata = geometry.transform_metadata(self._blank.metadata, transform)
        blank = replace(self._blank, metadata=metadata.drop_color_description())
        info = pillow_images.create_pillow_image(blank).info
        for key in info.keys() & self.info.keys():
            if self.info[key] is self._original_info.get(key):
                self.info[key] = info[key]


class RdcDecoder(ImageFile.PyDecoder):
    """Decodes a whole bitstream. Its one argument is `downscale`."""

    _pulls_fd = True

    def decode(self, buffer: Any) -> tuple[int, int]:
        assert self.fd and self.im is not None
        with _convert_errors():
            options = DecoderOptions(
                partial=ImageFile.LOAD_TRUNCATED_IMAGES, downscale=self.args[0]
            )
            image = pipeline.decode_image(self.fd.read(), options)
        for box, strip in pillow_adapter.iter_pillow_strips(image):
            self.im.paste(strip.im, box)
        return -1, 0


class SourcePngImageFile(PngImagePlugin.PngImageFile):
    """Pillow's PNG reader, extended to keep what `save` and `rdcodec.compress` need.

    The HDR chunks go into `info`, which resized copies inherit. `source_file` outlives `load`,
    which truncates 16-bit color to 8 bits.
    """

    def _open(self) -> None:
        assert self.fp
        start = self.fp.tell()
        super()._open()
        position, self.source_file = self.fp.tell(), self.fp
        with suppress(CodecError):  # Pillow decides whether the file is readable.
            for chunk_type, payload in png_chunks.iter_chunks(self.fp) if start == 0 else ():
                if chunk_type == b"IDAT":
                    break
                name = png_metadata.FIELDS_BY_CHUNK.get((chunk_type, len(payload)))
                self.info.update({name: payload} if name in HDR_FIELDS else {})
        self.fp.seek(position)


class SourceAvifImageFile(AvifImagePlugin.AvifImageFile):
    """Pillow's AVIF reader, extended like `SourcePngImageFile`."""

    def _open(self) -> None:
        from rdcodec.formats.heif import parse_color
        from rdcodec.formats.isobmff.items import parse_items

        assert self.fp
        start, self.source_file = self.fp.tell(), self.fp
        super()._open()
        self.source_file.seek(start)
        with suppress(CodecError):  # Pillow decides whether the file is readable.
            table = parse_items(self.source_file.read())
            color = parse_color(table, table.primary_id)
            self.info.update({name: x for name in HDR_FIELDS if (x := getattr(color, name))})


def _save_image(image: Image.Image, file: IO[bytes], filename: str | bytes) -> None:
    """Encode `image` as it is displayed. As in Pillow's plugins, EXIF and XMP are arguments."""
    arguments = image.encoderinfo
    names = {field.name for field in fields(EncoderOptions)} & arguments.keys()
    with _convert_errors():
        options = EncoderOptions(**{name: arguments[name] for name in names})
        source = pillow_images.read_unoriented_pillow_image(image, options.max_pixels)
        source = exif.add_implied_profile(source)
        metadata = _apply_arguments(source.metadata, arguments)
        oriented = geometry.apply_orientation(replace(source, metadata=metadata))
        if not arguments.get("exif"):
            oriented = replace(oriented, metadata=replace(oriented.metadata, exif=None))
        data = pipeline.encode_image(exif.add_implied_profile(oriented), options)
    file.write(data)


def _apply_arguments(source: Metadata, arguments: dict[str, Any]) -> Metadata:
    """Return what affects the appearance of `source`, with the metadata in `arguments`."""
    from rdcodec.formats.attachments.stripping import strip_metadata

    given = parse_info({key: arguments.get(key) for key in METADATA_ARGUMENTS})
    metadata = replace(
        strip_metadata(source), exif=given.exif, xmp=given.xmp, comments=given.comments
    )
    if "icc_profile" in arguments and given.icc_profile != source.icc_profile:
        metadata = replace(metadata.drop_color_description(), icc_profile=given.icc_profile)
    if "dpi" in arguments:
        metadata = replace(metadata, dpi=given.dpi, exact_resolution=None)
    if Base.Orientation in exif.parse_exif(given.exif).root:
        return metadata
    orientation = exif.get_orientation(exif.parse_exif(source.exif).root)
    return replace(metadata, exif=exif.set_orientation(given.exif, orientation))


Image.register_open(FORMAT, RdcImageFile, lambda prefix: prefix.startswith(MAGIC))
Image.register_decoder(FORMAT, RdcDecoder)
Image.register_save(FORMAT, _save_image)
Image.register_extension(FORMAT, SUFFIX)
Image.register_open("PNG", SourcePngImageFile, Image.OPEN["PNG"][1])
Image.register_open("AVIF", SourceAvifImageFile, Image.OPEN["AVIF"][1])
