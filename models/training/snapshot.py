"""The snapshot: float16 weights with their architecture and training records, as safetensors."""

import json
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from rdcodec.common.filesystem import write_atomically
from rdcodec.errors import InvalidModelError, wrap_errors
from rdcodec.models.training.checkpoint import Arrays


@dataclass(frozen=True)
class Snapshot:
    """Trained weights without optimizer state. Its fields are those of a model's description."""

    weights: Arrays
    architecture: dict[str, Any]
    records: list[dict[str, Any]]

    @classmethod
    def read(cls, path: Path) -> "Snapshot":
        """Read a snapshot file, or the same contents from a model file."""
        if zipfile.is_zipfile(path):
            return cls._read_model_file(path)
        with wrap_errors(f"cannot read {path} as a model file or snapshot", InvalidModelError):
            with safetensors.safe_open(path, "numpy") as file:
                metadata = file.metadata()
            architecture, records = (
                json.loads(metadata[key]) for key in ("architecture", "training")
            )
            return cls(safetensors.numpy.load_file(path), architecture, records)

    @classmethod
    def _read_model_file(cls, path: Path) -> "Snapshot":
        from rdcodec.inference.model_file import ModelFile

        model = ModelFile.read(path)
        # Preview heads are fitted at export, and are not weights of the network.
        weights = {
            name: array
            for name, array in model.read_weights().items()
            if not name.startswith("preview")
        }
        return cls(weights, model.config.architecture, model.config.training)

    def write(self, path: Path) -> None:
        """Replace `path` atomically."""
        weights = {name: array.astype(np.float16) for name, array in self.weights.items()}
        metadata = {
            "architecture": json.dumps(self.architecture),
            "training": json.dumps(self.records),
        }
        write_atomically(path, safetensors.numpy.save(weights, metadata))
