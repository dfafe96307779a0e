"""Complete jobs: selects the model and the threads, then encodes or decodes.

Modules that load ONNX Runtime or that only one direction needs are imported on first use.
"""

import hashlib
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np

from rdcodec.bitstream.container import (
    Bitstream,
    get_metadata_size,
    parse_bitstream,
    serialize_jpeg_bitstream,
)
from rdcodec.bitstream.header import Header
from rdcodec.bitstream.source_record import FINGERPRINT_BYTES, SourceRecord
from rdcodec.coding.downscaling import downscale_samples
from rdcodec.coding.roi_map import RoiMap
from rdcodec.common.parallel import Progress, WorkerPool, count_available_threads
from rdcodec.common.tiling import (
    MAX_TILE_SIZE,
    Rectangle,
    TileGrid,
    check_image_size,
    make_rectangle,
)
from rdcodec.errors import (
    CodecWarning,
    InvalidArgumentError,
    LimitExceededError,
    UnsupportedInputError,
    build_corruption_error,
)
from rdcodec.formats import reading
from rdcodec.formats.geometry import transform_metadata
from rdcodec.formats.source import SourceFile
from rdcodec.image.metadata import Metadata
from rdcodec.image.raster import RasterImage
from rdcodec.image.transform import Transform
from rdcodec.inference.model_file import ModelFile
from rdcodec.inference.model_registry import find_model, get_model_path, open_model
from rdcodec.options import DecoderOptions, EncoderOptions


@contextmanager
def _convert_memory_error(grid: TileGrid) -> Iterator[None]:
    try:
        yield
    except MemoryError as error:
        message = f"not enough memory for an image of {grid.width}x{grid.height} pixels"
        raise LimitExceededError(message) from error


def open_encoder_model(options: EncoderOptions) -> ModelFile:
    """Return the model that `options.model` or the selected tune names."""
    return open_model(options.model or get_model_path(options.selected_tune))


def encode_image(
    image: RasterImage,
    options: EncoderOptions,
    roi: RasterImage | None = None,
    progress: Progress | None = None,
    *,
    source_record: SourceRecord | None = None,
    max_tile_size: int = MAX_TILE_SIZE,
    use_lossless_fallback: bool = True,
    use_patches: bool = True,
) -> bytes:
    """Return the bitstream of `image`. White in the mask `roi` marks a region of interest.

    With `use_lossless_fallback`, a request for a quality or step gives the lossless bitstream if
    that is no larger. With `use_patches`, screen content may be coded in the patch layer.
    """
    from rdcodec.encoder import rate_control
    from rdcodec.encoder.image_encoder import ImageEncoder
    from rdcodec.encoder.lossy_encoder import LossyEncoder
    from rdcodec.encoder.lossy_source import prepare_source
    from rdcodec.encoder.patch_encoder import detect_patches
    from rdcodec.image.color import to_srgb
    from rdcodec.inference.engine import load_engine

    check_image_size(image.height, image.width, options.max_pixels)
    grid = TileGrid.from_size(image.height, image.width, max_tile_size)
    with (
        _convert_memory_error(grid),
        WorkerPool(options.threads, grid.tile_count, progress) as workers,
    ):
        roi_map = RoiMap.from_mask(roi, grid) if roi else RoiMap()
        if image.is_cmyk and not options.lossless:
            image = to_srgb(image)
        if options.strip:
            from rdcodec.formats.attachments.stripping import strip_metadata

            image = replace(image, metadata=strip_metadata(image.metadata))
        max_size = _get_max_size(options, image)
        if max_size and image.metadata.attachments:
            from rdcodec.formats.attachments.shrinking import shrink_gain_maps

            image = shrink_gain_maps(image, max_size)
        image_encoder = ImageEncoder(image, grid, workers, options.effort, source_record)
        if options.lossless:
            return image_encoder.encode_lossless()
        engine = load_engine(
            open_encoder_model(options), workers.threads_per_worker, options.device
        )
        source = prepare_source(image, grid)
        patch_encoder = detect_patches(image_encoder, source) if use_patches else None
        encoder = LossyEncoder(image_encoder, source, engine, roi_map, patch_encoder)
        if options.target_psnr:
            return rate_control.encode_to_psnr(encoder, options.target_psnr)
        if max_size:
            return rate_control.encode_to_size(encoder, max_size)
        step = options.get_nominal_step(engine.config.default_step, engine.config.distortion)
        lossy = rate_control.encode_at_step(encoder, step)
        if not use_lossless_fallback:
            return lossy.data
        return image_encoder.select_smaller_bitstream(lossy.data, lossy.nominal_step)


