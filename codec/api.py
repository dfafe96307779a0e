"""The Python interface. docs/python.md describes every argument."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, cast

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from rdcodec import pipeline
from rdcodec.bitstream.constants import MAGIC
from rdcodec.bitstream.container import parse_bitstream
from rdcodec.bitstream.summary import Info, summarize_bitstream
from rdcodec.common.tiling import DEFAULT_MAX_PIXELS
from rdcodec.errors import FileAccessError, InvalidArgumentError, wrap_errors
from rdcodec.formats import pillow_images, reading
from rdcodec.formats.discovery import read_bitstream
from rdcodec.formats.source import read_source
from rdcodec.image.attachments import get_file_names
from rdcodec.image.raster import RasterImage
from rdcodec.metrics.scores import Scores, compare_images
from rdcodec.options import DecoderOptions, EncoderOptions, RuntimeOptions

PathLike = str | os.PathLike[str]
FileInput = bytes | bytearray | memoryview | IO[bytes] | PathLike
ImageInput = Image.Image | NDArray[Any] | FileInput
Crop = tuple[int, int, int, int]


@contextmanager
def _open_input(source: FileInput, parameter_name: str) -> Iterator[IO[bytes]]:
    """Yield `source` as a binary file. A file object is read from its position, and stays open."""
    if isinstance(source, bytes | bytearray | memoryview):
        yield io.BytesIO(bytes(source))
    elif isinstance(source, str | os.PathLike):
        with wrap_errors(f"cannot read {source}", InvalidArgumentError):
            file = Path(source).open("rb")  # noqa: SIM115
        with file:
            yield file
    else:
        with wrap_errors(f"cannot read {parameter_name}", InvalidArgumentError):
            is_binary_file = hasattr(source, "read") and isinstance(source.read(0), bytes)
        if not is_binary_file:
            raise InvalidArgumentError(
                f"{parameter_name} has the unsupported type {type(source).__name__}; "
                "a file is given as a path, bytes or a binary file object"
            )
        if isinstance(source, io.BufferedIOBase):
            yield cast(IO[bytes], source)
        else:  # Other streams may return short reads, or have no method except `read`.
            with wrap_errors(f"cannot read {parameter_name}", InvalidArgumentError):
                content = source.read()
            yield io.BytesIO(content)


def _get_suffix(source: FileInput) -> str:
    name = source if isinstance(source, str | os.PathLike) else getattr(source, "name", None)
    return Path(name).suffix if isinstance(name, str | os.PathLike) else ""


def _read_image(source: ImageInput, parameter_name: str, max_pixels: int) -> RasterImage:
    """Return the image in `source`, which may also be a bitstream."""
    if isinstance(source, Image.Image):
        return pillow_images.read_pillow_image(source, max_pixels)
    if isinstance(source, np.ndarray):
        return RasterImage.from_array(source)
    with _open_input(source, parameter_name) as file:
        with wrap_errors(f"cannot read {parameter_name}", FileAccessError):
            prefix = file.read(len(MAGIC))
            data = prefix + file.read() if prefix == MAGIC else None
        if data is None:
            return reading.read_file(file, max_pixels, prefix)
    return pipeline.decode_image(data, DecoderOptions(max_pixels=max_pixels))


def _read_bitstream(source: FileInput) -> bytes:
    if isinstance(source, bytes):
        return source
    with _open_input(source, "data") as file, wrap_errors("cannot read data", FileAccessError):
        return read_bitstream(file)


def compress(
    image: ImageInput,
    quality: float | None = None,
    *,
    step: float | None = None,
    target_size: int | None = None,
    target_bpp: float | None = None,
    target_psnr: float | None = None,
    lossless: bool = False,
    tune: str | None = None,
    effort: int = 1,
    roi: ImageInput | None = None,
    strip: bool = False,
    model: PathLike | None = None,
    threads: int | None = None,
    max_pixels: int = DEFAULT_MAX_PIXELS,
    device: str = "cpu",
) -> bytes:
    """Return the bitstream of `image`: a Pillow image, a uint8 or uint16 array, or an image file.

    A file is a path, its bytes, or a binary file object. At most one of these sets the rate:
    `quality` (0 to 100), `step` (the nominal step), `target_size` (bytes), `target_bpp` (bits per
    pixel), `target_psnr` (dB) and `lossless`. `tune` or `model` selects the network, `effort` (1
    to 9) trades time for size, white in the mask `roi` gets more bits, and `strip` removes the
    metadata that does not affect appearance.
    """
    options = EncoderOptions(
        quality=quality,
        step=step,
        target_size=target_size,
        target_bpp=target_bpp,
        target_psnr=target_psnr,
        lossless=lossless,
        tune=tune,
        effort=effort,
        strip=strip,
        model=model,
        threads=threads,
        max_pixels=max_pixels,
        device=device,
    )
    mask = None if roi is None else _read_image(roi, "roi", max_pixels)
    if isinstance(image, Image.Image | np.ndarray):
        return pipeline.encode_image(_read_image(image, "image", max_pixels), options, mask)
    with _open_input(image, "image") as file:
        source = read_source(file, _get_suffix(image), max_pixels)
    return pipeline.encode_source(source, options, mask)


def decompress(
    data: FileInput,
    *,
    partial: bool = False,
    flatten: bool = False,
    crop: Crop | None = None,
    downscale: int = 1,
    model: PathLike | None = None,
    threads: int | None = None,
    max_pixels: int = DEFAULT_MAX_PIXELS,
    device: str = "cpu",
) -> Image.Image:
    """Return the bitstream `data` as a Pillow image, with its metadata in `info`.

    `flatten` converts samples that Pillow cannot hold to 8-bit RGB. The other parameters are those
    of `decompress_array`.
    """
    runtime = RuntimeOptions(model=model, threads=threads, max_pixels=max_pixels, device=device)
    image = _decode_image(data, runtime, partial, crop, downscale)
    return pillow_images.create_pillow_image(image, flatten)


def decompress_array(
    data: FileInput,
    *,
    partial: bool = False,
    crop: Crop | None = None,
    downscale: int = 1,
    model: PathLike | None = None,
    threads: int | None = None,
    max_pixels: int = DEFAULT_MAX_PIXELS,
    device: str = "cpu",
) -> NDArray[Any]:
    """Return the uint8 or uint16 samples: (rows, columns) if gray, else (rows, columns, channels).

    `partial` accepts a truncated file. `crop` is (left, top, width, height) in full-size pixels.
    `downscale` (1, 2, 4, 8 or 16) then divides each side, rounding up.
    """
    runtime = RuntimeOptions(model=model, threads=threads, max_pixels=max_pixels, device=device)
    return _decode_image(data, runtime, partial, crop, downscale).array


def _decode_image(
    data: FileInput, runtime: RuntimeOptions, partial: bool, crop: Crop | None, downscale: int
) -> RasterImage:
    options = DecoderOptions(partial=partial, crop=crop, downscale=downscale, **vars(runtime))
    return pipeline.decode_image(_read_bitstream(data), options)


def decompress_jpeg(
    data: FileInput, *, threads: int | None = None, max_pixels: int = DEFAULT_MAX_PIXELS
) -> bytes:
    """Return the bytes of the JPEG file that the bitstream `data` was made from.

    Raises `UnsupportedInputError` unless `info(data)["reversible_jpeg"]` is true.
    """
    options = DecoderOptions(threads=threads, max_pixels=max_pixels)
    return pipeline.decode_jpeg(parse_bitstream(_read_bitstream(data)), options)


def read_attachments(
    data: FileInput, *, partial: bool = False, max_pixels: int = DEFAULT_MAX_PIXELS
) -> dict[str, bytes]:
    """Return the gain maps, depth maps and video in the bitstream `data`, by safe file name."""
    options = DecoderOptions(partial=partial, max_pixels=max_pixels)
    bitstream = parse_bitstream(_read_bitstream(data), partial)
    if not bitstream.inventory.attachments:
        return {}
    attachments = pipeline.read_metadata(bitstream, options).attachments
    names = get_file_names([(item.kind, item.media_type) for item in attachments])
    return {name: item.data for name, item in zip(names, attachments, strict=True)}


def info(data: FileInput, *, partial: bool = False) -> Info:
    """Return the size, mode, rate, model and contents of the bitstream `data`, without decoding."""
    return summarize_bitstream(_read_bitstream(data), partial)


def compare(
    first: ImageInput, second: ImageInput, *, max_pixels: int = DEFAULT_MAX_PIXELS
) -> Scores:
    """Return the PSNR, SSIM and MS-SSIM between two images or bitstreams of the same size."""
    max_pixels = RuntimeOptions(max_pixels=max_pixels).max_pixels
    return compare_images(
        _read_image(first, "first", max_pixels), _read_image(second, "second", max_pixels)
    )
