"""Sets what the event-log doctor predicts beside what its advice really wins back.

Each job has one planted fault, and runs on a local cluster with made-up GPUs: its UDF sleeps for
its host time, and for its GPU time under a lock for each GPU. The job then runs again as advised.
"""

import argparse
import fcntl
import json
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import pyspark
from pyspark.sql import DataFrame, SparkSession

import stoker

ROW_SECONDS = 0.05
GPU_SHARES = (1.0, 0.25)  # Of a row's time.
TASK_GPUS = "spark.task.resource.gpu.amount"
CLUSTER_EVENTS = (b"LogStart", b"EnvironmentUpdate", b"ExecutorAdded", b"ResourceProfileAdded")

# One executor of four cores that holds both of its worker's GPUs.
WORKER = {"spark.worker.resource.gpu.amount": "2", "spark.executor.resource.gpu.amount": "2"}
DATABRICKS = WORKER | {"spark.databricks.clusterUsageTags.clusterId": "0101-000000-local"}


@dataclass(frozen=True)
class Job:
    settings: dict[str, str]
    partitions: list[int]  # The rows of each.


JOBS = {
    "unused GPUs": Job(DATABRICKS | {TASK_GPUS: "0.25"}, [40] * 4),
    "one task per GPU": Job(DATABRICKS | {TASK_GPUS: "1"}, [50] * 4),
    "too few partitions": Job(DATABRICKS | {TASK_GPUS: "0.5"}, [140]),
    "skew": Job(DATABRICKS | {TASK_GPUS: "0.5"}, [130, 10, 10, 10]),
    "last wave": Job(DATABRICKS | {TASK_GPUS: "0.5"}, [52] * 5),
    "unused GPUs, standalone": Job(WORKER | {TASK_GPUS: "0.25"}, [40] * 4),
}


@contextmanager
def local_cluster(settings: dict[str, str], folder: Path) -> Iterator[SparkSession]:
    """It logs to a plain file in `folder`/events."""
    (folder / "events").mkdir(parents=True)
    script = folder / "find_gpus.sh"
    script.write_text("""#!/bin/sh\necho '{"name": "gpu", "addresses": ["0", "1"]}'\n""")
    script.chmod(0o755)
    quick = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
    settings = settings | {
        "spark.master": "local-cluster[1,4,2048]",
        "spark.worker.resource.gpu.discoveryScript": str(script),
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.master.rest.enabled": "false",
        "spark.sql.warehouse.dir": str(folder / "warehouse"),
        "spark.sql.files.maxPartitionBytes": "4m",  # Each file is then a partition.
        "spark.driver.extraJavaOptions": quick,
        "spark.executor.extraJavaOptions": quick,
        "spark.eventLog.enabled": "true",
        "spark.eventLog.dir": str(folder / "events"),
        "spark.eventLog.compress": "false",
        "spark.eventLog.rolling.enabled": "false",
    }
    spark = SparkSession.builder.config(map=dict(settings)).getOrCreate()
    spark.sparkContext.setLogLevel("OFF")
    try:
        for _ in range(3):  # Every executor, Python worker and shuffle has then run once.
            run(rows_in(spark, [4] * 4, folder).repartition(4), 0, folder)
        yield spark
    finally:
        spark.stop()
        for key in settings:  # The first session's would be the next one's defaults.
            spark._jvm.System.clearProperty(key)


def rows_in(spark: SparkSession, partitions: list[int], folder: Path) -> DataFrame:
    table = Path(tempfile.mkdtemp(dir=folder))
    for index, rows in enumerate(partitions):
        pq.write_table(pa.table({"id": range(rows)}), table / f"{index}.parquet")
    return spark.read.schema("id long").parquet(str(table))


def run(frame: DataFrame, gpu_share: float, folder: Path, **profile: Any) -> tuple[float, float]:
    """Gives the job's seconds, and the GPU-seconds in which a GPU had one of its tasks."""
    row_seconds = ROW_SECONDS

    def model(batches: Iterator[Any]) -> Iterator[Any]:
        [gpu] = pyspark.TaskContext.get().resources()["gpu"].addresses
        start = time.time()
        with (folder / f"gpu{gpu}").open("w") as lock:
            for _ in range(sum(len(batch) for batch in batches)):
                time.sleep(row_seconds * (1 - gpu_share) + 0.001)  # The lock can change hands.
                fcntl.flock(lock, fcntl.LOCK_EX)
                time.sleep(row_seconds * gpu_share)
                fcntl.flock(lock, fcntl.LOCK_UN)
        yield pa.RecordBatch.from_pydict({"gpu": [gpu], "start": [start], "end": [time.time()]})

    tasks = frame.mapInArrow(model, "gpu string, start double, end double", **profile)
    began = time.monotonic()
    spans = sorted(tasks.collect())
    seconds = time.monotonic() - began
    with_task, ends = 0.0, dict[str, float]()
    for gpu, start, end in spans:
        with_task += max(end - max(start, ends.get(gpu, 0)), 0)
        ends[gpu] = max(end, ends.get(gpu, 0))
    return seconds, with_task


