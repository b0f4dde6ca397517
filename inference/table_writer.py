"""Writes rows as CSV or .xlsx, one at a time, so that memory does not grow with the table.

A row maps column names to text, numbers, truth values, dates or None. Text never runs as a formula, and in a workbook
it also stays text: a patient ID keeps its leading zeros.
"""

import csv
import io
import math
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date, datetime
from itertools import count
from numbers import Real
from pathlib import Path
from typing import IO, Any

from boneage.inference.spreadsheet import SpreadsheetError, as_text

CSV_MEDIA_TYPE = "text/csv; charset=utf-8"
XLSX_MEDIA_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
XLSX_MAX_ROWS = 2**20 - 1
_CHUNK_BYTES = 2**16

Cells = Mapping[str, object]
WriteRow = Callable[[Cells], None]


@contextmanager
def table_file(path: Path, columns: Sequence[str]) -> Iterator[WriteRow]:
    """A workbook if the path ends in .xlsx, else CSV. The rows written before an error are kept."""
    writer = _xlsx_writer if path.suffix.lower() == ".xlsx" else _csv_writer
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as stream, writer(stream, columns) as write:
        yield write


def csv_chunks(columns: Sequence[str], rows: Iterable[Cells]) -> Iterator[bytes]:
    """A CSV file for a download, sent while its rows are still being made."""
    with _csv_writer(stream := io.BytesIO(), columns) as write:
        for row in rows:
            write(row)
            if stream.tell() >= _CHUNK_BYTES:
                yield stream.getvalue()
                stream.seek(0)
                stream.truncate()
    yield stream.getvalue()


def xlsx_chunks(columns: Sequence[str], rows: Iterable[Cells]) -> Iterator[bytes]:
    """A workbook for a download. It is a zip file, so the first chunk comes after the last row."""
    with tempfile.TemporaryFile() as stream:
        with _xlsx_writer(stream, columns) as write:
            for row in rows:
                write(row)
        stream.seek(0)
        while chunk := stream.read(_CHUNK_BYTES):
            yield chunk


@contextmanager
def _csv_writer(stream: IO[bytes], columns: Sequence[str]) -> Iterator[WriteRow]:
    # Without the byte order mark, Excel misreads any name beyond ASCII.
    text = io.TextIOWrapper(stream, "utf-8-sig", "backslashreplace", newline="", write_through=True)
    rows = csv.DictWriter(text, columns)

    def write(row: Cells) -> None:
        rows.writerow({name: as_text(cell) if isinstance(cell, str) else cell for name, cell in row.items()})

    try:
        write({name: name for name in columns})
        yield write
    finally:
        text.detach()


@contextmanager
def _xlsx_writer(stream: IO[bytes], columns: Sequence[str]) -> Iterator[WriteRow]:
    from xlsxwriter import Workbook

    place = {name: index for index, name in enumerate(columns)}
    row_numbers = count(1)
    # The rows wait in a folder that only this user can open, and that goes whatever happens.
    with (
        tempfile.TemporaryDirectory() as waiting,
        Workbook(stream, {"constant_memory": True, "tmpdir": waiting, "remove_timezone": True}) as workbook,
    ):
        sheet = workbook.add_worksheet()
        sheet.freeze_panes(1, 0)
        day, moment = (workbook.add_format({"num_format": form}) for form in ("yyyy-mm-dd", "yyyy-mm-dd hh:mm:ss"))
        bold = workbook.add_format({"bold": True})
        for name, column in place.items():
            sheet.set_column(column, column, max(len(name) + 2, 19))  # A date that does not fit shows as ####.
            _write_text(sheet, 0, column, name, bold)

        def write(row: Cells) -> None:
            if (number := next(row_numbers)) > XLSX_MAX_ROWS:
                raise SpreadsheetError(f"A workbook holds at most {XLSX_MAX_ROWS:,} rows. Write CSV instead.")
            for name, cell in row.items():
                if cell is None or cell == "":
                    continue
                if isinstance(cell, str):
                    _write_text(sheet, number, place[name], cell)
                elif isinstance(cell, bool):
                    sheet.write_boolean(number, place[name], cell)
                elif isinstance(cell, date):
                    sheet.write_datetime(number, place[name], cell, moment if isinstance(cell, datetime) else day)
                elif isinstance(cell, Real) and math.isfinite(cell):
                    sheet.write_number(number, place[name], cell)
                else:
                    _write_text(sheet, number, place[name], str(cell))

        yield write


def _write_text(sheet: Any, row: int, column: int, text: str, *style: object) -> None:
    text = text.encode(errors="backslashreplace").decode()  # A file's name may hold bytes that are no text.
    if text.startswith("<r>"):
        # XlsxWriter would copy this into the sheet as XML, taking it for its own rich text. In pieces it is escaped.
        sheet.write_rich_string(row, column, text[:1], text[1:2], text[2:], *style)
    else:
        sheet.write_string(row, column, text, *style)
