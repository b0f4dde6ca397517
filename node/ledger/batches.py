"""Long lists in parts, since a query takes only so many values and the listener waits for the same writer."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")


def batches(items: Sequence[T], size: int = 200) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))
