"""JPEG scans and metadata segments."""

import hashlib
import re
import struct
from xml.etree import ElementTree

import imagecodecs
import numpy as np
import pytest

from rdcodec import CodecWarning, TruncatedDataError
from rdcodec.formats.jpeg_segments import iter_segments

from image_files import PIXELS, build_xmp, encode_jpeg, open_bytes, read_bytes, round_trip
from samples import encode_with_pillow, make_noise

END = b"\xff\xd9"
XMP_PREFIX = b"http://ns.adobe.com/xap/1.0/\0"
EXTENSION_PREFIX = b"http://ns.adobe.com/xmp/extension/\0"
KEYWORDS = [f"keyword number {index}" for index in range(3000)]
ITEMS = "".join(f"<rdf:li>{keyword}</rdf:li>" for keyword in KEYWORDS)
SUBJECT = f"<dc:subject><rdf:Bag>{ITEMS}</rdf:Bag></dc:subject>"
CODING_OPTIONS = [{}, {"progressive": True}, {"restart_marker_rows": 1}]


def list_keywords(packet):
    return [item.text for item in ElementTree.fromstring(packet).iterfind(".//{urn:dc}subject/*/*")]


@pytest.mark.parametrize("options", CODING_OPTIONS, ids=str)
def test_missing_scan_data_is_rejected_despite_an_end_marker(photo, options):
    data = encode_jpeg(photo, **options)
    assert np.array_equal(read_bytes(data + b"trailer").samples, open_bytes(data))
    boundaries = [match.start() for match in re.finditer(rb"\xff[\xda\xd0-\xd7]", data)][1:]
    for length in [*boundaries, *range(1000, len(data), 700), len(data) - 6]:
        with pytest.raises(TruncatedDataError):
            read_bytes(data[:length] + END)


def test_a_missing_restart_interval_is_rejected(photo):
    data = encode_jpeg(photo, restart_marker_rows=1)
    with pytest.raises(TruncatedDataError):
        read_bytes(data[: data.index(b"\xff\xd2")] + data[data.index(b"\xff\xd4") :])


def test_truncation_is_detected_with_unusual_sampling_factors():
    # With 3x1 and 1x1 factors an MCU has 5 blocks. Each block of a gray image is 6 or 4 bits.
    data = encode_jpeg(np.full((8, 24, 3), 128, np.uint8), subsampling=0)
    header = data[: data.index(b"\xff\xda") + 14].replace(b"\3\1\x11\0", b"\3\1\x31\0")
    header = header.replace(struct.pack(">HH", 8, 24), struct.pack(">HH", 32, 24))
    scan = int(("001010" * 3 + "0000" * 2) * 4, 2).to_bytes(13)
    assert np.array_equal(read_bytes(header + scan + END).samples, np.full((32, 24, 3), 128))
    with pytest.raises(TruncatedDataError):
        read_bytes(header + scan[:7] + END)


@pytest.mark.parametrize("marker", [b"\xff\xdb", END])
def test_extraneous_bytes_are_tolerated(marker):
    data = encode_jpeg()
    padded = data.replace(marker, bytes(40) + b"\xff" + marker, 1)
    assert np.array_equal(read_bytes(padded).samples, open_bytes(data))


def test_padding_may_replace_the_end_marker():
    data = encode_jpeg()
    assert np.array_equal(read_bytes(data[:-2] + bytes(64)).samples, open_bytes(data))


def test_segments_cover_all_scans_up_to_the_trailer():
    data = encode_jpeg(progressive=True, segments=[(0xE5, END + b"\xff\xda")])
    segments = list(iter_segments(b"abc" + data + b"\xff\xd8 trailer", 3))
    assert [segment.marker for segment in segments[:3]] == [0xD8, 0xE0, 0xE5]
    assert sum(segment.marker == 0xDA for segment in segments) == 10
    assert (segments[2].payload, segments[-1].end) == (END + b"\xff\xda", 3 + len(data))


def test_extended_xmp_is_merged_into_one_packet():
    extension = build_xmp(elements=SUBJECT).replace(b"dc:", b"d:").replace(b"xmlns:dc", b"xmlns:d")
    guid = hashlib.md5(extension).hexdigest().upper()
    standard = build_xmp(f'xmpNote:HasExtendedXMP="{guid}" tiff:Make="Maker"')
    parts = [
        EXTENSION_PREFIX + struct.pack(">32sII", name.encode(), len(extension), offset) + part
        for offset in range(0, len(extension), 60000)
        for name, part in ((guid, extension[offset : offset + 60000]), ("0" * 32, b"stale"))
    ]
    data = encode_jpeg(segments=[(0xE1, part) for part in [XMP_PREFIX + standard, *parts[::-1]]])
    packet = open_bytes(round_trip(data)).info["xmp"]
    assert list_keywords(packet) == KEYWORDS
    assert b'tiff:Make="Maker"' in packet
    assert b"HasExtendedXMP" not in packet


def test_large_xmp_is_split_with_the_small_properties_in_the_standard_packet():
    data = round_trip(
        encode_with_pillow(PIXELS, "WEBP", xmp=build_xmp('tiff:Make="M"', SUBJECT)), ".jpg"
    )
    image = open_bytes(data)
    prefixed = [x for _, x in image.applist if x.startswith(EXTENSION_PREFIX)]
    parts = [payload.removeprefix(EXTENSION_PREFIX) for payload in prefixed]
    extension = b"".join(part[40:] for part in parts)
    guid = hashlib.md5(extension).hexdigest().upper().encode()
    assert list_keywords(extension) == KEYWORDS
    assert [struct.unpack_from(">32sII", part) for part in parts] == [
        (guid, len(extension), index * len(parts[0][40:])) for index in range(2)
    ]
    attributes = [x.attrib for x in ElementTree.fromstring(image.info["xmp"])[0]]
    assert attributes[0]["{urn:tiff}Make"] == "M"
    assert guid.decode() in attributes[1].values()
    assert list_keywords(read_bytes(data).metadata.xmp) == KEYWORDS


def test_comments_and_vendor_segments_are_kept():
    segments = [(0xE1, b"FLIR\0 thermal samples"), (0xFE, b"first"), (0xFE, b"second \xff")]
    output = round_trip(encode_jpeg(segments=segments), ".jpg")
    assert [payload for _, payload in open_bytes(output).applist[1:]] == [x for _, x in segments]


def test_content_credentials_are_reported():
    with pytest.warns(CodecWarning, match="JUMBF"):
        assert b"manifest" not in round_trip(encode_jpeg(segments=[(0xEB, b"JPmanifest")]), ".jpg")


def test_a_large_profile_spans_several_segments():
    profile = imagecodecs.cms_profile("adobergb") + make_noise(150_000).tobytes()
    output = round_trip(encode_jpeg(icc_profile=profile), ".jpg")
    assert open_bytes(output).info["icc_profile"] == profile


@pytest.mark.parametrize(("unit", "density"), [(0, (2, 1)), (1, (300, 150)), (2, (118, 59))])
@pytest.mark.parametrize("strip", [False, True])
def test_jfif_density_is_kept(unit, density, strip):
    data = encode_jpeg()
    data = data[:13] + struct.pack(">BHH", unit, *density) + data[18:]
    info = open_bytes(round_trip(data, ".jpg", strip=strip)).info
    assert (info["jfif_unit"], info["jfif_density"]) == (unit, density)
