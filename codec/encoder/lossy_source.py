"""Preparation of the samples that the network codes."""

from dataclasses import dataclass, field, replace

import numpy as np

from rdcodec.coding.outlier_layer import encode_outlier_layer
from rdcodec.common.arrays import Integers, Samples
from rdcodec.common.sample_range import SampleRange, get_full_range
from rdcodec.common.tiling import Rectangle, TileGrid
from rdcodec.encoder.inpainting import inpaint_samples
from rdcodec.image.range_detection import detect_sample_range
from rdcodec.image.raster import RasterImage


@dataclass(frozen=True)
class LossySource:
    """The color samples to code, as (rows, columns, 1 or 3 channels) within `sample_range`."""

    samples: Samples
    sample_range: SampleRange
    # (rows, columns): 0 where a pixel is invisible or replaced by another layer, so that its error
    # does not count. Such pixels are inpainted. None if there are none.
    mask: Integers | None = None
    outlier_payloads: dict[int, bytes] = field(default_factory=dict)  # By tile index.

    def crop(self, area: Rectangle) -> "LossySource":
        """Return a view of `area`."""
        mask = None if self.mask is None else self.mask[area]
        return LossySource(self.samples[area], self.sample_range, mask)

    def copy_masked_pixels(self, destination: Samples) -> None:
        """Copy the pixels whose error does not count to `destination`, which has the same shape."""
        if self.mask is not None:
            np.copyto(destination, self.samples, where=(self.mask == 0)[..., None])

    def exclude_pixels(self, is_excluded: Integers) -> "LossySource":
        """Return a copy in which the pixels in `is_excluded` are also masked and inpainted."""
        mask = ~is_excluded if self.mask is None else np.logical_and(self.mask, ~is_excluded)
        return _inpaint_source(replace(self, mask=mask))


def _inpaint_source(source: LossySource) -> LossySource:
    assert source.mask is not None
    samples = source.samples.copy()
    inpaint_samples(samples, source.mask)
    return replace(source, samples=samples)


def _reduce_grayscale_rgb(source: LossySource) -> LossySource:
    color = source.samples
    # A subsample rules out most images.
    is_gray = all((samples == samples[..., :1]).all() for samples in (color[::16, ::16], color))
    return replace(source, samples=color[..., :1]) if is_gray else source


def _extract_outliers(source: LossySource, grid: TileGrid) -> LossySource:
    """Move the pixels outside the sample range to the outlier layer.

    The layer also stores one pixel at each end of the range. The decoded image then has the same
    range, so that a later generation is quantized on the same lattice.
    """
    is_outlier, payloads = np.zeros(source.samples.shape[:2], bool), {}
    missing_extremes = set(source.sample_range)
    for index, tile in enumerate(grid):
        samples = source.samples[tile]
        is_visible = True if source.mask is None else source.mask[tile] != 0
        is_outlier[tile] = source.sample_range.find_outliers(samples) & is_visible
        is_stored = is_outlier[tile].copy()
        for value in tuple(missing_extremes):
            if (is_extreme := (samples == value).any(2) & is_visible & ~is_outlier[tile]).any():
                is_stored.flat[is_extreme.argmax()] = True
                missing_extremes.remove(value)
        if is_stored.any():
            payloads[index] = encode_outlier_layer(samples, is_stored)
    source = replace(source, outlier_payloads=payloads)
    return source.exclude_pixels(is_outlier) if is_outlier.any() else source


def prepare_source(image: RasterImage, grid: TileGrid) -> LossySource:
    """Return what the network codes of `image`. Grayscale RGB is reduced to one channel."""
    alpha = image.samples[..., -1] if image.has_alpha and not image.samples[..., -1].all() else None
    source = LossySource(image.color, detect_sample_range(image.color, alpha), alpha)
    source = _reduce_grayscale_rgb(source if alpha is None else _inpaint_source(source))
    is_full_range = source.sample_range == get_full_range(image.samples)
    return source if is_full_range else _extract_outliers(source, grid)
