"""Gain maps, depth maps and video, checked with libultrahdr, libheif, Pillow and ElementTree."""

import io
import warnings
from xml.etree import ElementTree

import imagecodecs
import numpy as np
import pillow_heif
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps
from PIL.ExifTags import GPS, IFD
from PIL.JpegImagePlugin import JpegImageFile

import rdcodec
import rdcodec.pillow
from rdcodec import CodecWarning, UnsupportedInputError
from rdcodec.formats.attachments.declarations import remove_declarations
from rdcodec.formats.reading import read_file
from rdcodec.formats.writing import encode_image, get_output_format
from rdcodec.options import DecoderOptions
from rdcodec.pipeline import decode_image

from fuzz_targets import TARGETS, make_seeds
from phone_files import (
    AUTHOR,
    GAIN_MAP_FIELDS,
    ISO_METADATA,
    NAMESPACES,
    SECRET,
    VIDEO,
    append_with_mpf,
    make_box,
    make_gain_map,
    make_gain_map_heif,
    make_heif,
    make_image_item,
    make_motion_photo,
    make_ramp,
    make_samsung_trailer,
    make_size_box,
    make_ultra_hdr,
    make_xmp,
    make_xmp_item,
    save_pixels,
)
from samples import encode_with_pillow, make_noise

APPLE_GAIN_MAP = "urn:com:apple:photo:2020:aux:hdrgainmap"
SAMSUNG_BLOCKS = {
    b"Image_UTC_Data": b"1600000000000",
    b"DualShot_DepthMap_1": bytes(range(64)),
    b"MotionPhoto_Data": VIDEO,
}


@pytest.fixture(scope="module")
def pixels(photo):
    return np.ascontiguousarray(photo[:128, :192])


def compress_lossy(data, **options):
    bitstream = rdcodec.compress(data, step=300, **options)
    assert not rdcodec.info(bitstream)["reversible_jpeg"]
    return bitstream


def restore_file(bitstream, suffix, **options):
    return encode_image(
        decode_image(bitstream, DecoderOptions(**options)), get_output_format(suffix)
    )


def list_names(data):
    return list(rdcodec.read_attachments(rdcodec.compress(data, lossless=True)))


def read_second_image(jpeg):
    """Pillow parses the MPF segment, but does not seek in an Ultra HDR file."""
    entry = JpegImageFile(io.BytesIO(jpeg))._getmp()[0xB002][1]
    content = jpeg[jpeg.index(b"MPF\0") + 4 + entry["DataOffset"] :][: entry["Size"]]
    return np.asarray(Image.open(io.BytesIO(content)).convert("L"), float)


def read_directory(xmp):
    """Return the length of each appended file by its semantic."""
    items = ElementTree.fromstring(xmp).findall(".//Container:Item", NAMESPACES)
    prefix = "{" + NAMESPACES["Item"] + "}"
    return {item.get(prefix + "Semantic"): int(item.get(prefix + "Length", 0)) for item in items}


def measure_gains(jpeg):
    """Return the log2 ratio of libultrahdr's HDR rendition to the linear SDR image."""
    hdr = imagecodecs.ultrahdr_decode(jpeg)[..., 1].astype(float)
    signal = np.asarray(Image.open(io.BytesIO(jpeg)))[..., 1] / 255
    linear = np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)
    return np.log2((hdr + 1 / 64) / (linear + 1 / 64))


def assert_ultra_hdr(jpeg, expected_map):
    assert np.abs(read_second_image(jpeg) - expected_map).max() < 6
    size = Image.open(io.BytesIO(jpeg)).size
    expected_gains = np.asarray(Image.fromarray(expected_map).resize(size)) / 255 * 2
    assert np.abs(measure_gains(jpeg) - expected_gains).mean() < 0.05


