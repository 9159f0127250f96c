"""Spark Connect, and Spark 3.5 and 4.0. Each needs a Python process of its own."""

import os
from importlib import metadata
from pathlib import Path

import pytest
from api_support import run_script
from cluster_support import write_files

RELEASE = metadata.version("pyspark")[:4]

COMMON = """
    import logging, shutil, sys
    from pathlib import Path
    import pyarrow.parquet as pq, pytest, stoker
    from cluster_support import *

    folder, model = Path(sys.argv[1]), Path(sys.argv[2])
    reference = stoker.load(model, **EXACT)
    logging.basicConfig(stream=sys.stdout, format="%(message)s")
    logging.getLogger("stoker").setLevel(logging.INFO)
"""


def run_check(script, tmp_path, tiny_model, *arguments):
    write_files(tmp_path / "in", [300, 10])
    paths = [Path(__file__).parents[1] / "support", os.environ.get("PYTHONPATH")]
    env = {"PYTHONPATH": os.pathsep.join(map(str, filter(None, paths)))}
    return run_script(COMMON + script, tmp_path, tiny_model, *arguments, env=env).stdout


def test_connect(spark, tiny_model, tmp_path):
    script = """
    from pyspark.sql import SparkSession

    spark = SparkSession.builder.remote(f"sc://127.0.0.1:{sys.argv[3]}").create()
    frame = spark.read.parquet(str(folder / "in"))
    predictions = stoker.spark.predict(frame, model, **EXACT)
    assert_embedded(dicts(predictions.where("id >= 0")), posts(310), reference)
    with pytest.raises(stoker.UsageError, match="Spark Connect has no accumulators"):
        stoker.spark.stats(predictions)
    again = stoker.spark.predict(predictions.where("id >= 0"), model, prefix="b_")
    assert again._explain_string().count("Exchange") == 1
    ranked = predictions.selectExpr("text", "rank() over (order by id) place")
    assert stoker.spark.predict(ranked, model, **EXACT)._explain_string().count("Exchange") == 3

    # The executor never sees this folder: no task has run by the time that it is removed.
    from stoker.spark._cluster import SparkCluster
    private = shutil.copytree(model, folder / "private")
    ship = SparkCluster.ship
    SparkCluster.ship = lambda *given: (ship(*given), shutil.rmtree(private))[0]
    stats = stoker.spark.run(
        spark, private, folder / "in", folder / "out", tasks_per_gpu=2, part_rows=50, **EXACT
    )
    assert (stats["rows"], stats["shards"], stats["settings"]["threads"]) == (310, 4, 1)
    assert_embedded(pq.read_table(folder / "out"), posts(310), reference)
    """
    port = spark.conf.get("spark.connect.grpc.binding.port")
    log = run_check(script, tmp_path, tiny_model, port)
    assert "for 2 task slots: repartition(8); Spark Connect does not tell" in log


@pytest.mark.skipif(RELEASE not in ("3.5.", "4.0."), reason="`make test-oldest` runs it")
def test_spark_without_arrow_udfs(tiny_model, tmp_path):
    script = """
    import spark_support

    settings = spark_support.cluster_settings(folder) | spark_support.log_settings(folder)
    spark = spark_support.start_spark(settings)
    frame = spark.read.parquet(str(folder / "in"))
    predictions = stoker.spark.predict(frame, model, tasks_per_gpu=2, **EXACT)
    assert_embedded(dicts(predictions.where("inference_error is null")), posts(310), reference)
    assert stoker.spark.stats(predictions)["rows"] == 310
    embedded = predictions.where("embedding is not null")
    again = stoker.spark.predict(embedded, untyped_model("id"), prefix="b_")
    assert again._jdf.queryExecution().sparkPlan().toString().count("Exchange") == 1
    assert stoker.spark.stats(predictions)["rows"] == 310
    assert all(row["b_next"] == row["id"] + 1 for row in dicts(again))

    def factory(device):
        return lambda batch: [
            {"parts": [{"n": row["post"]["n"], "text": row["post"]["text"]}]}
            for row in batch.to_pylist()
        ]

    own = stoker.wrap(factory, column="post", batch_format="arrow", device="cpu")
    nested = spark.range(3).selectExpr("struct(id n, 'a' text) post")
    rows = dicts(stoker.spark.predict(nested, own, partitions=None))
    assert [row["parts"] for row in rows] == [[{"n": n, "text": "a"}] for n in range(3)]
    same = stoker.wrap(lambda: lambda x: x, device="cpu")
    large = spark.createDataFrame([(2**53 + 1,), (None,)], "x long").coalesce(1)
    rows = dicts(stoker.spark.predict(large, same, partitions=None))
    assert [row["output"] for row in rows] == [2**53 + 1, None]

    assert stoker.spark.run(spark, model, folder / "in", folder / "out", **EXACT)["complete"]
    assert_embedded(pq.read_table(folder / "out"), posts(310), reference)
    spark.stop()

    found = stoker.doctor(spark_event_log=folder / "events")
    assert found["spark_version"].startswith(sys.argv[3])
    assert (found["ended"], found["warnings"]) == (True, [])
    assert [found["stage"][key] for key in ("cores", "gpus", "slots")] == [4, 2, 2]
    assert found["spark"]["spark.task.resource.gpu.amount"] in ("0.5", "0.25")
    """
    log = run_check(script, tmp_path, tiny_model, RELEASE)
    if RELEASE == "3.5.":  # It has no resource profiles for `tasks_per_gpu`.
        assert "spark.task.resource.gpu.amount=0.5 and spark.task.cpus=1" in log
        assert "repartition(2); the 2 partitions do not join" in log
