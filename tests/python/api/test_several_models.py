"""Several models in one pass, and one job's output as the next one's input."""

import json
import pickle
import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from api_support import stoker

TEXTS = [f"post {'word ' * (row % 40)}{row % 70}" for row in range(300)]
TEXTS[5] = None
TITLES = [f"title {row}" for row in range(300)]
POSTS = pa.table({"id": range(300), "text": TEXTS, "title": TITLES})
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
NAMES = "dslim/bert-base-NER"


def title_length(device):
    def model(batch):
        if "title 7" in (titles := batch["title"].to_pylist()):
            raise ValueError("an unlucky title")
        return {"length": np.array([len(title) for title in titles])}

    return model


def wrapped():
    options = {"columns": ["title"], "batch_format": "arrow", "max_errors": 5, "version": 1}
    return stoker.wrap(title_length, device="cpu", **options)


def results_of(table, name):
    columns = [column for column in table.column_names if column.startswith(f"{name}_")]
    return table.select(columns).rename_columns([column[len(name) + 1 :] for column in columns])


def alone(model, data, **options):
    with stoker.load(model, device="cpu", **options) as loaded:
        return loaded.predict(data, keep=[]).drop_columns("inference_error")


@pytest.fixture
def posts(tmp_path):
    pq.write_table(POSTS, tmp_path / "posts.parquet")
    return tmp_path / "posts.parquet"


def test_published_models_give_the_columns_that_they_give_alone(hub_model, sample_posts):
    texts = [json.loads(line)["text"] for line in sample_posts.read_text().splitlines()[:12]]
    texts += [None, " ".join(texts) * 2]
    models = {"topic": hub_model(MINILM), "mood": hub_model(SENTIMENT), "names": hub_model(NAMES)}
    seen = []
    with stoker.load(models, device="cpu", precision="int16", top_k=2) as loaded:
        table = loaded.predict(texts, on_stats=seen.append)

    assert table.column_names == [
        *("text", "topic_embedding", "mood_prediction", "mood_confidence", "mood_top"),
        *("names_entities", "inference_error"),
    ]
    for name, model in models.items():
        options = {"top_k": 2} if name == "mood" else {}
        assert results_of(table, name) == alone(model, texts, precision="int16", **options)
    each = seen[0]["models"]
    assert [model["name"] for model in each] == list(models)
    assert sum(model["share"] for model in each) == pytest.approx(1)
    assert sum(model["tokens"] for model in each) == seen[0]["tokens"]
    assert [model["settings"]["top_k"] for model in each] == [None, 2, None]
    assert (each[0]["truncated_rows"], each[2]["truncated_rows"], seen[0]["null_rows"]) == (1, 0, 1)


def test_a_model_that_fails_on_a_row_is_named_and_the_others_results_stand(tiny_model):
    models = {
        "body": tiny_model,
        "mine": wrapped(),
        "head": {"model": tiny_model, "column": "title", "max_length": 5},
    }
    with stoker.load(models, column="text", max_errors=1, precision="fp32") as loaded:
        table = loaded.predict(POSTS)
        assert pickle.loads(pickle.dumps(loaded)).predict(POSTS) == table
        assert loaded.stream(POSTS).read_all() == table
        assert loaded.settings["model"]["head"]["max_length"] == 5

    assert results_of(table, "body") == alone(tiny_model, POSTS, column="text", precision="fp32")
    head = alone(tiny_model, POSTS, column="title", max_length=5, precision="fp32")
    assert results_of(table, "head") == head
    lengths = [None if title == "title 7" else len(title) for title in TITLES]
    assert table["mine_length"].to_pylist() == lengths
    errors = table["inference_error"].to_pylist()
    assert errors.pop(7) == "mine: ValueError: an unlucky title"
    assert set(errors) == {None}


def test_a_users_exception_says_which_model_raised_it(tiny_model):
    with (
        stoker.load({"body": tiny_model, "mine": wrapped()}, column="text") as loaded,
        pytest.raises(ValueError, match="an unlucky title") as raised,
    ):
        loaded.predict(POSTS, max_errors=0)
    assert raised.value.__notes__ == ["stoker: raised by the model mine"]


def test_models_that_read_different_columns_take_any_source(tiny_model):
    models = {name: {"model": tiny_model, "column": name} for name in ("body", "title")}
    results = ["body_embedding", "title_embedding", "inference_error"]
    with stoker.load(models, keep=["id"]) as loaded:
        frame = pd.DataFrame({"id": [1], "body": ["a"], "title": [np.nan], "unused": [object()]})
        table = loaded.predict(frame)
        assert table.column_names == ["id", *results]
        assert [table[name].null_count for name in results] == [0, 1, 1]
        assert loaded.predict(frame[:0]).column_names == ["id", *results]
        assert loaded.stream(iter([])).read_all().column_names == ["id", *results]


