"""A model's transforms and entropy model on NumPy arrays, without a bitstream."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rdcodec.coding.latent_coder import round_residuals
from rdcodec.coding.roi_map import RoiMap
from rdcodec.common.arrays import Floats, Integers, Reals
from rdcodec.common.parallel import count_available_threads
from rdcodec.common.sample_range import get_full_range
from rdcodec.common.tiling import (
    Rectangle,
    TileGrid,
    check_image_size,
    downscale_rectangle,
    get_origin,
    get_shape,
)
from rdcodec.encoder.lossy_source import LossySource
from rdcodec.encoder.quantization_plan import QuantizationPlan
from rdcodec.encoder.tile_context import TileContext
from rdcodec.entropy.frequency_table import compute_code_lengths
from rdcodec.errors import InvalidArgumentError, UnsupportedInputError
from rdcodec.image.raster import RasterImage
from rdcodec.inference.engine import Engine, load_engine
from rdcodec.inference.model_registry import open_model, resolve_model_path
from rdcodec.options import DEFAULT_TUNE, TUNES, EncoderOptions, RuntimeOptions


@dataclass(frozen=True, eq=False)
class Latents:
    """An image's latents. `slices` may be edited in place or replaced.

    `slices` are float32 (channels, rows, columns) in coding order, in units of
    `quantization_step`; the first holds the hyperlatents. They cover the image padded to multiples
    of 64. `step` is the nominal step. `shape` and `dtype` are those of the image's array.
    """

    slices: list[Floats] = field(repr=False)
    step: float
    quantization_step: float
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    model_hash: str

    @property
    def height(self) -> int:
        """The image's height in pixels."""
        return self.shape[0]

    @property
    def width(self) -> int:
        """The image's width in pixels."""
        return self.shape[1]


@dataclass(frozen=True, eq=False)
class Quantization:
    """The entropy model's results, each a list of (channels, rows, columns) by slice."""

    decoded: list[Floats]  # The predicted means plus the symbols.
    symbols: list[Integers]
    table_indices: list[Integers]
    bits: list[Reals]  # The code length of each symbol.


