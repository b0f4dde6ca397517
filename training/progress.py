"""Shows how far a stage has come: a bar on a terminal, and a line now and then in a log."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TextColumn

_LOG_SECONDS = 20
Item = TypeVar("Item")

console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True, quiet=os.environ.get("RANK", "0") != "0")


def track(
    items: Iterable[Item], title: str, total: int, done: int = 0, remark: Callable[[], str] = str
) -> Iterator[Item]:
    columns = (*Progress.get_default_columns(), MofNCompleteColumn(), TextColumn("{task.fields[remark]}"))
    with Progress(*columns, console=console, disable=not console.is_terminal) as progress:
        task = progress.add_task(title, total=total, completed=done, remark="")
        logged = time.monotonic()
        for count, item in enumerate(items, done + 1):
            yield item
            progress.update(task, completed=count, remark=remark())
            if not console.is_terminal and (count == total or time.monotonic() - logged > _LOG_SECONDS):
                console.print(f"{title}: {count}/{total} {remark()}")
                logged = time.monotonic()
