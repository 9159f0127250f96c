"""`--partition-by`, in plain folders and Delta tables."""

import datetime

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from api_support import run_script, stoker
from daily_job import DailyJob, by_id, posts, scored
from numbered_job import job_arguments

WITH_FEW_FILES = """
import resource, subprocess, sys
resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
ODD = ["a/b", "..", "../../up", ".", None, "a=b", "100%", "%2F", "é 漢", " ", "NULL", "_x", "a\nb"]
ODD += ["a\\b", "a+b", "*?#", "A", "a"]


@pytest.fixture(params=["parquet", "delta"])
def job(request, tmp_path):
    return DailyJob(tmp_path, output_format=request.param, partition_by=["k"])


def is_delta(job):
    return job.options["output_format"] == "delta"


def test_odd_values_stay_values_for_every_reader(job, tmp_path):
    ids = range(len(ODD))
    tables = [job.put(n, posts([100 * n + i for i in ids], k=ODD)) for n in range(2)]
    job.run()
    tables[0] = job.put(0, posts(ids, k=ODD[::-1]))  # The other file's rows are written again.
    job.run()
    assert not job.computed
    assert job.rows() == scored(*tables)
    assert {path.name for path in tmp_path.iterdir()} == {"in", "out"}
    assert len(list(job.output.glob("k=*"))) == len(ODD)

    if is_delta(job):
        frames = [pl.read_delta(str(job.output))]
    else:
        files = f"{job.output}/**/*.parquet"
        frames = [
            pl.read_parquet(job.output),
            duckdb.read_parquet(files, hive_partitioning=True).pl(),
        ]
    for frame in frames:
        assert by_id(frame.to_dicts()) == scored(*tables)


def test_spark_reads_the_values(spark, tmp_path):
    job = DailyJob(tmp_path, partition_by=["k"])
    rows = job.put("a", posts(range(len(ODD)), k=ODD))
    job.run()
    read = spark.read.parquet(str(job.output)).collect()
    assert by_id(row.asDict() for row in read) == scored(rows)


def test_several_keys_of_each_type_with_a_result(job):
    days = [datetime.date(2026, 1, 2), None, datetime.date(1, 1, 1)]
    keys = {"day": days, "flag": [None, True, False], "n": pa.array([-1, 5, None], pa.int8())}
    job.options["partition_by"] = [*keys, "score"]
    tables = [job.put(n, posts(range(3 * n, 3 * n + 3), **keys)) for n in range(2)]
    job.run()
    tables[0] = job.put(0, posts([0, 1, 9], **keys))
    job.run()
    assert job.computed == ["post 9"]
    rows = job.rows() if is_delta(job) else by_id(pl.read_parquet(job.output).to_dicts())
    assert rows == scored(*tables)


def test_a_value_that_cannot_name_a_folder_leaves_the_table(job):
    rows = job.put("a", posts([1], k=["x"]))
    job.run()
    bad = job.input / "b.parquet"
    job.put(bad.stem, posts([2], k=["y" * 300]))
    with pytest.raises(stoker.OutputError, match=r'"yyy.*column "k".*255 bytes'):
        job.run()
    bad.unlink()
    job.run()
    assert job.rows() == scored(rows)


def test_overwrite_changes_the_keys(job):
    rows = job.put("a", posts(range(4), k=["a", "b", None, "a"], j=["x", "x", "y", "y"]))
    job.run()
    with pytest.raises(stoker.OutputError, match="partition_by"):
        job.run(partition_by=["j"])
    for keys, incremental in [(None, False), (["j", "k"], False), (["j"], True), (None, True)]:
        job.run(partition_by=keys, incremental=incremental, overwrite=True)
        assert job.rows() == scored(rows)
        if is_delta(job):
            assert job.table().metadata().partition_columns == (keys or [])
        else:
            assert {p.name[0] for p in job.output.glob("*=*")} == set((keys or [])[:1])


def test_it_is_the_next_jobs_input(job, tmp_path):
    second = DailyJob(tmp_path, keep=["id", "text", "k"])
    second.input, second.output = job.output, tmp_path / "second"
    tables = []
    for n in range(2):
        tables.append(job.put(n, posts(range(100 * n, 100 * n + len(ODD)), k=ODD)))
        job.run()
        second.run()
        assert (len(second.computed), second.rows()) == (len(ODD), scored(*tables))


def test_many_values_take_few_files_and_little_memory(job, stoker_command, tiny_model):
    def peak_memory(rows, values):
        job.output = job.output.with_name(f"by{values}")
        padding = np.random.default_rng(0).bytes(2000 * rows)
        padding = pa.FixedSizeBinaryArray.from_buffers(
            pa.binary(2000), rows, [None, pa.py_buffer(padding)]
        )
        job.put("a", posts(range(rows), k=[f"v{i % values}" for i in range(rows)], pad=padding))
        flags = ["--partition-by", "k", "--output-format", job.options["output_format"]]
        flags += ["--threads", 2]
        arguments = job_arguments(tiny_model, job.input, job.output, *flags)
        return int(run_script(WITH_FEW_FILES, stoker_command, *arguments).stdout)

    few, many = peak_memory(10_000, 2), peak_memory(10_000, 200)
    assert len(list(job.output.glob("k=v*/*"))) == 3 * 200  # The 20 MB make three parts.
    assert [row["k"] for row in job.rows()] == [f"v{i % 200}" for i in range(10_000)]
    assert many < 1.3 * few
