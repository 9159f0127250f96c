"""nomic-bert against transformers, under Nomic's names for things and under transformers' own."""

import json
import shutil

import numpy as np
import pytest
import torch
import transformers
from random_models import FEED_FORWARD_WIDTH, TINY_FP32_BOUND, WIDTH, make_tokenizer, randomize
from reference import (
    AWKWARD_TEXTS,
    HOST_PRECISIONS,
    LONG_TEXT,
    POSTS,
    assert_vectors_match,
    load,
    matrix,
    reference_embeddings,
    reference_logits,
    sentence_model,
)
from safetensors.torch import load_file, save_file

import stoker

TEXTS = [*POSTS[:6], *AWKWARD_TEXTS]
TRAINED, LONGEST = 48, 96
CODE = "nomic-ai/nomic-bert-2048--"

# The keys of nomic-embed-text-v1.5, from before transformers had the architecture.
NOMIC_SETTINGS = {
    "activation_function": "swiglu",
    "architectures": ["NomicBertModel"],
    "auto_map": {
        "AutoConfig": f"{CODE}configuration_hf_nomic_bert.NomicBertConfig",
        "AutoModel": f"{CODE}modeling_hf_nomic_bert.NomicBertModel",
    },
    "layer_norm_epsilon": 1e-3,
    "max_trained_positions": TRAINED,
    "model_type": "nomic_bert",
    "n_embd": WIDTH,
    "n_head": 3,
    "n_inner": FEED_FORWARD_WIDTH,
    "n_layer": 2,
    "n_positions": LONGEST,
    "rotary_emb_base": 300,
    "rotary_emb_fraction": 1.0,
    "type_vocab_size": 2,
    **dict.fromkeys(["rotary_emb_scale_base", "rotary_scaling_factor"]),
    **dict.fromkeys(["causal", "prenorm", "parallel_block", "use_rms_norm"], False),
    **dict.fromkeys(["mlp_fc1_bias", "mlp_fc2_bias", "qkv_proj_bias"], False),
    "rotary_emb_interleaved": False,
}


def save_nomic(folder, head="AutoModel", published_names=True, **settings):
    tokenizer = make_tokenizer("bert")
    config = transformers.NomicBertConfig(
        vocab_size=len(tokenizer),
        hidden_size=WIDTH,
        intermediate_size=FEED_FORWARD_WIDTH,
        num_hidden_layers=2,
        num_attention_heads=3,
        layer_norm_eps=1e-3,
        rope_parameters={"rope_type": "default", "rope_theta": 300.0},
        **{"max_position_embeddings": TRAINED} | settings,
    )
    model = randomize(getattr(transformers, head).from_config(config))
    model.save_pretrained(folder, save_original_format=published_names)
    tokenizer.save_pretrained(folder)
    names = " ".join(load_file(folder / "model.safetensors"))
    assert ("attn.Wqkv" in names and "mlp.fc11" in names) == published_names
    return folder


@pytest.fixture(scope="module")
def embedder(tmp_path_factory):
    """As published, it reads texts that are longer than its max_position_embeddings."""
    folder = tmp_path_factory.mktemp("nomic")
    sentence_model(save_nomic(folder / "bare", n_positions=LONGEST)).save(str(folder / "model"))
    options = {"max_seq_length": LONGEST, "do_lower_case": False}
    (folder / "model" / "sentence_bert_config.json").write_text(json.dumps(options))
    return folder / "model"


def with_settings(folder, tmp_path, settings, keeps_others=False):
    copy = shutil.copytree(folder, tmp_path / "changed")
    saved = json.loads((copy / "config.json").read_text())
    kept = saved if keeps_others else {"vocab_size": saved["vocab_size"]}
    (copy / "config.json").write_text(json.dumps(kept | NOMIC_SETTINGS | settings))
    return copy


def embed(folder, texts=TEXTS, **options):
    with load(folder, **options) as model:
        return matrix(model.predict(texts)["embedding"])


@pytest.mark.parametrize("published_names", [True, False])
def test_as_transformers_saves_it(published_names, tmp_path):
    folder = save_nomic(tmp_path, published_names=published_names)
    expected = reference_embeddings(folder, TEXTS)
    for precision in HOST_PRECISIONS:
        actual = embed(folder, precision=precision)
        assert_vectors_match(actual, expected, precision, TINY_FP32_BOUND)


