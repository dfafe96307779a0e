"""One graph of a model in ONNX Runtime. No other module imports the runtime."""

import ctypes
import os
import threading
import weakref
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # It is read once, on import.

import onnxruntime as ort

from rdcodec.common.fork_guard import ForkGuard
from rdcodec.errors import InvalidArgumentError, InvalidModelError, wrap_errors
from rdcodec.inference.model_file import ModelFile

# For builds that use Windows event tracing, and for a runtime that was imported earlier.
ort.disable_telemetry_events()

PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}


@dataclass(frozen=True)
class SessionConfig:
    """How ONNX Runtime runs a graph. Without `optimize`, it runs each node as stored."""

    threads: int = 1
    device: str = "cpu"
    optimize: bool = True

    def __post_init__(self) -> None:
        if self.device not in PROVIDERS:
            raise InvalidArgumentError(
                f"device must be one of {', '.join(PROVIDERS)}, got {self.device!r}"
            )
        if PROVIDERS[self.device] not in ort.get_available_providers():
            raise InvalidArgumentError(
                f"device={self.device!r} is not available; "
                "install the package onnxruntime-gpu in place of onnxruntime"
            )


@cache
def _register_shared_arena() -> None:
    memory = ort.OrtMemoryInfo(
        "Cpu", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT
    )
    ort.create_and_register_allocator(memory, ort.OrtArenaCfg({}))


def create_runtime_session(data: bytes, config: SessionConfig) -> Any:
    """Return an ONNX Runtime session for the serialized graph `data`."""
    _register_shared_arena()
    options = ort.SessionOptions()
    options.intra_op_num_threads = config.threads
    options.log_severity_level = 4
    options.enable_mem_pattern = False
    options.add_session_config_entry("session.load_model_format", "ONNX")
    # Each graph has its own thread pool, and idle pools must not spin.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # One arena for all graphs: each reuses the memory that the last has left in the cache.
    options.add_session_config_entry("session.use_env_allocators", "1")
    if not config.optimize:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    provider = PROVIDERS[config.device]
    with _fork_guard, wrap_errors("the model cannot be loaded", InvalidModelError):
        session = ort.InferenceSession(data, options, [provider])
    if provider not in session.get_providers():
        raise InvalidArgumentError(
            f"ONNX Runtime cannot start device={config.device!r}; use device='cpu'"
        )
    return session


def get_output(outputs: Mapping[str, Any], name: str, shape: tuple[int, ...]) -> Any:
    """Return the graph output `name` without its batch axis, which must leave `shape`."""
    actual = outputs[name].shape if name in outputs else None
    if actual != (1, *shape):
        raise InvalidModelError(
            f"the model's graphs must output {name} with the shape {(1, *shape)}, got {actual}"
        )
    return outputs[name][0]


class GraphSession:
    """The graph `name` of `model`, loaded on first use in each process. It is thread-safe."""

    def __init__(self, model: ModelFile, name: str, config: SessionConfig) -> None:
        self._model, self._name, self._config = model, name, config
        self._lock = threading.Lock()
        self._session: Any = None
        self._input_names: list[str] = []
        self._output_names: list[str] = []
        _live_sessions.add(self)

    def load(self) -> None:
        """Create the runtime's session, unless this process already has."""
        with self._lock:
            if self._session is not None:
                return
            data = self._model.read_member(f"{self._name}.onnx")
            if not self._model.is_shipped:
                from rdcodec.inference.model_validation import check_graph

                check_graph(self._name, data)
            data += self._model.serialize_initializers(self._name)
            session = create_runtime_session(data, self._config)
            self._input_names = [value.name for value in session.get_inputs()]
            self._output_names = [value.name for value in session.get_outputs()]
            self._session = session

    @property
    def input_names(self) -> list[str]:
        """The names of the graph's inputs."""
        self.load()
        return self._input_names

    def run(self, tensors: Mapping[str, Any]) -> dict[str, Any]:
        """Return the graph's outputs by name. Its inputs are looked up by name in `tensors`."""
        self.load()
        with (
            _fork_guard,
            wrap_errors(f"the model's graph {self._name} cannot be run", InvalidModelError),
        ):
            inputs = {name: tensors[name] for name in self._input_names}
            results = self._session.run(self._output_names, inputs)
        return dict(zip(self._output_names, results, strict=True))

    def reset_after_fork(self) -> None:
        """Drop the parent's session, whose threads do not exist in this process."""
        if self._session is not None:
            # Its destructor would wait for those threads forever, so its last reference is leaked.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._session))
        self._session, self._lock = None, threading.Lock()


_live_sessions: weakref.WeakSet[GraphSession] = weakref.WeakSet()


def _reset_sessions_after_fork() -> None:
    for session in _live_sessions:
        session.reset_after_fork()


# A child would inherit the arena's lock from a thread that is in the runtime during the fork.
_fork_guard = ForkGuard(_reset_sessions_after_fork)
