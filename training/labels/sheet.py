"""What a label file says of each image."""

import re
import statistics
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from boneage.inference.radiograph import Sex
from boneage.inference.spreadsheet import Row, SpreadsheetError, Table, read_table

OLDEST_YEARS = 20
"""Every scale has ended by then: Greulich and Pyle's last plate is 19 years."""

_BONE_AGE = ("bone age", "skeletal age", "BA", "ground truth bone age", "reader bone age", "label")
_MONTHS = ("months", "month", "mo", "mos", "mths", "m", "in months")
_YEARS = ("years", "year", "yr", "yrs", "y", "in years")
_COLUMNS = {
    "file": ("file", "file name", "path", "file path", "image", "image name", "image file", "image path"),
    "id": ("id", "image id", "case id", "case"),
    "patient": ("patient", "patient id", "child", "child id", "subject", "subject id", "MRN"),
    "site": ("site", "hospital", "centre", "center", "institution"),
    "sex": ("sex", "gender", "patient sex", "sex (M/F)", "sex (F/M)", "gender (M/F)", "gender (F/M)"),
    "male": ("male", "is male"),
    "female": ("female", "is female"),
    "months": tuple(f"{name} ({unit})" for name in _BONE_AGE for unit in _MONTHS),
    "years": tuple(f"{name} ({unit})" for name in _BONE_AGE for unit in _YEARS),
    "no unit": _BONE_AGE,
    "plain months": ("months", *(f"age ({unit})" for unit in _MONTHS)),
    "plain years": ("years", *(f"age ({unit})" for unit in _YEARS)),
}
_NAMES = ("id", "file", "patient")
_AGES = ("months", "years", "no unit", "plain months", "plain years")
_TRUTHS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "1.0", "1,0"), True),
    **dict.fromkeys(("false", "no", "n", "0", "0.0", "0,0"), False),
}
_NOT_GIVEN = {"", "na", "n/a", "nan", "null", "none", "-"}
_SPELT_OUT = re.compile(r"(?:(\d+)\s*(?:y|yrs?|years?))?[\s,]*(?:(\d+)\s*(?:m|mos?|months?))?", re.IGNORECASE)

_Value = TypeVar("_Value")


@dataclass(frozen=True)
class Label:
    row: int
    name: str
    sex: Sex | None
    months: float | None
    patient: str
    site: str | None
    faulty: bool
    """One of the row's cells is already among the problems."""


def read_labels(path: Path, *, ages_required: bool) -> tuple[list[Label], list[str]]:
    """The rows, and what is wrong with their cells. A file that cannot be understood at all raises."""
    table = read_table(path, _COLUMNS, [_NAMES, _AGES] if ages_required else [_NAMES])
    if not table.rows:
        raise SpreadsheetError(f"{path} has no rows under its header")
    name_key = next(key for key in ("file", "id", "patient") if key in table.headers)
    units = _age_units(path, table)
    problems: list[str] = []

    def noting(read: Callable[..., _Value], *arguments: object) -> _Value | None:
        try:
            return read(*arguments)
        except SpreadsheetError as error:
            problems.append(str(error))
            return None

    labels = []
    sites: dict[str, str] = {}
    for row in table.rows:
        known = len(problems)
        sex, months = noting(_sex, row), noting(_months, row, units, ages_required)
        if name := row.text(name_key):
            patient, site = _given(row, "patient"), _given(row, "site")
            site = sites.setdefault(site.casefold(), site)
            labels.append(Label(row.number, name, sex, months, patient, site or None, len(problems) > known))
        else:
            problems.append(f"{path}, row {row.number} names no image under {table.headers[name_key]!r}")
    return labels, problems


def _given(row: Row, key: str) -> str:
    text = " ".join(row.text(key).split())  # Another kind of space must not make another child or site.
    return "" if text.casefold() in _NOT_GIVEN else text


def _sex(row: Row) -> Sex | None:
    stated = set()
    if text := _given(row, "sex"):
        if text.casefold() in _TRUTHS:
            raise row.error("sex", "could mean either sex; write F or M, or head the column 'male' or 'female'")
        stated.add(row.sex("sex"))
    for key, if_true, if_false in (("male", Sex.MALE, Sex.FEMALE), ("female", Sex.FEMALE, Sex.MALE)):
        if text := _given(row, key):
            truth = _TRUTHS.get(text.casefold())
            stated.add(row.sex(key) if truth is None else if_true if truth else if_false)
    if len(stated) > 1:
        raise SpreadsheetError(f"{row.path}, row {row.number}: its columns give both sexes")
    return next(iter(stated), None)


def _age_units(path: Path, table: Table) -> dict[str, int]:
    """The columns that add up to the bone age, each with the months in its unit."""
    # Beside a column headed as a bone age, a plain "age" is the child's own.
    for months, years in (("months", "years"), ("plain months", "plain years")):
        if months in table.headers and years in table.headers:
            left_over = all(value < 12 for value in _numbers(table.rows, months))
            whole = all(value.is_integer() for value in _numbers(table.rows, years))
            return {years: 12, months: 1} if left_over and whole else {months: 1}
        if months in table.headers:
            return {months: 1}
        if years in table.headers:
            return {years: 12}
        if "no unit" in table.headers:
            values = _numbers(table.rows, "no unit")
            if values and statistics.median_high(values) <= OLDEST_YEARS:
                heading = table.headers["no unit"]
                raise SpreadsheetError(
                    f"{path}: the ages under {heading!r} could be years or months; "
                    "head the column 'bone age (years)' or 'bone age (months)'"
                )
            return {"no unit": 1}
    return {}


def _numbers(rows: Sequence[Row], key: str) -> list[float]:
    found = []
    for row in rows:
        with suppress(SpreadsheetError):
            if (value := row.decimal(key)) is not None:
                found.append(value)
    return found


def _months(row: Row, units: dict[str, int], required: bool) -> float | None:
    filled = [key for key in units if _given(row, key)]
    if not filled:
        if required:
            raise SpreadsheetError(f"{row.path}, row {row.number} has no bone age")
        return None
    months = 0.0
    for key in filled:
        if spelt := _SPELT_OUT.fullmatch(row.text(key)):
            if not any(spelt.groups()):
                raise row.error(key, "is not a number")
            months += 12 * float(spelt[1] or 0) + float(spelt[2] or 0)
        else:
            months += units[key] * (row.decimal(key) or 0.0)
    if not 0 <= months <= 12 * OLDEST_YEARS:
        raise row.error(filled[0], f"is no possible bone age: they run from 0 to {OLDEST_YEARS} years")
    return round(months, 4)
