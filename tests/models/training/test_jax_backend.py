import os
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf

import rdcodec
from rdcodec.models.optimizers.soap import ROTATION_SCOPE
from rdcodec.models.training import xla_export
from rdcodec.models.training.checkpoint import load_checkpoint
from rdcodec.models.training.jax_backend import JaxBackend
from rdcodec.models.training.snapshot import Snapshot
from rdcodec.models.training.xla_archive import COMPILED_KEYS, VALIDATE_PROGRAM, ProgramArchive

UNAVAILABLE_MODULES = ["tensorflow", "imagecodecs", "constriction", "onnxruntime", "skimage"]
RUN_CLI_SCRIPT = (
    f"import sys; sys.modules.update(dict.fromkeys({UNAVAILABLE_MODULES})); "
    "from rdcodec.cli.main import main; main()"
)


def test_jax_repeats_the_tensorflow_run_from_a_snapshot(config, finished_run, run_failing_cli):
    arguments = ["train", config.images[0].parent, "--output", config.output, "--xla", "run"]
    arguments += ["--objective", "rounded", "--crop", "64", "--learning-rate", "4e-3"]
    assert ".xla" in run_failing_cli(*arguments)
    xla_export.export_programs(config, resume=False)
    assert "other options" in run_failing_cli(*arguments, "--batch", "4")
    config.checkpoint_path.unlink()
    arguments += ["--batch", "2"]
    assert "already exists" in run_failing_cli(*arguments, "--init", "psnr")

    # Compilation is most of the time. The second command resumes the first.
    environment = os.environ | {"XLA_FLAGS": "--xla_backend_optimization_level=0"}
    command = [sys.executable, "-c", RUN_CLI_SCRIPT, *arguments, "--init", config.snapshot_path]
    for iteration_count in ("6", "150"):
        subprocess.run([*command, "--steps", iteration_count], check=True, env=environment)
    _, state = load_checkpoint(config)
    assert state.losses[:4] == pytest.approx(finished_run.state.losses[:4], rel=0.02)
    expected_loss = finished_run.state.validation_losses[-1][1]
    assert state.validation_losses[-1] == [150, pytest.approx(expected_loss, rel=0.03)]
    assert Snapshot.read(config.snapshot_path).records[-1]["steps"] == 150


def test_constants_are_stored_in_binary(config):
    weight, table = tf.Variable([2.0]), tf.Variable(tf.ones(100_000, tf.bfloat16))
    exporter = xla_export.ProgramExporter({"weight": weight}, {"table": table})

    def compute_loss(pixels, steps):
        return [weight[0] * tf.reduce_sum(tf.cast(table, tf.float32)) * tf.reduce_mean(steps)]

    batch = np.zeros(config.batch_shape, np.uint8), np.ones(config.batch_size, np.float32)
    programs = {VALIDATE_PROGRAM: exporter.export_program(compute_loss, batch)}
    assert len(programs[VALIDATE_PROGRAM].text) < 5000
    ProgramArchive(
        config.to_record(COMPILED_KEYS),
        architecture={},
        variable_shapes={"weight": [1]},
        weight_names=["weight"],
        covariance_names=[],
        eigenbasis_names=[],
        programs=programs,
        constants=exporter.constants,
    ).write(config.programs_path)
    backend = JaxBackend(config)
    backend.prepare_phases(set())
    backend.reset_variables({"weight": np.float16([3])})
    assert backend.validate_batch(*batch) == 300_000
    assert list(backend.capture_variables()()) == ["weight"]
    with pytest.raises(rdcodec.InvalidArgumentError, match="no program"):
        backend.prepare_phases({"radogaga"})
    with pytest.raises(rdcodec.InvalidArgumentError, match="other options"):
        JaxBackend(replace(config, crop_size=128))


@pytest.mark.parametrize(
    ("scope", "dtype", "is_exact"),
    [("trunk", "float32", True), ("branch", "bfloat16", False), (ROTATION_SCOPE, "float32", False)],
)
def test_only_float32_products_outside_soap_are_exact(scope, dtype, is_exact):
    def multiply(x):
        with tf.name_scope(scope):
            return [tf.cast(x, dtype) @ tf.cast(x, dtype)]

    program = xla_export.ProgramExporter({}, {}).export_program(multiply, [np.eye(4, dtype="f4")])
    (line,) = re.findall(r"stablehlo\.dot.*", program.text)
    assert ("HIGHEST" in line) == is_exact
