"""The tokenizers of decoders and their steps, against `tokenizers` and the AutoTokenizer.

Most are small ones, trained here in the published configurations. STOKER_EXHAUSTIVE=1 takes more
texts, and every code point.
"""

import functools
import json
import random
import subprocess
import sys

import pytest
from tokenizer_support import (
    EXHAUSTIVE,
    NO_LIMIT,
    assert_same_tokens,
    random_texts,
    sweep,
    tokenize,
)
from tokenizers import AddedToken, Regex, Tokenizer, models, processors, trainers
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

QWEN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
LLAMA3 = QWEN.replace(r"|\p{N}|", r"|\p{N}{1,3}|")
GPT4 = (
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]++[\r\n]*"
    r"|\s*[\r\n]|\s+(?!\S)|\s+"
)
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
TEKKEN = (
    rf"[^\r\n\p{{L}}\p{{N}}]?{UPPER}*{LOWER}+|[^\r\n\p{{L}}\p{{N}}]?{UPPER}+{LOWER}*"
    r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
CLIP = r"<\|startoftext\|>|'s|'t|'re|'ve|'m|'ll|'d|[\p{L}]+|[\p{N}]|[^\s\p{L}\p{N}]+"


def dense_texts(count, seed):
    """Few kinds of characters, so that every short arrangement of them comes up."""
    rng = random.Random(seed)
    parts = [*"   \n\n\r\t\xa0''sSſtlLeE112²٣.->▁é東🙂", "re", "<s>", "</", "\u0301"]
    return ["".join(rng.choices(parts, k=rng.randrange(70))) for _ in range(count)]


COUNT = 4000 if EXHAUSTIVE else 100
TEXTS = [
    *["", " ", "a<s>b <s> c</s>", "1234567 ½٣", "a\n" + " " * 300 + "\nb", "<unused7><unused77>"],
    *[run * 500 for run in [" ", "\n", "a", "7", "東", "the "]],
    *random_texts(COUNT, seed=7),
    *dense_texts(COUNT, seed=8),
]
LIMITS = [NO_LIMIT, 4]


def split(expression, behavior="isolated", invert=False):
    return pre.Split(Regex(expression), behavior, invert)


def then_bytes(*steps, add_prefix_space=False):
    return pre.Sequence([*steps, pre.ByteLevel(add_prefix_space, use_regex=False)])


def word_marker(pre_tokenizer):
    """Each word becomes one unknown token, whose offsets show where it lies."""
    tokenizer = Tokenizer(models.BPE({"<?>": 0}, [], unk_token="<?>", fuse_unk=True))
    tokenizer.pre_tokenizer = pre_tokenizer
    return tokenizer


@pytest.fixture
def check_steps(build_folder, tmp_path):
    def check(tokenizer, texts=TEXTS, limits=LIMITS):
        tokenizer.save(str(tmp_path / "tokenizer.json"))
        assert_same_tokens(build_folder, tmp_path, tokenizer, texts, limits)

    return check


BEHAVIORS = ["removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous"]
SPLITS = {
    "qwen": then_bytes(split(QWEN)),
    "llama 3": then_bytes(split(LLAMA3)),
    "gpt-4": then_bytes(split(GPT4, "removed", invert=True)),
    "llama 3 through pcre2": split(LLAMA3),
    "tekken": then_bytes(split(TEKKEN)),
    "bloom": split(r" ?[^(\s|[.,!?…。，、।۔،])]+"),
    "thousands": split(r"\d{1,3}(?=(?:\d{3})*\b)"),
    "anchors": split(r"^.|.$|\As|e\z|(?<=')l{,2}L|(?<!\d)\.+?"),
    "escapes": split(r"[\u3040-\u30ff\x{1F642}\x41-\x45\v\-.-]+|\P{L}\D\S|[\W\d]\w"),
    "digits": pre.Sequence([pre.Digits(individual_digits=True), pre.ByteLevel(False)]),
    "runs of digits": pre.Digits(),
    "punctuation": pre.Punctuation(),
    "splitters": pre.Sequence([pre.WhitespaceSplit(), pre.Whitespace(), pre.Digits()]),
    "string": pre.Split("  ", "merged_with_next"),
    **{name: pre.Punctuation(name) for name in BEHAVIORS},
    **{f"{name}, inverted": split(r"\s|ll|a", name, invert=True) for name in BEHAVIORS},
}


@pytest.mark.parametrize("name", SPLITS)
def test_splits(check_steps, name):
    check_steps(word_marker(SPLITS[name]))


@pytest.mark.parametrize("name", ["llama 3", "tekken", "runs of digits"])
def test_splits_on_code_points(check_steps, name):
    texts = [*sweep(range(sys.maxunicode + 1), "a@A 1@ !@ '@a  @"), "1\U00011de0 a\U00010d4a"]
    check_steps(word_marker(SPLITS[name]), texts, [NO_LIMIT])


def test_word_classes_on_code_points(check_steps):
    texts = [*sweep(range(sys.maxunicode + 1), "a@ b@ c@ d@"), "a² b² c²"]
    check_steps(word_marker(split(r"a\w|b[\w]|c\b|d[\p{P}\p{S}\d]")), texts, [NO_LIMIT])


SPECIAL = ["<unk>", "<s>", "</s>"]
BYTE_TOKENS = [f"<0x{byte:02X}>" for byte in range(256)]


@functools.cache
def trained(kind):
    """A vocabulary and its merges."""
    tokenizer = Tokenizer(models.BPE())
    options = {"special_tokens": SPECIAL, "vocab_size": 900, "show_progress": False}
    if kind == "bytes":
        tokenizer.pre_tokenizer = then_bytes()
        options["initial_alphabet"] = pre.ByteLevel.alphabet()
    elif kind == "suffixed":
        tokenizer.pre_tokenizer = then_bytes(split(CLIP, "removed", invert=True))
        options["end_of_word_suffix"] = "</w>"
    else:
        # Like Llama's, pieces hold a metaspace only at their start, or in a run of them.
        tokenizer.normalizer = norm.Replace(" ", "▁")
        tokenizer.pre_tokenizer = split("▁+[^▁]*" if kind == "words" else "\n")
        options |= {"special_tokens": SPECIAL + BYTE_TOKENS, "limit_alphabet": 80}
    texts = random_texts(100, seed=9) + dense_texts(100, seed=10)
    tokenizer.train_from_iterator(texts, trainers.BpeTrainer(**options))
    model = json.loads(tokenizer.to_str())["model"]
    return model["vocab"], [tuple(merge) for merge in model["merges"]]


def assemble(kind, normalizer, pre_tokenizer, template="<s> $A", pieces=(), merges=(), **options):
    vocabulary, learned = trained(kind)
    new = [piece for piece in [*pieces, *map("".join, merges)] if piece not in vocabulary]
    vocabulary = vocabulary | {piece: len(vocabulary) + i for i, piece in enumerate(new)}
    tokenizer = Tokenizer(models.BPE(vocabulary, [*merges, *learned], **options))
    tokenizer.normalizer = normalizer
    tokenizer.pre_tokenizer = pre_tokenizer
    tokenizer.add_special_tokens(SPECIAL)
    frame = processors.TemplateProcessing(template, special_tokens=[("<s>", 1), ("</s>", 2)])
    tokenizer.post_processor = processors.Sequence(
        [processors.ByteLevel(trim_offsets=False), frame]
    )
    return tokenizer


FALLBACK = {"unk_token": "<unk>", "fuse_unk": True, "byte_fallback": True}
TO_METASPACE = norm.Replace(" ", "▁")


def qwen():
    tokenizer = assemble("bytes", norm.NFC(), then_bytes(split(QWEN)), "$A </s>")
    tokenizer.add_special_tokens(
        [AddedToken("</s>", lstrip=True), AddedToken("<mask>", lstrip=True)]
    )
    return tokenizer


def llama3():
    unmerged = ["UNAFFABLE", "Ġzorp", "202"]
    return assemble("bytes", None, then_bytes(split(LLAMA3)), pieces=unmerged, ignore_merges=True)


def llama2():
    tokenizer = assemble(
        "words", norm.Sequence([norm.Prepend("▁"), TO_METASPACE]), None, **FALLBACK
    )
    tokenizer.add_tokens(["zorp"])
    return tokenizer


def mistral():
    return assemble("words", None, pre.Metaspace(prepend_scheme="first", split=False), **FALLBACK)


def gemma():
    steps = TO_METASPACE, pre.Split(" ", "merged_with_previous")
    tokenizer = assemble("words", *steps, merges=[(">", "▁")], **FALLBACK)
    added = [f"<unused{i}>" for i in range(6000)] + [c * n for c in "\n▁" for n in range(2, 32)]
    tokenizer.add_tokens([AddedToken(token, normalized=False) for token in added])
    return tokenizer


UNSPLIT = pre.Metaspace(split=False)
FIRST = pre.Metaspace(prepend_scheme="first")
MODELS = {
    "merges across spaces": lambda: assemble("lines", None, UNSPLIT, **FALLBACK),
    "a merge of a fallback byte": lambda: assemble(
        "words", None, UNSPLIT, merges=[("<0x01>", "▁"), ("<0xB7>", "▁")], **FALLBACK
    ),
    "a merge of the unknown token": lambda: assemble(
        "words", None, UNSPLIT, merges=[("<unk>", "▁")], unk_token="<unk>"
    ),
    "fused unknowns": lambda: assemble("words", None, UNSPLIT, unk_token="<unk>", fuse_unk=True),
    "whole words": lambda: assemble(
        "words", None, UNSPLIT, pieces=["▁1234567"], ignore_merges=True, **FALLBACK
    ),
    "raw spaces": lambda: assemble("words", None, None, **FALLBACK),
    "first, once stripped": lambda: assemble("words", norm.Strip(), FIRST, **FALLBACK),
    "first, once split": lambda: assemble(
        "words", norm.NFKC(), pre.Sequence([pre.WhitespaceSplit(), FIRST]), **FALLBACK
    ),
    "nmt": lambda: assemble("bytes", norm.Nmt(), then_bytes(add_prefix_space=True)),
    "clip": lambda: assemble(
        "suffixed",
        norm.Sequence([norm.NFC(), norm.Replace(Regex(r"\s+"), " "), norm.Lowercase()]),
        pre.Sequence([split(CLIP, "removed", invert=True), pre.ByteLevel(False)]),
        end_of_word_suffix="</w>",
        unk_token="<unk>",
    ),
    **{make.__name__: make for make in [qwen, llama3, llama2, mistral, gemma]},
}


@pytest.mark.parametrize("name", MODELS)
def test_models(check_steps, name):
    check_steps(MODELS[name]())


def named(name, **settings):
    return {"tokenizer_class": name, "bos_token": "<s>", "eos_token": "</s>"} | settings


FOLDERS = {
    "qwen2": (qwen, "qwen2", named("Qwen2Tokenizer", bos_token=None)),
    "qwen2, misnamed": (llama3, "qwen2", named("LlamaTokenizerFast", add_bos_token=True)),
    "qwen3, prefix space": (qwen, "qwen3", named("Qwen2Tokenizer", add_prefix_space=True)),
    "qwen3, unnamed": (llama3, "qwen3", {"extra_special_tokens": ["<mask>"]}),
    "llama 3": (llama3, "llama", named("PreTrainedTokenizerFast", add_eos_token=True)),
    "llama 3, misnamed": (llama3, "llama", named("LlamaTokenizerFast")),
    "llama 2": (llama2, "llama", named("LlamaTokenizer", add_bos_token=True)),
    "llama 2, legacy": (
        llama2,
        "llama",
        named("LlamaTokenizer", legacy=True, add_prefix_space=None),
    ),
    "llama 2, no prefix": (mistral, "llama", named("LlamaTokenizer", add_prefix_space=False)),
    "llama 2, unnamed": (llama2, "llama", {"add_eos_token": True}),
    "mistral": (llama2, "mistral", named("LlamaTokenizer", add_eos_token=False)),
    "gemma 3": (
        gemma,
        "gemma3_text",
        named("GemmaTokenizer", extra_special_tokens={"a_token": "東"}),
    ),
    "gemma 3, unnamed": (mistral, "gemma3_text", {"truncation_side": "left"}),
}


def write_folder(folder, tokenizer, config, **model_config):
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "config.json").write_text(json.dumps(model_config))
    (folder / "tokenizer_config.json").write_text(json.dumps(config))


