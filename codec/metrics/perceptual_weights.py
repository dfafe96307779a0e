"""Published parameters of DISTS (Ding et al., 2020) and LPIPS (Zhang et al., 2018).

Both compare the last ReLU output of each of VGG-16's five stages. VGG-16 comes from the
Hugging Face Hub; the other weights are package data (see perceptual_weights.LICENSE).
"""

from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rdcodec.errors import CodecError, FileAccessError, wrap_errors

VGG_REPOSITORY = "timm/vgg16.tv_in1k"
# Indices in torchvision's `features` of each stage's convolutions. Pooling separates the stages.
VGG_LAYER_INDICES = ((0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28))
VGG_STAGE_CHANNELS = (64, 128, 256, 512, 512)
# VGG's input is (rgb - VGG_INPUT_MEAN) / VGG_INPUT_STD, with rgb in [0, 1].
VGG_INPUT_MEAN = (0.485, 0.456, 0.406)
VGG_INPUT_STD = (0.229, 0.224, 0.225)
DISTS_CONSTANT = 1e-6  # c1 and c2 of the paper.

ChannelWeights = list[NDArray[np.float32]]


@dataclass(frozen=True)
class Convolution:
    """A 3x3 convolution with zero padding of 1, followed by a ReLU."""

    kernel: NDArray[np.float32]  # (output channels, input channels, 3, 3)
    bias: NDArray[np.float32]  # (output channels,)


@cache
def load_vgg_stages() -> list[list[Convolution]]:
    """Return VGG-16's 13 convolutions, by stage. The first use downloads 528 MiB."""
    try:
        from huggingface_hub import hf_hub_download
        from safetensors import safe_open
    except ImportError as error:
        raise CodecError(
            "DISTS and LPIPS need the metrics extra: "
            "in rdcodec's source directory, run `pip install '.[metrics]'`"
        ) from error

    with wrap_errors(f"cannot download {VGG_REPOSITORY}", FileAccessError):
        path = hf_hub_download(VGG_REPOSITORY, "model.safetensors")
    with safe_open(path, "np") as file:
        return [
            [
                Convolution(
                    file.get_tensor(f"features.{index}.weight"),
                    file.get_tensor(f"features.{index}.bias"),
                )
                for index in indices
            ]
            for indices in VGG_LAYER_INDICES
        ]


def _load_channel_weights(key: str, channel_counts: tuple[int, ...]) -> ChannelWeights:
    with np.load(Path(__file__).with_suffix(".npz")) as archive:
        return np.split(archive[key], list(accumulate(channel_counts[:-1])))


def load_dists_weights() -> tuple[ChannelWeights, ChannelWeights]:
    """Return alpha (mean terms) and beta (covariance terms), normalized to a joint sum of 1.

    Each has six vectors: one for the RGB image in [0, 1], then one for each VGG stage.
    """
    alpha, beta = (
        _load_channel_weights(key, (3, *VGG_STAGE_CHANNELS))
        for key in ("dists_alpha", "dists_beta")
    )
    total = np.concatenate(alpha + beta).sum()
    return [weights / total for weights in alpha], [weights / total for weights in beta]


def load_lpips_weights() -> ChannelWeights:
    """Return LPIPS-VGG 0.1's weights of squared unit-normalized feature differences, by stage."""
    return _load_channel_weights("lpips", VGG_STAGE_CHANNELS)
