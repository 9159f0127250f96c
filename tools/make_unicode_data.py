"""Writes down what Hugging Face `tokenizers` believes of each character.

That library draws on five tables, whose Unicode versions run from 8 to 17, so no one Unicode
library agrees with it. This script asks it about each character instead. Grapheme classes cannot be
asked for. They come from the `regex` package, which must have the same Unicode version as the
library's unicode-segmentation crate: regex 2025.11.3 goes with tokenizers 0.23.

    python tools/make_unicode_data.py > src/stoker/text/unicode_data.inc
"""

import sys
import textwrap
from collections.abc import Callable, Iterable

import regex
import tokenizers
from tokenizers import normalizers, pre_tokenizers

CLEAN = normalizers.BertNormalizer(True, False, False, False).normalize_str
PAD_IDEOGRAPHS = normalizers.BertNormalizer(False, True, False, False).normalize_str
DROP_NONSPACING = normalizers.BertNormalizer(False, False, True, False).normalize_str
DROP_MARKS = normalizers.StripAccents().normalize_str
LOWERCASE = normalizers.Lowercase().normalize_str
NFD = normalizers.NFD().normalize_str
NFKD = normalizers.NFKD().normalize_str
SPLIT_SPACES = pre_tokenizers.WhitespaceSplit().pre_tokenize_str
SPLIT_BERT = pre_tokenizers.BertPreTokenizer().pre_tokenize_str
SPLIT_DIGITS = pre_tokenizers.Digits().pre_tokenize_str
SPLIT_WORDS = pre_tokenizers.Whitespace().pre_tokenize_str
SPLIT_BYTE_LEVEL = pre_tokenizers.ByteLevel(add_prefix_space=False).pre_tokenize_str

# Between a mark of the highest combining class and one of the lowest, only a starter stops a swap.
HIGHEST_MARK, LOWEST_MARK = "\u0345", "\u0334"

# In the order of the bits of `Property` in unicode.h.
PROPERTIES: list[Callable[[str], bool]] = [
    lambda c: not SPLIT_SPACES(c),
    lambda c: len(SPLIT_BYTE_LEVEL("a" + c)) == 1,
    lambda c: len(SPLIT_BYTE_LEVEL("1" + c)) == 1,
    lambda c: len(SPLIT_BERT(f"a{c}a")) == 3,
    lambda c: len(SPLIT_WORDS(f"a{c}a")) == 1,
    lambda c: not CLEAN(c),
    lambda c: len(PAD_IDEOGRAPHS(c)) == 3,
    lambda c: not DROP_MARKS(c),
    lambda c: not DROP_NONSPACING(c),
    lambda c: NFKD(c) != c,
    lambda c: NFD(c) == c and NFD(HIGHEST_MARK + c + LOWEST_MARK)[0] != HIGHEST_MARK,
    lambda c: len(SPLIT_DIGITS("1" + c)) == 1,
]

# In the order of `GraphemeClass` in unicode.h, after kOther. The first that matches counts.
GRAPHEME_CLASSES = regex.compile(
    r"([\p{GCB=Control}\r\n])|(\u200d)|(\u200c)|(\p{InCB=Linker})|(\p{GCB=Extend})"
    r"|(\p{GCB=SpacingMark})|(\p{GCB=Prepend})|(\p{GCB=L})|(\p{GCB=V})|(\p{GCB=T})"
    r"|([\uac00-\ud7a3])|(\p{Extended_Pictographic})|(\p{InCB=Consonant})|(\p{GCB=RI})"
)
GRAPHEME_SHIFT = 12
# The rest is surrogates, and unassigned code points outside the blocks of ideographs.
WORTH_ASKING = regex.compile(r"[^\p{Cn}\p{Cs}]|[\uf900-\ufaff\U00020000-\U0002ffff]")

# In the order of `kCategories` in regex_syntax.cpp.
CATEGORIES = (
    "Lu Ll Lt Lm Lo Mn Mc Me Nd Nl No Pc Pd Ps Pe Pi Pf Po Sm Sc Sk So Zs Zl Zp Cc Cf Co Cn"
)
# Each adds to `RegexClassRun::number` for the characters that it matches.
REGEX_CLASSES = {rf"\p{{{name}}}": index for index, name in enumerate(CATEGORIES.split())}
REGEX_CLASSES |= {r"\s": 32, r"\w": 64}


def properties(c: str) -> int:
    match = GRAPHEME_CLASSES.match(c)
    bits: int = match.lastindex << GRAPHEME_SHIFT if match else 0
    if WORTH_ASKING.match(c):
        bits |= sum(has(c) << bit for bit, has in enumerate(PROPERTIES))
    return bits


def property_runs() -> list[tuple[int, int]]:
    """(first code point, bits) wherever the bits change."""
    runs: list[tuple[int, int]] = []
    for code in range(sys.maxunicode + 1):
        bits = properties(chr(code))
        if not runs or runs[-1][1] != bits:
            runs.append((code, bits))
    return runs


def lowercase_runs() -> list[list[int]]:
    """[first, last, stride, distance to the lower case] of evenly spaced capitals."""
    runs: list[list[int]] = []
    for code in range(sys.maxunicode + 1):
        distance = ord(LOWERCASE(chr(code))[0]) - code if WORTH_ASKING.match(chr(code)) else 0
        if distance == 0:
            continue
        if runs:
            first, last, stride, shared = runs[-1]
            if shared == distance and code - last in ((1, 2) if first == last else (stride,)):
                runs[-1] = [first, code, code - last, distance]
                continue
        runs.append([code, code, 1, distance])
    return runs


def regex_class_runs() -> list[tuple[int, int]]:
    """(first code point, class) wherever the class changes. Surrogates are left out."""
    text = "".join(map(chr, [*range(0xD800), *range(0xE000, sys.maxunicode + 1)]))
    classes = [0] * len(text)
    for escape, number in REGEX_CLASSES.items():
        split = pre_tokenizers.Split(tokenizers.Regex(f"[{escape}]+"), "removed", invert=True)
        for _, (begin, end) in split.pre_tokenize_str(text):
            classes[begin:end] = [known + number for known in classes[begin:end]]
    return [(ord(text[i]), c) for i, c in enumerate(classes) if i == 0 or classes[i - 1] != c]


def print_array(declaration: str, items: Iterable[str]) -> None:
    print(f"\nconstexpr {declaration}[] = {{\n{textwrap.fill(' '.join(items), 100)}\n}};")


def main() -> None:
    print(f"// Generated by tools/make_unicode_data.py from tokenizers {tokenizers.__version__}.")
    print_array("PropertyRun kPropertyRuns", (f"{{{c},{bits}}}," for c, bits in property_runs()))
    print_array(
        "LowercaseRun kLowercaseRuns",
        ("{" + ",".join(map(str, run)) + "}," for run in lowercase_runs()),
    )
    print_array(
        "RegexClassRun kRegexClassRuns", (f"{{{c},{number}}}," for c, number in regex_class_runs())
    )


if __name__ == "__main__":
    main()