class LatentModel:
    """The networks of one model. Large images are tiled as in the codec. It is thread-safe."""

    def __init__(self, engine: Engine, max_pixels: int = RuntimeOptions.max_pixels) -> None:
        self.engine, self._max_pixels = engine, max_pixels
        self.strides = [stride for _, stride in engine.config.slices]

    def analyze(
        self,
        array: NDArray[Any],
        quality: float | None = None,
        *,
        step: float | None = None,
        quantize: bool = True,
    ) -> Latents:
        """Return the latents of a uint8 or uint16 array: gray (rows, columns), or RGB.

        `quality` and `step` are as for `compress`. With `quantize`, the latents are rounded as the
        encoder rounds them at effort 1.
        """
        if not isinstance(array, np.ndarray):
            raise InvalidArgumentError(f"array must be a NumPy array, got {type(array).__name__}")
        image, config = RasterImage.from_array(array), self.engine.config
        if image.has_alpha:
            raise UnsupportedInputError(
                f"array.shape={array.shape} includes alpha, which has no latents"
            )
        check_image_size(image.height, image.width, self._max_pixels)
        options = EncoderOptions(quality=quality, step=step)
        nominal_step = options.get_nominal_step(config.default_step, config.distortion)
        plan = self._create_plan(array.shape, image.samples.dtype, nominal_step)
        grid = plan.reconstructor.grid
        source = LossySource(image.samples, plan.reconstructor.sample_range)
        slices = self._allocate_slices(grid, np.float32)
        for tile in grid:
            tile_slices = TileContext(plan, source, tile).latents
            for view, values in zip(self._crop_slices(slices, tile), tile_slices, strict=True):
                view[...] = values
        latents = Latents(
            slices,
            plan.nominal_step,
            plan.latents.quantization_step,
            array.shape,
            image.samples.dtype,
            self.engine.model.hash.hex(),
        )
        return replace(latents, slices=self.quantize(latents).decoded) if quantize else latents

    def quantize(self, latents: Latents) -> Quantization:
        """Round `latents` around the context model's means. Quantized latents do not change."""
        plan, slices = self._validate_latents(latents)
        grid, entropy_model = plan.reconstructor.grid, self.engine.entropy_model
        decoded, symbols, table_indices = (
            self._allocate_slices(grid, dtype) for dtype in (np.float32, np.int16, np.uint8)
        )

        def quantize_tile(tile: Rectangle) -> list[Floats]:
            inputs, tile_symbols, tile_tables = (
                self._crop_slices(arrays, tile) for arrays in (slices, symbols, table_indices)
            )

            def code_slice(
                index: int, area: Rectangle, means: Floats, tables: Integers
            ) -> Integers:
                rounded = round_residuals(self.engine, inputs[index][:, *area] - means, tables)
                tile_symbols[index][:, *area], tile_tables[index][:, *area] = rounded, tables
                return rounded

            height, width = get_shape(tile)
            rate_condition = plan.latents.rate_condition
            return entropy_model.run_context_model(height, width, rate_condition, code_slice)

        for tile in grid:
            outputs = zip(self._crop_slices(decoded, tile), quantize_tile(tile), strict=True)
            for view, values in outputs:
                view[...] = values
        pairs = zip(symbols, table_indices, strict=True)
        bits = [compute_code_lengths(entropy_model.tables, *pair) for pair in pairs]
        return Quantization(decoded, symbols, table_indices, bits)

    def estimate_bits(self, latents: Latents) -> float:
        """Return the code length of the quantized `latents`, without the container's overhead."""
        return float(sum(np.sum(bits, dtype=float) for bits in self.quantize(latents).bits))

    def synthesize(self, latents: Latents) -> NDArray[Any]:
        """Return the image of `latents` as they are, without a post-filter or a residual layer."""
        plan, slices = self._validate_latents(latents)
        array, reconstructor = np.empty(latents.shape, latents.dtype), plan.reconstructor
        samples = np.atleast_3d(array)
        tiles = dict(enumerate(reconstructor.grid))
        tile_slices = (self._crop_slices(slices, tile) for tile in tiles.values())
        for window in reconstructor.iter_windows(tiles, tile_slices, reconstructor.grid.bounds):
            planes = reconstructor.synthesize_window(window, samples.shape[2])
            output, origin = samples[window.output], get_origin(window.output)
            reconstructor.write_samples(output, planes, b"", origin)
        return array

    def _create_plan(
        self, shape: tuple[int, ...], dtype: np.dtype[Any], nominal_step: float
    ) -> QuantizationPlan:
        grid, sample_range = TileGrid.from_size(*shape[:2]), get_full_range(np.empty(0, dtype))
        return QuantizationPlan(self.engine, grid, RoiMap(), sample_range, nominal_step)

    def _get_slice_shapes(self, grid: TileGrid) -> list[tuple[int, int, int]]:
        config, indices = self.engine.config, range(len(self.strides))
        return [config.get_slice_shape(index, *grid.padded_shape) for index in indices]

    def _allocate_slices(self, grid: TileGrid, dtype: Any) -> list[NDArray[Any]]:
        return [np.zeros(shape, dtype) for shape in self._get_slice_shapes(grid)]

    def _crop_slices(self, slices: Sequence[NDArray[Any]], tile: Rectangle) -> list[NDArray[Any]]:
        pairs = zip(slices, self.strides, strict=True)
        return [values[:, *downscale_rectangle(tile, stride)] for values, stride in pairs]

    def _validate_latents(self, latents: Latents) -> tuple[QuantizationPlan, list[Floats]]:
        """Return the plan of `latents` and its slices as float32, if they fit this model."""
        if not isinstance(latents, Latents):
            raise InvalidArgumentError(
                f"latents must be the result of analyze, got {type(latents).__name__}"
            )
        if latents.model_hash != (model_hash := self.engine.model.hash.hex()):
            raise InvalidArgumentError(
                f"latents.model_hash={latents.model_hash} differs from this model's {model_hash}"
            )
        plan = self._create_plan(latents.shape, latents.dtype, latents.step)
        shapes = self._get_slice_shapes(plan.reconstructor.grid)
        if len(latents.slices) != len(shapes):
            raise InvalidArgumentError(
                f"latents.slices must have {len(shapes)} arrays, got {len(latents.slices)}"
            )
        slices = [np.asarray(values, np.float32) for values in latents.slices]
        for index, (values, shape) in enumerate(zip(slices, shapes, strict=True)):
            if values.shape != shape:
                raise InvalidArgumentError(
                    f"latents.slices[{index}] must have the shape {shape}, got {values.shape}"
                )
            if not np.isfinite(values).all():
                raise InvalidArgumentError(f"latents.slices[{index}] contains NaN or infinity")
        return plan, slices


def load_model(
    model: str | os.PathLike[str] = DEFAULT_TUNE,
    *,
    threads: int | None = None,
    max_pixels: int = RuntimeOptions.max_pixels,
    device: str = "cpu",
) -> LatentModel:
    """Return the networks of a tune, such as "psnr", or of the model file at a path."""
    options = RuntimeOptions(model=model, threads=threads, max_pixels=max_pixels, device=device)
    if not model:
        raise InvalidArgumentError(f"model={model!r} must be a path or one of {', '.join(TUNES)}")
    model_file = open_model(resolve_model_path(model))
    engine = load_engine(model_file, options.threads or count_available_threads(), device)
    return LatentModel(engine, max_pixels)
