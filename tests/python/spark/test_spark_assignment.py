"""The GPUs and threads of a Spark task, on executors laid out as managed clusters have them."""

import os
from pathlib import Path
from types import SimpleNamespace

import pytest
from api_support import run_script, stoker

TASK_GPUS = "spark.task.resource.gpu.amount"


class TestOneTask:
    @pytest.fixture
    def assign(self, monkeypatch):
        """Of a task that Spark gave these addresses, under the settings of a cluster."""
        from pyspark import TaskContext

        from stoker.spark._assignment import ResourceConfig
        from stoker.spark._capacity import TaskShape

        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

        def assigned(cores=None, gpus=4, amount=1, cpus=1, machine=48, addresses=("0",), master=""):
            settings = {"spark.executor.cores": cores, "spark.executor.resource.gpu.amount": gpus}
            settings = {key: str(value) for key, value in settings.items() if value}
            spark = SimpleNamespace(conf=settings | {"spark.master": master})
            resources = {"gpu": SimpleNamespace(addresses=list(addresses))} if addresses else {}
            context = SimpleNamespace(cpus=lambda: cpus, resources=lambda: resources)
            monkeypatch.setattr(TaskContext, "get", lambda: context)
            monkeypatch.setattr(stoker._native, "available_cores", lambda: machine)
            return ResourceConfig.of(spark, TaskShape(cpus, amount)).assignment()

        return assigned

    @pytest.mark.parametrize(
        ("cluster", "threads"),
        [
            pytest.param({}, 12, id="Databricks' default"),
            pytest.param({"amount": 0.5}, 6, id="two tasks on a GPU"),
            pytest.param({"amount": 2, "addresses": "01"}, 24, id="two GPUs for a task"),
            pytest.param({"cores": 8, "gpus": 1}, 8, id="one executor of several"),
            pytest.param({"cores": 8, "gpus": 1, "machine": 3}, 3, id="a cgroup's quota"),
            pytest.param({"cores": 8, "gpus": 1, "amount": 0.125}, 1, id="tasks on every core"),
            pytest.param({"cores": 8, "gpus": 1, "amount": 0.125, "cpus": 4}, 4, id="by cores"),
            pytest.param({"gpus": None}, 1, id="the executor's amount is withheld"),
            pytest.param({"gpus": 0, "amount": 0, "addresses": (), "cpus": 5}, 5, id="no GPU"),
        ],
    )
    def test_threads(self, assign, cluster, threads):
        assert assign(**cluster).threads == threads

    @pytest.mark.parametrize(
        ("master", "cpus", "on_gpu"),
        [("local[4]", 1, 12), ("local[*, 4]", 6, 6), ("local", 1, 48), ("local[*]", 1, 1)],
    )
    def test_in_local_mode_only_a_gpu_brings_more_threads(
        self, assign, monkeypatch, tiny_model, master, cpus, on_gpu
    ):
        from stoker._cluster import assignment
        from stoker._cluster.model_spec import pin

        monkeypatch.setattr(assignment, "_listing", lambda: ([("GPU-0", None)], None))
        monkeypatch.setattr(assignment, "_number_on_machine", lambda: (0, None))
        assigned = assign(gpus=0, amount=0, addresses=(), cpus=cpus, master=master)
        for options, threads in [({}, on_gpu), ({"device": "cpu"}, cpus), ({"threads": 3}, 3)]:
            assert (
                assignment.place(pin(tiny_model, None, options)[0], assigned)[0]["threads"]
                == threads
            )

    @pytest.mark.parametrize(
        ("visible", "addresses", "positions", "labels"),
        [("3", "0", "0", "3"), ("3", "3", "0", "3"), ("1,2", "12", "01", "12"), ("2,3", *"111")],
    )
    def test_renumbered_gpus(self, assign, monkeypatch, visible, addresses, positions, labels):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
        assigned = assign(addresses=addresses)
        assert (assigned.gpus, assigned.gpu_labels) == (list(positions), list(labels))

    def test_gpus_that_no_task_reaches_are_told_of(self, assign, monkeypatch):
        assert assign(amount=0.5).notes == []
        [note] = assign(cores=8, amount=0.25).notes
        assert "only 2 of an executor's 4 GPUs" in note
        assert note.endswith(f"{TASK_GPUS}=0.5")
        assert "a lower spark.task.cpus" in assign(cpus=16).notes[0]

        monkeypatch.setattr("stoker.spark._assignment.visible_gpu_count", lambda: 4)
        assert "GPU isolation" in assign(gpus=1, master="yarn").notes[0]
        assert assign(gpus=4, master="yarn").notes == []
        assert assign(gpus=1, master="spark://master:7077").notes == []


