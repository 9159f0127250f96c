"""Tables written by other programs reach the output unchanged, and their text reaches the model."""

import csv
import datetime
import decimal
import gzip
import io
import json
import subprocess

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

TEXTS = ["plain", 'a, "b"; c', "two\r\nlines", " tab\there ", "Zoë 🙂", "NaN", "007", "back\\slash"]
POSTS = pa.table({"id": [f"{index:03}" for index in range(len(TEXTS))], "text": TEXTS})
RESULTS = ["embedding", "inference_error"]


@pytest.fixture
def read(run_stoker, tiny_model, tmp_path):
    """read(input, *flags) runs a job and gives its output."""

    def run(source, *flags, **options):
        output = tmp_path / "output" / "all.parquet"
        output.parent.mkdir(exist_ok=True)
        job = ["run", "--model", tiny_model, "--precision", "fp32", "--output", output]
        run_stoker(*job, "--overwrite", "--input", source, *flags, **options)
        return pq.read_table(output)

    return run


@pytest.fixture(scope="module")
def embeddings(run_stoker, tiny_model, tmp_path_factory):
    """Of TEXTS, from the plainest file that can hold them."""
    folder = tmp_path_factory.mktemp("plain")
    pq.write_table(POSTS, folder / "in.parquet")
    job = ["run", "--model", tiny_model, "--precision", "fp32", "--input", folder / "in.parquet"]
    run_stoker(*job, "--output", folder / "out.parquet")
    return pq.read_table(folder / "out.parquet")["embedding"].to_pylist()


def assert_embeddings(table, expected):
    assert table["inference_error"].null_count == len(table)
    np.testing.assert_allclose(table["embedding"].to_pylist(), expected, atol=1e-5, equal_nan=False)


def duckdb_copy(options):
    return lambda path: duckdb.from_arrow(POSTS).query("t", f"COPY t TO '{path}' ({options})")


def arrow_ipc(new_writer, compression=None):
    def write(path):
        options = pa.ipc.IpcWriteOptions(compression=compression)
        with new_writer(path, POSTS.schema, options=options) as writer:
            writer.write_table(POSTS, max_chunksize=3)

    return write


def spreadsheet(encoding, delimiter):
    def write(path):
        with path.open("w", encoding=encoding, newline="") as file:
            rows = [POSTS.column_names, *zip(*POSTS.to_pydict().values(), strict=True)]
            csv.writer(file, delimiter=delimiter).writerows(rows)

    return write


def frame():
    return POSTS.to_pandas()


WRITERS = {
    "pyarrow.parquet": lambda path: pq.write_table(POSTS, path, row_group_size=3),
    "pyarrow-v2.parquet": lambda path: pq.write_table(
        POSTS, path, data_page_version="2.0", compression="zstd", store_schema=False
    ),
    "pyarrow.csv": lambda path: pyarrow.csv.write_csv(POSTS, path),
    "pyarrow.arrow": arrow_ipc(pa.ipc.new_file, "lz4"),
    "pyarrow.arrows": arrow_ipc(pa.ipc.new_stream),
    "pandas.parquet": lambda path: frame().to_parquet(path),
    "pandas.feather": lambda path: frame().to_feather(path),
    "pandas.csv.gz": lambda path: frame().to_csv(path, index=False),
    "pandas.tsv": lambda path: frame().to_csv(path, index=False, sep="\t"),
    "pandas.jsonl": lambda path: frame().to_json(path, orient="records", lines=True),
    "pandas.json": lambda path: frame().to_json(path, orient="records", indent=2),
    "polars.parquet": lambda path: pl.from_arrow(POSTS).write_parquet(path),
    "polars.arrow": lambda path: pl.from_arrow(POSTS).write_ipc(path),
    "polars.csv": lambda path: pl.from_arrow(POSTS).write_csv(path, include_bom=True),
    "polars.ndjson": lambda path: pl.from_arrow(POSTS).write_ndjson(path),
    "polars.json": lambda path: pl.from_arrow(POSTS).write_json(path),
    "duckdb.parquet": duckdb_copy("FORMAT parquet, PARQUET_VERSION v2"),
    "duckdb.csv.zst": duckdb_copy("FORMAT csv, COMPRESSION zstd, DELIMITER '|'"),
    "duckdb.json.gz": duckdb_copy("FORMAT json, COMPRESSION gzip"),
    "semicolons.CSV": spreadsheet("utf-8-sig", ";"),
}


