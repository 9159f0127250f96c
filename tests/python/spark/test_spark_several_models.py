"""Several models in one Spark job, against each of them alone in this process."""

import functools
import re
import shutil

import pyarrow.parquet as pq
import pytest
from api_support import stoker
from cluster_support import (
    EXACT,
    SEVERAL,
    assert_close,
    assert_run_of_several_models,
    assert_several_models,
    counting_model,
    dicts,
    run_guide,
    several_models,
)


@pytest.fixture
def case(spark, tiny_model, tmp_path):
    models, table, expected = several_models(tmp_path, tiny_model)
    pq.write_table(table, tmp_path / "in.parquet")
    return models, spark.read.parquet(str(tmp_path / "in.parquet")), expected


def test_one_python_call_that_is_sent_only_what_the_models_read(case, tmp_path):
    models, frame, expected = case
    predictions = stoker.spark.predict(frame, models, **SEVERAL)
    shutil.rmtree(tmp_path / "topic")  # The workers must make do with what was shipped.
    shutil.rmtree(tmp_path / "model")
    assert_several_models(dicts(predictions), expected, stoker.spark.stats(predictions))
    plan = predictions._jdf.queryExecution().sparkPlan().toString()
    (arguments,) = re.findall(r"EvalPython \[stoker\((.*?)\)", plan)
    assert re.sub(r"#\d+L?", "", arguments) == "text, post.title, x"
    assert plan.count("Exchange") == 1
    assert not predictions.schema["topic_embedding"].dataType.containsNull


def test_a_model_loaded_from_a_mapping_with_a_resource_profile(case):
    models, frame, expected = case
    predictions = stoker.spark.predict(frame, stoker.load(models, **SEVERAL), tasks_per_gpu=2)
    assert_several_models(dicts(predictions), expected, stoker.spark.stats(predictions))


def test_a_config_file(case, tmp_path):
    _, frame, expected = case
    (tmp_path / "job.toml").write_text(f"""
        [models.names]
        model = "{tmp_path / "model"}"
        column = "post.title"
        [models.topic]
        model = "{tmp_path / "topic"}"
        column = "text"
    """)
    predictions = stoker.spark.predict(frame, config=tmp_path / "job.toml", keep="id", **EXACT)
    names = ["id", "names_entities", "topic_embedding"]
    wanted = [{name: row[name] for name in names} | {"inference_error": None} for row in expected]
    assert_close(sorted(dicts(predictions), key=lambda row: row["id"]), wanted)


def test_a_column_function_takes_each_argument_once(spark, case):
    models, frame, expected = case
    both = {"topic": models["topic"], "names": models["names"], "again": models["topic"]}
    function = stoker.spark.udf(spark, both, **EXACT)
    rows = dicts(frame.select("id", function("text", "post.title").alias("r")).orderBy("id"))
    for name, alone in [("names_entities",) * 2, ("again_embedding", "topic_embedding")]:
        assert_close([row["r"][name] for row in rows], [row[alone] for row in expected])


def test_run_and_resume(spark, tiny_model, tmp_path):
    assert_run_of_several_models(functools.partial(stoker.spark.run, spark), tmp_path, tiny_model)


def test_the_guide(spark, tiny_model, tmp_path):
    run_guide("spark", tmp_path, tiny_model, spark=spark)


def test_the_plan_counts_every_models_memory(spark, tiny_model):
    cluster = {"nodes": 1, "cores": 4, "gpus": 2, "memory": "16GiB", "gpu_memory": "16GiB"}
    one = stoker.spark.plan(spark, model={"a": tiny_model}, **cluster)
    two = stoker.spark.plan(spark, model={"a": tiny_model, "b": {"model": tiny_model}}, **cluster)
    assert two["task_gpu_memory_bytes"] > one["task_gpu_memory_bytes"]
    assert re.search(r"added up: a \(.*; b \(", str(two))


def test_tune_times_every_model(spark, tiny_model, tmp_path):
    log = tmp_path / "rows"
    frame = spark.range(0, 40, 1, 2).selectExpr("id", "string(id) text")
    models = {"topic": tiny_model, "mine": counting_model(log)}
    found = stoker.spark.tune(frame, models, budget=0.1, column="text", **EXACT)
    assert {(trial["rows"], trial["failure"]) for trial in found["trials"]} == {(40, None)}
    assert log.stat().st_size >= 40 * len(found["trials"])
