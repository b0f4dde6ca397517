import csv
import io
import zipfile
from datetime import UTC, date, datetime

import pytest
from python_calamine import CalamineWorkbook

from boneage.inference import table_writer
from boneage.inference.radiograph import Sex
from boneage.inference.spreadsheet import SpreadsheetError
from boneage.inference.table_writer import csv_chunks, table_file, xlsx_chunks

TEXTS = ["0042", "1e5", "=1+1", "@x", "{=A1}", "http://a.example", "Иван", "a\x01b", "<r></r><f>1</f><r></r>", "<r>"]


def sheet_rows(data):
    return CalamineWorkbook.from_filelike(io.BytesIO(data)).get_sheet_by_index(0, load_merged_cells=False).to_python()


def test_text_stays_text_in_a_workbook():
    data = b"".join(xlsx_chunks(["=id"], ({"=id": text} for text in TEXTS)))
    assert sheet_rows(data) == [["=id"], *([text] for text in TEXTS)]
    assert b"<f>" not in zipfile.ZipFile(io.BytesIO(data)).read("xl/worksheets/sheet1.xml")


def test_other_values_keep_their_kind_in_a_workbook(tmp_path):
    moment = datetime(2025, 3, 1, 9, 30, tzinfo=UTC)
    row = {"sd": -1.5, "none": None, "mature": True, "day": date(2025, 3, 1), "at": moment, "sex": Sex.MALE}
    with table_file(path := tmp_path / "new" / "t.XLSX", list(row)) as write:
        write(row)
    assert sheet_rows(path.read_bytes())[1] == [-1.5, "", True, date(2025, 3, 1), moment.replace(tzinfo=None), "M"]


def test_csv_defuses_formulas_and_leaves_negative_numbers(tmp_path):
    with table_file(path := tmp_path / "t.csv", ["=id", "sd", "absent"]) as write:
        write({"=id": "=1+1", "sd": -1.5})
    assert path.read_bytes() == b"\xef\xbb\xbf'=id,sd,absent\r\n'=1+1,-1.5,\r\n"


def test_a_csv_download_starts_before_its_last_row_is_made():
    numbers = iter(range(20_000))
    chunks = csv_chunks(["n", "name"], ({"n": number, "name": "Иван"} for number in numbers))
    first = next(chunks)
    assert numbers.__length_hint__() > 10_000
    rows = list(csv.reader((first + b"".join(chunks)).decode("utf-8-sig").splitlines()))
    assert rows == [["n", "name"], *([str(number), "Иван"] for number in range(20_000))]


def test_a_workbook_that_is_full_says_so_and_keeps_its_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(table_writer, "XLSX_MAX_ROWS", 1)
    with table_file(path := tmp_path / "t.xlsx", ["name"]) as write:
        write({"name": "not text: \udcff"})
        with pytest.raises(SpreadsheetError, match="Write CSV"):
            write({"name": "b"})
    assert sheet_rows(path.read_bytes()) == [["name"], ["not text: \\udcff"]]
