"""Plants a fault in each of six jobs, and checks the doctor's verdict and its first remedy."""

import hashlib
import json
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import stoker
from bench.harness.job_times import (
    Job,
    job_parser,
    median_seconds,
    model_and_texts,
    repeated,
    write_texts,
)
from bench.harness.report import table
from bench.harness.slow_store import slow_store
from bench.suites.images import PROCESSOR, make_images

STORE_LATENCY = 0.04


def small_model() -> Callable[..., Any]:
    return lambda values: {"mean": values.reshape(len(values), -1)[:, ::64].mean(axis=1)}


def slow_prepare(rows: Any) -> Any:
    """Computes for a fraction of a millisecond a row, without the GIL."""
    keys = [hashlib.pbkdf2_hmac("sha256", text.encode(), b"", 3000) for text in rows[0].to_pylist()]
    return np.array([list(key) for key in keys], np.float32)


def planted_jobs(model: str, texts: list[str], scratch: Path) -> Iterator[tuple[str, str, Job]]:
    """Each case's name, the stage that is at fault, and its job."""
    few = write_texts(scratch / "few.parquet", repeated(texts, 1200))
    many = write_texts(scratch / "many.parquet", repeated(texts, 40_000))

    lines = [json.dumps({"text": text}) + "\n" for text in repeated(texts, 600)]
    files = {f"{at:04}.jsonl": "".join(lines[at : at + 5]).encode() for at in range(0, 600, 5)}
    with slow_store(files, STORE_LATENCY) as folder:
        yield "slow storage", "read", {"model": model, "input": folder, "partitions": 60}

    (scratch / "preprocessor_config.json").write_text(json.dumps(PROCESSOR))
    paths = repeated(make_images(scratch, "JPEG", 1600, 1200), 200)
    images = write_texts(scratch / "images.parquet", paths)
    own = {"model": "bench.suites.doctor:small_model", "version": 1}
    decoding = {"input": images, "image_processor": scratch, "threads": 1}
    yield "heavy decoding, small model", "prepare", own | decoding

    yield "large model", "model", {"model": model, "input": few, "precision": "fp32"}

    fast = {"model": model, "trivial": True}
    yield "slow sink", "write", fast | {"input": many, "output": scratch / "out.csv"}

    starved = {"input": few, "prepare": "bench.suites.doctor:slow_prepare", "workers": 1}
    yield "one starved worker", "prepare", own | starved

    # Longer ones would be read whole and tokenized in part, so that neither stage stood out.
    articles = [" ".join(texts[at % len(texts) :][:7]) for at in range(30_000)]
    long = write_texts(scratch / "long.parquet", articles)
    yield "fast device", "prepare", fast | {"input": long, "threads": 1}


def main() -> None:
    parser = job_parser("bench.suites.doctor", __doc__)
    parser.add_argument("--budget", type=float, default=20)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cases", nargs="*", default=[""], help="words of their names")
    options = parser.parse_args()

    rows = [["planted", "verdict", "first remedy", "predicted", "gained"]]
    misses = []
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        for name, stage, planted in planted_jobs(*model_and_texts(options, scratch), scratch):
            if not any(word in name for word in options.cases):
                continue
            job = {"output": f"{scratch}/{name}/", "device": "cpu", "reuse": False, **planted}
            found = stoker.doctor(**job, budget=options.budget)
            print(f"{name}\n{found}\n", flush=True)
            if found["stage"] != stage or not found["remedies"]:
                misses.append(name)
                continue
            remedy = found["remedies"][0]
            before, after = median_seconds([job, job | remedy["settings"]], options.rounds)
            if before / after - 1 < (remedy["gain"] - 1) / 2:
                misses.append(name)
            flags = remedy["flags"].replace(f"{scratch}/", "")
            figures = [remedy["gain"], before / after]
            verdict = f"{found['bottleneck']}, {stage}"
            rows.append([name, verdict, f"`{flags}`", *(f"{figure:.2f}" for figure in figures)])
    print("\n".join(table(rows)))
    if misses:
        raise SystemExit(f"a wrong verdict, no remedy or under half its gain: {', '.join(misses)}")


if __name__ == "__main__":
    main()
