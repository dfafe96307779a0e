import errno
import os
import shutil
import stat
from pathlib import Path

import pytest

import rdcodec

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and links")


def test_a_bitstream_of_the_same_source_is_replaced(run_cli, write_image):
    write_image("a.png")
    run_cli("compress", "a.png", "any.suffix")
    run_cli("compress", "-", "any.suffix", "-q", 10, stdin=Path("a.png").read_bytes())
    assert Path("any.suffix").read_bytes() == rdcodec.compress("a.png", 10)


def test_error_for_a_sidecar_as_output_does_not_advise_force(run_failing_cli, write_image):
    write_image("IMG_1.jpg", "JPEG")
    Path("IMG_1.xmp").write_text("sidecar")
    message = run_failing_cli("compress", "IMG_1.jpg", "IMG_1.xmp")
    assert "--output-dir" in message
    assert "--force" not in message
    assert Path("IMG_1.xmp").read_text() == "sidecar"


def test_a_bitstream_of_another_source_needs_force(run_cli, run_failing_cli, write_image):
    write_image("pic.jpg", "JPEG")
    write_image("pic.png", offset=8)
    run_cli("compress", "pic.jpg")
    assert "different source" in run_failing_cli("compress", "pic.png")
    run_cli("compress", "pic.png", "--force")
    assert rdcodec.info("pic.rdc")["source"]["format"] == "PNG"


def test_a_batch_keeps_the_archive_of_another_year(run_cli, run_json_cli, write_image):
    write_image("2023/IMG_1.png")
    write_image("2024/IMG_1.png", offset=8)
    run_cli("compress", "2023", "--output-dir", "archive", "--lossless")
    expected = Path("archive/IMG_1.rdc").read_bytes()
    results = run_json_cli("compress", "2024", "--output-dir", "archive", "--lossless", status=1)
    assert "different source" in results["2024/IMG_1.png"]["reason"]
    assert Path("archive/IMG_1.rdc").read_bytes() == expected


def test_an_output_of_unknown_origin_needs_force(run_failing_cli):
    shutil.copy(Path(__file__).parents[1] / "golden" / "v1-photo.rdc", "photo.rdc")
    assert "does not record its source" in run_failing_cli("compress", "photo.png")
    Path("photo.rdc").write_text("notes")
    assert "--force" in run_failing_cli("compress", "photo.png")


@pytest.mark.parametrize("format_name", ["PNG", "JPEG"])
@pytest.mark.parametrize("options", [["-q", 10], ["--lossless", "--strip"]])
def test_a_lossless_bitstream_is_not_degraded(
    run_cli, run_failing_cli, write_image, format_name, options
):
    write_image("a", format_name, quality=95)
    run_cli("compress", "a", "-q", 10)
    run_cli("compress", "a", "--lossless")
    run_cli("compress", "a", "--lossless", "--effort", 2)
    assert "is lossless" in run_failing_cli("compress", "a", *options)
    run_cli("compress", "a", *options, "--force")


@pytest.mark.parametrize("output", ["b.jpg", "no_suffix", "new.PNG", "new.cr3"])
def test_a_bitstream_never_takes_an_images_path(run_failing_cli, write_image, output):
    write_image("b.jpg", "JPEG")
    write_image("no_suffix")
    for options in ([], ["--force"]):
        message = run_failing_cli("compress", "photo.png", output, *options)
        assert "--output-dir" in message
        assert "--force" not in message


def test_decompress_replaces_only_with_force(run_cli, run_failing_cli, bitstream):
    for name in ("a.rdc", "b.rdc"):
        Path(name).write_bytes(bitstream)
    assert "--force" in run_failing_cli("decompress", "a.rdc", "photo.png")
    run_cli("decompress", "a.rdc", "photo.png", "--force")
    message = run_failing_cli("decompress", "a.rdc", "b.rdc", "--format", "png", "--force")
    assert "--output-dir" in message


@posix_only
def test_the_input_is_never_replaced(run_failing_cli):
    Path("link.rdc").symlink_to("photo.png")
    for output in ("photo.png", "link.rdc"):
        assert "replace the input" in run_failing_cli("compress", "photo.png", output, "--force")


@posix_only
def test_outputs_keep_the_time_and_get_no_wider_permissions(run_cli, write_image):
    source, modification_time = write_image("in/private/a.png"), 1_000_000_000_123_456_789
    source.chmod(0o700)
    source.parent.chmod(0o700)
    os.utime(source, ns=(modification_time, modification_time))
    Path("a.png").touch(0o666)
    run_cli("compress", source, "a.rdc")
    run_cli("decompress", "a.rdc", "--force")
    run_cli("compress", "in", "--output-dir", "out")
    for name in ("a.rdc", "a.png", "out/private/a.rdc"):
        status = Path(name).stat()
        assert (status.st_mtime_ns, stat.S_IMODE(status.st_mode)) == (modification_time, 0o600)
    assert stat.S_IMODE(Path("out/private").stat().st_mode) == 0o700


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
def test_a_failed_write_keeps_the_existing_file(run_cli, list_files, monkeypatch, failure):
    def raise_failure(_):
        raise failure

    run_cli("compress", "photo.png")
    expected = Path("photo.rdc").read_bytes()
    monkeypatch.setattr(os, "fsync", raise_failure)
    run_cli("compress", "photo.png", "-q", 9, status=1)
    assert Path("photo.rdc").read_bytes() == expected
    assert list_files(".") == {"photo.png", "photo.rdc"}
