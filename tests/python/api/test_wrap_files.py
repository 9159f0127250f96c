"""A user's function over files: on the command line, and resumed."""

import json
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from api_support import stoker, wait_until

MODULE = """
def make(device):
    def invert(x):
        return [1 / value for value in x.tolist()]
    return invert

def shifted(batch):
    return batch["x"].to_numpy() + 1
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "team").mkdir()
    (tmp_path / "team" / "scoring.py").write_text(MODULE)
    pq.write_table(pa.table({"x": range(100), "id": range(100)}), "in.parquet")
    return tmp_path


def test_the_command_line(folder, run_stoker):
    job = ["run", "--model", "team.scoring:make", "--input", "in.parquet", "--columns", "x"]
    job += ["--output", "-", "--returns", "inverse"]

    failed = run_stoker(*job, status=1)
    assert 'scoring.py", line 4' in failed.stderr
    assert "ZeroDivisionError" in failed.stderr
    assert not failed.stdout

    rows = [json.loads(line) for line in run_stoker(*job, "--max-errors", 1).stdout.splitlines()]
    assert [row["inverse"] for row in rows] == [None] + [1 / x for x in range(1, 100)]
    assert rows[0]["inference_error"].startswith("ZeroDivisionError")

    lines = run_stoker(*job, "--prepare", "team.scoring:shifted").stdout.splitlines()
    assert [json.loads(line)["inverse"] for line in lines] == [1 / x for x in range(1, 101)]


def test_a_pipe_needs_declared_types(folder, run_stoker):
    job = ["run", "--model", "team.scoring:make", "--input", "-", "--output", "-"]
    job += ["--input-format", "jsonl"]
    assert "--returns" in run_stoker(*job, input='{"x": 4}\n', status=2).stderr
    result = run_stoker(*job, "--returns", "y:float64", input='{"x": 4}\n')
    assert json.loads(result.stdout)["y"] == 0.25


def test_a_failed_job_is_resumed_under_its_version(folder):
    seen = []

    def run(fails, **options):
        def double(x):
            if fails and 70 in x:
                wait_until(lambda: len(list(folder.glob("out/part*.parquet"))) >= 2)
                raise OSError("the disk is gone")
            seen.extend(x)
            return 2 * x

        # With two workers, row 70 could reach the one lane ahead of the parts that it waits for.
        sizes = {"batch_size": 10, "max_records_per_batch": 10, "threads": 2, "workers": 1}
        with stoker.wrap(
            lambda: double, column="x", returns="y:int64", **sizes, **options
        ) as model:
            return model.run("in.parquet", "out/", part_rows=10)

    with pytest.raises(OSError, match="the disk is gone"):
        run(True, version=1)
    for options, message in [
        ({}, "resumed only if both runs give `version`"),
        ({"version": 2}, '`version` was "1" and is now "2"'),
    ]:
        with pytest.raises(stoker.OutputError, match=message):
            run(False, **options)

    seen.clear()
    stats = run(False, version=1)
    assert 20 <= stats["resumed_rows"] <= 70
    assert sorted(seen) == list(range(stats["resumed_rows"], 100))
    assert pq.read_table("out")["y"].to_pylist() == list(range(0, 200, 2))


def test_without_a_version_nothing_is_resumed_or_sharded(folder):
    with stoker.wrap(lambda: lambda x, id: x + id) as model:
        model.run("in.parquet", "out/")
        with pytest.raises(stoker.OutputError, match="`version`"):
            model.run("in.parquet", "out/")
        assert model.run("in.parquet", "out/", overwrite=True)["rows"] == 100
        with pytest.raises(stoker.UsageError, match="`shard` needs `version`"):
            model.run("in.parquet", "shards/", shard="0/2")


def test_the_fingerprint_has_the_tokenizer_and_the_flags(folder, tiny_model, sample_posts):
    tokenizer = shutil.copytree(tiny_model, folder / "tokenizer")

    def count(ids, mask):
        return mask.sum(axis=1)

    def run(**options):
        with stoker.wrap(lambda: count, tokenizer=tokenizer, version=1, **options) as model:
            return model.run(sample_posts, "out/", column="text")

    assert run()["rows"] == run(batch_size=3)["resumed_rows"] == 203
    for options in [{"max_length": 9}, {"returns": "n"}]:
        with pytest.raises(stoker.OutputError, match=f"`{next(iter(options))}` was"):
            run(**options)
    with (tokenizer / "vocab.txt").open("a") as vocabulary:
        vocabulary.write("ferry\n")
    with pytest.raises(stoker.OutputError, match="the model has changed"):
        run()