@pytest.mark.parametrize("is_iso", [False, True])
@pytest.mark.parametrize("orientation", [1, 2, 6, 7])
def test_jpeg_output_is_ultra_hdr_again(pixels, is_iso, orientation):
    bitstream = compress_lossy(make_ultra_hdr(pixels, orientation, is_iso))
    gain_map = make_gain_map(pixels, is_iso)
    assert rdcodec.read_attachments(bitstream) == {"gain_map.jpg": gain_map}
    assert rdcodec.info(bitstream)["attachments"] == [
        {
            "name": "gain_map.jpg",
            "kind": "gain_map",
            "media_type": "image/jpeg",
            "bytes": len(gain_map),
        }
    ]
    ramp = Image.fromarray(make_ramp(64, 96))
    ramp.getexif()[274] = orientation
    output = restore_file(bitstream, ".jpg")
    assert_ultra_hdr(output, np.asarray(ImageOps.exif_transpose(ramp)))
    assert output.endswith(gain_map) == (orientation == 1)


@pytest.mark.parametrize("orientation", [1, 6])
def test_jpeg_output_is_a_motion_photo_again(pixels, orientation):
    output = restore_file(compress_lossy(make_motion_photo(pixels, orientation)), ".jpg")
    xmp = Image.open(io.BytesIO(output)).info["xmp"]
    lengths = read_directory(xmp)
    assert list(lengths) == ["Primary", "GainMap", "MotionPhoto"]
    assert output[-lengths["MotionPhoto"] :] == VIDEO
    assert Image.open(io.BytesIO(output[-sum(lengths.values()) :])).mode == "L"
    (description,) = ElementTree.fromstring(xmp).findall(".//rdf:Description", NAMESPACES)
    values = {name.partition("}")[2]: value for name, value in description.items()}
    assert values["MotionPhoto"] == "1"
    assert values["MotionPhotoPresentationTimestampUs"] == "750"
    assert values["rights"] == SECRET.decode()


def test_a_micro_video_keeps_a_valid_offset_and_the_vendor_data_before_it(pixels):
    xmp = make_xmp(f'GCamera:MicroVideo="1" GCamera:MicroVideoOffset="{len(VIDEO)}"')
    bitstream = compress_lossy(save_pixels(pixels, xmp=xmp) + b"vendor data" + VIDEO)
    assert rdcodec.read_attachments(bitstream) == {
        "trailer.bin": b"vendor data",
        "video.mp4": VIDEO,
    }
    output = restore_file(bitstream, ".jpg")
    assert output.endswith(b"\xff\xd9vendor data" + VIDEO)
    assert f'MicroVideoOffset="{len(VIDEO)}"'.encode() in output


def test_vendor_data_after_a_video_stays_at_the_end(pixels):
    output = restore_file(compress_lossy(save_pixels(pixels) + VIDEO + b"LIVE_228"), ".jpg")
    length = read_directory(Image.open(io.BytesIO(output)).info["xmp"])["MotionPhoto"]
    assert output[-length:] == VIDEO + b"LIVE_228"


def test_a_samsung_trailer_is_restored_byte_for_byte(pixels):
    trailer = make_samsung_trailer(SAMSUNG_BLOCKS)
    bitstream = compress_lossy(make_ultra_hdr(pixels) + trailer)
    attachments = rdcodec.read_attachments(bitstream)
    assert list(attachments) == ["gain_map.jpg", "depth_map.bin", "video.mp4", "trailer.bin"]
    assert attachments["video.mp4"] == VIDEO
    output = restore_file(bitstream, ".jpg")
    assert output.endswith(make_gain_map(pixels) + trailer)
    lengths = read_directory(Image.open(io.BytesIO(output)).info["xmp"])
    assert output[-lengths["MotionPhoto"] :].startswith(VIDEO)


