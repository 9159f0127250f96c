"""Memory does not grow with the input."""

import json
import shutil
import statistics
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import stoker

MIB = 1 << 20

# Linux counts the parent's memory in a child's peak, so the parent must not be this process.
PRINT_PEAK_MEMORY = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def random_texts(rows, length=400):
    letters = np.random.default_rng(0).integers(ord("a"), ord("z"), rows * length, np.uint8)
    offsets = np.arange(0, (rows + 1) * length, length, np.int32)
    return pa.StringArray.from_buffers(rows, pa.py_buffer(offsets), pa.py_buffer(letters))


def write_json_array(table, path):
    path.write_text('[{"text":"' + '"},{"text":"'.join(table["text"].to_pylist()) + '"}]')


WRITERS = {
    "parquet": lambda table, path: pq.write_table(table, path, row_group_size=len(table)),
    "json": write_json_array,
}


@pytest.mark.parametrize("format_", WRITERS)
def test_ten_times_the_rows_take_little_more_memory(format_, stoker_command, hub_model, tmp_path):
    """The fewer rows are enough to fill the queues, a row group and the cache of results."""
    source, output = tmp_path / f"in.{format_}", tmp_path / "out.parquet"
    model = hub_model("sentence-transformers/all-MiniLM-L6-v2")
    job = [stoker_command, "run", "--model", model, "--trivial", "--input", source]
    job += ["--output", output, "--keep", "", "--threads", "2"]

    def peak_memory(rows):
        peak = int(subprocess.check_output([sys.executable, "-c", PRINT_PEAK_MEMORY, *job]))
        assert pq.read_metadata(output).num_rows == rows
        output.unlink()
        return peak

    peaks = []
    for rows in [80_000, 800_000]:
        WRITERS[format_](pa.table({"text": random_texts(rows)}), source)
        peaks.append(statistics.median(peak_memory(rows) for _ in range(3)))
    source.unlink()
    assert peaks[1] <= 1.3 * peaks[0]


@pytest.fixture
def peak_of(stoker_command, tiny_model, tmp_path):
    """peak_of(table, output, *flags) gives the peak bytes of a job over one row group."""

    def run(table, output, *flags, model=tiny_model, **options):
        source, output = tmp_path / "in.parquet", tmp_path / "out" / output
        pq.write_table(table, source, row_group_size=len(table), **options)
        job = [stoker_command, "run", "--model", model, "--trivial", "--input", source]
        job += ["--output", output, "--column", "text", "--threads", "2", *flags]
        peak = int(subprocess.check_output([sys.executable, "-c", PRINT_PEAK_MEMORY, *job]))
        assert pq.read_table(output, columns=[]).num_rows == len(table)
        source.unlink()
        shutil.rmtree(output.parent)
        return peak * 1024

    yield run
    # A job that failed may have left gigabytes, for lack of which the later tests would fail too.
    shutil.rmtree(tmp_path / "out", ignore_errors=True)


def numbered(texts, rows):
    """Each row is one of the texts, and then its number."""
    ids = pa.array(np.arange(rows))
    texts = pa.array(texts, pa.large_string()).take(np.arange(rows) % len(texts))
    space = pa.scalar(" ", pa.large_string())
    texts = pc.binary_join_element_wise(texts, ids.cast(pa.large_string()), space)
    return pa.table({"id": ids, "text": texts})


@pytest.mark.parametrize(
    ("output", "flags", "is_wide"),
    [
        ("out.parquet", ["--no-reuse"], True),
        ("parts", ["--max-length", "8"], False),
        ("parts", ["--no-reuse"], True),
    ],
    ids=["file", "folder", "folder of vectors"],
)
def test_millions_of_posts(peak_of, hub_model, tiny_model, output, flags, is_wide):
    """Vectors of 384 floats make hundreds of row groups, which one file's footer must list."""
    model = hub_model("sentence-transformers/all-MiniLM-L6-v2") if is_wide else tiny_model
    posts = ["the ferry was late again this morning", "fresh bread", "what a day for a walk"]
    few, many = (
        peak_of(numbered(posts, n), output, *flags, model=model) for n in [490_000, 4_900_000]
    )
    assert many <= 1.3 * few


def long_texts(size):
    """Snappy cannot shrink these, so a page is as large stored as decompressed."""
    return random_texts(1, size).to_pylist()


ONE_PAGE_A_ROW = {"write_batch_size": 1}
LARGE_ROWS = {
    # pyarrow's first page is a dictionary of 1,024 rows, and the later ones are plain.
    "20 kB": (lambda: numbered(long_texts(20_000), 3000), {}, 1024 * 20_000),
    "200 kB": (lambda: numbered(long_texts(200_000), 3000), {}, 1024 * 200_000),
    "1 MB, plain": (
        lambda: numbered(long_texts(MIB), 300),
        {"use_dictionary": False, "compression": "zstd"},
        300 * MIB,
    ),
    "1 MB after small rows": (
        lambda: pa.concat_tables([numbered(["a"], 5000), numbered(long_texts(MIB), 300)]),
        ONE_PAGE_A_ROW,
        MIB,
    ),
    "one entry of 1 MB": (
        lambda: pa.table(
            {"text": pa.DictionaryArray.from_arrays([0] * 5000 + [1] * 300, ["a", "b " * 500_000])}
        ),
        {},
        MIB,
    ),
}


@pytest.mark.parametrize("case", LARGE_ROWS)
def test_large_rows_take_the_memory_limit_and_a_page(peak_of, case):
    make_table, options, page = LARGE_ROWS[case]
    flags = ["--memory-limit", "64MiB"]
    idle = peak_of(numbered(["a"], 1), "out.parquet", *flags)
    # These come on top at any size of row, but a job of one row does not fill them.
    row_group, buffers = 16 * MIB, 32 * MIB
    peak = peak_of(make_table(), "out.parquet", *flags, **options)
    assert peak <= idle + 64 * MIB + page + row_group + buffers


@pytest.mark.parametrize("output", ["out.parquet", "out.arrow", "parts"])
def test_ten_times_the_columns_give_about_ten_times_the_bytes(tiny_model, tmp_path, output):
    sizes = []
    for columns in [900, 9000]:
        row = json.dumps({"text": "words"} | {f"k{i}": i % 10 for i in range(columns - 1)})
        folder = tmp_path / str(columns)
        folder.mkdir()
        (tmp_path / "in.jsonl").write_text(f"{row}\n" * 500)
        stoker.run(tiny_model, tmp_path / "in.jsonl", folder / output, trivial=True, threads=2)
        sizes.append(sum(path.stat().st_size for path in folder.rglob("*.*")))
    assert sizes[1] <= 12 * sizes[0]
