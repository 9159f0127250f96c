"""Texts that tokenizers get wrong, and the comparison of ours with the reference."""

import json
import os
import random
import subprocess

EXHAUSTIVE = os.environ.get("STOKER_EXHAUSTIVE") == "1"
NO_LIMIT = 1_000_000

FRAGMENTS = [
    *["the", "Tide", "tables", "UNAFFABLE", "it's", "we'll", "'re", "'S", "l", "2024", "3.14"],
    *["zorp", "Zorps", "big cat", "crème", "Cre\u0300me", "東京", "ひらがな", "한글", "𠮷", "ΟΔΟΣ"],
    *["<mask>", "[MASK]", "<s>", "</s>", "<unk>", "[UNK]", "[mask]", "<mas", "##", "``", "_"],
    *["!!!!!!!", "......", "aaaaaaaaaaa", "x" * 99, "http://example.com/a_b?c=1", "İ", "ß"],
    *["\t", "\n", "\r\n", "  ", "    ", "\xa0", "\x85", "\u3000", "\u2028", "▁", "▁▁"],
    *["\x00", "\x01", "\x1e", "\x7f", "\xad", "\u200b", "\u200c", "\u200d", "\ufeff", "\ufffd"],
    *["\u0301", "\u0323", "\u0344", "\u0345", "\u0f73", "\u302e", "\U0001d165", "\ufe0f", "\u0600"],
    *[
        "™",
        "ª",
        "ﬁ",
        "½",
        "…",
        "´",
        "ｶﾞ",
        "Ａ",
        "\ufdfa",
        "\u1112\u1161",
        "\u11ab",
        "क्\u0958",
        "🙂",
        "🇳🇴",
    ],
]
BLOCKS = [(0, 0x80), (0x80, 0x700), (0x700, 0x3400), (0xA000, 0xD800), (0xF900, 0x20000)]
BLOCKS += [(0x20000, 0x110000)]


def random_texts(count, seed, parts=24):
    """Seeded mixtures of awkward fragments, spaces, and characters from all over Unicode."""
    rng = random.Random(seed)

    def part():
        kind = rng.random()
        if kind < 0.25:
            return " "
        return rng.choice(FRAGMENTS) if kind < 0.8 else chr(rng.randrange(*rng.choice(BLOCKS)))

    return ["".join(part() for _ in range(rng.randrange(parts))) for _ in range(count)]


def sweep(code_points, context):
    """`context` around each character, or around a sample of them, some dozens to a text."""
    chosen = code_points if EXHAUSTIVE else code_points[:: len(code_points) // 2000 | 1]
    parts = [context.replace("@", chr(c)) for c in chosen if not 0xD800 <= c < 0xE000]
    return [" ".join(parts[at : at + 50]) for at in range(0, len(parts), 50)]


def tokenize(build_folder, folder, texts, limit=NO_LIMIT, flags=()):
    result = subprocess.run(
        [build_folder / "tests" / "text" / "stoker_tokenize", folder, str(limit), *flags],
        input="".join(json.dumps(text) + "\n" for text in texts),
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def refusal(build_folder, folder):
    """The error with which the tokenizer in `folder` fails to load."""
    command = [build_folder / "tests" / "text" / "stoker_tokenize", folder, "9"]
    result = subprocess.run(command, input="", capture_output=True, text=True, check=False)
    assert result.returncode == 1
    return result.stderr


def expected_result(encoding, limit, trailing):
    ids, spans = encoding.ids, [list(span) for span in encoding.offsets]
    cut = len(ids) > limit
    if cut:
        excess = slice(limit - trailing, len(ids) - trailing)
        del ids[excess], spans[excess]
    return {"cut": cut, "ids": ids, "spans": spans}


def assert_same_tokens(build_folder, folder, reference, texts, limits=(NO_LIMIT,), flags=()):
    """Ids and offsets from `folder` equal those of `reference`, a tokenizers.Tokenizer."""
    reference.no_padding()
    reference.no_truncation()
    encodings = reference.encode_batch(texts)
    trailing = reference.encode("a").sequence_ids[::-1].index(0)
    for limit in limits:
        results = tokenize(build_folder, folder, texts, limit, flags)
        for text, result, encoding in zip(texts, results, encodings, strict=True):
            assert result == expected_result(encoding, limit, trailing), (ascii(text), limit)
