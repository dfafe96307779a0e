"""PNG samples and chunks, checked with PyPNG."""

import io
import struct
import zlib

import imagecodecs
import numpy as np
import png
import pytest

from rdcodec import CodecWarning, CorruptDataError, LimitExceededError
from rdcodec.image import raster

from image_files import PIXELS, encode_png, open_bytes, read_bytes, read_png_chunks, round_trip
from samples import make_noise

VARIANTS = [(1, depth, key) for depth in (1, 2, 4, 8, 16) for key in (None, 1)]
VARIANTS += [(channel_count, depth, None) for channel_count in (2, 3, 4) for depth in (8, 16)]
VARIANTS += [(3, 8, (1, 1, 1)), (3, 16, (1, 1, 1))]
COLOR_CHUNKS = {
    "gAMA": struct.pack(">I", 70000),
    "cHRM": bytes(range(32)),
    "sRGB": b"\1",
    "cICP": b"\x09\x10\0\1",
    "mDCV": bytes(range(24)),
    "cLLI": bytes(range(8)),
    "sBIT": b"\5\6\5",
}


def read_rgba_16(data):
    width, height, rows, info = png.Reader(bytes=data).asRGBA()
    samples = np.array([list(row) for row in rows]).reshape(height, width, 4)
    return samples * 65535 // (2 ** info["bitdepth"] - 1)


@pytest.mark.parametrize("interlace", [False, True])
@pytest.mark.parametrize(("channel_count", "depth", "key"), VARIANTS)
def test_every_variant_is_exact(channel_count, depth, key, interlace):
    samples = make_noise((9, 11, channel_count), np.uint16) >> 16 - depth
    samples[2, 3] = 1
    options = {"greyscale": channel_count < 3, "alpha": channel_count in (2, 4), "transparent": key}
    file = io.BytesIO()
    writer = png.Writer(11, 9, bitdepth=depth, interlace=interlace, **options)
    writer.write(file, samples.reshape(9, -1).tolist())
    output = round_trip(file.getvalue())
    assert np.array_equal(read_rgba_16(output), read_rgba_16(file.getvalue()))
    info = png.Reader(bytes=output).read()[3]
    assert (info["bitdepth"], info["greyscale"]) == (max(8, depth), channel_count < 3)


@pytest.mark.parametrize("filter_name", ["UP", "AVG", "PAETH"])
def test_16_bit_rgba_is_exact_across_strips(monkeypatch, filter_name):
    monkeypatch.setattr(raster, "STRIP_PIXELS", 200)
    samples = make_noise((50, 60, 4), np.uint16)
    data = imagecodecs.png_encode(samples, filter=imagecodecs.PNG.FILTER[filter_name])
    assert np.array_equal(read_rgba_16(round_trip(data)), samples)
    last_chunk = data.rindex(b"IDAT") - 4
    for corrupt in (data[:last_chunk], data[:999] + bytes([data[999] ^ 1]) + data[1000:]):
        with pytest.raises(CorruptDataError):
            read_bytes(corrupt)


@pytest.mark.parametrize("strip", [False, True])
def test_color_and_hdr_chunks_are_kept(strip):
    actual = read_png_chunks(round_trip(encode_png(**COLOR_CHUNKS), quality=50, strip=strip))
    assert {name: actual[name] for name in COLOR_CHUNKS} == COLOR_CHUNKS


def test_text_is_kept_in_every_encoding():
    chunks = [
        ("tEXt", b"Author\0Zo\xeb"),
        ("zTXt", b"History\0\0" + zlib.compress(b"step " * 400_000)),
        ("iTXt", b"Title\0\1\0ja\0\xe9\xa1\x8c\0" + zlib.compress("\u5199\u771f".encode())),
    ]
    output = round_trip(encode_png(chunks=chunks))
    text = open_bytes(output).text
    assert text == {"Author": "Zo\u00eb", "History": "step " * 400_000, "Title": "\u5199\u771f"}
    assert (text["Title"].lang, text["Title"].tkey) == ("ja", "\u984c")
    assert not open_bytes(round_trip(output, strip=True)).text


@pytest.mark.parametrize("chunk_count", [2, 100])
def test_text_over_the_limit_is_rejected(chunk_count):
    chunk = ("zTXt", b"a\0\0" + zlib.compress(b" " * (9 << 20)))
    with pytest.raises(LimitExceededError, match="MiB"):
        round_trip(encode_png(chunks=[chunk] * chunk_count))


def test_other_chunks_are_kept_if_they_remain_valid():
    chunks = {"tIME": bytes([7, 208, 1, 1, 0, 0, 0]), "prVt": b"x", "pHYs": b"\0\0\0\2\0\0\0\1\0"}
    with pytest.warns(CodecWarning, match="prVT"):
        actual = read_png_chunks(round_trip(encode_png(**chunks, prVT=b"y")))
    assert {name: actual[name] for name in actual.keys() - {"IHDR", "IDAT", "IEND"}} == chunks


def test_background_and_significant_bits_follow_an_expanded_palette():
    file = io.BytesIO()
    png.Writer(1, 1, palette=[(1, 2, 3, 4), (5, 6, 7, 8)]).write(file, [[0]])
    chunks = list(png.Reader(bytes=file.getvalue()).chunks())
    chunks[1:2] = [(b"sBIT", b"\5\6\5"), chunks[1], (b"bKGD", b"\1")]
    png.write_chunks(file := io.BytesIO(), chunks)
    actual = read_png_chunks(round_trip(file.getvalue()))
    assert (actual["bKGD"], actual["sBIT"]) == (b"\0\5\0\6\0\7", b"\5\6\5\x08")


def test_a_raw_profile_is_a_profile():
    profile = imagecodecs.cms_profile("adobergb")
    text = f"Raw profile type icc\0\nicc\n{len(profile)}\n{profile.hex()}\n".encode()
    output = round_trip(encode_png(tEXt=text), strip=True)
    assert open_bytes(output).info["icc_profile"] == profile


def test_an_ancillary_chunk_must_match_its_checksum():
    with pytest.raises(CorruptDataError, match="tEXt chunk fails"):
        read_bytes(encode_png(PIXELS, tEXt=b"Title\0abc").replace(b"abc", b"abd"))
