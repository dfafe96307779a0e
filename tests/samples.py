"""Test images: crops of scikit-image's photographs, and synthetic images."""

import io

import numpy as np
import skimage.data
from PIL import Image, ImageDraw


def load_photograph(name, height, width):
    """Return a height x width crop of `skimage.data.<name>()`."""
    pixels = getattr(skimage.data, name)()
    top, left = (pixels.shape[0] - height) // 4, (pixels.shape[1] - width) // 2
    return np.ascontiguousarray(pixels[top : top + height, left : left + width])


def make_noise(shape, dtype=np.uint8, seed=0):
    """Return uniform noise over the full range of `dtype`."""
    return np.random.default_rng(seed).integers(0, np.iinfo(dtype).max + 1, shape).astype(dtype)


def make_text_page(height=192, width=256):
    """Return an RGB image of colored text on white."""
    page = Image.new("RGB", (width, height), "white")
    draw = ImageDraw.Draw(page)
    for row, color in enumerate(["black", "red", "blue", "green"] * (height // 56)):
        draw.text((4, 14 * row), f"{row * 7919} quartz jackdaws vex {row} big sphinxes", color)
    return np.asarray(page)


def make_stress_images():
    """Return 128x128 RGB images outside the training distribution, by name."""
    rows, columns = np.indices((128, 128))
    red, blue = np.array([255, 0, 0], np.uint8), np.array([0, 0, 255], np.uint8)
    return {
        "noise": make_noise((128, 128, 3)),
        "binary noise": make_noise((128, 128, 3)) // 128 * np.uint8(255),
        "checkerboard": np.where((rows + columns)[..., None] % 2, red, blue),
        "lines": np.where((columns % 9 == 0)[..., None], red, np.uint8(255)),
        "flats": np.where((rows < 50)[..., None], red, blue),
        "gradient": np.dstack([rows * 2, columns * 2, rows + columns]).astype(np.uint8),
        "text": make_text_page(128, 128),
    }


def encode_with_pillow(image, format_name, **options):
    """Return the bytes that Pillow writes for `image`, an array or a PIL image."""
    file = io.BytesIO()
    pil_image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    pil_image.save(file, format_name, **options)
    return file.getvalue()


def compute_psnr(reference, distorted, peak=255):
    """Return the PSNR in dB, with the MSE bounded below by 1e-12."""
    mse = np.mean((np.asarray(reference, float) - np.asarray(distorted)) ** 2)
    return 10 * np.log10(peak**2 / max(mse, 1e-12))
