import json
import os
import pickle
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import rdcodec
from rdcodec.models.losses.objectives import Objective
from rdcodec.models.network.architecture import Architecture
from rdcodec.models.training.checkpoint import load_checkpoint
from rdcodec.models.training.loop import TrainingLoop
from rdcodec.models.training.state import TrainingState
from rdcodec.models.training.tensorflow_backend import TensorFlowBackend


def test_training_lowers_the_validation_loss(finished_run):
    losses = [loss for _, loss in finished_run.state.validation_losses]
    assert losses[-1] < 0.8 * losses[0]


def test_a_non_finite_iteration_changes_no_variable(config, source, finished_run):
    backend, state = finished_run.backend, TrainingState()
    backend.set_variables(finished_run.variables)
    loop, (pixels, steps) = TrainingLoop(config, backend, source, state), source.sample_batch(0, 0)
    loop.train_iteration(iter([(pixels, steps * np.nan)]))
    np.testing.assert_equal(backend.capture_variables()(), finished_run.variables)
    loop.train_iteration(iter([(pixels, steps)]))
    assert state.skipped_count == 1
    assert np.isfinite(state.losses[-1])


def test_a_resumed_run_repeats_the_uninterrupted_one(config, source, finished_run):
    # In these iterations the warm-up sets the learning rate, whatever the run's length.
    backend, config = finished_run.backend, replace(config, max_iterations=8)
    backend.set_variables(finished_run.initial_variables)
    TrainingLoop(config, backend, source, TrainingState()).run()
    backend.set_variables(finished_run.variables)
    variables, state = load_checkpoint(config)
    backend.set_variables(variables)
    TrainingLoop(replace(config, max_iterations=18), backend, source, state).run()
    assert state.losses[:15] == pytest.approx(finished_run.state.losses[:15], abs=2e-4)


def test_bfloat16_gives_nearly_the_same_loss(config, source, finished_run):
    losses = []
    for backend in (TensorFlowBackend(replace(config, precision="bfloat16")), finished_run.backend):
        backend.set_variables(finished_run.variables)
        losses.append(float(backend.compute_validation_loss(*source.sample_batch(0, 0))))
    assert 0 < abs(losses[0] / losses[1] - 1) < 0.02


def test_propagated_variance_matches_sampling_in_a_linear_network(config, source):
    network = TensorFlowBackend(config).network  # Its branches start near zero.
    pixels, steps = source.sample_batch(0, 0)
    sampled, propagated = (
        Objective(network, "mse", propagate)("radogaga", np.float32(pixels), steps, [0, 0])
        for propagate in (False, True)
    )
    assert np.abs(sampled - propagated).max() < 0.06  # The noise term is about 1.
    with pytest.raises(rdcodec.InvalidArgumentError, match="propagate_variance"):
        replace(config, objective="radogaga", propagate_variance=True, distortion="ssim")


def add_blocks(level):
    return replace(level, synthesis_blocks=level.synthesis_blocks + 2)


def add_channels(level):
    fields = ("trunk_channels", "hidden_channels", "state_channels", "embedding_channels")
    return replace(level, **{field: getattr(level, field) + 4 for field in fields})


@pytest.mark.parametrize("grow_level", [add_blocks, add_channels])
def test_a_larger_network_starts_at_the_loss_of_its_source(
    base_config, source, finished_run, grow_level
):
    larger = Architecture(tuple(map(grow_level, base_config.architecture.levels)))
    original, grown, reseeded = (
        TensorFlowBackend(
            replace(base_config, init=base_config.snapshot_path, architecture=sizes, seed=seed)
        )
        for sizes, seed in ((None, 0), (larger, 0), (larger, 1))
    )
    original_weights, grown_weights, reseeded_weights = (
        np.concatenate([*backend.network.weights.get_values().values()], None)
        for backend in (original, grown, reseeded)
    )
    assert len(grown_weights) > len(original_weights)
    assert not np.array_equal(grown_weights, reseeded_weights)
    losses = [x.compute_validation_loss(*source.sample_batch(0, 0)) for x in (original, grown)]
    assert np.allclose(*losses, rtol=0.02)


WORKER_SCRIPT = """
import json, pickle, sys
from rdcodec.models.ops.tensorflow_config import configure_tensorflow
configure_tensorflow()
import tensorflow as tf
config, device_count = pickle.load(sys.stdin.buffer)
(cpu,) = tf.config.list_physical_devices("CPU")
devices = [tf.config.LogicalDeviceConfiguration()] * device_count
tf.config.set_logical_device_configuration(cpu, devices)
from rdcodec.models.training.batches import BatchSource
from rdcodec.models.training.loop import TrainingLoop
from rdcodec.models.training.state import TrainingState
from rdcodec.models.training.tensorflow_backend import TensorFlowBackend
backend, source, state = TensorFlowBackend(config), BatchSource(config), TrainingState()
loop = TrainingLoop(config, backend, source, state)
for index in range(4):
    loop.train_iteration(iter([source.sample_batch(config.seed, index)]))
assert not state.skipped_count
replicas = [x.numpy().tolist() for x in backend.variables["synthesis.0.up.kernel"].values]
seconds = backend.broadcast_elapsed_time(3.0 if backend.is_chief else 5.0)
print(json.dumps([state.losses, seconds, backend.is_chief, replicas]))
"""


def find_free_address():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{probe.getsockname()[1]}"


@pytest.mark.parametrize(("worker_count", "device_count"), [(1, 2), (2, 1)])
def test_data_parallel_training_matches_one_device(
    config, finished_run, worker_count, device_count
):
    cluster = {"worker": [find_free_address() for _ in range(worker_count)]}

    def run_worker(index):
        task = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
        output = subprocess.check_output(
            [sys.executable, "-c", WORKER_SCRIPT],
            input=pickle.dumps((config, device_count)),
            env=os.environ | ({"TF_CONFIG": task} if worker_count > 1 else {}),
            timeout=400,
        )
        return json.loads(output)

    with ThreadPoolExecutor(worker_count) as pool:
        results = pool.map(run_worker, range(worker_count))
        losses, seconds, chief_flags, replicas = zip(*results, strict=True)
    assert losses[0] == pytest.approx(finished_run.state.losses[:4], rel=0.02)
    assert (set(seconds), sum(chief_flags)) == ({3.0}, 1)
    first, second = (replica for worker_replicas in replicas for replica in worker_replicas)
    assert np.allclose(first, second, atol=1e-6)