@pytest.mark.parametrize("name", FOLDERS)
def test_folder_gives_the_auto_tokenizer(build_folder, tmp_path, name):
    from transformers import AutoTokenizer

    make, model_type, config = FOLDERS[name]
    write_folder(tmp_path, make(), config, model_type=model_type)
    reference = AutoTokenizer.from_pretrained(tmp_path)
    cut = [result["ids"] for result in tokenize(build_folder, tmp_path, TEXTS, limit=6)]
    assert cut == reference(TEXTS, truncation=True, max_length=6)["input_ids"]
    assert_same_tokens(build_folder, tmp_path, reference.backend_tokenizer, TEXTS)


@pytest.mark.parametrize(
    ("model_type", "config", "saved", "expected"),
    [
        ("mistral", named("LlamaTokenizer", add_eos_token=True), "<s> $A", "<s> $A </s>"),
        ("llama", {"tokenizer_class": "LlamaTokenizerFast", "add_bos_token": True}, "$A", "<s> $A"),
        ("llama", named("LlamaTokenizer", add_bos_token=False), "<s> $A </s>", "$A </s>"),
        ("gemma3_text", named("GemmaTokenizer", add_eos_token=True), "<s> $A", "<s> $A </s>"),
    ],
)
def test_added_ends_are_those_of_transformers_4(
    build_folder, tmp_path, model_type, config, saved, expected
):
    from transformers import AutoTokenizer

    steps = (TO_METASPACE, None) if model_type == "gemma3_text" else (None, UNSPLIT)
    texts = ["", "tea time", "a<s>b</s>"]
    write_folder(
        tmp_path, assemble("words", *steps, saved, **FALLBACK), config, model_type=model_type
    )
    reference = assemble("words", *steps, expected, **FALLBACK)
    assert_same_tokens(build_folder, tmp_path, reference, texts[:2], LIMITS)

    # transformers 5 saves neither flag, so what it saves keeps its tokens.
    newer = AutoTokenizer.from_pretrained(tmp_path)
    newer.save_pretrained(tmp_path)
    assert_same_tokens(build_folder, tmp_path, newer.backend_tokenizer, texts)


