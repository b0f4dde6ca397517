"""The published tables that ship with the package. `tables/README.md` gives their sources."""

import csv
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from boneage.inference.radiograph import Sex

FOLDER = Path(__file__).parent / "tables"


@cache
def published_rows(name: str, sex: Sex | str) -> tuple[dict[str, str], ...]:
    sex = Sex(sex)
    with (FOLDER / name).open(encoding="utf-8", newline="") as file:
        return tuple(row for row in csv.DictReader(file) if row["sex"] == sex)


@cache
def published_column(name: str, sex: Sex | str, column: str, **where: str) -> NDArray[np.float64]:
    """A column's numbers, from the rows whose other columns have the values in `where`."""
    return np.array([float(row[column]) for row in published_rows(name, sex) if where.items() <= row.items()])
