"""The published tables that ship with the package. `tables/README.md` gives their sources."""

import csv
from functools import cache
from pathlib import Path

from boneage.inference.radiograph import Sex

FOLDER = Path(__file__).parent / "tables"


@cache
def published_rows(name: str, sex: Sex) -> tuple[dict[str, str], ...]:
    with (FOLDER / name).open(encoding="utf-8", newline="") as file:
        return tuple(row for row in csv.DictReader(file) if row["sex"] == sex)