@pytest.mark.parametrize(
    ("model_type", "version", "size", "applies"),
    [
        ("mistral", "4.57.1", 100_001, True),
        ("mistral", "5.0.0", 100_001, False),
        ("mistral", "4.57.1", 100_000, False),
        ("xlm-roberta", "4.57.1", 100_001, False),
    ],
)
def test_fix_mistral_regex_is_refused_where_it_applies(
    build_folder, tmp_path, model_type, version, size, applies
):
    from transformers import AutoTokenizer

    tokenizer = Tokenizer(models.BPE({str(number): number for number in range(size)}, []))
    tokenizer.pre_tokenizer = pre.WhitespaceSplit()
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "fix_mistral_regex": True}
    write_folder(tmp_path, tokenizer, config, model_type=model_type, transformers_version=version)
    reference = AutoTokenizer.from_pretrained(tmp_path).backend_tokenizer
    assert isinstance(reference.pre_tokenizer, pre.Sequence) == applies
    command = [build_folder / "tests" / "text" / "stoker_tokenize", tmp_path, "9"]
    result = subprocess.run(command, input="", capture_output=True, text=True, check=False)
    assert result.returncode == applies
    assert ("fix_mistral_regex is not supported" in result.stderr) == applies


def test_smollm2(build_folder, hub_model):
    from transformers import AutoTokenizer

    # Only ids: it has no tokens for some bytes, and those throw off the reference's offsets.
    folder = hub_model("HuggingFaceTB/SmolLM2-135M-Instruct")
    ids = [result["ids"] for result in tokenize(build_folder, folder, TEXTS)]
    assert ids == AutoTokenizer.from_pretrained(folder)(TEXTS)["input_ids"]