def _get_max_size(options: EncoderOptions, image: RasterImage) -> int | None:
    """Return the size target in bytes, if `options` has one."""
    size = options.target_size or (options.target_bpp or 0) * image.height * image.width / 8
    return max(1, int(size)) if size else None


def compute_options_fingerprint(options: EncoderOptions, roi: RasterImage | None = None) -> bytes:
    """Return a hash of `options` and the mask `roi`, which is equal for equivalent requests."""
    sha256 = hashlib.sha256(b"strip" if options.strip else b"keep")
    if options.lossless:
        sha256.update(bytes([options.effort]))
    else:
        model = open_encoder_model(options)
        step = options.get_nominal_step(model.config.default_step, model.config.distortion)
        targets = options.target_size, options.target_bpp, options.target_psnr
        numbers = (step, options.effort, *(target or 0 for target in targets))
        sha256.update(model.hash + " ".join(f"{number:.9g}" for number in numbers).encode())
        if roi:
            sha256.update(roi.mode.encode() + roi.samples.tobytes())
    return sha256.digest()[:FINGERPRINT_BYTES]


def encode_source(
    source: SourceFile,
    options: EncoderOptions,
    roi: RasterImage | None = None,
    progress: Progress | None = None,
) -> bytes:
    """Return the bitstream of the file `source`, with a source record.

    A JPEG is stored reversibly if `options.lossless` is set, if that meets a size target, or if
    that is no larger than the lossy bitstream.
    """
    fingerprint = compute_options_fingerprint(options, roi)
    record = SourceRecord(source.digest, fingerprint, source.format, source.suffix)
    image, jpeg = source.image, source.jpeg_data
    if jpeg and options.lossless:
        return _encode_reversible_jpeg(jpeg, image, record, options)
    encode_lossy = partial(encode_image, image, options, roi, progress, source_record=record)
    if not jpeg or image.is_cmyk:  # Lossy options always give RGB samples.
        return encode_lossy()

    from rdcodec.coding.reversible_jpeg import estimate_min_transcoded_size

    metadata = image.metadata.strip() if options.strip else image.metadata
    # Transcoding can shrink a JPEG attachment too, so only half of the metadata is sure to remain.
    min_size = estimate_min_transcoded_size(jpeg) + get_metadata_size(metadata) / 2

    def encode_reversible(max_size: int) -> bytes | None:
        if min_size > max_size:
            return None
        data = _encode_reversible_jpeg(jpeg, image, record, options)
        return data if len(data) <= max_size else None

    if target_size := _get_max_size(options, image):
        return encode_reversible(target_size) or encode_lossy()
    lossy = encode_lossy()
    return encode_reversible(len(lossy)) or lossy


def _encode_reversible_jpeg(
    jpeg: bytes, image: RasterImage, record: SourceRecord, options: EncoderOptions
) -> bytes:
    from rdcodec.coding.reversible_jpeg import encode_jpeg_parts
    from rdcodec.formats.attachments.stripping import strip_jpeg
    from rdcodec.formats.jpeg import read_oriented_metadata

    grid, metadata = TileGrid.from_size(image.height, image.width), image.metadata
    if options.strip:
        jpeg = strip_jpeg(jpeg, metadata)
        metadata = read_oriented_metadata(jpeg, options.max_pixels)
    header = Header(grid, image.mode, 8, 0.0, None, source_record=record, is_reversible_jpeg=True)
    threads = options.threads or count_available_threads()
    with _convert_memory_error(grid):
        parts = encode_jpeg_parts(jpeg, grid.height * grid.width, threads)
    return serialize_jpeg_bitstream(header, metadata, parts)


