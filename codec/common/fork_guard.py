"""Delays `os.fork` until no thread is inside a native call that may hold a lock."""

import os
import threading
from collections.abc import Callable


class ForkGuard:
    """A context manager that any number of threads may be inside, except during a fork.

    It is not reentrant. `reset_child` is called in the child process after each fork.
    """

    def __init__(self, reset_child: Callable[[], None]) -> None:
        self._reset()
        if hasattr(os, "register_at_fork"):  # Windows has no fork.
            os.register_at_fork(
                before=self._close, after_in_parent=self._open, after_in_child=self._reset
            )
            os.register_at_fork(after_in_child=reset_child)

    def _reset(self) -> None:
        self._condition = threading.Condition()
        self._call_count = self._fork_count = 0

    def _close(self) -> None:
        with self._condition:
            self._fork_count += 1
            self._condition.wait_for(lambda: not self._call_count)

    def _open(self) -> None:
        with self._condition:
            self._fork_count -= 1
            self._condition.notify_all()

    def __enter__(self) -> None:
        with self._condition:
            self._condition.wait_for(lambda: not self._fork_count)
            self._call_count += 1

    def __exit__(self, *_: object) -> None:
        with self._condition:
            self._call_count -= 1
            self._condition.notify_all()
