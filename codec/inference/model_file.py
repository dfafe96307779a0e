"""The model file: a zip archive of ONNX graphs, weights and a description."""

import hashlib
import io
import zipfile
from functools import cached_property
from pathlib import Path

import safetensors.numpy

from rdcodec.bitstream.constants import HASH_BYTES
from rdcodec.errors import FileAccessError, InvalidModelError, LimitExceededError, wrap_errors
from rdcodec.inference.derived_constants import CONSTANTS_MEMBER, Array, ConstantTable
from rdcodec.inference.model_config import (
    CONFIG_MEMBER,
    parse_config,
)

MAX_MODEL_BYTES = 256 << 20
WEIGHTS_MEMBER = "weights.safetensors"


def _check_size(description: str, byte_count: int) -> None:
    if byte_count > MAX_MODEL_BYTES:
        raise LimitExceededError(
            f"{description} of {byte_count} bytes exceeds the limit of {MAX_MODEL_BYTES >> 20} MiB"
        )


class ModelFile:
    """The model archive in `data`, with its validated `config` and the `hash` that identifies it.

    Only the registry passes `shipped_hash`. It marks the package's own files, whose graphs need no
    safety check and which may have been repacked since their hash was recorded.
    """

    def __init__(self, data: bytes, shipped_hash: bytes | None = None) -> None:
        self.is_shipped = shipped_hash is not None
        self.hash = shipped_hash or hashlib.sha256(data).digest()[:HASH_BYTES]
        with wrap_errors("not an rdcodec model file", InvalidModelError):
            self._archive = zipfile.ZipFile(io.BytesIO(data))
        _check_size("the model's content", sum(info.file_size for info in self._archive.infolist()))
        self._member_names = frozenset(self._archive.namelist())
        self.config = parse_config(self.read_member(CONFIG_MEMBER))
        if not self.is_shipped:  # Reading a member verifies its CRC-32.
            for name in self._member_names:
                self.read_member(name)

    @classmethod
    def read(cls, path: Path, shipped_hash: bytes | None = None) -> "ModelFile":
        """Return the model in the file `path`."""
        with wrap_errors(f"cannot read the model {path}", FileAccessError), path.open("rb") as file:
            byte_count = path.stat().st_size
            _check_size("a model file", byte_count)
            data = file.read(byte_count or MAX_MODEL_BYTES)  # A pipe has the size 0.
        return cls(data, shipped_hash)

    def read_member(self, name: str) -> bytes:
        """Return the contents of the archive member `name`."""
        if name not in self._member_names:
            raise InvalidModelError(f"the model has no member {name}")
        with (
            wrap_errors(f"the model's member {name} is corrupt", InvalidModelError),
            self._archive.open(name) as file,
        ):
            return file.read(self._archive.getinfo(name).file_size)

    def read_weights(self) -> dict[str, Array]:
        """Return the stored weights by name."""
        data = self.read_member(WEIGHTS_MEMBER)
        with wrap_errors(f"the model's member {WEIGHTS_MEMBER} is corrupt", InvalidModelError):
            return safetensors.numpy.load(data)

    def serialize_initializers(self, graph_name: str) -> bytes:
        """Return the bytes that complete the graph `graph_name`. Format 1 graphs are complete."""
        if self.config.format_version == 1:
            return b""
        return self.constant_table.serialize_initializers(graph_name)

    @cached_property
    def constant_table(self) -> ConstantTable:
        """The derivation of a format 2 model's constants."""
        return ConstantTable(self.read_member(CONSTANTS_MEMBER), self.read_weights())
