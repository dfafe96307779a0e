"""A streaming encoder for WebP's lossless bitstream (RFC 9649, section 3).

libwebp needs over 22 bytes a pixel. This encoder works in strips, with the subtract-green
transform, one predictor, one set of prefix codes and no backward references.
"""

import heapq
from collections.abc import Iterator

import numpy as np

from rdcodec.common.arrays import Integers, Samples
from rdcodec.common.tiling import divide_up
from rdcodec.image.raster import RasterImage, iter_strips

SIGNATURE = 0x2F
PREDICTOR_TRANSFORM, SUBTRACT_GREEN_TRANSFORM = 0, 2
GRADIENT_PREDICTOR = 12  # Clamps left + top - top left.
CHANNEL_ORDER = (1, 0, 2, 3)  # Green, red, blue, alpha.
ALPHABET_SIZES = (280, 256, 256, 256)  # Green's includes the 24 length codes.
CODE_LENGTH_ORDER = (17, 18, 0, 1, 2, 3, 4, 5, 16, *range(6, 16))
MAX_CODE_LENGTH = 15
BitFields = list[tuple[int, int]]  # Each value, and its width in bits.


class LosslessEncoder:
    """Encodes an 8-bit RGB or RGBA `image`. `byte_count` is known before the bytes are."""

    def __init__(self, image: RasterImage) -> None:
        self._image = image
        counts = np.zeros((4, 256), np.int64)
        counts[len(image.mode) :, 0] = 1  # Opaque alpha has residual 0.
        for residuals in _iter_residuals(image):
            for channel, plane in enumerate(residuals):
                counts[channel] += np.bincount(plane, minlength=256)
        self._lengths = np.array([_compute_code_lengths(row) for row in counts])
        self._codes = np.array([_assign_codes(row) for row in self._lengths], np.uint64)
        self._header = _build_header(image)
        for row, lengths, size in zip(counts, self._lengths, ALPHABET_SIZES, strict=True):
            self._header += (
                _describe_code(lengths, size)
                if lengths.any()
                else _describe_symbol(int(row.argmax()))
            )
        self._header += _describe_symbol(0)  # The unused distance code.
        bit_count = sum(width for _, width in self._header) + int((counts * self._lengths).sum())
        self.byte_count = divide_up(bit_count, 8)

    def iter_bytes(self) -> Iterator[bytes]:
        """Yield the payload of the VP8L chunk in parts."""
        packer, lengths = _BitPacker(), self._lengths.astype(np.uint64)
        yield packer.pack(*np.array(self._header, np.uint64).T)
        for residuals in _iter_residuals(self._image):
            values, widths = np.zeros((2, residuals.shape[1]), np.uint64)
            for channel, plane in enumerate(residuals):
                indices = plane.astype(np.intp)
                values |= self._codes[channel].take(indices) << widths
                widths += lengths[channel].take(indices)
            yield packer.pack(values, widths)
        yield packer.flush()


def _iter_residuals(image: RasterImage) -> Iterator[Samples]:
    """Yield the (channels, pixels) uint8 prediction residuals of each strip, in `CHANNEL_ORDER`."""
    for rows in iter_strips(image.height, image.width):
        strip = image.samples[max(0, rows.start - 1) : rows.stop]
        planes = np.stack([strip[..., channel] for channel in CHANNEL_ORDER[: len(image.mode)]])
        planes[1:3] -= planes[0]
        gradient = planes[:, 1:, :-1].astype(np.int16) + planes[:, :-1, 1:] - planes[:, :-1, :-1]
        residuals = planes.copy()
        residuals[:, 1:, 1:] -= gradient.clip(0, 255).astype(np.uint8)
        residuals[:, 1:, 0] -= planes[:, :-1, 0]
        residuals[:, 0, 1:] -= planes[:, 0, :-1]
        residuals[3:, 0, 0] -= 255  # The first pixel is predicted to be opaque black.
        yield residuals[:, bool(rows.start) :].reshape(len(planes), -1)


