"""The search for a nominal step at which a measure of the bitstream lies in an interval."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial

from rdcodec.common.quality import MAX_STEP, MIN_STEP
from rdcodec.encoder.error_bound import BlockModes
from rdcodec.encoder.lossy_encoder import BaseLayer, EncodedImage, LossyEncoder, QuantizedTile

MAX_ITERATIONS = 16
# If two steps within this ratio miss on opposite sides, the measure is discontinuous between them.
DISCONTINUITY_RATIO = 1.02
MIN_SECANT_WIDTH = 0.01  # In the step's logarithm. A narrower secant is dominated by noise.
MAX_LOG_STEP_CHANGE = 3
# The limits of a search that keeps the latents: the predicted change in the step's logarithm,
# beyond the residual layer's fraction of the size, and the number of evaluations.
MAX_BOUND_ADJUSTMENT, MAX_BOUND_ITERATIONS = 0.1, 6


@dataclass
class TargetInterval:
    """The acceptable values of a measure that decreases with the nominal step."""

    low: float
    high: float
    slope: float  # With respect to the logarithm of the step. Each search updates the estimate.

    def __contains__(self, value: float) -> bool:
        return self.low <= value <= self.high

    def predict_change(self, value: float) -> float:
        """Return the change in the step's logarithm that moves `value` to the interval's center."""
        change = ((self.low + self.high) / 2 - value) / self.slope
        return min(MAX_LOG_STEP_CHANGE, max(-MAX_LOG_STEP_CHANGE, change))

    def search_step(
        self,
        measure: Callable[[float], float],
        step: float,
        stop_at_discontinuity: bool = False,
        max_iterations: int = MAX_ITERATIONS,
    ) -> float:
        """Evaluate `measure` from `step` on, until a value is acceptable. Return the last step.

        The secant method usually needs two or three evaluations. Bisection replaces it where it
        leaves the bracket.
        """
        values = dict[float, float]()
        too_fine, too_coarse = 0.0, math.inf
        while (step := min(MAX_STEP, max(MIN_STEP, step))) not in values:
            value = measure(step)
            if values:
                previous = next(reversed(values))
                secant = (value - values[previous]) / math.log(step / previous)
                if -math.inf < secant < 0 and abs(math.log(step / previous)) > MIN_SECANT_WIDTH:
                    self.slope = secant
            values[step] = value
            too_fine, too_coarse = (step, too_coarse) if value > self.high else (too_fine, step)
            is_discontinuous = stop_at_discontinuity and too_coarse < DISCONTINUITY_RATIO * too_fine
            if value in self or is_discontinuous or len(values) == max_iterations:
                break
            step *= math.exp(self.predict_change(value))
            if not too_fine < step < too_coarse:
                step = math.sqrt(max(too_fine, MIN_STEP) * min(too_coarse, MAX_STEP))
        return next(reversed(values))


class CandidateSearch:
    """Encodes bitstreams until the `measure` of one is in `target`, and keeps all of them."""

    def __init__(
        self,
        encoder: LossyEncoder,
        target: TargetInterval,
        measure: Callable[[EncodedImage], float],
    ) -> None:
        self._encoder, self._target, self._measure = encoder, target, measure
        self.candidates: list[EncodedImage] = []

    def _measure_bound(
        self, base: BaseLayer, min_modes: BlockModes | None, nominal_step: float
    ) -> float:
        self.candidates.append(self._encoder.complete_bitstream(base, nominal_step, min_modes))
        return self._measure(self.candidates[-1])

    def measure_step(
        self,
        nominal_step: float,
        tiles: list[QuantizedTile] | None = None,
        min_modes: BlockModes | None = None,
    ) -> float:
        """Encode at `nominal_step`, from its `tiles` if they are known, and return the measure.

        A near miss is corrected in the residual layer alone, without running the network again.
        """
        base = self._encoder.encode_base_layer(self._encoder.create_plan(nominal_step), tiles)
        measure_bound = cache(partial(self._measure_bound, base, min_modes))
        value, target = measure_bound(nominal_step), self._target
        residual_fraction = self.candidates[-1].residual_size / len(self.candidates[-1].data)
        is_near = abs(target.predict_change(value)) < MAX_BOUND_ADJUSTMENT + residual_fraction
        if not (residual_fraction and is_near):
            return value
        step = replace(target).search_step(
            measure_bound, nominal_step, max_iterations=MAX_BOUND_ITERATIONS
        )
        return measure_bound(step) if measure_bound(step) in target else value

    def run_search(
        self, initial_step: float, get_tiles: Callable[[float], list[QuantizedTile] | None]
    ) -> None:
        """Search from `initial_step`. `get_tiles` returns a step's latents if they are known."""
        target, measure = self._target, self._measure
        target.search_step(
            lambda x: self.measure_step(x, get_tiles(x)), initial_step, stop_at_discontinuity=True
        )
        too_fine = [candidate for candidate in self.candidates if measure(candidate) > target.high]
        if too_fine and measure(self.candidates[-1]) not in target:
            # The measure jumps where blocks start to need the residual layer. With fixed block
            # modes it is continuous.
            nearest = min(too_fine, key=measure)
            target.search_step(
                partial(self.measure_step, min_modes=nearest.block_modes),
                nearest.nominal_step * DISCONTINUITY_RATIO,
            )
