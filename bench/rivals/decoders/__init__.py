"""Each module here is one rival engine for decoders. It defines `builds(job) -> list[Build]`."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

from bench.harness.decoder_jobs import Tokens, common_start
from bench.harness.workload import Array

NumberFormat = Literal["fp32", "fp16", "bf16"]  # The narrowest that a build computes in.
Group = list[Tokens]
"""Prompts, less the job's prefix, whose common start is to be computed once."""


class Unavailable(Exception):
    """Why a rival is skipped."""


class Run(Protocol):
    def __call__(self, prefix: Tokens, groups: list[Group], threads: int) -> Array:
        """Each prompt's output as Job defines it, [prompts, width]. The prefix may be cached from
        call to call. With one thread, it is called from one thread for each core at once."""


@dataclass(frozen=True)
class Build:
    number_format: NumberFormat
    description: str
    run: Run
    pads: bool  # Then a batch's groups must be of about one length.
    reuses_text: bool = False  # A group is a row's prompts, and not one prompt.
    all_cores: bool = False


class Token(NamedTuple):
    id: int
    position: int  # After the prefix.
    first: int  # The prompts from `first` to `last` have this token.
    last: int
    ends_prompt: bool


def flattened(groups: list[Group]) -> list[Token]:
    """The tokens to compute: each group's common start, and then the rest of each prompt."""
    tokens, index = [], 0
    for group in groups:
        shared, last = common_start(group), index + len(group) - 1
        tokens += [Token(token, at, index, last, False) for at, token in enumerate(shared)]
        for prompt in group:
            places = range(len(shared), len(prompt))
            tokens += [Token(prompt[at], at, index, index, at == places[-1]) for at in places]
            index += 1
    return tokens