def test_named_rerankers_take_pairs(hub_model):
    reranker = hub_model("cross-encoder/ms-marco-MiniLM-L6-v2")
    pairs = [("capital of France", "Paris is the capital."), ("capital of France", "Cats purr.")]
    with stoker.load({"a": reranker, "b": reranker}, device="cpu") as loaded:
        assert results_of(loaded.predict(pairs), "b") == alone(reranker, pairs)


def test_flags_and_a_config_file_name_the_same_job(run_stoker, tiny_model, posts, tmp_path):
    config = tmp_path / "job.toml"
    config.write_text(
        f"""column = "text"
        [models.z]
        model = "elsewhere"
        prompt = "query: "
        [models.a]
        model = "{tiny_model}"
        """
    )
    files = ["--input", posts, "--output", tmp_path / "out"]
    named = ["--model", f"z={tiny_model}", "--model", f"a={tiny_model}"]
    result = run_stoker("run", "--config", config, *named, *files)
    assert "model z: " in result.stderr
    table = pq.read_table(tmp_path / "out")
    assert table.column_names[3:] == ["z_embedding", "a_embedding", "inference_error"]
    assert results_of(table, "z") == alone(tiny_model, POSTS, column="text", prompt="query: ")

    models = {"z": {"model": tiny_model, "prompt": "query: "}, "a": tiny_model}
    assert stoker.run(models, posts, tmp_path / "out", column="text")["resumed_rows"] == 300
    config.write_text(config.read_text().replace("elsewhere", str(tiny_model)))
    assert stoker.run(input=posts, output=tmp_path / "out", config=config)["resumed_rows"] == 300


def test_resume_covers_every_model(tiny_model, posts, tmp_path):
    output = tmp_path / "out"
    models = {"a": tiny_model, "mine": wrapped()}
    options = {"column": "text", "part_rows": 100, "max_errors": 1}
    stoker.run(models, posts, output, **options)
    whole = pq.read_table(output)
    sorted(output.glob("part-*"))[1].unlink()
    stats = stoker.run(models, posts, output, **options)
    assert (stats["rows"], stats["resumed_rows"]) == (100, 200)
    assert pq.read_table(output) == whole

    for changed, reason in [
        (models | {"a": {"model": tiny_model, "max_length": 9}}, "model a: `max_length` was"),
        (models | {"b": tiny_model}, r"\(model b: the parts lack it\)"),
        ({"a": tiny_model}, r"\(model mine: only the parts have it\)"),
        (dict(reversed(models.items())), "the columns have changed"),
    ]:
        with pytest.raises(stoker.OutputError, match=reason):
            stoker.run(changed, posts, output, **options)


@pytest.mark.parametrize(
    ("make", "options", "message"),
    [
        (lambda m: {"a": m, "b": m}, {"top_k": 2}, "`top_k` applies to none of the models"),
        (lambda m: {"a": {"model": m, "top_k": 2}}, {}, "model a: `top_k` is for"),
        (lambda m: {"a": {"model": m, "threads": 2}}, {}, "model a: `threads` is for the whole"),
        (lambda m: {"a": {"model": m, "colum": "x"}}, {}, "did you mean 'column'"),
        (lambda m: {"a": {"column": "x"}}, {}, "model a: `model` is required"),
        (lambda m: {"a": m, "A": m}, {}, "two models are named 'A'"),
        (lambda m: {"a b": m}, {}, "not 'a b'"),
        (lambda m: {"a": title_length}, {}, "stoker.wrap"),
        (lambda m: {}, {}, "empty"),
    ],
)
def test_mistakes_name_the_model_or_the_keyword(tiny_model, make, options, message):
    with pytest.raises(stoker.UsageError, match=message):
        stoker.load(make(tiny_model), **options)


def test_a_folder_that_exists_is_not_a_named_model(tiny_model, tmp_path, monkeypatch):
    shutil.copytree(tiny_model, tmp_path / "seed=1")
    monkeypatch.chdir(tmp_path)
    assert stoker.load("seed=1").predict(["a"]).column_names[1] == "embedding"


@pytest.mark.parametrize("first", ["first", "first.parquet", "first.jsonl", "first.csv"])
def test_a_job_carries_on_the_errors_of_the_one_before(tiny_model, posts, tmp_path, first):
    stoker.run({"mine": wrapped()}, posts, tmp_path / first, max_errors=1)
    second = tmp_path / "second.parquet"
    stats = stoker.run(tiny_model, tmp_path / first, second, column="title", max_errors=0)

    table = pq.read_table(second)
    added = [name for name in table.column_names[3:] if name != "_extra"]  # JSON input has that.
    assert added == ["mine_length", "embedding", "inference_error"]
    errors = table["inference_error"].to_pylist()
    assert errors.pop(7) == "mine: ValueError: an unlucky title"
    assert (set(errors), table["embedding"].null_count, stats["failed_rows"]) == ({None}, 0, 0)
