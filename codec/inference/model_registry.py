"""The models that ship with the package, by tune and by hash, and the cache of opened models."""

import filecmp
import os
from functools import lru_cache
from pathlib import Path

from rdcodec.errors import FileAccessError, ModelNotFoundError, wrap_errors
from rdcodec.inference.model_file import ModelFile

MODEL_DIRECTORY = Path(__file__).parents[1] / "shipped"
FILES_BY_TUNE = {"ssim": "ssim.rdm", "psnr": "psnr.rdm"}
# Every model that a release has encoded with, by the hash in its bitstreams. A released model
# may have been repacked (`rdcodec.models.export.repack`), so this need not be the file's own hash.
FILES_BY_HASH = {
    "27f3c3b784f51ee4": "ssim.rdm",
    "ac5a4c13bebec0c9": "ssim-0.1.0.rdm",
    "5e3c528311f61453": "psnr.rdm",
}


def get_model_path(tune: str) -> Path:
    """Return the path of the shipped model that encodes for `tune`."""
    if tune not in FILES_BY_TUNE:
        raise ModelNotFoundError(f"tune must be one of {', '.join(FILES_BY_TUNE)}, got {tune!r}")
    return MODEL_DIRECTORY / FILES_BY_TUNE[tune]


def resolve_model_path(model: str | os.PathLike[str]) -> Path:
    """Return the path of `model`, which is the name of a tune or else a path."""
    return get_model_path(str(model)) if model in FILES_BY_TUNE else Path(model)


def _get_shipped_hash(path: Path) -> bytes | None:
    """Return the recorded hash, if `path` is a shipped file or an exact copy of one."""
    for model_hash, name in FILES_BY_HASH.items():
        shipped_path = MODEL_DIRECTORY / name
        with wrap_errors(f"cannot read the model {path}", FileAccessError):
            if path.samefile(shipped_path) or filecmp.cmp(path, shipped_path, shallow=False):
                return bytes.fromhex(model_hash)
    return None


@lru_cache(4)
def _read_model(path: Path, file_version: tuple[int, ...]) -> ModelFile:
    shipped_hash = _get_shipped_hash(path)
    if shipped_hash:  # The shipped file is read, in case the copy has changed since the comparison.
        path = MODEL_DIRECTORY / FILES_BY_HASH[shipped_hash.hex()]
    return ModelFile.read(path, shipped_hash)


def open_model(path: str | os.PathLike[str]) -> ModelFile:
    """Return the model at `path`, which is read again only when the file has changed."""
    with wrap_errors(f"cannot read the model {path}", FileAccessError):
        status = Path(path).stat()
    return _read_model(Path(path).resolve(), (status.st_ino, status.st_mtime_ns, status.st_size))


def find_model(model_hash: bytes, path: str | os.PathLike[str] | None = None) -> ModelFile:
    """Return the model with `model_hash`: the file `path` if given, or else a shipped one."""
    if path:
        model = open_model(path)
        if model.hash == model_hash:
            return model
        remedy = f"{path} is {model.hash.hex()}"
    elif model_hash.hex() in FILES_BY_HASH:
        return open_model(MODEL_DIRECTORY / FILES_BY_HASH[model_hash.hex()])
    else:
        remedy = "give that file as model=PATH"
    raise ModelNotFoundError(f"it was encoded with another model, {model_hash.hex()}; {remedy}")
