"""Coverage-guided fuzzing of the parsers. The test suite runs the same targets on a few mutations.

    uv run --with atheris python tests/fuzz_targets.py TARGET -max_total_time=600 CORPUS_DIRECTORY

A target fails on any exception that is not a specific `CodecError`, or on a broken invariant.
"""

import io
import sys
import warnings
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

if IS_FUZZING := __name__ == "__main__":
    import atheris

with atheris.instrument_imports(include=["rdcodec"]) if IS_FUZZING else nullcontext():
    import imagecodecs
    import numpy as np

    import rdcodec
    from rdcodec import pipeline
    from rdcodec.bitstream.chunks import Chunk, iter_chunks, serialize_chunks
    from rdcodec.coding import reversible_jpeg
    from rdcodec.formats import heif, jpeg, jxl_header, writing
    from rdcodec.formats.attachments import heif_attachments, jpeg_extraction, stripping
    from rdcodec.formats.attachments.output import write_with_attachments
    from rdcodec.formats.isobmff import item_writer, items, transformations
    from rdcodec.image.attachments import MediaType
    from rdcodec.image.metadata import Metadata
    from rdcodec.image.raster import RasterImage
    from rdcodec.options import DecoderOptions

    import phone_files

INPUT_ERRORS = (
    rdcodec.CorruptDataError,
    rdcodec.LimitExceededError,
    rdcodec.ModelNotFoundError,
    rdcodec.UnsupportedInputError,
)
MAX_PIXELS = 1 << 15


def write_jpeg(image):
    """Write `image` with its attachments, without the color conversions of `writing`."""
    write_with_attachments(image, io.BytesIO(), 50, writing.JPEG.name, jpeg.write_image)


def fuzz_bitstream(data):
    """`data` is a list of chunks: a type byte, a 2-byte length, and the payload.

    The checksums are added here, so that mutations get past them.
    """
    chunks = []
    while len(data) >= 3:
        end = 3 + int.from_bytes(data[1:3])
        chunks.append(Chunk(data[0] & 0x7F, data[3:end]))
        data = data[end:]
    bitstream = serialize_chunks(chunks)
    with suppress(*INPUT_ERRORS):
        summary = rdcodec.info(bitstream)
        image = pipeline.decode_image(bitstream, DecoderOptions(threads=1, max_pixels=MAX_PIXELS))
        assert (image.height, image.width) == (summary["height"], summary["width"])
        write_jpeg(RasterImage.create_blank("RGB", 8, image.metadata))


def fuzz_jpeg(data):
    with suppress(*INPUT_ERRORS):
        segments = jpeg_extraction.list_header_segments(data)
        xmp = jpeg_extraction.find_payload(segments, 0xE1, phone_files.XMP_IDENTIFIER)
        metadata = Metadata(xmp=xmp, attachments=jpeg_extraction.extract_attachments(data))
        reversible_jpeg.estimate_min_transcoded_size(data)
        parts = reversible_jpeg.encode_jpeg_parts(data, 0, 1)  # With 0 pixels, only deflated.
        assert reversible_jpeg.decode_jpeg_parts(parts, 0, 1) == data
        stripping.strip_jpeg(data, metadata)
        write_jpeg(RasterImage.create_blank("RGB", 8, metadata))


def fuzz_heif(data):
    with suppress(*INPUT_ERRORS):
        table = items.parse_items(data)
        metadata = heif.parse_color(table, table.primary_id)
        transformations.get_orientation(table.primary)
        assert transformations.apply_transformations(np.zeros((9, 9, 1)), table.primary).size
        attachments = heif_attachments.extract_attachments(data, table, MediaType.AVIF)
        copy = items.parse_items(item_writer.serialize_items(table))
        assert copy.find_exif(copy.primary_id) == table.find_exif(table.primary_id)
        stripping.strip_gain_maps(attachments)
        write_jpeg(RasterImage.create_blank("RGB", 8, replace(metadata, attachments=attachments)))


def fuzz_jxl(data):
    with suppress(*INPUT_ERRORS):
        header = jxl_header.parse_jxl_header(data)
        assert header.height > 0 and header.width > 0


TARGETS = {"bitstream": fuzz_bitstream, "jpeg": fuzz_jpeg, "heif": fuzz_heif, "jxl": fuzz_jxl}


@cache
def make_seeds(name):
    """Return valid inputs for the target `name`."""
    pixels = np.full((128, 128, 3), 99, np.uint8)
    if name == "jpeg":
        trailer = phone_files.make_samsung_trailer({b"MotionPhoto_Data": phone_files.VIDEO})
        iso = phone_files.make_ultra_hdr(pixels[:16, :16], is_iso=True)
        return [phone_files.make_motion_photo(pixels[:16, :16], 6), iso + b"vendor" + trailer]
    if name == "heif":
        crop = phone_files.make_box(
            b"clap", bytes([0, 0, 0, 4, 0, 0, 0, 1] * 2 + [0, 0, 0, 0, 0, 0, 0, 1] * 2)
        )
        boxes = crop, phone_files.make_box(b"irot", b"\1")
        return [phone_files.make_gain_map_heif(pixels, "av01", *boxes, video=phone_files.VIDEO)]
    if name == "jxl":
        rgba = np.zeros((9, 20, 4), np.uint16)
        return [bytes(imagecodecs.jpegxl_encode(rgba, usecontainer=flag)) for flag in (False, True)]
    bitstreams = [path.read_bytes() for path in Path(__file__).with_name("golden").glob("*.rdc")]
    sources = make_seeds("jpeg") + make_seeds("heif")
    bitstreams += [rdcodec.compress(source, lossless=True) for source in sources]
    bitstreams += [rdcodec.compress(source, quality=0) for source in sources]
    return [
        b"".join(
            bytes([c.chunk_type]) + len(c.payload).to_bytes(2) + c.payload
            for c in iter_chunks(data)
        )
        for data in bitstreams
    ]


if IS_FUZZING:
    warnings.simplefilter("ignore")
    target_name = sys.argv.pop(1)
    for index, seed in enumerate(make_seeds(target_name)):
        Path(sys.argv[-1], f"seed-{index}").write_bytes(seed)
    atheris.Setup(sys.argv, TARGETS[target_name])
    atheris.Fuzz()