def _compute_code_lengths(counts: Integers) -> Integers:
    """Return Huffman code lengths of at most `MAX_CODE_LENGTH`. A single symbol has length 0."""
    min_count = 1
    while True:
        lengths = np.zeros(len(counts), np.int64)
        nodes = [(max(count, min_count), [symbol]) for symbol, count in enumerate(counts) if count]
        heapq.heapify(nodes)
        while len(nodes) > 1:
            (first_count, first), (second_count, second) = (heapq.heappop(nodes) for _ in range(2))
            lengths[first + second] += 1
            heapq.heappush(nodes, (first_count + second_count, first + second))
        if lengths.max() <= MAX_CODE_LENGTH:
            return lengths
        min_count *= 4


def _assign_codes(lengths: Integers) -> list[int]:
    """Return the canonical codes, reversed because the stream is least significant bit first."""
    codes, position = [0] * len(lengths), 0
    for length, symbol in sorted((int(n), symbol) for symbol, n in enumerate(lengths) if n):
        codes[symbol] = _reverse_bits(position, MAX_CODE_LENGTH)
        position += 1 << MAX_CODE_LENGTH - length
    return codes


def _reverse_bits(value: int, width: int) -> int:
    return int(f"{value:0{width}b}"[::-1], 2)


def _build_header(image: RasterImage) -> BitFields:
    """Return the fields that precede the image's prefix codes."""
    fields = [(SIGNATURE, 8), (image.width - 1, 14), (image.height - 1, 14), (image.has_alpha, 4)]
    fields += [(1, 1), (SUBTRACT_GREEN_TRANSFORM, 2)]
    # The image of predictor modes has the largest blocks, no color cache, and constant pixels.
    fields += [(1, 1), (PREDICTOR_TRANSFORM, 2), (7, 3), (0, 1)]
    for symbol in (GRADIENT_PREDICTOR, 0, 0, 0, 0):
        fields += _describe_symbol(symbol)
    return [*fields, (0, 3)]  # No further transform, no color cache and no meta prefix codes.


def _describe_symbol(symbol: int) -> BitFields:
    """Return the description of a code that has only `symbol`, which then takes no bits."""
    return [(1, 1), (0, 1), (1, 1), (symbol, 8)]


def _describe_code(lengths: Integers, alphabet_size: int) -> BitFields:
    """Return the description of a code by its `lengths`, each of which takes 4 bits."""
    fields = [(0, 1), (len(CODE_LENGTH_ORDER) - 4, 4)]
    fields += [(4 if length <= MAX_CODE_LENGTH else 0, 3) for length in CODE_LENGTH_ORDER]
    padded = [*lengths.tolist(), *[0] * (alphabet_size - len(lengths))]
    return [*fields, (0, 1), *((_reverse_bits(length, 4), 4) for length in padded)]


class _BitPacker:
    """Concatenates uint64 bit fields of under 64 bits, least significant bit first."""

    def __init__(self) -> None:
        self._pending_word, self._pending_bits = np.uint64(0), 0

    def pack(self, values: Integers, widths: Integers) -> bytes:
        """Append the fields, and return the 64-bit words that they complete."""
        ends = np.cumsum(widths) + np.uint64(self._pending_bits)
        starts = ends - widths
        indices, shifts = (starts >> np.uint64(6)).astype(np.intp), starts & np.uint64(63)
        # The first and last field that start in each word. Only the last can overflow it.
        first = np.flatnonzero(np.diff(indices, prepend=-1))
        last = np.append(first[1:], len(values)) - 1
        words = np.zeros(len(first) + 1, np.uint64)
        words[:-1] = np.bitwise_or.reduceat(values << shifts, first)
        words[1:] |= values[last] >> np.uint64(1) >> np.uint64(63) - shifts[last]
        words[0] |= self._pending_word
        word_count, self._pending_bits = divmod(int(ends[-1]), 64)
        self._pending_word = words[word_count]
        return words[:word_count].astype("<u8").tobytes()

    def flush(self) -> bytes:
        """Return the remaining bits, padded to a whole byte."""
        return int(self._pending_word).to_bytes(divide_up(self._pending_bits, 8), "little")
