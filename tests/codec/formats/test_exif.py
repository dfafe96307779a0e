"""EXIF blocks stay valid when they are edited or move between formats."""

import io
import struct

import numpy as np
import pytest
from PIL import Image

from image_files import (
    EXIF_IFD,
    MAKER_NOTE,
    ORIENTATION,
    PIXELS,
    encode_jpeg,
    encode_png,
    open_bytes,
    round_trip,
)
from samples import compute_psnr, encode_with_pillow

LENS = b"Lens 50 mm f/1.8"
THUMBNAIL = encode_with_pillow(PIXELS, "JPEG", quality=95)


def pack_directory(entries, next_offset=0):
    fields = b"".join(struct.pack("<HHII", *entry) for entry in entries)
    return struct.pack("<H", len(entries)) + fields + struct.pack("<I", next_offset)


def build_maker_note(base, signature=b""):
    """Return a note with one value, whose offset is relative to `base` bytes before the note."""
    return signature + pack_directory([(0x95, 2, len(LENS), base + len(signature) + 18)]) + LENS


def build_camera_exif(orientation):
    """Return EXIF with dimensions, a MakerNote at offset 300 and a thumbnail at offset 400."""
    note = build_maker_note(300)
    parts = {
        8: pack_directory([(ORIENTATION, 3, 1, orientation), (EXIF_IFD, 4, 1, 100)], 200),
        100: pack_directory(
            [(MAKER_NOTE, 7, len(note), 300), (0xA002, 3, 1, 40), (0xA003, 4, 1, 24)]
        ),
        200: pack_directory([(259, 3, 1, 6), (513, 4, 1, 400), (514, 4, 1, len(THUMBNAIL))]),
        300: note,
        400: THUMBNAIL,
    }
    data = b"II*\0\x08\0\0\0"
    for offset, part in parts.items():
        data = data.ljust(offset, b"\0") + part
    return b"Exif\0\0" + data


def get_exif_block(data):
    image = open_bytes(data)
    return data if image.format == "TIFF" else image.info["exif"].removeprefix(b"Exif\0\0")


def read_lens(data, signature=b""):
    """Follow the MakerNote's offset from the start of the TIFF structure in the file `data`."""
    note = open_bytes(data).getexif().get_ifd(EXIF_IFD)[MAKER_NOTE]
    (offset,) = struct.unpack_from("<I", note, len(signature) + 10)
    return get_exif_block(data)[offset : offset + len(LENS)]


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif", ".avif"])
@pytest.mark.parametrize("orientation", [1, 6])
def test_maker_note_offsets_stay_valid(orientation, suffix):
    output = round_trip(encode_jpeg(exif=build_camera_exif(orientation)), suffix)
    assert read_lens(output) == LENS
    assert read_lens(round_trip(output, ".jpg")) == LENS


@pytest.mark.parametrize("signature", [b"", b"SONY DSC \0\0\0"])
@pytest.mark.parametrize("is_absolute", [True, False])
def test_a_maker_note_far_into_a_tiff_is_relocated(signature, is_absolute):
    offset, note_base = 200_000, 200_000 * is_absolute
    note = build_maker_note(note_base, signature)
    data = encode_with_pillow(PIXELS, "TIFF", tiffinfo={EXIF_IFD: {MAKER_NOTE: note}})
    entry = data.index(struct.pack("<H", MAKER_NOTE))
    data = data[: entry + 8] + struct.pack("<I", offset) + data[entry + 12 :]
    output = round_trip(data.ljust(offset, b"\0") + note, ".jpg")
    assert len(get_exif_block(output)) < 200
    if is_absolute:
        assert read_lens(output, signature) == LENS
    else:
        assert open_bytes(output).getexif().get_ifd(EXIF_IFD)[MAKER_NOTE] == note


def test_the_thumbnail_and_dimensions_follow_the_rotation():
    output = round_trip(encode_jpeg(exif=build_camera_exif(6)), ".jpg")
    tags = open_bytes(output).getexif()
    assert [tags.get_ifd(EXIF_IFD)[tag] for tag in (0xA002, 0xA003)] == [24, 40]
    offset, length = (tags.get_ifd(-1)[tag] for tag in (513, 514))
    thumbnail = Image.open(io.BytesIO(get_exif_block(output)[offset : offset + length]))
    assert compute_psnr(thumbnail, np.rot90(PIXELS, -1)) > 30


def test_a_crop_removes_the_thumbnail():
    output = round_trip(encode_jpeg(exif=build_camera_exif(1)), ".png", crop=(1, 2, 9, 7))
    tags = open_bytes(output).getexif()
    assert [tags.get_ifd(EXIF_IFD)[tag] for tag in (0xA002, 0xA003)] == [9, 7]
    assert THUMBNAIL[-100:] not in output
    assert not tags.get_ifd(-1)
    assert read_lens(output) == LENS


@pytest.mark.parametrize("block", [build_camera_exif(1)[6:], b"not a TIFF structure"])
def test_unchanged_exif_is_verbatim(block):
    assert get_exif_block(round_trip(encode_png(eXIf=block), ".jpg")) == block
