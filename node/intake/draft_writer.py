"""Writes a draft on a thread of its own, so that a disk which hangs cannot keep a sender from its answer."""

import errno
import threading
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from queue import Empty, SimpleQueue

from boneage.node.deadlines import STORE_SECONDS
from boneage.node.ledger.spool import Draft
from boneage.node.runtime.node import Node

_BLOCK_BYTES = 1 << 19
"""Whole, aligned blocks cost the kernel a third of what a sender's 16 KB fragments do."""


class DraftWriter:
    """One block is filled while the other is written. Raises what the disk raised, or `TimeoutError`."""

    def __init__(self, node: Node, slots: threading.Semaphore) -> None:
        """`slots` limits the threads that a disk which hangs for hours can collect."""
        self._block, self._filled = memoryview(bytearray(_BLOCK_BYTES)), 0
        self._tasks: SimpleQueue[memoryview | Callable[[Draft], object] | None] = SimpleQueue()
        self._spare: SimpleQueue[memoryview] = SimpleQueue()
        self._outcome: Future[object] = Future()
        if not slots.acquire(blocking=False):
            raise _no_answer()
        try:
            threading.Thread(target=self._run, args=(node, slots), name="spool", daemon=True).start()
        except RuntimeError:
            slots.release()
            raise

    def write(self, content: bytes | memoryview) -> None:
        rest = memoryview(content)
        while rest:
            size = min(len(rest), _BLOCK_BYTES - self._filled)
            self._block[self._filled : self._filled + size], rest = rest[:size], rest[size:]
            self._filled += size
            if self._filled == _BLOCK_BYTES:
                self._hand_over()

    def finish(self, keep: Callable[[Draft], object]) -> None:
        """Have `keep` called with the whole draft. Once begun, it runs on past the deadline."""
        self._tasks.put(self._block[: self._filled])
        self._tasks.put(keep)
        try:
            error = self._outcome.exception(STORE_SECONDS)
        except TimeoutError:
            raise _no_answer() from None
        if error:
            raise error

    def discard(self) -> None:
        """Remove the draft unless it was kept, without waiting for that."""
        self._outcome.cancel()
        self._tasks.put(None)

    def _hand_over(self) -> None:
        self._tasks.put(self._block)
        try:
            self._block, self._filled = self._spare.get(timeout=STORE_SECONDS), 0
        except Empty:
            raise _no_answer() from None
        if self._outcome.done():
            self._outcome.result()

    def _run(self, node: Node, slots: threading.Semaphore) -> None:
        try:
            self._spare.put(memoryview(bytearray(_BLOCK_BYTES)))
            node.ensure_room()
            with node.spool.begin() as draft:
                while isinstance(task := self._tasks.get(), memoryview):
                    draft.write(task)
                    self._spare.put(task)
                if task and self._outcome.set_running_or_notify_cancel():
                    self._outcome.set_result(task(draft))
        except Exception as error:
            with suppress(InvalidStateError):  # it was discarded
                self._outcome.set_exception(error)
            self._spare.put(self._block)  # wakes whoever waits for one
        finally:
            slots.release()


def _no_answer() -> TimeoutError:
    return TimeoutError(errno.ETIMEDOUT, f"The disk or the ledger gave no answer in {STORE_SECONDS} s")
