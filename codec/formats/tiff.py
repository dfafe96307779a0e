"""TIFF files. tifffile decodes them at full depth, except bilevel and YCbCr, which Pillow does."""

import io
import logging
import shutil
import struct
import sys
import warnings
from dataclasses import replace
from tempfile import SpooledTemporaryFile
from typing import IO, Any

import numpy as np
import tifffile
from PIL.ExifTags import Base

from rdcodec.common.arrays import Samples
from rdcodec.common.tiling import check_image_size
from rdcodec.errors import (
    CodecWarning,
    LimitExceededError,
    TruncatedDataError,
    UnsupportedInputError,
    build_multipage_error,
)
from rdcodec.formats import pillow_adapter, tiff_metadata, tiff_pages
from rdcodec.formats.samples import rescale_to_full_range, unpremultiply_alpha
from rdcodec.formats.tiff_structure import (
    MAX_OFFSET,
    Directory,
    Field,
    FieldType,
    StructureReader,
    serialize_structure,
)
from rdcodec.image.metadata import Metadata
from rdcodec.image.raster import RasterImage, iter_strips, map_strips

Photometric = tifffile.PHOTOMETRIC
COLOR_CHANNEL_COUNTS = {
    **dict.fromkeys((Photometric.MINISBLACK, Photometric.MINISWHITE, Photometric.PALETTE), 1),
    **dict.fromkeys((Photometric.RGB, Photometric.YCBCR), 3),
    Photometric.SEPARATED: 4,
}
PHOTOMETRICS_BY_CHANNEL_COUNT = {
    1: Photometric.MINISBLACK,
    3: Photometric.RGB,
    4: Photometric.SEPARATED,
}
MAX_TILE_PIXELS = 1 << 24  # Allowed under any `max_pixels`, as a tile can exceed its image.
READ_BUFFER_BYTES = SPOOL_BYTES = 32 << 20

logging.getLogger("tifffile").addHandler(logging.NullHandler())


def read_image(file: IO[bytes], max_pixels: int) -> RasterImage:
    """Return the full-resolution image in `file`. Thumbnails and overviews are skipped."""
    reader = StructureReader(file)
    signature = reader.read_bytes(8, 4)
    file.seek(0)
    with pillow_adapter.wrap_decoder_errors("TIFF"):
        # Vendor formats are switched off: they make tifffile open the other files of a data set.
        tiff = tifffile.TiffFile(file, name="image.tif", is_ome=False, is_mmstack=False)
        page, others = tiff_pages.select_pages(tiff, signature)
        image, first_offset = _read_page(page, file, max_pixels), tiff.pages.first.offset
        for other in others:
            if not tiff_pages.is_reduced_copy(
                _read_page(other, file, max_pixels).color, image.color
            ):
                raise build_multipage_error()
    if tiff_metadata.PHOTOSHOP_LAYERS_TAG in page.tags:
        message = "only the composite image is kept, not the Photoshop layers"
        warnings.warn(message, CodecWarning, stacklevel=2)
    return replace(image, metadata=_read_metadata(reader, page.offset, first_offset))


def _read_page(page: Any, file: IO[bytes], max_pixels: int) -> RasterImage:
    _check_samples(page)
    check_image_size(page.imagelength, page.imagewidth, max_pixels)
    if page.is_tiled:
        check_image_size(page.tilelength, page.tilewidth, max(max_pixels, MAX_TILE_PIXELS))
    extents = zip(page.dataoffsets, page.databytecounts, strict=False)
    if max(map(sum, extents), default=0) > page.parent.filehandle.size:
        raise TruncatedDataError("the TIFF file is truncated: image data is missing")
    return _decode_page(page, file)


def _check_samples(page: Any) -> None:
    if page.dtype is None or page.dtype.kind not in "ub" or page.dtype.itemsize > 2:
        type_name = "floating-point" if page.sampleformat == 3 else "signed or 32-bit"
        raise UnsupportedInputError(
            f"{type_name} samples are not supported; convert to 8 or 16 bits"
        )
    if not isinstance(page.bitspersample, int):
        raise UnsupportedInputError(
            f"unequal channel depths {page.bitspersample} are not supported"
        )
    color_count = COLOR_CHANNEL_COUNTS.get(page.photometric)
    if not color_count or (page.photometric == Photometric.YCBCR and page.bitspersample != 8):
        name = getattr(page.photometric, "name", f"photometric {page.photometric}")
        raise UnsupportedInputError(f"{name} samples are not supported; convert to RGB")
    if page.samplesperpixel - color_count not in (0, 1):
        raise UnsupportedInputError(
            f"the file has {page.samplesperpixel} channels; only gray, RGB or CMYK with at most "
            "one alpha channel is supported"
        )


def _read_metadata(reader: StructureReader, offset: int, first_offset: int) -> Metadata:
    directory, _ = reader.read_directory(offset, tiff_metadata.LAYOUT_TAGS)
    if offset != first_offset:  # A leading thumbnail's directory often has the EXIF fields.
        first, _ = reader.read_directory(first_offset, tiff_metadata.LAYOUT_TAGS)
        shared_tags = tiff_metadata.EXIF_TAGS | tiff_metadata.FIELDS_BY_TAG.keys()
        directory = {tag: first[tag] for tag in first.keys() & shared_tags} | directory
    return tiff_metadata.parse_metadata(directory, reader.byte_order)


