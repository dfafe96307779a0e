"""The stored numbers, the public keys, and the fields of the header."""

import hashlib
import io
import struct
from dataclasses import fields, replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import rdcodec
from rdcodec import CorruptDataError, LimitExceededError, TruncatedDataError
from rdcodec.bitstream import attachment_chunks, source_record
from rdcodec.bitstream.chunks import Chunk, ChunkType, iter_chunks, serialize_chunks
from rdcodec.bitstream.container import parse_bitstream, read_header
from rdcodec.bitstream.header import Header, LatentParameters, parse_header, serialize_header
from rdcodec.bitstream.metadata_chunks import ITEMS_BY_NUMBER
from rdcodec.bitstream.primitives import decode_varint, encode_varint
from rdcodec.bitstream.source_record import SourceRecord
from rdcodec.bitstream.summary import SECTION_KEYS
from rdcodec.common.tiling import TileGrid
from rdcodec.image.attachments import Attachment, AttachmentKind, MediaType, get_file_names
from rdcodec.image.metadata import Metadata
from rdcodec.image.raster import RasterImage
from rdcodec.options import DEFAULT_TUNE, EncoderOptions
from rdcodec.pipeline import compute_options_fingerprint

LATENTS = LatentParameters(b"MODELSHA", 32.0, -3)
HEADER = Header(
    TileGrid(300, 5, 320, 64),
    "RGB",
    16,
    16.0,
    LATENTS,
    sample_range=(1, 1023),
    source_record=SourceRecord(b"DIGEST!!", b"OPTS", "HEIF", ".HeiC"),
)


def test_chunk_numbers_and_section_keys_are_pinned():
    assert [SECTION_KEYS[ChunkType(number)] for number in range(len(ChunkType))] == [
        *("header", "metadata", "lossless", "alpha", "latents", "repair", "regions", "filter"),
        *("outliers", "patches", "attachments", "jpeg", "inventory"),
    ]


def test_metadata_item_numbers_are_pinned():
    assert [ITEMS_BY_NUMBER[number].key for number in range(len(ITEMS_BY_NUMBER))] == [
        *("icc_profile", "exif", "xmp", "dpi", "gamma", "chromaticities", "srgb", "cicp"),
        *("mastering_display", "content_light_level", "significant_bits", "resolution", "iptc"),
        *("photoshop", "tiff_tags", "comments", "png_text", "png_chunks", "jpeg_segments"),
    ]
    stored_fields = {item.field for item in ITEMS_BY_NUMBER.values()} | {"attachments"}
    assert stored_fields == {field.name for field in fields(Metadata)}


def test_attachment_and_source_numbers_are_pinned():
    kinds = " ".join(kind.value for kind in attachment_chunks.KINDS_BY_NUMBER)
    assert kinds == "gain_map depth_map video auxiliary_image trailer"
    subtypes = [item.value.split("/")[1] for item in attachment_chunks.MEDIA_TYPES_BY_NUMBER]
    assert " ".join(subtypes) == "octet-stream jpeg png avif heic mp4 quicktime"
    formats = " ".join(name for name, _ in source_record.FORMATS_BY_NUMBER)
    assert formats == "PNG JPEG WEBP AVIF HEIF TIFF BMP GIF PPM JXL"
    assert "".join(source_record.SUFFIXES_BY_NUMBER) == (
        ".png.jpg.webp.avif.heic.tif.bmp.gif.ppm.jxl.jpeg.jpe.jfif.mpo.heif.hif.tiff.pnm.pgm.pbm"
    )


def test_info_keys_are_pinned(bitstream):
    assert list(rdcodec.info(bitstream)) == [
        *("width", "height", "mode", "bit_depth", "bytes", "bpp", "lossless", "model", "step"),
        *("tiles", "complete", "dpi", "metadata", "sections"),
        *("version", "reversible_jpeg", "source", "attachments"),
    ]


def test_header_bytes_follow_the_specification():
    expected = b"\x05\xac\x02" + bytes([2 | 0x08 | 0x20 | 0x40, 1, 5]) + struct.pack("<f", 16)
    expected += b"\x01\x00\xff\x03" + b"DIGEST!!OPTS\x94\x04"
    expected += b"MODELSHA" + struct.pack("<fh", 32, -3)
    assert serialize_header(HEADER) == expected
    assert parse_header(expected) == HEADER


@pytest.mark.parametrize(
    ("changes", "field_name"),
    [
        ({"grid": TileGrid(0, 5, 64, 64)}, "height"),
        ({"grid": TileGrid(5, 0, 64, 64)}, "width"),
        ({"grid": TileGrid(5, 5, 0, 64)}, "tile_height"),
        ({"grid": TileGrid(5, 5, 64, 1088)}, "tile_width"),
        ({"nominal_step": 0.0}, "nominal_step"),
        ({"nominal_step": float("nan")}, "nominal_step"),
        ({"mode": "CMYK"}, "mode"),
        ({"latents": replace(LATENTS, quantization_step=4096.0)}, "quantization_step"),
        ({"latents": replace(LATENTS, rate_condition=257)}, "rate_condition"),
        ({"sample_range": (7, 7)}, "sample_range"),
        ({"bit_depth": 8}, "sample_range"),
        ({"is_reversible_jpeg": True}, "reversible JPEG"),
    ],
)
def test_a_header_error_names_the_field(changes, field_name):
    with pytest.raises(CorruptDataError, match=rf" {field_name} "):
        parse_header(serialize_header(replace(HEADER, **changes)))


