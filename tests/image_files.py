"""Builders and independent readers of image files, for the tests of codec/formats."""

import io
import struct
import warnings

import numpy as np
import png
import tifffile
from PIL import Image, ImageCms, PngImagePlugin

from rdcodec import CodecWarning, pipeline
from rdcodec.formats import reading, writing
from rdcodec.options import DecoderOptions, EncoderOptions

from samples import encode_with_pillow, load_photograph

PIXELS = load_photograph("astronaut", 192, 256)[:24, :40]
ORIENTATION, MAKE, DESCRIPTION = 0x0112, 0x010F, 0x010E
EXIF_IFD, GPS_IFD, INTEROP_IFD, MAKER_NOTE = 0x8769, 0x8825, 0xA005, 0x927C
IPTC = b"\x1c\x02\x78\x00\x09a caption\x1c\x02\x19\x00\x04fish"


def read_bytes(data, max_pixels=1 << 28):
    return reading.read_file(io.BytesIO(data), max_pixels)


def round_trip(data, suffix=".png", flatten=False, crop=None, downscale=1, **options):
    """Return the file that the image file `data` decompresses to. The default is lossless."""
    options = {"lossless": "quality" not in options, "threads": 1} | options
    bitstream = pipeline.encode_image(read_bytes(data), EncoderOptions(**options))
    image = pipeline.decode_image(bitstream, DecoderOptions(crop=crop, downscale=downscale))
    return writing.encode_image(image, writing.get_output_format(suffix), flatten)


def round_trip_with_warnings(data, suffix, **options):
    """Return the result of `round_trip`, and the text of its warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", CodecWarning)
        output = round_trip(data, suffix, **options)
    return output, "\n".join(str(x.message) for x in caught if x.category is CodecWarning)


def open_bytes(data):
    return Image.open(io.BytesIO(data))


def encode_png(pixels=PIXELS, chunks=(), **named_chunks):
    """Return a PNG file with the (type, payload) `chunks` and `named_chunks` after its header."""
    data, extra = encode_with_pillow(pixels, "PNG"), io.BytesIO()
    for chunk_type, payload in [*chunks, *named_chunks.items()]:
        PngImagePlugin.putchunk(extra, chunk_type.encode(), payload)
    return data[:33] + extra.getvalue() + data[33:]


def read_png_chunks(data):
    return {name.decode(): payload for name, payload in png.Reader(bytes=data).chunks()}


def encode_jpeg(pixels=PIXELS, segments=(), **options):
    """Return a JPEG file with the (marker, payload) `segments` after its first segment."""
    data = encode_with_pillow(pixels, "JPEG", **options)
    extra = b"".join(struct.pack(">BBH", 255, marker, len(x) + 2) + x for marker, x in segments)
    start = 4 + int.from_bytes(data[4:6])
    return data[:start] + extra + data[start:]


def encode_tiff(array=PIXELS, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, array, **options)
    return file.getvalue()


def read_tiff_tags(data):
    with tifffile.TiffFile(io.BytesIO(data)) as file:
        return {tag.code: tag.value for tag in file.pages.first.tags}


def build_exif(tags):
    exif = Image.Exif()
    exif.update(tags)
    return exif.tobytes()


def build_xmp(attributes="", elements=""):
    """Return a packet in which each prefix that the tests use is declared on rdf:RDF."""
    prefixes = ["dc", "exif", "tiff", "GPano", "mwg-rs", "stArea", "stDim", "xmpNote"]
    namespaces = "".join(f' xmlns:{prefix}="urn:{prefix}"' for prefix in prefixes)
    return (
        '<x:xmpmeta xmlns:x="adobe:ns:meta/">'
        f'<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"{namespaces}>'
        f'<rdf:Description rdf:about="" {attributes}>{elements}</rdf:Description>'
        "</rdf:RDF></x:xmpmeta>"
    ).encode()


def build_resource(identifier, data):
    """Return a Photoshop image resource block with an empty name."""
    return struct.pack(">4sH2xI", b"8BIM", identifier, len(data)) + data + bytes(len(data) % 2)


def render_as_srgb(image):
    """Return the RGB samples that a color-managed viewer shows for the Pillow `image`."""
    if not (profile := image.info.get("icc_profile")):
        return np.asarray(image.convert("RGB"), int)
    srgb = ImageCms.createProfile("sRGB")
    converted = ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB")
    return np.asarray(converted, int)


def encode_srgb(linear):
    """Return the 8-bit sRGB values of `linear` light, by IEC 61966-2-1."""
    linear = np.clip(linear, 0, 1)
    return 255 * np.where(linear < 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