def _decode_page(page: Any, file: IO[bytes]) -> RasterImage:
    is_bilevel = page.bitspersample == 1 and page.photometric != Photometric.PALETTE
    if is_bilevel or page.photometric == Photometric.YCBCR:
        return _decode_with_pillow(page, file)
    samples = page.asarray(squeeze=False, buffersize=READ_BUFFER_BYTES, maxworkers=1)[:, 0]
    samples = samples[0] if len(samples) == 1 else np.moveaxis(samples[..., 0], 0, -1)
    samples = samples.view(np.uint8) if samples.dtype == bool else samples
    if page.photometric == Photometric.PALETTE:
        samples = _expand_palette(samples, page)
    else:
        samples = rescale_to_full_range(samples, 2**page.bitspersample - 1)
    if page.photometric == Photometric.MINISWHITE:
        np.invert(samples[..., 0], out=samples[..., 0])
    has_extra_channel = page.samplesperpixel > COLOR_CHANNEL_COUNTS[page.photometric]
    if has_extra_channel and tifffile.EXTRASAMPLE.ASSOCALPHA in page.extrasamples:
        samples = unpremultiply_alpha(samples)
    if has_extra_channel and tifffile.EXTRASAMPLE.UNSPECIFIED in page.extrasamples:
        if np.ptp(samples[..., -1]):
            raise UnsupportedInputError(
                "the file has an extra channel that is not alpha; remove it, or mark it as alpha"
            )
        samples = samples[..., :-1]  # A constant channel is padding.
    if page.photometric == Photometric.SEPARATED:
        return RasterImage(samples, "CMYKA"[: samples.shape[2]])
    return RasterImage.from_array(samples)


def _expand_palette(samples: Samples, page: Any) -> Samples:
    """Return 8-bit RGB and any alpha. As in libtiff, a map with no entry over 255 is 8-bit."""
    color_map = page.colormap.T
    table = (color_map >> 8 if color_map.max() > 255 else color_map).astype(np.uint8)
    alpha_scale = 255 / (2**page.bitspersample - 1)

    def expand(strip: Samples) -> Samples:
        alpha = np.rint(strip[..., 1:] * alpha_scale).astype(np.uint8)
        return np.concatenate([table.take(strip[..., 0], 0, mode="clip"), alpha], 2)

    return map_strips(expand, samples)


def _decode_with_pillow(page: Any, file: IO[bytes]) -> RasterImage:
    """Decode `page` as the first directory of a copy of `file`, since Pillow reads no SubIFD."""
    file.seek(0)
    copy, layout = io.BytesIO(), page.parent.tiff
    shutil.copyfileobj(file, copy)
    copy.seek(layout.offsetsize)
    copy.write(struct.pack(layout.offsetformat, page.offset))
    image = pillow_adapter.open_image(copy, "TIFF", sys.maxsize)
    return pillow_adapter.from_pillow_tiff(image)


def write_image(image: RasterImage, file: IO[bytes], quality: int) -> None:
    """Write `image` in strips, with horizontal differencing and DEFLATE.

    tifffile cannot write an EXIF directory, and Pillow cannot write 16-bit color.
    """
    from isal import isal_zlib

    structure = tiff_metadata.build_structure(image)
    dtype = image.samples.dtype.newbyteorder(structure.byte_order)  # type: ignore[arg-type]
    strips = list(iter_strips(image.height, image.width))
    # The directory precedes the strips and holds their sizes, and `file` may not be seekable.
    with SpooledTemporaryFile(SPOOL_BYTES) as spool:
        byte_counts = []
        for rows in strips:
            differences = np.array(image.samples[rows], order="C")
            differences[:, 1:] -= image.samples[rows, :-1]
            data = differences.astype(dtype, copy=False).data
            byte_counts.append(spool.write(isal_zlib.compress(data, 2)))
        structure.root |= _build_layout_fields(image, strips[0].stop, byte_counts)
        offsets = len(serialize_structure(structure)) + np.cumsum([0, *byte_counts], dtype=np.int64)
        if offsets[-1] > MAX_OFFSET:
            raise LimitExceededError(f"{offsets[-1]} bytes exceed TIFF's limit of 4 GiB; use .png")
        structure.root[Base.StripOffsets] = Field.from_numbers(FieldType.LONG, offsets[:-1])
        file.write(serialize_structure(structure))
        spool.seek(0)
        shutil.copyfileobj(spool, file)


def _build_layout_fields(image: RasterImage, strip_rows: int, byte_counts: list[int]) -> Directory:
    """Return the fields that describe the samples, with zeros as the strip offsets."""
    shorts: dict[int, list[int]] = {
        Base.BitsPerSample: [image.bit_depth] * len(image.mode),
        Base.Compression: [tifffile.COMPRESSION.ADOBE_DEFLATE],
        Base.PhotometricInterpretation: [PHOTOMETRICS_BY_CHANNEL_COUNT[image.color.shape[2]]],
        Base.SamplesPerPixel: [len(image.mode)],
        Base.PlanarConfiguration: [tifffile.PLANARCONFIG.CONTIG],
        Base.Predictor: [tifffile.PREDICTOR.HORIZONTAL],
        Base.ExtraSamples: [tifffile.EXTRASAMPLE.UNASSALPHA] * image.has_alpha,
    }
    longs: dict[int, list[int]] = {
        Base.ImageWidth: [image.width],
        Base.ImageLength: [image.height],
        Base.RowsPerStrip: [strip_rows],
        Base.StripOffsets: [0] * len(byte_counts),
        Base.StripByteCounts: byte_counts,
    }
    return {
        tag: Field.from_numbers(field_type, numbers)
        for field_type, fields in ((FieldType.SHORT, shorts), (FieldType.LONG, longs))
        for tag, numbers in fields.items()
        if numbers
    }
