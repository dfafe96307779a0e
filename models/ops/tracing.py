"""Converts a Python function to a TensorFlow graph with low call overhead."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf


def trace_function(function: Callable[..., Any], jit_compile: bool = False) -> Callable[..., Any]:
    """Return `function`, traced once for each combination of argument shapes.

    `tf.function` compares every captured variable at each call, which takes milliseconds.
    """
    polymorphic_function = tf.function(function, autograph=False, jit_compile=jit_compile)
    graphs: dict[tuple[Any, ...], Any] = {}

    def call_graph(*arguments: Any) -> Any:
        tensors = [tf.convert_to_tensor(argument) for argument in arguments]
        shapes = tuple(tuple(tensor.shape) for tensor in tensors)
        if shapes not in graphs:
            graphs[shapes] = polymorphic_function.get_concrete_function(*tensors)
        return graphs[shapes](*tensors)

    return call_graph
