"""The deadline policy: every wait on another process, a disk or a peer ends.

A deadline covers a whole exchange, never the gap between two bytes, and runs on the monotonic clock. Waits on a peer
take their length from that peer's `timeout_seconds`, and the node's waits on itself from here.
"""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")

CONNECT_SECONDS = 5
WRITE_SECONDS = 8
"""For a turn to write to the ledger, and for each answer then. A modality is waiting, commonly for 30 seconds."""
STORE_SECONDS = 20
"""For the spool to take the next part of an image, and for all that follows its last byte, its row included."""
READ_SECONDS = 30
"""For the answer to a query, which may cover years of studies."""
UPKEEP_SECONDS = 3600
"""For a migration, a backup or a restore, which go through whole tables."""
HEALTH_SECONDS = 9
"""For all that /health does. A write that fails in its own time then gives its own cause."""


class Deadline:
    def __init__(self, seconds: float) -> None:
        self._at = time.monotonic() + seconds

    @property
    def seconds_left(self) -> float:
        return max(self._at - time.monotonic(), 0)


class BlockingCalls:
    """Gives a deadline to calls that have none, such as `flock` or a read of a network volume.

    They run on another thread, one at a time, so that a call which never returns costs one thread and no more.
    """

    def __init__(self) -> None:
        self._free = threading.Lock()

    def call(self, function: Callable[[], T], deadline: Deadline) -> T:
        """Raises `TimeoutError` at the deadline. A call that has begun then runs on, and its result is dropped."""
        if not self._free.acquire(timeout=deadline.seconds_left):
            raise TimeoutError
        result: Future[T] = Future()

        def run() -> None:
            try:
                result.set_result(function())
            except BaseException as error:
                result.set_exception(error)
            finally:
                self._free.release()

        try:
            threading.Thread(target=run, name="blocking call", daemon=True).start()
        except RuntimeError:
            self._free.release()
            raise
        return result.result(deadline.seconds_left)