def logged_lines(spark: SparkSession, folder: Path) -> list[bytes]:
    spark.sparkContext._jsc.sc().listenerBus().waitUntilEmpty()
    [log] = (folder / "events").glob("app-*")
    return log.read_bytes().splitlines(keepends=True)


def as_advised(frame: DataFrame, found: dict[str, Any]) -> DataFrame:
    step = found["partitions"]
    return getattr(frame, step["action"])(step["count"]) if step else frame


def predicted_gains(found: dict[str, Any]) -> tuple[float, float]:
    """The least and the most, as shares of the stages' time."""
    won = found["win_back"]
    if won is None:
        return 0, 0
    slowest, quickest = (won["advised_seconds"][end] for end in ("most", "least"))
    return 1 - slowest / won["seconds"], 1 - quickest / won["seconds"]


@dataclass
class Trial:
    name: str
    gpu_share: float
    settings: dict[str, str]
    """Of its next run."""
    found: Any = None
    seconds: float = 0
    with_task: float = 0
    advised_seconds: float = 0

    def advance(self, spark: SparkSession, folder: Path) -> None:
        frame = rows_in(spark, JOBS[self.name].partitions, folder)
        if self.found is not None:
            self.advised_seconds, _ = run(as_advised(frame, self.found), self.gpu_share, folder)
            return
        before = logged_lines(spark, folder)
        self.seconds, self.with_task = run(frame, self.gpu_share, folder)
        kept = [line for line in before if any(kind in line[:60] for kind in CLUSTER_EVENTS)]
        (folder / "job").write_bytes(b"".join(kept + logged_lines(spark, folder)[len(before) :]))
        self.found = stoker.doctor(spark_event_log=folder / "job")
        self.settings = self.settings | self.found["spark"]
        print(
            self.name, json.dumps([self.found["spark"], self.found["partitions"]]), file=sys.stderr
        )

    def row(self) -> str:
        least, most = predicted_gains(self.found)
        held = 2 * self.found["stage"]["seconds"]
        cells = [
            self.name,
            f"{self.gpu_share:.0%}",
            f"{3600 * self.found['waste']['idle_in_stages'] / held:.0%}",
            f"{1 - self.with_task / held:.0%}",
            f"{least:.0%} to {most:.0%}",
            f"{1 - self.advised_seconds / self.seconds:.0%}",
        ]
        return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.suites.spark_log", description=__doc__)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS), metavar="JOB")
    names = parser.parse_args().jobs
    trials = [Trial(name, share, JOBS[name].settings) for name in names for share in GPU_SHARES]

    with tempfile.TemporaryDirectory() as scratch:
        # local-cluster writes its executors' folders into Spark's home.
        home = Path(scratch, "spark")
        home.mkdir()
        for part in ("bin", "jars", "python"):
            (home / part).symlink_to(Path(pyspark.__file__).with_name(part))
        (home / "RELEASE").touch()
        os.environ.update(
            SPARK_LOCAL_IP="127.0.0.1",
            SPARK_LOCAL_HOSTNAME="127.0.0.1",
            PYSPARK_PYTHON=sys.executable,
            SPARK_HOME=str(home),
        )
        while waiting := [trial for trial in trials if not trial.advised_seconds]:
            # Runs with the same settings share a session.
            settings = min(waiting, key=lambda trial: trial.found is not None).settings
            folder = Path(tempfile.mkdtemp(dir=scratch))
            with local_cluster(settings, folder) as spark:
                for trial in waiting:
                    while trial.settings == settings and not trial.advised_seconds:
                        trial.advance(spark, folder)

    print("| fault | GPU time | idle, by the log | idle, by the UDF | predicted gain | real gain |")
    print("|---|--:|--:|--:|--:|--:|")
    print("\n".join(trial.row() for trial in trials))


if __name__ == "__main__":
    main()
