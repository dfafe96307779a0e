"""Rewrites the golden files of the unreleased bitstream version, and each tune's results."""

import json

import imagecodecs
import numpy as np

import rdcodec
from rdcodec.bitstream.constants import VERSION
from rdcodec.bitstream.container import parse_bitstream
from rdcodec.inference.model_config import MODEL_FORMAT
from rdcodec.options import TUNES

import reference
from golden_files import (
    CONTENTS_PATH,
    DIGESTS_PATH,
    GOLDEN_DIRECTORY,
    RESULTS_PATH,
    compute_content_digests,
    compute_digest,
    decode_golden_file,
    find_model_path,
    get_golden_model_path,
    measure_size_and_psnr,
)
from phone_files import make_ultra_hdr
from samples import encode_with_pillow, load_photograph, make_noise, make_text_page

LAST_RELEASED_VERSION = 1  # Its files, and all earlier ones, never change.
QUALITIES = (20, 45, 75)


def encode_golden_files():
    """Return the bitstreams by name. Those without a tune in their name use the default."""
    compress, photo = rdcodec.compress, load_photograph("astronaut", 100, 150)
    mixed = np.dstack([photo, photo[..., 0] // 64 * 85])
    mixed[:32, :64, :3], mixed[64:, 96:, :3] = (255, 0, 255), make_noise((36, 54, 3))
    mask = np.pad(np.full((30, 40), 255, np.uint8), [(35, 35), (55, 55)])
    sensor_image = photo[:65, :63, 1].astype(np.uint16) * 16 + 100
    sensor_image[7, 9] = 65535
    return {
        **{tune: compress(photo, tune=tune) for tune in TUNES},
        f"format{MODEL_FORMAT}": compress(
            photo[:64, :100], model=get_golden_model_path(MODEL_FORMAT), quality=15
        ),
        "coarse": compress(photo, quality=5),
        "residual": compress(encode_with_pillow(mixed, "PNG", dpi=(300, 300)), quality=70),
        "roi": compress(photo, quality=25, roi=mask),
        "16-bit-gray": compress(sensor_image, quality=60),
        "partitions": compress(np.pad(photo, [(29, 0), (440, 371), (0, 0)]), quality=10),
        "tiles": compress(np.tile(photo[:20], (1, 8, 1)), quality=15),
        "post-filter": compress(
            load_photograph("coffee", 128, 256), tune="psnr", quality=70, effort=2
        ),
        "text": compress(np.hstack([photo[:64, :64], make_text_page(64, 192)])),
        "lossless": compress(mixed[20:50, 40:80], lossless=True),
        "attachments": compress(make_ultra_hdr(photo[:64, :96]), quality=20),
        "reversible-jpeg": compress(make_ultra_hdr(photo[:64, :96]), lossless=True),
    }


def write_json(path, document):
    path.write_text(json.dumps(document, indent=1, sort_keys=True) + "\n")


def write_golden_files():
    digests, contents = (json.loads(path.read_text()) for path in (DIGESTS_PATH, CONTENTS_PATH))
    for name, data in encode_golden_files().items():
        path = GOLDEN_DIRECTORY / f"v{VERSION}-{name}.rdc"
        path.write_bytes(data)
        path.with_suffix(".png").write_bytes(imagecodecs.png_encode(decode_golden_file(data), 9))
        contents[path.stem] = compute_content_digests(data)
        digests.pop(path.stem, None)
        model_path = find_model_path(data)
        if model_path and parse_bitstream(data).header.grid.tile_count == 1:
            slices = reference.decode_latents(data, reference.Model(model_path))
            digests[path.stem] = compute_digest(slices)
    write_json(DIGESTS_PATH, digests)
    write_json(CONTENTS_PATH, {name: entry for name, entry in contents.items() if entry})


def main():
    if VERSION > LAST_RELEASED_VERSION:
        write_golden_files()
    results = {tune: {q: measure_size_and_psnr(tune, q) for q in QUALITIES} for tune in TUNES}
    write_json(RESULTS_PATH, results)


if __name__ == "__main__":
    main()
