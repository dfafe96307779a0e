"""The parameters that follow from a nominal step."""

from copy import copy

import numpy as np

from rdcodec.bitstream.header import LatentParameters
from rdcodec.coding.reconstruction import Reconstructor, SynthesisWindow
from rdcodec.coding.residual_layer import ResidualQuantizer
from rdcodec.coding.roi_map import RoiMap
from rdcodec.common.arrays import Floats, Samples
from rdcodec.common.quality import (
    STEP_SQUARED_LAMBDA,
    get_distortion_weights,
    round_to_float32,
    to_quantization_step,
)
from rdcodec.common.sample_range import SampleRange
from rdcodec.common.tiling import Rectangle, TileGrid, get_origin
from rdcodec.encoder.error_map import SUBBLOCK_SIZE
from rdcodec.encoder.filter_fitting import FilterTarget, fit_post_filter
from rdcodec.encoder.lossy_source import LossySource
from rdcodec.inference.engine import Engine


class QuantizationPlan:
    """How one image is quantized and reconstructed. `nominal_step` applies outside any ROI."""

    def __init__(
        self,
        engine: Engine,
        grid: TileGrid,
        roi_map: RoiMap,
        sample_range: SampleRange,
        nominal_step: float,
    ) -> None:
        config = engine.config
        self.engine, self.nominal_step = engine, round_to_float32(nominal_step)
        background_step = to_quantization_step(self.nominal_step, config.distortion)
        stored_map, roi_step = roi_map.clamp_levels(background_step, config.finest_step)
        roi_step = round_to_float32(roi_step)
        self.latents = LatentParameters(
            engine.model.hash, roi_step, config.get_rate_condition(roi_step)
        )
        self.reconstructor = Reconstructor(engine, grid, self.latents, stored_map, sample_range)
        # A least-squares filter would remove synthesized texture, which differs from the source's.
        self.uses_post_filter = not self.reconstructor.synthesizes_texture
        self._requested_map = roi_map
        # In bits per squared error of a pixel, for layers that are optimized for MSE alone.
        self.rd_lambda = STEP_SQUARED_LAMBDA / min(self.nominal_step, roi_step) ** 2
        # Near the model's finest step the latents cannot refine an ROI, so a tighter bound does.
        self._roi_exponent = 2 * min(1.0, 2 - background_step / config.finest_step)

    @property
    def residual_quantizer(self) -> ResidualQuantizer:
        return ResidualQuantizer(self.nominal_step, self.reconstructor.sample_range)

    def replace_nominal_step(self, nominal_step: float) -> "QuantizationPlan":
        """Return a plan with the same latents, but the bound and residuals of `nominal_step`."""
        plan = copy(self)
        plan.nominal_step = round_to_float32(nominal_step)
        return plan

    def compute_error_weights(self, area: Rectangle) -> Floats | float:
        """Return the weight against the error bound of each subblock in `area`."""
        if self._requested_map.levels is None or self._roi_exponent <= 0:
            return 1.0
        return self._requested_map.compute_relative_gains(area, SUBBLOCK_SIZE) ** self._roi_exponent

    def reconstruct_window(
        self, window: SynthesisWindow, source: LossySource, samples: Samples, use_all_taps: bool
    ) -> bytes:
        """Synthesize `window`, fit a post-filter to `source`, and write the result to `samples`.

        `source` and `samples` cover `window.output`. Masked pixels get the source's values, so that
        they have no error. Returns the filter's coefficients.
        """
        reconstructor = self.reconstructor
        planes = reconstructor.synthesize_window(window, samples.shape[2])
        coefficients = b""
        if self.uses_post_filter:
            target = self._build_filter_target(source, window.output)
            coefficients = fit_post_filter(planes, target, reconstructor.sample_step, use_all_taps)
        reconstructor.write_samples(samples, planes, coefficients, get_origin(window.output))
        source.copy_masked_pixels(samples)
        return coefficients

    def _build_filter_target(self, source: LossySource, area: Rectangle) -> FilterTarget:
        mse_weight, _ = get_distortion_weights(
            self.latents.quantization_step, self.engine.config.distortion
        )
        roi_map, samples = self.reconstructor.roi_map, source.samples
        gains = None if roi_map.levels is None else roi_map.compute_gains(area, 1)
        if source.mask is not None:
            gains = (source.mask != 0) * (np.float32(1) if gains is None else gains)
        weight = mse_weight / samples.shape[2] / source.sample_range.scale**2
        return FilterTarget(samples, weight, gains)
