"""The planner against Spark itself: the partitions that it predicts, and the tasks that run."""

import contextlib
import gzip
import json
import os
import random
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from api_support import run_script

stoker = pytest.importorskip("stoker", reason="the wheel is not installed")

FILES = "spark.sql.files."
SMALL_SPLITS = {f"{FILES}maxPartitionBytes": "200k", f"{FILES}openCostInBytes": "10k"}
KNOWN_CLUSTER = {"nodes": 1, "cores": 4, "gpus": 2, "memory": "16GiB", "gpu_memory": "16GiB"}


def texts(count):
    generator = random.Random(count)
    return [generator.randbytes(50).hex() for _ in range(count)]


def parquet(*files):
    """Each file is (rows, rows in a row group). No two have the same size."""

    def write(folder):
        for index, (rows, group_rows) in enumerate(files):
            table = pa.table({"text": texts(rows)}, pa.schema({"text": pa.string()}))
            pq.write_table(table, folder / f"{index}.parquet", row_group_size=group_rows)
        return "parquet"

    return write


def json_lines(folder):
    for name, rows in [("a.jsonl", 9000), ("b.jsonl", 700), ("c.jsonl", 0)]:
        (folder / name).write_text("".join(f'{{"text": "{text}"}}\n' for text in texts(rows)))
    return "json"


def gzipped_text(folder):
    for rows in (9000, 5000):
        (folder / f"{rows}.txt.gz").write_bytes(gzip.compress("\n".join(texts(rows)).encode()))
    return "text"


@contextlib.contextmanager
def configured(spark, settings):
    try:
        for key, value in settings.items():
            spark.conf.set(key, value)
        yield
    finally:
        for key in settings:
            spark.conf.unset(key)


def rows_by_partition(frame):
    counts = [0] * frame._jdf.queryExecution().toRdd().getNumPartitions()
    for (partition,) in frame.selectExpr("spark_partition_id()").collect():
        counts[partition] += 1
    return counts


@pytest.mark.parametrize(
    ("write", "settings", "empty", "action"),
    [
        pytest.param(parquet((9000, 9000)), SMALL_SPLITS, 4, "repartition", id="one row group"),
        pytest.param(parquet((24_000, 3000), (0, 1)), SMALL_SPLITS, 4, "keep", id="large groups"),
        pytest.param(
            parquet((1290, 2000), *[(30 + extra, 2000) for extra in range(7)]),
            {},
            0,
            "repartition",
            id="skewed, at Spark's defaults",
        ),
        pytest.param(
            parquet(*[(400 + 10 * extra, 100) for extra in range(20)]),
            SMALL_SPLITS | {f"{FILES}maxPartitionNum": "3"},
            0,
            "keep",
            id="small files, with a limit",
        ),
        pytest.param(json_lines, SMALL_SPLITS, 0, "keep", id="JSON Lines"),
        pytest.param(gzipped_text, SMALL_SPLITS, 0, "repartition", id="gzip"),
    ],
)
def test_partitions_are_those_that_spark_makes(spark, tmp_path, write, settings, empty, action):
    import stoker.spark

    kind = write(tmp_path)
    schema = "value string" if kind == "text" else "text string"

    def read():
        return spark.read.load(str(tmp_path), format=kind, schema=schema)

    with configured(spark, settings):
        plan = stoker.spark.plan(spark, input=tmp_path, **KNOWN_CLUSTER)
        before = rows_by_partition(read())
    partitions = plan["partitions"]
    with configured(spark, {key: value for key, value in plan["spark"].items() if FILES in key}):
        after = rows_by_partition(read())

    for predicted, real in [(partitions["before"], before), (partitions["after"], after)]:
        estimate = {"rel": 0.01, "abs": 2} if kind != "parquet" else {"abs": 0}
        assert predicted["rows"] == pytest.approx(real, **estimate)
        assert (predicted["count"], predicted["empty"]) == (len(real), real.count(0))
    assert (before.count(0), partitions["action"]) == (empty, action)
    if action == "keep":
        assert len(after) == partitions["count"]
        assert max(after) < 1.2 * sum(after) / len(after)


def test_a_running_cluster_is_found_and_left_as_it_is(spark, monkeypatch):
    from spark_support import EXECUTOR_CORES, GPU_ADDRESSES

    import stoker.spark

    settings = spark.sql("SET").collect()
    plan = stoker.spark.plan(spark, for_="udf")
    assert spark.sql("SET").collect() == settings

    cluster = plan["cluster"]
    assert (cluster["nodes"], cluster["cluster_manager"]) == (1, "standalone")
    assert cluster["cores"] == max(EXECUTOR_CORES, len(os.sched_getaffinity(0)))
    assert cluster["gpus"] >= len(GPU_ADDRESSES)
    total_memory = Path("/proc/meminfo").read_text().split()[1]
    assert cluster["memory_bytes"] == int(total_memory) * 1024
    assert "spark.executor.resource.gpu.amount=1  (now 2)" in str(plan)

    from pyspark.sql.connect.session import SparkSession

    port = spark.conf.get("spark.connect.grpc.binding.port")
    monkeypatch.setenv("SPARK_CONNECT_MODE_ENABLED", "1")  # As the builder does for a client.
    remote = SparkSession(f"sc://127.0.0.1:{port}")
    try:
        assert stoker.spark.plan(remote, for_="udf")["spark"] == plan["spark"]
    finally:
        remote.client.close()


START_AND_COUNT_TASKS = """
    import json, sys, time
    from pathlib import Path

    sys.path.insert(0, sys.argv[1])
    from pyspark import TaskContext
    from spark_support import base_settings, start_spark

    folder, slots = Path(sys.argv[2]), int(sys.argv[3])
    spark = start_spark(base_settings(folder) | {"spark.master": "local-cluster[1,6,2048]"})

    def wait_for_the_others(index):
        start = time.monotonic()
        (folder / f"{index}.started").touch()
        while len(list(folder.glob("*.started"))) < slots and time.monotonic() < start + 120:
            time.sleep(0.1)
        time.sleep(0.3)
        return *TaskContext.get().resources()["gpu"].addresses, start, time.monotonic()

    tasks = spark.sparkContext.parallelize(range(2 * slots), 2 * slots)
    print(json.dumps(tasks.map(wait_for_the_others).collect()))
    spark.stop()
"""


def test_spark_starts_with_the_plan_and_shares_each_gpu_as_intended(tmp_path):
    script = tmp_path / "it's a \\script #1.sh"
    keywords = {"cores": 6, "gpus": 2, "for_": "udf", "discovery_script": script}
    plan = stoker.plan(**keywords, format="defaults")
    assert (plan["tasks_per_gpu"], plan["slots"]) == (3, 6)

    (tmp_path / "spark-defaults.conf").write_text(f"{plan}\n")
    for program, text in [(script, plan["discovery_script"]), ("nvidia-smi", "#!/bin/sh\nseq 0 1")]:
        (tmp_path / program).write_text(text)
        (tmp_path / program).chmod(0o755)
    environment = {"SPARK_CONF_DIR": str(tmp_path), "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    result = run_script(
        START_AND_COUNT_TASKS, Path(__file__).parents[1] / "support", tmp_path, 6, env=environment
    )

    tasks = json.loads(result.stdout.splitlines()[-1])
    most_at_once = {}
    for gpu, moment, _ in tasks:
        running = sum(other == gpu and start <= moment < end for other, start, end in tasks)
        most_at_once[gpu] = max(most_at_once.get(gpu, 0), running)
    assert most_at_once == {"0": 3, "1": 3}
