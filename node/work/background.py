"""Threads that work beside the one that Celery wakes, so that one batch is read or drawn while another is assessed.

They take backfill, shadow runs and a share of any burst. They also look at the ledger every second, for jobs whose
wake-up was lost, as while the broker is down, or whose lease or pause has run out.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

THREADS = 2
_TIMER_SECONDS = 1


class Background:
    def __init__(self, work_once: Callable[[int], bool], stopping: threading.Event) -> None:
        """`work_once` is given its thread's number, takes one batch, and says whether there was one."""
        self._work_once, self._stopping = work_once, stopping
        self._woken, self._allowed = threading.Event(), threading.Event()
        self._allowed.set()

    @contextmanager
    def running(self) -> Iterator[None]:
        """The batches in hand are finished on leaving."""
        threads = [threading.Thread(target=self._run, args=[n], name="background", daemon=True) for n in range(THREADS)]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            self._stopping.set()
            self.wake()
            for thread in threads:
                thread.join()

    @contextmanager
    def held_back(self) -> Iterator[None]:
        """No new batch begins meanwhile, unless `wake` is called, so that a lone image has the cores to itself."""
        self._allowed.clear()
        try:
            yield
        finally:
            self.wake()

    def wake(self) -> None:
        self._allowed.set()
        self._woken.set()

    def _run(self, number: int) -> None:
        while self._allowed.wait() and not self._stopping.is_set():
            if not self._work_once(number):
                self._woken.wait(_TIMER_SECONDS)
                self._woken.clear()
