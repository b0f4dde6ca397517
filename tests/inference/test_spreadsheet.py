import zipfile

import pytest

from boneage.inference import spreadsheet
from boneage.inference.spreadsheet import SpreadsheetError, as_text, read_table

COLUMNS = {"id": ("id", "image"), "age": ("bone age",)}


def read(path):
    return [(row.number, row.text("id"), row.decimal("age")) for row in read_table(path, COLUMNS, ("id", "age")).rows]


def test_titles_blank_rows_and_repeated_headers_are_skipped_and_rows_keep_their_numbers(tmp_path):
    (path := tmp_path / "t.csv").write_text('Hands, 2024\n\nIMAGE; Bone_Age\n007;1,5\n;\nIMAGE;Bone_Age\n"a;b";\n')
    assert read(path) == [(4, "007", 1.5), (7, "a;b", None)]


def test_a_workbook_reads_like_text(tmp_path):
    namespace = 'xmlns:{0}="urn:oasis:names:tc:opendocument:xmlns:{0}:1.0"'.format

    def sheet(name, *rows):
        kind = {str: '"string" office:string-value', int: '"float" office:value', float: '"float" office:value'}
        cell = '<table:table-cell office:value-type={}="{}"/>'.format
        lines = ("".join(cell(kind[type(value)], value) for value in row) for row in rows)
        body = "".join(f"<table:table-row>{line}</table:table-row>" for line in lines)
        return f'<table:table table:name="{name}">{body}</table:table>'

    sheets = sheet("Notes", ["Read me"]) + sheet("Ages", ["Hands"], ["id", "Bone age"], [1377, 180.5])
    with zipfile.ZipFile(path := tmp_path / "t.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest/>")
        book.writestr("content.xml", f"<office:body {namespace('office')} {namespace('table')}>{sheets}</office:body>")
    assert read(path) == [(3, "1377", 180.5)]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", b"id,age\n1,2\n", "no header row with these columns: 'bone age'"),
        ("t.csv", b"id,image,bone age\n", "'id' and 'image' mean the same"),
        ("t.csv", b"id,bone age\n1,10,5\n", "row 2 has more cells than the header"),
        ("t.csv", b"id,bone age\n1,nan\n", "row 2: 'nan' under 'bone age' is not a number"),
        ("t.csv", b"id,bone age\n1,1e999\n", "is not a number"),
        ("t.csv", "id,bone age\n".encode("utf-16"), "save it as CSV UTF-8"),
        ("t.xlsx", b"id,bone age\n", "Cannot read"),
    ],
)
def test_a_fault_is_named(name, content, message, tmp_path):
    (path := tmp_path / name).write_bytes(content)
    with pytest.raises(SpreadsheetError, match=message):
        read(path)


def test_a_missing_or_huge_file_is_named(tmp_path):
    with pytest.raises(SpreadsheetError, match="No such file"):
        read(tmp_path / "t.csv")
    with (tmp_path / "t.csv").open("wb") as file:
        file.truncate(spreadsheet.MAX_BYTES + 1)
    with pytest.raises(SpreadsheetError, match="limit of 64 MB"):
        read(tmp_path / "t.csv")


def test_a_formula_is_defused():
    assert [as_text(cell) for cell in ("=1+1", " @x", "-1", "\t=1", "O'Neil")] == [
        "'=1+1",
        "' @x",
        "'-1",
        "'\t=1",
        "O'Neil",
    ]
