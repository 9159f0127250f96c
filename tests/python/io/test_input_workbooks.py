"""Workbooks, as openpyxl and pandas write them."""

import datetime
import re
import sys
import zipfile

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import stoker


@pytest.fixture
def read(tiny_model, tmp_path):
    def run(path, **options):
        output = tmp_path / "out.parquet"
        stoker.run(tiny_model, path, output, trivial=True, overwrite=True, **options)
        return pq.read_table(output).drop_columns(["embedding"])

    return run


def save(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    path.parent.mkdir(exist_ok=True)
    book.save(path)
    return path


def values(table):
    return table.drop_columns(["inference_error"]).to_pydict()


def test_a_column_has_the_type_of_its_cells(read, tmp_path):
    noon = datetime.datetime(2024, 5, 6, 12, 0, 1, 500000)
    columns = {
        "id": [1, None, 2**53 - 1],
        "text": ["café\nau lait", " spaced ", "007"],
        "price": [1.0, 2.5, 1e20],
        "seen": [True, False, None],
        "day": [noon.date(), None, datetime.date(1851, 9, 18)],
        "at": [noon, datetime.datetime(2024, 5, 7), datetime.datetime(1851, 9, 18, 6)],
        "long_id": ["1234567890123456789", None, None],
        "nothing": [None, None, None],
    }
    mixed = {
        "mixed": ([12, "n/a", True], ["12", "n/a", "TRUE"]),
        "time": (
            [datetime.time(9, 30), datetime.timedelta(hours=30, minutes=5), noon.date()],
            ["09:30:00", "30:05:00", "2024-05-06"],
        ),
    }
    stored = columns | {name: cells for name, (cells, _) in mixed.items()}
    path = save(tmp_path / "a.xlsx", posts=[list(stored), *zip(*stored.values(), strict=True)])
    table = read(path, column="text")
    assert values(table) == columns | {name: texts for name, (_, texts) in mixed.items()}
    types = [pa.int64(), pa.string(), pa.float64(), pa.bool_(), pa.date32(), pa.timestamp("us")]
    assert table.schema.types[:6] == types


def test_a_frame_of_pandas_needs_no_flag(read, tmp_path):
    pd.DataFrame({"text": ["a", "b", "c"]}).to_excel(tmp_path / "a.xlsx")
    assert values(read(tmp_path / "a.xlsx")) == {"_c0": [0, 1, 2], "text": ["a", "b", "c"]}


def test_a_sheet_must_be_named_only_if_several_hold_data(read, tmp_path):
    one = save(tmp_path / "one.xlsx", empty=[], posts=[["text"], ["a"]])
    assert values(read(one)) == {"text": ["a"]}
    two = save(tmp_path / "two.xlsx", May=[["text"], ["a"]], empty=[], June=[["text"], ["b"]])
    with pytest.raises(stoker.UsageError, match='"May", "June" with `sheet`'):
        read(two)
    assert values(read(two, sheet="june")) == {"text": ["b"]}
    assert read(two, sheet="empty").num_rows == 0
    with pytest.raises(stoker.UsageError, match='no sheet "July", only "May", "empty", "June"'):
        read(two, sheet="July")


def test_finds_the_table_below_a_title_and_beside_empty_cells(read, tmp_path):
    table = [[None, "id", " text "], [None, 1, "a"], [], [None, 2, "b"]]
    expected = {"id": [1, 2], "text": ["a", "b"]}
    assert values(read(save(tmp_path / "a.xlsx", s=[[], [], *table]))) == expected
    titled = save(tmp_path / "b.xlsx", s=[[], ["Posts"], [], *table])
    with pytest.raises(stoker.InputError, match=r"row 2 .*`skip_rows` 3"):
        read(titled)
    assert values(read(titled, skip_rows=3, keep=["text"])) == {"text": ["a", "b"]}
    with pytest.raises(stoker.InputError, match="`skip_rows`"):
        read(save(tmp_path / "c.xlsx", s=[["Posts"], [], ["text"], ["a"]]))


@pytest.mark.parametrize("rows", [[["The ferry was late."], ["Again."]], [[1, "Late"], [2, "No"]]])
def test_data_is_not_taken_for_a_header(read, tmp_path, rows):
    path = save(tmp_path / "a.xlsx", s=rows)
    with pytest.raises(stoker.InputError, match=r"`no_header`.*`column`"):
        read(path)
    columns = {f"_c{index}": list(cells) for index, cells in enumerate(zip(*rows, strict=True))}
    assert values(read(path, no_header=True)) == columns
    assert read(path, column=rows[0][-1]).num_rows == 1


def rewrite(path, pattern, replacement):
    """Edits the XML, for what other programs store and openpyxl does not."""
    with zipfile.ZipFile(path) as book:
        members = {name: book.read(name) for name in book.namelist()}
    with zipfile.ZipFile(path, "w") as book:
        for name, xml in members.items():
            book.writestr(name, re.sub(pattern, replacement, xml))


def test_an_error_or_a_formula_with_no_value_is_not_scored(read, tmp_path):
    rows = [["text", "n"], ["#N/A", 1], ['=A4&"<"', 2], ["fine", "=1+1"], ["=B2-1", 4]]
    path = save(tmp_path / "a.xlsx", s=rows)
    rewrite(path, rb"B2-1</f>.*?</c>", b"B2-1</f><v>0</v></c>")
    table = read(path, column="text")
    assert values(table) == {"text": ["#N/A", '=A4&"<"', "fine", "0"], "n": ["1", "2", "=1+1", "4"]}
    errors = table["inference_error"].to_pylist()
    assert errors[0] == "a.xlsx cell A2: it holds #N/A"
    assert "cell A3: its formula has not been computed" in errors[1]
    assert errors[2:] == [None, None]

    rewrite(path, rb"</f>.*?</c>", b"</f><v>0</v></c>")  # As XlsxWriter does.
    assert values(read(path, column="text"))["text"] == ["#N/A", '=A4&"<"', "fine", "=B2-1"]


def test_a_long_integer_keeps_the_digits_that_are_stored(read, tmp_path):
    path = save(tmp_path / "a.xlsx", s=[["id", "text"], [111, "a"], [2, "b"]])
    rewrite(path, b"<v>111<", b"<v>1234567890123456789<")
    assert values(read(path))["id"] == [1234567890123456789, 2]


def test_the_workbooks_of_a_folder_share_their_columns(read, tmp_path):
    save(tmp_path / "in/1.xlsx", s=[["code", "n", "text"], [1, 1, "a"]])
    save(tmp_path / "in/2.XLSX", other=[["Text", "n", "code"], ["b", 0.5, "x"]])
    (tmp_path / "in/~$1.xlsx").write_bytes(b"the lock of an open workbook")
    expected = {"code": ["1", "x"], "n": [1.0, 0.5], "text": ["a", "b"]}
    assert values(read(tmp_path / "in", column="text")) == expected


def test_shards_and_resumes(tiny_model, tmp_path):
    rows = [[index, f"post {index}"] for index in range(100)]
    path = save(tmp_path / "a.xlsx", one=[["id", "text"], *rows], two=[["id", "text"], [0, "a"]])
    output = tmp_path / "out"
    job = {"trivial": True, "partitions": 3, "part_rows": 10}
    first = stoker.run(tiny_model, path, output, sheet="one", shard="1/2", **job)
    with pytest.raises(stoker.OutputError, match="`sheet` was"):
        stoker.run(tiny_model, path, output, sheet="two", **job)
    min(output.glob("*-000000000010-*")).unlink()
    second = stoker.run(tiny_model, path, output, sheet="one", **job)
    assert 0 < second["resumed_rows"] == first["rows"] - 10
    assert pq.read_table(output)["id"].to_pylist() == list(range(100))


def test_names_a_damaged_workbook_and_a_missing_package(read, tmp_path, monkeypatch):
    path = save(tmp_path / "a.xlsx", s=[["text"], ["a"]])
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(stoker.InputError, match=r"cannot read .*a\.xlsx as a workbook"):
        read(path)
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(stoker.InputError, match="install the package python-calamine"):
        read(path)


def test_a_header_that_comes_again_is_not_scored(read, tmp_path):
    rows = [["id", "text"], [1, "a"], ["id", "text"], [2, "b"]]
    errors = read(save(tmp_path / "a.xlsx", one=rows), column="text")["inference_error"].to_pylist()
    assert [error and "row 3: the header again" in error for error in errors] == [None, True, None]
    with pytest.raises(stoker.InputError, match="row 5 is the header again in another order"):
        read(save(tmp_path / "b.xlsx", one=[*rows, ["text", "id"]]), column="text")