@pytest.mark.parametrize("name", WRITERS)
def test_reads_what_other_programs_write(name, read, embeddings, tmp_path):
    WRITERS[name](tmp_path / name)
    table = read(tmp_path / name, "--partitions", 3)
    assert table.select(POSTS.column_names).to_pylist() == POSTS.to_pylist()
    assert table.column_names[2:] == (["_extra", *RESULTS] if "json" in name else RESULTS)
    assert_embeddings(table, embeddings)


@pytest.mark.parametrize("encoding", ["utf-16", "gb18030"])
def test_decodes_a_named_encoding(encoding, read, embeddings, tmp_path):
    spreadsheet(encoding, "\t")(tmp_path / "saved.txt")
    table = read(tmp_path / "saved.txt", "--encoding", encoding, "--input-format", "tsv")
    assert table["text"].to_pylist() == TEXTS
    assert_embeddings(table, embeddings)


@pytest.mark.parametrize("format_", ["parquet", "arrow"])
@pytest.mark.parametrize(
    "layout",
    [pa.large_string(), pa.string_view(), pa.dictionary(pa.int8(), pa.string()), pa.binary()],
    ids=str,
)
def test_reads_every_string_layout(layout, format_, read, embeddings, tmp_path):
    table = pa.table({"text": pa.array(TEXTS).cast(layout)})
    path = tmp_path / f"in.{format_}"
    new_writer = pq.ParquetWriter if format_ == "parquet" else pa.ipc.new_file
    with new_writer(path, table.schema) as writer:
        writer.write_table(table)
    output = read(path, "--column", "text", "--partitions", 2)
    assert output["text"].cast(pa.string()).to_pylist() == TEXTS
    assert_embeddings(output, embeddings)


def test_carries_every_type_through_a_split_row_group(read, tmp_path):
    def column(value, type_):
        return pa.array([None if row % 7 == 3 else value(row) for row in range(600)], type_)

    post = pa.struct({"body": pa.string(), "tags": pa.list_(pa.string())})
    table = pa.table(
        {
            "id": column(lambda row: 2**64 - 1 - row, pa.uint64()),
            "flag": column(lambda row: row % 2 == 0, pa.bool_()),
            "price": column(lambda row: decimal.Decimal(row) / 100, pa.decimal128(30, 2)),
            "seen": column(lambda row: row * 1001, pa.timestamp("ns", "Asia/Tokyo")),
            "nothing": pa.nulls(600),
            "counts": column(
                lambda row: [("k", row)] * (row % 2), pa.map_(pa.string(), pa.int32())
            ),
            "post": column(lambda row: {"body": f"row {row}", "tags": ["t"] * (row % 3)}, post),
        }
    )
    pq.write_table(table, tmp_path / "in.parquet", data_page_size=64, write_batch_size=10)
    output = read(tmp_path / "in.parquet", "--column", "post.body", "--partitions", 5)
    assert output.drop_columns(RESULTS).equals(pq.read_table(tmp_path / "in.parquet"))
    assert output["embedding"].is_null().to_pylist() == [row % 7 == 3 for row in range(600)]


def test_a_missing_value_of_pandas_is_not_text(read, tmp_path):
    texts = pd.DataFrame({"id": range(6), "text": ["good", np.nan, None, "NaN", "null", "N/A"]})
    texts.to_csv(tmp_path / "in.csv", index=False)
    lines = (json.dumps(row) + "\n" for row in texts.to_dict("records"))
    (tmp_path / "in.jsonl").write_text("".join(lines))
    for name in ["in.csv", "in.jsonl"]:
        output = read(tmp_path / name)
        assert output["embedding"].is_null().to_pylist() == [False, True, True, False, False, False]
        assert output["inference_error"].null_count == 6


