"""The sections of the speed table. The `max_ratio` of a row is the project's target for it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from PIL import Image

import rdcodec
from rdcodec.benchmarks.codecs import BASELINES, build_avif
from rdcodec.benchmarks.processes import IMPORT_BASELINE, RDCODEC, measure_process
from rdcodec.benchmarks.speed.timing import (
    Row,
    time_call,
    time_external_codec,
    time_process,
)
from rdcodec.common.arrays import Samples
from rdcodec.common.parallel import count_available_threads
from rdcodec.formats import writing
from rdcodec.image.raster import RasterImage, crop_center
from rdcodec.metrics.scores import compute_psnr
from rdcodec.metrics.ssim import compute_ssim_scores
from rdcodec.options import DEFAULT_TUNE, TUNES

AVIF_QUALITY = 56  # About the rate of rdcodec's default quality.
SUBSET_SIZE = 4  # Slow operations use this many images of a set.
TARGET_RATES_BPP = (0.1, 0.25, 0.7, 1.5, 3)
CROP_SIZE = 512
BASE_MEMORY_LIMIT, MEMORY_LIMIT_PER_PIXEL = 400_000_000, 10
RELEASE, MBT2018, CHENG2020 = "release 0.1.0", "mbt2018-mean", "cheng2020-anchor"
# The largest allowed ratio of times, by tune, operation and reference.
MAX_RATIOS = {
    (DEFAULT_TUNE, "encode", "AVIF"): 0.5,
    (DEFAULT_TUNE, "encode", RELEASE): 0.5,
    (DEFAULT_TUNE, "decode", RELEASE): 0.5,
    (DEFAULT_TUNE, "decode", MBT2018): 0.125,
    ("psnr", "decode", MBT2018): 0.5,
}
OPERATIONS = ("encode", "decode")

Timings = list[list[float]]  # The seconds of each of OPERATIONS, by image.


@dataclass(frozen=True)
class Environment:
    """A directory for temporary files, and the interpreters that have the other codecs."""

    temporary_directory: Path
    release_python: Path | None = None
    compressai_python: Path | None = None


@dataclass(frozen=True)
class Workload:
    """A set of uint8 RGB images. Each time is a median over repeats, then over images."""

    name: str
    images: Sequence[Samples]
    repeat_count: int
    environment: Environment

    def _get_path(self, file_name: str) -> Path:
        return self.environment.temporary_directory / f"{id(self)}-{file_name}"

    def _time_round_trips(self, encode: Any, decode: Any) -> Timings:
        decode(encode(self.images[0][:128, :128].copy()))  # Loads the codec.
        timings = []
        for pixels in self.images:
            files: list[bytes] = []
            calls = (
                lambda pixels=pixels, files=files: files.append(encode(pixels)),
                lambda files=files: decode(files[0]),
            )
            timings.append([time_call(call, self.repeat_count) for call in calls])
        return timings

    def _time_tune(self, tune: str) -> Timings:
        return self._time_round_trips(
            partial(rdcodec.compress, tune=tune), rdcodec.decompress_array
        )

    def _time_external(
        self, python: Path | None, codec: str, image_count: int, repeat_count: int
    ) -> Timings:
        if not python:
            return []
        paths = [self._get_path(f"{index}.npy") for index in range(len(self.images[:image_count]))]
        for path, pixels in zip(paths, self.images, strict=False):
            np.save(path, pixels)
        return time_external_codec(python, codec, count_available_threads(), repeat_count, paths)

    @cached_property
    def _default_timings(self) -> Timings:
        return self._time_tune(DEFAULT_TUNE)

    @cached_property
    def _release_timings(self) -> Timings:
        python = self.environment.release_python
        return self._time_external(python, "rdcodec", len(self.images), self.repeat_count)

    @cached_property
    def _bitstream(self) -> bytes:
        return rdcodec.compress(self.images[0])

    @cached_property
    def _source_file(self) -> Path:
        Image.fromarray(self.images[0]).save(path := self._get_path("source.png"), compress_level=1)
        return path

    def compare_codecs(
        self, tunes: Sequence[str], compressai_models: Sequence[str], has_targets: bool = True
    ) -> Iterator[Row]:
        """Yield warm encode and decode times of `tunes`, beside AVIF and the other codecs."""
        avif = BASELINES["avif-psnr"]
        references = {
            "AVIF": self._time_round_trips(lambda x: avif.encode(x, AVIF_QUALITY), avif.decode),
            RELEASE: self._release_timings,
        }
        for model in compressai_models:
            is_fast = model == MBT2018 and self.repeat_count > 1
            counts = (SUBSET_SIZE, self.repeat_count) if is_fast else (1, 1)
            references[model] = self._time_external(
                self.environment.compressai_python, model, *counts
            )
        for tune in tunes:
            timings = self._default_timings if tune == DEFAULT_TUNE else self._time_tune(tune)
            prefix = self.name if tune == DEFAULT_TUNE else f"{self.name}, tune {tune}"
            for index, operation in enumerate(OPERATIONS):
                for name, reference in references.items():
                    max_ratio = MAX_RATIOS.get((tune, operation, name)) if has_targets else None
                    is_listed = name == "AVIF" or max_ratio
                    is_listed = is_listed or (tune == DEFAULT_TUNE and (index or name == RELEASE))
                    if reference and is_listed:
                        value = median(times[index] for times in timings[: len(reference)])
                        reference_value = median(times[index] for times in reference)
                        yield Row(f"{prefix}: {operation}", value, name, reference_value, max_ratio)

    def _time_encodes(self, image_count: int, **options: Any) -> float:
        images = self.images[:image_count]
        return median(time_call(partial(rdcodec.compress, x, **options), 1) for x in images)

    def _compare_with_plain_encode(
        self, label: str, image_count: int, max_ratio: float | None = None, **options: Any
    ) -> Row:
        plain = median(times[0] for times in self._default_timings[:image_count])
        seconds = self._time_encodes(image_count, **options)
        return Row(f"{self.name}: {label}", seconds, "plain encode", plain, max_ratio)

    def measure_size_targets(self, rates_bpp: Sequence[float], image_count: int) -> Iterator[Row]:
        """Yield the time of a size target at each rate, beside a plain encode."""
        for bpp in rates_bpp:
            yield self._compare_with_plain_encode(
                f"target_bpp {bpp:g}", image_count, max_ratio=3, target_bpp=bpp
            )

    def measure_options(self) -> Iterator[Row]:
        """Yield the times of the other encoder options."""
        pixels = self.images[0]
        mask = np.zeros(pixels.shape[:2], np.uint8)
        crop_center(mask, len(mask) // 2, mask.shape[1] // 2)[...] = 255
        for tune in TUNES:
            rdcodec.compress(pixels[:64, :64], tune=tune)  # Loads the model.
        yield self._compare_with_plain_encode("target_psnr 33", SUBSET_SIZE, target_psnr=33)
        yield self._compare_with_plain_encode("quality 100", SUBSET_SIZE, quality=100)
        yield self._compare_with_plain_encode("roi", 1, roi=mask)
        lossless = self._compare_with_plain_encode("lossless", SUBSET_SIZE, lossless=True)
        yield lossless
        if release := self._release_timings[:SUBSET_SIZE]:
            plain = median(times[0] for times in release)
            yield Row(lossless.operation, lossless.value, f"plain encode, {RELEASE}", plain, 5)
        yield self._compare_with_plain_encode("effort 5", 1, effort=5)
        slowest_avif = partial(build_avif("psnr", "4:4:4", speed=0).encode, pixels, AVIF_QUALITY)
        seconds = self._time_encodes(1, effort=9)
        yield Row(f"{self.name}: effort 9", seconds, "AVIF speed 0", time_call(slowest_avif, 1))

    def measure_partial_decode(self) -> Iterator[Row]:
        """Yield the time of decoding the first half of a file."""
        data = self._bitstream
        seconds = time_call(partial(rdcodec.decompress_array, data[: len(data) // 2], partial=True))
        yield Row(f"{self.name}: half of a file", seconds, "full decode", self._full_decode_seconds)

    def measure_ssim(self) -> Iterator[Row]:
        """Yield the time of SSIM and MS-SSIM, if scikit-image is installed as the reference."""
        if find_spec("skimage"):
            from skimage.metrics import structural_similarity

            pair = self.images[0], rdcodec.decompress_array(self._bitstream)
            reference = partial(structural_similarity, *pair, channel_axis=2, gaussian_weights=True)
            seconds = time_call(partial(compute_ssim_scores, *pair))
            operation = f"{self.name}: SSIM and MS-SSIM"
            yield Row(operation, seconds, "scikit-image's SSIM", time_call(reference))

    @property
    def _full_decode_seconds(self) -> float:
        return self._default_timings[0][1]

    def measure_previews(self, factors: Sequence[int]) -> Iterator[Row]:
        """Yield each downscaled decode's time, and its PSNR against the box-filtered full one."""
        full = Image.fromarray(rdcodec.decompress_array(self._bitstream))
        for factor in factors:
            decode = partial(rdcodec.decompress_array, self._bitstream, downscale=factor)
            psnr = compute_psnr(
                np.atleast_3d(np.asarray(full.reduce(factor))), np.atleast_3d(decode())
            )
            operation = f"{self.name}: downscale {factor}, at {psnr:.1f} dB"
            max_ratio = 1 / 8 if factor == 8 else None
            yield Row(
                operation, time_call(decode), "full decode", self._full_decode_seconds, max_ratio
            )

    def measure_crop(self, max_ratio: float | None = None) -> Iterator[Row]:
        """Yield the time and the memory of decoding the central CROP_SIZE x CROP_SIZE pixels."""
        height, width = self.images[0].shape[:2]
        crop = (width - CROP_SIZE) // 2, (height - CROP_SIZE) // 2, CROP_SIZE, CROP_SIZE
        seconds = time_call(partial(rdcodec.decompress_array, self._bitstream, crop=crop))
        operation = f"{self.name}: crop {CROP_SIZE}x{CROP_SIZE}"
        yield Row(operation, seconds, "full decode", self._full_decode_seconds, max_ratio)
        (path := self._get_path("crop.rdc")).write_bytes(self._bitstream)
        peak = measure_process(*RDCODEC, "decompress", path, "--crop", ",".join(map(str, crop)))[1]
        yield _compare_with_memory_limit(f"{operation}, peak memory", peak, CROP_SIZE**2)

    def measure_memory(self, suffixes: Sequence[str]) -> Iterator[Row]:
        """Yield the commands' peak memory, decoding to each format and encoding the result."""
        (bitstream := self._get_path("memory.rdc")).write_bytes(self._bitstream)
        for suffix in suffixes:
            image, output = self._get_path(f"memory.{suffix}"), self._get_path(f"{suffix}.rdc")
            for label, arguments in (
                ("decompress to", ("decompress", bitstream, image)),
                ("compress from", ("compress", image, output)),
            ):
                yield _compare_with_memory_limit(
                    f"{self.name}: {label} .{suffix}, peak memory",
                    measure_process(*RDCODEC, *arguments)[1],
                    self.images[0][..., 0].size,
                )

    def measure_cold_commands(self, include_others: bool) -> Iterator[Row]:
        """Yield the times of commands on the first image, beside their libraries' import time."""
        imports = time_process(*IMPORT_BASELINE, repeat_count=5)
        bitstream = self._get_path("cold.rdc")
        commands: list[tuple[object, ...]] = [
            ("compress", self._source_file, bitstream, "--force"),
            ("decompress", bitstream, "--force"),
        ]
        for arguments in commands + [("info", bitstream), ("--help",)] * include_others:
            seconds = time_process(*RDCODEC, *arguments, repeat_count=5)
            yield Row(f"{self.name}: `rdcodec {arguments[0]}`", seconds, "imports", imports, 1.5)

    def measure_inspection(self) -> Iterator[Row]:
        """Yield the time of `rdcodec inspect` on the first image."""
        arguments = self._source_file, "--output-dir", self._get_path("inspection")
        seconds = time_process(*RDCODEC, "inspect", *arguments)
        plain = self._default_timings[0][0]
        yield Row(f"{self.name}: `rdcodec inspect`", seconds, "plain encode", plain)


def _compare_with_memory_limit(operation: str, peak: int, pixel_count: int) -> Row:
    limit = BASE_MEMORY_LIMIT + MEMORY_LIMIT_PER_PIXEL * pixel_count
    return Row(operation, peak, "memory limit", limit, max_ratio=1, is_memory=True)


def measure_batch(paths: Sequence[Path], directory: Path, output_directory: Path) -> Iterator[Row]:
    """Yield the batch commands' times on `directory`, beside warm calls on its `paths`."""
    encoded, decoded = output_directory / "encoded", output_directory / "decoded"
    seconds = time_process(*RDCODEC, "compress", directory, "--output-dir", encoded)
    serial = time_call(lambda: list(map(rdcodec.compress, paths)), 1)
    yield Row(f"batch compress, {len(paths)} files", seconds, "warm calls", serial)

    def decode_to_png() -> None:
        for path in encoded.rglob("*.rdc"):
            writing.encode_image(
                RasterImage.from_array(rdcodec.decompress_array(path)), writing.PNG
            )

    seconds = time_process(*RDCODEC, "decompress", encoded, "--output-dir", decoded)
    serial = time_call(decode_to_png, 1)
    yield Row(f"batch decompress, {len(paths)} files", seconds, "warm calls, to PNG", serial)
