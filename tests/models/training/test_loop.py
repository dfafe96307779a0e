"""The loop's schedule, outputs and signal handling, with a backend that only records its inputs."""

import csv
import signal
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import rdcodec
from rdcodec.models.training import batches
from rdcodec.models.training.checkpoint import load_checkpoint
from rdcodec.models.training.loop import MAX_CONSECUTIVE_SKIPS, TrainingLoop
from rdcodec.models.training.reporting import format_summary
from rdcodec.models.training.snapshot import Snapshot
from rdcodec.models.training.state import TrainingState


class RecordingBackend:
    """Its loss is the number of batches that it has been given."""

    is_chief, is_asynchronous, weight_names = True, False, ("weight",)

    def __init__(self, check_gradient=lambda batch_count: True):
        self.architecture, self.calls, self.check_gradient = {"levels": []}, [], check_gradient

    def train_batch(self, phase, inputs):
        self.calls.append((phase, inputs))
        return len(self.calls), self.check_gradient(len(self.calls))

    def validate_batch(self, pixels, quantization_steps):
        return 1 + len(self.calls)

    def capture_variables(self):
        variables = {"weight": np.float32([len(self.calls)]), "moment": np.zeros(2, np.float32)}
        return lambda: variables

    def transfer_batch(self, batch):
        return batch

    def broadcast_elapsed_time(self, seconds):
        return 6.0

    def prepare_phases(self, phases):
        self.phases = phases

    def update_eigenbases(self, blocking):
        pass


def run_loop(config, source, backend=None):
    backend, state = backend or RecordingBackend(), TrainingState([{"steps": 7}])
    TrainingLoop(config, backend, source, state).run()
    return backend, state


@pytest.mark.parametrize(("rounded_fraction", "rounded_count"), [(0, 0), (0.5, 4), (1, 8)])
def test_only_the_phases_that_run_are_prepared(config, source, rounded_fraction, rounded_count):
    options = {"objective": "radogaga", "max_iterations": 8, "rounded_fraction": rounded_fraction}
    backend, _ = run_loop(replace(config, **options), source)
    phases = [phase for phase, _ in backend.calls]
    assert phases == ["radogaga"] * (8 - rounded_count) + ["rounded"] * rounded_count
    assert backend.phases == set(phases)


def test_the_time_limit_ends_the_run(config, source):
    _, state = run_loop(replace(config, max_minutes=1.0), source)
    assert (state.iteration, state.elapsed_seconds) == (10, 60)


def test_accumulation_averages_distinct_batches(config, source):
    backend, state = run_loop(replace(config, max_iterations=2, batches_per_iteration=3), source)
    inputs = [call[1] for call in backend.calls]
    assert [bool(x.is_last_batch) for x in inputs] == [False, False, True] * 2
    assert sum(x.gradient_scale for x in inputs) == pytest.approx(2)
    assert len({x.pixels.tobytes() for x in inputs}) == 6
    assert len({x.noise_seed.tobytes() for x in inputs}) == 6
    assert state.losses == [2, 5]


def test_the_outputs_hold_the_final_state(config, source):
    _, state = run_loop(replace(config, max_iterations=3), source)
    assert list(csv.reader(config.loss_table_path.read_text().splitlines())) == [
        ["iteration", "training_loss", "validation_loss"],
        ["0", "", "1.0"],
        ["1", "1.0", ""],
        ["2", "2.0", ""],
        ["3", "3.0", "4.0"],
    ]
    with Image.open(config.loss_plot_path) as plot:
        assert plot.width > 100
    variables, restored = load_checkpoint(config)
    assert (set(variables), restored.losses) == ({"weight", "moment"}, state.losses)
    snapshot = Snapshot.read(config.snapshot_path)
    assert snapshot.weights == {"weight": 3}
    assert snapshot.weights["weight"].dtype == np.float16
    assert snapshot.records == [
        {"steps": 7},
        {
            "trade_off": None,
            "distortion": "mse",
            "objective": "rounded",
            "rv": False,
            "optimiser": "soap",
            "seed": 0,
            "rounded_share": 0.9,
            "learning_rate": 4e-3,
            "batch": 2,
            "crop": 64,
            "accumulate": 1,
            "steps": 3,
            "minutes": 0.3,
            "pictures": 2,
        },
    ]
    with pytest.raises(rdcodec.InvalidArgumentError, match="other options"):
        load_checkpoint(replace(config, seed=5))


@pytest.mark.parametrize(("final_loss", "is_worse"), [(1.5, False), (2.5, True), (np.nan, True)])
def test_the_summary_warns_only_of_a_worse_model(final_loss, is_worse):
    state = TrainingState(iteration=9, validation_losses=[(0, 2.0), (9, final_loss)])
    summary = " ".join(format_summary(state))
    assert "9 iterations" in summary
    assert f"2.0000 before, {final_loss:.4f} after" in summary
    assert ("worse" in summary) == is_worse


def test_persistent_non_finite_gradients_end_the_run(config, source):
    backend = RecordingBackend(lambda batch_count: batch_count == 10)
    with pytest.raises(rdcodec.CodecError, match="diverged"):
        run_loop(config, source, backend)
    assert len(backend.calls) == 10 + MAX_CONSECUTIVE_SKIPS


def test_sigterm_inside_a_finalizer_saves_and_exits(config, source):
    class SignalingFinalizer:  # Python discards any exception from `__del__`.
        def __del__(self):
            signal.raise_signal(signal.SIGTERM)

    def signal_at_fifth_batch(batch_count):
        if batch_count == 5:
            SignalingFinalizer()
        return True

    handler = signal.getsignal(signal.SIGTERM)
    with pytest.raises(SystemExit, match="143"):
        run_loop(config, source, RecordingBackend(signal_at_fifth_batch))
    assert load_checkpoint(config)[1].iteration == 5
    assert signal.getsignal(signal.SIGTERM) == handler


def test_coarse_steps_are_sampled_more_often(source):
    steps = np.concatenate([source.sample_batch(0, index)[1] for index in range(150)])
    low, high = batches.STEP_RANGE
    fractions = np.log(steps / low) / np.log(high / low)
    assert 0 <= fractions.min() < fractions.max() <= 1
    assert fractions.mean() == pytest.approx(1 / 1.8, abs=0.02)  # E[u ** 0.8] of a uniform u.
