"""The learning-rate schedule. Importing this module does not import TensorFlow."""

WARM_UP_ITERATIONS = 60
DECAY_FRACTION = 0.75  # The final fraction of a run, over which the learning rate falls to 0.


def compute_learning_rate_scale(iteration: int, progress: float) -> float:
    """Return the fraction of the peak learning rate at `iteration`, with `progress` in 0..1."""
    return min(1, (iteration + 1) / WARM_UP_ITERATIONS, (1 - progress) / DECAY_FRACTION)
