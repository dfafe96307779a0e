import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import rdcodec

from samples import compute_psnr, encode_with_pillow


def test_default_names_and_reports(run_cli, photo):
    report = run_cli("compress", "photo.png", "--metrics")
    data, source_bytes = Path("photo.rdc").read_bytes(), Path("photo.png").stat().st_size
    assert data == rdcodec.compress("photo.png")
    psnr = compute_psnr(photo, rdcodec.decompress(data))
    assert f"photo.rdc: {len(data)} bytes" in report.stderr
    assert f"PSNR {psnr:.2f} dB" in report.stderr
    assert (
        f"source {source_bytes} bytes, saving {1 - len(data) / source_bytes:.1%}" in report.stderr
    )
    assert not report.stdout
    scores = json.loads(run_cli("compare", "photo.png", "photo.rdc", "--json").stdout)
    assert scores.keys() == {"psnr", "ssim", "ms_ssim", "bpp"}
    assert (scores["psnr"], scores["bpp"]) == pytest.approx((psnr, 8 * len(data) / 192 / 256))
    Path("photo.png").unlink()
    run_cli("decompress", "photo.rdc")
    assert np.array_equal(Image.open("photo.png"), rdcodec.decompress(data))


def test_equal_images_give_valid_json(run_cli):
    scores = json.loads(run_cli("compare", "photo.png", "photo.png", "--json").stdout)
    assert scores == {"psnr": None, "ssim": 1, "ms_ssim": 1, "bpp": None}


def test_json_and_quiet(run_cli, write_image):
    source_bytes = write_image("a.png").stat().st_size
    result = run_cli(
        "compress", "a.png", "-o", "b.rdc", "--lossless", "--metrics", "--json", "--quiet"
    )
    output_bytes = Path("b.rdc").stat().st_size
    assert not result.stderr
    assert json.loads(result.stdout) == {
        "source": "a.png",
        "output": "b.rdc",
        "status": "written",
        "source_bytes": source_bytes,
        "output_bytes": output_bytes,
        "saving": pytest.approx(1 - output_bytes / source_bytes),
        "width": 96,
        "height": 64,
        "bpp": pytest.approx(8 * output_bytes / 96 / 64),
        "lossless": True,
        "reversible_jpeg": False,
        "psnr": None,
        "ssim": 1,
        "ms_ssim": None,
        "reason": None,
        "warnings": [],
    }
    result = run_cli("decompress", "b.rdc", "-o", "b.gif", "--json", "--quiet")
    assert not result.stderr
    assert "256" in json.loads(result.stdout)["warnings"][0]
    result = run_cli("decompress", "a.png", "-o", "c.png", "--json", "--quiet", status=1)
    fields = json.loads(result.stdout)
    assert (fields["status"], fields["output"]) == ("failed", None)
    assert result.stderr == f"rdcodec: a.png: {fields['reason']}\n"


def test_a_larger_output_is_reported_or_skipped(run_cli, write_image):
    write_image("a.webp", "WEBP", quality=10)
    report = run_cli("compress", "a.webp", "--lossless", "--skip-if-larger").stderr
    assert "a.webp: skipped" in report
    assert not Path("a.rdc").exists()
    assert "larger than the source" in run_cli("compress", "a.webp", "--lossless").stderr
    run_cli("compress", "photo.png", "--skip-if-larger")
    assert Path("photo.rdc").exists()


@pytest.mark.parametrize(
    ("name", "format_name"),
    [
        ("a.PNG", "PNG"),
        ("a.Jpeg", "JPEG"),
        ("a.tiff", "TIFF"),
        ("a.webp", "WEBP"),
        ("a.avif", "AVIF"),
        ("a.bmp", "BMP"),
        ("a.gif", "GIF"),
        ("a.ppm", "PPM"),
        ("misnamed.jpg", "PNG"),
    ],
)
def test_original_restores_the_format_and_suffix(run_cli, write_image, name, format_name):
    source = write_image(name, format_name)
    run_cli("compress", source, "--lossless")
    source.unlink()
    report = run_cli("decompress", source.with_suffix(".rdc"), "--format", "original").stderr
    assert ("output is lossy" in report) == (format_name == "AVIF")
    assert name in {path.name for path in Path().iterdir()}
    assert Image.open(name).format == format_name


def test_original_without_a_source_record_is_png(run_cli, bitstream):
    Path("a.rdc").write_bytes(bitstream)
    assert "does not record" in run_cli("decompress", "a.rdc", "--format", "original").stderr
    assert Image.open("a.png").format == "PNG"


def test_format_and_quality_apply_to_a_pipe(run_cli, bitstream):
    def decompress(*options):
        return run_cli("decompress", "-", "--format", "JPG", *options, stdin=bitstream).stdout_bytes

    for quality in (30, 95):
        Path("a.jpg").write_bytes(decompress(*["--quality", quality] * (quality != 95)))
        Path("b.jpg").write_bytes(
            encode_with_pillow(Image.new("RGB", (8, 8)), "JPEG", quality=quality)
        )
        assert Image.open("a.jpg").quantization == Image.open("b.jpg").quantization
    assert "no effect on PNG" in run_cli("decompress", "-", "-q", 30, stdin=bitstream).stderr


def test_a_reversible_jpeg_is_restored_unless_an_option_changes_it(run_cli, write_image):
    original = write_image("a.jpg", "JPEG", quality=90).read_bytes()
    assert "reversible JPEG" in run_cli("compress", "a.jpg", "--lossless").stderr

    def decompress(*options):
        return run_cli("decompress", "a.rdc", "-", *options).stdout_bytes

    assert decompress("--format", "jpg") == original
    assert decompress("--format", "original", "--quality", 20) == original
    assert len(decompress("--format", "jpg", "--quality", 20)) < len(original)
    run_cli("decompress", "a.rdc", "half.jpg", "--downscale", 2)
    assert Image.open("half.jpg").size == (48, 32)


def test_crop_downscale_and_thumbnail(run_cli, bitstream):
    Path("a.rdc").write_bytes(bitstream)
    run_cli("decompress", "a.rdc", "crop.png", "--crop", "10,20,33,44")
    expected = rdcodec.decompress_array(bitstream)[20:64, 10:43].astype(int)
    assert np.abs(np.asarray(Image.open("crop.png")) - expected).max() <= 1
    run_cli("decompress", "a.rdc", "small.png", "--crop", "10,20,33,44", "--downscale", 8)
    assert Image.open("small.png").size == (5, 6)
    run_cli("decompress", "a.rdc", "thumbnail", "--thumbnail", 100)
    assert Image.open("thumbnail").size == (100, 75)
