"""Encoding with the pipeline's internal parameters, and a reference for the error bound."""

import numpy as np
from scipy.ndimage import uniform_filter

import rdcodec
from rdcodec import pipeline
from rdcodec.common.tiling import MAX_TILE_SIZE
from rdcodec.image.raster import RasterImage
from rdcodec.options import EncoderOptions


def compress(
    pixels,
    max_tile_size=MAX_TILE_SIZE,
    use_lossless_fallback=True,
    use_patches=True,
    roi=None,
    **options,
):
    """Return the bitstream of the array `pixels`. `options` are those of `rdcodec.compress`."""
    return pipeline.encode_image(
        RasterImage.from_array(pixels),
        EncoderOptions(**options),
        None if roi is None else RasterImage.from_array(roi),
        max_tile_size=max_tile_size,
        use_lossless_fallback=use_lossless_fallback,
        use_patches=use_patches,
    )


def round_trip(pixels, **options):
    """Return `pixels` after `compress` and decoding."""
    return rdcodec.decompress_array(compress(pixels, **options))


def compute_max_window_rms(expected, actual):
    """Return the largest RMS error of any 64x64 window."""
    errors = np.atleast_3d((expected.astype(float) - actual) ** 2).mean(2)
    return np.sqrt(uniform_filter(errors, np.minimum(64, errors.shape), mode="constant").max())