def test_appended_images_are_classified_and_previews_are_dropped(pixels):
    primary, ramp = save_pixels(pixels), make_ramp(16, 24)
    urns = (APPLE_GAIN_MAP, "depth", "urn:com:apple:photo:2019:aux:semanticskinmatte")
    images = [save_pixels(ramp, xmp=make_xmp(f'apdi:AuxiliaryImageType="{urn}"')) for urn in urns]
    expected = ["gain_map.jpg", "depth_map.jpg", "auxiliary_image.jpg"]
    assert list_names(append_with_mpf(primary, images)) == expected
    assert list_names(b"".join([primary, *images])) == expected
    assert list_names(append_with_mpf(primary, [save_pixels(ramp)], 0x010001) + bytes(99)) == []
    depth = save_pixels(ramp, "PNG")
    xmp = make_xmp("", [("Depth", "image/png", len(depth))])
    assert list_names(save_pixels(pixels, xmp=xmp) + depth) == ["depth_map.png"]


def test_any_number_of_appended_images_is_kept(pixels):
    appended = save_pixels(make_ramp(8, 8)) * 100
    bitstream = rdcodec.compress(save_pixels(pixels) + appended, lossless=True)
    assert b"".join(rdcodec.read_attachments(bitstream).values()) == appended


@pytest.mark.parametrize("is_reversible", [False, True])
def test_strip_keeps_only_the_gain_map(pixels, is_reversible):
    source = make_motion_photo(pixels) + make_samsung_trailer({b"Place": SECRET})
    if is_reversible:
        bitstream = rdcodec.compress(source, lossless=True, strip=True)
        output = rdcodec.decompress_jpeg(bitstream)
    else:
        bitstream = compress_lossy(source, strip=True)
        output = restore_file(bitstream, ".jpg")
    assert [item["name"] for item in rdcodec.info(bitstream)["attachments"]] == ["gain_map.jpg"]
    assert not any(text in output + bitstream for text in (SECRET, VIDEO, b"MotionPhoto"))
    assert_ultra_hdr(output, make_ramp(64, 96))


@pytest.mark.parametrize("action", ["delete_gps", "clear_info", "save"])
def test_gain_map_of_a_pillow_image_keeps_no_removed_metadata(pixels, action, tmp_path):
    tags = Image.Exif()
    tags[IFD.GPSInfo] = {GPS.GPSAreaInformation: SECRET}
    gain_map = save_pixels(make_ramp(64, 96), xmp=make_xmp(GAIN_MAP_FIELDS), exif=tags)
    xmp = make_xmp('hdrgm:Version="1.0"', [("GainMap", "image/jpeg", len(gain_map))])
    source = append_with_mpf(save_pixels(pixels, exif=tags, xmp=xmp), [gain_map])
    (tmp_path / "source.jpg").write_bytes(source)
    image = Image.open(tmp_path / "source.jpg")
    if action == "delete_gps":
        del image.getexif()[IFD.GPSInfo]
    elif action == "clear_info":
        image.info.clear()
    bitstream = encode_with_pillow(image, "RDC") if action == "save" else rdcodec.compress(image)
    image.close()
    output = restore_file(bitstream, ".jpg")
    assert SECRET not in output
    assert_ultra_hdr(output, make_ramp(64, 96))


def test_crop_and_downscale_keep_the_matching_part_of_the_gain_map(pixels):
    bitstream = compress_lossy(make_motion_photo(pixels))
    output = restore_file(bitstream, ".jpg", crop=(64, 32, 96, 64), downscale=2)
    assert_ultra_hdr(output, make_ramp(64, 96)[16:48, 32:80])
    assert b"MotionPhoto" not in output


@pytest.mark.parametrize("suffix", [".png", ".webp", ".tif"])
def test_other_formats_name_what_they_lose_and_declare_nothing(pixels, suffix):
    bitstream = compress_lossy(make_motion_photo(pixels))
    with pytest.warns(CodecWarning, match="without the image's gain map, video"):
        output = restore_file(bitstream, suffix)
    for image in (Image.open(io.BytesIO(output)), rdcodec.decompress(bitstream)):
        assert image.info["xmp"] == make_xmp(AUTHOR).replace(b"></rdf:Description>", b"/>")


