"""`stoker doctor --spark-event-log`, on what a real cluster logged of jobs with planted faults.

The cluster has four cores and two GPUs, and by default a task takes two cores and a whole GPU.
"""

import gzip
import json
import os
import random
import re
import signal
import time
import zipfile
from pathlib import Path

import pytest
from api_support import stoker
from cluster_support import EXACT, write_files
from spark_log_support import (
    kind_of,
    last_stage_log,
    live_log,
    rolled_by_databricks,
    set_task_times,
    written_by_spark,
)

TASK_GPUS = "spark.task.resource.gpu.amount"
BATCH_ROWS = "spark.sql.execution.arrow.maxRecordsPerBatch"
OF_SLOTS = {"one_task_per_gpu", "unused_gpus", "gpus_not_requested", "idle_cores"}


def compute(frame):
    frame.write.format("noop").mode("overwrite").save()


def in_python(frame, action=lambda task: None, cpus=None, gpus=None):
    """Each task calls `action`; with `cpus`, under a resource profile."""
    from pyspark import TaskContext
    from pyspark.resource import ResourceProfileBuilder, TaskResourceRequests

    def function(batches):
        action(TaskContext.get())
        yield from batches

    if cpus is None:
        return frame.mapInArrow(function, frame.schema)
    request = TaskResourceRequests().cpus(cpus)
    profile = ResourceProfileBuilder().require(request.resource("gpu", gpus) if gpus else request)
    return frame.mapInArrow(function, frame.schema, profile=profile.build)


def straggler(partition, folder):
    """Of three tasks, this one runs on for as long as all before took, whatever the load."""
    start = time.time()

    def action(task):
        (folder / f"began{task.partitionId()}").touch()
        if task.partitionId() == partition:
            while len(list(folder.glob("began*"))) < 3:
                time.sleep(0.01)
            time.sleep(time.time() - start + 1)

    return action


def judge(log):
    return stoker.doctor(spark_event_log=log)


def texts(found):
    return {finding["kind"]: finding["text"] for finding in found["findings"]}


@pytest.fixture
def judge_job(spark, tmp_path):
    def run(frame):
        with last_stage_log(spark, tmp_path / "log"):
            compute(frame)
        return judge(tmp_path / "log")

    return run


@pytest.fixture(scope="module")
def skewed_log(spark, tmp_path_factory):
    """Each file becomes a partition, the largest first."""
    folder = tmp_path_factory.mktemp("skewed")
    write_files(folder / "in", [2000, 20, 20])
    spark.conf.set("spark.sql.files.maxPartitionBytes", 4 << 20)
    try:
        frame = spark.read.parquet(str(folder / "in"))
        with last_stage_log(spark, folder / "log"):
            compute(in_python(frame, straggler(0, folder)))
    finally:
        spark.conf.unset("spark.sql.files.maxPartitionBytes")
    return folder / "log"


