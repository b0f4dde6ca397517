"""Tables to download."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from enum import StrEnum

from fastapi.responses import StreamingResponse

from boneage.inference.table_writer import CSV_MEDIA_TYPE, XLSX_MEDIA_TYPE, Cells, csv_chunks, xlsx_chunks


class Format(StrEnum):
    CSV = "csv"
    XLSX = "xlsx"


def table(stem: str, kind: Format, columns: Sequence[str], rows: Iterable[Cells]) -> StreamingResponse:
    headers = saved_as(f"{stem}.{kind}")
    if kind is Format.XLSX:
        return StreamingResponse(xlsx_chunks(columns, rows), media_type=XLSX_MEDIA_TYPE, headers=headers)
    return StreamingResponse(csv_chunks(columns, map(_iso_times, rows)), media_type=CSV_MEDIA_TYPE, headers=headers)


def saved_as(file_name: str) -> dict[str, str]:
    return {"content-disposition": f'attachment; filename="{file_name}"'}


def _iso_times(row: Cells) -> Cells:
    return {name: cell.isoformat() if isinstance(cell, datetime) else cell for name, cell in row.items()}
