"""Random changes to a training crop that keep it a plausible image."""

from io import BytesIO

import numpy as np
from PIL import Image

from rdcodec.common.arrays import Samples

COLOR_PROBABILITY, NOISE_PROBABILITY, JPEG_PROBABILITY = 0.5, 0.25, 0.08


def _mix_colors(crop: Image.Image, rng: np.random.Generator) -> Image.Image:
    saturation = 0 if rng.random() < 0.06 else 0.4 * 5 ** rng.random()
    permutation = np.eye(3)[rng.permutation(3)] if rng.random() < 0.3 else np.eye(3)
    contrast, brightness = rng.uniform(0.75, 1.2), rng.uniform(108, 148)
    matrix = contrast * (1 / 3 + saturation * (permutation - 1 / 3))
    offsets = np.full(3, brightness - 128 * contrast)
    return crop.convert("RGB", tuple(np.column_stack([matrix, offsets]).flat))


def _add_sensor_noise(crop: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Mostly luma noise, which is white or, as after demosaicing, correlated between neighbors."""
    noise = rng.standard_normal((crop.height + 1, crop.width + 1, 4), np.float32)
    correlation = max(0.0, rng.uniform(-0.5, 1))
    noise = noise[1:] + correlation * noise[:-1]
    noise = noise[:, 1:] + correlation * noise[:, :-1]
    amplitude = 6 * rng.random() ** 2 / (1 + correlation**2)
    noisy = np.asarray(crop) + amplitude * (noise[..., :1] + 0.3 * noise[..., 1:])
    return Image.fromarray(np.clip(np.round(noisy), 0, 255).astype(np.uint8))


def _compress_as_jpeg(crop: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Most users' photographs come from a camera's JPEG encoder."""
    file = BytesIO()
    crop.save(file, "JPEG", quality=int(rng.integers(85, 98)))
    return Image.open(file)


def augment_crop(crop: Image.Image, rng: np.random.Generator) -> Samples:
    """Return one of the square's eight symmetries, possibly with other colors, noise or JPEG."""
    if (symmetry := rng.integers(8)) < len(Image.Transpose):
        crop = crop.transpose(Image.Transpose(symmetry))
    for probability, transform in (
        (COLOR_PROBABILITY, _mix_colors),
        (NOISE_PROBABILITY, _add_sensor_noise),
        (JPEG_PROBABILITY, _compress_as_jpeg),
    ):
        if rng.random() < probability:
            crop = transform(crop, rng)
    return np.asarray(crop)
