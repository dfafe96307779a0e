"""A loaded model: its entropy model and its floating-point transforms.

Images and slices are (channels, rows, columns). An image is (samples - 128) / quantization_step,
with sides that are multiples of 64. `origin` is the (top, left) of a window in the whole image.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any

import numpy as np

from rdcodec.common.arrays import Floats
from rdcodec.errors import InvalidModelError
from rdcodec.inference.entropy_model import EntropyModel, build_rate_input
from rdcodec.inference.model_file import ModelFile
from rdcodec.inference.session import GraphSession, SessionConfig, get_output
from rdcodec.inference.texture_noise import generate_noise

Origin = tuple[int, int]

TRANSFORM_GRAPHS = ("analysis", "synthesis", "gradient", "uncertainty")


def _name_slices(prefix: str, slices: Sequence[Floats]) -> dict[str, Any]:
    return {f"{prefix}{n}": np.ascontiguousarray(part[None]) for n, part in enumerate(slices)}


class Engine:
    """Runs `model` as `session_config` says. Its methods are thread-safe."""

    def __init__(self, model: ModelFile, session_config: SessionConfig | None = None) -> None:
        session_config = session_config or SessionConfig()
        self.model, self.config = model, model.config
        previews = [f"preview{factor}" for factor in self.config.preview_slice_counts]
        self._graphs = {
            name: GraphSession(model, name, session_config)
            for name in (*TRANSFORM_GRAPHS, *previews)
        }
        with ThreadPoolExecutor(1) as pool:
            if session_config.threads > 1:  # It loads about as slowly as all context graphs.
                pool.submit(self._graphs["synthesis"].load)  # Its first run reports any error.
            self.entropy_model = EntropyModel(model, session_config)

    def analyze(self, image: Floats, rate_condition: int) -> list[Floats]:
        """Return the unquantized slices of `image`, in coding order."""
        inputs = {"picture": image[None], **build_rate_input(rate_condition)}
        outputs = self._graphs["analysis"].run(inputs)
        return [
            get_output(
                outputs, f"latents{index}", self.config.get_slice_shape(index, *image.shape[1:])
            )
            for index in range(len(self.config.slices))
        ]

    def synthesize(
        self, slices: Sequence[Floats], rate_condition: int, origin: Origin = (0, 0)
    ) -> Floats:
        """Return the image that `slices` represent."""
        inputs = self._build_synthesis_inputs(slices, rate_condition, origin)
        return get_output(self._graphs["synthesis"].run(inputs), "picture", self._get_shape(slices))

    def synthesize_preview(
        self, slices: Sequence[Floats], rate_condition: int, downscale: int
    ) -> Floats:
        """Return an estimate of `synthesize`, averaged over squares of `downscale` pixels a side.

        `slices` are at least the first `config.preview_slice_counts[downscale]`.
        """
        inputs = _name_slices("latents", slices) | build_rate_input(rate_condition)
        outputs = self._graphs[f"preview{downscale}"].run(inputs)
        return get_output(outputs, "picture", self._get_shape(slices, downscale))

    def compute_variance(
        self,
        slices: Sequence[Floats],
        variances: Sequence[Floats],
        rate_condition: int,
        origin: Origin = (0, 0),
    ) -> Floats:
        """Return the variance of `synthesize`, where `slices` have independent `variances`."""
        inputs = self._build_synthesis_inputs(slices, rate_condition, origin)
        inputs |= _name_slices("variances", variances)
        outputs = self._graphs["uncertainty"].run(inputs)
        return get_output(outputs, "variance", self._get_shape(slices))

    def backpropagate(
        self,
        slices: Sequence[Floats],
        rate_condition: int,
        gradient: Floats,
        origin: Origin = (0, 0),
    ) -> list[Floats]:
        """Return the gradient at `slices`, given the `gradient` at the output of `synthesize`."""
        inputs = self._build_synthesis_inputs(slices, rate_condition, origin)
        outputs = self._graphs["gradient"].run(
            inputs | {"pull": np.ascontiguousarray(gradient[None])}
        )
        gradients = [
            get_output(outputs, f"gradient{index}", slices[index].shape)
            for index in range(1, len(slices))
        ]
        return [np.zeros_like(slices[0]), *gradients]

    def _get_shape(
        self, slices: Sequence[Floats], stride: int = 1, channels: int = 3
    ) -> tuple[int, int, int]:
        """Return the shape of a map with this `stride` over the pixels that `slices` cover."""
        rows, columns = (n * self.config.slices[0][1] // stride for n in slices[0].shape[1:])
        return channels, rows, columns

    def _build_synthesis_inputs(
        self, slices: Sequence[Floats], rate_condition: int, origin: Origin
    ) -> dict[str, Any]:
        inputs = _name_slices("latents", slices) | build_rate_input(rate_condition)
        if self.config.noise_channels:
            stride = self.config.noise_stride
            shape = self._get_shape(slices, stride, self.config.noise_channels)
            inputs["noise"] = generate_noise(shape, origin[0] // stride, origin[1] // stride)[None]
        return inputs


@lru_cache(4)
def load_engine(model: ModelFile, threads: int = 1, device: str = "cpu") -> Engine:
    """Return the cached engine of `model`, which has passed its self-test."""
    engine = Engine(model, SessionConfig(threads, device))
    if engine.entropy_model.compute_self_test_checksum() != model.config.self_test_checksum:
        raise InvalidModelError(
            "the model fails its self-test: it is corrupt, or this build of ONNX Runtime "
            "does not compute it exactly"
        )
    return engine
