"""Decoders that embed and classify, as tiny random models against the reference."""

import functools
import itertools
import json
import shutil

import pytest
import torch
import transformers
from random_models import DECODERS, TINY_FP32_BOUND, randomize, save_model
from reference import (
    AWKWARD_TEXTS,
    HOST_PRECISIONS,
    LONG_TEXT,
    POSTS,
    assert_vectors_match,
    load,
    matrix,
    reference_embeddings,
    reference_last_states,
    reference_logits,
    sentence_model,
)
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.sentence_transformer import modules

import stoker

# Some of these tokenizers add no token to the empty text.
TEXTS = [*POSTS[:4], *AWKWARD_TEXTS[1:], "tea<pad><pad>"]
FEW_TEXTS = [POSTS[0], "a", LONG_TEXT]
CLASSIFIER = "AutoModelForSequenceClassification"
LANGUAGE_MODEL = "AutoModelForCausalLM"
GEMMA = "gemma3_text"
MISSING = object()


def edit(file, **changes):
    saved = json.loads(file.read_text()) | changes
    file.write_text(json.dumps({key: saved[key] for key in saved if saved[key] is not MISSING}))


pytestmark = pytest.mark.usefixtures("one_torch_thread")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    @functools.cache
    def save(architecture, head):
        return save_model(tmp_path_factory.mktemp(architecture), architecture, head, num_labels=21)

    return save


@pytest.fixture
def copy_of(saved, tmp_path):
    """copy_of(architecture, head, **changes) gives a folder with those changes to config.json."""

    def copy(architecture, head=CLASSIFIER, **changes):
        folder = shutil.copytree(saved(architecture, head), tmp_path / "model")
        edit(folder / "config.json", **changes)
        return folder

    return copy


def embed(folder, texts=TEXTS, **options):
    with load(folder, **options) as model:
        return matrix(model.predict(texts)["embedding"])


def logits(folder, texts=TEXTS, **options):
    with load(folder, **options) as model:
        return matrix(model.predict(texts, logits=True)["logits"])


def assert_matches(actual, expected, precision="fp32"):
    assert_vectors_match(actual, expected, precision, TINY_FP32_BOUND)


def assert_classifies(folder, texts=FEW_TEXTS):
    assert_matches(logits(folder, texts), reference_logits(folder, texts, batch_size=1))


@pytest.mark.parametrize("architecture", DECODERS)
def test_a_language_model_embeds_by_its_last_token(saved, architecture):
    folder = saved(architecture, LANGUAGE_MODEL)
    expected = reference_embeddings(folder, TEXTS, batch_size=1)
    for precision in HOST_PRECISIONS:
        assert_matches(embed(folder, task="embed", precision=precision), expected, precision)


@pytest.mark.parametrize("architecture", DECODERS)
def test_a_classifier_reads_the_last_token_that_is_not_padding(saved, architecture):
    folder = saved(architecture, CLASSIFIER)
    expected = reference_logits(folder, TEXTS, batch_size=1)
    for precision in HOST_PRECISIONS:
        assert_matches(logits(folder, precision=precision), expected, precision)


WEIGHTS = {
    "llama-biases": ("llama", {"attention_bias": True, "mlp_bias": True, "head_dim": 16}),
    "llama-ungrouped": ("llama", {"num_key_value_heads": 6, "tie_word_embeddings": True}),
    "mistral-one-key": ("mistral", {"num_key_value_heads": 1, "head_dim": 8}),
    "qwen2-bf16-shards": ("qwen2", {"dtype": torch.bfloat16, "max_shard_size": "100KB"}),
    "qwen3-biases": ("qwen3", {"attention_bias": True, "head_dim": 128}),
    "gemma-biases": (GEMMA, {"attention_bias": True, "head_dim": 256, "dtype": torch.bfloat16}),
}


