"""Figures in columns."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from boneage.node.cli._text import plain

if TYPE_CHECKING:
    from boneage.node.models.statistics import Mean


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], words: int = 1) -> None:
    """The first `words` columns are text, and the rest numbers."""
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    columns = [Column(each, justify="left" if n < words else "right") for n, each in enumerate(headings)]
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(plain(cell)) for cell in row))
    Console(width=400).print(table)


def with_interval(mean: "Mean") -> str:
    return f"{mean.value:+.1f}" + (f" ({mean.interval[0]:+.1f} to {mean.interval[1]:+.1f})" if mean.interval else "")