def test_declarations_are_identified_by_namespace():
    xmp = make_xmp(f'{AUTHOR} GCamera:BurstID="7"')
    assert remove_declarations(xmp) is xmp
    element = f'<g:MicroVideo xmlns:g="{NAMESPACES["GCamera"]}">1</g:MicroVideo></rdf:Description>'
    cleaned = remove_declarations(xmp.replace(b"</rdf:Description>", element.encode()))
    assert b"MicroVideo" not in cleaned
    assert b'GCamera:BurstID="7"' in cleaned


@pytest.mark.parametrize(("codec", "suffix"), [("av01", ".avif"), ("hvc1", ".heic")])
@pytest.mark.parametrize("angle", [0, 1])
def test_heif_attachments_are_files_and_are_embedded_again(pixels, codec, suffix, angle):
    rotation = [make_box(b"irot", bytes([angle]))] if angle else []
    bitstream = compress_lossy(make_gain_map_heif(pixels, codec, *rotation, video=VIDEO))
    ramp = np.rot90(make_ramp(64, 96), angle)
    jpeg = restore_file(bitstream, ".jpg")
    assert_ultra_hdr(jpeg, ramp)
    assert list_names(jpeg) == ["gain_map.jpg", "depth_map.jpg", "video.mp4"]
    output = restore_file(bitstream, suffix)
    assert output.endswith(make_box(b"mpvd", VIDEO))
    for data in (bitstream, rdcodec.compress(output, lossless=True)):
        attachments = rdcodec.read_attachments(data)
        assert attachments.pop("video.mp4") == VIDEO
        expected = {f"gain_map{suffix}": ramp, f"depth_map{suffix}": ~ramp}
        assert attachments.keys() == expected.keys()
        for name, content in attachments.items():
            image = (
                Image.open(io.BytesIO(content))
                if codec == "av01"
                else pillow_heif.open_heif(content).to_pillow()
            )
            samples = np.asarray(ImageOps.exif_transpose(image).convert("L"), float)
            assert np.abs(samples - expected[name]).max() < 6


def test_apples_gain_map_is_auxiliary_in_heic_and_jpeg_output(pixels):
    auxiliary_type = make_box(b"auxC", bytes(4), APPLE_GAIN_MAP.encode(), b"\0")
    gain_map = make_image_item(make_ramp(64, 96), "hvc1", auxiliary_type)
    items = [make_image_item(pixels, "hvc1"), gain_map | {"references": {b"auxl": [1]}}]
    xmp = make_xmp(f'apdi:StoredFormat="1278226488" {AUTHOR}')
    bitstream = compress_lossy(make_heif([*items, make_xmp_item(xmp, 2)]), strip=True)
    assert SECRET not in bitstream
    assert list(pillow_heif.open_heif(restore_file(bitstream, ".heic")).info["aux"]) == [
        APPLE_GAIN_MAP
    ]
    jpeg = restore_file(bitstream, ".jpg")
    assert list_names(jpeg) == ["gain_map.jpg"]
    assert b'StoredFormat="1278226488"' in jpeg
    assert b"hdrgm" not in jpeg


@pytest.mark.parametrize("layout", ["appended", "in the trailer", "before the trailer"])
def test_video_is_found_in_each_heic_layout(pixels, layout):
    content = VIDEO if layout == "in the trailer" else b"mpv2" + bytes(8)
    trailer_box = make_box(b"sefd", make_samsung_trailer({b"MotionPhoto_Data": content}))
    tails = {"appended": VIDEO, "in the trailer": trailer_box}
    tail = tails.get(layout, make_box(b"mpvd", VIDEO, trailer_box))
    bitstream = compress_lossy(make_heif([make_image_item(pixels, "hvc1")]) + tail)
    attachments = rdcodec.read_attachments(bitstream)
    assert attachments["video.mp4"] == VIDEO
    assert len(attachments) == (1 if layout == "appended" else 2)
    for suffix in (".heic", ".jpg"):
        output = rdcodec.compress(restore_file(bitstream, suffix), lossless=True)
        assert rdcodec.read_attachments(output)["video.mp4"] == VIDEO


