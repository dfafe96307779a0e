"""The rate-distortion cost of one tile, and the gradient of its distortion term."""

import numpy as np

from rdcodec.bitstream.chunks import get_chunk_size
from rdcodec.coding.latent_coder import CodedTile
from rdcodec.coding.post_filter import apply_post_filter
from rdcodec.coding.residual_layer import apply_residual_layer
from rdcodec.common.arrays import Floats
from rdcodec.common.parallel import WorkerPool
from rdcodec.common.quality import STEP_SQUARED_LAMBDA, get_distortion_weights, to_nominal_step
from rdcodec.common.tiling import TileGrid, get_origin, get_shape, to_relative
from rdcodec.encoder.error_bound import enforce_error_bound
from rdcodec.encoder.filter_fitting import backpropagate_filter
from rdcodec.encoder.tile_context import TileContext
from rdcodec.metrics.ms_ssim_loss import MsSsimLoss


class RdObjective:
    """Costs are in bits: the coded size plus the weighted distortion."""

    def __init__(self, context: TileContext) -> None:
        self._context, plan = context, context.plan
        self._step = plan.latents.quantization_step
        # A pixel's weight is 0 in the padding and where it is masked, and below 1 outside an ROI.
        self._pixel_weights = np.zeros(get_shape(context.extent), np.float32)
        mask, (height, width) = context.source.mask, context.source.samples.shape[:2]
        self._pixel_weights[:height, :width] = 1 if mask is None else mask != 0
        if (roi_map := plan.reconstructor.roi_map).levels is not None:
            self._pixel_weights *= roi_map.compute_gains(context.extent, 1) ** 2
        self._mse_weight, self._ms_ssim_weight = get_distortion_weights(
            min(plan.nominal_step, self._step), context.engine.config.distortion
        )
        if plan.reconstructor.synthesizes_texture:
            # The texture loss is not available here. Without a substitute, the optimizer would
            # zero the texture's symbols, so MSE gets the geometric mean of both steps' lambdas.
            nominal_step = to_nominal_step(self._step, context.engine.config.distortion)
            self._mse_weight = STEP_SQUARED_LAMBDA / (self._step * nominal_step)
        if self._ms_ssim_weight:
            target = context.source_planes * np.float32(self._step)
            self._ms_ssim_loss = MsSsimLoss(target, self._pixel_weights)

    def compute_distortion_gradient(
        self, slices: list[Floats], filter_coefficients: bytes
    ) -> list[Floats]:
        """Return the gradient with respect to `slices`, through the synthesis and the filter."""
        context, step = self._context, np.float32(self._step)
        rate_condition, origin = context.plan.latents.rate_condition, get_origin(context.extent)
        limits, window_slices = np.array([-128, 127], np.float32) / step, context.embed_tile(slices)
        rgb = context.engine.synthesize(window_slices, rate_condition, origin=origin).clip(*limits)
        planes = rgb if context.source.samples.shape[2] == 3 else rgb.mean(0, keepdims=True)
        strips = [strip for _, strip in apply_post_filter(planes, filter_coefficients, 1.0)]
        reconstruction = np.broadcast_to(np.concatenate(strips, 1).clip(*limits), rgb.shape)
        factors = self._pixel_weights * np.float32(2 / 3 * self._mse_weight * step**2)
        gradient = factors * (reconstruction - context.source_planes)
        if self._ms_ssim_weight:
            _, ms_ssim_gradient = self._ms_ssim_loss(reconstruction * step)
            gradient += np.float32(self._ms_ssim_weight * step) * ms_ssim_gradient
        if len(planes) == 1:
            gradient = gradient.mean(0, keepdims=True)
        gradient = backpropagate_filter(planes, filter_coefficients, 1.0, gradient)
        gradients = context.engine.backpropagate(
            window_slices, rate_condition, np.broadcast_to(gradient, rgb.shape), origin=origin
        )
        return context.extract_tile(gradients, gain_power=-1)

    def compute_rd_cost(self, coded: CodedTile, use_all_taps: bool) -> tuple[float, bytes]:
        """Return the cost of the tile as it would be written, and its filter coefficients."""
        context, plan = self._context, self._context.plan
        samples, coefficients = context.reconstruct_samples(coded.decoded, use_all_taps)
        tile = to_relative(context.tile, context.extent)
        source, base = context.source.samples[tile], samples[tile]
        grid = TileGrid(source.shape[0], source.shape[1], *get_shape(tile))
        error_weights = plan.compute_error_weights(context.tile)
        with WorkerPool() as workers:
            payloads = enforce_error_bound(
                source, base, grid, plan, error_weights, workers
            ).payloads
        for payload in payloads.values():
            tables = context.engine.entropy_model.scale_tables
            apply_residual_layer(base, payload, plan.residual_quantizer, tables)
        planes = context.normalize_samples(samples)
        errors = np.square(planes - context.source_planes).mean(0) * self._pixel_weights
        distortion = self._mse_weight * self._step**2 * float(errors[tile].sum(dtype=float))
        if self._ms_ssim_weight:
            loss, _ = self._ms_ssim_loss(planes * np.float32(self._step))
            distortion += self._ms_ssim_weight * loss
        chunks = [*coded.packets, coefficients, *payloads.values()]
        byte_count = sum(get_chunk_size(len(chunk) + 1) for chunk in chunks if chunk)
        return 8 * byte_count + distortion, coefficients
