"""stoker.spark.predict on the results of an earlier call."""

import pytest
from api_support import stoker
from cluster_support import (
    EXACT,
    assert_chain_of_several_models,
    assert_embedded,
    counting_model,
    dicts,
    posts,
    untyped_model,
)

ROWS = 120

BETWEEN = {
    "nothing": lambda frame: frame,
    "select": lambda frame: frame.select("twice", "text", "id"),
    "filter": lambda frame: frame.where("twice >= 0"),
    "withColumn": lambda frame: frame.withColumn("odd", frame.twice + 1),
}


@pytest.fixture
def frame(spark):
    """Of unknown size, so the first call shuffles it."""
    return spark.createDataFrame(posts(ROWS).to_pylist(), "id long, text string")


@pytest.fixture
def log(tmp_path):
    return tmp_path / "rows"


@pytest.fixture
def first(frame, log):
    return stoker.spark.predict(frame, counting_model(log))


def shuffles(frame):
    return frame._jdf.queryExecution().sparkPlan().toString().count("Exchange")


@pytest.mark.parametrize("between", BETWEEN)
def test_one_shuffle_and_no_row_computed_twice(first, log, between, caplog):
    second = stoker.spark.predict(BETWEEN[between](first), untyped_model("id"), prefix="b_")
    assert (shuffles(second), log.stat().st_size, caplog.text) == (1, 0, "")
    rows = sorted((row["id"], row["twice"], row["b_next"]) for row in dicts(second))
    assert rows == [(n, 2 * n, n + 1) for n in range(ROWS)]
    assert log.stat().st_size == ROWS


def test_an_aggregate_between_the_calls_is_repartitioned(first, tiny_model):
    second = stoker.spark.predict(first.groupBy("text").count(), tiny_model, **EXACT)
    plan = second._jdf.queryExecution().sparkPlan().toString()
    assert plan.count("RoundRobinPartitioning") == 2


def test_a_replaced_column_is_sampled_as_it_is_now(first, log):
    halves = first.withColumn("id", first.id / 2)
    second = stoker.spark.predict(halves, untyped_model("id"), prefix="b_")
    assert dict(second.dtypes)["b_next"] in ("float", "double")
    assert log.stat().st_size == 0


def test_only_an_untyped_model_that_reads_the_results_computes_a_sample(first, log, caplog):
    typed = stoker.wrap(lambda: lambda x: x + 1, column="twice", returns=["next:int64"])
    stoker.spark.predict(first, typed, prefix="b_", device="cpu")
    assert (log.stat().st_size, caplog.text) == (0, "")
    second = stoker.spark.predict(first, untyped_model("twice"), prefix="b_")
    assert "give the types in `returns`" in caplog.text
    assert sorted(row.b_next for row in second.collect()) == list(range(1, 2 * ROWS, 2))


@pytest.mark.parametrize(("tasks_per_gpu", "expected"), [(None, 1), (2, 1), (1, 2)])
def test_a_stage_has_one_number_of_tasks_per_gpu(
    frame, log, tiny_model, loaded_model, tasks_per_gpu, expected
):
    first = stoker.spark.predict(frame, counting_model(log), tasks_per_gpu=2, prefix="a_")
    second = stoker.spark.predict(first, tiny_model, tasks_per_gpu=tasks_per_gpu, **EXACT)
    assert shuffles(second) == expected
    assert_embedded(dicts(second), posts(ROWS), loaded_model)
    assert log.stat().st_size == ROWS
    assert stoker.spark.stats(second)["settings"]["threads"] == expected


@pytest.mark.parametrize(
    "options", [{}, {"tasks_per_gpu": 2}, {"keep": ["inference_error", "id"]}], ids=str
)
def test_the_error_column_is_carried_on(spark, log, tiny_model, options):
    frame = spark.range(2).selectExpr("id", "unhex(if(id = 0, '61', 'FF')) text")
    first = stoker.spark.predict(frame, tiny_model, column="text", **EXACT)
    second = stoker.spark.predict(first, counting_model(log), **options)
    kept = ["id"] if "keep" in options else ["id", "text", "embedding"]
    assert second.columns == [*kept, "twice", "inference_error"]
    rows = sorted((row.twice, row.inference_error) for row in second.collect())
    assert rows == [(0, None), (2, *stoker.spark.stats(first)["failure_reasons"])]
    assert stoker.spark.stats(second)["failed_rows"] == 0


def test_three_calls_of_several_models(spark, tiny_model, tmp_path):
    def chain(file, *calls):
        frame = spark.read.parquet(str(file))
        for models, options in calls:
            frame = stoker.spark.predict(frame, models, **options)
        assert shuffles(frame) == 1
        return dicts(frame)

    assert_chain_of_several_models(chain, tmp_path, tiny_model)
