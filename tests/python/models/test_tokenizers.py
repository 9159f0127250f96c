"""Our tokenizers against Hugging Face `tokenizers`: real models, and small ones for each step.

STOKER_EXHAUSTIVE=1 takes every row and code point where a sample is the default.
"""

import csv
import functools
import json
import sys

import pytest
from tokenizer_support import EXHAUSTIVE, NO_LIMIT, assert_same_tokens, random_texts, sweep
from tokenizers import AddedToken, Regex, Tokenizer, models, processors, trainers
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

WORD_PIECE = "sentence-transformers/all-MiniLM-L6-v2"
BYTE_PAIRS = "FacebookAI/roberta-base"
UNIGRAM = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
MPNET = "sentence-transformers/all-mpnet-base-v2"
VOCAB_TXT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
ONE_OF_EACH_KIND = [WORD_PIECE, BYTE_PAIRS, UNIGRAM]
REAL_MODELS = [*ONE_OF_EACH_KIND, MPNET, VOCAB_TXT]

CASES = [
    *["", "   ", "\u200b", "Škoda Łódź crème", "S\u030ckoda Ło\u0301dz\u0301 cre\u0300me"],
    *["Order 東京-42 (ref_7) 𠮷 ひらがな 한글", "tea  <mask> time", "zorp zorps"],
    *["🙂 Zoë Marlow flew to Köln", "rain " * 700, "x" * 100, "x" * 101, "é" * 100, "東" * 3000],
    *["tea" + " " * 5000 + "<mask> time", "\u200b" * 5000 + "tea", "a" + "\u0301" * 5000 + " b"],
    *[mark * count for mark in "!.a-" for count in range(2, 40)],
]


@pytest.fixture(scope="module")
def real_tokenizer(hub_model):
    @functools.cache
    def load(name):
        if name != VOCAB_TXT:
            return Tokenizer.from_file(str(hub_model(name) / "tokenizer.json"))
        from transformers import AutoTokenizer

        return AutoTokenizer.from_pretrained(hub_model(name)).backend_tokenizer

    return load


@pytest.fixture
def check_real(build_folder, hub_model, real_tokenizer):
    def check(name, texts, limits=(NO_LIMIT,)):
        assert_same_tokens(build_folder, hub_model(name), real_tokenizer(name), texts, limits)

    return check


@pytest.fixture
def check_saved(build_folder, tmp_path):
    def check(tokenizer, texts, limits=(NO_LIMIT,)):
        file = str(tmp_path / "tokenizer.json")
        tokenizer.save(file)
        assert_same_tokens(build_folder, tmp_path, Tokenizer.from_file(file), texts, limits)

    return check


@pytest.mark.parametrize("name", REAL_MODELS)
def test_real_models_on_awkward_text(check_real, name):
    texts = CASES + random_texts(30_000 if EXHAUSTIVE else 1500, seed=1)
    check_real(name, texts, limits=[NO_LIMIT, 2, 7, 128])


@pytest.mark.parametrize("name", REAL_MODELS if EXHAUSTIVE else ONE_OF_EACH_KIND)
def test_real_models_on_real_text(check_real, shared_data, name):
    texts = []
    for table in ["posts.jsonl", "mixed.jsonl"]:
        with (shared_data / table).open(encoding="utf-8") as lines:
            texts += [json.loads(line)["text"] for line in lines]
    with (shared_data / "news.csv").open(encoding="utf-8", newline="") as lines:
        texts += [row["text"] for row in csv.DictReader(lines)]
    check_real(name, texts if EXHAUSTIVE else texts[::5], limits=[NO_LIMIT, 16])


# Outside these, there are only ideographs, private use and unassigned code points.
VARIED_CODE_POINTS = [*range(0x20000), *range(0x2F800, 0x2FA20), *range(0xE0000, 0xE1000)]


@pytest.mark.parametrize("name", ONE_OF_EACH_KIND)
def test_real_models_on_code_points(check_real, name):
    check_real(name, sweep(range(sys.maxunicode + 1), "a@a"))


def byte_speller(normalizer=None, merges=()):
    """A tokenizer whose ids spell out the normalized text, so that no difference stays hidden."""
    pieces = [*sorted(pre.ByteLevel.alphabet()), *("".join(pair) for pair in merges)]
    tokenizer = Tokenizer(models.BPE({piece: i for i, piece in enumerate(pieces)}, list(merges)))
    tokenizer.normalizer = normalizer
    tokenizer.pre_tokenizer = pre.ByteLevel(add_prefix_space=False)
    return tokenizer


NORMALIZERS = {
    "bert": norm.BertNormalizer(),
    "bert cased": norm.BertNormalizer(lowercase=False),
    "bert keeps accents": norm.BertNormalizer(False, False, strip_accents=False),
    "bert keeps case": norm.BertNormalizer(strip_accents=True, lowercase=False),
    "lowercase": norm.Lowercase(),
    "nfd": norm.NFD(),
    "nfc": norm.NFC(),
    "nfkc": norm.NFKC(),
    "strip accents": norm.Sequence([norm.NFKD(), norm.StripAccents()]),
    "strip": norm.Strip(),
    "strip right": norm.Strip(left=False),
    "replace": norm.Sequence([norm.Replace("``", '"'), norm.Replace("東", "")]),
    "replace spaces": norm.Replace(Regex(" {2,}"), " "),
}


@pytest.mark.parametrize("name", NORMALIZERS)
def test_normalizers(check_saved, name):
    texts = random_texts(10_000 if EXHAUSTIVE else 300, seed=2)
    check_saved(byte_speller(NORMALIZERS[name]), texts, limits=[NO_LIMIT, 5])


