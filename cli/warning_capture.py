"""Collecting the warnings of each job, when jobs run on several threads of one process."""

import logging
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from rdcodec.errors import CodecWarning

# `warnings.catch_warnings` changes global state, so all threads share one, which is entered with
# the first capture and exited with the last.
_lock = threading.Lock()
_shared_context = ExitStack()
_messages_by_thread: dict[int, list[str]] = {}


def _record_warning(message: Warning | str, *_: object) -> None:
    with _lock:
        messages = _messages_by_thread.get(threading.get_ident())
        if messages is None and len(_messages_by_thread) == 1:  # From the only job's tile workers.
            (messages,) = _messages_by_thread.values()
        if messages is not None and str(message) not in messages:
            messages.append(str(message))


@contextmanager
def capture_warnings() -> Iterator[list[str]]:
    """Yield a list that receives this thread's `CodecWarning` messages.

    Other warnings and log records are discarded: libraries emit them for files that they can read.
    """
    messages: list[str] = []
    thread_id = threading.get_ident()
    with _lock:
        outer_messages = _messages_by_thread.get(thread_id)
        if not _messages_by_thread:
            _shared_context.enter_context(warnings.catch_warnings(action="ignore"))
            warnings.simplefilter("always", CodecWarning)
            warnings.showwarning = _record_warning  # type: ignore[assignment]
            logging.disable(logging.ERROR)
            _shared_context.callback(logging.disable, logging.NOTSET)
        _messages_by_thread[thread_id] = messages
    try:
        yield messages
    finally:
        with _lock:
            del _messages_by_thread[thread_id]
            if outer_messages is not None:
                _messages_by_thread[thread_id] = outer_messages
            if not _messages_by_thread:
                _shared_context.close()
