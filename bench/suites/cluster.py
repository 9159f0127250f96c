"""Times stoker on Spark beside sentence-transformers in predict_batch_udf, on skewed files."""

import argparse
import os
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.ml.functions import predict_batch_udf
from pyspark.sql import SparkSession
from pyspark.sql.types import ArrayType, FloatType

import stoker
from bench.harness import accuracy
from bench.harness.stoker_program import StokerProgram, results_of

LARGE_FILE_SHARE = 0.86
SMALL_FILES = 7
UDF_ROWS = 2048  # sentence-transformers sorts these by length, and runs 32 at a time.

# Spark keeps a pool of Python workers for each environment, so this keeps PyTorch out of stoker's.
POOL = "BENCH_POOL"
DEFAULTS, TUNED = "predict_batch_udf, Spark's defaults", "predict_batch_udf, the plan's settings"
STOKER_OPTIONS: dict[str, Any] = {"column": "text", "device": "cpu", "reuse": False}
PREDICT, RUN, ALONE = "stoker.spark.predict", "stoker.spark.run", "stoker run"


@dataclass(frozen=True)
class Contender:
    pool: str
    run: Callable[[Path, Path], object]
    """From a folder of Parquet files to another."""


def log(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def write_skewed(texts: list[str], folder: Path) -> None:
    table = pa.table({"id": range(len(texts)), "text": texts})
    large = int(len(texts) * LARGE_FILE_SHARE)
    small = [large + (len(texts) - large) * n // SMALL_FILES for n in range(SMALL_FILES + 1)]
    folder.mkdir()
    for index, (start, end) in enumerate(zip([0, *small], small, strict=False)):
        pq.write_table(table[start:end], folder / f"{index}.parquet")


def start_spark(cores: int, scratch: Path) -> SparkSession:
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    settings = {
        "spark.master": f"local[{cores}]",
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.warehouse.dir": str(scratch / "warehouse"),
    }
    spark = SparkSession.builder.config(map=settings).getOrCreate()
    spark.sparkContext.setLogLevel("ERROR")
    return spark


def contenders(spark: SparkSession, model: str, cores: int, table: Path) -> dict[str, Contender]:
    def load() -> Callable[[Any], Any]:
        from sentence_transformers import SentenceTransformer

        module = SentenceTransformer(model, device="cpu")
        return lambda texts: module.encode(texts.tolist())

    encode = predict_batch_udf(load, return_type=ArrayType(FloatType()), batch_size=UDF_ROWS)
    plan = stoker.plan(cores=cores, gpus=0, model=model, input=table, column="text", for_="udf")
    if plan["spark"]["spark.task.cpus"] != "1":
        raise SystemExit("the plan wants several cores a task, which needs a session of its own")
    tuning = {key: value for key, value in plan["spark"].items() if key.startswith("spark.sql.")}
    action, count = plan["partitions"]["action"], plan["partitions"]["count"]
    log(f"the plan: {action}({count}), {tuning}")

    def with_udf(input: Path, output: Path, is_tuned: bool) -> None:
        for key, value in tuning.items() if is_tuned else []:
            spark.conf.set(key, value)
        frame = spark.read.parquet(str(input))
        if is_tuned and action != "keep":
            frame = getattr(frame, action)(count)
        frame.withColumn("embedding", encode("text")).write.parquet(str(output))
        for key in tuning:
            spark.conf.unset(key)

    def predict(input: Path, output: Path) -> None:
        frame = spark.read.parquet(str(input))
        stoker.spark.predict(frame, model, **STOKER_OPTIONS).write.parquet(str(output))

    def run(input: Path, output: Path) -> None:
        # By default, so small an input would have too few partitions to share out evenly.
        stoker.spark.run(spark, model, input, output, partitions=cores, **STOKER_OPTIONS)

    return {
        DEFAULTS: Contender("udf", lambda input, output: with_udf(input, output, False)),
        TUNED: Contender("udf", lambda input, output: with_udf(input, output, True)),
        PREDICT: Contender("stoker", predict),
        RUN: Contender("stoker", run),
    }


def largest_worker_bytes(pool: str) -> int:
    peaks = [0]
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if f"{POOL}={pool}".encode() in (process / "environ").read_bytes().split(b"\0"):
                peaks += map(int, re.findall(r"VmHWM:\s*(\d+)", (process / "status").read_text()))
    return 1024 * max(peaks)


def time_in_rounds(
    spark: SparkSession, candidates: dict[str, Contender], scratch: Path, rounds: int, alone: Any
) -> tuple[dict[str, list[float]], dict[str, int]]:
    """Gives each contender's seconds, and the peak memory of its largest Python worker."""
    seconds: dict[str, list[float]] = {name: [] for name in [*candidates, ALONE]}
    memory = dict.fromkeys(candidates, 0)
    for index in range(rounds):
        results = {}
        for number, (name, contender) in enumerate(candidates.items()):
            spark.sparkContext.environment[POOL] = f"{contender.pool}-{os.getpid()}"
            output = scratch / f"output-{index}-{number}"
            # Spark ends workers that have been idle for a minute, so every round warms them.
            contender.run(scratch / "few", output.with_name(output.name + "-few"))
            start = time.perf_counter()
            contender.run(scratch / "all", output)
            seconds[name].append(time.perf_counter() - start)
            log(f"round {index + 1}: {name} {seconds[name][-1]:.2f} s")
            peak = largest_worker_bytes(spark.sparkContext.environment[POOL])
            memory[name] = max(memory[name], peak)
            results[name] = results_of(pq.read_table(output).sort_by("id"))
            accuracy.check(name, results[name], results[DEFAULTS], "16-bit")
        seconds[ALONE].append(alone())
        log(f"round {index + 1}: {ALONE} {seconds[ALONE][-1]:.2f} s")
    return seconds, memory


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.suites.cluster", description=__doc__)
    parser.add_argument("--input", default="examples/posts.jsonl", help="any table")
    parser.add_argument("--column", default="text")
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--rows", type=int, default=12_000, help="the input is cut or repeated")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    cores = stoker.load(options.model, device="cpu", trivial=True).settings["threads"]

    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        program = StokerProgram(options.model, scratch)
        texts, task = program.read(options.input, options.column)
        if task != "embed":
            raise SystemExit("this benchmark takes embedding models only")
        texts = [texts[row % len(texts)] for row in range(options.rows)]
        write_skewed(texts, scratch / "all")
        write_skewed(texts[:200], scratch / "few")

        def alone() -> float:
            stats = program.stats(texts)
            return float(stats["load_seconds"] + stats["run_seconds"])

        spark = start_spark(cores, scratch)
        candidates = contenders(spark, options.model, cores, scratch / "all")
        seconds, memory = time_in_rounds(spark, candidates, scratch, options.rounds, alone)
        spark.stop()

    medians = {name: statistics.median(times) for name, times in seconds.items()}
    print(f"{len(texts):,} rows on {cores} cores, medians of {options.rounds} rounds\n")
    print("| | rows/s | against the tuned UDF | spread | Python worker |\n|---|--:|--:|--:|--:|")
    for name, median in medians.items():
        spread = (max(seconds[name]) - min(seconds[name])) / median
        worker = f"{memory[name] >> 20:,} MiB" if name in memory else ""
        ratio = medians[TUNED] / median
        print(f"| {name} | {len(texts) / median:,.0f} | {ratio:.2f} | {spread:.0%} | {worker} |")
    print(f"\n{RUN} reaches {medians[ALONE] / medians[RUN]:.0%} of {ALONE}")


if __name__ == "__main__":
    main()
