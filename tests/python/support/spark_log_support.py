"""Excerpts of the event log that the tests' Spark is writing."""

import contextlib
import gzip
import json
from pathlib import Path

import pyarrow as pa

OF_THE_CLUSTER = ("LogStart", "ApplicationStart", "ExecutorAdded", "ResourceProfileAdded")


def live_log(spark):
    """The folder, once every event so far is in it."""
    spark.sparkContext._jsc.sc().listenerBus().waitUntilEmpty()
    [folder] = Path(spark.conf.get("spark.eventLog.dir")).iterdir()
    return folder


def logged_lines(spark):
    text = b""
    for file in sorted(live_log(spark).glob("events_*"), key=lambda f: int(f.name.split("_")[1])):
        with pa.input_stream(file, compression="zstd") as stream:
            text += stream.read()
    return text.splitlines(keepends=True)


def kind_of(line):
    return line.split(b'"', 4)[3].decode().rpartition("SparkListener")[2]


def stage_of(line):
    event = json.loads(line)
    return event.get("Stage Info", event).get("Stage ID")


@contextlib.contextmanager
def last_stage_log(spark, path):
    """Writes the log of an application that ran nothing but the block's last stage.

    Every line is Spark's own. Which stage is the costliest would depend on the load.
    """
    yield
    lines = logged_lines(spark)
    kinds = [kind_of(line) for line in lines]
    submitted = max(n for n, kind in enumerate(kinds) if kind == "StageSubmitted")
    query = max(n for n, kind in enumerate(kinds[:submitted]) if kind == "SQLExecutionStart")
    stage = stage_of(lines[submitted])
    kept = [
        line
        for n, (line, kind) in enumerate(zip(lines, kinds, strict=True))
        if kind in OF_THE_CLUSTER
        or n == kinds.index("EnvironmentUpdate")
        or (n >= query and stage_of(line) in (None, stage))
    ]
    path.write_bytes(b"".join(kept))


def set_task_times(path, milliseconds):
    """Every task then takes this long, all of it outside its own work."""
    events = [json.loads(line) for line in path.read_bytes().splitlines()]
    for event in events:
        if event["Event"] == "SparkListenerTaskEnd":
            event["Task Info"]["Finish Time"] = event["Task Info"]["Launch Time"] + milliseconds
            event["Task Metrics"]["Executor Run Time"] = 0
    path.write_text("".join(json.dumps(event, separators=(",", ":")) + "\n" for event in events))


def rolled_by_databricks(lines, folder, cuts):
    """Stores the lines in parts that end at `cuts`, each with its header, and gives those."""
    lines = [line for line in lines if kind_of(line) not in ("LogStart", "ApplicationEnd")]
    folder.mkdir(parents=True)
    parts = []
    for number, (start, end) in enumerate(zip([0, *cuts], [*cuts, None], strict=True)):
        header = {
            "Event": "DBCEventLoggingListenerMetadata",
            "Spark Version": "3.5.0",
            "Timestamp": 1_800_000_000_000,
            "Rollover Number": number,
            "SparkContext Id": 8812,
        }
        vendors = {"Event": "com.databricks.spark.util.UsageEvent", "time": 1}
        text = f"{json.dumps(header)}\n{json.dumps(vendors)}\n".encode() + b"".join(
            lines[start:end]
        )
        parts.append(folder / (f"eventlog-2026-12-31--23-{number:02}.gz" if end else "eventlog"))
        parts[-1].write_bytes(gzip.compress(text) if end else text)
    return parts


def written_by_spark(spark, lines, folder, is_finished=True, **settings):
    """Has Spark's own writer store the lines. `settings` are the keys under spark.eventLog."""
    jvm, context = spark._jvm, spark.sparkContext._jsc
    folder.mkdir()
    conf = jvm.org.apache.spark.SparkConf(False)
    for key, value in settings.items():
        conf.set(f"spark.eventLog.{key.replace('_', '.')}", str(value).lower())
    writer = jvm.org.apache.spark.deploy.history.EventLogFileWriter.apply(
        "app-1",
        jvm.scala.Option.empty(),
        jvm.java.net.URI(folder.as_uri()),
        conf,
        context.hadoopConfiguration(),
    )
    writer.start()
    for line in lines:
        writer.writeEvent(line.decode().rstrip("\n"), True)
    if is_finished:
        writer.stop()
    [log] = (entry for entry in folder.iterdir() if not entry.name.startswith("."))
    return log
