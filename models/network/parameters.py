"""A network's named variables, with what the optimizer and `resize_from` need to know of each."""

import zlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from rdcodec.common.arrays import Doubles, Floats

PRIOR_LEARNING_RATE_SCALE = 3.0
ADDED_INPUT_GAIN = 0.01


class ParameterStore:
    """Variables by name. Names are the keys of a model file's weights, and seed the initializer."""

    def __init__(self, seed: int) -> None:
        self.variables: dict[str, tf.Variable] = {}
        self.learning_rate_scales: dict[str, Any] = {}  # Each broadcasts to its variable's shape.
        self.decayed_names: set[str] = set()  # The variables that take weight decay.
        # For the last axes of a variable: how many equal channel groups each concatenates.
        self.channel_group_counts: dict[str, tuple[int, ...]] = {}
        self._seed = seed

    def add(
        self, name: str, initial: ArrayLike, learning_rate_scale: ArrayLike = 1.0
    ) -> tf.Variable:
        """Create and return a float32 variable."""
        variable = tf.Variable(np.asarray(initial, np.float32), name=name)
        self._register(name, variable, learning_rate_scale)
        return variable

    def _register(self, name: str, variable: tf.Variable, learning_rate_scale: ArrayLike) -> None:
        self.variables[name] = variable
        self.learning_rate_scales[name] = np.asarray(learning_rate_scale, np.float32)

    def register_prior(self, name: str, create_prior: Callable[[], Any]) -> Any:
        """Create a tfc distribution, and register its variables as `name` plus their index."""
        tf.random.set_seed(self._seed)
        prior = create_prior()
        for index, variable in enumerate(prior.trainable_variables):
            self._register(f"{name}{index}", variable, PRIOR_LEARNING_RATE_SCALE)
        return prior

    def sample_normal(self, name: str, shape: tuple[int, ...]) -> Doubles:
        """Return standard normal values that depend only on the seed and `name`."""
        return np.random.default_rng([self._seed, zlib.crc32(name.encode())]).standard_normal(shape)

    def get_values(self) -> dict[str, Floats]:
        """Return a float32 copy of each variable, by name."""
        return {name: variable.numpy() for name, variable in self.variables.items()}

    def assign(self, values: Mapping[str, ArrayLike]) -> None:
        """Set every variable from the entry of the same name and shape."""
        for name, variable in self.variables.items():
            variable.assign(np.asarray(values[name], np.float32))

    def resize_from(self, values: Mapping[str, Any]) -> None:
        """Copy the weights that this network shares with one of another depth or width.

        Weights from added input channels to existing output channels are scaled by
        ADDED_INPUT_GAIN, so a larger network starts close to the source network's function.
        A narrower layer keeps the leading channels of each channel group.
        """
        for name in self.variables.keys() & values.keys():
            resized, source = self.variables[name].numpy(), values[name]
            counts = self.channel_group_counts.get(name, ())
            counts = (1,) * (resized.ndim - len(counts)) + counts
            shared = np.minimum(resized.shape, source.shape) // counts
            source_indices, indices = (
                [
                    np.arange(length).reshape(count, -1)[:, :kept].ravel()
                    for length, count, kept in zip(shape, counts, shared, strict=True)
                ]
                for shape in (source.shape, resized.shape)
            )
            resized[..., indices[-1]] *= ADDED_INPUT_GAIN
            resized[np.ix_(*indices)] = source[np.ix_(*source_indices)]
            self.variables[name].assign(resized)
