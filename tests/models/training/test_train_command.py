"""`rdcodec train`, from the command line to a model file."""

import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import rdcodec
from rdcodec.models.training.checkpoint import load_checkpoint
from rdcodec.models.training.config import TrainingConfig
from rdcodec.models.training.snapshot import Snapshot

from samples import compute_psnr


@pytest.fixture
def arguments(base_config, finished_run):
    """A command that continues from the snapshot of `finished_run`."""
    init_option = ["--init", base_config.snapshot_path]
    return ["train", base_config.images[0].parent, *init_option, "--batch", "2", "--crop", "64"]


def read_tensorboard_series(directory, tag):
    events = (
        event
        for path in directory.iterdir()
        for event in tf.compat.v1.train.summary_iterator(str(path))
    )
    return [
        (event.step, float(tf.make_ndarray(value.tensor)))
        for event in events
        for value in event.summary.value
        if value.tag == tag
    ]


def test_resume_continues_after_sigterm(run_cli, run_failing_cli, arguments):
    config = TrainingConfig(Path("model.rdm"), ())
    command = [sys.executable, "-m", "rdcodec.cli", *arguments, "--steps", "99999"]
    with subprocess.Popen(command) as process:
        while not config.checkpoint_path.exists():
            assert process.poll() is None
            time.sleep(0.1)
        process.terminate()
    assert process.returncode == 128 + signal.SIGTERM
    assert "--resume" in run_failing_cli(*arguments)
    _, state = load_checkpoint(config)
    iteration_count = state.iteration + 3
    messages = run_cli(*arguments, "--steps", iteration_count, "--resume").stderr
    assert f"Resuming from iteration {state.iteration}." in messages
    assert f"Trained for {iteration_count} iterations" in messages
    assert f"{state.validation_losses[0][1]:.4f} before" in messages
    records = Snapshot.read(config.output).records
    assert [(x["steps"], x["objective"]) for x in records] == [
        (150, "rounded"),
        (iteration_count, "radogaga"),
    ]
    assert not config.checkpoint_path.exists()
    assert not config.snapshot_path.exists()
    series = read_tensorboard_series(config.tensorboard_path, "loss/training")
    table = np.genfromtxt(config.loss_table_path, delimiter=",", skip_header=2, usecols=(0, 1))
    assert np.shape(series) == (iteration_count, 2)
    assert np.allclose(series, table)


def test_zero_steps_convert_a_snapshot_to_a_model(run_cli, arguments, base_config, photo):
    run_cli(*arguments, "--steps", "0")
    assert sorted(path.name for path in Path().iterdir()) == ["model.rdm", "photo.png"]
    expected, actual = map(Snapshot.read, (base_config.snapshot_path, Path("model.rdm")))
    np.testing.assert_equal(vars(actual), vars(expected))
    data = rdcodec.compress(photo, model="model.rdm")
    assert compute_psnr(photo, rdcodec.decompress(data, model="model.rdm")) > 25


def test_without_data_a_shipped_model_is_fine_tuned(run_cli, photo):
    options = ["--lambda", "0.01", "--steps", "2", "--batch", "2", "--objective", "rounded"]
    result = run_cli("train", "--init", "psnr", "--crop", "64", *options)
    assert "scikit-image" in result.stderr
    program, *arguments = shlex.split(result.stdout.splitlines()[-1])
    assert program == "rdcodec"
    Path("photo.png").rename("image.png")
    run_cli(*arguments)
    step = (26 / 0.01) ** 0.5
    assert rdcodec.info("image.rdc")["step"] == pytest.approx(step)
    shipped = rdcodec.decompress(rdcodec.compress(photo, step=step, tune="psnr"))
    tuned = rdcodec.decompress("image.rdc", model="model.rdm")
    assert compute_psnr(photo, tuned) == pytest.approx(compute_psnr(photo, shipped), abs=0.2)


@pytest.mark.parametrize(
    ("option", "contents", "expected"),
    [
        ("--architecture", '{"levels": [{"groups": []}]}', "levels[0].groups"),
        ("--architecture", "{", "input.json"),
        ("--init", "not a model", "input.json"),
    ],
)
def test_invalid_input_files_are_rejected(run_failing_cli, option, contents, expected):
    Path("input.json").write_text(contents)
    assert expected in run_failing_cli("train", "photo.png", option, "input.json")
