"""The `.xla` file: a zip archive of StableHLO programs and the constants that they read."""

import io
import json
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from rdcodec.common.filesystem import write_atomically
from rdcodec.errors import CorruptDataError, wrap_errors

MANIFEST_NAME = "manifest.json"
# The options that the programs depend on.
COMPILED_KEYS = ("distortion", "rv", "optimiser", "batch", "crop")
# The programs besides the training phases, which are named after their objectives.
VALIDATE_PROGRAM, EIGENBASES_PROGRAM = "validate", "set_eigenbases"


@dataclass(frozen=True)
class Program:
    """A StableHLO module whose parameters are its inputs and then `captured_names`.

    It returns a tuple that starts with the new values of `updated_names`, then its results.
    """

    text: str
    captured_names: list[str]  # Of variables and constants.
    updated_names: list[str]  # Of variables.
    output_types: list[tuple[list[int], str]]  # (shape, dtype)


@dataclass(frozen=True)
class ProgramArchive:
    """The contents of a `.xla` file."""

    options: dict[str, Any]  # The values of COMPILED_KEYS.
    architecture: dict[str, Any]
    variable_shapes: dict[str, list[int]]
    weight_names: list[str]
    covariance_names: list[str]
    eigenbasis_names: list[str]
    programs: dict[str, Program]
    constants: dict[str, NDArray[Any]]

    def write(self, path: Path) -> None:
        """Replace `path` atomically."""
        manifest = vars(self) | {
            "programs": list(self.programs),
            "constants": {
                name: (array.shape, array.dtype.name) for name, array in self.constants.items()
            },
        }
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(MANIFEST_NAME, json.dumps(manifest))
            for name, program in self.programs.items():
                archive.writestr(f"programs/{name}", json.dumps(vars(program)))
            for name, array in self.constants.items():
                archive.writestr(f"constants/{name}", array.tobytes())
        write_atomically(path, buffer.getvalue())

    @classmethod
    def read(cls, path: Path) -> "ProgramArchive":
        """Read the file that `write` wrote."""
        with (
            wrap_errors(f"cannot read the exported programs {path}", CorruptDataError),
            zipfile.ZipFile(path) as archive,
        ):
            manifest = json.loads(archive.read(MANIFEST_NAME))
            manifest["programs"] = {
                name: Program(**json.loads(archive.read(f"programs/{name}")))
                for name in manifest["programs"]
            }
            manifest["constants"] = {
                name: np.ndarray(shape, jnp.dtype(dtype), archive.read(f"constants/{name}"))
                for name, (shape, dtype) in manifest["constants"].items()
            }
            return cls(**manifest)