class TestSlots:
    def test_a_whole_gpu_for_each_task_gets_the_planners_settings(
        self, spark, judge_job, tiny_model
    ):
        frame = spark.range(0, 200, 1, 2).selectExpr("string(id) text")
        found = judge_job(stoker.spark.predict(frame, tiny_model, **EXACT))
        assert texts(found).keys() & OF_SLOTS == {"one_task_per_gpu"}
        stage = found["stage"]
        assert (stage["cores"], stage["gpus"], stage["slots"]) == (4, 2, 2)
        assert (stage["tasks_per_gpu"], stage["runs_stoker"]) == (1, True)
        planned = stoker.plan(cores=4, gpus=2)["spark"]
        for key in (TASK_GPUS, "spark.task.cpus", "spark.executor.cores"):
            assert found["spark"][key] == planned[key]
        [remedy] = (remedy for remedy in found["remedies"] if remedy["key"] == TASK_GPUS)
        assert (remedy["current"], remedy["value"]) == ("1", "0.5")

    def test_a_run_from_files_is_known_as_stokers(self, spark, tiny_model, tmp_path):
        write_files(tmp_path / "in", [20])
        with last_stage_log(spark, tmp_path / "log"):
            stoker.spark.run(spark, tiny_model, tmp_path / "in", tmp_path / "out", **EXACT)
        assert judge(tmp_path / "log")["stage"]["runs_stoker"]

    def test_stokers_probes_get_no_findings(self, spark, tmp_path):
        """Any other Python task gets one_task_per_gpu on this cluster."""
        from stoker._cluster.shards import probe
        from stoker.spark._cluster import SparkCluster

        cluster = SparkCluster(spark)
        for job, is_probe in [
            (lambda: stoker.spark.plan(spark), True),
            (lambda: probe(cluster, lambda assignment: None), True),
            (lambda: cluster.map(lambda index, assignment: None, 1), False),
        ]:
            with last_stage_log(spark, tmp_path / "log"):
                job()
            assert bool(judge(tmp_path / "log")["findings"]) != is_probe

    @pytest.mark.parametrize(
        ("cpus", "gpus", "slots", "kinds"),
        [
            (1, 0.5, 4, set()),
            (1, 1, 2, {"one_task_per_gpu", "idle_cores"}),
            (2, 0.5, 2, {"unused_gpus"}),
            (1, None, 4, {"gpus_not_requested"}),
        ],
    )
    def test_resource_profiles(self, spark, judge_job, cpus, gpus, slots, kinds):
        found = judge_job(
            in_python(spark.range(0, 400, 1, 4), lambda task: time.sleep(0.5), cpus, gpus)
        )
        assert texts(found).keys() & OF_SLOTS == kinds
        assert (found["stage"]["slots"], found["stage"]["runs_stoker"]) == (slots, False)
        assert bool(found["remedies"]) == bool(kinds)
        assert any("resource profile" in note for note in found["notes"]) == bool(kinds)


class TestPartitions:
    def test_skew(self, skewed_log):
        found = judge(skewed_log)
        assert "the largest partition has 2,000 rows, and the median one 20" in texts(found)["skew"]
        assert (found["partitions"]["action"], found["partitions"]["count"]) == ("repartition", 4)

    def test_tiny_ones(self, spark, tmp_path):
        with last_stage_log(spark, tmp_path / "log"):
            compute(spark.range(0, 40, 1, 20))
        # One pause of the JVM could outweigh all of these tasks, and leave nothing to gain.
        set_task_times(tmp_path / "log", milliseconds=2)
        found = judge(tmp_path / "log")
        assert "20 tasks" in texts(found)["tiny_partitions"]
        assert "for 2 rows" in texts(found)["tiny_partitions"]
        assert found["partitions"]["count"] == 4

    def test_empty_ones(self, spark, judge_job):
        found = judge_job(spark.range(0, 3, 1, 8))
        assert "5 of the 8 partitions had no row" in texts(found)["empty_partitions"]

    def test_a_last_wave_that_leaves_a_gpu_idle(self, spark, judge_job, tmp_path):
        found = judge_job(in_python(spark.range(0, 300, 1, 3), straggler(2, tmp_path)))
        text = texts(found)["last_wave"]
        assert "3 partitions on 2 task slots leave 1 for the last wave" in text
        assert "GPUs for at least" in text
        assert found["partitions"]["count"] == 4

    def test_a_shuffle_that_adaptive_execution_merged(self, spark, judge_job):
        found = judge_job(spark.range(0, 400, 1, 2).repartition("id"))
        assert "into 1 partition for 2 task slots" in texts(found)["merged_by_aqe"]
        assert "too_few_partitions" in texts(found)
        assert found["spark"]["spark.sql.adaptive.coalescePartitions.enabled"] == "false"

    def test_a_single_partition_that_was_asked_for_is_not_blamed_on_it(self, spark, judge_job):
        found = judge_job(spark.range(0, 400, 1, 2).repartition(1))
        assert texts(found).keys() == {"one_task_per_gpu", "too_few_partitions"}


