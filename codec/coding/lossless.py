"""Lossless coding of a tile's samples, as a JPEG XL codestream."""

import imagecodecs
import numpy as np

from rdcodec.common.arrays import Samples
from rdcodec.errors import UnsupportedInputError, build_corruption_error, wrap_errors


def encode_lossless(samples: Samples, jpegxl_effort: int, threads: int) -> bytes:
    """Return the codestream of `samples` (rows, columns, channels)."""
    frames = np.ascontiguousarray(samples)[None]  # With a frame axis, no other axis is ambiguous.
    with wrap_errors("lossless coding failed", UnsupportedInputError):
        return bytes(
            imagecodecs.jpegxl_encode(
                frames,
                lossless=True,
                effort=jpegxl_effort,
                planar=False,
                photometric="gray" if samples.shape[2] == 1 else "rgb",
                usecontainer=False,
                numthreads=threads,
            )
        )


def decode_lossless(samples: Samples, codestream: bytes, threads: int) -> None:
    """Overwrite `samples` with `codestream`, which must have their shape and data type."""
    # With `out`, a codestream of another size or depth is rejected before it is decoded.
    out = np.zeros(samples.shape[:2] if samples.shape[2] == 1 else samples.shape, samples.dtype)
    try:
        decoded = imagecodecs.jpegxl_decode(codestream, index=0, numthreads=threads, out=out)
    except (ValueError, IndexError, RuntimeError) as error:
        raise build_corruption_error("invalid JPEG XL codestream") from error
    samples[...] = decoded.reshape(samples.shape)
