"""Measuring size, time and quality of real encoded files, through a cache."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass
from statistics import fmean

from rdcodec.benchmarks.cache import MeasurementCache, hash_pixels
from rdcodec.benchmarks.codecs import Codec
from rdcodec.benchmarks.curves import Curve, Point
from rdcodec.benchmarks.metrics.registry import Metric
from rdcodec.common.arrays import Samples
from rdcodec.common.parallel import count_available_threads
from rdcodec.common.quality import compute_bpp
from rdcodec.errors import wrap_errors

# Decoded images are scored in batches, which share the reference's VGG features.
MAX_BATCH_IMAGES, MAX_BATCH_PIXELS = 12, 100_000_000


@dataclass(frozen=True)
class RoundTrip:
    """The cached outcome of encoding and decoding one image at one setting."""

    byte_count: int
    encode_ms: float
    decode_ms: float
    decoded_hash: str


@dataclass(frozen=True)
class Measurement:
    """One image under one codec at one setting. `scores` is by metric key."""

    image_name: str
    codec_label: str
    setting: float
    round_trip: RoundTrip
    bpp: float
    scores: Mapping[str, float]


class CodecEvaluator:
    """Measures `codecs` under `metrics`.

    Scores are cached by the reference's and the decoded image's pixels, so they survive any change
    that leaves those equal. With `retime`, cached round trips are run again.
    """

    def __init__(
        self,
        codecs: Sequence[Codec],
        metrics: Sequence[Metric],
        cache: MeasurementCache,
        retime: bool = False,
    ) -> None:
        self._metrics, self._cache, self._retime = metrics, cache, retime
        self._trials = [(codec, float(value)) for codec in codecs for value in codec.settings]
        self._warm_labels: set[str] = set()

    @property
    def points_per_image(self) -> int:
        """The number of measurements that `measure_image` yields."""
        return len(self._trials)

    def measure_image(self, name: str, pixels: Samples) -> Iterator[Measurement]:
        """Yield a measurement for each codec and setting. `pixels` is uint8 RGB."""
        image_hash, (height, width) = hash_pixels(pixels), pixels.shape[:2]
        batch_size = max(1, min(MAX_BATCH_IMAGES, MAX_BATCH_PIXELS // (height * width)))
        pending: list[tuple[Codec, float, RoundTrip]] = []
        unscored: dict[str, Samples] = {}
        for count, (codec, setting) in enumerate(self._trials, 1):
            # The thread count changes the times, and the number of tiles in an AVIF file.
            key = image_hash, codec.fingerprint, setting, count_available_threads()
            record = None if self._retime else self._cache.read(key)
            round_trip = RoundTrip(*record) if record else None
            if not round_trip or None in self._read_scores(image_hash, round_trip).values():
                round_trip, decoded = self._run_round_trip(name, pixels, codec, setting)
                unscored[round_trip.decoded_hash] = decoded
                self._cache.write(key, astuple(round_trip))
            pending.append((codec, setting, round_trip))
            if len(unscored) in (0, batch_size) or count == len(self._trials):
                self._compute_missing_scores(image_hash, pixels, unscored)
                for codec, setting, round_trip in pending:
                    bpp = compute_bpp(round_trip.byte_count, height, width)
                    scores = self._read_scores(image_hash, round_trip)
                    yield Measurement(name, codec.label, setting, round_trip, bpp, scores)
                pending, unscored = [], {}

    def _read_scores(self, image_hash: str, round_trip: RoundTrip) -> dict[str, float]:
        keys = (metric.key for metric in self._metrics)
        return {key: self._cache.read((image_hash, round_trip.decoded_hash, key)) for key in keys}

    def _compute_missing_scores(
        self, image_hash: str, pixels: Samples, decoded_by_hash: Mapping[str, Samples]
    ) -> None:
        for metric in self._metrics:
            missing = {
                key: decoded
                for decoded_hash, decoded in decoded_by_hash.items()
                if self._cache.read(key := (image_hash, decoded_hash, metric.key)) is None
            }
            scores = metric.compute_scores(pixels, list(missing.values())) if missing else []
            for key, score in zip(missing, scores, strict=True):
                self._cache.write(key, score)

    def _run_round_trip(
        self, name: str, pixels: Samples, codec: Codec, setting: float
    ) -> tuple[RoundTrip, Samples]:
        with wrap_errors(f"{name}: {codec.label} failed at setting {setting:g}"):
            if codec.label not in self._warm_labels:  # Times exclude loading the codec.
                codec.decode(codec.encode(pixels[:64, :64].copy(), setting))
                self._warm_labels.add(codec.label)
            start = time.perf_counter()
            data = codec.encode(pixels, setting)
            middle = time.perf_counter()
            decoded = codec.decode(data)
            end = time.perf_counter()
        times_ms = 1000 * (middle - start), 1000 * (end - middle)
        return RoundTrip(len(data), *times_ms, hash_pixels(decoded)), decoded


def group_by_setting(measurements: Sequence[Measurement], codec: Codec) -> list[list[Measurement]]:
    """Return the measurements of `codec`: one list for each of its settings."""
    rows = [row for row in measurements if row.codec_label == codec.label]
    return [[row for row in rows if row.setting == setting] for setting in codec.settings]


def compute_mean_curve(measurements: Sequence[Measurement], codec: Codec) -> Curve:
    """Average the rate and the scores over the images at each setting, as published curves do."""
    points = [
        Point(
            fmean(row.bpp for row in rows),
            {key: fmean(row.scores[key] for row in rows) for key in rows[0].scores},
        )
        for rows in group_by_setting(measurements, codec)
    ]
    return Curve(codec.label, points)
