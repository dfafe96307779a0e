"""The post-filter: a small filter on the synthesis output, with coefficients stored per tile.

As in H.266's adaptive loop filter, clipped differences let it treat faint texture differently
from strong edges. Planes are (channels, rows, columns) in sample values, and `sample_step` is the
quantization step in the same unit.
"""

from collections.abc import Iterator

import numpy as np

from rdcodec.common.arrays import Floats
from rdcodec.errors import build_corruption_error

# Each tap's row offset, column offset, and the multiple of the step at which its differences are
# clipped. They are ordered by their gain on the validation set, and a filter uses a prefix.
FILTER_TAPS = (
    *((1, 1, 1 / 8), (1, -1, 1 / 8), (1, 1, None), (1, -1, None)),
    *((0, 2, 1 / 8), (2, 0, 1 / 8), (0, 1, 1 / 2), (1, 0, 1 / 2)),
    *((0, 2, None), (2, 0, None), (2, 2, 1 / 2), (2, -2, 1 / 2)),
    *((0, 4, 1 / 8), (4, 0, 1 / 8), (0, 4, None), (4, 0, None)),
)
COEFFICIENT_SCALE = 1 / 256
STRIP_HEIGHT = 32  # A strip's features fit in the cache.


def get_filter_radius(tap_count: int = len(FILTER_TAPS)) -> int:
    """Return the largest offset, in pixels, of the first `tap_count` taps."""
    return max(max(row, abs(column)) for row, column, _ in FILTER_TAPS[:tap_count])


def compute_features(planes: Floats, rows: slice, tap_count: int, sample_step: float) -> Floats:
    """Return the filter's inputs for `rows` of `planes`, as (rows, taps * channels, columns)."""
    channel_count, height, width = planes.shape
    radius, row_count = get_filter_radius(tap_count), rows.stop - rows.start
    pitch = width + 2 * radius
    padded = np.zeros((channel_count, row_count + 2 * radius + 1, pitch), np.float32)
    row_indices = np.arange(rows.start - radius, rows.stop + radius).clip(0, height - 1)
    padded[:, :-1, radius:-radius] = planes[:, row_indices]
    padded[..., :radius] = padded[..., radius, None]
    padded[..., -radius:] = padded[..., -radius - 1, None]
    # In flattened planes an offset is one number, and every operation is one long loop.
    flattened = padded.reshape(channel_count, -1)
    start = radius * pitch + radius
    stop = start + row_count * pitch
    features = np.empty((tap_count, channel_count, stop - start), np.float32)
    for feature, (row_offset, column_offset, limit) in zip(features, FILTER_TAPS, strict=False):
        offset = row_offset * pitch + column_offset
        differences = flattened[:, start : stop + offset] - flattened[:, start - offset : stop]
        if limit:
            differences.clip(-limit * sample_step, limit * sample_step, out=differences)
        np.subtract(differences[:, offset:], differences[:, :-offset], out=feature)
    # One matrix product per row is too small for BLAS to start its own threads.
    return features.reshape(-1, row_count, pitch)[..., :width].swapaxes(0, 1)


def parse_coefficients(coefficients: bytes, channel_count: int) -> Floats:
    """Return a chunk's coefficients as (taps, input channels, output channels)."""
    tap_count, remainder = divmod(len(coefficients), channel_count**2)
    if remainder or tap_count > len(FILTER_TAPS):
        raise build_corruption_error(f"invalid post-filter length {len(coefficients)}")
    integers = np.frombuffer(coefficients, np.int8)
    return integers.reshape(tap_count, channel_count, channel_count) * np.float32(COEFFICIENT_SCALE)


def apply_post_filter(
    planes: Floats, coefficients: bytes, sample_step: float
) -> Iterator[tuple[slice, Floats]]:
    """Yield each strip's rows and filtered planes. Without coefficients, these are views."""
    channel_count, height, _ = planes.shape
    weights = parse_coefficients(coefficients, channel_count)
    for top in range(0, height, STRIP_HEIGHT):
        rows = slice(top, min(top + STRIP_HEIGHT, height))
        strip = planes[:, rows]
        if coefficients:
            features = compute_features(planes, rows, len(weights), sample_step)
            strip = strip + (weights.reshape(-1, channel_count).T @ features).swapaxes(0, 1)
        yield rows, strip
