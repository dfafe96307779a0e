"""A second decoder of the entropy path, from docs/format.md, in Python integers and NumPy int64.

It shares no code with the codec, and uses neither ONNX Runtime nor constriction.
"""

import json
import struct
import zipfile
import zlib
from bisect import bisect_right
from functools import cache
from itertools import accumulate

import numpy as np
import onnx
import safetensors.numpy
from onnx import numpy_helper

FRACTION_BITS = 16  # Every tensor is an int64 with this many fractional bits.
ONE, TOTAL = 1 << FRACTION_BITS, 1 << 24


def to_fixed_point(values):
    scaled = np.asarray(values, np.float64) * ONE
    assert (scaled == np.round(scaled)).all()
    return scaled.astype(np.int64)


def to_integers(x):
    assert not np.any(x % ONE), "expected integer values"
    return x >> FRACTION_BITS


def extract_patches(x, size, pads, stride=1):
    """Return the (channels * size * size, rows, columns) patches of a zero-padded map."""
    top, left, bottom, right = pads
    padded = np.pad(x, [(0, 0), (top, bottom), (left, right)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (size, size), (1, 2))
    windows = windows[:, ::stride, ::stride].transpose(0, 3, 4, 1, 2)
    return windows.reshape(-1, *windows.shape[3:])


def convolve(x, kernel, bias, pads):
    patches = extract_patches(to_integers(x[0]), kernel.shape[-1], pads)
    rows = kernel.reshape(len(kernel), -1)
    # In units of each channel's lowest bit, no partial sum may need more than float32's 24 bits.
    bits = np.bitwise_or.reduce(np.column_stack([rows, bias]), 1) | ONE
    bounds = np.abs(rows) @ np.abs(patches).max((1, 2)) + np.abs(bias)
    assert (bounds // (bits & -bits) < TOTAL).all()
    return (np.tensordot(rows, patches, 1) + bias[:, None, None])[None]


def multiply(a, b):
    assert not (a * b % ONE).any()
    return a * b >> FRACTION_BITS


def quantize(numerator, denominator, zero_point):
    """Divide, round to the nearest integer with ties to even, add `zero_point` and saturate."""
    quotient, remainder = np.divmod(numerator, denominator)
    quotient += 2 * remainder + (quotient & 1) > denominator
    return np.clip(quotient * ONE + zero_point, 0, 255 * ONE)


def to_int8_weights(kernel):
    weights = to_integers(kernel)
    assert np.abs(weights).max() <= 64
    return weights


def convolve_int8(
    x, x_scale, x_zero, kernel, scales, kernel_zero, y_scale, y_zero, bias, **attributes
):
    assert attributes["channels_last"] and not kernel_zero.any()
    planes, stride = to_integers(x[0] - x_zero).transpose(2, 0, 1), attributes["strides"][0]
    patches = extract_patches(planes, kernel.shape[-1], attributes["pads"], stride)
    rows = to_int8_weights(kernel).reshape(len(kernel), -1)
    sums = np.tensordot(rows, patches, 1).transpose(1, 2, 0) + to_integers(bias)
    assert np.abs(sums).max() < TOTAL
    return quantize(sums * x_scale * scales, y_scale * ONE, y_zero)[None]


def add_int8(a, a_scale, a_zero, b, b_scale, b_zero, y_scale, y_zero):
    total = to_integers(a - a_zero) * a_scale + to_integers(b - b_zero) * b_scale
    return quantize(total, y_scale, y_zero)


def depth_to_space(x, blocksize):
    _, _, height, width = x.shape
    blocks = x.reshape(blocksize, blocksize, -1, height, width).transpose(2, 3, 0, 4, 1)
    return blocks.reshape(1, -1, height * blocksize, width * blocksize)


def space_to_depth(x, blocksize):
    n = blocksize
    return np.concatenate([x[:, :, r::n, c::n] for r in range(n) for c in range(n)], 1)


def reshape(x, shape):
    """A length of 0 copies that of the input."""
    return x.reshape([n or x.shape[axis] for axis, n in enumerate(to_integers(shape))])


OPERATORS = {
    "Abs": np.abs,
    "Add": np.add,
    "Cast": lambda x, to: x,
    "Clip": np.clip,
    "Concat": lambda *parts, axis: np.concatenate(parts, axis),
    "Conv": convolve,
    "DepthToSpace": depth_to_space,
    "Floor": lambda x: x >> FRACTION_BITS << FRACTION_BITS,
    "MatMulInteger": lambda x, kernel, zero: (x - zero) @ to_int8_weights(kernel),
    "Mul": multiply,
    "Pad": lambda x, pads: np.pad(x, to_integers(pads).reshape(2, -1).T),
    "QLinearAdd": add_int8,
    "QLinearConv": convolve_int8,
    "QuantizeLinear": quantize,
    "Reshape": reshape,
    "SpaceToDepth": space_to_depth,
    "Split": lambda x, sizes, axis: np.split(x, np.cumsum(to_integers(sizes))[:-1], axis),
    "Transpose": lambda x, perm: x.transpose(perm),
}


def derive_constants(archive):
    """Return each graph's constants by name, from a format 2 model."""
    table = json.loads(archive.read("constants.json"))
    weights = safetensors.numpy.load(archive.read("weights.safetensors"))
    operators = {
        "weight": lambda name: np.float32(weights[name]),
        "literal": np.float32,
        "add": lambda _, a, b: np.add(a, b),
        "multiply": lambda _, a, b: np.multiply(a, b),
        "matmul": lambda _, a, b: np.matmul(a, b),
        "round": lambda _, x: np.round(x),
        "cast": lambda _, x: x,
        "transpose": lambda axes, x: np.transpose(x, axes),
        "reshape": lambda shape, x: np.reshape(x, shape),
        "take": lambda parameter, x: np.take(x, parameter[1], axis=parameter[0]),
        "concatenate": lambda axis, *parts: np.concatenate(parts, axis=axis),
    }

    @cache
    def evaluate(index):
        operator, parameter, *operands = table["operations"][index]
        return operators[operator](parameter, *map(evaluate, operands))

    return {
        graph: {name: evaluate(index) for name, index in indices.items()}
        for graph, indices in table["graphs"].items()
        if f"{graph}.onnx" in archive.namelist()
    }


class Model:
    def __init__(self, path):
        with zipfile.ZipFile(path) as archive:
            self.description = json.loads(archive.read("description.json"))
            derived = derive_constants(archive) if self.description["format"] > 1 else {}
            self.graphs = []
            for index in range(1, len(self.description["slices"])):
                graph = onnx.load_from_string(archive.read(f"context{index}.onnx")).graph
                constants = {item.name: numpy_helper.to_array(item) for item in graph.initializer}
                constants |= derived.get(f"context{index}", {})
                constants = {name: to_fixed_point(value) for name, value in constants.items()}
                self.graphs.append((graph.node, constants))

    def run_context_model(self, height, width, rate_condition, code_slice):
        """Return the slices in units of 1 / 256. `code_slice` gets an index and table indices."""
        shapes, axis = [[height, width]], int(width > height)
        if height * width >= 48 * 64 * 64:
            shapes.append([height, width])
            shapes[0][axis] = (shapes[0][axis] // 64 + 1) // 2 * 64
            shapes[1][axis] -= shapes[0][axis]
        partitions = [self._iter_slices(*shape, rate_condition, code_slice) for shape in shapes]
        return [np.concatenate(parts, 1 + axis) for parts in zip(*partitions, strict=True)]

    def _iter_slices(self, height, width, rate_condition, code_slice):
        tensors = {"position": np.full((1, 1, 1, 1), rate_condition * ONE // 256)}
        classes, (channels, stride) = self.description["side_tables"], self.description["slices"][0]
        rate_class = min((rate_condition + 256) * len(classes) // 512, len(classes) - 1)
        means = np.zeros((1, channels, height // stride, width // stride), np.int64)
        tables = means + np.reshape(classes[rate_class], (-1, 1, 1))
        for index in range(len(self.description["slices"])):
            if index:
                nodes, constants = self.graphs[index - 1]
                tensors |= constants
                for node in nodes:
                    options = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
                    result = OPERATORS[node.op_type](*(tensors[n] for n in node.input), **options)
                    results = result if node.op_type == "Split" else [result]
                    tensors |= zip(node.output, results, strict=True)
                means, tables = tensors[f"means{index}"], to_integers(tensors[f"tables{index}"])
            tensors[f"symbols{index}"] = code_slice(index, tables[0])[None].astype(np.int64) * ONE
            yield (tensors[f"symbols{index}"] + means)[0] >> FRACTION_BITS - 8


def normalize(weights):
    frequencies = [1 + weight * (TOTAL - len(weights)) // sum(weights) for weight in weights]
    frequencies[int(np.argmax(frequencies))] += TOTAL - sum(frequencies)
    return frequencies


class RangeDecoder:
    def __init__(self, data, tables):
        self.words = iter(struct.unpack(f"<{len(data) // 4}I", data))
        self.offset, self.range = next(self.words, 0) << 32 | next(self.words, 0), 2**64 - 1
        self.tables, self.get_cdf = tables, cache(self._compute_cdf)

    def _compute_cdf(self, index, kind):
        table = self.tables[index]
        zero = table[len(table) // 2 - 1]
        if kind == "nonzero":
            table = normalize([0 if n == len(table) // 2 - 1 else f for n, f in enumerate(table)])
        elif kind == "first":
            weights = [zero**k * (TOTAL - zero) * TOTAL ** (31 - k) for k in range(32)]
            table = normalize([*weights, zero**32])
        return [0, *accumulate(table)]

    def read_entry(self, cdf):
        scale = self.range >> 24
        entry = bisect_right(cdf, self.offset // scale) - 1
        self.offset -= scale * cdf[entry]
        self.range = scale * (cdf[entry + 1] - cdf[entry])
        if self.range < 1 << 32:
            self.offset, self.range = self.offset << 32 | next(self.words, 0), self.range << 32
        return entry

    def read_uniform(self, bits):
        return self.read_entry(range(0, TOTAL + 1, TOTAL >> bits))

    def _read_pass(self, symbols, indices_and_tables, kind):
        escaped = []
        for index, table in indices_and_tables:
            radius = len(self.tables[table]) // 2 - 1
            symbols[index] = self.read_entry(self.get_cdf(table, kind)) - radius
            escaped += [index] * int(symbols[index] > radius)
        for index in escaped:
            symbols[index] = self.read_uniform(15) - 16383

    def read(self, table_indices):
        flat = table_indices.ravel().tolist()
        order = sorted(range(len(flat)), key=flat.__getitem__)
        first_dense = next(
            n for n, t in enumerate(self.tables) if TOTAL - t[len(t) // 2 - 1] >= TOTAL // 64
        )
        run_count = sum(table < first_dense for table in flat) // 32
        heads, tails, symbols = [], [], np.zeros(len(flat), np.int64)
        for run in (order[32 * n : 32 * n + 32] for n in range(run_count)):
            first = self.read_entry(self.get_cdf(flat[run[-1]], "first"))
            heads += [(index, flat[run[-1]]) for index in run[first : first + 1]]
            tails += [(index, flat[run[-1]]) for index in run[first + 1 :]]
        self._read_pass(symbols, heads, "nonzero")
        self._read_pass(symbols, tails, "any")
        self._read_pass(symbols, [(n, flat[n]) for n in order[32 * run_count :]], "any")
        return symbols.reshape(table_indices.shape)


def read_varint(data, offset):
    value, shift = 0, 0
    while data[offset] & 0x80:
        value, shift, offset = value | (data[offset] & 0x7F) << shift, shift + 7, offset + 1
    return value | data[offset] << shift, offset + 1


def decode_latents(data, model):
    """Return the slices of a file of one tile, in units of 1 / 256."""
    assert data[:5] in (b"\x89RDC\x01", b"\x89RDC\x02")
    chunks, offset, checksum = [], 5, zlib.crc32(data[:5])
    while offset < len(data):
        length, start = read_varint(data, offset + 1)
        checksum = zlib.crc32(data[offset : start + length], checksum)
        assert data[start + length : start + length + 4] == struct.pack("<I", checksum)
        chunks.append((data[offset] & 0x7F, data[start : start + length]))
        offset = start + length + 4
    header = chunks[0][1]
    width, offset = read_varint(header, 0)
    height, _ = read_varint(header, offset)
    (rate_condition,) = struct.unpack("<h", header[-2:])
    words = b"".join(payload[2:] for chunk_type, payload in chunks if chunk_type == 4)
    decoder, symbols = RangeDecoder(words, model.description["tables"]), []

    def code_slice(index, table_indices):
        symbols.append(decoder.read(table_indices))
        return symbols[-1]

    padded_shape = -(-height // 64) * 64, -(-width // 64) * 64
    latents = model.run_context_model(*padded_shape, rate_condition, code_slice)
    expected = zlib.crc32(b"".join(part.astype("<i2").tobytes() for part in symbols))
    assert decoder.read_uniform(16) << 16 | decoder.read_uniform(16) == expected
    return latents


def compute_noise(channel, row, column):
    """Return one value of the synthesis's noise input."""

    def mix(value):
        value = (value ^ value >> 16) * 0x85EBCA6B % 2**32
        value = (value ^ value >> 13) * 0xC2B2AE35 % 2**32
        return value ^ value >> 16

    value = mix(mix((64 * row + channel) % 2**32) ^ mix((-1 - column // 4) % 2**32))
    return ((value >> 8 * (column % 4)) % 256 - 127.5) / 256


def apply_filter(samples, payload, step):
    """Return the post-filter's output for unrounded (rows, columns, channels) samples."""
    pairs = [(1, 1), (1, 1), (0, 2), (0, 1), (0, 2), (2, 2), (0, 4), (0, 4)]
    offsets = [offset for r, c in pairs for offset in ((r, c), (c, -r))]
    limits = np.repeat([1 / 8, np.inf, 1 / 8, 1 / 2, np.inf, 1 / 2, 1 / 8, np.inf], 2) * step
    height, width, channels = samples.shape
    padded, result = np.pad(samples, [(4, 4), (4, 4), (0, 0)], "edge"), samples.astype(float)
    matrices = np.frombuffer(payload, np.int8).reshape(-1, channels, channels) / 256
    for matrix, (r, c), limit in zip(matrices, offsets, limits, strict=False):
        for top, left in ((4 + r, 4 + c), (4 - r, 4 - c)):
            neighbors = padded[top : top + height, left : left + width]
            result += np.clip(neighbors - samples, -limit, limit) @ matrix
    return result
