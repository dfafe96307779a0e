"""`python -m rdcodec.benchmarks.fidelity`: real files against the TensorFlow network's estimate."""

from dataclasses import astuple, dataclass
from pathlib import Path

import click
import numpy as np

import rdcodec
from rdcodec.benchmarks.command_line import (
    every_option,
    image_directory_argument,
    list_images,
    run_script,
)
from rdcodec.benchmarks.curves import Curve, Point, compute_bd_rate
from rdcodec.benchmarks.metrics.registry import PSNR
from rdcodec.bitstream.chunks import ChunkType
from rdcodec.bitstream.container import parse_bitstream
from rdcodec.common.arrays import Samples
from rdcodec.common.quality import compute_bpp, to_nominal_step
from rdcodec.common.tiling import BLOCK_SIZE, MAX_TILE_SIZE
from rdcodec.entropy.frequency_table import compute_code_lengths
from rdcodec.formats.reading import read_rgb
from rdcodec.image.raster import crop_center
from rdcodec.inference.model_registry import resolve_model_path
from rdcodec.metrics.scores import compute_psnr

QUANTIZATION_STEPS = (11.0, 25.0, 60.0, 150.0)


@dataclass(frozen=True)
class FidelityResult:
    """The rate and PSNR of one image, from the network, its export and a complete file."""

    estimated_bpp: float  # The code length of TensorFlow's symbols under the exported tables.
    logistic_bpp: float  # Their code length under the training distribution.
    float_psnr: float
    payload_bpp: float  # The range coder's output.
    payload_psnr: float  # Without the post-filter and the residual layer.
    file_bpp: float
    file_psnr: float


class FidelityEvaluator:
    """Compares `model`, a tune or a model file, with the TensorFlow network of its weights."""

    def __init__(self, model: str | Path) -> None:
        from rdcodec.models.export.model_import import import_network

        self._model = rdcodec.load_model(model)
        self._model_path = resolve_model_path(model)
        self.network = import_network(self._model.engine.model)

    def evaluate_image(self, pixels: Samples, quantization_step: float) -> FidelityResult:
        """Measure the largest central crop of uint8 RGB `pixels` that is one unpadded tile."""
        from rdcodec.models.export.frequency_tables import compute_table_indices
        from rdcodec.models.network.model import compute_logistic_bits

        height, width = (min(x // BLOCK_SIZE * BLOCK_SIZE, MAX_TILE_SIZE) for x in pixels.shape[:2])
        pixels, pixel_count = crop_center(pixels, height, width), height * width
        network, steps = self.network, np.array([quantization_step], np.float32)
        coded = network.quantize(network.analyze(pixels[None].astype(np.float32), steps), steps)
        float_pixels = np.clip(np.round(network.synthesize(coded.decoded, steps)[0]), 0, 255)
        hyperlatent_bits = network.compute_hyperlatent_bits(np.round(coded.hyperlatents), steps)
        model, engine = self._model, self._model.engine
        estimated_bpp, logistic_bpp = (
            float(np.sum(bits, dtype=float) + np.sum(hyperlatent_bits)) / pixel_count
            for bits in (
                compute_code_lengths(
                    engine.entropy_model.tables,
                    np.asarray(coded.symbols, int),
                    compute_table_indices(coded.log_scales),
                ),
                compute_logistic_bits(coded.symbols, coded.log_scales),
            )
        )
        nominal_step = to_nominal_step(quantization_step, engine.config.distortion)
        data = rdcodec.compress(pixels, step=nominal_step, model=self._model_path)
        tiles = parse_bitstream(data).tile_chunks.get(ChunkType.LATENTS, {}).values()
        payload_size = sum(len(packet) - 1 for packets in tiles for packet in packets)
        return FidelityResult(
            estimated_bpp,
            logistic_bpp,
            compute_psnr(pixels, float_pixels),
            compute_bpp(payload_size, height, width),
            compute_psnr(pixels, model.synthesize(model.analyze(pixels, step=nominal_step))),
            compute_bpp(len(data), height, width),
            compute_psnr(pixels, rdcodec.decompress_array(data, model=self._model_path)),
        )


def _build_curve(rates_and_psnrs: list[tuple[float, float]]) -> Curve:
    return Curve("", [Point(bpp, {PSNR.key: psnr}) for bpp, psnr in rates_and_psnrs])


@click.command()
@image_directory_argument
@click.option("--model", default="psnr", show_default=True, help="A tune or a model file.")
@every_option
def main(directory: Path, model: str, every: int) -> None:
    """Print the cost of export and of range coding on the images in DIRECTORY."""
    from rdcodec.models.ops.tensorflow_config import configure_tensorflow

    configure_tensorflow()
    evaluator, means = FidelityEvaluator(model), []
    images = [read_rgb(path) for path in list_images(directory)[::every]]
    if any(min(pixels.shape[:2]) < BLOCK_SIZE for pixels in images):
        raise click.UsageError(f"every image must be at least {BLOCK_SIZE}x{BLOCK_SIZE} pixels")
    for step in QUANTIZATION_STEPS:
        results = [evaluator.evaluate_image(pixels, step) for pixels in images]
        mean = FidelityResult(*np.mean(list(map(astuple, results)), 0).tolist())
        worst = max((x.payload_bpp / x.estimated_bpp - 1 for x in results), key=abs)
        click.echo(
            f"quantization step {step:g}: payload {mean.payload_bpp:.4f} bpp, "
            f"{mean.payload_bpp / mean.estimated_bpp - 1:+.2%} against the estimate "
            f"(worst image {worst:+.2%}), "
            f"{mean.payload_bpp / mean.logistic_bpp - 1:+.2%} against the logistic"
        )
        means.append(mean)
    anchor = _build_curve([(mean.estimated_bpp, mean.float_psnr) for mean in means])
    curves = {
        "payload": _build_curve([(mean.payload_bpp, mean.payload_psnr) for mean in means]),
        "file": _build_curve([(mean.file_bpp, mean.file_psnr) for mean in means]),
    }
    for name, curve in curves.items():
        if rate := compute_bd_rate(anchor, curve, PSNR):
            click.echo(f"BD-rate of the {name} against the network: {rate.percent:+.2f}%")


if __name__ == "__main__":
    run_script(main)