def test_the_longest_header_is_read_from_the_first_64_bytes():
    header = replace(HEADER, grid=TileGrid(1 << 34, 1 << 34, 64, 64))
    data = serialize_chunks([Chunk(0, serialize_header(header)), Chunk(4, bytes(1000))])
    file = io.BytesIO(data)
    assert read_header(file) == header
    assert file.tell() == 64
    with pytest.raises(TruncatedDataError):
        read_header(io.BytesIO(data[:59]))


@given(st.integers(0, (1 << 35) - 1))
def test_varints_round_trip(value):
    assert decode_varint(encode_varint(value) + b"rest") == (value, b"rest")


def test_a_file_adds_14_bytes_that_identify_it(working_directory, bitstream):
    source = (working_directory / "photo.png").rename(working_directory / "photo.PNG")
    data = rdcodec.compress(source)
    digest = hashlib.sha256(source.read_bytes()).hexdigest()[:16]
    assert rdcodec.info(data)["source"] == {"format": "PNG", "suffix": ".PNG", "digest": digest}
    assert rdcodec.info(bitstream)["source"] is None
    assert len(data) == len(bitstream) + 14
    assert list(iter_chunks(data))[1:] == list(iter_chunks(bitstream))[1:]


def test_an_unknown_suffix_is_not_stored(working_directory):
    source = (working_directory / "photo.png").rename("photo.bat")
    assert rdcodec.info(rdcodec.compress(source, lossless=True))["source"]["suffix"] == ".png"


def test_the_fingerprint_depends_only_on_options_that_affect_the_output(photo):
    def compute_fingerprint(roi=None, **options):
        return compute_options_fingerprint(EncoderOptions(**options), roi)

    assert compute_fingerprint() == compute_fingerprint(tune=DEFAULT_TUNE, threads=3, max_pixels=9)
    variants = [{}, {"quality": 1}, {"step": 9}, {"tune": "psnr"}, {"effort": 2}, {"strip": True}]
    variants += [{"target_size": 30}, {"target_bpp": 30}, {"target_psnr": 30}, {"lossless": True}]
    variants += [{"roi": RasterImage.from_array(photo[..., channel])} for channel in range(2)]
    assert len({compute_fingerprint(**options) for options in variants}) == len(variants)


def test_version_1_cannot_have_the_fields_of_version_2(working_directory):
    chunks = iter_chunks(rdcodec.compress("photo.png", lossless=True))
    with pytest.raises(CorruptDataError, match="version 1"):
        parse_bitstream(serialize_chunks(chunks, version=1))


def test_attachment_count_and_size_are_limited(bitstream, monkeypatch):
    video = Attachment(AttachmentKind.VIDEO, MediaType.MP4, bytes(100))
    chunk = Chunk(ChunkType.ATTACHMENT, *attachment_chunks.serialize_attachments([video]))

    def parse_with(count):
        return parse_bitstream(serialize_chunks([*iter_chunks(bitstream), *[chunk] * count]))

    assert parse_with(64).metadata.attachments == (video,) * 64
    with pytest.raises(LimitExceededError, match="65 attachments"):
        parse_with(65)
    monkeypatch.setattr(attachment_chunks, "MAX_ATTACHMENT_BYTES", 199)
    with pytest.raises(LimitExceededError, match="200 bytes"):
        parse_with(2)
    with pytest.raises(LimitExceededError, match="200 bytes"):
        attachment_chunks.serialize_attachments([video] * 2)


def test_opaque_attachments_are_deflated_within_the_limit(monkeypatch):
    depth_map = Attachment(AttachmentKind.DEPTH_MAP, MediaType.BINARY, bytes(10_000))
    payloads = attachment_chunks.serialize_attachments([depth_map] * 2)
    assert len(payloads[0]) < 100
    assert attachment_chunks.parse_attachments(payloads) == (depth_map,) * 2
    monkeypatch.setattr(attachment_chunks, "MAX_ATTACHMENT_BYTES", 15_000)
    with pytest.raises(CorruptDataError, match="more than 5000 bytes"):
        attachment_chunks.parse_attachments(payloads)


def test_attachment_names_are_unique():
    video, depth = (AttachmentKind.VIDEO, MediaType.MP4), (AttachmentKind.DEPTH_MAP, MediaType.PNG)
    assert get_file_names([video, depth, video]) == ["video.mp4", "depth_map.png", "video_2.mp4"]
