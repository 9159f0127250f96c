"""Times the routes through stoker with no model, on Spark, on Ray and alone."""

import argparse
import logging
import os
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import SparkSession

import stoker
from bench.harness.machine import describe
from bench.harness.stoker_program import StokerProgram
from bench.suites.cluster import ALONE, PREDICT, RUN, log, start_spark

MODELS = {
    "vectors": "sentence-transformers/all-MiniLM-L6-v2",
    "labels": "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
}
OPTIONS: dict[str, Any] = {"column": "text", "device": "cpu", "reuse": False, "trivial": True}
PLANNED, UNWRITTEN = f"{PREDICT}, the plan's settings", f"{PREDICT}, without the write"
RAY_PREDICT = "stoker.ray.predict, one actor, its start included"

# For warming up, and for Ray's actor, which would take longer than all the others together.
TIMES_FEWER = 8

Route = Callable[[str, Path, Path], object]
"""Runs a model from a folder of Parquet files to another."""


def write_input(texts: list[str], rows: int, folder: Path, files: int) -> None:
    """Each repeat of a text gets a number, so that no text or vector occurs twice."""
    numbered = [f"{texts[row % len(texts)]} {row // len(texts)}" for row in range(rows)]
    table = pa.table({"id": range(rows), "text": numbered})
    folder.mkdir()
    for index in range(files):
        piece = table[rows * index // files : rows * (index + 1) // files]
        pq.write_table(piece, folder / f"{index}.parquet")


def spark_routes(spark: SparkSession, cores: int, input: Path) -> dict[str, Route]:
    """The plans are for a node with a GPU, since no model runs on these cores."""
    plans = {
        model: stoker.plan(cores=cores, gpus=1, model=model, input=input, column="text")["spark"]
        for model in MODELS.values()
    }

    def writer(model: str, input: Path) -> Any:
        return stoker.spark.predict(spark.read.parquet(str(input)), model, **OPTIONS).write

    def planned(model: str, input: Path, output: Path) -> None:
        # A running session takes Hadoop's settings without their prefix.
        settings = {
            key.removeprefix("spark.hadoop."): value
            for key, value in plans[model].items()
            if key.startswith(("spark.sql.", "spark.hadoop."))
        }
        for key, value in settings.items():
            spark.conf.set(key, value)
        writer(model, input).parquet(str(output))
        for key in settings:
            spark.conf.unset(key)

    return {
        RUN: lambda *job: stoker.spark.run(spark, *job, **OPTIONS),
        PREDICT: lambda model, input, output: writer(model, input).parquet(str(output)),
        PLANNED: planned,
        UNWRITTEN: lambda model, input, _: writer(model, input).save(None, "noop", "overwrite"),
    }


@contextmanager
def ray_routes(cores: int, home: Path) -> Iterator[dict[str, Route]]:
    """Without these settings and this file, Ray calls out to find its address and its cloud."""
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")
    import ray.data

    def predict(model: str, input: Path, output: Path) -> None:
        rows = ray.data.read_parquet(str(input))
        stoker.ray.predict(rows, model, max_actors=1, **OPTIONS).write_parquet(str(output))

    with mock.patch.dict(os.environ, HOME=str(home)):
        ray.init(address="local", num_cpus=cores, include_dashboard=False, log_to_driver=False)
    try:
        ray.data.DataContext.get_current().enable_progress_bars = False
        logging.getLogger("ray.data").setLevel(logging.ERROR)
        yield {"stoker.ray.run": lambda *job: stoker.ray.run(*job, **OPTIONS), RAY_PREDICT: predict}
    finally:
        ray.shutdown()


def rows_in(folder: Path) -> int:
    return sum(pq.read_metadata(file).num_rows for file in folder.glob("*.parquet"))


def rate_of(name: str, route: Route, model: str, input: Path, output: Path) -> float:
    start = time.perf_counter()
    route(model, input, output)
    seconds = time.perf_counter() - start
    rows = rows_in(input)
    if name != UNWRITTEN:
        if rows_in(output) != rows:
            raise SystemExit(f"{name} wrote {rows_in(output):,} rows of {rows:,}")
        shutil.rmtree(output)
    return rows / seconds


def time_in_rounds(
    routes: dict[str, Route], scratch: Path, rounds: int
) -> dict[str, dict[str, list[float]]]:
    """Rows a second, by route and kind of result. A round on fewer rows first warms the JVM."""
    rates: dict[str, dict[str, list[float]]] = {
        name: {kind: [] for kind in MODELS} for name in routes
    }
    for index in range(rounds + 1):
        for kind, model in MODELS.items():
            for name, route in routes.items():
                if name == RAY_PREDICT and index == 0:
                    continue  # Every call starts a new actor.
                input = scratch / ("all" if index > 0 and name != RAY_PREDICT else "few")
                rate = rate_of(name, route, model, input, scratch / "output")
                log(f"{f'round {index}' if index else 'warming'}: {name}, {kind}: {rate:,.0f}")
                rates[name][kind] += [rate] if index else []
    return rates


def print_table(rates: dict[str, dict[str, list[float]]]) -> None:
    print("| route |" + "".join(f" {kind}, rows/s (spread) | against `{RUN}` |" for kind in MODELS))
    print("|---|" + "--:|--:|" * len(MODELS))
    for name, by_kind in rates.items():
        cells = []
        for kind, each in by_kind.items():
            median = statistics.median(each)
            ratio = median / statistics.median(rates[RUN][kind])
            cells += [f"{median:,.0f} ({(max(each) - min(each)) / median:.0%})", f"{ratio:.2f}"]
        print(f"| {name} | {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.suites.routes", description=__doc__)
    parser.add_argument("--input", default="examples/posts.jsonl", help="any table")
    parser.add_argument("--column", default="text")
    parser.add_argument("--rows", type=int, default=590_000, help="the input is cut or repeated")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--no-ray", action="store_true")
    options = parser.parse_args()
    cores = stoker.load(MODELS["vectors"], device="cpu", trivial=True).settings["threads"]

    with tempfile.TemporaryDirectory() as folder, ExitStack() as running:
        scratch = Path(folder)
        texts, _ = StokerProgram(MODELS["vectors"], scratch).read(options.input, options.column)
        write_input(texts, options.rows, scratch / "all", 4 * cores)
        write_input(texts, options.rows // TIMES_FEWER, scratch / "few", 4 * cores)
        routes: dict[str, Route] = {ALONE: lambda *job: stoker.run(*job, quiet=True, **OPTIONS)}
        spark = running.enter_context(start_spark(cores, scratch))
        routes |= spark_routes(spark, cores, scratch / "all")
        if not options.no_ray:
            routes |= running.enter_context(ray_routes(cores, scratch))
        rates = time_in_rounds(routes, scratch, options.rounds)

    print(f"{options.rows:,} rows on {cores} cores, medians of {options.rounds} rounds")
    print(describe("pyspark", *([] if options.no_ray else ["ray"])), end="\n\n")
    print_table(rates)


if __name__ == "__main__":
    main()
