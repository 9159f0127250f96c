"""Chooses the rows to time, and each rival's fastest build and batch size on them."""

import bisect
import itertools
from collections.abc import Callable
from typing import TypeVar

from bench.harness.workload import Variant

Build = TypeVar("Build")

BATCH_TOKENS = [128, 256, 512, 1024, 2048]
FIRST_TRY = BATCH_TOKENS.index(512)


def sample(lengths: list[int], tokens: int) -> list[int]:
    """Rows of about `tokens` in all, in input order.

    They are evenly spaced in order of length, so that a small sample has the table's long tail.
    """
    order = sorted(range(len(lengths)), key=lengths.__getitem__)
    count = max(1, min(len(order), round(len(order) * tokens / sum(lengths))))
    return sorted(order[(2 * step + 1) * len(order) // (2 * count)] for step in range(count))


def trial_rows(lengths: list[int], threads: int, tokens: int = BATCH_TOKENS[-1]) -> list[int]:
    """The middle rows in order of length, enough for a batch of `tokens` on every core.

    Being neighbours, they are padded as they will be when timed.
    """
    order = sorted(range(len(lengths)), key=lengths.__getitem__)
    ends = list(itertools.accumulate(lengths[row] for row in order))
    reach = threads * tokens / 2
    first, last = (bisect.bisect(ends, ends[-1] / 2 + offset) for offset in (-reach, reach))
    return order[first : last + 1]


def fastest(
    variant: Callable[[Build, int], Variant], builds: list[Build], trial: list[str], threads: int
) -> Variant:
    """The best build at a middling batch size, which is then doubled or halved while it gains."""

    def seconds(build: Build, size: int) -> float:
        return variant(build, BATCH_TOKENS[size]).run(trial).seconds

    for build in builds:  # A first batch on each core pays for packing and compiling.
        variant(build, 1).run(trial[:threads])
    least, build = min(((seconds(each, FIRST_TRY), each) for each in builds), key=lambda t: t[0])
    size = FIRST_TRY
    for step in (1, -1):
        while 0 <= size + step < len(BATCH_TOKENS):
            if (tried := seconds(build, size + step)) >= least:
                break
            least, size = tried, size + step
        if size != FIRST_TRY:
            break
    return variant(build, BATCH_TOKENS[size])
