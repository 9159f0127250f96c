"""A setting that is absent is not guessed against the word of a model's other files."""

import json
import shutil

import pytest
import transformers
from random_models import TINY_FP32_BOUND, save_model
from reference import LONG_TEXT, assert_vectors_match, load, matrix, sentence_model

import stoker
from stoker import model_files

SMALL = {"hidden_size": 12, "intermediate_size": 10, "num_hidden_layers": 2}
CLASSIFIER = "AutoModelForSequenceClassification"
MODULES = [
    {"name": kind, "path": path, "type": f"sentence_transformers.models.{kind}"}
    for kind, path in [("Transformer", ""), ("Pooling", "1_Pooling")]
]


def write(folder, name, content):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_text(json.dumps(content))


def edit(file, without=None, **changes):
    settings = json.loads(file.read_text()) | changes
    file.write_text(json.dumps({key: value for key, value in settings.items() if key != without}))


def add_modules(folder, **options):
    write(folder, "modules.json", MODULES)
    write(folder, "1_Pooling/config.json", {"embedding_dimension": SMALL["hidden_size"]})
    write(folder, "sentence_bert_config.json", options)


def assert_refused(folder, naming, **options):
    with pytest.raises(stoker.ModelError, match=naming):
        load(folder, **options)


@pytest.mark.parametrize(
    ("architecture", "key", "value"),
    [
        ("deberta-v2", "relative_attention", True),
        ("deberta-v2", "pos_att_type", "c2p"),
        ("deberta-v2", "norm_rel_ebd", "layer_norm"),
        ("deberta-v2", "conv_kernel_size", 3),
        ("deberta-v2", "type_vocab_size", 2),
        *(("modernbert", f"{part}_bias", True) for part in ["attention", "mlp", "norm"]),
        ("modernbert", "classifier_bias", True),
        ("bert", "architectures", None),
    ],
)
def test_a_default_that_would_leave_weights_out(tmp_path, architecture, key, value):
    load(save_model(tmp_path, architecture, CLASSIFIER, **SMALL, **{key: value}))
    edit(tmp_path / "config.json", without=key)
    assert_refused(tmp_path, f"{key} is missing")


@pytest.mark.parametrize(
    ("kind", "key", "value"),
    [
        ("BertTokenizer", "do_lower_case", False),
        ("BertTokenizer", "strip_accents", False),
        ("BertTokenizer", "tokenize_chinese_chars", False),
        ("RobertaTokenizer", "add_prefix_space", True),
        ("CamembertTokenizer", "add_prefix_space", False),
        ("DebertaV2Tokenizer", "do_lower_case", True),
    ],
)
def test_a_default_of_the_class_against_the_saved_steps(tmp_path, kind, key, value):
    save_model(tmp_path, **SMALL)
    getattr(transformers, kind)(**{key: value}).save_pretrained(tmp_path)
    load(tmp_path)
    edit(tmp_path / "tokenizer_config.json", without=key)
    assert_refused(tmp_path, f"{key} is missing.*tokenizer.json calls for {json.dumps(value)}")


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return save_model(tmp_path_factory.mktemp("plain"), head="AutoModelForMaskedLM", **SMALL)


@pytest.fixture
def folder(plain, tmp_path):
    return shutil.copytree(plain, tmp_path / "model")


def test_a_cased_vocabulary_is_not_lowercased_by_default(folder):
    (folder / "tokenizer.json").unlink()
    (folder / "tokenizer_config.json").unlink()
    (folder / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\ntea\n")
    load(folder)
    (folder / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\ntea\nTea\n")
    assert_refused(folder, "do_lower_case is missing.*vocab.txt calls for false")


@pytest.mark.parametrize(
    ("file", "content", "naming"),
    [
        ("config_sentence_transformers.json", {"model_type": "SparseEncoder"}, "SparseEncoder"),
        ("config_sentence_transformers.json", {"prompts": {"query": "q"}}, "no modules.json"),
        ("1_SpladePooling/config.json", {}, "1_SpladePooling but no modules.json"),
        ("1_Pooling/config.json", {"pooling_mode": "cls"}, "1_Pooling but no modules.json"),
        ("sentence_xlnet_config.json", {"max_seq_length": 9}, "no modules.json"),
        ("chat_template.jinja", "{{ messages }}", "chat_template"),
    ],
)
def test_the_mean_is_not_assumed_of_a_model_that_shows_otherwise(folder, file, content, naming):
    write(folder, file, content)
    assert_refused(folder, naming)

    asked = []
    model_files.fetch_needed_files(
        lambda name: asked.append(name) or (folder / name if (folder / name).exists() else None)
    )
    assert file in asked


def test_a_language_model_is_not_pooled_by_the_mean(folder):
    edit(folder / "config.json", architectures=["RobertaForCausalLM"])
    assert_refused(folder, "RobertaForCausalLM.*last token", task="embed")


def test_an_adapter_beside_an_encoder_in_a_subfolder(plain, tmp_path):
    write(shutil.copytree(plain, tmp_path / "0_Transformer"), "adapter_config.json", {})
    write(tmp_path, "modules.json", [MODULES[0] | {"path": "0_Transformer"}, MODULES[1]])
    assert_refused(tmp_path, "PEFT adapter")


def test_a_limit_for_queries_is_chosen_by_the_flag(folder):
    add_modules(folder, query_length=9)
    assert_refused(folder, "query_length.*9 tokens.*max.length")
    actual = matrix(load(folder, max_length=9).predict([LONG_TEXT])["embedding"])
    expected = sentence_model(folder).encode_query([LONG_TEXT])
    assert_vectors_match(actual, expected, fp32_bound=TINY_FP32_BOUND)


def test_a_limit_past_the_positions_of_a_model_that_could_read_on(tmp_path):
    save_model(tmp_path, "modernbert", **SMALL)
    edit(tmp_path / "tokenizer_config.json", model_max_length=200)
    load(tmp_path)
    add_modules(tmp_path, max_seq_length=200)
    assert_refused(tmp_path, "max_seq_length is past max_position_embeddings")
    load(tmp_path, max_length=160)


def test_two_opinions_on_which_output_is_entailment(tmp_path):
    labels = {0: "contradiction", 1: "neutral", 2: "entailment"}
    save_model(tmp_path, head=CLASSIFIER, id2label=labels, label2id={"entailment": 0}, **SMALL)
    assert_refused(tmp_path, "label2id.entailment disagrees", task="zero-shot")
    load(tmp_path, task="zero-shot", entailment_index=0)
    load(tmp_path)
