"""SIGTERM handling that does not depend on raising an exception from a signal handler.

Python discards an exception that is raised inside a finalizer or a garbage-collection callback,
and TensorFlow and JAX run many of those.
"""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def handle_sigterm(handler: Any) -> Iterator[None]:
    """Install the SIGTERM `handler` for the block. Only the main thread can handle signals."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous_handler = signal.signal(signal.SIGTERM, handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous_handler)


@contextmanager
def defer_sigterm() -> Iterator[threading.Event]:
    """Yield an event that SIGTERM sets. If it is set, exit with status 143 after the block."""
    received = threading.Event()
    with handle_sigterm(lambda *_: received.set()):
        yield received
    if received.is_set():
        raise SystemExit(128 + signal.SIGTERM)
