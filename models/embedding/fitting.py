"""Trains a small model on the rows of an array."""

from collections import deque
from collections.abc import Callable, Iterator

import numpy as np
import tensorflow as tf

from rdcodec.common.arrays import Floats
from rdcodec.models.network.parameters import ParameterStore
from rdcodec.models.ops.tracing import trace_function
from rdcodec.models.optimizers.eigenbasis import is_eigenbasis_update_due
from rdcodec.models.optimizers.schedule import compute_learning_rate_scale
from rdcodec.models.optimizers.soap import Soap

Loss = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]  # (batch, noise seed) -> one value per row

ITERATIONS_PER_CALL = 25  # A call into TensorFlow takes longer than a small model's iteration.


class Fitter:
    """Compiles the update of `parameters` under `loss` once, for any number of runs.

    The optimizer is SOAP, or Adam without `precondition`. `jit_compile` takes seconds, and makes
    each iteration several times faster.
    """

    def __init__(
        self,
        parameters: ParameterStore,
        loss: Loss,
        precondition: bool = True,
        jit_compile: bool = True,
    ) -> None:
        self._optimizer = optimizer = Soap(parameters, precondition)
        self._initial_state = {name: value.numpy() for name, value in optimizer.variables.items()}

        def run_iterations(batches: tf.Tensor, seeds: tf.Tensor, learning_rates: tf.Tensor) -> None:
            def run_iteration(index: tf.Tensor) -> list[tf.Tensor]:
                with tf.GradientTape() as tape:
                    value = tf.reduce_mean(loss(batches[index], seeds[index]))
                gradients = tape.gradient(value, parameters.variables, unconnected_gradients="zero")
                flat_gradients = optimizer.flatten_gradients(gradients)
                optimizer.apply_gradients(flat_gradients, learning_rates[index])
                return [index + 1]

            tf.while_loop(lambda index: index < batches.shape[0], run_iteration, [0])

        self._run_iterations = trace_function(run_iterations, jit_compile)

    def iter_training(
        self,
        rows: Floats,
        iteration_count: int,
        batch_size: int,
        learning_rate: float,
        seed: int = 0,
    ) -> Iterator[range]:
        """Train from the current weights with a new optimizer, yielding the iterations done."""
        for name, variable in self._optimizer.variables.items():
            variable.assign(self._initial_state[name])
        rng = np.random.default_rng(seed)
        for start in range(0, iteration_count, ITERATIONS_PER_CALL):
            iterations = range(start, min(iteration_count, start + ITERATIONS_PER_CALL))
            scales = [compute_learning_rate_scale(n, n / iteration_count) for n in iterations]
            self._run_iterations(
                rows[rng.integers(len(rows), size=(len(iterations), batch_size))],
                np.array([(seed, iteration) for iteration in iterations], np.int32),
                (learning_rate * np.array(scales)).astype(np.float32),
            )
            is_update_due = any(is_eigenbasis_update_due(n + 1) for n in iterations)
            if is_update_due and self._optimizer.covariances:
                self._optimizer.update_eigenbases()
            yield iterations

    def fit(
        self,
        rows: Floats,
        iteration_count: int,
        batch_size: int,
        learning_rate: float,
        seed: int = 0,
    ) -> None:
        """Run `iter_training` to its end."""
        deque(self.iter_training(rows, iteration_count, batch_size, learning_rate, seed), maxlen=0)
