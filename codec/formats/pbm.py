"""Writing PBM files, which hold one bit for each pixel. `pnm` reads them."""

import warnings
from typing import IO

import numpy as np

from rdcodec.errors import CodecWarning
from rdcodec.formats.pnm import write_header
from rdcodec.image.raster import RasterImage, iter_strips


def write_image(image: RasterImage, file: IO[bytes], quality: int) -> None:
    """Write the 8-bit `image` as binary PBM, with a threshold of 128 on the channels' mean."""
    write_header(image, file, b"P4")
    is_exact = True
    for rows in iter_strips(image.height, image.width):
        gray = image.samples[rows].mean(2, np.float32)
        is_exact = is_exact and bool(((gray == 0) | (gray == 255)).all())
        file.write(np.packbits(gray < 128, 1).tobytes())
    if not is_exact:
        message = "PBM holds only black and white; .png keeps all of the image's colors"
        warnings.warn(message, CodecWarning, stacklevel=2)
