"""A persistent cache of benchmark measurements."""

import hashlib
import json
import sqlite3
from pathlib import Path
from typing import Any

import numpy as np

from rdcodec.common.arrays import Samples
from rdcodec.errors import FileAccessError, wrap_errors

CACHE_FILE_NAME = "rdcodec-cache.sqlite"
CACHE_VERSION = 1  # Increment it when a metric's definition or a record's fields change.

Key = tuple[str | float, ...]


def hash_pixels(pixels: Samples) -> str:
    """Return a digest of the shape and the values of `pixels`."""
    digest = hashlib.sha256(repr(pixels.shape).encode())
    digest.update(np.ascontiguousarray(pixels).data)
    return digest.hexdigest()[:32]


class MeasurementCache:
    """JSON values by key. Each write is committed, so an interrupted run loses nothing."""

    def __init__(self, path: Path | str = ":memory:") -> None:
        self._action = f"cannot use the cache {path}"
        with wrap_errors(self._action, FileAccessError):
            self._database = sqlite3.connect(path, timeout=60, isolation_level=None)
        self._execute("CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, value TEXT)")

    def _execute(self, statement: str, *parameters: Any) -> list[Any]:
        with wrap_errors(self._action, FileAccessError):
            return self._database.execute(statement, list(map(json.dumps, parameters))).fetchall()

    def read(self, key: Key) -> Any:
        """Return the value of `key`, or None if there is none."""
        rows = self._execute("SELECT value FROM entries WHERE key = ?", (CACHE_VERSION, *key))
        return json.loads(rows[0][0]) if rows else None

    def write(self, key: Key, value: Any) -> None:
        """Set the value of `key`."""
        self._execute("REPLACE INTO entries VALUES (?, ?)", (CACHE_VERSION, *key), value)

    def close(self) -> None:
        """Close the database."""
        self._database.close()
