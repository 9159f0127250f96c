"""The bundle's rows, and input tables of any length that are made of them."""

import functools
import itertools
import json
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from bench.gpu.context import BUNDLE, Context
from bench.gpu.sizes import LONG_ROWS, POSTS, Sizes

MOST_FILES = 64
LEAST_FILE_TOKENS = 2000


class Row(NamedTuple):
    text: str
    ids: list[int]  # By the reference tokenizer.


@dataclass(frozen=True)
class Table:
    """A folder of JSON Lines files, each of which holds `rows`."""

    folder: Path
    rows: list[Row]
    files: int

    def total(self, power: int) -> int:
        """The sum of a power of the rows' lengths: 0 counts the rows, and 1 the tokens."""
        return self.files * sum(int(len(row.ids) ** power) for row in self.rows)

    def unshared_tokens(self) -> int:
        """Those that a row does not have in common with the start of the one before it."""
        shared = 0
        for before, row in itertools.pairwise([self.rows[-1], *self.rows]):
            pairs = zip(before.ids, row.ids[:-1], strict=False)
            shared += sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs))
        return self.total(1) - self.files * shared


@functools.cache
def distinct_rows(kind: str) -> list[Row]:
    return [Row(*row) for row in json.loads((BUNDLE / "data/rows.json").read_text())[kind]]


def repeated_rows(kind: str, tokens: float) -> list[Row]:
    """The fewest rows that have that many tokens."""
    rows, source = [], itertools.cycle(distinct_rows(kind))
    while tokens > 0:
        rows.append(next(source))
        tokens -= len(rows[-1].ids)
    return rows


def row_of(length: int) -> Row:
    """Made of the long rows' words, each of which is one token."""
    rows, count = repeated_rows(LONG_ROWS, 2 * length), length - 2
    words = [word for row in rows for word in row.text.split()]
    ids = [token for row in rows for token in row.ids[1:-1]]
    return Row(" ".join(words[:count]), [rows[0].ids[0], *ids[:count], rows[0].ids[-1]])


def checked_rows(sizes: Sizes) -> list[Row]:
    posts = distinct_rows(POSTS)[: sizes.checked_posts]
    return posts * sizes.checked_copies + distinct_rows(LONG_ROWS)[: sizes.checked_long_rows]


def of_tokens(context: Context, kind: str, tokens: float) -> Table:
    files = max(1, min(MOST_FILES, int(tokens // LEAST_FILE_TOKENS)))
    return write(context, kind, repeated_rows(kind, tokens / files), files)


def write(context: Context, name: str, rows: list[Row], files: int = 1) -> Table:
    """The files are hard links to one, so that a long table writes little."""
    folder = context.scratch / f"{name}-{len(rows)}x{files}"
    if not folder.exists():
        # Under another name at first, since a step may be killed at any moment.
        draft = context.scratch / f"draft-{context.deadline}"
        draft.mkdir()
        with (draft / "0.jsonl").open("w", encoding="utf-8") as file:
            file.writelines(_line(row.text) for row in rows)
        for index in range(1, files):
            (draft / f"{index}.jsonl").hardlink_to(draft / "0.jsonl")
        draft.rename(folder)
    return Table(folder, rows, files)


@functools.cache
def _line(text: str) -> str:
    return json.dumps({"text": text}, ensure_ascii=False) + "\n"
