"""What each output format makes of every Arrow type, as independent readers see it."""

import csv
import datetime
import decimal
import json
import math
import random
import subprocess
import uuid

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from numbered_job import job_arguments, numbered_lines, parts_in, start

RESULTS = ["embedding", "inference_error"]
MOMENT = datetime.datetime(1969, 12, 31, 23, 59, 58, 250_000)
POINT = pa.struct([("x", pa.int32()), ("tags", pa.list_(pa.string()))])

# A type, a value of it, and that value's JSON.
PARQUET_TYPES = [
    (pa.null(), None, "null"),
    (pa.bool_(), True, "true"),
    (pa.int8(), -128, "-128"),
    (pa.int64(), -(2**63), "-9223372036854775808"),
    (pa.uint64(), 2**64 - 1, "18446744073709551615"),
    (pa.float16(), 1.5, "1.5"),
    (pa.float32(), 0.1, "0.1"),
    (pa.float64(), -0.0, "-0.0"),
    (pa.float64(), 1e300, "1e+300"),
    (pa.float64(), -math.inf, '"-Infinity"'),
    (pa.decimal128(38, 2), decimal.Decimal("-12345678901234567890.10"), "-12345678901234567890.10"),
    (pa.decimal256(50, 0), decimal.Decimal(10**45), str(10**45)),
    (pa.string(), 'a"\\\n\x00\u2028é🙂', r'"a\"\\\n\u0000\u2028é🙂"'),
    (pa.large_string(), "", '""'),
    (pa.string_view(), "longer than twelve bytes", '"longer than twelve bytes"'),
    (pa.binary(), b"\xff\x00", '"/wA="'),
    (pa.binary_view(), b"", '""'),
    (pa.binary(3), b"abc", '"YWJj"'),
    (pa.uuid(), uuid.UUID(int=171).bytes, '"00000000-0000-0000-0000-0000000000ab"'),
    (pa.date32(), MOMENT.date(), '"1969-12-31"'),
    (pa.time64("us"), MOMENT.time(), '"23:59:58.250000"'),
    (pa.timestamp("ms"), MOMENT, '"1969-12-31T23:59:58.250"'),
    (pa.timestamp("us", "Asia/Tokyo"), 1, '"1970-01-01T00:00:00.000001Z"'),
    (pa.timestamp("ns"), 1, '"1970-01-01T00:00:00.000000001"'),
    (pa.duration("ms"), -1050, '"-PT1.050S"'),
    (pa.list_(pa.float32()), [1, None, math.inf], '[1.0,null,"Infinity"]'),
    (pa.large_list(pa.list_(pa.int8())), [[], None, [1]], "[[],null,[1]]"),
    (pa.list_(pa.int16(), 2), [1, 2], "[1,2]"),
    (pa.list_(pa.string_view()), ["a", None], '["a",null]'),
    (pa.list_view(pa.int8()), [3], "[3]"),
    (pa.list_(pa.dictionary(pa.int8(), pa.string())), ["b", None, "b"], '["b",null,"b"]'),
    (POINT, {"x": None, "tags": [","]}, '{"x":null,"tags":[","]}'),
    (pa.map_(pa.int32(), pa.string_view()), [(1, "a"), (2, None)], '{"1":"a","2":null}'),
]
OTHER_TYPES = [
    (pa.month_day_nano_interval(), (1, 2, 3), '"1M2d3ns"'),
    (pa.date64(), MOMENT.date(), '"1969-12-31"'),
    (pa.time32("s"), 61, '"00:01:01"'),
    (pa.duration("s"), 90, '"PT90S"'),
    (pa.decimal32(5, 1), decimal.Decimal("0.5"), "0.5"),
    (pa.run_end_encoded(pa.int32(), pa.string()), "run", '"run"'),
]


