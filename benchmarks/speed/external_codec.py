"""Times a codec that is installed in another environment. It imports nothing from this tree.

Arguments: "rdcodec" or the name of a CompressAI model, the thread count, the repeat count, and
.npy files of uint8 RGB images. It prints each image's encode and decode seconds as JSON.
"""

import json
import sys
import time
from collections.abc import Callable
from statistics import median
from typing import Any

import numpy as np

TILE_SIZE = 1024  # CompressAI would need over 10 GB for 12 megapixels in one pass.
COMPRESSAI_QUALITY = 4

EncodeAndDecode = tuple[Callable[[Any], Any], Callable[[Any], Any]]


def load_rdcodec(threads: int) -> EncodeAndDecode:
    """Return the installed release's functions, at its default settings."""
    import rdcodec

    return (
        lambda pixels: rdcodec.compress(pixels, threads=threads),
        lambda data: rdcodec.decompress_array(data, threads=threads),
    )


def load_compressai(name: str, threads: int) -> EncodeAndDecode:
    """Return the functions of a model with random weights, which affect only its range coding."""
    import torch
    from compressai import zoo

    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    model = zoo.image_models[name](quality=COMPRESSAI_QUALITY).eval()
    model.update(force=True)

    def encode(pixels: Any) -> list[Any]:
        padded = np.pad(pixels, [*((0, -length % 64) for length in pixels.shape[:2]), (0, 0)])
        image = torch.from_numpy(padded).permute(2, 0, 1)[None]
        tiles = (tile for row in image.split(TILE_SIZE, 2) for tile in row.split(TILE_SIZE, 3))
        return [model.compress(tile.contiguous() / 255) for tile in tiles]

    return encode, lambda tiles: [model.decompress(x["strings"], x["shape"]) for x in tiles]


def main(name: str, threads: str, repeat_count: str, *paths: str) -> None:
    """Print the median times of each image, after one untimed round trip."""
    encode, decode = (
        load_rdcodec(int(threads)) if name == "rdcodec" else load_compressai(name, int(threads))
    )
    decode(encode(np.load(paths[0])[:128, :128].copy()))
    medians = []
    for pixels in map(np.load, paths):
        durations = []
        for _ in range(int(repeat_count)):
            start = time.perf_counter()
            data = encode(pixels)
            middle = time.perf_counter()
            decode(data)
            durations.append((middle - start, time.perf_counter() - middle))
        medians.append(list(map(median, zip(*durations, strict=True))))
    print(json.dumps(medians))


if __name__ == "__main__":
    main(*sys.argv[1:])
