"""BERTweet's and PhoBERT's vocab.txt and bpe.codes, against the AutoTokenizer."""

import collections
import functools
import json

import pytest
from tokenizer_support import NO_LIMIT, random_texts, refusal, tokenize
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

TEXTS = [
    *[
        "",
        " ",
        "the\nTide \n\ntables\r\n",
        "the\x1ctables\x1f",
        "the</w>the a</w> the@@ @@",
        "▁the",
    ],
    *["the\n<mask>\nthe <s> </s>\n", "azorps zorp\n [extra]", "a" * 300, "the " * 200],
    *random_texts(300, seed=13),
]


@functools.cache
def trained():
    """The lines of vocab.txt and bpe.codes. As with fastBPE, rare pieces are not in the former."""
    tokenizer = Tokenizer(models.BPE(end_of_word_suffix="</w>"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    texts = [text.replace("\x1e", " ") for text in random_texts(400, seed=14)]
    trainer = trainers.BpeTrainer(vocab_size=2500, end_of_word_suffix="</w>", show_progress=False)
    tokenizer.train_from_iterator(texts, trainer)
    counts = collections.Counter(
        token.removesuffix("</w>") if token.endswith("</w>") else token + "@@"
        for encoding in tokenizer.encode_batch(texts + TEXTS)
        for token in encoding.tokens
    )
    merges = json.loads(tokenizer.to_str())["model"]["merges"]
    pieces = [f"{piece} {count}" for piece, count in counts.items() if count > 1]
    return pieces, [f"{left} {right} 7" for left, right in merges]


def write_folder(folder, name="BertweetTokenizer", line_end="\n", more_lines=((), ()), **files):
    for file, lines, more in zip(["vocab.txt", "bpe.codes"], trained(), more_lines, strict=True):
        (folder / file).write_bytes("".join(line + line_end for line in [*more, *lines]).encode())
    files["config"] = {"model_type": "roberta", "tokenizer_class": name}
    for stem, fields in files.items():
        (folder / f"{stem}.json").write_text(json.dumps(fields))


def auto_tokenizer(folder):
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(folder)


def assert_same_ids(build_folder, folder, reference):
    for limit in [NO_LIMIT, 5]:
        expected = reference(TEXTS, truncation=True, max_length=limit)["input_ids"]
        results = tokenize(build_folder, folder, TEXTS, limit)
        for text, result, ids in zip(TEXTS, results, expected, strict=True):
            assert result["ids"] == ids, (ascii(text), limit)


MASK = {"content": "<mask>", "lstrip": True, "rstrip": True}
FOLDERS = {
    "bertweet": {},
    "phobert": {"name": "PhobertTokenizer"},
    "saved on windows": {"line_end": "\r\n"},
    "odd lines": {
        "more_lines": (
            ["the 9", "a b 8", "the 7", "</s> 6", "\u3000t@@  5"],
            ["#version: 0.2", "\xa0 t 9", "t\xa0 h 8", "", "a b c d"],
        )
    },
    "older files": {
        "tokenizer_config": {"normalization": False},
        "special_tokens_map": {"mask_token": MASK, "additional_special_tokens": ["[extra]"]},
        "added_tokens": {"zorp": 7000},
    },
    "listed tokens": {"tokenizer_config": {"added_tokens_decoder": {"7000": MASK}}},
    "beside tokenizer.json": {"tokenizer": {"added_tokens": [MASK | {"id": 7000}], "model": {}}},
}


@pytest.mark.parametrize("name", FOLDERS)
def test_folder_gives_the_auto_tokenizer(build_folder, tmp_path, name):
    write_folder(tmp_path, **FOLDERS[name])
    assert_same_ids(build_folder, tmp_path, auto_tokenizer(tmp_path))


def test_saved_tokenizer_keeps_its_merges(build_folder, tmp_path):
    write_folder(tmp_path)
    reference = auto_tokenizer(tmp_path)
    reference.save_pretrained(tmp_path / "saved")
    assert_same_ids(build_folder, tmp_path / "saved", reference)


def test_offsets(build_folder, tmp_path):
    write_folder(tmp_path)
    (tmp_path / "bpe.codes").write_text("t e 9\nte a</w> 8\n")
    [result] = tokenize(build_folder, tmp_path, [" été  tea tent"])
    assert result["spans"][1:-1] == [[1, 2], [2, 3], [3, 4], [6, 9], [10, 12], [12, 13], [13, 14]]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"tokenizer_config": {"normalization": True}}, "normalization is not supported"),
        ({"tokenizer": {"added_tokens": [MASK | {"id": 9, "single_word": True}]}}, "single_word"),
        ({"more_lines": (["a 1", "b"], [])}, "vocab.txt: line 2 is not a piece and its count"),
    ],
)
def test_refusals(build_folder, tmp_path, files, message):
    write_folder(tmp_path, **files)
    assert message in refusal(build_folder, tmp_path)


def test_missing_or_damaged_codes(build_folder, tmp_path):
    write_folder(tmp_path)
    (tmp_path / "bpe.codes").write_text("tea\n")
    assert "bpe.codes: the file has no merges" in refusal(build_folder, tmp_path)
    (tmp_path / "bpe.codes").unlink()
    assert "needs bpe.codes" in refusal(build_folder, tmp_path)