def test_embeddings_that_keep_the_jvm_busy_writing(spark, tiny_model, tmp_path):
    legacy = "spark.sql.parquet.writeLegacyFormat"
    texts_in = spark.range(0, 200, 1, 2).selectExpr("string(id) text")
    frame = stoker.spark.predict(texts_in, tiny_model, **EXACT)

    def advice(form, jvm_nanoseconds):
        """The JVM's real share of the time would depend on the load."""
        with last_stage_log(spark, tmp_path / "log"):
            frame.write.format(form).mode("overwrite").save(str(tmp_path / "out"))
        log = (tmp_path / "log").read_bytes()
        for each in jvm_nanoseconds:
            (tmp_path / "log").write_bytes(
                re.sub(rb'(?<="Executor CPU Time":)\d+', b"%d" % each, log)
            )
            found = judge(tmp_path / "log")
            yield found["spark"].get(legacy), "stoker.spark.run" in " ".join(found["notes"])

    assert list(advice("parquet", [10**15, 0])) == [("true", True), (None, False)]
    assert list(advice("json", [10**15])) == [(None, True)]
    assert list(advice("noop", [10**15])) == [(None, False)]
    spark.conf.set(legacy, "true")
    try:
        assert list(advice("parquet", [10**15])) == [(None, True)]
    finally:
        spark.conf.unset(legacy)


def test_tasks_lost_to_memory(spark, judge_job):
    def action(task):
        if task.attemptNumber() > 0:
            return
        if task.partitionId() == 0:
            raise RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB")  # PyTorch's words.
        if task.partitionId() == 1:
            bytearray(1 << 60)
        if task.partitionId() == 2:
            os.kill(os.getpid(), signal.SIGKILL)
        raise ValueError("nothing to do with it")

    found = judge_job(in_python(spark.range(0, 400, 1, 4), action, cpus=1, gpus=0.5))
    assert found["stage"]["failed_tasks"] == 4
    assert texts(found)["gpu_memory"].endswith("RuntimeError: CUDA out of memory")
    for kind in ("gpu_memory", "host_memory", "killed_process"):
        assert texts(found)[kind].startswith("1 task ")
    assert (found["spark"][TASK_GPUS], found["spark"][BATCH_ROWS]) == ("1", "2500")
    assert "spark.executor.memory" not in found["spark"]


def test_a_job_that_is_run_again_as_advised_wins_back_what_was_predicted(
    spark, tmp_path, monkeypatch
):
    """Its four tasks queue for one GPU of two, and sleep through their turns."""
    monkeypatch.syspath_prepend(Path(__file__).parents[3])
    from pyspark.resource import ResourceProfileBuilder, TaskResourceRequests

    from bench.suites import spark_log as bench

    def run(rows, gpus):
        request = TaskResourceRequests().cpus(1).resource("gpu", gpus)
        profile = ResourceProfileBuilder().require(request).build
        with last_stage_log(spark, tmp_path / "log"):
            bench.run(spark.range(0, 4 * rows, 1, 4), 1, tmp_path, profile=profile)
        lines = (tmp_path / "log").read_bytes().splitlines(keepends=True)
        return judge(rolled_by_databricks(lines, tmp_path / f"{rows}-{gpus}", [])[0].parent)

    run(1, 0.25)  # Starts the Python workers.
    first = run(50, 0.25)
    assert texts(first).keys() & OF_SLOTS == {"unused_gpus"}
    assert first["spark"] == {TASK_GPUS: "0.5"}
    second = run(50, float(first["spark"][TASK_GPUS]))
    assert not texts(second).keys() & OF_SLOTS

    # By the sleeps, half of the GPUs' time was idle, and all of that is won back.
    seconds = first["stage"]["seconds"]
    idle = 3600 * first["waste"]["idle_in_stages"] / (2 * seconds)
    predicted = 3600 * first["win_back"]["hours"]["most"] / (2 * seconds)
    real = 1 - second["stage"]["seconds"] / seconds
    assert idle == pytest.approx(0.5, abs=0.01)
    assert predicted == pytest.approx(real, abs=0.15)
    assert real > 0.3


def without_warnings(found):
    return {key: value for key, value in found.items() if key != "warnings"}


