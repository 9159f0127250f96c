"""Text files as other programs write them, read with no flag."""

import csv
import random

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import stoker

PIECES = ["word", " ", " ", ", ", ";", '"', "\\", "\n", "\t", "\r", "é", "7", "|"]


def random_posts(seed, rows=200):
    chance = random.Random(seed)
    texts = [
        "a" + "".join(chance.choices(PIECES, k=chance.randrange(6))) + "z" for _ in range(rows)
    ]
    return pa.table({"id": [str(row) for row in range(rows)], "text": texts})


@pytest.fixture
def read(tiny_model, tmp_path):
    def run(source, **options):
        output = tmp_path / "out.parquet"
        stoker.run(
            model=tiny_model, input=source, output=output, trivial=True, overwrite=True, **options
        )
        table = pq.read_table(output)
        assert table["inference_error"].null_count == len(table)
        return table.drop_columns(["embedding", "inference_error"])

    return run


def with_csv_module(**dialect):
    def write(table, path, delimiter, header):
        with path.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file, delimiter=delimiter, **dialect)
            writer.writerows([table.column_names] if header else [])
            writer.writerows(zip(*table.to_pydict().values(), strict=True))

    return write


WRITERS = {
    "csv": with_csv_module(),
    "csv-escaped": with_csv_module(quoting=csv.QUOTE_ALL, doublequote=False, escapechar="\\"),
    "pandas": lambda table, path, delimiter, header: table.to_pandas().to_csv(
        path, sep=delimiter, header=header, index=False
    ),
    "polars": lambda table, path, delimiter, header: pl.from_arrow(table).write_csv(
        path, separator=delimiter, include_header=header
    ),
    "duckdb": lambda table, path, delimiter, header: duckdb.from_arrow(table).write_csv(
        str(path), sep=delimiter, header=header
    ),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_random_texts_read_back_exactly(writer, read, tmp_path):
    for seed, (delimiter, header) in enumerate(zip(",\t;\t,", [1, 1, 1, 0, 0], strict=True)):
        posts = random_posts(seed)
        WRITERS[writer](posts, tmp_path / "in.csv", delimiter, bool(header))
        options = {} if header else {"no_header": True, "column": "_c1"}
        table = read(tmp_path / "in.csv", partitions=3, **options)
        assert table.column_names == (["id", "text"] if header else ["_c0", "_c1"])
        assert table.rename_columns(posts.column_names).to_pylist() == posts.to_pylist()


def test_reads_what_spark_writes(spark, read, tmp_path):
    posts = [(post["id"], post["text"]) for post in random_posts(5).to_pylist()]
    frame = spark.createDataFrame(posts, "id string, text string").repartition(3)
    for name, options in [("commas", {"header": True}), ("tabs", {"sep": "\t"})]:
        frame.write.csv(str(tmp_path / name), **options)
        table = read(
            tmp_path / name, **{"no_header": True, "column": "_c1"} if name == "tabs" else {}
        )
        assert sorted(zip(*table.to_pydict().values(), strict=True)) == sorted(posts)


@pytest.mark.parametrize("writer", ["polars", "duckdb"])
def test_a_null_of_one_column_keeps_its_place(writer, read, tmp_path):
    texts = [None, "a", None, "", "b"]
    WRITERS[writer](pa.table({"text": texts}), tmp_path / "in.csv", ",", True)
    assert read(tmp_path / "in.csv")["text"].to_pylist() == texts


def long_window_frame(data):
    """With the header that `zstd --long=31` gives a stream: a window of 2 GiB (RFC 8878, 3.1.1)."""
    last_raw_block = (len(data) << 3 | 1).to_bytes(3, "little")
    return b"\x28\xb5\x2f\xfd\x00" + bytes([(31 - 10) << 3]) + last_raw_block + data


def test_reads_zstd_with_a_long_window(read, run_stoker, tiny_model, tmp_path):
    skippable = b"\x5e\x2a\x4d\x18\x02\0\0\0hi"
    frames = [long_window_frame(b'{"text": "%s"}\n' % text) for text in [b"a", b"b"]]
    packed = skippable + skippable.join(frames) + skippable
    (tmp_path / "in.jsonl.zst").write_bytes(packed)
    assert read(tmp_path / "in.jsonl.zst")["text"].to_pylist() == ["a", "b"]

    with (tmp_path / "in.jsonl.zst").open("rb") as file:
        job = ["--model", tiny_model, "--input", "-", "--output", tmp_path / "piped.parquet"]
        run_stoker("run", *job, stdin=file)
    assert pq.read_table(tmp_path / "piped.parquet")["text"].to_pylist() == ["a", "b"]


def test_labels_that_go_up_by_one_do_not_hide_stray_quotes(read, tmp_path):
    rows = 'label\ttext\n0\t"so it begins\n1\tplain\n0\tand ends"\n1\tmore\n'
    (tmp_path / "a.tsv").write_text(rows)
    texts = read(tmp_path / "a.tsv", column="text")["text"].to_pylist()
    assert texts == ['"so it begins', "plain", 'and ends"', "more"]
    (tmp_path / "a.csv").write_text(rows.replace("\t", ","))
    with pytest.raises(stoker.InputError, match="look like rows"):
        read(tmp_path / "a.csv", column="text")


def test_a_small_part_without_a_header_is_not_cut_at_punctuation(read, tmp_path):
    folder = tmp_path / "in"
    folder.mkdir()
    (folder / "0.csv").write_text("First post here\n")
    (folder / "1.csv").write_text("Tom &amp;Jerry won\n")
    assert read(folder, no_header=True)["_c0"][1].as_py() == "Tom &amp;Jerry won"
    (folder / "2.csv").write_text("either|or\n")
    with pytest.raises(stoker.InputError, match=r"2\.csv do not seem to be divided alike"):
        read(folder, no_header=True, column="_c0")
    assert read(folder, no_header=True, delimiter="tab")["_c0"][2].as_py() == "either|or"
