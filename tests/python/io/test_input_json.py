"""JSON as APIs, archives and pandas write it, and files that disagree about the model's column."""

import gzip
import json
import subprocess
import sys

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from test_input_limits import PRINT_PEAK_MEMORY

import stoker

TEXTS = ["the ferry was late", 'a "quoted" ] word', "Zoë 🙂"]
ROWS = [{"id": index, "text": text} for index, text in enumerate(TEXTS)]


@pytest.fixture
def read(tiny_model, tmp_path):
    """read(input, **options) runs a job and gives its rows."""

    def run(source, **options):
        output = tmp_path / "all.arrow"
        stoker.run(tiny_model, source, output, overwrite=True, precision="fp32", **options)
        return pa.ipc.open_file(output.read_bytes()).read_all().to_pylist()

    return run


@pytest.fixture(scope="module")
def vectors(tiny_model):
    table = stoker.load(tiny_model, precision="fp32").predict(pa.table({"text": TEXTS}))
    return table["embedding"].to_pylist()


def results(rows):
    assert [row["inference_error"] for row in rows] == [None] * len(rows)
    return [row["embedding"] for row in rows]


@pytest.mark.parametrize("indent", [None, 2])
def test_reads_a_compressed_wrapper_from_a_pipe(indent, run_stoker, tiny_model):
    page = json.dumps({"query": "ferry", "result": {"items": ROWS}}, indent=indent)
    job = ["run", "--model", tiny_model, "--input", "-", "--output", "-"]
    pipe = {"input": gzip.compress(page.encode()), "text": False}
    refusal = run_stoker(*job, status=1, **pipe)
    assert b"--rows-at result.items" in refusal.stderr
    assert refusal.stdout == b""
    lines = run_stoker(*job, "--rows-at", "result.items", **pipe).stdout.splitlines()
    assert [json.loads(line)["text"] for line in lines] == TEXTS


def test_streams_a_wrapper_larger_than_the_longest_row(stoker_command, tiny_model, tmp_path):
    source, output = tmp_path / "in.json", tmp_path / "out.parquet"
    job = [stoker_command, "run", "--model", tiny_model, "--trivial", "--input", source]
    job += ["--output", output, "--overwrite", "--column", "text", "--keep", ""]
    row = json.dumps({"text": "a", "note": "x" * 10_000})
    peaks = []
    for rows in [700, 7_000]:
        source.write_text('{"query": "ferry", "data": [' + ",".join([row] * rows) + "]}")
        measured = [sys.executable, "-c", PRINT_PEAK_MEMORY, *job, "--rows-at", "data"]
        peaks.append(int(subprocess.check_output(measured)))
        assert pq.read_metadata(output).num_rows == rows
    assert peaks[1] <= 1.3 * peaks[0]
    assert (
        "--rows-at data" in subprocess.run(job, capture_output=True, text=True, check=False).stderr
    )


@pytest.mark.parametrize("orient", ["columns", "index", "split", "values", "table"])
def test_pandas_orients_are_refused_with_the_remedy(orient, read, vectors, tmp_path):
    source = tmp_path / "in.json"
    pd.DataFrame(ROWS).to_json(source, orient=orient)
    remedy = "`rows_at` data" if orient == "table" else 'orient="records"'
    for options in [{}, {"column": "text"}]:
        with pytest.raises(stoker.Error, match=remedy):
            read(source, **options)
    if orient == "table":
        assert results(read(source, rows_at="data")) == vectors


def test_reads_an_archive_of_twitter(read, vectors, tmp_path):
    tweets = [{"tweet": {"id_str": "1", "full_text": text, "lang": "en"}} for text in TEXTS]
    source = tmp_path / "tweets.js"
    source.write_text("window.YTD.tweets.part0 = " + json.dumps(tweets, indent=2))
    assert results(read(source, column="tweet.full_text")) == vectors
    assert results(read(source, rows_at="tweet", column="full_text")) == vectors


def test_reads_an_export_of_telegram(read, vectors, tmp_path):
    pieces = ["the ", {"type": "bold", "text": "ferry"}, " was late"]
    messages = [{"type": "message", "text": text} for text in [pieces, *TEXTS[1:]]]
    chat = {"name": "Harbour", "type": "private_group", "messages": messages}
    source = tmp_path / "result.json"
    for path, export in [("messages", chat), ("chats.list.messages", {"chats": {"list": [chat]}})]:
        source.write_text(json.dumps(export, indent=1))
        with pytest.raises(stoker.Error, match=f"`rows_at` {path}$"):
            read(source, column="text")
        rows = read(source, rows_at=path, column="text")
        assert results(rows) == vectors
        assert json.loads(rows[0]["_extra"]) == {"text": pieces}


def test_a_kept_value_of_another_kind_keeps_its_result(read, vectors, tmp_path):
    edits = [False, 1700000000.5, {"by": "ana"}]
    lines = [json.dumps({**row, "edited": edit}) for row, edit in zip(ROWS, edits, strict=True)]
    (tmp_path / "in.jsonl").write_text("\n".join(lines))
    rows = read(tmp_path / "in.jsonl", column="text", keep=["id", "edited"])
    assert results(rows) == vectors
    assert [json.loads(row["edited"]) for row in rows] == edits


@pytest.mark.parametrize("column", ["text", "post.text"])
def test_parquet_without_the_column_gives_error_rows(column, read, vectors, tmp_path):
    folder = tmp_path / "in"
    folder.mkdir()
    for index, key in enumerate(["text", "Text", "body"]):
        row = {key: TEXTS[index]}
        table = pa.Table.from_pylist([row if column == "text" else {"post": row}])
        pq.write_table(table, folder / f"{index}.parquet")
    rows = read(folder, column=column)
    assert results(rows[:2]) == vectors[:2]
    assert rows[2]["embedding"] is None
    assert rows[2]["inference_error"] == f'2.parquet: the file has no column "{column}"'


@pytest.mark.parametrize(
    ("elements", "path"),
    [
        ([{"_source": {"text": "a"}}, {"fields": {"text": "b"}}], "_source"),
        ([{"messages": [{"text": "a"}]}, {"Messages": [{"text": "b"}]}], "messages"),
    ],
)
def test_an_element_on_the_way_to_the_rows_does_not_lose_its_text(elements, path, read, tmp_path):
    source = tmp_path / "a.json"
    source.write_text(json.dumps({"all": [elements[0], {"id": 2}, elements[0]]}))
    assert len(read(source, rows_at=f"all.{path}")) == 2
    source.write_text(json.dumps({"all": elements}))
    with pytest.raises(stoker.InputError, match="but has a text at"):
        read(source, rows_at=f"all.{path}")


def test_the_title_of_one_object_is_not_taken_for_its_rows(read, tmp_path):
    export = {"content": "Export of chat", "conversation": [{"content": "a b"}, {"content": "c"}]}
    (tmp_path / "a.json").write_text(json.dumps(export))
    with pytest.raises(stoker.InputError, match=r"rows.at.* conversation"):
        read(tmp_path / "a.json")