class TestFiles:
    @pytest.mark.parametrize("compress", [False, True])
    @pytest.mark.parametrize("rolling", [False, True])
    def test_each_form_that_spark_writes(self, spark, skewed_log, tmp_path, rolling, compress):
        lines = skewed_log.read_bytes().splitlines()
        if rolling:  # A filler ends a file. With eleven, the order of the names is wrong.
            padding = random.Random(0).randbytes(3 << 20).hex() if compress else "x" * (2 << 20)
            filler = json.dumps({"Event": "Other", "text": padding}).encode()
            count = 2 if compress else 11
            lines = [*(part for line in lines[:count] for part in (line, filler)), *lines[count:]]
        settings = {"compress": compress, "rolling_enabled": rolling, "rolling_maxFileSize": "2m"}
        log = written_by_spark(spark, lines, tmp_path / "events", **settings)
        names = [file.name for file in log.glob("events_*")] if rolling else [log.name]
        assert len(names) > (count if rolling else 0)
        assert all(name.endswith(".zstd") == compress for name in names)
        expected = without_warnings(judge(skewed_log))
        assert without_warnings(judge(log)) == without_warnings(judge(log.parent)) == expected

    def test_the_log_of_the_running_application(self, spark, skewed_log):
        found = judge(live_log(spark))
        assert (found["spark_version"], found["ended"]) == (spark.version, False)
        assert "still running" in found["warnings"][-1]
        assert found["stage"]["gpus"] == 2

    def test_as_people_pass_it_on(self, skewed_log, tmp_path):
        text = skewed_log.read_bytes()
        (tmp_path / "windows.txt").write_bytes(b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n"))
        (tmp_path / "log.gz").write_bytes(gzip.compress(text))
        for name in ("windows.txt", "log.gz"):
            assert without_warnings(judge(tmp_path / name)) == without_warnings(judge(skewed_log))

    @pytest.mark.parametrize("compress", [False, True])
    def test_one_that_was_cut_in_its_last_task(self, spark, skewed_log, tmp_path, compress):
        lines = skewed_log.read_bytes().splitlines()
        last = max(n for n, line in enumerate(lines) if kind_of(line) == "TaskEnd")
        settings = {"compress": compress, "rolling_enabled": False}
        log = written_by_spark(spark, lines[: last + 1], tmp_path / "events", False, **settings)
        assert log.name.endswith(".inprogress")
        os.truncate(log, log.stat().st_size - 100)
        found = judge(log)
        assert found["stage"]["task_rows"] == {"least": 20, "median": 20, "most": 20}
        assert len(found["warnings"]) >= 2
        assert all(str(log) in warning for warning in found["warnings"])

    def test_a_rolling_log_with_a_gap(self, skewed_log, tmp_path):
        lines = skewed_log.read_bytes().splitlines(keepends=True)
        (tmp_path / "events_1_app").write_bytes(b"".join(lines[:5]))
        (tmp_path / "events_3_app").write_bytes(b"".join(lines[5:]))
        assert judge(tmp_path)["warnings"][0] == f"{tmp_path} lacks the file events_2_*"

    def test_a_codec_that_cannot_be_read(self, spark, tmp_path):
        settings = {"compress": True, "compression_codec": "lz4"}
        log = written_by_spark(spark, [b"{}"], tmp_path / "events", **settings)
        with pytest.raises(stoker.InputError, match=r"lz4 codec.*compression.codec=zstd"):
            judge(log)


class TestDatabricks:
    @pytest.fixture
    def lines(self, skewed_log):
        return skewed_log.read_bytes().splitlines(keepends=True)

    def test_a_rolled_log_from_any_folder_above_it(self, lines, skewed_log, tmp_path):
        log = tmp_path / "logs/0105-abc/eventlog/0105-abc_10_0_0_4/8812"
        cuts = range(2, len(lines) - 2, 3)
        parts = rolled_by_databricks(lines, log, cuts)
        (log.parents[2] / "driver").mkdir()
        (log.parents[2] / "driver/stdout").write_text("started")
        parts[1].with_suffix("").write_bytes(gzip.decompress(parts[1].read_bytes()))
        plain = judge(skewed_log)
        for folder in (log, *log.parents[:4]):
            found = judge(folder)
            assert (found["waste"], found["findings"]) == (plain["waste"], plain["findings"])
            assert found["spark_version"] == "3.5.0"
            [warning] = found["warnings"]
            assert "as is usual on Databricks" in warning

    def test_its_executors_are_left_whole(self, lines, skewed_log, tmp_path):
        rolled_by_databricks(lines, tmp_path / "log", [])
        found = judge(tmp_path / "log")
        assert found["spark"] == {TASK_GPUS: "0.5", "spark.task.cpus": "1"}
        assert found["affects_other_jobs"][TASK_GPUS]["scope"] == "cluster"
        assert judge(skewed_log)["spark"]["spark.executor.resource.gpu.amount"] == "1"

    def test_only_the_newest_part(self, lines, tmp_path):
        cut = [kind_of(line) for line in lines].index("StageSubmitted") - 1
        found = judge(rolled_by_databricks(lines, tmp_path / "log", [cut])[-1])
        assert "lacks 1 part before" in found["warnings"][0]
        assert (found["stage"]["gpus"], found["stage"]["slots"]) == (2, 2)
        assert "skew" in texts(found)

    def test_a_cluster_that_was_restarted_has_its_logs_listed(self, lines, tmp_path):
        logs = [tmp_path / f"eventlog/0105-abc_10_0_0_{n}/{n}" for n in (4, 5)]
        for log in logs:
            rolled_by_databricks(lines, log, [])
        with pytest.raises(stoker.InputError) as raised:
            judge(tmp_path)
        assert str(raised.value).endswith(f"2 logs; name one of them: {logs[0]}, {logs[1]}")


class TestCommand:
    def test_it_prints_what_python_gives(self, run_stoker, skewed_log):
        found = judge(skewed_log)
        as_json = run_stoker("doctor", "--spark-event-log", skewed_log, "--json").stdout
        assert json.loads(as_json) == found
        text = run_stoker("doctor", "--spark-event-log", skewed_log).stdout
        assert text == f"{found}\n"
        for part in ("\nskew\n", f"  {TASK_GPUS}=0.5  (now 1)\n", "  repartition(4)\n"):
            assert part in text

    def test_the_logs_text_cannot_command_the_terminal(self, spark, judge_job):
        def action(task):
            if task.attemptNumber() == 0:
                raise MemoryError("\x1b[2Jgone")

        text = str(judge_job(in_python(spark.range(0, 1, 1, 1), action)))
        assert "[2Jgone" in text
        assert "\x1b" not in text

    @pytest.mark.parametrize(
        ("content", "message"),
        [
            (None, "does not exist"),
            (b"", "shows no task that ended"),
            (b'{"id": 1, "text": "a post"}\n', "is not a Spark event log: line 1"),
            (b"26/01/01 INFO SparkContext: Running\n", "is not a Spark event log: line 1"),
            (bytes(range(256)) * 64, "is not a Spark event log"),
            ('{"Event": "SparkListenerLogStart"}\n'.encode("utf-16"), "was saved as UTF-16"),
            (b'{"Event": "SparkListenerTaskEnd", "Task Info": 7}\n', "shows no task that ended"),
        ],
        ids=["missing", "empty", "table", "driver", "binary", "utf16", "hollow"],
    )
    def test_files_that_are_not_logs(self, run_stoker, tmp_path, content, message):
        if content is not None:
            (tmp_path / "given").write_bytes(content)
        result = run_stoker("doctor", "--spark-event-log", tmp_path / "given", status=1)
        assert f"{tmp_path / 'given'} {message}" in result.stderr

    def test_folders_and_archives_that_are_not_one_log(self, tmp_path):
        with pytest.raises(stoker.InputError, match="holds no Spark event log"):
            judge(tmp_path)
        with zipfile.ZipFile(tmp_path / "app-1.zip", "w") as archive:
            archive.writestr("app-1", "{}")
        with pytest.raises(stoker.InputError, match="unzip it first"):
            judge(tmp_path)
        (tmp_path / "app-2").touch()
        with pytest.raises(stoker.InputError, match="holds 2 entries; name one application's log"):
            judge(tmp_path)

    def test_a_jobs_flags_are_refused_beside_it(self, run_stoker):
        result = run_stoker("doctor", "--model", "m", "--spark-event-log", "log", status=2)
        assert "leave out --model" in result.stderr
        with pytest.raises(stoker.UsageError, match="leave out `budget`"):
            stoker.doctor(spark_event_log="log", budget=5)
