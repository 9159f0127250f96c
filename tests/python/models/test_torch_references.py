"""PyTorch models give their reference's answer from one version of their weights, or a refusal."""

import json
import shutil
import time

import numpy as np
import pytest
import torch
import transformers
from api_support import stoker
from PIL import Image
from random_models import make_tokenizer, randomize, save_model
from reference import (
    LONG_TEXT,
    POSTS,
    assert_vectors_match,
    load,
    reference_embeddings,
    reference_logits,
    sentence_model,
)
from safetensors.torch import load_file, save, save_file
from sentence_transformers import CrossEncoder

TEXTS = ["A", *POSTS[:5], LONG_TEXT]
TOWER = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
TOWER |= {"num_attention_heads": 2}
CLASSIFIER = "AutoModelForSequenceClassification"


def embed(folder, data=TEXTS, **options):
    with load(folder, engine="torch", **options) as model:
        return stoker.to_numpy(model.predict(data))


def edit(file, **changes):
    """A value of None removes its key."""
    saved = (json.loads(file.read_text()) if file.exists() else {}) | changes
    file.write_text(json.dumps({key: value for key, value in saved.items() if value is not None}))


def without(folder, *names):
    for name in names:
        (folder / name).unlink()
    return folder


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    sentence_model(save_model(folder / "plain")).save(str(folder / "st"), create_model_card=False)
    return folder


@pytest.fixture
def plain(saved, tmp_path):
    return shutil.copytree(saved / "plain", tmp_path / "plain")


@pytest.fixture
def sentence(saved, tmp_path):
    return shutil.copytree(saved / "st", tmp_path / "st")


@pytest.mark.parametrize(("architecture", "head"), [("bert", "AutoModel"), ("roberta", CLASSIFIER)])
@pytest.mark.parametrize("also", [[], ["tokenizer_config.json"]])
def test_a_folder_without_a_vocabulary(tmp_path, architecture, head, also):
    without(save_model(tmp_path, architecture, head), "tokenizer.json", *also)
    with pytest.raises(stoker.ModelError, match="no tokenizer files"):
        load(tmp_path, engine="torch")


def test_lower_case_is_not_guessed_against_the_other_files(plain):
    tokenizer = json.loads((without(plain, "tokenizer_config.json") / "tokenizer.json").read_text())
    assert_vectors_match(embed(plain), reference_embeddings(plain, TEXTS))
    edit(plain / "tokenizer.json", normalizer=tokenizer["normalizer"] | {"lowercase": False})
    with pytest.raises(stoker.ModelError, match=r"contradict .*tokenizer\.json"):
        embed(plain)
    (without(plain, "tokenizer.json") / "vocab.txt").write_text(
        "\n".join(tokenizer["model"]["vocab"])
    )
    with pytest.raises(stoker.ModelError, match="state do_lower_case"):
        embed(plain)
    edit(plain / "tokenizer_config.json", do_lower_case=False)
    assert_vectors_match(embed(plain), reference_embeddings(plain, TEXTS))


@pytest.mark.parametrize("other", ["strip_accents", "add_prefix_space"])
def test_another_key_does_not_stand_for_do_lower_case(plain, other):
    normalizer = json.loads((plain / "tokenizer.json").read_text())["normalizer"]
    edit(plain / "tokenizer.json", normalizer=normalizer | {"lowercase": False})
    edit(plain / "tokenizer_config.json", do_lower_case=None, **{other: False})
    with pytest.raises(stoker.ModelError, match=r"contradict .*tokenizer\.json"):
        embed(plain)


def test_block_sparse_attention_is_not_replaced(plain):
    size = json.loads((plain / "config.json").read_text())["vocab_size"]
    sparse = {"block_size": 4, "num_random_blocks": 1, "max_position_embeddings": 512}
    config = transformers.BigBirdConfig(vocab_size=size, **TOWER, **sparse)
    transformers.BigBirdModel(config).save_pretrained(plain)
    assert_vectors_match(embed(plain, ["A"]), reference_embeddings(plain, ["A"]))
    with pytest.raises(stoker.ModelError, match="over 28 tokens needs block_sparse"):
        embed(plain)
    assert np.isfinite(embed(plain, max_length=28)).all()
    edit(plain / "config.json", attention_type="original_full")
    assert_vectors_match(embed(plain), reference_embeddings(plain, TEXTS))


