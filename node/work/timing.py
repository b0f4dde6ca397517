"""The seconds that a stage takes, as the ledger keeps them."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def timed(stage: str, *timings: dict[str, float]) -> Iterator[None]:
    started = time.perf_counter()
    yield
    for each in timings:
        each[stage] = round(time.perf_counter() - started, 4)
