"""Seeded mutations of metadata structures. Any failure must be a `CodecError`.

The environment variable RDCODEC_FUZZ_ITERATIONS lengthens the run.
"""

import io
import os
import random
import struct
from contextlib import suppress
from dataclasses import fields, replace

import png
import pytest

from rdcodec import CodecError, UnsupportedInputError
from rdcodec.formats import geometry, reading, writing
from rdcodec.image.metadata import Metadata
from rdcodec.image.raster import RasterImage
from rdcodec.image.transform import Transform

from image_files import (
    EXIF_IFD,
    GPS_IFD,
    IPTC,
    MAKER_NOTE,
    ORIENTATION,
    PIXELS,
    build_exif,
    build_resource,
    build_xmp,
    encode_jpeg,
    encode_png,
    encode_tiff,
    read_bytes,
)
from samples import encode_with_pillow

pytestmark = pytest.mark.filterwarnings("ignore")
ITERATION_COUNT = int(os.environ.get("RDCODEC_FUZZ_ITERATIONS", 150))
SAMPLES = PIXELS[:4, :6]
EXIF = build_exif(
    {ORIENTATION: 6, 270: '<OME SizeX="6" PhysicalSizeY="2"/>', 282: 72, 283: 72, GPS_IFD: {1: "N"}}
    | {318: (0.3, 0.3), EXIF_IFD: {MAKER_NOTE: bytes(20), 0xA002: 6, 0x9214: (1, 2, 3), 0xA500: 2}}
)
XMP = build_xmp('tiff:XResolution="72/1"', '<mwg-rs:Regions><a stArea:x="0.5"/></mwg-rs:Regions>')
RESOURCES = build_resource(0x0404, IPTC) + build_resource(2000, struct.pack(">H6i", 1, *range(6)))
GEO_TAGS = [
    (33550, "d", 3, (1, 2, 0)),
    (33922, "d", 6, tuple(range(6))),
    (33723, 7, len(IPTC), IPTC),
]
SEEDS = {
    "jpeg": encode_jpeg(SAMPLES, [(0xED, b"Photoshop 3.0\0" + RESOURCES)], exif=EXIF, xmp=XMP),
    "png": encode_png(
        SAMPLES,
        eXIf=EXIF[6:],
        iTXt=b"Title\0\0\0\0\0a",
        sCAL=b"\x011\x002",
        bKGD=bytes(6),
        pHYs=bytes(range(9)),
    ),
    "tiff": encode_with_pillow(SAMPLES, "TIFF", exif=EXIF),
    "bigtiff": encode_tiff(SAMPLES, bigtiff=True, byteorder=">", extratags=GEO_TAGS),
    "webp": encode_with_pillow(SAMPLES, "WEBP", exif=EXIF, xmp=XMP),
    "gif": encode_with_pillow(SAMPLES, "GIF", comment=b"a note"),
    "pnm": b"P2 # a note\n3 2 1023\n1 2 3 4 5 6\n",
}


def mutate_bytes(data, generator):
    data = bytearray(data)
    for _ in range(generator.randint(1, 4)):
        position = generator.randrange(len(data) + 1)
        value = generator.choice([0, 1, 2, 5, 12, 255, generator.randrange(256)])
        data[position : position + generator.choice([1] * 8 + [0, 9])] = bytes([value])
    return bytes(data)


def mutate_png(data, generator):
    """Mutate one chunk and recompute its checksum."""
    chunks, file = list(png.Reader(bytes=data).chunks()), io.BytesIO()
    index = generator.randrange(len(chunks))
    chunks[index] = (chunks[index][0], mutate_bytes(chunks[index][1], generator))
    png.write_chunks(file, chunks)
    return file.getvalue()


def check_writers(image):
    """Every file that is written must be readable."""
    transform = Transform.from_crop(image.samples.shape, (0, 0, 1, 1), 2)
    for metadata in (image.metadata, geometry.transform_metadata(image.metadata, transform)):
        for output_format in (writing.PNG, writing.JPEG, writing.TIFF):
            try:
                data = writing.encode_image(replace(image, metadata=metadata), output_format, True)
            except UnsupportedInputError:  # An invalid color description.
                continue
            assert read_bytes(data).samples.size >= image.height * image.width


@pytest.mark.parametrize("name", SEEDS)
def test_mutated_files_are_read_or_rejected(name):
    generator, read_count = random.Random(0), 0
    for _ in range(ITERATION_COUNT):
        data, image = (mutate_png if name == "png" else mutate_bytes)(SEEDS[name], generator), None
        with suppress(CodecError):
            image = reading.read_file(io.BytesIO(data), 10_000)
        if image:
            read_count += 1
            check_writers(image)
    assert 0 < read_count < ITERATION_COUNT


def test_mutated_metadata_items_are_written_or_rejected():
    """The items of a bitstream are untrusted too."""
    generator = random.Random(0)
    parsed = [read_bytes(data).metadata for data in SEEDS.values()]
    items = [(x.name, getattr(m, x.name)) for m in parsed for x in fields(Metadata)]
    items = [(name, value) for name, value in items if value and name != "dpi"]
    items += [("exif", EXIF[6:]), ("jpeg_segments", (b"\xe5vendor",))]
    for _ in range(ITERATION_COUNT):
        name, value = generator.choice(items)
        if isinstance(value, tuple):
            value = tuple(mutate_bytes(entry, generator) for entry in value)
        elif name == "exact_resolution":  # The bitstream parser checks its length.
            value = mutate_bytes(value, generator).ljust(17)[:17]
        else:
            value = mutate_bytes(value, generator)
        check_writers(RasterImage.from_array(SAMPLES, Metadata(**{name: value})))
