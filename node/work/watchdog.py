"""Ends a worker that is stuck, printing where. It needs no GIL, so it fires inside a decoder too."""

import faulthandler
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_lock = threading.Lock()
_deadlines: list[float] = []


@contextmanager
def watchdog(seconds: float) -> Iterator[None]:
    """Threads may each have one. The process has a single timer, which follows the earliest."""
    deadline = time.monotonic() + seconds
    with _lock:
        _deadlines.append(deadline)
        _set_timer()
    try:
        yield
    finally:
        with _lock:
            _deadlines.remove(deadline)
            _set_timer()


def _set_timer() -> None:
    if _deadlines:
        faulthandler.dump_traceback_later(max(min(_deadlines) - time.monotonic(), 0.001), exit=True, file=2)
    else:
        faulthandler.cancel_dump_traceback_later()