@pytest.mark.parametrize("variant", WEIGHTS)
def test_a_bare_decoder_embeds_by_the_mean(tmp_path, variant):
    architecture, settings = WEIGHTS[variant]
    folder = save_model(tmp_path, architecture, **settings)
    assert_matches(embed(folder, FEW_TEXTS), reference_embeddings(folder, FEW_TEXTS, batch_size=1))
    if "attention_bias" in settings:
        edit(folder / "config.json", attention_bias=MISSING)
        with pytest.raises(stoker.ModelError, match="attention_bias is missing"):
            load(folder)


def older(**settings):
    """config.json as transformers 4 wrote it."""
    return {"rope_parameters": MISSING, "layer_types": MISSING, **settings}


def rope(kind, **parameters):
    return {"rope_parameters": {"rope_type": kind, "rope_theta": 500.0, **parameters}}


TRAINED = {"original_max_position_embeddings": 64}
LLAMA3 = {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, **TRAINED}
YARN = {"factor": 2.5, **TRAINED}
SLIDING = {"use_sliding_window": True, "sliding_window": 7}
LAYERS = ["sliding_attention", "full_attention"]
CONFIGS = {
    "older-theta": ("llama", older(rope_theta=300, rope_scaling=None)),
    "no-theta": ("llama", older()),
    "linear": ("llama", rope("linear", factor=3.0)),
    "older-linear": ("llama", older(rope_scaling={"type": "linear", "factor": 3.0})),
    "dynamic": ("llama", rope("dynamic", factor=3.0)),
    "llama3": ("llama", rope("llama3", **LLAMA3)),
    "older-llama3": ("llama", older(rope_theta=90, rope_scaling={"rope_type": "llama3", **LLAMA3})),
    "yarn": ("qwen3", rope("yarn", **YARN)),
    "older-yarn": ("qwen2", older(rope_theta=90, rope_scaling={"type": "yarn", "factor": 4.0})),
    "yarn-betas": ("qwen3", rope("yarn", **YARN, beta_fast=4, beta_slow=0.5, truncate=False)),
    "yarn-mscale": ("qwen3", rope("yarn", **YARN, mscale=2.0, mscale_all_dim=0.5)),
    "yarn-amplitude": ("qwen3", rope("yarn", **TRAINED, factor=None, attention_factor=0.8)),
    "yarn-outer-length": ("qwen3", rope("yarn", **YARN) | {"original_max_position_embeddings": 20}),
    "llama-has-no-window": ("llama", {"sliding_window": 7, "layer_types": LAYERS}),
    "mistral-no-window": ("mistral", {"sliding_window": None}),
    "mistral-layers": ("mistral", {"layer_types": LAYERS}),
    "qwen2-window": ("qwen2", older(**SLIDING, max_window_layers=1)),
    "qwen2-unused-window": ("qwen2", older(sliding_window=7, max_window_layers=0)),
    "qwen3-layers": ("qwen3", {**SLIDING, "layer_types": LAYERS}),
    "two-way-llama": ("llama", {"is_causal": False}),
    "two-way-mistral": ("mistral", {"is_causal": False}),
    "two-way-qwen3": ("qwen3", {"is_causal": False, **SLIDING, "layer_types": LAYERS}),
    "two-way-gemma": (GEMMA, {"is_causal": False}),
    "bidirectional-odd": (GEMMA, {"use_bidirectional_attention": True}),
    "bidirectional-even": (GEMMA, {"use_bidirectional_attention": True, "sliding_window": 12}),
    "gemma-defaults": (GEMMA, older(query_pre_attn_scalar=MISSING, hidden_activation=MISSING)),
    "gemma-default-thetas": (GEMMA, older(sliding_window_pattern=2)),
    "older-gemma": (
        GEMMA,
        older(
            sliding_window_pattern=2,
            rope_theta=700.0,
            rope_local_base_freq=40.0,
            rope_scaling={"rope_type": "linear", "factor": 8.0},
        ),
    ),
    "gemma-scaled": (
        GEMMA,
        {
            "rope_parameters": {
                "full_attention": {"rope_type": "yarn", **YARN, "truncate": False},
                "sliding_attention": {"rope_type": "linear", "factor": 2.0, "rope_theta": 40.0},
            }
        },
    ),
}


