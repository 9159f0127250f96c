"""Compares the time that doctor or tune projects for each kind of job with the time it takes."""

import argparse
import gzip
import json
import random
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

import stoker
from bench.harness.job_times import (
    Job,
    job_parser,
    model_and_texts,
    positive,
    repeated,
    write_texts,
)
from bench.harness.report import table
from bench.suites.images import PROCESSOR, make_images

TOLERANCE = 0.2


def distinct(texts: list[str], rows: int) -> list[str]:
    return [f"{text} {row}" for row, text in enumerate(repeated(texts, rows))]


def write_lines(path: Path, texts: list[str | None] | list[str]) -> Path:
    lines = "".join(json.dumps({"text": text}) + "\n" for text in texts).encode()
    path.write_bytes(gzip.compress(lines, 1) if path.suffix == ".gz" else lines)
    return path


def text_jobs(texts: list[str], scratch: Path) -> Iterator[tuple[str, Job]]:
    """Jobs that the model limits, each of a few seconds on two cores."""
    choose = random.Random(0)
    posts = distinct(texts, 16_000)
    articles = [" ".join(posts[at:][: choose.randint(4, 14)]) for at in range(0, 6000, 10)]
    by_length = sorted(posts[:2500] + articles[:250], key=len)

    yield "short posts, JSON Lines", {"input": write_lines(scratch / "a.jsonl", posts[:5000])}
    pyarrow.csv.write_csv(pa.table({"text": articles}), scratch / "articles.csv")
    yield "long articles, CSV", {"input": scratch / "articles.csv"}
    yield "sorted by length, gzip", {"input": write_lines(scratch / "a.jsonl.gz", by_length)}
    pq.write_table(pa.table({"text": by_length[::-1]}), scratch / "group.parquet")
    yield "sorted by length, one row group", {"input": scratch / "group.parquet"}
    kinds = [write_lines(scratch / "b.jsonl", posts[:2500])]
    kinds.append(write_lines(scratch / "c.jsonl", articles[:250]))
    yield "files of two kinds", {"input": kinds}
    repeats = choose.choices(posts[:4000], k=100_000)
    yield "96% repeats", {"input": write_texts(scratch / "repeats.parquet", repeats)}
    sparse = [post if choose.random() < 0.3 else None for post in posts]
    yield "70% nulls", {"input": write_lines(scratch / "nulls.jsonl", sparse)}
    yield "tiny input", {"input": write_lines(scratch / "tiny.jsonl", posts[:200])}
    whole = write_lines(scratch / "whole.jsonl", posts[:11_000] + articles[:300])
    yield "shard 3 of 4", {"input": whole, "shard": "3/4"}
    yield "partly done", {"input": kinds, "part_rows": 500, "partitions": 4}


def other_jobs(texts: list[str], scratch: Path) -> Iterator[tuple[str, Job]]:
    many = distinct(texts, 1_000_000)
    yield "--trivial", {"input": write_texts(scratch / "many.parquet", many), "trivial": True}
    some = write_texts(scratch / "some.parquet", many[:60_000])
    yield "slow sink", {"input": some, "trivial": True, "output": scratch / "out.csv"}

    own = {"model": "bench.suites.doctor:small_model", "version": 1}
    few = write_texts(scratch / "few.parquet", many[:10_000])
    yield (
        "own function, slow preparation",
        own | {"input": few, "prepare": "bench.suites.doctor:slow_prepare"},
    )

    (scratch / "preprocessor_config.json").write_text(json.dumps(PROCESSOR))
    paths = repeated(make_images(scratch, "JPEG", 1600, 1200), 800)
    images = write_texts(scratch / "images.parquet", paths)
    yield "images, own function", own | {"input": images, "image_processor": scratch}


def project_and_run(name: str, job: Job, options: argparse.Namespace) -> tuple[float, float]:
    """The projected time over the real one, and the share of CPU time denied to the trials."""
    if name == "partly done":
        stoker.run(**job, shard="0/2")
    found = getattr(stoker, options.command)(**job, budget=options.budget)
    real = stoker.run(**job | found.get("settings", {}))["run_seconds"]
    if options.verbose:
        print(f"{name} took {real:.2f} s.\n{found}\n", flush=True)
    return found["projected_seconds"] / real, found["cpu"]["denied_share"]


def main() -> None:
    parser = job_parser("bench.suites.projections", __doc__)
    parser.add_argument("--command", choices=["doctor", "tune"], default="doctor")
    parser.add_argument("--budget", type=float, default=8)
    parser.add_argument("--rounds", type=positive, default=3)
    parser.add_argument("--cases", nargs="*", default=[""], help="words of their names")
    parser.add_argument("--verbose", action="store_true", help="print the findings too")
    options = parser.parse_args()

    results = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        model, texts = model_and_texts(options, scratch)
        common: Job = {"model": model, "output": f"{scratch}/parts/", "device": "cpu"}
        cases = [*text_jobs(texts, scratch), *other_jobs(texts, scratch)]
        for name, case in cases * options.rounds:
            if any(word in name for word in options.cases):
                shutil.rmtree(scratch / "parts", ignore_errors=True)
                (scratch / "out.csv").unlink(missing_ok=True)
                results[name].append(
                    project_and_run(name, common | case | {"quiet": True}, options)
                )

    rows = [["job", "projected / real", "least", "most", "most CPU denied"]]
    misses = []
    for name, rounds in results.items():
        ratios, denied = zip(*rounds, strict=True)
        figures = (f"{pick(ratios):.2f}" for pick in (median, min, max))
        rows.append([name, *figures, f"{max(denied):.0%}"])
        if abs(median(ratios) - 1) > TOLERANCE:
            misses.append(name)
    print("\n".join(table(rows)))
    if misses:
        raise SystemExit(f"more than {TOLERANCE:.0%} off: {', '.join(misses)}")


if __name__ == "__main__":
    main()
