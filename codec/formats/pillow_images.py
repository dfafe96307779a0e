"""Pillow images as the arguments and results of the Python API."""

import io
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO

from PIL import Image, ImageFile

from rdcodec.errors import (
    CodecError,
    CodecWarning,
    TruncatedDataError,
    UnsupportedInputError,
)
from rdcodec.formats import exif, geometry, pillow_adapter, pillow_info
from rdcodec.formats.detection import SIGNATURE_BYTES, detect_format
from rdcodec.formats.exif_geometry import remove_previews
from rdcodec.formats.pillow_edits import apply_edits
from rdcodec.formats.reading import open_path, read_unoriented
from rdcodec.image.color import to_srgb
from rdcodec.image.metadata import Metadata
from rdcodec.image.raster import RasterImage, iter_strips
from rdcodec.image.transform import AxisTransform, Transform


def read_pillow_image(image: Image.Image, max_pixels: int) -> RasterImage:
    """Return `image` with its orientation applied. See `read_unoriented_pillow_image`."""
    unoriented = read_unoriented_pillow_image(image, max_pixels)
    return geometry.apply_orientation(exif.add_implied_profile(unoriented))


def read_unoriented_pillow_image(image: Image.Image, max_pixels: int) -> RasterImage:
    """Return `image`, with the depth and metadata that Pillow dropped if its file is available.

    The caller's edits to the pixels or the metadata take precedence over the file.
    """
    pillow_adapter.check_image(image, max_pixels)
    with _open_source_file(image) as file:
        if file and (combined := _read_with_source(image, file, max_pixels)):
            return combined
    decoded = pillow_adapter.from_pillow(image)
    original = Image.new("1", (1, 1))
    original.info = dict(image.info)
    if image._exif is not None and image._exif._loaded_exif:  # Before any change to `info`.
        original.info["exif"] = image._exif._loaded_exif
    metadata = apply_edits(pillow_info.parse_info(original.info), image, original)
    return replace(decoded, metadata=metadata)


@contextmanager
def _open_source_file(image: Image.Image) -> Iterator[IO[bytes] | None]:
    """Yield the file that `image` was opened from, or None if it is not available."""
    format_name = _get_format_name(image)
    # Pillow forgets `fp` when it loads the pixels. TIFF and `rdcodec.pillow` keep other references.
    candidates = (getattr(image, name, None) for name in ("source_file", "_fp", "fp"))
    file = next((x for x in candidates if isinstance(x, io.IOBase) and not x.closed), None)
    path = getattr(image, "filename", "")
    if format_name not in pillow_adapter.PLUGINS_BY_FORMAT or image.tell():
        yield None
    elif file:
        position = file.tell()
        try:
            yield file if _has_format(file, format_name) else None  # type: ignore[misc, arg-type]
        finally:
            file.seek(position)
    elif path and Path(os.fsdecode(path)).is_file():
        with open_path(Path(os.fsdecode(path))) as reopened:
            yield reopened if _has_format(reopened, format_name) else None
    else:
        yield None


def _get_format_name(image: Image.Image) -> str:
    return "JPEG" if image.format == "MPO" else str(image.format)


def _has_format(file: IO[bytes], format_name: str) -> bool:
    file.seek(0)
    return detect_format(file.read(SIGNATURE_BYTES)) == format_name


def _read_with_source(image: Image.Image, file: IO[bytes], max_pixels: int) -> RasterImage | None:
    """Combine `image` with the `file` it was opened from, or return None if that adds nothing."""
    with pillow_adapter.wrap_decoder_errors(str(image.format)):
        file.seek(0)
        original = type(image)(file, "")  # type: ignore[call-arg]
    is_loaded = image._im is not None
    if is_loaded and image.format == "TIFF":  # Loading applies the orientation and deletes the tag.
        pillow_adapter.load_pixels(original)
    is_modified = (image.size, image.mode) != (original.size, original.mode)
    is_modified = is_modified or (is_loaded and not _has_equal_pixels(image, original))
    try:
        file.seek(0)
        stored = read_unoriented(file, max_pixels)
    except CodecError as error:
        is_tolerated = isinstance(error, TruncatedDataError) and ImageFile.LOAD_TRUNCATED_IMAGES
        if is_modified or is_tolerated:
            return None
        raise
    if is_loaded and image.format == "TIFF":
        stored = geometry.apply_orientation(stored)
    metadata = apply_edits(stored.metadata, image, original)
    if not is_modified:
        return replace(stored, metadata=metadata)
    metadata = _update_for_new_pixels(metadata, original.size, image.size)
    return replace(pillow_adapter.from_pillow(image), metadata=metadata)


def _has_equal_pixels(image: Image.Image, original: Image.Image) -> bool:
    pillow_adapter.load_pixels(original)
    current, stored = ((x.getpalette(), x.info.get("transparency")) for x in (image, original))
    boxes = ((0, s.start, image.width, s.stop) for s in iter_strips(image.height, image.width))
    return current == stored and all(
        image.crop(box).tobytes() == original.crop(box).tobytes() for box in boxes
    )


def _update_for_new_pixels(
    metadata: Metadata, old_size: tuple[int, int], size: tuple[int, int]
) -> Metadata:
    """Remove what shows the old pixels, and follow a reduction by `draft` or `thumbnail`."""
    if size[0] <= old_size[0] and size[1] <= old_size[1]:
        x, y = (
            AxisTransform(old, new, 0, old / new) for old, new in zip(old_size, size, strict=True)
        )
        metadata = geometry.transform_metadata(metadata, Transform(x, y))
    exif_data = metadata.exif and remove_previews(metadata.exif)
    return replace(metadata, exif=exif_data, significant_bits=None, attachments=())


def create_pillow_image(image: RasterImage, flatten: bool = False) -> Image.Image:
    """Return `image` as a Pillow image, with its color description as `info["icc_profile"]`.

    With `flatten`, samples that no Pillow mode can represent are converted to 8-bit RGB.
    """
    if not pillow_adapter.has_pillow_mode(image):
        if not flatten:
            raise UnsupportedInputError(
                f"a Pillow image cannot hold {image.bit_depth}-bit {image.mode}; "
                "use decompress_array, or pass flatten=True for 8-bit RGB"
            )
        image = (to_srgb(image) if image.is_cmyk else image).to_8_bit()
    if xmp := image.metadata.xmp:
        from rdcodec.formats.attachments.declarations import remove_declarations

        image = replace(image, metadata=replace(image.metadata, xmp=remove_declarations(xmp)))
    pillow_image = pillow_adapter.to_pillow(image)
    try:
        info = pillow_info.build_info(image)
    except UnsupportedInputError:
        message = "no ICC profile can describe this image's color; see info['cicp']"
        warnings.warn(message, CodecWarning, stacklevel=2)
        info = pillow_info.build_info(
            replace(image, metadata=image.metadata.drop_color_description())
        )
        info["cicp"] = image.metadata.cicp
    pillow_image.info.update(pillow_info.build_extra_info(image.metadata) | info)
    return pillow_image
