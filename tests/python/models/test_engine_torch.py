"""--engine torch, on architectures that stoker does not run itself."""

import json
import os
import shutil

import numpy as np
import pytest
import torch
import transformers
from api_support import stoker
from random_models import MAX_TOKENS, make_tokenizer, randomize
from reference import (
    AWKWARD_TEXTS,
    POSTS,
    assert_vectors_match,
    reference_embeddings,
    reference_logits,
    sentence_model,
)

TEXTS = POSTS[:20] + AWKWARD_TEXTS
SIZES = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}


def save(folder, architecture="gpt2", head="AutoModel", **settings):
    tokenizer = make_tokenizer("bert")
    sizes = {"vocab_size": len(tokenizer), "max_position_embeddings": MAX_TOKENS, **SIZES}
    config = transformers.AutoConfig.for_model(architecture, **sizes, **settings)
    torch.manual_seed(0)
    getattr(transformers, head).from_config(config).save_pretrained(folder)
    tokenizer.model_input_names = ["input_ids", "attention_mask"]
    tokenizer.init_kwargs["model_input_names"] = tokenizer.model_input_names
    tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def decoder(tmp_path_factory):
    return save(tmp_path_factory.mktemp("decoder"))


def embed(folder, texts=TEXTS, **options):
    with stoker.load(folder, engine="torch", device="cpu", **options) as model:
        return stoker.to_numpy(model.predict(texts))


def test_the_refusal_of_an_architecture_names_the_flag(decoder, refusal):
    assert "--engine torch" in refusal(decoder, status=1)


def test_embeddings(decoder):
    stats = []
    with stoker.load(decoder, engine="torch", device="cpu") as model:
        vectors = stoker.to_numpy(model.predict(TEXTS, on_stats=stats.append))
    assert_vectors_match(vectors, reference_embeddings(decoder, TEXTS))
    lengths = map(len, make_tokenizer("bert")(TEXTS)["input_ids"])
    assert stats[0]["truncated_rows"] == sum(length > MAX_TOKENS for length in lengths) > 0


def test_a_saved_prompt_that_is_not_pooled(tmp_path):
    module = sentence_model(save(tmp_path / "plain", "roformer", intermediate_size=32))
    randomize(module)
    module.prompts, module.default_prompt_name = {"query": "find this: "}, "query"
    module[1].include_prompt = False
    module.save(str(tmp_path / "prompted"), create_model_card=False)
    assert_vectors_match(embed(tmp_path / "prompted", POSTS[:9]), module.encode(POSTS[:9]))


@pytest.mark.parametrize("pad_token_id", [0, None])
def test_a_classifier(tmp_path, pad_token_id):
    labels = {0: "bad", 1: "fair", 2: "good"}
    head = "AutoModelForSequenceClassification"
    save(tmp_path, head=head, id2label=labels, pad_token_id=pad_token_id)
    with stoker.load(tmp_path, engine="torch", device="cpu") as model:
        scored = model.predict(POSTS[:20], logits=True)
    expected = reference_logits(tmp_path, POSTS[:20], batch_size=1)
    assert_vectors_match(stoker.to_numpy(scored, "logits"), expected)
    assert scored["prediction"].to_pylist() == [labels[best] for best in expected.argmax(axis=1)]


def test_a_row_on_which_the_model_fails_has_its_reason(decoder):
    def refuse(module, arguments):
        if isinstance(module, torch.nn.Embedding) and arguments[0].shape[-1] == 4:
            raise ValueError("four tokens")

    with (
        stoker.load(decoder, engine="torch", device="cpu") as model,
        torch.nn.modules.module.register_module_forward_pre_hook(refuse),
    ):
        scored = model.predict(["a", "a b", "a b c"], max_errors=1)
    assert scored["inference_error"].to_pylist() == [None, "ValueError: four tokens", None]
    assert np.isnan(stoker.to_numpy(scored)).all(axis=1).tolist() == [False, True, False]


def test_what_would_give_made_up_results_is_refused(decoder, tmp_path):
    with pytest.raises(stoker.ModelError, match="no weights for score"):
        embed(decoder, task="classify")
    with pytest.raises(stoker.UsageError, match=f"at most {MAX_TOKENS}"):
        embed(decoder, max_length=MAX_TOKENS + 1)
    with pytest.raises(stoker.ModelError, match="ForQuestionAnswering fits no task"):
        embed(save(tmp_path, head="AutoModelForQuestionAnswering"))


OWN_CODE = """
import os, transformers
os.environ["OWN_CODE_RAN"] = "yes"
class Own(transformers.GPT2Model):
    pass
"""


def test_a_models_own_code_runs_only_when_trusted(decoder, tmp_path, monkeypatch):
    monkeypatch.setenv("OWN_CODE_RAN", "no")
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "c"))
    monkeypatch.syspath_prepend(tmp_path / "c")
    folder = shutil.copytree(decoder, tmp_path / "own")
    (folder / "own.py").write_text(OWN_CODE)
    (folder / "modules.json").write_text('[{"name": "0", "path": "", "type": "own.Own"}]')
    with pytest.raises(stoker.ModelError, match=r"modules\.json names Python code"):
        embed(folder)
    (folder / "modules.json").unlink()

    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"auto_map": {"AutoModel": "own.Own"}}))
    with pytest.raises(stoker.ModelError, match="`trust_remote_code`"):
        embed(folder)
    assert os.environ["OWN_CODE_RAN"] == "no"
    assert_vectors_match(embed(folder, trust_remote_code=True), embed(decoder))
    assert os.environ["OWN_CODE_RAN"] == "yes"

    (folder / "config.json").write_text("{")
    with pytest.raises(stoker.ModelError, match=r"config\.json is damaged"):
        embed(folder)


def test_pickled_weights_may_hold_tensors_only(decoder, tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    folder = shutil.copytree(decoder, tmp_path / "pickled")
    weights = transformers.AutoModel.from_pretrained(decoder).state_dict()
    (folder / "model.safetensors").unlink()
    torch.save(weights, folder / "pytorch_model.bin")
    assert_vectors_match(embed(folder), embed(decoder))

    torch.save({**weights, "extra": MakesAFolder()}, folder / "pytorch_model.bin")
    with pytest.raises(Exception, match=r"(?i)weights.only"):
        embed(folder)
    assert not (tmp_path / "made").exists()


def test_a_job_is_resumed_while_the_weights_are_the_same(tmp_path, sample_posts):
    def run():
        job = {"input": sample_posts, "output": tmp_path / "out", "max_length": 8}
        return stoker.run(tmp_path / "model", engine="torch", device="cpu", **job)

    module = transformers.AutoModel.from_pretrained(save(tmp_path / "model"))
    assert run()["rows"] == run()["resumed_rows"] == 203
    module.wte.weight.data += 1
    module.save_pretrained(tmp_path / "model")
    with pytest.raises(stoker.OutputError, match="the model has changed"):
        run()


def test_a_model_from_the_hub_agrees_with_the_reference(hub_model):
    name = "sentence-transformers/all-MiniLM-L6-v2"
    with stoker.load(name, engine="torch", device="cpu") as model:
        vectors = stoker.to_numpy(model.predict(POSTS[:8]))
        assert model.settings["revision"] == hub_model(name).name
    assert_vectors_match(vectors, reference_embeddings(hub_model(name), POSTS[:8]))
