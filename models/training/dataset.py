"""Training images, and the crops that are sampled from them."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files
from pathlib import Path

import numpy as np
from PIL import Image

from rdcodec.common.arrays import Samples
from rdcodec.errors import InvalidArgumentError
from rdcodec.formats.reading import read_rgb
from rdcodec.models.training.augmentation import augment_crop

# Photographs inside scikit-image's wheel. Its other samples are downloads, scans or drawings.
SAMPLE_PHOTOGRAPHS = (
    "astronaut.png",
    "brick.png",
    "camera.png",
    "chelsea.png",
    "coffee.png",
    "grass.png",
    "gravel.png",
    "hubble_deep_field.jpg",
    "motorcycle_left.png",
    "motorcycle_right.png",
    "rocket.jpg",
)
MAX_POOL_PIXELS = 1_000_000_000  # Held in memory; beyond this, each image is cropped to its center.
CANDIDATE_COUNT = 3  # Crops that are scored for each one that is trained on.
# Downscaling hides the artifacts of the codec that stored an image, but also its sensor noise.
DOWNSCALED_FRACTION = 0.6

CropLocation = tuple[Image.Image, tuple[int, int, int, int]]  # An image, and a Pillow box in it.


def get_sample_photographs() -> list[Path]:
    """Return the paths of SAMPLE_PHOTOGRAPHS."""
    return [Path(str(files("skimage") / "data" / name)) for name in SAMPLE_PHOTOGRAPHS]


def split_dataset(paths: Sequence[Path]) -> tuple[list[Path], list[Path]]:
    """Return the training images, and every tenth for validation. A single image is in both."""
    training = [path for index, path in enumerate(paths) if index % 10]
    return training or list(paths), list(paths[::10])


def _load_image(path: Path, min_side: int, max_pixels: int) -> Image.Image:
    pixels = read_rgb(path)
    fraction = min(1.0, np.sqrt(max_pixels / pixels[..., 0].size))
    top, left = (int(length * (1 - fraction) / 2) for length in pixels.shape[:2])
    pixels = pixels[top : len(pixels) - top, left : pixels.shape[1] - left]
    padding = [(0, max(0, min_side - length)) for length in pixels.shape[:2]]
    return Image.fromarray(np.pad(pixels, [*padding, (0, 0)], "symmetric"))


def _compute_sampling_weight(image: Image.Image) -> float:
    green = np.asarray(image.getchannel("G"), np.int16)
    mean_gradient = np.abs(np.diff(green[::8])).mean()
    return float(green.size**0.6 * min(1, 0.1 + mean_gradient / 6))


def _estimate_detail(crop: Image.Image) -> float:
    """Roughly proportional to the crop's rate, and never zero."""
    green = np.asarray(crop.getchannel("G"))
    rows, next_rows = green[::4].astype(np.float32), green[1::4]
    gradients = np.abs(np.diff(rows)) + np.abs(next_rows - rows)[:, 1:]
    return 0.05 + float(np.log1p(gradients / 4).mean())


class CropSampler:
    """Samples square crops of `side` pixels, more often from large and detailed images."""

    def __init__(self, paths: Sequence[Path], side: int) -> None:
        if not paths:
            raise InvalidArgumentError("no images to train on")
        self.side, max_pixels = side, MAX_POOL_PIXELS // len(paths)
        with ThreadPoolExecutor() as pool:
            self.images = list(pool.map(lambda path: _load_image(path, side, max_pixels), paths))
        weights = np.array([_compute_sampling_weight(image) for image in self.images])
        self.probabilities = weights / weights.sum()

    def sample_batch(self, count: int, rng: np.random.Generator, augment: bool = True) -> Samples:
        """Return (count, side, side, 3) uint8 crops; without `augment`, as they are stored."""
        crops = (
            augment_crop(self._sample_detailed_crop(rng), rng)
            if augment
            else np.asarray(self._extract_crop(self._sample_location(rng, 1.0)))
            for _ in range(count)
        )
        return np.stack(list(crops))

    def _sample_detailed_crop(self, rng: np.random.Generator) -> Image.Image:
        """A flat crop takes as much time as a detailed one, and gives little gradient."""
        is_downscaled = rng.random(CANDIDATE_COUNT) < DOWNSCALED_FRACTION
        factors = np.where(is_downscaled, 1.1 * 2.5 ** rng.random(CANDIDATE_COUNT), 1.0)
        locations = [self._sample_location(rng, factor) for factor in factors]
        previews = (self._extract_crop(x, Image.Resampling.NEAREST) for x in locations)
        weights = np.array([_estimate_detail(preview) for preview in previews])
        return self._extract_crop(locations[rng.choice(CANDIDATE_COUNT, p=weights / weights.sum())])

    def _sample_location(self, rng: np.random.Generator, factor: float) -> CropLocation:
        image = self.images[rng.choice(len(self.images), p=self.probabilities)]
        size = np.full(2, self.side)
        if factor > 1:
            scaled = min(self.side * factor, *image.size) * rng.uniform(0.92, 1.08, 2)
            size = np.clip(scaled, self.side, image.size).astype(int)
        left, top = rng.integers(0, np.array(image.size) - size + 1)
        return image, (left, top, left + size[0], top + size[1])

    def _extract_crop(
        self, location: CropLocation, resampling: Image.Resampling = Image.Resampling.LANCZOS
    ) -> Image.Image:
        image, box = location
        return image.resize((self.side, self.side), resampling, box)