@pytest.fixture
def carry(tmp_path, tiny_model, run_stoker):
    """carry(columns, name, *flags) runs a job that carries the columns, and gives its output."""

    def run(columns, name, *flags, status=0):
        table = pa.table(columns)
        if "text" not in table.column_names:
            table = table.append_column("text", pa.array(["words"] * len(table), pa.string()))
        with pa.ipc.new_file(tmp_path / "in.arrow", table.schema) as source:
            source.write_table(table)
        arguments = job_arguments(tiny_model, tmp_path / "in.arrow", tmp_path / name, *flags)
        messages = run_stoker(*arguments, status=status).stderr
        return messages if status else tmp_path / name

    return run


def columns_of(cases):
    """Each value comes twice, around a null, so that batches of one row slice every array."""
    return {f"c{i}": pa.array([v, None, v], kind) for i, (kind, v, _) in enumerate(cases)}


def csv_rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file, strict=True))


ROW_BY_ROW = ["--max-records-per-batch", 1]


def test_json_lines_has_a_form_for_every_type(carry):
    cases = PARQUET_TYPES + OTHER_TYPES
    lines = carry(columns_of(cases), "out.jsonl", *ROW_BY_ROW).read_text().splitlines()
    full = "{" + "".join(f'"c{i}":{text},' for i, (_, _, text) in enumerate(cases))
    empty = "{" + "".join(f'"c{i}":null,' for i in range(len(cases)))
    assert [line[: line.index('"text"')] for line in lines] == [full, empty, full]
    assert all(len(json.loads(line)["embedding"]) == 32 for line in lines)


def test_csv_has_the_same_forms_without_json_quotes(carry):
    cases = PARQUET_TYPES[1:] + OTHER_TYPES
    rows = csv_rows(carry(columns_of(cases), "out.csv", *ROW_BY_ROW))
    full = [json.loads(text) if text.startswith('"') else text for _, _, text in cases]
    assert [row[: len(cases)] for row in rows[1:]] == [full, [""] * len(cases), full]


def test_unions_and_nan_have_a_form(carry):
    kinds = pa.array([1, 0, 1], pa.int8())
    sparse = pa.UnionArray.from_sparse(kinds, [pa.array([7, 8, 9]), pa.array(["a", "b", None])])
    members = [pa.array([8]), pa.array(["a", None])]
    dense = pa.UnionArray.from_dense(kinds, pa.array([0, 0, 1], pa.int32()), members)
    path = carry({"s": sparse, "d": dense, "n": [math.nan] * 3}, "out.jsonl", *ROW_BY_ROW)
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    assert [(r["s"], r["d"], r["n"]) for r in rows] == [(v, v, "NaN") for v in ["a", 8, None]]


@pytest.mark.parametrize(
    ("name", "cases"),
    [
        ("out.parquet", PARQUET_TYPES),
        ("out", PARQUET_TYPES),
        ("out.arrow", PARQUET_TYPES + OTHER_TYPES),
    ],
    ids=["parquet", "parts", "arrow"],
)
def test_binary_formats_keep_every_value(carry, name, cases):
    columns = columns_of(cases)
    path = carry(columns, name, *ROW_BY_ROW)
    table = pa.ipc.open_file(path).read_all() if name == "out.arrow" else pq.read_table(path)
    table.validate(full=True)
    assert table.column_names == [*columns, "text", *RESULTS]
    for column, values in columns.items():
        assert table[column].to_pylist() == values.to_pylist(), values.type
        if not any(layout in str(values.type) for layout in ["view", "dictionary", "run_end"]):
            assert table[column].type == values.type


def test_duckdb_and_polars_read_every_type_of_theirs(carry):
    cases = [case for case in PARQUET_TYPES if case[0].id != pa.decimal256(1).id]
    path = carry(columns_of(cases), "out.parquet")
    assert duckdb.read_parquet(str(path)).to_arrow_table().shape == (3, len(cases) + 3)
    assert pl.read_parquet(path).shape == (3, len(cases) + 3)


