import json
from pathlib import Path

import click
import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from rdcodec.benchmarks import blind
from rdcodec.benchmarks.codecs import BASELINES

CROP_SIZE = 64


def run_blind(command_line):
    return CliRunner().invoke(blind.main, command_line.split(), catch_exceptions=False)


def test_the_key_matches_the_sheets_and_scores_the_answers(working_directory, photo):
    create = f"create photo.png --output-dir sheets --key key.json --crop-size {CROP_SIZE}"
    assert run_blind(f"{create} --count 8 --rows 1 --zoom 1 --seed 0").exit_code == 0
    trials = json.loads(Path("key.json").read_text())["trials"]
    assert len({tuple(trial["box"]) for trial in trials}) == 8
    assert {trial["rdcodec_side"] for trial in trials} == {"A", "B"}
    avif = BASELINES["avif-iq"]
    baseline = Image.fromarray(avif.decode(avif.encode(photo, 45)))
    answers = []
    for number, trial in enumerate(trials, 1):
        assert 0.6 < trial["rdcodec_bytes"] / trial["baseline_bytes"] <= 0.7
        sheet = np.asarray(Image.open(f"sheets/sheet{number:02}.png"))[blind.CAPTION_HEIGHT :]
        a, original, b = (sheet[:, i * (CROP_SIZE + blind.GAP) :][:, :CROP_SIZE] for i in range(3))
        assert np.array_equal(original, Image.fromarray(photo).crop(trial["box"]))
        is_baseline = [np.array_equal(x, baseline.crop(trial["box"])) for x in (a, b)]
        assert sum(is_baseline) == 1
        # Trial 1 is a tie, trials 2 and 3 prefer the baseline, and the others rdcodec.
        side = "=" if number == 1 else "AB"[is_baseline.index(number <= 3)]
        answers.append(f"{number} {side}\n")
    Path("answers.txt").write_text("".join(answers))
    output = run_blind("score answers.txt --key key.json").output
    assert "5 better, 1 equal, 2 worse" in output
    assert "75%" in output
    assert "must not exist" in run_blind(create).output


def test_given_centers_are_moved_inside_the_image(working_directory):
    Path("centers.json").write_text('{"photo.png": [[100, 80], [0, 999]]}')
    run_blind("create . --output-dir sheets --key key.json --crop-size 64 --centers centers.json")
    boxes = sorted(trial["box"] for trial in json.loads(Path("key.json").read_text())["trials"])
    assert boxes == [[0, 128, 64, 192], [68, 48, 132, 112]]


def test_every_trial_needs_exactly_one_answer():
    assert blind.parse_answers("# judge\n2: b sharper\n\n1 =\n", 2) == {1: "=", 2: "B"}
    for text in ("1 A", "1 A\n1 B\n2 A", "1 A\n2 both", "1 A\n2 A\n3 A"):
        with pytest.raises(click.ClickException):
            blind.parse_answers(text, 2)