@pytest.mark.parametrize("has_both_names", [False, True])
def test_as_nomic_publishes_it(has_both_names, embedder, tmp_path):
    actual = embed(with_settings(embedder, tmp_path, {}, has_both_names))
    assert_vectors_match(actual, reference_embeddings(embedder, TEXTS), "fp32", TINY_FP32_BOUND)


def test_without_a_saved_limit_it_ends_where_sentence_transformers_does(tmp_path):
    folder = save_nomic(tmp_path, n_positions=LONGEST)
    assert_vectors_match(embed(folder, [LONG_TEXT]), reference_embeddings(folder, [LONG_TEXT]))


@pytest.mark.parametrize(
    "scaling",
    [
        {"rotary_scaling_factor": 2},
        {"rope_parameters": {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 300}},
    ],
)
def test_no_row_reaches_dynamic_scaling(scaling, embedder, tmp_path):
    folder = with_settings(embedder, tmp_path, scaling, keeps_others=True)
    reference = sentence_model(folder)
    reference.max_seq_length = TRAINED
    assert_vectors_match(embed(folder), reference.encode(TEXTS))
    with pytest.raises(stoker.UsageError, match=f"to {TRAINED} for this model"):
        load(folder, max_length=TRAINED + 1)


def test_biases_and_geglu(embedder, tmp_path):
    """transformers' class has no biases, so they are put into its layers."""
    reference = sentence_model(embedder)
    settings = dict.fromkeys(["mlp_fc1_bias", "mlp_fc2_bias", "qkv_proj_bias"], True)
    folder = with_settings(embedder, tmp_path, settings | {"activation_function": "geglu"})
    tensors = load_file(folder / "model.safetensors")
    generator = torch.Generator().manual_seed(3)
    for index, layer in enumerate(reference[0].auto_model.layers):
        attention, mlp = layer.self_attn, layer.mlp
        mlp.act_fn = torch.nn.GELU()
        for name, parts in {
            "attn.Wqkv": [attention.q_proj, attention.k_proj, attention.v_proj],
            "attn.out_proj": [attention.o_proj],
            "mlp.fc11": [mlp.up_proj],
            "mlp.fc12": [mlp.gate_proj],
            "mlp.fc2": [mlp.down_proj],
        }.items():
            for part in parts:
                part.bias = torch.nn.Parameter(torch.randn(part.out_features, generator=generator))
            tensors[f"encoder.layers.{index}.{name}.bias"] = torch.cat([p.bias.data for p in parts])
    save_file(tensors, folder / "model.safetensors")
    assert_vectors_match(embed(folder), reference.encode(TEXTS), "fp32", TINY_FP32_BOUND)


def test_int8_agrees(embedder):
    actual = embed(embedder, POSTS[:20], precision="int8")
    assert_vectors_match(actual, reference_embeddings(embedder, POSTS[:20]), "int8")


def test_a_classifier(predict, tmp_path):
    folder = save_nomic(
        tmp_path, "AutoModelForSequenceClassification", max_position_embeddings=160, num_labels=3
    )
    actual = matrix(predict(folder, TEXTS, "--logits")["logits"])
    assert np.abs(actual - reference_logits(folder, TEXTS)).max() <= TINY_FP32_BOUND


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("moe_every_n_layers", 2),
        ("prenorm", True),
        ("causal", True),
        ("rotary_emb_interleaved", True),
        ("rotary_emb_fraction", 0.5),
        ("rotary_emb_scale_base", 512),
        ("activation_function", "gelu"),
        ("num_heads_kv", 1),
        ("mlp_fc2_bias", True),
        ("auto_map", {"AutoModel": "own.Model"}),
        ("rope_parameters", {"rope_type": "yarn", "factor": 4}),
        # The two definitions of the model would differ.
        ("hidden_act", "gelu"),
        ("layer_norm_eps", 1e-5),
        ("num_attention_heads", 6),
        ("rope_theta", 1000),
    ],
)
def test_what_is_not_computed_is_refused_by_name(key, value, embedder, tmp_path):
    with pytest.raises(stoker.ModelError, match=key):
        load(with_settings(embedder, tmp_path, {key: value}))
