"""stoker.spark.predict and udf on a real cluster, against the same model in this process."""

import logging
import shutil
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from api_support import stoker
from cluster_support import (
    EXACT,
    TASKS,
    assert_as_on_one_machine,
    assert_embedded,
    dicts,
    linear_model,
    posts,
    run_examples,
    task_case,
    write_files,
    write_json_lines,
)
from image_support import flat, noise, write_processor
from spark_support import GPU_ADDRESSES, simulated_gpus


@pytest.fixture
def frame(spark, tmp_path):
    write_files(tmp_path / "posts", [100, 100])
    return spark.read.parquet(str(tmp_path / "posts"))


def plan_of(frame):
    return frame._jdf.queryExecution().executedPlan().toString()


def test_rows_results_and_statistics(frame, tiny_model, loaded_model):
    predictions = stoker.spark.predict(frame, tiny_model, **EXACT)
    assert predictions.columns == ["id", "text", "embedding", "inference_error"]
    assert_embedded(dicts(predictions), posts(200), loaded_model)

    stats = stoker.spark.stats(predictions)
    assert (stats["rows"], stats["tasks"], stats["failed_rows"]) == (200, 2, 0)
    assert stats["settings"]["threads"] == 2
    assert stats["stages"]["model"]["busy_seconds"] > 0
    assert list(stats["executors"]) == ["0"]
    assert set(stats["executors"]["0"]["assigned_gpus"]) <= set(GPU_ADDRESSES)


def test_a_filter_on_the_result_infers_no_row_twice_and_workers_keep_the_model(frame, tiny_model):
    predictions = stoker.spark.predict(frame, tiny_model, partitions=12, **EXACT)
    kept = predictions.where("embedding is not null and size(embedding) > 1")
    assert len(kept.select("embedding", "inference_error").collect()) == 196
    stats = stoker.spark.stats(predictions)
    assert (stats["rows"], stats["tasks"]) == (200, 12)
    assert stats["model_loads"] <= 4  # At most one for each of the executor's workers.


def test_only_the_needed_field_crosses_to_python(spark, tiny_model, loaded_model):
    # Arrow has no type for `gap`, and the two columns `id` are as a join leaves them.
    frame = spark.range(4).selectExpr(
        "id", "id", "make_interval(1) gap", "struct('a b' `the.text`, 'x' other) post"
    )
    predictions = stoker.spark.predict(frame, tiny_model, column="POST.the.text", **EXACT)
    assert predictions.columns == [*frame.columns, "embedding", "inference_error"]
    vectors = [row[0] for row in predictions.select("embedding").collect()]
    expected = stoker.to_numpy(loaded_model.predict(["a b"] * 4))
    np.testing.assert_allclose(vectors, expected, atol=1e-5)


def test_keep_prefix_failed_rows_and_empty_input(spark, tiny_model, caplog):
    frame = spark.range(2).selectExpr("id", "unhex(if(id = 0, '61', 'FF')) text", "'x' other")
    options = {"column": "text", "keep": ["id"], "prefix": "e_", **EXACT}
    predictions = stoker.spark.predict(frame, tiny_model, **options)
    assert predictions.columns == ["id", "e_embedding", "e_inference_error"]
    good, bad = sorted(predictions.collect())
    assert (len(good[1]), good[2], bad[1]) == (32, None, None)
    stats = stoker.spark.stats(predictions)
    assert (stats["failed_rows"], stats["failure_reasons"]) == (1, [bad[2]])
    assert bad[2] in caplog.text
    assert stoker.spark.predict(frame.where("id > 5"), tiny_model, **options).collect() == []


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"column": "body"}, stoker.UsageError, '`column` "body" is not in the input'),
        ({"column": "id"}, stoker.UsageError, "holds int64, not text"),
        ({"max_lenght": 5}, stoker.UsageError, "max_length"),
        ({"top_k": 2}, stoker.UsageError, "`top_k`"),
        ({"overwrite": True}, stoker.UsageError, "`overwrite` is a keyword of a run over files"),
        ({"device": "cuda:1"}, stoker.UsageError, "the cluster assigns the GPUs"),
        ({"partitions": 0}, stoker.UsageError, "`partitions` takes"),
        ({"model": "/no/such/model"}, stoker.ModelError, "does not exist"),
    ],
)
def test_mistakes_surface_before_any_action(frame, tiny_model, options, error, message):
    with pytest.raises(error, match=message):
        stoker.spark.predict(frame, **{"model": tiny_model, **options})


