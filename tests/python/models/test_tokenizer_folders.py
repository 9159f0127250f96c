"""How a folder's files combine into one tokenizer, against the AutoTokenizer of transformers."""

import json
import shutil

import pytest
from tokenizer_support import assert_same_tokens, random_texts, tokenize
from tokenizers import Regex, Tokenizer, normalizers, pre_tokenizers, processors, trainers
from tokenizers.models import Unigram

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MPNET = "sentence-transformers/all-mpnet-base-v2"
ROBERTA = "FacebookAI/roberta-base"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
DEBERTA = "cross-encoder/nli-deberta-v3-xsmall"
MODERN_BERT = "answerdotai/ModernBERT-base"

TEXTS = ["zorp zorps Zorp  <mask>  [MASK] [extra] tea ", *random_texts(200, seed=6)]
ZORP = {"content": "zorp", "single_word": True, "lstrip": True, "normalized": False}


def auto_tokenizer(folder):
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(folder)


def copy_tokenizer(source, folder, edits):
    """`edits` maps a file's name to the fields to set in it, or to None to leave the file out."""
    for file in source.iterdir():
        if file.suffix in (".json", ".txt"):
            shutil.copyfile(file, folder / file.name)
    for name, fields in edits.items():
        file = folder / name
        if fields is None:
            file.unlink()
        else:
            before = json.loads(file.read_bytes()) if file.exists() else {}
            file.write_text(json.dumps(before | fields))


def config(**fields):
    return {"tokenizer_config.json": fields}


NO_JSON = {"tokenizer.json": None}
FOLDERS = {
    "bert": (MINILM, {}),
    "mpnet": (MPNET, {}),
    "roberta": (ROBERTA, {}),
    "multilingual": (MULTILINGUAL, {}),
    "deberta": (DEBERTA, {}),
    "deberta, uncased and with no character map": (
        DEBERTA,
        config(do_lower_case=True) | {"tokenizer.json": {"normalizer": None}},
    ),
    "modernbert": (MODERN_BERT, {}),
    "cased": (MINILM, config(do_lower_case=False)),
    "accents, ideographs": (MINILM, config(strip_accents=False, tokenize_chinese_chars=False)),
    "generic class": (MINILM, config(do_lower_case=False, tokenizer_class="TokenizersBackend")),
    "prefix space": (ROBERTA, config(add_prefix_space=True)),
    "untrimmed": (ROBERTA, config(trim_offsets=False)),
    "listed tokens": (ROBERTA, config(added_tokens_decoder={"50265": ZORP})),
    "merges.txt": (ROBERTA, NO_JSON),
    "vocab.txt": (MPNET, NO_JSON | {"special_tokens_map.json": None}),
    "added_tokens.json": (
        MINILM,
        NO_JSON
        | {
            "added_tokens.json": {"[extra]": 30523, "zorp": 30522},
            "special_tokens_map.json": {
                "additional_special_tokens": ["[extra]"],
                "mask_token": {"content": "<mask>", "rstrip": True},
            },
        },
    ),
}


@pytest.mark.parametrize("name", FOLDERS)
def test_folder_gives_the_auto_tokenizer(build_folder, hub_model, tmp_path, name):
    model, edits = FOLDERS[name]
    copy_tokenizer(hub_model(model), tmp_path, edits)
    assert_same_tokens(build_folder, tmp_path, auto_tokenizer(tmp_path).backend_tokenizer, TEXTS)


@pytest.mark.parametrize("model", [MPNET, ROBERTA])
def test_newly_saved_folder(build_folder, hub_model, tmp_path, model):
    tokenizer = auto_tokenizer(hub_model(model))
    tokenizer.add_tokens(["zorp"])
    tokenizer.add_special_tokens({"extra_special_tokens": ["[extra]"]})
    tokenizer.save_pretrained(tmp_path)
    assert_same_tokens(build_folder, tmp_path, auto_tokenizer(tmp_path).backend_tokenizer, TEXTS)


def test_xlm_roberta_class_overrules_saved_steps(build_folder, hub_model, tmp_path):
    saved = Tokenizer(Unigram())
    character_map = Tokenizer.from_file(str(hub_model(MULTILINGUAL) / "tokenizer.json")).normalizer
    saved.normalizer = normalizers.Sequence(
        [character_map, normalizers.Replace(Regex(" {2,}"), " ")]
    )
    saved.pre_tokenizer = pre_tokenizers.Metaspace()
    saved.post_processor = processors.BertProcessing(("</s>", 2), ("<s>", 0))
    special = ["<s>", "<pad>", "</s>", "<unk>"]
    trainer = trainers.UnigramTrainer(
        vocab_size=900, special_tokens=special, unk_token="<unk>", show_progress=False
    )
    saved.train_from_iterator(TEXTS[:100], trainer)
    saved.save(str(tmp_path / "tokenizer.json"))
    (tmp_path / "tokenizer_config.json").write_text('{"tokenizer_class": "XLMRobertaTokenizer"}')

    reference = auto_tokenizer(tmp_path).backend_tokenizer
    assert reference.encode("tea ").ids != saved.encode("tea ").ids
    assert_same_tokens(build_folder, tmp_path, reference, TEXTS)


def test_truncation_on_the_left(build_folder, hub_model, tmp_path):
    copy_tokenizer(
        hub_model(ROBERTA), tmp_path, config(truncation_side="left", add_prefix_space=True)
    )
    expected = auto_tokenizer(tmp_path)(
        TEXTS, truncation=True, max_length=12, return_offsets_mapping=True
    )
    results = tokenize(build_folder, tmp_path, TEXTS, limit=12)
    assert [result["ids"] for result in results] == expected["input_ids"]
    assert [list(map(tuple, result["spans"])) for result in results] == expected["offset_mapping"]


def test_lowercase_option_comes_after_raw_added_tokens(build_folder, hub_model, tmp_path):
    copy_tokenizer(hub_model(MINILM), tmp_path, config(do_lower_case=False))
    reference = auto_tokenizer(tmp_path).backend_tokenizer
    # This is what sentence-transformers does for its own do_lower_case.
    reference.normalizer = normalizers.Sequence([normalizers.Lowercase(), reference.normalizer])
    assert_same_tokens(build_folder, tmp_path, reference, TEXTS, flags=["--lowercase"])
