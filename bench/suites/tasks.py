"""Times each text task beside the transformers pipeline or CrossEncoder at its best batch size."""

import argparse
import random
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sentence_transformers import CrossEncoder
from transformers import pipeline

import stoker
from bench.harness import comparison, machine, report
from bench.harness.stoker_program import StokerProgram, results_of
from bench.harness.workload import PrecisionClass, Results, Timed, Variant

MODELS = {
    "classify": "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "ner": "dslim/bert-base-NER",
    "zero-shot": "cross-encoder/nli-deberta-v3-xsmall",
    "rerank": "cross-encoder/ms-marco-MiniLM-L6-v2",
}
LABELS = ["politics", "sport", "business", "technology"]
BATCH_SIZES = [1, 4, 8, 16, 32, 64]
TRIAL_ROWS = 32


@dataclass(frozen=True)
class Contender:
    run: Callable[..., Any]
    read: Callable[[Any], Results]  # Not timed.

    def variant(self, settings: str, precision: PrecisionClass, **keywords: Any) -> Variant:
        def run(texts: list[str]) -> Timed:
            start = time.perf_counter()
            outputs = self.run(texts, **keywords)
            seconds = time.perf_counter() - start
            return Timed(self.read(outputs), seconds)

        return Variant(settings, precision, run)


def with_queries(passages: list[str]) -> list[tuple[str, str]]:
    """Each two passages share a query: the start of the first of them."""
    return [(" ".join(passages[i - i % 2].split()[:8]), text) for i, text in enumerate(passages)]


def ranked(scores: Any) -> Results:
    """A row's label is whether it outranks the row before."""
    return Results(scores, [str(wins) for wins in scores > np.roll(scores, 1)])


def labelled(rows: list[tuple[str, float]]) -> Results:
    return Results(np.array([score for _, score in rows]), [label for label, _ in rows])


def tagged(rows: Any, label: str, score: str) -> Results:
    """A row's label is all of its entities with their places, and its value their best score."""
    return labelled(
        [
            (
                str([(e[label], e["start"], e["end"]) for e in row]),
                max((e[score] for e in row), default=0),
            )
            for row in rows
        ]
    )


def rival(task: str) -> Contender:
    load = partial(pipeline, model=MODELS[task], device="cpu", dtype=torch.float32)
    if task == "classify":
        return Contender(
            load("text-classification", truncation=True),
            lambda rows: labelled([(row["label"], row["score"]) for row in rows]),
        )
    if task == "ner":
        return Contender(
            load("token-classification", aggregation_strategy="first"),
            partial(tagged, label="entity_group", score="score"),
        )
    if task == "zero-shot":
        return Contender(
            load("zero-shot-classification", candidate_labels=LABELS),
            lambda rows: labelled([(row["labels"][0], row["scores"][0]) for row in rows]),
        )
    model = CrossEncoder(MODELS[task], device="cpu")
    return Contender(lambda texts, **given: model.predict(with_queries(texts), **given), ranked)


def ours(task: str, model: stoker.Model) -> Contender:
    predict = partial(model.predict, quiet=True)
    if task == "ner":
        # The pipeline cuts a long text, so both must, if they are to agree.
        return Contender(
            partial(predict, long="truncate"),
            lambda table: tagged(table["entities"].to_pylist(), "label", "confidence"),
        )
    if task == "rerank":
        return Contender(
            lambda texts: predict(with_queries(texts)),
            lambda table: ranked(table["relevance"].to_numpy()),
        )
    return Contender(partial(predict, labels=LABELS if task == "zero-shot" else None), results_of)


def table_row(task: str, texts: list[str], rounds: int) -> list[str]:
    with stoker.load(MODELS[task], task=task, device="cpu", reuse=False) as model:
        torch.set_num_threads(model.settings["threads"])
        peer = rival(task)
        sizes = [peer.variant(str(size), "fp32", batch_size=size) for size in BATCH_SIZES]
        own = ours(task, model).variant(model.settings["precision"], "16-bit")
        candidates = {comparison.REFERENCE: sizes[2:], "rival": sizes, "stoker": [own]}
        best = comparison.choose_checked(candidates, texts[:TRIAL_ROWS])["rival"]
        timings = comparison.time_in_rounds(
            {comparison.REFERENCE: best, "stoker": own}, texts, rounds
        )
    comparison.require_accuracy(timings)
    theirs, mine = timings[comparison.REFERENCE], timings["stoker"]
    ratio = theirs["median_seconds"] / mine["median_seconds"]
    ratios = [a / b for a, b in zip(theirs["seconds"], mine["seconds"], strict=True)]
    return [
        task,
        f"{len(texts) / theirs['median_seconds']:,.1f} (batches of {best.settings})",
        f"{len(texts) / mine['median_seconds']:,.1f} ({own.settings})",
        f"{ratio:.1f} ({min(ratios):.1f} to {max(ratios):.1f})",
        report.closeness(mine["accuracy"]),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.suites.tasks", description=__doc__)
    parser.add_argument("--input", default="examples/posts.jsonl", help="any table")
    parser.add_argument("--column", default="text")
    parser.add_argument("--tasks", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--rows", type=int, default=200, help="a seeded sample of this many")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        program = StokerProgram(MODELS["classify"], Path(scratch))
        texts, _ = program.read(options.input, options.column)
    texts = [text for text in texts if text]  # The zero-shot pipeline refuses an empty one.
    texts = random.Random(0).sample(texts, min(options.rows, len(texts)))
    rows = [table_row(task, texts, options.rounds) for task in options.tasks]
    print(f"{len(texts):,} rows of {options.input}; medians of {options.rounds} rounds")
    print(machine.describe("torch", "transformers", "sentence-transformers"))
    print(
        *report.table([["task", "rival rows/s", "stoker rows/s", "ratio", "result"], *rows]),
        sep="\n",
    )


if __name__ == "__main__":
    main()
