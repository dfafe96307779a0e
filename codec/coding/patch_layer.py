"""The patch layer: a losslessly coded image with a key color, drawn over a tile."""

import numpy as np
from numpy.typing import NDArray

from rdcodec.coding.lossless import decode_lossless, encode_lossless
from rdcodec.common.arrays import Samples
from rdcodec.common.blocks import merge_channel_masks
from rdcodec.errors import build_corruption_error


def encode_patch_layer(
    samples: Samples, is_patch: NDArray[np.bool_], jpegxl_effort: int, threads: int
) -> bytes:
    """Return the payload for the pixels in `is_patch` of a tile's 8-bit `samples`.

    The first channel of those pixels must leave at least one value unused, for the key color.
    """
    counts = np.bincount(samples[..., 0][is_patch], minlength=256)
    key = np.full(samples.shape[2], counts.argmin(), np.uint8)
    assert not counts.min()
    layer = np.where(is_patch[..., None], samples, key)
    return key.tobytes() + encode_lossless(layer, jpegxl_effort, threads)


def apply_patch_layer(samples: Samples, payload: bytes, threads: int) -> None:
    """Draw the layer in `payload` over a tile's `samples` (rows, columns, channels)."""
    channel_count, layer = samples.shape[2], np.empty(samples.shape, samples.dtype)
    if samples.itemsize != 1:
        raise build_corruption_error("a patch layer requires 8-bit samples")
    decode_lossless(layer, payload[channel_count:], threads)
    key = np.frombuffer(payload[:channel_count], np.uint8)
    np.copyto(samples, layer, where=merge_channel_masks(layer != key)[..., None])
