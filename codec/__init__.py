"""A learned image codec that runs on a plain CPU."""

from typing import TYPE_CHECKING, Any

from rdcodec.errors import (
    CodecError,
    CodecWarning,
    CorruptDataError,
    FileAccessError,
    InvalidArgumentError,
    InvalidModelError,
    LimitExceededError,
    ModelNotFoundError,
    TruncatedDataError,
    UnsupportedInputError,
)

if TYPE_CHECKING:
    from rdcodec.api import (
        compare,
        compress,
        decompress,
        decompress_array,
        decompress_jpeg,
        info,
        read_attachments,
    )
    from rdcodec.latent_model import LatentModel, Latents, load_model

__all__ = [
    "CodecError",
    "CodecWarning",
    "CorruptDataError",
    "FileAccessError",
    "InvalidArgumentError",
    "InvalidModelError",
    "LatentModel",
    "Latents",
    "LimitExceededError",
    "ModelNotFoundError",
    "TruncatedDataError",
    "UnsupportedInputError",
    "compare",
    "compress",
    "decompress",
    "decompress_array",
    "decompress_jpeg",
    "info",
    "load_model",
    "read_attachments",
]


def __getattr__(name: str) -> Any:
    # On first use, so that the command line's help does not wait for NumPy and Pillow.
    if name in ("LatentModel", "Latents", "load_model"):
        from rdcodec import latent_model

        return getattr(latent_model, name)
    if name in __all__:
        from rdcodec import api

        return getattr(api, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