def test_missing_weights_are_not_made_up(plain):
    def remove(part):
        weights = load_file(plain / "model.safetensors")
        kept = {name: values.clone() for name, values in weights.items() if part not in name}
        save_file(kept, plain / "model.safetensors")

    remove("pooler")
    assert_vectors_match(embed(plain), reference_embeddings(plain, TEXTS))
    remove("layer.1.output.dense.weight")
    with pytest.raises(stoker.ModelError, match=r"no weights for encoder\.layer\.1\.output"):
        embed(plain)


def test_what_config_json_leaves_out_is_not_guessed_against_the_weights(tmp_path):
    save_model(tmp_path, head=CLASSIFIER, num_hidden_layers=13, hidden_size=6, intermediate_size=6)
    edit(tmp_path / "config.json", num_hidden_layers=None, architectures=None)
    with pytest.raises(stoker.ModelError, match=r"has the head classifier\..*give `task`"):
        embed(tmp_path)
    with pytest.raises(stoker.ModelError, match="has no num_hidden_layers"):
        embed(tmp_path, task="classify")


@pytest.mark.parametrize("template", [None, "[CLS] say {{ messages[0].content }} [SEP] so"])
def test_a_language_model_embeds_only_when_asked(tmp_path, template):
    save_model(tmp_path, "llama", "AutoModelForCausalLM")
    edit(tmp_path / "tokenizer_config.json", chat_template=template)
    with pytest.raises(stoker.ModelError, match="fits no task, of embed, classify, zero-shot"):
        embed(tmp_path)
    assert_vectors_match(embed(tmp_path, task="embed"), reference_embeddings(tmp_path, TEXTS, 1))
    if template:
        with pytest.raises(stoker.UsageError, match="without a chat template"):
            embed(tmp_path, task="embed", prompt="find: ")


def test_a_cross_encoders_saved_length(tmp_path):
    folder = save_model(tmp_path / "plain", head=CLASSIFIER, num_labels=1)
    CrossEncoder(str(folder), device="cpu").save(str(tmp_path / "saved"), create_model_card=False)
    edit(tmp_path / "saved" / "sentence_bert_config.json", max_seq_length=12)
    pairs = [(POSTS[0], POSTS[1])]
    expected = CrossEncoder(str(tmp_path / "saved"), device="cpu").predict(pairs)
    with load(tmp_path / "saved", engine="torch") as model:
        assert model.predict(pairs)["relevance"].to_pylist() == pytest.approx(expected, abs=1e-5)


def test_t5_embeds_only_when_asked(tmp_path):
    save_model(tmp_path, "t5", "AutoModelForSeq2SeqLM", d_ff=16, num_decoder_layers=1)
    with pytest.raises(stoker.ModelError, match="T5ForConditionalGeneration fits no task"):
        embed(tmp_path)
    assert_vectors_match(embed(tmp_path, task="embed"), reference_embeddings(tmp_path, TEXTS))


def test_a_model_that_does_not_mask_its_padding(tmp_path):
    save_model(tmp_path, "fnet")
    assert_vectors_match(embed(tmp_path), reference_embeddings(tmp_path, TEXTS, batch_size=1))


def test_a_model_whose_single_texts_have_token_types(tmp_path):
    sizes = {"d_model": 16, "n_head": 2, "n_layer": 1, "d_inner": 16, "pad_token_id": 1}
    tokenizer = make_tokenizer("xlm-roberta")
    vocabulary = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["vocab"]
    names = ["input_ids", "token_type_ids", "attention_mask"]
    tokenizer = transformers.XLNetTokenizer(
        list(map(tuple, vocabulary)), model_input_names=names, model_max_length=64
    )
    config = transformers.XLNetConfig(vocab_size=len(tokenizer), **sizes)
    randomize(transformers.XLNetForSequenceClassification(config)).save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    with load(tmp_path, engine="torch") as model:
        logits = stoker.to_numpy(model.predict(TEXTS, logits=True), "logits")
    assert_vectors_match(logits, reference_logits(tmp_path, TEXTS, batch_size=1))


