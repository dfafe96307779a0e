"""The files in golden/, and the models that decode them."""

import hashlib
from pathlib import Path

import rdcodec
from rdcodec.bitstream.container import parse_bitstream
from rdcodec.inference.model_registry import FILES_BY_HASH, MODEL_DIRECTORY, open_model

from samples import compute_psnr, load_photograph

GOLDEN_DIRECTORY = Path(__file__).with_name("golden")
DIGESTS_PATH = GOLDEN_DIRECTORY / "latents.json"
CONTENTS_PATH = GOLDEN_DIRECTORY / "contents.json"
RESULTS_PATH = GOLDEN_DIRECTORY / "results.json"


def get_golden_model_path(format_version):
    """Return the path of the small, untrained model of this format."""
    return GOLDEN_DIRECTORY / f"format{format_version}.rdm"


def find_model_path(data):
    """Return the path of the golden or shipped model that a bitstream names, if it is lossy."""
    latents = parse_bitstream(data).header.latents
    if not latents:
        return None
    if name := FILES_BY_HASH.get(latents.model_hash.hex()):
        return MODEL_DIRECTORY / name
    paths = GOLDEN_DIRECTORY.glob("*.rdm")
    return next(path for path in paths if open_model(path).hash == latents.model_hash)


def compute_digest(arrays):
    return hashlib.sha256(b"".join(part.astype("<i8").tobytes() for part in arrays)).hexdigest()


def decode_golden_file(data):
    """Return the samples. A shipped model must be found by its hash alone."""
    path = find_model_path(data)
    is_golden_model = path and path.parent == GOLDEN_DIRECTORY
    return rdcodec.decompress_array(data, model=path if is_golden_model else None)


def compute_content_digests(data):
    """Return the SHA-256 of each file that a bitstream holds, by name."""
    files = dict(rdcodec.read_attachments(data))
    if rdcodec.info(data)["reversible_jpeg"]:
        files["original"] = rdcodec.decompress_jpeg(data)
    return {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}


def measure_size_and_psnr(tune, quality):
    image = load_photograph("astronaut", 192, 256)
    data = rdcodec.compress(image, tune=tune, quality=quality)
    psnr = compute_psnr(image, rdcodec.decompress_array(data))
    return {"bytes": len(data), "psnr": round(float(psnr), 2)}
