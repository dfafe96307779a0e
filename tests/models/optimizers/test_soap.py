from functools import reduce

import numpy as np
import tensorflow as tf

from rdcodec.models.network.layers import Conv
from rdcodec.models.network.parameters import ParameterStore
from rdcodec.models.optimizers import soap
from rdcodec.models.optimizers.soap import Soap


def test_soap_is_adam_in_the_eigenbases_of_the_gradient_covariances():
    gradients = np.random.default_rng(0).normal(size=(8, 3, 3, 4, 5)).astype(np.float32)
    weights = ParameterStore(0)
    kernel, optimizer = weights.add("kernel", np.zeros((3, 3, 4, 5))), Soap(weights)
    for gradient in gradients[:-1]:
        optimizer.apply_gradients(
            optimizer.flatten_gradients({"kernel": gradient}), tf.constant(0.0)
        )
    optimizer.update_eigenbases()
    optimizer.apply_gradients(
        optimizer.flatten_gradients({"kernel": gradients[-1]}), tf.constant(1.0)
    )

    def compute_average(decay, values):
        return np.average(values, 0, decay ** np.arange(len(values))[::-1])

    stack = gradients.reshape(8, 9, 4, 5).astype(float)
    unfolded = [
        np.moveaxis(stack[:-1], axis, 1).reshape(7, stack.shape[axis], -1) for axis in (1, 2, 3)
    ]
    covariances = [compute_average(soap.COVARIANCE_DECAY, g @ g.swapaxes(1, 2)) for g in unfolded]
    basis = reduce(np.kron, [np.linalg.eigh(covariance)[1] for covariance in covariances])
    flat = stack.reshape(8, -1)
    # Squares accumulated in the old basis are redistributed by the squared transition matrix.
    squares = np.vstack([flat[:-1] ** 2 @ basis**2, (flat[-1] @ basis) ** 2])
    update = compute_average(soap.FIRST_MOMENT_DECAY, flat @ basis) / np.sqrt(
        compute_average(soap.SECOND_MOMENT_DECAY, squares)
    )
    assert np.allclose(kernel.numpy().ravel(), -basis @ update, atol=1e-3)


def test_weight_decay_applies_to_branches_only():
    weights = ParameterStore(0)
    branch, trunk = (
        Conv(weights, "branch", 4, 4),
        Conv(weights, "trunk", 4, 4, initial_kernel=np.eye(4)),
    )
    before, optimizer = weights.get_values(), Soap(weights, weight_decay=0.1)
    zero_gradients = {name: np.zeros_like(value) for name, value in before.items()}
    optimizer.apply_gradients(optimizer.flatten_gradients(zero_gradients), tf.constant(0.5))
    assert np.allclose(branch.kernel, 0.95 * before["branch.kernel"])
    assert np.array_equal(trunk.kernel, before["trunk.kernel"])


def test_accumulated_gradients_equal_their_sum():
    gradients = np.random.default_rng(0).normal(size=(3, 2, 4, 5)).astype(np.float32)
    kernels = []
    for iterations in (gradients, gradients.sum(1, keepdims=True)):
        weights = ParameterStore(0)
        kernel, optimizer = weights.add("kernel", np.zeros((4, 5))), Soap(weights)
        for batches in iterations:
            for index, gradient in enumerate(batches, 1):
                flat_gradients = optimizer.flatten_gradients({"kernel": gradient})
                optimizer.apply_gradients(flat_gradients, tf.constant(0.1), index == len(batches))
        kernels.append(kernel.numpy())
    assert np.abs(kernels[0]).max() > 0.1
    assert np.allclose(*kernels, atol=1e-6)
