"""The outlier layer: a tile's list of pixels that are stored exactly."""

import numpy as np
from numpy.typing import NDArray

from rdcodec.bitstream.primitives import deflate, inflate
from rdcodec.common.arrays import Samples
from rdcodec.errors import build_corruption_error


def _get_record_type(samples: Samples) -> np.dtype[np.void]:
    color = samples.dtype.newbyteorder("<"), samples.shape[2:]
    return np.dtype([("gap", "<u4"), ("color", *color)])


def encode_outlier_layer(samples: Samples, is_outlier: NDArray[np.bool_]) -> bytes:
    """Return the payload for the pixels of `samples` (rows, columns, channels) in `is_outlier`."""
    indices = np.flatnonzero(is_outlier)
    records = np.empty(len(indices), _get_record_type(samples))
    records["gap"], records["color"] = np.diff(indices, prepend=-1) - 1, samples[is_outlier]
    # Bytes of equal significance are stored together, which compresses better.
    return deflate(records.view(np.uint8).reshape(len(records), -1).T.tobytes())


def apply_outlier_layer(samples: Samples, payload: bytes) -> None:
    """Overwrite the pixels that `payload` lists in a tile's `samples` (rows, columns, channels)."""
    record_type, (height, width) = _get_record_type(samples), samples.shape[:2]
    data = np.frombuffer(inflate(payload, height * width * record_type.itemsize), np.uint8)
    if not data.size or data.size % record_type.itemsize:
        raise build_corruption_error(f"invalid outlier layer length {data.size}")
    records = np.frombuffer(data.reshape(record_type.itemsize, -1).T.tobytes(), record_type)
    indices = np.cumsum(records["gap"].astype(np.int64) + 1) - 1
    if indices[-1] >= height * width:
        raise build_corruption_error(
            f"outlier index {indices[-1]} exceeds the tile's {width}x{height}"
        )
    samples[np.divmod(indices, width)] = records["color"]
