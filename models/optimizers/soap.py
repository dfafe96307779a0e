"""SOAP (Vyas et al., 2024): Adam in the eigenbasis of each axis's gradient covariance."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf

from rdcodec.models.network.parameters import ParameterStore
from rdcodec.models.optimizers.eigenbasis import compute_eigenbases

FIRST_MOMENT_DECAY, SECOND_MOMENT_DECAY, COVARIANCE_DECAY = 0.93, 0.99, 0.98
# After CLIP_START_ITERATION, the gradient norm is limited to CLIP_FACTOR times its moving average.
CLIP_START_ITERATION, CLIP_FACTOR, NORM_DECAY = 20, 1.5, 0.97
# The name scope of the basis rotations, which tolerate reduced precision (TF32).
ROTATION_SCOPE = "soap_rotation"


def _get_preconditioned_axes(shape: Sequence[int]) -> tuple[int, ...]:
    """Return the axis lengths: (taps, inputs, outputs), a matrix's two, or () for a vector."""
    axes = (shape[0] * shape[1], *shape[2:]) if len(shape) == 4 else tuple(shape)
    axes = tuple(length for length in axes if length > 1)
    return axes if len(axes) > 1 else ()


def _rotate_axes(x: tf.Tensor, bases: Sequence[tf.Tensor], inverse: bool = False) -> tf.Tensor:
    """Express each axis of `x` after the first in the corresponding entry of `bases`."""
    shape = x.shape
    with tf.name_scope(ROTATION_SCOPE):
        for basis in bases:
            # Each product moves its axis to the end, so the last one restores the axis order.
            flat = tf.reshape(x, (shape[0], basis.shape[-1], -1))
            x = tf.matmul(flat, basis, transpose_a=True, transpose_b=inverse)
    return tf.reshape(x, shape)


class _ParameterGroup:
    """The optimizer state of the variables with equal preconditioned axes, stacked on axis 0."""

    def __init__(
        self, parameters: ParameterStore, names: Sequence[str], axes: tuple[int, ...]
    ) -> None:
        self.variables = {name: parameters.variables[name] for name in names}
        self.sizes = [variable.shape.num_elements() for variable in self.variables.values()]
        scales = [
            np.broadcast_to(parameters.learning_rate_scales[name], variable.shape).ravel()
            for name, variable in self.variables.items()
        ]
        # An eager tensor is captured by reference, so graphs and XLA programs do not embed it.
        self.learning_rate_scales = tf.constant(np.concatenate(scales))
        shape = (len(names), *axes) if axes else (sum(self.sizes),)
        self.gradient_sum = tf.Variable(tf.zeros(sum(self.sizes)))
        self.first_moment = tf.Variable(tf.zeros(shape))
        self.second_moment = tf.Variable(tf.zeros(shape))
        self.covariances = [tf.Variable(tf.zeros((shape[0], n, n))) for n in axes]
        self.eigenbases = [tf.Variable(tf.eye(n, batch_shape=shape[:1])) for n in axes]

    def compute_direction(
        self, gradient: tf.Tensor, iteration_count: tf.Tensor, is_applied: tf.Tensor
    ) -> tf.Tensor:
        """Update the moments and return the flat descent direction.

        If `is_applied` is false, `gradient` must be zero, and the state does not change.
        """

        def update_average(average: tf.Variable, decay: float, term: tf.Tensor) -> tf.Tensor:
            return average.assign(tf.where(is_applied, decay, 1.0) * average + term)

        gradient = tf.reshape(gradient, self.first_moment.shape)
        rotated = _rotate_axes(gradient, self.eigenbases)
        first_moment = update_average(
            self.first_moment, FIRST_MOMENT_DECAY, (1 - FIRST_MOMENT_DECAY) * rotated
        )
        second_moment = update_average(
            self.second_moment, SECOND_MOMENT_DECAY, (1 - SECOND_MOMENT_DECAY) * tf.square(rotated)
        )
        for axis, covariance in enumerate(self.covariances, 1):
            moved = tf.experimental.numpy.moveaxis(gradient, axis, 1)
            flat = tf.reshape(moved, (*covariance.shape[:2], -1))
            update_average(covariance, COVARIANCE_DECAY, tf.matmul(flat, flat, transpose_b=True))
        bias_correction = tf.sqrt(1 - SECOND_MOMENT_DECAY**iteration_count) / (
            1 - FIRST_MOMENT_DECAY**iteration_count
        )
        direction = bias_correction * first_moment * tf.math.rsqrt(second_moment + 1e-20)
        return tf.reshape(_rotate_axes(direction, self.eigenbases, inverse=True), [-1])

    def set_eigenbases(self, eigenbases: Sequence[tf.Tensor]) -> None:
        """Replace the eigenbases, and transform both moments into the new ones."""
        transitions = []
        for new_basis, basis in zip(eigenbases, self.eigenbases, strict=True):
            transitions.append(tf.matmul(basis, new_basis, transpose_a=True))
            basis.assign(new_basis)
        self.first_moment.assign(_rotate_axes(self.first_moment, transitions))
        self.second_moment.assign(_rotate_axes(self.second_moment, [*map(tf.square, transitions)]))


