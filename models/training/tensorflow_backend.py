"""The weight update in TensorFlow, on one device or data-parallel on several."""

import os
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import tensorflow as tf

from rdcodec.errors import InvalidArgumentError, InvalidModelError, wrap_errors
from rdcodec.models.losses.objectives import Objective, compute_balanced_mean
from rdcodec.models.network.architecture import Architecture
from rdcodec.models.network.model import Network
from rdcodec.models.ops.tensorflow_config import has_bfloat16
from rdcodec.models.ops.tensorflow_ops import TensorFlowOps
from rdcodec.models.ops.tracing import trace_function
from rdcodec.models.optimizers.eigenbasis import compute_eigenbases
from rdcodec.models.optimizers.soap import Soap
from rdcodec.models.training.backend import TrainingInputs
from rdcodec.models.training.checkpoint import Arrays, select_variables
from rdcodec.models.training.config import TrainingConfig
from rdcodec.models.training.snapshot import Snapshot

# Without it, gradient noise grows the branch weights until updates are negligible beside them.
WEIGHT_DECAY = 0.06


def select_strategy() -> tf.distribute.Strategy:
    """Return a strategy over the workers in TF_CONFIG, or all GPUs, or all logical CPUs."""
    if os.environ.get("TF_CONFIG"):
        with wrap_errors("cannot start the workers in TF_CONFIG", InvalidArgumentError):
            return tf.distribute.MultiWorkerMirroredStrategy()
    devices = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
    return tf.distribute.MirroredStrategy(devices) if devices[1:] else tf.distribute.get_strategy()


def _create_network(
    config: TrainingConfig, snapshot: Snapshot | None, ops: TensorFlowOps
) -> Network:
    """Return the network of `config`. Weights that `snapshot` lacks start from `config.seed`."""
    if not snapshot:
        return Network(config.architecture or Architecture(), config.seed, ops)
    architecture = config.architecture or Architecture.from_json(snapshot.architecture)
    network = Network(architecture, config.seed, ops)
    with wrap_errors(f"the weights of {config.init} do not fit the network", InvalidModelError):
        weights = network.weights
        (weights.resize_from if config.architecture else weights.assign)(snapshot.weights)
    return network


def _get_replica_index() -> tf.Tensor:
    return tf.distribute.get_replica_context().replica_id_in_sync_group