@pytest.mark.parametrize("name", ["out.parquet", "out"])
def test_a_type_that_parquet_lacks_is_refused_by_name(carry, name, tmp_path):
    message = carry(columns_of(OTHER_TYPES[:1]), name, status=1)
    assert "column 'c0'" in message
    assert "--keep" in message
    assert not (tmp_path / name).exists()


def test_duckdb_polars_and_pyarrow_read_a_folder_as_it_is(tmp_path, tiny_model, run_stoker):
    ids, moments = list(range(25)), [MOMENT + datetime.timedelta(days=i) for i in range(25)]
    table = pa.table({"id": ids, "at": moments, "text": [None, *["words"] * 24]})
    table = table.replace_schema_metadata({"org.apache.spark.sql.parquet.row.metadata": "{}"})
    pq.write_table(table, tmp_path / "in.parquet", use_deprecated_int96_timestamps=True)
    output = tmp_path / "out"
    run_stoker(*job_arguments(tiny_model, tmp_path / "in.parquet", output, "--part-rows", 10))

    expected = pq.read_table(output).to_pydict()
    assert (expected["id"], expected["at"]) == (ids, moments)
    assert [vector and len(vector) for vector in expected["embedding"]] == [None, *[32] * 24]
    assert duckdb.read_parquet(str(output)).to_arrow_table().to_pydict() == expected
    assert pl.read_parquet(output).to_dict(as_series=False) == expected
    for part in parts_in(output):  # Spark trusts its own footer key, and refuses nanoseconds.
        assert set(pq.read_metadata(part).metadata) == {b"ARROW:schema", b"stoker.part"}
        assert pq.read_schema(part).field("at").type.unit == "us"


def test_an_input_with_no_rows_gives_an_empty_table(carry):
    columns, names = {"id": pa.array([], pa.int64())}, ["id", "text", *RESULTS]
    for name in ["out", "out.parquet"]:
        path = carry(columns, name)
        assert pq.read_table(path).to_pydict() == {name: [] for name in names}
        assert duckdb.read_parquet(str(path)).columns == names
        assert pl.read_parquet(path).shape == (0, 4)
    assert pa.ipc.open_file(carry(columns, "out.arrow")).schema.names == names
    assert csv_rows(carry(columns, "out.csv")) == [names]
    assert carry(columns, "out.jsonl").read_bytes() == b""


def random_table(seed, rows=3000):
    chance = random.Random(seed)
    pieces = [*"a0 ,;\t\"'\\=\r\n\x01\x7fé\ufeff\u2028🙂", "\r\n", "null", "NaN"]

    def text():
        return "".join(chance.choices(pieces, k=chance.randrange(5)))

    def reals(kind):
        values = np.frombuffer(chance.randbytes(rows * np.dtype(kind).itemsize), kind)
        return np.where(np.isfinite(values), values, kind(0))

    strings = [text() if chance.random() > 0.1 else None for _ in range(rows)]
    return pa.table({'a,"\n': strings, "f32": reals(np.float32), "f64": reals(np.float64)})