class Soap:
    """SOAP with adaptive gradient clipping. A non-finite gradient changes no weight or moment.

    Without `precondition` this is Adam. `weight_decay` is decoupled, as in AdamW.
    """

    def __init__(
        self, parameters: ParameterStore, precondition: bool = True, weight_decay: float = 0.0
    ) -> None:
        names_by_axes = defaultdict(list)
        for name, variable in parameters.variables.items():
            axes = _get_preconditioned_axes(variable.shape) if precondition else ()
            names_by_axes[axes].append(name)
        self.groups = [
            _ParameterGroup(parameters, names, axes) for axes, names in names_by_axes.items()
        ]
        self._decayed_names, self._weight_decay = set(parameters.decayed_names), weight_decay
        self._iteration_count = tf.Variable(0.0)
        self._average_norm = tf.Variable(0.0)

    @property
    def covariances(self) -> dict[str, tf.Variable]:
        """The (count, n, n) gradient covariances, by checkpoint key."""
        variables = (variable for group in self.groups for variable in group.covariances)
        return {f"soap.covariance{index}": variable for index, variable in enumerate(variables)}

    @property
    def eigenbases(self) -> dict[str, tf.Variable]:
        """The eigenbases of `covariances`, by checkpoint key. They start as identity matrices."""
        variables = (variable for group in self.groups for variable in group.eigenbases)
        return {f"soap.eigenbasis{index}": variable for index, variable in enumerate(variables)}

    @property
    def variables(self) -> dict[str, tf.Variable]:
        """The whole optimizer state, by checkpoint key. All but `eigenbases` start as zeros."""
        state = {"soap.iteration_count": self._iteration_count, "soap.norm": self._average_norm}
        for index, group in enumerate(self.groups):
            state[f"soap.gradient_sum{index}"] = group.gradient_sum
            state[f"soap.first_moment{index}"] = group.first_moment
            state[f"soap.second_moment{index}"] = group.second_moment
        return state | self.covariances | self.eigenbases

    def flatten_gradients(self, gradients: Mapping[str, tf.Tensor]) -> list[tf.Tensor]:
        """Return one scaled vector per group, from `gradients` by variable name."""
        return [
            tf.concat([tf.reshape(gradients[name], [-1]) for name in group.variables], 0)
            * group.learning_rate_scales
            for group in self.groups
        ]

    def apply_gradients(
        self,
        flat_gradients: Sequence[tf.Tensor],
        learning_rate: tf.Tensor,
        is_last_batch: tf.Tensor | bool = True,
    ) -> tf.Tensor:
        """Accumulate `flat_gradients`, and if `is_last_batch`, update the weights with the sum.

        Call it inside a `tf.function`. Returns whether the sum is finite.
        """
        # Selects replace branches throughout: a branch makes an accelerator wait for the host.
        gradients = []
        for group, gradient in zip(self.groups, flat_gradients, strict=True):
            gradients.append(group.gradient_sum + gradient)
            group.gradient_sum.assign(tf.where(is_last_batch, 0.0, gradients[-1]))
        norm = tf.linalg.global_norm(gradients)
        is_finite = tf.math.is_finite(norm)
        is_applied = tf.logical_and(is_finite, is_last_batch)
        increment = tf.cast(is_applied, tf.float32)
        iteration_count = tf.maximum(self._iteration_count.assign_add(increment), 1)
        learning_rate *= increment
        clip_scale = self._compute_clip_scale(norm, iteration_count, is_applied)
        for group, gradient in zip(self.groups, gradients, strict=True):
            clipped = tf.where(is_applied, gradient * clip_scale, 0.0)
            direction = group.compute_direction(clipped, iteration_count, is_applied)
            updates = tf.split(
                learning_rate * (direction * group.learning_rate_scales), group.sizes
            )
            for (name, variable), update in zip(group.variables.items(), updates, strict=True):
                update = tf.reshape(update, variable.shape)
                if name in self._decayed_names:
                    update += learning_rate * self._weight_decay * variable
                variable.assign_sub(update)
        return is_finite

    def _compute_clip_scale(
        self, norm: tf.Tensor, iteration_count: tf.Tensor, is_applied: tf.Tensor
    ) -> tf.Tensor:
        """Return the factor that clips a gradient of `norm`, and update the average norm."""
        is_clipping, average = iteration_count > CLIP_START_ITERATION, self._average_norm
        clipped = tf.where(is_clipping, tf.minimum(norm, CLIP_FACTOR * average), norm)
        updated = tf.where(is_clipping, NORM_DECAY * average + (1 - NORM_DECAY) * clipped, clipped)
        average.assign(tf.where(is_applied, updated, average))
        return tf.math.divide_no_nan(clipped, norm)

    def set_eigenbases(self, eigenbases: Sequence[tf.Tensor]) -> None:
        """Switch to `eigenbases`, which are in the order of `covariances`."""
        remaining = iter(eigenbases)
        for group in self.groups:
            group.set_eigenbases([next(remaining) for _ in group.eigenbases])

    def update_eigenbases(self) -> None:
        """Recompute the eigenbases from the current covariances."""
        self.set_eigenbases(compute_eigenbases(list(self.covariances.values())))