def test_a_module_that_only_the_driver_has_is_named(frame, tmp_path, monkeypatch):
    (tmp_path / "only_here.py").write_text("def make(device):\n    return lambda id: id\n")
    monkeypatch.syspath_prepend(tmp_path)
    model = stoker.wrap(__import__("only_here").make, column="id", returns=["y:int64"])
    with pytest.raises(stoker.UsageError, match="Spark's workers cannot import only_here"):
        stoker.spark.predict(frame, model)
    del sys.modules["only_here"]


def test_the_model_is_shipped(frame, tiny_model, loaded_model, tmp_path):
    folder = shutil.copytree(tiny_model, tmp_path / "model")
    model = stoker.load(folder, **EXACT)
    shipped = stoker.spark.predict(frame, model)
    # Two other models push it out of the workers that have it.
    for length in (50, 51):
        stoker.spark.predict(frame, tiny_model, partitions=6, max_length=length, **EXACT).collect()
    shutil.rmtree(folder)
    assert_embedded(dicts(shipped), posts(200), loaded_model)
    stats = stoker.spark.stats(shipped)
    assert stats["model_loads"] > 0
    assert stats["settings"]["model"] != str(folder)


def test_a_users_own_model(spark):
    frame = spark.range(20).selectExpr("id", "if(id < 12, null, array(id, 1, 15)) x")
    frame = frame.withColumn("x", frame.x.cast("array<float>"))
    predictions = stoker.spark.predict(frame, linear_model(), partitions=None)
    assert predictions.dtypes[2:4] == [("y", "array<float>"), ("top", "smallint")]
    assert [(row.y, row.top) for row in sorted(predictions.collect())] == [
        (None, None) if n < 12 else ([n + 45, 47], 0 if n >= 15 else 2) for n in range(20)
    ]


def test_images_as_binary_files(spark, tmp_path):
    images = [noise(4, 4, seed=seed) for seed in range(3)]
    for index, image in enumerate(images):
        image.save(tmp_path / f"{index}.png")
    processor = write_processor(tmp_path / "processor", size=4)
    model = stoker.wrap(lambda: lambda x: {"y": x.reshape(len(x), -1)}, image_processor=processor)
    files = spark.read.format("binaryFile").load(f"{tmp_path}/*.png")
    for frame in [files, files.selectExpr("path", "struct(content bytes, path) image")]:
        predictions = stoker.spark.predict(frame, model, keep="path", partitions=None)
        assert [row.y for row in sorted(predictions.collect())] == [flat(i) for i in images]
    with pytest.raises(stoker.UsageError, match=r"'image' holds decoded pixels.*binaryFile"):
        stoker.spark.predict(spark.read.format("image").load(f"{tmp_path}/*.png"), model)


def test_sql_calls_the_function(spark, frame, tiny_model, loaded_model):
    embed = stoker.spark.udf(spark, tiny_model, **EXACT)
    spark.udf.register("embed", embed)
    query = "select id, r.* from (select id, embed(text) r from {posts}) where id >= 0 or r is null"
    assert_embedded(dicts(spark.sql(query, posts=frame)), posts(200), loaded_model)
    assert stoker.spark.stats(embed)["rows"] == 200


@pytest.mark.parametrize("task", TASKS)
def test_the_other_tasks(spark, task, tiny_model, tmp_path):
    def predict(file, model, **options):
        predictions = stoker.spark.predict(spark.read.parquet(file), model, **options)
        return lambda: dicts(predictions)

    assert_as_on_one_machine(predict, task, tmp_path, tiny_model)


def test_a_function_of_two_columns(spark, tiny_model, tmp_path):
    model, _, _ = task_case("rerank", tmp_path, tiny_model)
    spark.udf.register("rerank", stoker.spark.udf(spark, model, task="rerank", **EXACT))
    expected = stoker.load(model, task="rerank", **EXACT).predict([("a", "b c")])["relevance"]
    (row,) = spark.sql("select rerank('a', 'b c').relevance").collect()
    assert row[0] == pytest.approx(expected[0].as_py(), abs=1e-5)