@pytest.mark.parametrize("seed", range(2))
def test_random_text_and_floats_read_back_exactly(carry, seed):
    table = random_table(seed)
    flags = ["--partitions", 3, "--max-records-per-batch", 7 + 500 * seed]
    lines = carry(table, "out.jsonl", *flags).read_text().splitlines()
    assert pa.Table.from_pylist([json.loads(line) for line in lines], table.schema) == table

    from_csv = pyarrow.csv.read_csv(
        carry(table, "out.csv", "--no-spreadsheet-safe", *flags),
        pyarrow.csv.ReadOptions(block_size=1 << 24),
        pyarrow.csv.ParseOptions(newlines_in_values=True),
        pyarrow.csv.ConvertOptions(
            column_types=table.schema,
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    )
    assert from_csv.select(table.column_names) == table
    assert pq.read_table(carry(table, "out.parquet", *flags)).select(table.column_names) == table


def test_stoker_reads_its_own_csv_back_exactly(carry, tmp_path, tiny_model, run_stoker):
    texts = random_table(2).column(0)
    path = carry({"text": texts}, "out.csv", "--no-spreadsheet-safe")
    run_stoker(*job_arguments(tiny_model, path, tmp_path / "again.arrow", "--prefix", "again_"))
    assert pa.ipc.open_file(tmp_path / "again.arrow").read_all()["text"] == texts


def test_spreadsheet_safe_neutralises_formulas_and_nothing_else(carry):
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", "\r=1", "  =1", "\uff1d1", "-", "-1.2.3"]
    harmless = ["-5", "+1.5", "a=b", "'quoted", "", "a;=1"]
    columns = {"=head": formulas + harmless, "number": [-1e-30] * 16}
    safe = csv_rows(carry(columns, "safe.csv", "--spreadsheet-safe"))
    assert [row[0] for row in safe] == ["'" + cell for cell in ["=head", *formulas]] + harmless
    assert {row[1] for row in safe[1:]} == {"-1e-30"}
    plain = csv_rows(carry(columns, "plain.csv", "--no-spreadsheet-safe"))
    assert [row[0] for row in plain[1:]] == formulas + harmless


def test_by_default_only_what_would_run_is_neutralised(carry):
    formulas = ["=1+1", "+1+1", "-2+3", "@SUM(A1)", "@a+SUM(A1)", "@cmd|'/c calc'!A0", "\uff1d1"]
    formulas += ["\t=1", "\r\n+A1", " \t @SUM(A1)", "-cmd|x!y", "-1e+A1"]
    harmless = ["@ana hello", "@ana (hi)", "@ana yes! a|b", "-5", "+1.5", "-", "\tplain", "a=b"]
    harmless += ["-1.5e-07", "-1,5", "+3%"]
    rows = csv_rows(carry({"=head": formulas + harmless}, "out.csv"))
    assert [row[0] for row in rows] == ["'" + cell for cell in ["=head", *formulas]] + harmless


def test_tiny_batches_make_large_row_groups_and_large_tables_several(carry):
    small = pq.read_metadata(carry({"id": range(500)}, "small.parquet", *ROW_BY_ROW))
    assert small.num_row_groups == 1
    large = pq.read_metadata(carry({"blob": [bytes(100_000)] * 500}, "large.parquet"))
    assert (large.num_rows, large.num_row_groups > 1) == (500, True)


def test_an_existing_file_needs_overwrite(carry):
    path = carry({"id": [1]}, "new/folder/out.csv")
    assert "--overwrite" in carry({"id": [2]}, path, status=1)
    assert csv_rows(path)[1][0] == "1"
    assert csv_rows(carry({"id": [2]}, path, "--overwrite"))[1][0] == "2"
    assert "overlaps" in carry({"id": [2]}, "in.arrow", "--overwrite", status=2)


def test_standard_output_is_json_lines_in_order(tmp_path, tiny_model, stoker_command):
    (tmp_path / "in.jsonl").write_text(numbered_lines(2000))
    arguments = job_arguments(tiny_model, tmp_path / "in.jsonl", "-", "--partitions", 5)
    lines = start(stoker_command, arguments, stdout=subprocess.PIPE).communicate()[0].splitlines()
    assert [json.loads(line)["id"] for line in lines] == list(range(2000))


def test_vectors_of_any_length_are_read_alike_by_every_reader(carry):
    chance = np.random.default_rng(3)
    lengths = chance.choice([-1, 0, 1, 2, 64, 65, 384, 9000], 300)
    vectors = [None if n < 0 else chance.standard_normal(n, np.float32).tolist() for n in lengths]
    path = carry({"v": pa.array(vectors, pa.list_(pa.float32())), "id": range(300)}, "out.parquet")
    expected = {"v": vectors, "id": list(range(300))}
    assert pq.read_table(path, columns=["v", "id"]).to_pydict() == expected
    assert duckdb.read_parquet(str(path)).select("v", "id").to_arrow_table().to_pydict() == expected
    assert pl.read_parquet(path, columns=["v", "id"]).to_dict(as_series=False) == expected