def test_a_visible_gain_map_is_not_a_second_image(pixels):
    primary, gain_map = (make_image_item(x, "hvc1") for x in (pixels, make_ramp(64, 96)))
    items = [primary, gain_map | {"is_hidden": False}]
    with pytest.raises(UnsupportedInputError, match="2 images"):
        list_names(make_heif(items))
    tone_map = {"type": b"tmap", "data": b"\0" + ISO_METADATA, "references": {b"dimg": [1, 2]}}
    assert list_names(make_heif([*items, tone_map])) == ["gain_map.heic"]


def test_alpha_is_not_an_attachment(pixels):
    data = save_pixels(np.dstack([pixels, pixels[..., 0]]), "AVIF", speed=10)
    image = read_file(io.BytesIO(data), 10**6)
    assert (image.mode, image.metadata.attachments) == ("RGBA", ())


def test_attachments_count_toward_a_target_size(pixels):
    bitstream = rdcodec.compress(make_motion_photo(pixels), target_size=5000)
    assert 4750 <= len(bitstream) <= 5000
    assert len(rdcodec.read_attachments(bitstream)) == 2


@pytest.mark.parametrize("codec", ["jpeg", "av01", "hvc1"])
def test_a_gain_map_is_reduced_to_a_quarter_of_a_target_size(pixels, codec):
    ramp = make_ramp(128, 192)
    noisy = ramp + make_noise(ramp.shape) // 52  # The ramp ends at 250.
    if codec == "jpeg":
        gain_map = save_pixels(noisy, quality=100, xmp=make_xmp(GAIN_MAP_FIELDS))
        source = append_with_mpf(save_pixels(pixels), [gain_map])
    else:
        tone_map = {"type": b"tmap", "data": b"\0" + ISO_METADATA, "references": {b"dimg": [1, 2]}}
        tone_map["properties"] = [make_size_box(128, 192)]
        source = make_heif(
            [make_image_item(pixels, codec), make_image_item(noisy, codec), tone_map]
        )
    bitstream = rdcodec.compress(source, target_size=5000)
    assert len(bitstream) <= 5000
    assert rdcodec.info(bitstream)["attachments"][0]["bytes"] <= 1250
    gains = measure_gains(restore_file(bitstream, ".jpg"))
    assert np.abs(gains - noisy / 255 * 2).mean() < 0.05


def test_a_file_truncated_in_its_attachments_gives_its_image_with_a_warning(pixels):
    bitstream = rdcodec.compress(make_gain_map_heif(pixels, "av01", video=VIDEO), lossless=True)
    with pytest.warns(CodecWarning, match="attachments are missing"):
        decoded = rdcodec.decompress_array(bitstream[:-9], partial=True)
    assert np.array_equal(decoded, rdcodec.decompress_array(bitstream))
    assert len(rdcodec.read_attachments(bitstream[:-9], partial=True)) == 2


@pytest.mark.parametrize("name", ["jpeg", "heif", "jxl"])
@settings(max_examples=200)
@given(data=st.data())
def test_mutated_files_parse_or_raise_a_codec_error(name, data):
    content = bytearray(data.draw(st.sampled_from(make_seeds(name))))
    for _ in range(data.draw(st.integers(1, 4))):
        start = data.draw(st.integers(0, len(content)))
        content[start : start + data.draw(st.integers(0, 2))] = data.draw(st.binary(max_size=2))
    with warnings.catch_warnings(action="ignore"):
        TARGETS[name](bytes(content))