def decode_jpeg(bitstream: Bitstream, options: DecoderOptions) -> bytes:
    """Return the JPEG file that `bitstream` stores reversibly."""
    from rdcodec.coding.reversible_jpeg import decode_jpeg_parts

    grid = bitstream.header.grid
    if not bitstream.header.is_reversible_jpeg:
        raise UnsupportedInputError("the bitstream is not a reversible JPEG")
    check_image_size(grid.height, grid.width, options.max_pixels)
    threads = options.threads or count_available_threads()
    with _convert_memory_error(grid):
        return decode_jpeg_parts(bitstream.jpeg_parts, grid.height * grid.width, threads)


def _decode_jpeg_image(bitstream: Bitstream, options: DecoderOptions) -> RasterImage:
    header, grid = bitstream.header, bitstream.header.grid
    file = io.BytesIO(decode_jpeg(bitstream, options))
    if reading.open_image_file(file)[0] != "JPEG":
        raise build_corruption_error("its JPEG parts are not a JPEG file")
    image = reading.read_file(file, grid.height * grid.width)
    if (image.height, image.width, image.mode) != (grid.height, grid.width, header.mode):
        raise build_corruption_error("its JPEG file does not match its header")
    return image


def read_metadata(bitstream: Bitstream, options: DecoderOptions | None = None) -> Metadata:
    """Return the metadata and the attachments of `bitstream`, without decoding its samples."""
    if not bitstream.header.is_reversible_jpeg:
        return bitstream.metadata
    from rdcodec.formats.jpeg import read_oriented_metadata

    options = options or DecoderOptions()
    return read_oriented_metadata(decode_jpeg(bitstream, options), options.max_pixels)


def _get_crop_rectangle(options: DecoderOptions, height: int, width: int) -> Rectangle:
    left, top, crop_width, crop_height = options.crop or (0, 0, width, height)
    if left + crop_width > width or top + crop_height > height:
        raise InvalidArgumentError(
            f"crop={left},{top},{crop_width},{crop_height} exceeds the image size {width}x{height}"
        )
    return make_rectangle(crop_height, crop_width, top, left)


def decode_image(
    data: bytes, options: DecoderOptions, progress: Progress | None = None
) -> RasterImage:
    """Return the image in the bitstream `data`, cropped and downscaled as `options` specify."""
    bitstream = parse_bitstream(data, options.partial)
    header, grid = bitstream.header, bitstream.header.grid
    check_image_size(grid.height, grid.width, options.max_pixels)
    crop = _get_crop_rectangle(options, grid.height, grid.width)
    if not bitstream.is_complete and not header.latents:
        message = "the file is truncated: the image is complete, but attachments are missing"
        warnings.warn(message, CodecWarning, stacklevel=2)
    if header.is_reversible_jpeg:
        image = _decode_jpeg_image(bitstream, options)
        samples = downscale_samples(image.samples[crop], options.downscale)
        metadata = _transform_metadata(image.metadata, grid, options)
        return RasterImage(np.ascontiguousarray(samples), image.mode, metadata)
    model = header.latents and find_model(header.latents.model_hash, options.model)

    from rdcodec.decoder import decode_samples
    from rdcodec.inference.engine import load_engine

    with (
        _convert_memory_error(grid),
        WorkerPool(options.threads, len(grid.select_tiles(crop)), progress) as workers,
    ):
        engine = load_engine(model, workers.threads_per_worker, options.device) if model else None
        samples = decode_samples(bitstream, engine, workers, crop, options.downscale)
    return RasterImage(samples, header.mode, _transform_metadata(bitstream.metadata, grid, options))


def _transform_metadata(metadata: Metadata, grid: TileGrid, options: DecoderOptions) -> Metadata:
    transform = Transform.from_crop((grid.height, grid.width), options.crop, options.downscale)
    return transform_metadata(metadata, transform)
