"""Holds the tuner, from bad settings, and the untuned defaults against an exhaustive grid."""

import itertools
import os
import random
import tempfile
from pathlib import Path

import stoker
from bench.harness.job_times import (
    Job,
    job_parser,
    median_seconds,
    model_and_texts,
    run_seconds,
    write_texts,
)
from bench.harness.report import table

BAD: Job = {"lanes": 1, "batch_tokens": 32, "workers": 1, "prefetch": 1, "max_records_per_batch": 2}
FINALISTS = 3
TUNED_SHARE, DEFAULT_SHARE = 0.95, 0.90


def grid() -> list[dict[str, int]]:
    cores = len(os.sched_getaffinity(0))
    values = {
        "lanes": {max(cores // 2, 1), cores},
        "batch_tokens": {192, 384, 1024},
        "workers": {1, cores},
        "prefetch": {cores, 8 * cores},
        "max_records_per_batch": {64, 2048},
    }
    points = itertools.product(*map(sorted, values.values()))
    return [dict(zip(values, point, strict=True)) for point in points]


def main() -> None:
    parser = job_parser("bench.suites.tune", __doc__)
    parser.add_argument("--budget", type=float, default=60)
    parser.add_argument("--rows", type=int, default=2000, help="for each point of the grid")
    parser.add_argument("--rounds", type=int, default=7, help="of the final, on twice the rows")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        model, texts = model_and_texts(options, scratch)
        job: Job = {"model": model, "output": f"{scratch}/parts/", "device": "cpu", "reuse": False}
        tuning = stoker.tune(
            **job, **BAD, input=options.input, column=options.column, budget=options.budget
        )
        print(tuning, end="\n\n", flush=True)

        # The quickest of many single runs are partly the luckiest, so they are timed afresh.
        sample = random.Random(0).choices(texts, k=2 * options.rows)
        job["input"] = write_texts(scratch / "grid.parquet", sample[: options.rows])
        points = grid()
        random.Random(0).shuffle(points)
        finalists = sorted(points, key=lambda point: run_seconds(job | point))[:FINALISTS]
        job["input"] = write_texts(scratch / "final.parquet", sample)
        contenders = [BAD | tuning["settings"], {}, *finalists]
        tuned, default, *others = median_seconds([job | c for c in contenders], options.rounds)

    best = min(others)
    rows = [["", "settings", "rows/s", "of the grid's best"]]
    for name, settings, seconds in [
        (f"best of {len(points)}", finalists[others.index(best)], best),
        ("tuned", contenders[0], tuned),
        ("defaults", {}, default),
    ]:
        words = " ".join(f"{key}={value}" for key, value in settings.items())
        rows.append([name, words, f"{len(sample) / seconds:,.0f}", f"{best / seconds:.1%}"])
    print("\n".join(table(rows)))
    if best / tuned < TUNED_SHARE or best / default < DEFAULT_SHARE:
        raise SystemExit("the tuner is more than 5% from the grid's best, or the defaults 10%")


if __name__ == "__main__":
    main()
