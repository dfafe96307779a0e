import pytest

import rdcodec
from rdcodec.benchmarks.curves import Curve, CurveSource, Point
from rdcodec.benchmarks.data_files import render_curves_csv
from rdcodec.benchmarks.metrics.registry import DISTS, MS_SSIM, PSNR
from rdcodec.benchmarks.published import read_curve_files, read_curves, select_displayed_curves

HEADER = "codec,optimised_for,bpp,psnr_rgb,ms_ssim_rgb,source\n"
ROW = "VTM,classical,0.5,30,0.9,x\n"


@pytest.fixture
def read_text(tmp_path):
    def read(text, name="curves.csv"):
        (tmp_path / name).write_bytes(text.encode())
        return read_curves(tmp_path / name)

    return read


@pytest.mark.parametrize(
    "text",
    [
        HEADER + ROW,
        f"\ufeff{HEADER.upper()}VTM ,mse,0.5,30,0.9,x\r\n,,,,,\r\n",
        (HEADER + ROW).replace(",", ";"),
        (HEADER + ROW).replace(",", "\t"),
        f"Kodak results\n\n{HEADER}{ROW}{HEADER}",
        "BPP, MS-SSIM, PSNR, Codec, Optimized for\n0.5, 0.9, 30, VTM, mse\n",
    ],
)
def test_spreadsheet_variants_give_the_same_curve(read_text, text):
    point = Point(0.5, {"psnr": 30, "ms_ssim": 0.9})
    assert read_text(text) == [Curve("VTM", [point], CurveSource.PUBLISHED)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{HEADER}VTM,mse,0,5,30,0.9,x\n", "line 2: 7 values for 6 columns"),
        (f"{HEADER}{ROW}VTM,mse,0,30,0.9,x\n", "line 3: bpp must be above 0"),
        (f"{HEADER}VTM,mse,0.5,30,14.2,x\n", "line 2: ms_ssim must be at most 1"),
        ("codec;bpp;psnr\nVTM;0,5;30\n", "line 2: bpp must be a number"),
        ("codec,bpp,psnr,psnr_rgb\nVTM,1,30,31\n", "two psnr columns"),
        (ROW, "no header"),
        (HEADER, "no points"),
    ],
)
def test_an_invalid_file_is_rejected_with_its_cause(read_text, text, message):
    with pytest.raises(rdcodec.CorruptDataError, match=message):
        read_text(text)


def test_written_curves_are_read_back(read_text):
    points = [Point(0.5, {"psnr": 30, "dists": 0.125})]
    curves = [Curve("=a, b", points), Curve("VTM", points, CurveSource.PUBLISHED)]
    text = render_curves_csv(curves, [PSNR, DISTS]).decode()
    assert read_text(text) == [Curve("=a, b", points, CurveSource.IMPORTED), curves[1]]


def test_different_curves_with_one_label_get_distinct_names(tmp_path):
    paths = [tmp_path / f"{index}.csv" for index in range(3)]
    for path, psnr in zip(paths, (30, 30, 31), strict=True):
        path.write_text(f"codec,bpp,psnr\nA,1,{psnr}\n")
    assert [curve.name for curve in read_curve_files(paths)] == ["A", f"A in {paths[2]}"]


def test_each_metric_displays_the_model_that_was_trained_for_it(read_text):
    rows = "mbt2018-mean,mse,0.5,33,0.9,x\nmbt2018-mean,ms-ssim,0.5,30,0.99,x\n"
    others = "".join(ROW.replace("VTM", f"other {index}") for index in range(9))
    displayed = select_displayed_curves(read_text(HEADER + rows + others))
    values = {x.name: [x.compute_frontier(y)[1] for y in (PSNR, MS_SSIM)] for x in displayed}
    assert values == {
        "mbt2018-mean": [[33], []],
        "mbt2018-mean for MS-SSIM": [[], [pytest.approx(20)]],
    }
