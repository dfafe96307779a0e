"""The compared codecs, each with quality settings that span the useful rates."""

import hashlib
import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
from PIL import Image, features

import rdcodec
from rdcodec.common.arrays import Samples
from rdcodec.common.parallel import count_available_threads
from rdcodec.inference.model_registry import get_model_path, open_model

RDCODEC_QUALITIES = (0, 10, 20, 30, 40, 50, 60, 70)
HIGH_EFFORT_QUALITIES = (7, 24, 42, 60)  # Efforts above 1 are slow: just enough for a BD-rate.
IQ_AVIF_QUALITIES = (10, 22, 35, 48, 60, 72, 84, 93)
PSNR_AVIF_QUALITIES = (8, 20, 32, 44, 56, 68, 80, 88)


@dataclass(frozen=True)
class Codec:
    """An encoder and a decoder of uint8 RGB images."""

    label: str
    fingerprint: str  # Everything but the image and the setting that determines the output.
    settings: Sequence[float]
    encode: Callable[[Samples, float], bytes]
    decode: Callable[[bytes], Samples]
    encode_to_size: Callable[[Samples, int], bytes] | None = None  # Only rdcodec has it.


def _to_rgb(pixels: Samples) -> Samples:
    return np.broadcast_to(np.atleast_3d(pixels), (*pixels.shape[:2], 3))


def _build_pillow_codec(
    label: str, settings: Sequence[float], library: str, **options: Any
) -> Codec:
    def encode(pixels: Samples, quality: float) -> bytes:
        file = io.BytesIO()
        Image.fromarray(pixels).save(file, quality=round(quality), **options)
        return file.getvalue()

    def decode(data: bytes) -> Samples:
        return _to_rgb(np.asarray(Image.open(io.BytesIO(data))))

    fingerprint = repr((features.version("pil"), features.version(library), options))
    return Codec(label, fingerprint, settings, encode, decode)


def build_avif(tune: str, subsampling: str, speed: int = 6) -> Codec:
    """Return libaom's AVIF. The tune is explicit because Pillow's default varies by version."""
    label = f"AVIF {subsampling} tune={tune}" + (f" speed {speed}" if speed != 6 else "")
    options = {"speed": speed, "subsampling": subsampling, "advanced": {"tune": tune}}
    qualities = IQ_AVIF_QUALITIES if tune == "iq" else PSNR_AVIF_QUALITIES
    return _build_pillow_codec(label, qualities, "avif", format="AVIF", **options)


def _build_jpeg_xl() -> Codec:
    threads = count_available_threads()

    def encode(pixels: Samples, distance: float) -> bytes:
        data = imagecodecs.jpegxl_encode(pixels, distance=distance, effort=7, numthreads=threads)
        return bytes(data)

    def decode(data: bytes) -> Samples:
        return _to_rgb(imagecodecs.jpegxl_decode(data, numthreads=threads))

    distances = (20, 12, 7, 4, 2.3, 1.3, 0.8, 0.5)
    return Codec("JPEG XL", f"{imagecodecs.jpegxl_version()} effort 7", distances, encode, decode)


BASELINES = {
    "avif-iq": build_avif("iq", "4:2:0"),
    "avif-psnr": build_avif("psnr", "4:4:4"),
    "avif-444-speed4": build_avif("iq", "4:4:4", speed=4),
    "avif-ssim": build_avif("ssim", "4:2:0"),
    "jpeg-xl": _build_jpeg_xl(),
    "webp": _build_pillow_codec(
        "WebP", (0, 8, 25, 50, 75, 86, 93, 98), "webp", format="WEBP", method=6
    ),
    "jpeg": _build_pillow_codec(
        "JPEG", (5, 12, 25, 45, 70, 85, 93, 97), "libjpeg_turbo", format="JPEG", optimize=True
    ),
}


@cache
def _hash_codec_source() -> str:
    """The version number does not change during development, so the source identifies the code."""
    digest = hashlib.sha256()
    for path in sorted(Path(rdcodec.__file__).parent.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def build_rdcodec(model: str | Path, effort: int = 1, name: str | None = None) -> Codec:
    """Return rdcodec with a tune (a string) or a model file, labeled with `name` or its own."""
    path = model if isinstance(model, Path) else get_model_path(model)
    name = name or Path(model).name
    return Codec(
        f"rdcodec {name}" + (f" effort {effort}" if effort > 1 else ""),
        repr((_hash_codec_source(), open_model(path).hash.hex(), effort)),
        RDCODEC_QUALITIES if effort == 1 else HIGH_EFFORT_QUALITIES,
        lambda pixels, quality: rdcodec.compress(pixels, quality, effort=effort, model=path),
        lambda data: _to_rgb(rdcodec.decompress_array(data, model=path)),
        lambda pixels, size: rdcodec.compress(pixels, target_size=size, effort=effort, model=path),
    )