@pytest.mark.parametrize(
    ("file", "options"),
    [
        ("sentence_albert_config.json", {"max_seq_length": 12}),
        ("sentence_bert_config.json", {"processing_kwargs": {"text": {"max_length": 12}}}),
        ("sentence_bert_config.json", {"processing_kwargs": {"text": {"padding": "max_length"}}}),
        ("sentence_bert_config.json", {"config_kwargs": {"layer_norm_eps": 0.5}}),
        ("sentence_bert_config.json", {"processor_kwargs": {"truncation_side": "left"}}),
    ],
)
def test_a_saved_setting_is_honoured(sentence, file, options):
    edit(without(sentence, "sentence_bert_config.json") / file, **options)
    assert_vectors_match(embed(sentence), reference_embeddings(sentence, TEXTS))


@pytest.mark.parametrize(
    ("file", "options", "message"),
    [
        ("sentence_bert_config.json", {"query_length": 8}, "`max_length`, which is 8 for queries"),
        ("sentence_bert_config.json", {"document_length": 9}, "which is 9 for documents"),
        ("sentence_bert_config.json", {"query_expansion": {"length": 8}}, "query_expansion"),
        (
            "sentence_bert_config.json",
            {"processing_kwargs": {"text": {"add_special_tokens": False}}},
            "processing_kwargs",
        ),
        ("config_sentence_transformers.json", {"model_type": "SparseEncoder"}, "SparseEncoder"),
    ],
)
def test_a_saved_setting_is_refused(sentence, file, options, message):
    edit(sentence / file, **options)
    with pytest.raises(stoker.ModelError, match=message):
        embed(sentence)


def test_max_length_says_whether_the_rows_are_queries(sentence):
    edit(sentence / "sentence_bert_config.json", query_length=8)
    expected = sentence_model(sentence).encode_query(TEXTS)
    assert_vectors_match(embed(sentence, max_length=8), expected)


def test_modules_json_is_not_guessed(sentence):
    with pytest.raises(stoker.ModelError, match=r"but no modules\.json"):
        embed(without(sentence, "modules.json"))


@pytest.fixture(scope="module", params=["Siglip", "CLIP"])
def two_towers(request, tmp_path_factory):
    """The folder, the module, its processor, and the paths of two images."""
    folder = tmp_path_factory.mktemp("two_towers")
    tokenizer = make_tokenizer("bert")
    tokenizer.model_input_names = ["input_ids", *["attention_mask"] * (request.param == "CLIP")]
    tokenizer.init_kwargs["model_input_names"] = tokenizer.model_input_names
    text = {"vocab_size": len(tokenizer), "max_position_embeddings": 24, "eos_token_id": 3}
    config = getattr(transformers, f"{request.param}Config")(
        text_config=TOWER | text, vision_config=TOWER | {"image_size": 16, "patch_size": 8}
    )
    torch.manual_seed(0)
    module = transformers.AutoModel.from_config(config).eval()
    module.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    size = {"height": 16, "width": 16}
    processor = {"image_processor_type": f"{request.param}ImageProcessor", "size": size}
    edit(folder / "preprocessor_config.json", **processor, do_center_crop=False)
    paths = [str(folder / name) for name in ("a.png", "b 1.png")]
    for seed, path in enumerate(paths):
        pixels = np.random.default_rng(seed).integers(256, size=(20, 30, 3), dtype=np.uint8)
        Image.fromarray(pixels).save(path)
    return folder, module, tokenizer, paths


def test_the_text_tower_is_padded_as_in_training(two_towers):
    folder, module, tokenizer, _ = two_towers
    texts = [*TEXTS, "look at cat.jpg"]
    padding = {"padding": "max_length", "max_length": 24, "truncation": True}
    expected = module.get_text_features(**tokenizer(texts, **padding, return_tensors="pt"))
    assert_vectors_match(embed(folder, texts), expected.pooler_output.detach().numpy())