@pytest.mark.parametrize("variant", CONFIGS)
def test_masks_and_rope(copy_of, variant):
    architecture, changes = CONFIGS[variant]
    assert_classifies(copy_of(architecture, **changes))


@pytest.mark.parametrize(
    ("architecture", "changes", "naming"),
    [
        ("llama", rope("longrope"), 'rope_type "longrope" is not supported'),
        ("llama", rope("linear"), "factor is missing"),
        ("llama", rope("linear", factor=0), "factor must be above 0"),
        ("llama", {"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ("llama", {"num_key_value_heads": 4}, "num_key_value_heads must divide"),
        ("llama", {"head_dim": 7}, "head_dim must give heads of an even width"),
        ("llama", {"is_causal": None}, "is_causal must be true or false"),
        ("qwen3", {"layer_types": LAYERS}, "layer_types has sliding layers"),
        ("qwen3", {"layer_types": ["linear_attention"] * 2}, "linear_attention"),
        (GEMMA, {"attn_logit_softcapping": 50.0}, "attn_logit_softcapping"),
        (GEMMA, {"is_causal": True, "use_bidirectional_attention": True}, "is_causal contradicts"),
        (GEMMA, rope("linear", factor=2.0), "rope_parameters.rope_theta|rope_parameters.factor"),
        (GEMMA, older(rope_scaling={"type": "linear"}), "rope_scaling.rope_type is missing"),
        ("qwen3", {"architectures": ["Qwen3ForTokenClassification"]}, "ner.*torch"),
        ("qwen3", {"architectures": MISSING}, "has the head score.weight"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(copy_of, architecture, changes, naming):
    with pytest.raises(stoker.ModelError, match=naming):
        load(copy_of(architecture, **changes))


def test_a_long_context_is_used_only_when_asked(predict, tmp_path):
    sizes = {"hidden_size": 16, "num_attention_heads": 1, "num_key_value_heads": 1}
    sizes |= {"num_hidden_layers": 1, "max_position_embeddings": 131_072, "sliding_window": None}
    scaling = LLAMA3 | {"original_max_position_embeddings": 8192, "rope_theta": 500_000.0}
    folder = save_model(tmp_path / "model", "mistral", **sizes, **rope("llama3", **scaling))
    edit(folder / "config.json", architectures=["MistralForCausalLM"])
    edit(folder / "tokenizer_config.json", model_max_length=1_000_000)
    predict(folder, ["tea"], "--task", "embed", "--stats", tmp_path / "stats.json")
    stats = json.loads((tmp_path / "stats.json").read_text())
    assert stats["max_length_source"] == "the default for a decoder"
    for limit in [131_073, 1]:
        with pytest.raises(stoker.UsageError, match="from 2 to 131072 for this model"):
            load(folder, task="embed", max_length=limit)

    texts = [LONG_TEXT * 12]
    actual = {
        8192: embed(folder, texts, task="embed"),
        8300: embed(folder, texts, task="embed", max_length=8300),
    }
    for limit, vectors in actual.items():
        edit(folder / "tokenizer_config.json", model_max_length=limit)
        assert_matches(vectors, reference_last_states(folder, texts))


@pytest.mark.parametrize(
    ("architecture", "padding"), [("llama", None), ("llama", 2), (GEMMA, None), (GEMMA, MISSING)]
)
def test_other_padding_ids(copy_of, architecture, padding):
    texts = ["tea<pad>", "tea</s></s>", "tea<s>", "</s></s>", "<s>"]
    assert_classifies(copy_of(architecture, pad_token_id=padding), texts)


def test_a_two_way_classifier_fails_a_row_that_ends_with_padding(copy_of, predict):
    folder = copy_of("llama", is_causal=False)
    texts = ["a <pad> b", "tea<pad>", LONG_TEXT]
    results = predict(folder, texts, "--logits", failures=1)
    assert "pad_token_id" in results["inference_error"][1].as_py()
    expected = reference_logits(folder, texts[::2], batch_size=1)
    assert_matches(matrix(results["logits"].drop_null()), expected)


def test_gemmas_image_token_fails_only_its_row(copy_of, predict):
    folder = copy_of(GEMMA)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokenizer.add_tokens(["<image_soft_token>"], special_tokens=True)
    tokenizer.save_pretrained(folder)
    texts = [LONG_TEXT + "<image_soft_token>", "tea", "<image_soft_token>", LONG_TEXT]
    results = predict(folder, texts, "--logits", "--long", "window", failures=2)
    assert "no embedding" in results["inference_error"][2].as_py()
    expected = logits(folder, texts[1::2], long="window")
    assert_matches(matrix(results["logits"].drop_null()), expected)
    assert_matches(expected[:1], reference_logits(folder, ["tea"]))


def test_a_text_that_a_regular_expression_gives_up_on_fails_only_its_row(copy_of, predict):
    folder = copy_of("mistral")
    slow = {"type": "Replace", "pattern": {"Regex": "(?:a|aa)+$"}, "content": " "}
    edit(folder / "tokenizer.json", normalizer=slow)
    texts = ["tea time", "a" * 60 + "!", POSTS[0]]
    results = predict(folder, texts, "--logits", failures=1)
    assert "match limit" in results["inference_error"][1].as_py()
    assert_matches(
        matrix(results["logits"].drop_null()), reference_logits(folder, texts[::2], batch_size=1)
    )


PAIRS = [(POSTS[0], POSTS[1]), ("tea", LONG_TEXT), (LONG_TEXT, "tea<pad>")]


@pytest.mark.parametrize("architecture", ["qwen3", GEMMA])
def test_rerank(tmp_path, architecture):
    folder = save_model(tmp_path, architecture, CLASSIFIER, num_labels=1)
    expected = CrossEncoder(str(folder), device="cpu").predict(PAIRS, batch_size=1)
    with load(folder, task="rerank") as model:
        assert model.predict(PAIRS)["relevance"].to_pylist() == pytest.approx(expected, abs=1e-5)

    (folder / "chat_template.jinja").write_text("{{ messages }}")
    with pytest.raises(stoker.ModelError, match=r"chat_template.*classify.*formatted prompt"):
        load(folder, task="rerank")
    CrossEncoder(str(folder), device="cpu").save(str(folder / "saved"), create_model_card=False)
    with pytest.raises(stoker.ModelError, match=r"chat template.*classify.*formatted prompt"):
        load(folder / "saved", task="rerank")


def test_each_text_of_a_pair_gets_the_eos_token_that_is_asked_for(tmp_path):
    folder = save_model(tmp_path, "mistral", CLASSIFIER, num_labels=1)
    edit(folder / "tokenizer_config.json", add_eos_token=True)
    options = {"add_bos_token": True, "add_eos_token": True}
    expected = CrossEncoder(str(folder), device="cpu", processor_kwargs=options).predict(PAIRS[:1])
    with load(folder, task="rerank") as model:
        actual = model.predict(PAIRS[:1])["relevance"].to_pylist()
    assert actual == pytest.approx(expected, abs=1e-5)


def test_zero_shot_with_an_entailment_head(tmp_path):
    folder = save_model(tmp_path, "qwen2", CLASSIFIER, id2label={0: "no", 1: "entailment"})
    edit(folder / "config.json", label2id={"no": 0, "entailment": 1})
    labels, template = ["food", "travel"], "It is {}.<pad>"
    pipeline = transformers.pipeline("zero-shot-classification", str(folder), device="cpu")
    expected = pipeline(POSTS[0], labels, hypothesis_template=template)
    with load(folder, labels=labels, template=template) as model:
        (actual,) = model.predict(POSTS[:1]).to_pylist()
    assert actual["prediction"] == expected["labels"][0]
    assert actual["confidence"] == pytest.approx(expected["scores"][0], abs=1e-5)


@pytest.mark.parametrize(
    ("architecture", "head", "changes", "pooling", "widths"),
    [
        ("qwen3", LANGUAGE_MODEL, {}, "lasttoken", []),  # Qwen3-Embedding
        ("mistral", "AutoModel", {}, "lasttoken", []),  # e5-mistral
        (GEMMA, "AutoModel", {"use_bidirectional_attention": True}, "mean", [72, 90, 72]),
        ("qwen2", "AutoModel", {}, "weightedmean", []),
    ],
)
def test_sentence_modules(copy_of, tmp_path, architecture, head, changes, pooling, widths):
    encoder = modules.Transformer(str(copy_of(architecture, head, **changes)))
    plain = {"bias": False, "activation_function": torch.nn.Identity()}
    dense = [randomize(modules.Dense(*sizes, **plain)) for sizes in itertools.pairwise(widths)]
    chain = [encoder, modules.Pooling(72, pooling), *dense, modules.Normalize()]
    folder = tmp_path / "sentence"
    prompts = {"query": "Instruct: find it\nQuery:"}
    SentenceTransformer(modules=chain, prompts=prompts, device="cpu").save(
        str(folder), create_model_card=False
    )
    # The published folders have a chat template, which their modules do not use.
    (folder / "sentence_bert_config.json").write_text('{"max_seq_length": 100}')
    edit(folder / "tokenizer_config.json", chat_template="say {{ messages[0].content }}")
    if head == LANGUAGE_MODEL:
        edit(folder / "config.json", architectures=["Qwen3ForCausalLM"])
    reference = sentence_model(folder)
    for options in [{}, {"prompt_name": "query"}]:
        assert_matches(embed(folder, **options), reference.encode(TEXTS, **options))


def test_a_two_way_decoder_without_modules_is_pooled_by_the_mean(copy_of):
    folder = copy_of("llama", LANGUAGE_MODEL, is_causal=False)
    assert_matches(embed(folder, task="embed"), reference_embeddings(folder, TEXTS))


def test_a_chat_template_is_left_out_only_when_asked(copy_of):
    folder = copy_of("llama", "AutoModel")
    expected = reference_embeddings(folder, FEW_TEXTS, batch_size=1)
    edit(folder / "tokenizer_config.json", chat_template="say {{ messages[0].content }}")
    with pytest.raises(stoker.ModelError, match=r"chat_template.*would leave it out"):
        load(folder)
    assert_matches(embed(folder, FEW_TEXTS, task="embed"), expected)


def test_a_chat_model_can_be_saved_with_another_pooling(copy_of, tmp_path):
    folder, resaved = copy_of("llama", LANGUAGE_MODEL), tmp_path / "resaved"
    edit(folder / "tokenizer_config.json", chat_template="say {{ messages[0].content }}")
    encoder = modules.Transformer(str(folder))
    pooling = modules.Pooling(encoder.get_embedding_dimension(), "mean")
    model = SentenceTransformer(modules=[encoder, pooling], device="cpu")
    model.save(str(resaved), create_model_card=False)
    with pytest.raises(stoker.ModelError, match=r"modality_config\.message .* remove it"):
        load(resaved)

    del encoder.modality_config["message"]
    model.save(str(resaved), create_model_card=False)
    assert_matches(
        embed(resaved, FEW_TEXTS), reference_embeddings(resaved, FEW_TEXTS, batch_size=1)
    )


def test_a_reranker_that_answers_yes_or_no_does_not_embed(copy_of, tmp_path):
    plain, listed = copy_of("qwen3", LANGUAGE_MODEL), tmp_path / "listed"
    CrossEncoder(str(plain), device="cpu").save(str(listed), create_model_card=False)
    with pytest.raises(stoker.ModelError, match="CrossEncoder"):
        load(listed, task="embed")


def test_pytorch_still_runs_a_decoder(saved):
    folder = saved("qwen3", CLASSIFIER)
    expected = reference_logits(folder, FEW_TEXTS, batch_size=1)
    assert_vectors_match(logits(folder, FEW_TEXTS, engine="torch"), expected)
