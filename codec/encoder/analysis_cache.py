"""Reuse of the analysis transform's output between the trials of a rate search."""

from rdcodec.bitstream.header import LatentParameters
from rdcodec.common.arrays import Floats
from rdcodec.common.tiling import Rectangle, get_origin

MAX_STEP_RATIO = 1.06  # Within this ratio, the latents are nearly proportional to 1 / step.


class AnalysisCache:
    """The latest unquantized slices of each tile's window."""

    def __init__(self) -> None:
        self._entries: dict[tuple[int, int], tuple[float, list[Floats]]] = {}

    def store_slices(
        self, tile: Rectangle, latents: LatentParameters, slices: list[Floats]
    ) -> None:
        """Keep the `slices` that the analysis gave for `tile` under `latents`."""
        self._entries[get_origin(tile)] = latents.quantization_step, slices

    def find_slices(self, tile: Rectangle, latents: LatentParameters) -> list[Floats] | None:
        """Return the stored slices rescaled for `latents`, or None beyond `MAX_STEP_RATIO`."""
        step, slices = self._entries.get(get_origin(tile), (0.0, []))
        ratio = step / latents.quantization_step
        if not 1 / MAX_STEP_RATIO < ratio < MAX_STEP_RATIO:
            return None
        return [slices[0], *(values * ratio for values in slices[1:])]  # Not the hyperlatents.