def test_the_paths_of_images_are_not_embedded_as_text(two_towers, tmp_path):
    folder, module, _, paths = two_towers
    with load(folder, engine="torch") as model:
        for path in [*paths, "elsewhere.JPG"]:
            with pytest.raises(stoker.UsageError, match="give `image_processor`"):
                model.predict([path], max_errors="100%")

    processor = transformers.AutoImageProcessor.from_pretrained(folder, backend="pil")
    pixels = processor(list(map(Image.open, paths)), return_tensors="pt")
    expected = module.get_image_features(**pixels).pooler_output.detach().numpy()
    sentence_model(folder).save(str(tmp_path), create_model_card=False)
    for model in (folder, tmp_path):
        assert_vectors_match(embed(model, paths, image_processor=model), expected)


def test_a_model_of_text_takes_no_images(plain, two_towers):
    with pytest.raises(stoker.ModelError, match="does not take images"):
        embed(plain, image_processor=two_towers[0])


@pytest.mark.parametrize("route", ["engine", "module", "function"])
def test_weights_that_are_overwritten_in_place(plain, route):
    file = plain / "model.safetensors"
    trained = save({name: values + 1 for name, values in load_file(file).items()})
    if route == "engine":
        model = load(plain, engine="torch")
    else:
        module = transformers.AutoModel.from_pretrained(plain)
        function = module if route == "module" else lambda input_ids: pooled(module, input_ids)
        model = stoker.wrap(lambda: function, tokenizer=plain, returns="pooler_output")
    with model:
        before = model.predict(TEXTS)
        for content in (trained, b""):
            file.write_bytes(content)
            if route == "function":
                with pytest.raises(stoker.ModelError, match=r"model\.safetensors was overwritten"):
                    model.predict(TEXTS)
            else:
                assert_vectors_match(
                    *(stoker.to_numpy(t, t.column_names[1]) for t in (model.predict(TEXTS), before))
                )


def pooled(module, input_ids):
    return module(torch.from_numpy(input_ids)).pooler_output


def test_weights_that_change_while_they_are_loaded(plain, monkeypatch):
    def load_and_train(*arguments, usual=transformers.AutoProcessor.from_pretrained, **options):
        with (plain / "model.safetensors").open("r+b") as file:
            file.seek(-4, 2)
            file.write(bytes(4))
        return usual(*arguments, **options)

    monkeypatch.setattr(transformers.AutoProcessor, "from_pretrained", load_and_train)
    with pytest.raises(stoker.ModelError, match=r"model\.safetensors has changed"):
        embed(plain)


class Stores(torch.nn.Module):
    def __init__(self, way):
        super().__init__()
        self.way, self.hooked = way, {}
        self.register_buffer("scratch", torch.zeros(5, dtype=torch.int64))

    def forward(self, x):
        if self.way == "attribute":
            self.hidden = x
        elif self.way == "buffer":
            self.scratch[: len(x)] = x
        else:
            self.hooked["features"] = x + 0
        time.sleep(0.001)
        if self.way == "hook":
            return self.hooked["features"]
        return (self.hidden if self.way == "attribute" else self.scratch[: len(x)]) + 0


@pytest.mark.parametrize("way", ["attribute", "buffer", "hook"])
def test_a_module_that_stores_its_activations(way):
    with stoker.wrap(lambda: Stores(way), threads=4, batch_size=5, device="cpu") as model:
        assert model.predict({"x": range(200)})["output"].to_pylist() == list(range(200))


def test_an_ordinary_module_keeps_its_lanes(plain, caplog):
    options = {"tokenizer": plain, "returns": "pooler_output", "threads": 4, "batch_size": 2}
    with stoker.wrap(lambda: transformers.AutoModel.from_pretrained(plain), **options) as model:
        assert model.predict(POSTS[:40]).num_rows == 40
    assert "one at a time" not in caplog.text
