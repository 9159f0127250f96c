"""stoker.spark.run on a real cluster, against `stoker.run`."""

import functools
import json
import os

import pyarrow.parquet as pq
import pytest
from api_support import stoker
from cluster_support import (
    EXACT,
    assert_daily_job,
    assert_embedded,
    assert_parts_name_the_models_as_given,
    assert_run_as_on_one_machine,
    assert_unfinished_update_is_resumed,
    write_files,
)
from daily_job import rows_in

PARTS = {"partitions": 6, "part_rows": 40}


def test_it_writes_the_folder_that_one_machine_would(
    spark, tiny_model, loaded_model, tmp_path, monkeypatch
):
    table = write_files(tmp_path / "in", [300, 20, 20], row_group_size=20)
    monkeypatch.chdir(tmp_path)
    stats = stoker.spark.run(spark, tiny_model, "in", "out/", stats="stats.json", **PARTS, **EXACT)
    assert (stats["complete"], stats["rows"], stats["shards"]) == (True, 340, 2)
    assert json.loads((tmp_path / "stats.json").read_text()) == stats
    assert_embedded(pq.read_table("out"), table, loaded_model)
    loaded_model.run("in", "alone/", **PARTS)
    ours, alone = ({file.name for file in (tmp_path / n).iterdir()} for n in ("out", "alone"))
    assert ours == alone

    lost = sorted((tmp_path / "out").glob("part-*"))[2]
    rows = pq.read_metadata(lost).num_rows
    lost.unlink()
    again = stoker.spark.run(spark, tiny_model, "in", "out/", shards=3, **PARTS, **EXACT)
    assert (again["complete"], again["rows"], again["resumed_rows"]) == (True, rows, 340 - rows)

    with pytest.raises(stoker.OutputError, match="holds the results of a different job"):
        stoker.spark.run(spark, tiny_model, "in", "out/", prefix="e_", **EXACT)
    again = stoker.spark.run(spark, tiny_model, "in", "out/", prefix="e_", overwrite=True, **EXACT)
    assert (again["rows"], again["resumed_rows"]) == (340, 0)
    assert pq.read_table("out", columns=["e_embedding"]).num_rows == 340


@pytest.mark.parametrize("task", ["ner", "zero-shot", "rerank", "image paths"])
def test_the_other_tasks(spark, task, tiny_model, tmp_path):
    run = functools.partial(stoker.spark.run, spark)
    assert_run_as_on_one_machine(run, task, tmp_path, tiny_model)


def test_parts_name_the_models_as_given(spark, tiny_model, tmp_path, monkeypatch):
    run = functools.partial(stoker.spark.run, spark)
    assert_parts_name_the_models_as_given(run, tmp_path, tiny_model, monkeypatch)


def test_a_daily_job(spark, tmp_path):
    assert_daily_job(functools.partial(stoker.spark.run, spark), tmp_path, "delta")


def test_an_unfinished_update_is_resumed(spark, tmp_path):
    run = functools.partial(stoker.spark.run, spark)
    assert_unfinished_update_is_resumed(run, tmp_path, "parquet")


@pytest.mark.parametrize("kind", ["parquet", "delta"])
def test_a_task_that_dies_is_retried_and_keeps_its_parts(kind, spark, tmp_path):
    write_files(tmp_path / "in", [400], row_group_size=20)
    output, has_died = tmp_path / "out", tmp_path / "died"

    def factory(device):
        def double(id):
            if 150 in id and not has_died.exists():
                import time

                while not any(output.glob("part-*00000-000000000000-*")):
                    time.sleep(0.01)
                has_died.touch()
                os._exit(1)
            return 2 * id

        return double

    model = stoker.wrap(factory, column="id", returns=["twice:int64"], batch_size=10, lanes=2)
    options = {"overwrite": True, "device": "cpu", "max_records_per_batch": 10, **PARTS}
    stats = stoker.spark.run(spark, model, tmp_path / "in", output, output_format=kind, **options)
    assert has_died.exists()
    assert stats["complete"]
    assert stats["rows"] < 400  # The retry did not start again, for all that `overwrite` says.
    assert [row["twice"] for row in rows_in(output)] == list(range(0, 800, 2))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"column": "body"}, stoker.UsageError, '"body" is not in the input'),
        ({"input": "/no/such/table"}, stoker.InputError, "/no/such/table"),
        ({"output": "one.parquet"}, stoker.UsageError, "needs a folder"),
        ({"output": "-"}, stoker.UsageError, "standard streams"),
        ({"output": "hdfs://node/out/"}, stoker.UsageError, "hdfs:// is not supported"),
        ({"output": None}, stoker.UsageError, "`output` is required"),
        ({"report": "r.html"}, stoker.UsageError, "`report` describes one process"),
        ({"shard": "0/2"}, stoker.UsageError, "`shards` sets their number"),
    ],
)
def test_mistakes_are_stokers_own_errors(spark, tiny_model, sample_posts, options, error, message):
    with pytest.raises(error, match=message):
        stoker.spark.run(
            spark, tiny_model, **{"input": sample_posts, "output": "out/", **EXACT, **options}
        )
