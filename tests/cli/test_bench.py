import csv
import json
import shutil
from pathlib import Path

import pytest
from PIL import Image

import rdcodec
from rdcodec.benchmarks import config
from rdcodec.benchmarks.codecs import BASELINES
from rdcodec.benchmarks.metrics.registry import METRICS
from rdcodec.benchmarks.published import read_curves
from rdcodec.inference.model_registry import get_model_path

TWO_QUALITIES = ("-q", 10, "-q", 40)


@pytest.fixture(autouse=True)
def image_directory(working_directory, photo):
    Path("set").mkdir()
    Image.fromarray(photo).save("set/=<script>x.png")


def read_rows(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def test_the_option_choices_match_the_registries():
    assert list(config.BASELINE_NAMES) == list(BASELINES)
    assert [name.replace("-", "_") for name in config.METRIC_NAMES] == list(METRICS)


def test_bench_writes_the_documented_files(run_cli, run_failing_cli, photo):
    header = "codec,optimised_for,bpp,psnr_rgb,ms_ssim_rgb\n"
    Path("set_published.csv").write_text(f"{header}VTM,classical,0.1,27,\nVTM,classical,2,41,\n")
    table = run_cli("bench", "set", "--output-dir", "out", *TWO_QUALITIES).stdout
    for name in ("rdcodec psnr", "JPEG XL", "WebP", "tune=iq", "tune=psnr", "VTM (published)"):
        assert name in table
    headers = [",".join(read_rows(f"out/{x}.csv")[0]) for x in ("pictures", "curves", "summary")]
    assert headers == [
        "picture,codec,setting,bytes,bpp,psnr,ms_ssim,encode_ms,decode_ms",
        "codec,bpp,psnr,ms_ssim",
        "codec,psnr_bd_rate,psnr_low,psnr_high,ms_ssim_bd_rate,ms_ssim_low,ms_ssim_high,"
        "encode_ms,decode_ms,anchor",
    ]
    rows = {(row["codec"], row["setting"]): row for row in read_rows("out/pictures.csv")}
    row = rows["rdcodec ssim", "40"]
    assert int(row["bytes"]) == len(rdcodec.compress(photo, 40, tune="ssim"))
    assert row["picture"].startswith("'=")
    compressai_path = Path("out/compressai/rdcodec-ssim.json")
    results = json.loads(compressai_path.read_text())["results"]
    assert results["psnr-rgb"][1] == pytest.approx(float(row["psnr"]))
    assert [point.bpp for point in read_curves(compressai_path)[0].points] == results["bpp"]
    page = Path("out/index.html").read_text()
    assert page.count("<figure>") == 5
    assert "<script>x" not in page
    assert "&lt;script&gt;x" in page
    assert all(Image.open(f"out/{name}.png").width > 1000 for name in ("curves", "crop"))
    Path("out/index.html").write_text("another program's page")
    assert "already exists" in run_failing_cli("bench", "set", "--output-dir", "out")


def test_bench_compares_models_with_each_other_and_with_an_earlier_run(run_cli):
    for name in ("a.rdm", "$b_$.rdm"):
        shutil.copy(get_model_path("psnr"), name)
    options = [*TWO_QUALITIES, "--codec", "jpeg=10,60", "--metric", "ssimulacra2"]
    run_cli("bench", "set", "--output-dir", "first", "--tune", "psnr", *options)
    options += ["--published", "first/curves.csv", "--anchor", "a.rdm", "--anchor", "jpeg"]
    run_cli("bench", "set", "--model", "a.rdm", "--model", "$b_$.rdm", *options)
    rows = read_rows("bench-results/summary.csv")
    rates = {(row["anchor"], row["codec"]): float(row["ssimulacra2_bd_rate"]) for row in rows}
    assert len(rates) == 2 * 5
    assert rates["rdcodec a.rdm", "rdcodec $b_$.rdm"] == 0
    assert rates["rdcodec a.rdm", "rdcodec psnr (imported)"] == pytest.approx(0, abs=0.01)
    assert rates["JPEG", "rdcodec a.rdm"] < -20


def test_bench_rejects_unknown_names_before_it_measures(run_cli, run_failing_cli):
    assert "--anchor VVC is not one of avif-iq" in run_failing_cli(
        "bench", "set", "--anchor", "VVC"
    )
    assert "missing.rdm" in run_failing_cli("bench", "set", "--model", "missing.rdm")
    for arguments in (["--codec", "gif"], ["--codec", "jpeg=101"], ["--bpp-range", 2, 1]):
        assert arguments[0] in run_cli("bench", "set", *arguments, status=2).stderr
