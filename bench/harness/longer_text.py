"""Makes many rows of a few, without letting a cache of words learn them by heart."""

import random
import re
import string
from collections import Counter

WORD = re.compile(r"\w+")


def lengthened(texts: list[str], rows: int) -> list[str]:
    """The distinct texts, then copies in which each word that occurs only once is made a new one.

    The share of words seen once is the rate at which more of the same text would bring new words
    (Good and Turing). Real text brings ever fewer as it goes on; this keeps the rate.
    """
    originals = list(dict.fromkeys(texts))
    counts = Counter(word for text in originals for word in WORD.findall(text.lower()))
    chance = random.Random(0)

    def renewed(found: re.Match[str]) -> str:
        if counts[found[0].lower()] > 1:
            return found[0]
        return found[0] + "".join(chance.choices(string.ascii_lowercase, k=2))

    copies = (originals[row % len(originals)] for row in range(len(originals), rows))
    return originals[:rows] + [WORD.sub(renewed, text) for text in copies]
