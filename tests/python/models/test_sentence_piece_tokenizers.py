"""Folders with a SentencePiece model and no tokenizer.json, against the AutoTokenizer."""

import functools
import io
import json
import shutil

import pytest
from sentencepiece import SentencePieceTrainer
from tokenizer_support import NO_LIMIT, assert_same_tokens, random_texts, refusal

TEXTS = [
    *["", " ", "  tea  time  ", "a<s>b </s> c<pad>", "<s> ▁the", "<ctl>a <ctl> <user> b<user>"],
    *["<s>NOTUSED <unk>NOTUSED", "<extra_id_0> a<extra_id_3> <extra_id_99>", "[CLS] [SEP] [PAD]"],
    *["<0x41> [extra] a[extra] zorp Zorp <new>the", " " * 300 + "a" + " " * 300, "the " * 200],
    *random_texts(150, seed=11),
]

BPE = {
    "model_type": "bpe",
    "byte_fallback": True,
    "normalization_rule_name": "identity",
    "remove_extra_whitespaces": False,
    "allow_whitespace_only_pieces": True,
}
SYMBOLS = {"control_symbols": "<ctl>", "user_defined_symbols": "<user>"}
TRAINING = {
    "unigram": SYMBOLS,
    "deberta": SYMBOLS
    | {"pad_id": 0, "bos_id": 1, "eos_id": 2, "unk_id": 3}
    | {"pad_piece": "[PAD]", "bos_piece": "[CLS]", "eos_piece": "[SEP]", "unk_piece": "[UNK]"},
    "albert": {"pad_id": 0, "unk_id": 1, "bos_id": -1, "eos_id": -1}
    | {"control_symbols": "[CLS],[SEP],[MASK]", "user_defined_symbols": "(,),."},
    "t5": {"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1},
    "llama": BPE,
    "symbols": BPE | SYMBOLS,
    "gemma": BPE
    | {"pad_id": 0, "eos_id": 1, "bos_id": 2, "unk_id": 3, "add_dummy_prefix": False}
    | {"bos_piece": "<bos>", "eos_piece": "<eos>", "user_defined_symbols": "<mask>,\n,\n\n,▁▁"},
    "normalizing": {"model_type": "bpe", "control_symbols": "<ctl>", "bos_piece": "<new>"},
    "no prefix": BPE | {"add_dummy_prefix": False},
}


@functools.cache
def trained(name):
    model = io.BytesIO()
    SentencePieceTrainer.train(
        sentence_iterator=iter(random_texts(200, seed=12)),
        model_writer=model,
        vocab_size=1000,
        hard_vocab_limit=False,
        character_coverage=0.98,
        num_threads=1,
        minloglevel=2,
        **TRAINING[name],
    )
    return model.getvalue()


def write_folder(folder, training, name, model_type, config=None, **other_files):
    (folder / name).write_bytes(trained(training))
    files = {"config": {"model_type": model_type}, "tokenizer_config": config} | other_files
    for stem, fields in files.items():
        if fields is not None:
            (folder / f"{stem}.json").write_text(json.dumps(fields))


def assert_same_as_auto_tokenizer(build_folder, folder):
    from transformers import AutoTokenizer

    reference = AutoTokenizer.from_pretrained(folder).backend_tokenizer
    assert_same_tokens(build_folder, folder, reference, TEXTS, [NO_LIMIT, 5])


def llama(**settings):
    return {"tokenizer_class": "LlamaTokenizer", "add_bos_token": True} | settings


def listing(**ids):
    return {str(i): {"content": f"<{name}>", "normalized": True} for name, i in ids.items()}


XLMR = ("unigram", "sentencepiece.bpe.model", "xlm-roberta")
MODEL = "tokenizer.model"
NORMALIZED_BOS = {"__type": "AddedToken", "content": "<s>", "normalized": True}
FOLDERS = {
    "xlm-roberta": XLMR,
    "xlm-roberta, own list": (*XLMR, {"additional_special_tokens": ["[extra]"]}),
    "xlm-roberta, renamed": (*XLMR, {"bos_token": "<new>", "add_prefix_space": False}),
    "xlm-roberta, any name": ("unigram", MODEL, "xlm-roberta"),
    "camembert": ("unigram", "sentencepiece.bpe.model", "camembert"),
    "deberta": ("deberta", "spm.model", "deberta-v2", {"vocab_type": "spm"}),
    "deberta, uncased": ("deberta", "spm.model", "deberta-v2", {"do_lower_case": True}),
    "albert": ("albert", "spiece.model", "albert"),
    "t5": ("t5", "spiece.model", "t5", {"extra_ids": 4}),
    "llama": ("llama", MODEL, "llama", llama()),
    "llama, legacy": ("llama", MODEL, "llama", llama(legacy=True, bos_token=NORMALIZED_BOS)),
    "llama, no flags": ("symbols", MODEL, "llama", {"tokenizer_class": "LlamaTokenizer"}),
    "llama, unnamed": ("llama", MODEL, "llama", {"add_eos_token": True}),
    "gemma": ("gemma", MODEL, "gemma3_text", {"add_bos_token": True}),
    "mistral": ("llama", MODEL, "mistral", llama(add_eos_token=True, bos_token=NORMALIZED_BOS)),
    "mistral, listed pieces": (
        *("symbols", MODEL, "mistral"),
        llama(legacy=False, added_tokens_decoder=listing(new=3, user=4)),
    ),
    "mistral, normalizing": ("normalizing", MODEL, "mistral", llama()),
    "mistral, no prefix": ("no prefix", MODEL, "mistral"),
}


@pytest.mark.parametrize("name", FOLDERS)
def test_trained_model(build_folder, tmp_path, name):
    write_folder(tmp_path, *FOLDERS[name])
    assert_same_as_auto_tokenizer(build_folder, tmp_path)


def test_tokens_in_the_older_files(build_folder, tmp_path):
    special = {
        "mask_token": {"content": "<mask>", "lstrip": True},
        "eos_token": {"content": "</s>", "lstrip": True},
        "additional_special_tokens": ["the"],
    }
    added = {"zorp": 2001, "[extra]": 2000}
    write_folder(tmp_path, *XLMR, special_tokens_map=special, added_tokens=added)
    assert_same_as_auto_tokenizer(build_folder, tmp_path)


@pytest.mark.parametrize(
    ("model", "file"),
    [("FacebookAI/xlm-roberta-base", XLMR[1]), ("google-t5/t5-small", "spiece.model")],
)
def test_published_model(build_folder, tmp_path, model, file):
    from huggingface_hub import hf_hub_download

    for name in ["config.json", file]:
        shutil.copyfile(hf_hub_download(model, name), tmp_path / name)
    assert_same_as_auto_tokenizer(build_folder, tmp_path)


@pytest.mark.parametrize(
    ("folder", "message"),
    [
        (("unigram", "spiece.model", "xlnet", {"tokenizer_class": "XLNetTokenizer"}), "XLNetTok"),
        (("unigram", "spiece.model", "xlnet"), "nor a tokenizer_class that reads a SentencePiece"),
        (("unigram", "spm.model", "xlm-roberta"), "nor sentencepiece.bpe.model"),
        (("unigram", MODEL, "llama", llama()), "only with a model_type of bpe"),
        (("llama", MODEL, "qwen2", llama()), "Qwen2Tokenizer is not supported without"),
        (("symbols", MODEL, "mistral"), "the user-defined piece '<user>' is not supported"),
        (("t5", "spiece.model", "t5", {"extra_ids": 10**12}), "extra_ids is over"),
    ],
)
def test_refusals(build_folder, tmp_path, folder, message):
    write_folder(tmp_path, *folder)
    assert message in refusal(build_folder, tmp_path)


def test_damaged_model(build_folder, tmp_path):
    write_folder(tmp_path, "llama", MODEL, "llama")
    whole = trained("llama")
    first_piece = whole[: 2 + whole[1]]
    for contents in [b"", first_piece, whole[:-1], b"IQ== 0\nIg== 1\n", b"\x0a" + b"\xff" * 20]:
        (tmp_path / MODEL).write_bytes(contents)
        assert f"{MODEL}: the file is damaged" in refusal(build_folder, tmp_path)
