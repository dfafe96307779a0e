"""Large HEIC and AVIF output is a grid that libheif and libavif decode."""

import imagecodecs
import numpy as np
import pillow_heif
import pytest

from rdcodec.formats import heif_grid, writing
from rdcodec.formats.isobmff.items import parse_items
from rdcodec.image.metadata import Metadata
from rdcodec.image.raster import RasterImage

from image_files import MAKE, build_exif, open_bytes, read_bytes
from samples import compute_psnr


@pytest.mark.parametrize("suffix", [".avif", ".heic"])
@pytest.mark.parametrize(
    ("mode", "bit_depth"), [("L", 8), ("RGB", 8), ("RGBA", 8), ("RGB", 16), ("RGBA", 16)]
)
def test_a_grid_decodes_to_the_image(monkeypatch, photo, suffix, mode, bit_depth):
    monkeypatch.setattr(heif_grid, "MAX_UNTILED_PIXELS", 0)
    monkeypatch.setattr(heif_grid, "MAX_TILE_SIZE", 64)
    alpha = np.minimum(255, 4 * np.arange(131)).astype(np.uint8) * np.ones((71, 1), np.uint8)
    samples = np.dstack([photo[:71, :131], alpha])[..., : len(mode)]
    metadata = Metadata(exif=build_exif({MAKE: "Maker"})[6:], cicp=b"\x09\x10\0\1")
    image = RasterImage(samples if bit_depth == 8 else samples.astype("u2") * 257, mode, metadata)
    data = writing.encode_image(image, writing.get_output_format(suffix))
    assert len(parse_items(data).primary.references[b"dimg"]) == 6
    actual = read_bytes(data)
    assert (actual.mode, actual.bit_depth, actual.metadata) == (mode, bit_depth, metadata)
    assert compute_psnr(actual.to_8_bit().samples, samples) > 40
    if suffix == ".avif":
        assert imagecodecs.avif_decode(data).shape[:2] == open_bytes(data).size[::-1] == (71, 131)
    else:
        assert pillow_heif.open_heif(data).size == (131, 71)
