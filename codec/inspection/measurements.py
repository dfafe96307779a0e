"""Measurements of one image under one model at one quantization step."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rdcodec.coding.normalization import normalize_samples
from rdcodec.common.arrays import Floats, Reals, Samples
from rdcodec.common.quality import (
    MAX_STEP,
    STEP_SQUARED_LAMBDA,
    get_distortion_weights,
    to_nominal_step,
)
from rdcodec.common.tiling import TileGrid
from rdcodec.entropy.frequency_table import FREQUENCY_TOTAL
from rdcodec.inference.engine import Engine
from rdcodec.inspection import isometry
from rdcodec.inspection.forms import BilinearForm, build_ms_ssim_form, compute_inner_product
from rdcodec.latent_model import LatentModel

PHASE_COUNT = 4  # The polyphase components of a channel are in this many consecutive slices.
QUANTIZATION_VARIANCE = 1 / 12  # In squared steps. A channel above this variance is active.


@dataclass(frozen=True)
class Channel:
    """A latent channel, whose latents are `stride` pixels apart."""

    first_slice: int
    index: int
    stride: int

    def get_views(self, slices: list[Floats]) -> list[Floats]:
        """Return the channel's polyphase components in `slices`."""
        return [values[self.index] for values in slices[self.first_slice :][:PHASE_COUNT]]


