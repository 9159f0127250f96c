"""The doctor, the tuner, the report and the planner, on jobs with several models."""

import json
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from api_support import stoker

ROWS = 2000
CLUSTER = {"cores": 16, "gpus": 1, "gpu_memory": "80GiB"}


@pytest.fixture
def posts(tmp_path):
    texts = [f"post {'word ' * (row % 8)}{row}" for row in range(ROWS)]
    titles = [f"title {row % 20}" for row in range(ROWS)]
    path = tmp_path / "posts.parquet"
    pq.write_table(pa.table({"text": texts, "title": titles, "x": np.arange(ROWS)}), path)
    return path


@pytest.fixture
def own_model():
    with stoker.wrap(lambda: np.negative, columns=["x"], device="cpu") as model:
        yield model


@pytest.mark.parametrize("is_loaded", [False, True])
def test_the_doctor_measures_every_model(is_loaded, tiny_model, own_model, posts, tmp_path):
    models = {
        "mine": own_model,
        "short": {"model": tiny_model, "column": "text", "max_length": 4},
        "title": {"model": tiny_model, "column": "title"},
    }
    page = tmp_path / "doctor.html"
    job = stoker.load(models) if is_loaded else models
    found = stoker.doctor(job, posts, budget=2, report=page, quiet=True)

    assert found["input"]["estimated_rows"] == ROWS
    assert [model["name"] for model in found["models"]] == list(models)
    assert all(model["share"] > 0 for model in found["models"])
    assert sum(model["share"] for model in found["models"]) == pytest.approx(1)
    assert min(found["rows_per_second"].values()) > 0
    assert [trial["failure"] for trial in found["trials"] if trial["failure"]] == []
    notes = {note["kind"]: note["text"] for note in found["notes"]}
    assert notes["truncated"] == "Model short: about 100% of the rows will be cut at 4 tokens."
    assert notes["reused"].startswith("Model title: 99% of the rows repeat")
    assert "Each model's share of the model time:\n  mine " in str(found)
    assert ", reading title, on cpu" in page.read_text()


def test_what_the_tuner_saves_runs_with_each_models_own_options(
    run_stoker, tiny_model, posts, tmp_path
):
    given, saved, stats = tmp_path / "given.toml", tmp_path / "saved.toml", tmp_path / "stats.json"
    given.write_text(
        f"batch_tokens = 32\n[models.a]\nmodel = '{tiny_model}'\ncolumn = 'text'\n"
        f"[models.b]\nmodel = '{tiny_model}'\ncolumn = 'title'\nbatch_tokens = 48\n"
    )
    tune = ["tune", "--config", given, "--input", posts, "--budget", 2, "--save", saved, "--json"]
    found = json.loads(run_stoker(*tune).stdout)
    assert any("batch_tokens" in trial["settings"] for trial in found["trials"])

    output, page = tmp_path / "out.parquet", tmp_path / "run.html"
    run_stoker("run", "--config", saved, "--output", output, "--stats", stats, "--report", page)
    sizes = [model["settings"]["batch_tokens"] for model in json.loads(stats.read_text())["models"]]
    assert sizes == [found["settings"].get("batch_tokens", 32), 48]
    assert {"a_embedding", "b_embedding"} <= set(pq.read_schema(output).names)
    assert "<h3>Model b</h3>" in page.read_text()


def test_a_plan_adds_up_the_models(run_stoker, tiny_model):
    def memory(count, runner):
        models = {f"m{index}": tiny_model for index in range(count)}
        return stoker.plan(model=models, for_=runner, **CLUSTER)["task_gpu_memory_bytes"]

    alone = stoker.plan(model=tiny_model, for_="udf", **CLUSTER)["task_gpu_memory_bytes"]
    process = 1 << 30
    assert memory(3, "udf") - process == 3 * (alone - process)

    # stoker's models share their buffers, so another costs its weights, and 8 MiB to stage them.
    one, two, three = (memory(count, "stoker") for count in (1, 2, 3))
    assert one == stoker.plan(model=tiny_model, **CLUSTER)["task_gpu_memory_bytes"]
    weights = (tiny_model / "model.safetensors").stat().st_size
    assert 0 < three - two == two - one < weights + (9 << 20)

    flags = ["--model", f"a={tiny_model}", "--model", f"b={tiny_model}", "--cores", 4]
    assert "these were added up: a (" in run_stoker("plan", *flags).stdout


def test_a_plan_measures_each_column_once_and_says_what_it_cannot_size(
    tiny_model, own_model, posts
):
    def plan_for(*columns):
        models = {f"m{n}": {"model": tiny_model, "column": name} for n, name in enumerate(columns)}
        return stoker.plan(model=models, input=posts, **CLUSTER)["input"]["row_bytes"]

    both = plan_for("text") + plan_for("title")
    assert plan_for("text", "title", "text") == pytest.approx(both, abs=1)

    plan = stoker.plan(model={"a": tiny_model, "mine": own_model}, **CLUSTER)
    assert "the size of model mine is unknown" in str(plan)
    alone = stoker.plan(model=tiny_model, **CLUSTER)
    assert plan["task_gpu_memory_bytes"] == alone["task_gpu_memory_bytes"]

    told = stoker.plan(model={"a": tiny_model, "mine": own_model}, task_gpu_memory="2g", **CLUSTER)
    assert "is unknown" not in str(told)


def test_a_plan_names_each_embedding_column(tiny_model):
    def columns(model):
        keys = stoker.plan(model=model, **CLUSTER)["spark"]
        return [key.split("#")[1] for key in keys if "enable.dictionary" in key]

    assert columns(tiny_model) == ["embedding.array"]
    assert columns({"a": tiny_model, "b": tiny_model}) == ["a_embedding.array", "b_embedding.array"]


@pytest.mark.parametrize("command", [stoker.doctor, stoker.tune])
def test_one_models_null_column_does_not_stop_the_measuring(command, tiny_model, tmp_path):
    texts = [f"post {row}" for row in range(200)]
    path = tmp_path / "posts.parquet"
    pq.write_table(pa.table({"title": pa.nulls(200, pa.string()), "text": texts}), path)
    models = {name: {"model": tiny_model, "column": name} for name in ("title", "text")}
    found = command(models, path, budget=1, report=tmp_path / "page.html", quiet=True)

    assert min(found["rows_per_second"].values()) > 0
    assert "Model title: 100% of the rows are null" in str(found)


def test_a_task_that_applies_to_no_model_says_what_it_is_for(run_stoker, posts):
    flags = ["--model", "mine=no_module:factory", "--task", "embed", "--input", posts]
    refused = run_stoker("doctor", *flags, status=2)
    assert "--task is for a transformers model or an ONNX file" in refused.stderr


@pytest.mark.skipif(sys.version_info < (3, 11), reason="exceptions have no notes")
def test_an_exception_that_is_raised_again_names_its_model_once(posts):
    failure = ValueError("the same object each time")

    def fail(x):
        raise failure

    with stoker.wrap(lambda: fail, columns=["x"], device="cpu") as model:
        for _ in range(2):
            with pytest.raises(ValueError, match="the same object"):
                stoker.doctor({"mine": model}, posts, budget=1, quiet=True)
    assert failure.__notes__ == ["stoker: raised by the model mine"]