def test_a_function_of_a_templates_columns(spark, tiny_model, tmp_path):
    model, table, options = task_case("template", tmp_path, tiny_model)
    spark.udf.register("rate", stoker.spark.udf(spark, model, **options))
    expected = stoker.load(model, **options).predict(table)["confidence"]
    (row,) = spark.sql("select rate(5, date '2031-05-01', 'no. 0', false).confidence").collect()
    assert row[0] == pytest.approx(expected[0].as_py(), abs=1e-5)


def test_the_manuals_examples(spark, tiny_model, tmp_path):
    run_examples("docs/spark.md", tmp_path, tiny_model, spark=spark)


def test_structured_streaming(spark, tiny_model, loaded_model, tmp_path):
    (tmp_path / "in").mkdir()
    for first in (0, 30):
        write_json_lines(tmp_path / f"in/{first}.json", posts(30, first))
    reader = spark.readStream.schema("id long, text string").option("maxFilesPerTrigger", 1)
    predictions = stoker.spark.predict(reader.json(str(tmp_path / "in")), tiny_model, **EXACT)
    writer = predictions.writeStream.option("checkpointLocation", str(tmp_path / "checkpoint"))
    writer.trigger(availableNow=True).start(str(tmp_path / "out")).awaitTermination()
    assert_embedded(pq.read_table(tmp_path / "out"), posts(60), loaded_model)
    assert stoker.spark.stats(predictions)["tasks"] == 4


def test_a_micro_batch_of_bad_rows_does_not_end_a_stream(spark, tiny_model, tmp_path):
    pq.write_table(pa.table({"text": [b"\xff"] * 30}), tmp_path / "0.parquet")
    stream = spark.readStream.schema("text binary").parquet(f"{tmp_path}/*.parquet")
    predictions = stoker.spark.predict(stream, tiny_model, column="text", partitions=None, **EXACT)
    writer = predictions.writeStream.option("checkpointLocation", str(tmp_path / "checkpoint"))
    writer.trigger(availableNow=True).start(str(tmp_path / "out")).awaitTermination()
    assert pq.read_table(tmp_path / "out")["inference_error"].is_valid().to_pylist() == [True] * 30


@pytest.mark.parametrize("tasks_per_gpu", [None, 2])
def test_large_arrow_types(spark, tiny_model, tmp_path, tasks_per_gpu):
    def predict(file, model, **options):
        frame = spark.read.parquet(file)
        predictions = stoker.spark.predict(frame, model, tasks_per_gpu=tasks_per_gpu, **options)
        return lambda: dicts(predictions)

    spark.conf.set("spark.sql.execution.arrow.useLargeVarTypes", True)
    try:
        assert_as_on_one_machine(predict, "ner", tmp_path, tiny_model)
    finally:
        spark.conf.unset("spark.sql.execution.arrow.useLargeVarTypes")


def test_tasks_per_gpu_sets_a_resource_profile(spark, frame, tiny_model, loaded_model):
    predictions = stoker.spark.predict(frame, tiny_model, tasks_per_gpu=2, keep=["id"], **EXACT)
    assert predictions.columns == ["id", "embedding", "inference_error"]
    assert_embedded(dicts(predictions), posts(200), loaded_model)
    stats = stoker.spark.stats(predictions)
    assert (stats["tasks"], stats["settings"]["threads"]) == (4, 1)
    assert stats["executors"]["0"]["assigned_gpus"] == GPU_ADDRESSES


def test_tasks_per_gpu_names_the_setting_that_prevents_it(frame, tiny_model, caplog):
    predictions = stoker.spark.predict(frame, tiny_model, tasks_per_gpu=3, **EXACT)
    assert "start the cluster with spark.executor.cores=6" in caplog.text
    assert "MapInArrow" not in plan_of(predictions)