class TensorFlowBackend:
    """The `TrainingBackend` that builds the network of `config`, from `config.init` if set.

    `accelerated` selects the arithmetic and losses for a GPU, as in `TensorFlowOps`.
    """

    is_asynchronous = False

    def __init__(
        self,
        config: TrainingConfig,
        strategy: tf.distribute.Strategy | None = None,
        accelerated: bool = False,
    ) -> None:
        self._strategy = strategy = strategy or select_strategy()
        self._replica_count = strategy.num_replicas_in_sync
        if config.batch_size % self._replica_count:
            raise InvalidArgumentError(
                f"batch_size={config.batch_size} must be a multiple of the device count "
                f"{self._replica_count}"
            )
        self.is_chief = self._replica_count == 1 or bool(strategy.extended.should_checkpoint)
        # TF32's 10-bit mantissa is too short for the trunk.
        tf.config.experimental.enable_tensor_float_32_execution(False)
        snapshot = Snapshot.read(config.init) if config.init else None
        self.initial_records = snapshot.records if snapshot else []
        precision = config.precision or ("bfloat16" if has_bfloat16() else "float32")
        with strategy.scope():
            self.network = _create_network(config, snapshot, TensorFlowOps(precision, accelerated))
            self.optimizer = Soap(self.network.weights, config.optimizer == "soap", WEIGHT_DECAY)
        self.architecture = self.network.architecture.to_json()
        self.weight_names: Sequence[str] = list(self.network.weights.variables)
        self.variables = self.network.weights.variables | self.optimizer.variables
        self.objective = Objective(self.network, config.distortion, config.propagate_variance)
        self._get_update_graph = cache(
            lambda phase: trace_function(partial(self.compute_update, phase))
        )
        self._validation_graph = trace_function(self.compute_validation_loss)
        self._broadcast_graph = trace_function(self._broadcast_from_chief)

    def compute_update(self, phase: str, *tensors: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The traceable form of `train_batch`. `tensors` are the fields of `TrainingInputs`."""
        inputs = TrainingInputs(*tensors)

        def compute_gradients() -> list[tf.Tensor]:
            replica_index = _get_replica_index()
            # Interleaved shards give every replica steps from the whole range.
            pixels, quantization_steps = (
                tf.reshape(x, (-1, self._replica_count, *x.shape[1:]))[:, replica_index]
                for x in (tf.cast(inputs.pixels, tf.float32), inputs.quantization_steps)
            )
            noise_seed = inputs.noise_seed + tf.stack([replica_index, 0])
            with tf.GradientTape() as tape:
                losses = self.objective(phase, pixels, quantization_steps, noise_seed)
                loss = compute_balanced_mean(losses, quantization_steps)
            gradients = tape.gradient(
                loss,
                self.network.weights.variables,
                unconnected_gradients=tf.UnconnectedGradients.ZERO,
            )
            return [loss, *self.optimizer.flatten_gradients(gradients)]

        loss, *gradients = self._reduce_replicas("MEAN", compute_gradients)
        is_finite = self.optimizer.apply_gradients(
            [inputs.gradient_scale * gradient for gradient in gradients],
            inputs.learning_rate,
            inputs.is_last_batch,
        )
        return loss, is_finite

    def compute_validation_loss(
        self, pixels: tf.Tensor, quantization_steps: tf.Tensor
    ) -> tf.Tensor:
        """The traceable form of `validate_batch`."""
        pixels, noise_seed = tf.cast(pixels, tf.float32), tf.constant([0, 0])
        losses = self.objective("rounded", pixels, quantization_steps, noise_seed)
        return compute_balanced_mean(losses, quantization_steps)

    def _reduce_replicas(
        self, reduction: str, function: Callable[[], list[tf.Tensor]]
    ) -> list[tf.Tensor]:
        if self._replica_count == 1:
            return function()
        results = self._strategy.run(tf.autograph.experimental.do_not_convert(function))
        return [self._strategy.reduce(reduction, result, axis=None) for result in results]

    def _broadcast_from_chief(self, *values: tf.Tensor) -> list[tf.Tensor]:
        def mask_values() -> list[tf.Tensor]:
            return [tf.cast(_get_replica_index() == 0, tf.float32) * value for value in values]

        return self._reduce_replicas("SUM", mask_values)

    def prepare_phases(self, phases: set[str]) -> None:
        """Do nothing: each graph is traced at its first call."""

    def transfer_batch(self, batch: tuple[Any, Any]) -> tuple[Any, Any]:
        return batch

    def train_batch(self, phase: str, inputs: TrainingInputs) -> tuple[Any, Any]:
        return self._get_update_graph(phase)(*inputs)

    def validate_batch(self, pixels: Any, quantization_steps: Any) -> Any:
        return self._validation_graph(pixels, quantization_steps)

    def update_eigenbases(self, blocking: bool) -> None:
        covariances = [variable.numpy() for variable in self.optimizer.covariances.values()]
        # Workers can compute different eigenvectors, which would make their weights diverge.
        self.optimizer.set_eigenbases(self._broadcast_graph(*compute_eigenbases(covariances)))

    def broadcast_elapsed_time(self, seconds: float) -> float:
        return float(self._broadcast_graph(np.float32(seconds))[0])

    def capture_variables(self) -> Callable[[], Arrays]:
        arrays = {name: variable.numpy() for name, variable in self.variables.items()}
        return lambda: arrays

    def set_variables(self, variables: Arrays) -> None:
        shapes = {name: variable.shape for name, variable in self.variables.items()}
        for name, array in select_variables(variables, shapes).items():
            self.variables[name].assign(array)
