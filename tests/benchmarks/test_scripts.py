"""The scripts run on a small image and print the right rows. No test asserts on a time."""

import sys

import pytest
from click.testing import CliRunner

import rdcodec
from rdcodec.benchmarks import promises
from rdcodec.benchmarks.speed import __main__ as speed
from rdcodec.benchmarks.speed.timing import Row


def test_a_row_states_whether_its_target_is_met():
    assert Row("a", 0.1, "b", 0.4, 0.5).format_cells()[1:] == [
        *("100.0 ms", "b", "400.0 ms", "0.25", "0.5, met")
    ]
    assert Row("a", 3e8, "b", 2e8, 1, is_memory=True).format_cells()[1:] == [
        *("300 MB", "b", "200 MB", "1.5", "1, missed")
    ]


def test_speed_times_a_release_in_another_interpreter(working_directory):
    arguments = [".", "--section", "codecs", "--release-python", sys.executable]
    output = CliRunner().invoke(speed.main, arguments, catch_exceptions=False).output
    rows = [line.split(" | ") for line in output.splitlines() if "64x64" in line]
    assert [(row[0], row[2]) for row in rows] == [
        (f"| 64x64: {operation}", reference)
        for operation in ("encode", "decode")
        for reference in ("AVIF", "release 0.1.0")
    ]


def test_the_feature_checks_report_the_files_properties(photo):
    checks = promises.CHECKS
    assert list(checks) == ["qualities", "generations", "targets", "cut", "region", "effort"]
    values = dict(checks["qualities"](rdcodec.compress, photo))
    expected = rdcodec.info(rdcodec.compress(photo))["bpp"]
    assert values["Default quality, bpp"] == pytest.approx(expected, rel=1e-3)
    ((_, gain),) = checks["region"](rdcodec.compress, photo)
    assert gain > 0.5