# One executor of eight cores holds two GPUs, and nothing says how many cores it has.
ON_DATABRICKS = """
    import logging, os, sys, time
    from pathlib import Path
    import stoker, stoker.spark, spark_support
    from cluster_support import EXACT, write_files

    folder, model = Path(sys.argv[1]), sys.argv[2]
    logging.basicConfig(stream=sys.stdout, format="%(message)s")
    write_files(folder / "in", [40])
    available = stoker._native.available_cores()
    TAGS = "spark.databricks.clusterUsageTags."

    def start(name, settings):
        (folder / name).mkdir()
        worker = spark_support.cluster_settings(folder / name)
        del worker["spark.task.cpus"]
        worker |= {"spark.master": "local-cluster[1,8,1024]", TAGS + "clusterWorkers": "1"}
        return spark_support.start_spark(worker | settings)

    # Databricks' defaults, under dynamic allocation, where Spark fails a task-only profile.
    dynamic = {"enabled": "true", "shuffleTracking.enabled": "true", "minExecutors": "1"}
    spark = start("default", {f"spark.dynamicAllocation.{k}": v for k, v in dynamic.items()})
    frame = spark.read.parquet(str(folder / "in"))
    for options, threads in [({"tasks_per_gpu": 2}, min(4, available)), ({"threads": 1}, 1)]:
        predictions = stoker.spark.predict(frame, model, partitions=None, **options, **EXACT)
        assert len(predictions.collect()) == 40
        assert stoker.spark.stats(predictions)["settings"]["threads"] == threads
    stats = stoker.spark.run(spark, model, folder / "in", folder / "out", **EXACT)
    assert stats["settings"]["threads"] == min(4, available)

    plan = stoker.spark.plan(spark, cores=8, gpus=2)
    assert (plan["cluster"]["cluster_manager"], plan["executors"]) == ("databricks", 1)
    spark.stop()

    def factory(device):
        def wait_for_the_others(id):
            from pyspark import TaskContext

            task, deadline = TaskContext.get(), time.monotonic() + 120
            (folder / f"{task.partitionId()}.started").touch()
            while len(list(folder.glob("*.started"))) < 4:
                assert time.monotonic() < deadline
                time.sleep(0.1)
            return {"gpu": [int(task.resources()["gpu"].addresses[0])] * len(id)}

        return wait_for_the_others

    # The JVM remembers the settings that it was started with.
    spark = start("planned", plan["spark"] | {"spark.dynamicAllocation.enabled": "false"})
    own = stoker.wrap(factory, columns=["id"], returns=["gpu:int64"], device="cpu")
    predictions = stoker.spark.predict(spark.range(0, 4, 1, 4), own)
    assert sorted(row.gpu for row in predictions.collect()) == [0, 0, 1, 1]
    assert stoker.spark.stats(predictions)["settings"]["threads"] == min(2, available)
    spark.stop()
"""


def test_databricks_layout_by_default_and_with_the_plan(tiny_model, tmp_path):
    paths = filter(None, [str(Path(__file__).parents[1] / "support"), os.environ.get("PYTHONPATH")])
    env = {"PYTHONPATH": os.pathsep.join(paths)}
    log = run_script(ON_DATABRICKS, tmp_path, tiny_model, env=env).stdout
    assert "tasks_per_gpu=2 is not applied: under dynamic allocation" in log
    assert f"start the cluster with {TASK_GPUS}=0.5\n" in log


def test_a_single_node_session_is_planned_as_one(spark, monkeypatch):
    from stoker.spark import _plan

    node = {"nodes": 1, "cores": 48, "gpus": 4, "memory": "192GiB", "gpu_memory": "16GiB"}
    monkeypatch.setattr(_plan, "is_local", lambda _: True)
    assert not stoker.spark.plan(spark, **node, format="databricks")["cluster"]["single_node"]
    monkeypatch.setenv("DATABRICKS_RUNTIME_VERSION", "15.4")
    plan = stoker.spark.plan(spark, **node)
    assert (plan["cluster"]["single_node"], plan["spark"]["spark.task.cpus"]) == (True, "6")
    assert TASK_GPUS not in plan["spark"]
    assert TASK_GPUS in stoker.spark.plan(spark, **node | {"nodes": 2})["spark"]


def test_tasks_per_gpu_spreads_tasks_that_would_all_take_the_first_gpu(spark):
    from stoker.spark._capacity import Capacity, TaskShape, share_gpus

    shape, obstacle = share_gpus(spark, Capacity(1, 4, 2), TaskShape(1, 0.1), 2)
    assert (shape.gpus, obstacle) == (0.5, None)