def test_reads_a_folder_as_spark_writes_it(read, tmp_path):
    def write_part(name, columns, rows=None):
        path = tmp_path / "in" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        table = pa.table(columns).slice(0, rows)
        options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
        with pq.ParquetWriter(path, table.schema, **options) as writer:
            writer.write_table(table)
            writer.add_key_value_metadata(
                {
                    "org.apache.spark.version": "4.0.0",
                    "org.apache.spark.sql.parquet.row.metadata": "{}",
                }
            )
        path.with_name(f".{path.name}.crc").write_bytes(b"crc")

    never = datetime.datetime(9999, 12, 31, 0, 0, 0, 1, datetime.timezone.utc)
    first = {"text": ["a"], "until": [never], "n": pa.array([1], pa.int32()), "user": [{"x": 1}]}
    later = {"n": [2**40], "user": [{"x": 2, "y": 3}], "text": ["b"], "score": [0.5]}
    write_part("day=01/part-00000.snappy.parquet", first, rows=0)
    write_part("day=01/part-00001.snappy.parquet", first)
    write_part("day=__HIVE_DEFAULT_PARTITION__/part-00000.snappy.parquet", later)
    (tmp_path / "in" / "_SUCCESS").touch()

    output = read(tmp_path / "in")
    assert output.drop_columns(RESULTS).to_pydict() == {
        "text": ["a", "b"],
        "until": [never, None],
        "n": [1, 2**40],
        "user": [{"x": 1, "y": None}, {"x": 2, "y": 3}],
        "score": [None, 0.5],
        "day": ["01", None],
    }
    keys = pq.read_metadata(tmp_path / "output" / "all.parquet").metadata or {}
    assert not [key for key in keys if b"spark" in key]


def test_names_files_that_disagree_about_a_column(run_stoker, tiny_model, tmp_path):
    pq.write_table(pa.table({"id": [1], "text": ["a"]}), tmp_path / "1.parquet")
    pq.write_table(pa.table({"id": ["A7"], "text": ["b"]}), tmp_path / "2.parquet")
    job = ["run", "--model", tiny_model, "--input", tmp_path, "--column", "text", "--output", "-"]
    message = run_stoker(*job, status=1).stderr
    assert all(part in message for part in ['"id"', "1.parquet", "2.parquet", "--keep"])
    assert len(run_stoker(*job, "--keep", "text").stdout.splitlines()) == 2


def test_bad_lines_become_error_rows_in_place(read, tmp_path):
    lines = [json.dumps({"id": line, "text": "fine"}).encode() for line in range(1, 101)]
    lines[16], lines[39], lines[62] = b'{"id": 17, "te', rb'{"text": "\ud83d"}', b'{"text": "\xff"}'
    (tmp_path / "in.jsonl").write_bytes(b"\n".join(lines))
    rows = read(tmp_path / "in.jsonl", "--partitions", 7).to_pylist()
    failed = {line: row for line, row in enumerate(rows, 1) if row["embedding"] is None}
    assert (len(rows), list(failed)) == (100, [17, 40, 63])
    for line, row in failed.items():
        assert row["inference_error"].startswith(f"in.jsonl line {line}: not valid")
        assert row["_extra"].encode() == lines[line - 1].replace(b"\xff", rb"\xFF")


@pytest.mark.parametrize("name", ["in.parquet", "in.arrow"])
def test_invalid_utf8_in_a_string_column_is_an_error_row(name, read, tmp_path):
    table = pa.table({"text": pa.array([b"fine", b"caf\xe9", b"fine"]).view(pa.string())})
    new_writer = pq.ParquetWriter if name == "in.parquet" else pa.ipc.new_file
    with new_writer(tmp_path / name, table.schema) as writer:
        writer.write_table(table)
    output = read(tmp_path / name)
    assert output["inference_error"].is_null().to_pylist() == [True, False, True]
    assert output["text"].to_pylist() == ["fine", r"caf\xE9", "fine"]


@pytest.mark.parametrize("format_", ["csv", "arrow"])
def test_reads_compressed_standard_input(format_, read, embeddings):
    plain = io.BytesIO()
    WRITERS["pyarrow.csv" if format_ == "csv" else "pyarrow.arrows"](plain)
    table = read("-", "--input-format", format_, input=gzip.compress(plain.getvalue()), text=False)
    assert_embeddings(table, embeddings)


def test_answers_each_line_of_standard_input_before_the_next(stoker_command, tiny_model):
    command = [stoker_command, "run", "--model", tiny_model, "--input", "-", "--output", "-"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(["timeout", "60", *command], **pipes) as job:
        for text in ["first", "second"]:
            job.stdin.write(json.dumps({"text": text}).encode() + b"\n")
            assert json.loads(job.stdout.readline())["text"] == text
    assert job.returncode == 0