@pytest.mark.parametrize("name", ["bert", "lowercase", "nfkc", "strip accents"])
def test_normalizers_on_code_points(check_saved, name):
    check_saved(byte_speller(NORMALIZERS[name]), sweep(VARIED_CODE_POINTS, "e@\u0334"))


def test_character_map_on_code_points(check_saved, real_tokenizer):
    # Each part is mapped as a whole, and loses its accent, only if a grapheme starts with it.
    context = "ª@ @ª\u0301 @\u200d™\u0301 क@\u0958\u0301"
    tokenizer = byte_speller(real_tokenizer(UNIGRAM).normalizer)
    check_saved(tokenizer, sweep(VARIED_CODE_POINTS, context))


def test_byte_level_word_boundaries_on_code_points(check_saved):
    merges = [(left, byte) for left in "a1!" for byte in sorted(pre.ByteLevel.alphabet())]
    check_saved(byte_speller(merges=merges), sweep(VARIED_CODE_POINTS, "a@ 1@ !@"))


@pytest.mark.parametrize("splitter", [pre.BertPreTokenizer(), pre.Whitespace()], ids=repr)
def test_word_boundaries_on_code_points(check_saved, splitter):
    tokenizer = Tokenizer(models.WordPiece({"[UNK]": 0}))
    tokenizer.pre_tokenizer = splitter
    check_saved(tokenizer, sweep(VARIED_CODE_POINTS, "a@a"))


SPECIAL = ["<s>", "</s>", "<unk>"]
TEMPLATE = processors.TemplateProcessing(
    single="<s> <s> $A </s>", special_tokens=[("<s>", 0), ("</s>", 1)]
)


def train(kind, normalizer, pre_tokenizer, post_processor):
    options = {"vocab_size": 700, "special_tokens": SPECIAL, "show_progress": False}
    if kind == "WordPiece":
        model = models.WordPiece(unk_token="<unk>", max_input_chars_per_word=20)
        trainer = trainers.WordPieceTrainer(continuing_subword_prefix="@@", **options)
    elif kind == "BPE":
        model = models.BPE()
        trainer = trainers.BpeTrainer(initial_alphabet=pre.ByteLevel.alphabet(), **options)
    else:
        model, trainer = models.Unigram(), trainers.UnigramTrainer(unk_token="<unk>", **options)
    tokenizer = Tokenizer(model)
    tokenizer.normalizer = normalizer
    tokenizer.pre_tokenizer = pre_tokenizer
    tokenizer.post_processor = post_processor
    tokenizer.train_from_iterator(random_texts(100, seed=3), trainer)
    tokenizer.add_special_tokens([AddedToken("<mask>", lstrip=True), "[MASK]", "<mas"])
    tokenizer.add_tokens(
        [
            AddedToken("zorp", single_word=True),
            AddedToken("Tide", rstrip=True, normalized=False),
            AddedToken("tables", lstrip=True, rstrip=True),
            *["big cat", "Crème", "東京"],
        ]
    )
    return tokenizer


def roberta(**options):
    return processors.RobertaProcessing(("</s>", 1), ("<s>", 0), **options)


BERT_FRAME = processors.BertProcessing(("</s>", 1), ("<s>", 0))
SPACES_THEN_METASPACE = pre.Sequence([pre.WhitespaceSplit(), pre.Metaspace()])
TRAINED = {
    "bert": ("WordPiece", norm.BertNormalizer(), pre.BertPreTokenizer(), BERT_FRAME),
    "mpnet": ("WordPiece", norm.BertNormalizer(), pre.BertPreTokenizer(), roberta()),
    "symbol runs": ("WordPiece", norm.NFKC(), pre.Whitespace(), TEMPLATE),
    "no frame": ("WordPiece", None, pre.WhitespaceSplit(), None),
    "prefix space": ("BPE", None, pre.ByteLevel(), roberta()),
    "untrimmed": ("BPE", norm.Lowercase(), pre.ByteLevel(False), roberta(trim_offsets=False)),
    "byte-level frame": (
        "BPE",
        norm.Strip(),
        pre.ByteLevel(),
        processors.Sequence([processors.ByteLevel(), TEMPLATE]),
    ),
    "split bytes": ("BPE", None, pre.Sequence([pre.Whitespace(), pre.ByteLevel()]), None),
    "metaspace": ("Unigram", norm.NFKC(), pre.Metaspace(), TEMPLATE),
    "never prepend": ("Unigram", None, pre.Metaspace(prepend_scheme="never"), TEMPLATE),
    "split first": ("Unigram", norm.Lowercase(), SPACES_THEN_METASPACE, TEMPLATE),
    "one word": ("Unigram", None, None, None),
}


@pytest.mark.parametrize("name", TRAINED)
def test_trained_tokenizers(check_saved, name):
    texts = CASES[:9] + random_texts(10_000 if EXHAUSTIVE else 400, seed=4)
    check_saved(train(*TRAINED[name]), texts, limits=[NO_LIMIT, 6])


def test_character_map_in_a_sequence(check_saved, real_tokenizer):
    steps = [norm.Strip(), real_tokenizer(UNIGRAM).normalizer, norm.Replace(Regex(" {2,}"), " ")]
    tokenizer = train("Unigram", norm.Sequence(steps), pre.Metaspace(), TEMPLATE)
    check_saved(tokenizer, random_texts(1000, seed=5), limits=[NO_LIMIT, 6])