class ModelInspector:
    """Measures `pixels`, uint8 (rows, columns, 3) of at most one tile.

    Maps are (rows, columns), and errors are in 8-bit code values.
    """

    def __init__(self, engine: Engine, pixels: Samples, quantization_step: float) -> None:
        self._engine, self._model = engine, LatentModel(engine)
        self._shape, self._strides = pixels.shape[:2], self._model.strides
        nominal_step = min(to_nominal_step(quantization_step, engine.config.distortion), MAX_STEP)
        self._latents = self._model.analyze(pixels, step=nominal_step, quantize=False)
        self._quantization = self._model.quantize(self._latents)
        self._slices, self._step = self._latents.slices, self._latents.quantization_step
        self._rate_condition = engine.config.get_rate_condition(self._step)
        padded_shape = TileGrid.from_size(*self._shape).padded_shape
        self._planes = normalize_samples(pixels, padded_shape, self._step)
        self.channels = [
            Channel(first_slice, index, self._strides[first_slice] // 2)
            for first_slice in range(1, len(self._slices), PHASE_COUNT)
            for index in range(len(self._slices[first_slice]))
        ]

    def compute_bit_map(self) -> Reals:
        """Return each symbol's bits, divided over the pixels that it covers, with the padding."""
        total = np.zeros(self._planes.shape[1:])
        for bits, stride in zip(self._quantization.bits, self._strides, strict=True):
            total += np.kron(bits.sum(0), np.full((stride, stride), stride**-2.0))
        return total

    @cached_property
    def variances(self) -> Reals:
        """The variance of each channel's unquantized latents, in squared steps."""
        return np.array([np.var(channel.get_views(self._slices)) for channel in self.channels])

    def render_traversal(self, channel: Channel, deviations: float) -> Samples:
        """Return the image with all of `channel` shifted by this many standard `deviations`."""
        slices = [values.copy() for values in self._slices]
        shift = deviations * np.std(channel.get_views(slices))
        for view in channel.get_views(slices):
            view += shift
        return self._model.synthesize(replace(self._latents, slices=slices))

    @cached_property
    def _distortion_form(self) -> BilinearForm:
        """The MSE and MS-SSIM terms of the model's loss, on the network's planes.

        A unit costs as many bits as a squared step does under MSE, so slopes compare across models.
        """
        mse_weight, ms_ssim_weight = get_distortion_weights(
            self._step, self._engine.config.distortion
        )
        if not ms_ssim_weight:
            return compute_inner_product
        ms_ssim_form = build_ms_ssim_form(self._planes * self._step + 128)
        unit = STEP_SQUARED_LAMBDA / self._step**2

        def evaluate(v: Reals, w: Reals) -> float:
            ms_ssim_term = ms_ssim_weight * self._planes.size * ms_ssim_form(v, w)
            return (mse_weight * compute_inner_product(v, w) + ms_ssim_term) / unit

        return evaluate

    def compute_jacobian_norms(self) -> Reals:
        """Return, for each channel, the RMS norm of the image's derivative by one latent."""
        squares, rng, point = [], np.random.default_rng(0), _flatten_slices(self._slices)
        for channel in self.channels:
            slices = [np.zeros_like(values) for values in self._slices]
            for view in channel.get_views(slices):
                view += rng.choice([-1, 1], view.shape) * isometry.TANGENT_NORM
            tangent = _flatten_slices(slices)
            change = isometry.compute_differential(self._decode_vector, point, tangent)
            squares.append(
                self._distortion_form(change, change) / compute_inner_product(tangent, tangent)
            )
        return np.sqrt(squares)

    def measure_inner_products(
        self, pair_count: int, seed: int = 0
    ) -> dict[str, isometry.InnerProducts]:
        """Return the isometry test's results for `pair_count` random pairs of tangents."""

        def encode_planes(planes: Reals) -> Reals:
            return _flatten_slices(self._engine.analyze(planes, self._rate_condition))

        probes = self._iter_probes(pair_count, seed)
        return isometry.measure_isometry(encode_planes, self._decode_vector, probes)

    def _iter_probes(self, count: int, seed: int) -> Iterator[isometry.Probe]:
        """Tangents span the channels at one pixel: over all latents, any map appears isometric."""
        rng, point = np.random.default_rng(seed), _flatten_slices(self._slices)
        planes = self._decode_vector(point)
        for _ in range(count):
            mask = [np.zeros(values.shape, bool) for values in self._slices]
            pixel = rng.integers(self._shape)
            for index in range(1 + rng.integers(PHASE_COUNT), len(mask), PHASE_COUNT):
                mask[index][:, *(pixel // self._strides[index])] = True
            tangents = isometry.sample_tangent_pair(_flatten_slices(mask), rng)
            yield isometry.Probe(point, planes, self._distortion_form, tangents)

    def _decode_vector(self, vector: Reals) -> Reals:
        hyperlatents, *slices = self._slices
        parts = np.split(vector, np.cumsum([values.size for values in slices[:-1]]))
        shaped = (part.reshape(values.shape) for part, values in zip(parts, slices, strict=True))
        return self._engine.synthesize([hyperlatents, *shaped], self._rate_condition)

    @cached_property
    def _posterior_variances(self) -> list[Floats]:
        """Each latent's variance, given only its symbol and its table.

        Within its quantization bin, a nonzero is uniform and a zero follows the table's logistic.
        """
        tables, fractions = self._engine.entropy_model.scale_tables, np.linspace(0, 1, 200)[:, None]
        zero_masses = np.array([table.frequencies[table.radius] for table in tables])
        density = np.cosh(fractions * np.arctanh(zero_masses / FREQUENCY_TOTAL)) ** -2.0
        offsets = fractions * np.add(0.5, self._engine.config.dead_zone_offsets)
        by_table = ((density * offsets**2).sum(0) / density.sum(0)).astype(np.float32)
        pairs = zip(self._quantization.symbols, self._quantization.table_indices, strict=True)
        return [
            np.where(
                symbols, np.float32(QUANTIZATION_VARIANCE), by_table.take(indices, mode="clip")
            )
            for symbols, indices in pairs
        ]

    def _to_deviation_map(self, variance: Reals) -> Reals:
        height, width = self._shape
        return self._step * np.sqrt(variance[:, :height, :width].mean(0))

    def propagate_uncertainty(self) -> Reals:
        """Return each pixel's standard deviation due to quantization, from the RV layers."""
        variance = self._engine.compute_variance(
            self._quantization.decoded, self._posterior_variances, self._rate_condition
        )
        return self._to_deviation_map(variance)

    def sample_uncertainty(self, sample_count: int) -> Reals:
        """Return the Monte Carlo estimate of `propagate_uncertainty`."""
        rng, decoded = np.random.default_rng(0), self._quantization.decoded
        center = self._engine.synthesize(decoded, self._rate_condition)
        widths = [np.sqrt(12 * variance) for variance in self._posterior_variances]
        error_sum, square_sum = np.zeros_like(center), np.zeros_like(center)
        for _ in range(sample_count):
            noisy = [
                values + width * (rng.random(values.shape, np.float32) - 0.5)
                for values, width in zip(decoded, widths, strict=True)
            ]
            error = self._engine.synthesize(noisy, self._rate_condition) - center
            error_sum += error
            square_sum += error**2
        variance = np.maximum(square_sum - error_sum**2 / sample_count, 0) / (sample_count - 1)
        return self._to_deviation_map(variance)


def _flatten_slices(slices: list[Reals]) -> Reals:
    """Concatenate all but the hyperlatents, which the synthesis does not read."""
    return np.concatenate(slices[1:], None)
