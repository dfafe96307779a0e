import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import rdcodec

from samples import compute_psnr


@pytest.fixture
def archive(run_cli, write_image):
    write_image("photos/a.png")
    write_image("photos/a.jpg", "JPEG", offset=8, quality=95)
    write_image("photos/sub/b.png", offset=16)
    Path("photos/sub/b.xmp").write_text("sidecar")
    run_cli("compress", "photos", "--output-dir", "archive", "--copy-others", "--threads", 1)


def get_failures(results):
    return {name: x["reason"] for name, x in results.items() if x["status"] == "failed"}


def test_each_invalid_file_is_named(run_cli, archive, list_files):
    assert run_cli("verify", "archive", "--threads", 2).stderr == "3 verified\n"
    data = Path("archive/sub/b.rdc").read_bytes()
    Path("archive/sub/b.rdc").write_bytes(data[:-9])
    Path("archive/empty.rdc").touch()
    expected_files = list_files(".")
    report = run_cli("verify", "archive", "missing.rdc", "--threads", 1, status=1).stderr
    *errors, totals = report.splitlines()
    assert {Path(line.split(":")[0]).name for line in errors} == {
        "b.rdc",
        "empty.rdc",
        "missing.rdc",
    }
    assert totals == "2 verified, 3 failed"
    assert list_files(".") == expected_files


def test_a_directory_without_bitstreams_fails(run_failing_cli):
    assert "no bitstreams" in run_failing_cli("verify", ".")


def test_against_reports_the_lowest_psnr(run_cli, archive):
    pairs = {"a.png": "a.png.rdc", "a.jpg": "a.jpg.rdc", "sub/b.png": "sub/b.rdc"}
    psnr, name = min(
        (compute_psnr(np.asarray(Image.open(f"photos/{a}")), rdcodec.decompress(f"archive/{b}")), b)
        for a, b in pairs.items()
    )
    report = run_cli("verify", "archive", "--against", "photos", "--threads", 1).stderr
    assert report == f"4 verified; lowest PSNR {psnr:.2f} dB ({Path('archive', name)})\n"


def test_against_reports_every_difference(run_json_cli, archive, write_image):
    write_image("photos/a.png", offset=1)
    Path("photos/a.jpg").unlink()
    write_image("photos/new.png")
    Path("photos/new.CR3").write_text("raw")
    Path("photos/notes.txt").write_text("text")
    Path("photos/sub/b.xmp").write_text("changed")
    results = run_json_cli("verify", "archive", "--against", "photos", status=1)
    assert get_failures(results) == {
        "archive/a.png.rdc": f"its source {Path('photos/a.png')} has changed",
        "archive/a.jpg.rdc": "its source file is missing",
        "archive/sub/b.xmp": f"it differs from {Path('photos/sub/b.xmp')}",
        "photos/new.png": "it is missing from the archive",
        "photos/new.CR3": "it is missing from the archive",
    }
    assert results["photos/notes.txt"]["status"] == "ignored"


def test_an_archive_in_place_is_not_its_own_copy(run_cli, run_json_cli, write_image):
    run_cli("compress", write_image("photos/a.png"))
    write_image("photos/b.png")
    results = run_json_cli("verify", "photos", "--against", "photos", status=1)
    assert get_failures(results).keys() == {"photos/b.png"}


def test_a_lossless_version_1_file_is_compared_by_pixels(run_json_cli, working_directory):
    Path("photos").mkdir()
    golden = Path(__file__).parents[1] / "golden" / "v1-lossless.rdc"
    source = shutil.copy(golden.with_suffix(".png"), "photos")
    run_json_cli("verify", golden, "--against", "photos")
    Image.open(source).rotate(180).save(source)
    (result,) = run_json_cli("verify", golden, "--against", "photos", status=1).values()
    assert "differs from its source" in result["reason"]
