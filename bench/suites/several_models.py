"""Times several models in one pass beside the same models as separate jobs.

Each round runs every job once, in alternating order. The one pass must give each model's columns
exactly, and should take no longer than the sum of the time that the models take alone.
"""

import argparse
import statistics
import tempfile
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

import stoker
from bench.harness.job_times import model_folder, positive

MODELS = [
    "topic=sentence-transformers/all-MiniLM-L6-v2",
    "mood=distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "names=dslim/bert-base-NER",
]


Stats = dict[str, Any]


def wall_seconds(stats: Stats) -> float:
    return float(stats["run_seconds"])


def model_seconds(stats: Stats) -> float:
    return float(stats["stages"]["model"]["limiting_seconds"])


def prepare_seconds(stats: Stats) -> float:
    return float(stats["stages"]["prepare"]["busy_seconds"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--input", default="examples/posts.jsonl", help="any table")
    parser.add_argument("--column", default="text")
    parser.add_argument("--models", nargs="+", default=MODELS, metavar="NAME=MODEL")
    parser.add_argument("--torch", nargs="+", default=[], metavar="NAME", help="run by PyTorch")
    parser.add_argument("--trivial", action="store_true", help="time all but the models")
    parser.add_argument("--limit", type=positive)
    parser.add_argument("--rounds", type=positive, default=5)
    asked = parser.parse_args()

    models = {
        name: {"model": model_folder(model), "engine": "torch" if name in asked.torch else None}
        for name, model in (text.split("=", 1) for text in asked.models)
    }
    jobs = {name: {name: model} for name, model in models.items()} | {"": models}
    options: dict[str, Any] = {
        "column": asked.column,
        "limit": asked.limit,
        "trivial": asked.trivial,
    }
    options |= {"reuse": False, "overwrite": True, "quiet": True}
    runs: dict[str, list[Stats]] = {name: [] for name in jobs}
    with tempfile.TemporaryDirectory() as scratch:
        outputs = {name: Path(scratch, f"job_{name}.parquet") for name in jobs}
        for turn in range(asked.rounds):
            for name in list(jobs)[:: -1 if turn % 2 else 1]:
                runs[name].append(stoker.run(jobs[name], asked.input, outputs[name], **options))
        together = pq.read_table(outputs[""])
        for name in models.keys() - asked.torch:  # PyTorch's last bits depend on the batch.
            alone = pq.read_table(outputs[name]).drop_columns("inference_error")
            if not together.select(alone.column_names).equals(alone):
                raise SystemExit(f"{name} gives other results in one pass than alone")

    one_pass = runs.pop("")
    print(f"{one_pass[0]['rows']:,} rows on {one_pass[0]['processor']}, medians of {asked.rounds}")
    for title, of_pass, of_job in [
        ("wall time", wall_seconds, wall_seconds),
        ("wall time, over the models' time apart", wall_seconds, model_seconds),
        ("tokenizing", prepare_seconds, prepare_seconds),
    ]:
        ours = [of_pass(stats) for stats in one_pass]
        apart = [sum(map(of_job, stats)) for stats in zip(*runs.values(), strict=True)]
        ratios = [a / b for a, b in zip(ours, apart, strict=True)]
        print(
            f"{title}: {statistics.median(ours):.3f} s in one pass, "
            f"{statistics.median(apart):.3f} s apart; ratio {statistics.median(ratios):.3f} "
            f"({min(ratios):.3f} to {max(ratios):.3f})"
        )


if __name__ == "__main__":
    main()
