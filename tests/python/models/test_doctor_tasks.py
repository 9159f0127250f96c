"""doctor and tune go through every task, on both engines."""

import json
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import transformers
from api_support import stoker
from image_support import noise, saved
from random_models import POSTS, randomize, save_model

CLASSIFIER = "AutoModelForSequenceClassification"
HEADS = {
    "classify": (CLASSIFIER, ["a", "b"], {}),
    "zero-shot": (CLASSIFIER, ["entailment", "no"], {"labels": ["rain", "sun"]}),
    "rerank": (CLASSIFIER, ["LABEL_0"], {"pair_column": "answer"}),
    "ner": ("AutoModelForTokenClassification", ["O", "B-PER", "I-PER"], {}),
}


def assert_measured(model, table, **options):
    with stoker.load(model, quiet=True, **options) as loaded:
        found = stoker.doctor(loaded, table, budget=0.3)
        tuned = stoker.tune(loaded, table, budget=0.2)
    assert min(found["rows_per_second"].values()) > 0
    assert found["input"]["failed_share"] == 0
    assert [trial for trial in tuned["trials"] if trial["failure"]] == []
    unit = found["input"]["unit"]
    for findings in found, tuned:
        assert f"{unit}s/s" in str(findings)
        if unit == "image":
            assert not re.search(r"\brows?\b|(?<!-)tokens", str(findings))
    return found


@pytest.mark.parametrize("engine", ["native", "torch"])
@pytest.mark.parametrize("task", HEADS)
def test_text(task, engine, tmp_path):
    head, labels, options = HEADS[task]
    ids = {label: index for index, label in enumerate(labels)}
    model = save_model(tmp_path / "m", head=head, id2label=dict(enumerate(labels)), label2id=ids)
    pq.write_table(pa.table({"text": POSTS[:20], "answer": POSTS[20:40]}), tmp_path / "a.parquet")
    options = {"task": task, "engine": engine, "column": "text", **options}
    found = assert_measured(model, tmp_path / "a.parquet", **options)
    assert found["settings_in_force"]["task"] == task


def test_a_pair_is_null_if_either_text_is(tmp_path):
    model = save_model(tmp_path / "m", head=CLASSIFIER, id2label={0: "LABEL_0"})
    table = pa.table({"text": POSTS[:20], "answer": [None] * 10 + list(POSTS[20:30])})
    pq.write_table(table, tmp_path / "a.parquet")
    options = {"task": "rerank", "column": "text", "pair_column": "answer", "quiet": True}
    found = stoker.doctor(model, tmp_path / "a.parquet", budget=0.3, **options)
    assert found["input"]["null_share"] == 0.5


def save_model_and_images(tmp_path):
    shape = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 2}
    config = transformers.ViTConfig(**shape, num_hidden_layers=1, image_size=24, patch_size=8)
    randomize(transformers.ViTForImageClassification(config)).save_pretrained(tmp_path / "m")
    processor = {"image_processor_type": "ViTImageProcessor", "size": 24}
    (tmp_path / "m" / "preprocessor_config.json").write_text(json.dumps(processor))
    (tmp_path / "in").mkdir()
    for index in range(12):
        (tmp_path / "in" / f"{index}.png").write_bytes(saved(noise(40, 30, seed=index)))


def test_several_models_of_images_and_text(tmp_path):
    save_model_and_images(tmp_path)
    head, labels, _ = HEADS["ner"]
    names = save_model(tmp_path / "names", head=head, id2label=dict(enumerate(labels)))
    paths = sorted(map(str, (tmp_path / "in").iterdir()))
    pq.write_table(pa.table({"text": POSTS[:12], "photo": paths}), tmp_path / "a.parquet")
    models = {
        "photo": {"model": tmp_path / "m", "column": "photo"},
        "names": names,
        "torch": {"model": names, "engine": "torch"},
    }
    found = assert_measured(models, tmp_path / "a.parquet", column="text")
    assert (found["input"]["estimated_rows"], found["input"]["unit"]) == (12, "row")
    assert all(model["share"] > 0 for model in found["models"])
    measured = [note["text"] for note in found["notes"] if note["kind"] == "lengths"]
    assert [text.partition(":")[0] for text in measured] == ["Model names", "Model torch"]


@pytest.mark.parametrize("engine", ["native", "torch"])
def test_a_folder_of_images(engine, tmp_path):
    save_model_and_images(tmp_path)
    found = assert_measured(tmp_path / "m", tmp_path / "in", engine=engine)
    assert (found["input"]["estimated_rows"], found["input"]["unit"]) == (12, "image")

    # Run counts only the images that get a result, so these rates are of rows.
    (tmp_path / "in" / "0-broken.png").write_bytes(saved(noise(40, 30, seed=0))[:40])
    for index in range(3, 12):  # The rest are all prepared, however short the budget.
        (tmp_path / "in" / f"{index}.png").unlink()
    found = stoker.doctor(tmp_path / "m", tmp_path / "in", engine=engine, max_errors=1, budget=0.3)
    assert (found["input"]["estimated_rows"], found["input"]["unit"]) == (4, "row")
