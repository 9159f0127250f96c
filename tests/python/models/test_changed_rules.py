"""Which models mark their jobs with a rule that the first release did not follow."""

import json

import pyarrow.parquet as parquet
import pytest
from random_models import save_model

import stoker

TAGGER = "AutoModelForTokenClassification"


def rules_of(folder):
    (folder / "rows.jsonl").write_text('{"text": "tea"}\n')
    options = {"device": "cpu", "threads": 1, "quiet": True, "overwrite": True}
    stoker.run(model=folder, input=folder / "rows.jsonl", output=f"{folder}/parts/", **options)
    (part,) = (folder / "parts").glob("part-*")
    job = json.loads(parquet.read_metadata(part).metadata[b"stoker.part"])["job"]
    return " ".join(name for name in job if "rule" in name)


def edit(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def test_a_window_that_differs(tmp_path):
    save_model(tmp_path, "modernbert", local_attention=10)
    edit(tmp_path / "tokenizer_config.json", tokenizer_class="PreTrainedTokenizerFast")
    edit(tmp_path / "config.json", sliding_window=5)
    assert not rules_of(tmp_path)
    edit(tmp_path / "config.json", sliding_window=8)
    assert "sliding_window" in rules_of(tmp_path)


@pytest.mark.parametrize(
    ("architecture", "name", "setting"),
    [("bert", "Electra", "do_lower_case"), ("camembert", "Camembert", "add_prefix_space")],
)
def test_a_class_that_changes_the_saved_steps(tmp_path, architecture, name, setting):
    save_model(tmp_path, architecture)
    edit(tmp_path / "tokenizer_config.json", tokenizer_class=f"{name}Tokenizer")
    assert not rules_of(tmp_path)
    edit(tmp_path / "tokenizer_config.json", **{setting: False})
    assert "class" in rules_of(tmp_path)


def test_tags_that_end_an_entity(tmp_path):
    save_model(tmp_path, head=TAGGER, id2label={0: "O", 1: "B-PER", 2: "I-PER"})
    assert not rules_of(tmp_path)
    edit(tmp_path / "config.json", id2label={0: "O", 1: "B-PER", 2: "E-PER"})
    assert "tags" in rules_of(tmp_path)