def test_each_task_runs_on_the_gpu_that_spark_assigned(spark, tiny_model, monkeypatch, caplog):
    def factory(device):
        def where(id):
            from pyspark import TaskContext

            task = TaskContext.get()  # The driver has none.
            assigned = f"cuda:{task.resources()['gpu'].addresses[0]}" if task else "cpu"
            return [{"device": device, "assigned": assigned}] * len(id)

        return where

    if not simulated_gpus():
        pytest.skip("this build has no GPU kernels")
    model = stoker.wrap(factory, column="id", device="cpu")
    rows = stoker.spark.predict(spark.range(16), model, partitions=8, device="auto").collect()
    assert {(row.device, row.assigned) for row in rows} == {("cuda:0",) * 2, ("cuda:1",) * 2}

    # The simulated GPUs' clock counts microseconds for what takes the emulator far longer.
    monkeypatch.setattr("stoker._cluster.totals._MIN_SECONDS_FOR_IDLE_WARNING", 0)
    frame = spark.range(8).selectExpr("'a b' text")
    predictions = stoker.spark.predict(frame, tiny_model, tasks_per_gpu=2, batch_tokens=32)
    assert all(len(row.embedding) == 32 for row in predictions.collect())
    stats = stoker.spark.stats(predictions)
    assert stats["settings"]["gpu_memory_fraction"] == 0.5
    assert caplog.text.count("the GPUs were mostly idle (2 in all, ") == 1
    gpus = stats["executors"]["0"]["gpus"]
    assert {gpu["device"]: round(gpu["mean_utilization_percent"]) for gpu in gpus} == {
        "cuda:0": 90,
        "cuda:1": 91,
    }


class TestAutomaticPartitions:
    @pytest.fixture
    def arrange(self, spark, tiny_model, caplog):
        """Gives the rows of each partition that the model would be given, and the log."""

        def arranged(frame):
            before = spark.conf.getAll
            with caplog.at_level(logging.INFO, "stoker"):
                predictions = stoker.spark.predict(frame, tiny_model, column="text", **EXACT)
            assert spark.conf.getAll == before
            ids = [row[0] for row in predictions.selectExpr("spark_partition_id()").collect()]
            return np.bincount(ids).tolist(), caplog.messages[-1]

        return arranged

    def test_even_ones_are_joined_without_a_shuffle(self, spark, arrange, tmp_path):
        write_files(tmp_path / "in", [100] * 6)
        spark.conf.set("spark.sql.files.minPartitionNum", 6)
        try:
            rows, log = arrange(spark.read.parquet(str(tmp_path / "in")).where("id >= 0"))
        finally:
            spark.conf.unset("spark.sql.files.minPartitionNum")
        assert rows == [300, 300]
        assert "for 2 task slots: coalesce(2)" in log

    def test_skewed_ones_are_shuffled(self, spark, arrange, tmp_path):
        write_files(tmp_path / "in", [2000, 10, 10, 10])
        rows, log = arrange(spark.read.parquet(str(tmp_path / "in")))
        assert rows == pytest.approx([1015, 1015], abs=4)
        assert "repartition(2)" in log

    def test_pieces_of_one_row_group_are_seen_to_be_empty(self, spark, arrange, tmp_path):
        write_files(tmp_path / "in with space", [4000], compression="none")
        spark.conf.set("spark.sql.files.maxPartitionBytes", 10_000)
        try:
            rows, log = arrange(spark.read.parquet(str(tmp_path / "in with space")))
        finally:
            spark.conf.unset("spark.sql.files.maxPartitionBytes")
        assert rows == [2000, 2000]
        assert "too few: 1 for 2 slots" in log

    def test_adaptive_execution_does_not_merge_them(self, spark, arrange):
        reads = spark.sparkContext.accumulator(0)
        source = spark.sparkContext.parallelize(range(80), 2)
        counted = source.map(lambda n: (reads.add(1), (f"post {n}",))[1])
        rows, log = arrange(spark.createDataFrame(counted, "text string").distinct())
        assert rows == [10] * 8
        assert reads.value == 80
        assert "cannot be known" in log

    def test_sorted_rows_stay_sorted(self, frame, tiny_model):
        predictions = stoker.spark.predict(frame.orderBy(-frame.id), tiny_model, **EXACT)
        assert [row.id for row in predictions.collect()] == list(range(199, -1, -1))


def test_limit_counts_the_rows_of_all_tasks(spark, tiny_model, loaded_model):
    frame = spark.createDataFrame(posts(30).to_pylist(), "id long, text string").repartition(3)
    predictions = stoker.spark.predict(frame.orderBy("id"), tiny_model, limit=12, **EXACT)
    assert_embedded(dicts(predictions), posts(12), loaded_model)
    with pytest.raises(stoker.UsageError, match="limit the DataFrame"):
        stoker.spark.udf(spark, tiny_model, limit=1)
