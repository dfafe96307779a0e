"""Efforts above 1: gradient descent on a tile's latents, against the real decoder."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np

from rdcodec.coding.latent_coder import CodedTile
from rdcodec.common.arrays import Floats, Integers
from rdcodec.common.tiling import Rectangle, get_shape
from rdcodec.encoder.rd_objective import RdObjective
from rdcodec.encoder.tile_context import TileContext
from rdcodec.entropy.frequency_table import FrequencyTable

# For efforts 2 to 9. Every effort follows the same trajectory and keeps the best of the lower
# efforts' results and its own, so that the cost never rises with the effort.
ITERATIONS_BY_EFFORT = (4, 7, 10, 13, 16, 20, 25, 31)
FIRST_FREEZE_ITERATION = 10  # Of the coarsest slice. The finest is optimized until the end.
LEARNING_RATE, FIRST_MOMENT_DECAY, SECOND_MOMENT_DECAY, ADAM_EPSILON = 0.6, 0.4, 0.9, 10.0
INITIAL_ROUNDING_FRACTION = 0.5  # The initial point, between the latents and their rounding.
TEMPERATURE, NOISE_AMPLITUDE = 0.5, 1.15
# The annealing factor of those two and the learning rate is 1 / (1 + this) when a slice is frozen.
ANNEALING_RATE = 1.3
DISTORTION_BIAS = 1.15  # Optimized latents do best at a slightly higher rate for their step.
MAX_MODELED_SYMBOL = 64  # Beyond this magnitude, the bit cost grows at a nearly constant slope.


def optimize_latents(context: TileContext, initial: CodedTile, effort: int) -> CodedTile:
    """Return the candidate with the lowest rate-distortion cost, which may be `initial` itself."""
    objective = RdObjective(context)
    optimizer = LatentOptimizer(context, objective, initial)
    best = initial
    best_cost, coefficients = objective.compute_rd_cost(initial, use_all_taps=False)
    for completed, last in pairwise((0, *ITERATIONS_BY_EFFORT[: effort - 1])):
        # The latents adapt to the filter, which is then fitted to them again.
        for iteration in range(completed + 1, last + 1):
            optimizer.run_iteration(iteration, coefficients)
        candidate = context.encode_slices(optimizer.latents, use_dead_zone=False)
        cost, coefficients = objective.compute_rd_cost(candidate, use_all_taps=True)
        if cost < best_cost:
            best, best_cost = candidate, cost
    return best


def _compute_rate_slopes(tables: Sequence[FrequencyTable]) -> Floats:
    """Return, per table, the bit cost of symbol k + 1 minus that of k, from -MAX_MODELED_SYMBOL."""
    symbols = np.arange(-MAX_MODELED_SYMBOL, MAX_MODELED_SYMBOL + 1)
    frequencies = [
        np.take(table.frequencies, symbols.clip(-table.radius, table.radius) + table.radius)
        for table in tables
    ]
    return np.diff(-np.log2(frequencies)).astype(np.float32)


class LatentOptimizer:
    """Adam on the latents, through annealed soft rounding with noise (Agustsson and Theis, 2020).

    Slices are frozen in coding order, so that later ones converge under their final means and
    compensate for the rounding of earlier ones. The context model runs in every iteration but is
    not differentiated.
    """

    def __init__(self, context: TileContext, objective: RdObjective, initial: CodedTile) -> None:
        self._context, self._objective = context, objective
        self.latents = [
            exact + INITIAL_ROUNDING_FRACTION * (rounded - exact)
            for exact, rounded in zip(context.latents, initial.decoded, strict=True)
        ]
        self._first_moments = [np.zeros_like(latents) for latents in self.latents]
        self._second_moments = [np.zeros_like(latents) for latents in self.latents]
        self._rate_slopes = _compute_rate_slopes(context.engine.entropy_model.tables)
        self._rng = np.random.default_rng(0)
        self._freeze_iterations = np.linspace(
            FIRST_FREEZE_ITERATION, ITERATIONS_BY_EFFORT[-1], len(self.latents)
        ).tolist()
        self._freeze_iterations[0] = 0  # The synthesis does not read the hyperlatents.
        reconstructor = context.plan.reconstructor
        if reconstructor.synthesizes_texture:
            # The coarser levels carry the texture's amplitude, which MSE would reduce.
            for index, stride in enumerate(reconstructor.strides):
                if stride > min(reconstructor.strides):
                    self.latents[index], self._freeze_iterations[index] = initial.decoded[index], 0

    def run_iteration(self, iteration: int, filter_coefficients: bytes) -> None:
        """Update `latents` once. `iteration` counts from 1."""
        annealing_factors = {
            index: 1 / (1 + ANNEALING_RATE * iteration / last)
            for index, last in enumerate(self._freeze_iterations)
            if iteration <= last
        }
        decoded, rounding_slopes, rate_gradients = self._apply_soft_rounding(annealing_factors)
        gradients = self._objective.compute_distortion_gradient(decoded, filter_coefficients)
        for index, annealing_factor in annealing_factors.items():
            gradient = DISTORTION_BIAS * gradients[index] + rate_gradients[index]
            gradient *= rounding_slopes[index]
            first, second = self._first_moments[index], self._second_moments[index]
            first += (1 - FIRST_MOMENT_DECAY) * (gradient - first)
            second += (1 - SECOND_MOMENT_DECAY) * (gradient**2 - second)
            denominator = np.sqrt(second / (1 - SECOND_MOMENT_DECAY**iteration)) + ADAM_EPSILON
            rate = LEARNING_RATE * annealing_factor**2 / (1 - FIRST_MOMENT_DECAY**iteration)
            self.latents[index] -= rate * first / denominator

    def _apply_soft_rounding(
        self, annealing_factors: Mapping[int, float]
    ) -> tuple[list[Floats], dict[int, Floats], dict[int, Floats]]:
        """Return the decoded slices and, for unfrozen ones, the rounding's and the rate's slope."""
        context, rate_slopes = self._context, self._rate_slopes
        rounding_slopes = {index: np.empty_like(self.latents[index]) for index in annealing_factors}
        rate_gradients = {index: np.empty_like(self.latents[index]) for index in annealing_factors}

        def code_slice(index: int, area: Rectangle, means: Floats, tables: Integers) -> Floats:
            residuals = self.latents[index][:, *area] - means
            if index not in annealing_factors:
                return np.rint(residuals)
            temperature = TEMPERATURE * annealing_factors[index]
            amplitude = NOISE_AMPLITUDE * annealing_factors[index] ** 2
            gain = float(0.5 / np.tanh(0.5 / temperature))
            floors = np.floor(residuals)
            noise = (self._rng.random(floors.shape, np.float32) - 0.5) * amplitude
            sigmoid = np.tanh((residuals - floors - 0.5 + noise) / temperature)
            is_unclipped = np.abs(sigmoid) * gain <= 0.5
            rounding_slopes[index][:, *area] = (
                (1 - sigmoid**2) * (gain / temperature) * is_unclipped
            )
            symbols = floors.clip(-MAX_MODELED_SYMBOL, MAX_MODELED_SYMBOL - 1).astype(np.int32)
            offsets = tables.astype(np.int32) * rate_slopes.shape[1] + MAX_MODELED_SYMBOL
            rate_gradients[index][:, *area] = rate_slopes.take(offsets + symbols)
            return floors + (0.5 + gain * sigmoid).clip(0, 1)

        decoded = context.engine.entropy_model.run_context_model(
            *get_shape(context.tile), context.plan.latents.rate_condition, code_slice
        )
        return decoded, rounding_slopes, rate_gradients
