"""What Spark and Ray share, without either of them."""

import io
import json
import re
import shutil
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pyarrow.parquet as pq
import pytest
from api_support import run_script, stoker
from cluster_support import (
    EXACT,
    assert_embedded,
    counting_model,
    posts,
    recorded_models,
    write_files,
)
from daily_job import DailyJob
from spark_support import simulated_gpus

from stoker._cluster import shards, worker
from stoker._cluster.assignment import DeviceAssignment
from stoker._cluster.model_spec import pin
from stoker._cluster.totals import Totals

ASSIGNMENT = DeviceAssignment("executor", threads=1, gpus=None)


@pytest.fixture(autouse=True)
def _new_worker(monkeypatch):
    monkeypatch.setattr(worker, "_workers", {})


def test_spark_and_ray_are_imported_only_when_used():
    script = """
        import sys, stoker
        assert not {"pyspark", "ray", "pyarrow"} & sys.modules.keys()
        assert stoker.spark.predict
        sys.modules["ray"] = None
        try:
            stoker.ray
        except ModuleNotFoundError as error:
            print(error)
    """
    assert "pip install 'ray[data]'" in run_script(script).stdout


def test_a_hub_model_is_pinned_and_only_its_needed_files_are_shipped(hub_model, tmp_path):
    name = "sentence-transformers/all-MiniLM-L6-v2"
    commit = hub_model(name).name
    spec, _ = pin(name, None, {"device": "cpu"})
    assert spec.values == {"model": name, "revision": commit, "device": "cpu"}
    artifact = spec.artifacts["", "model"]
    assert {"model.safetensors", "1_Pooling/config.json"} <= set(artifact.files)
    assert "vocab.txt" not in artifact.files

    copy = artifact.unpack_once(tmp_path, lambda: io.BytesIO(artifact.archive().read_bytes()))
    assert artifact.unpack_once(tmp_path, None) == copy
    elsewhere = {("", "model"): replace(artifact, root=tmp_path / "nowhere")}
    shipped = replace(spec, artifacts=elsewhere, fetch=lambda _: copy).load({})
    assert shipped.predict(["Tides."]) == stoker.load(name, device="cpu").predict(["Tides."])

    write_files(tmp_path / "in", [3])
    shipped.run(tmp_path / "in", tmp_path / "out")
    (made_by,) = recorded_models(tmp_path / "out")
    assert (made_by["model"], made_by["revision"]) == (name, commit)


def test_a_default_tokenizer_is_shipped_for_the_model_that_it_applies_to(tiny_model, tmp_path):
    folder = shutil.copytree(tiny_model, tmp_path / "model")
    tokenizer = shutil.copytree(tiny_model, tmp_path / "tokenizer")
    (tmp_path / "lengths.py").write_text(
        "def make(device):\n"
        "    return lambda input_ids, attention_mask: {'n': attention_mask.sum(1)}\n"
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(tmp_path)
        models = {"topic": folder, "length": "lengths:make"}
        spec, _ = pin(models, None, {"tokenizer": tokenizer, **EXACT})
        assert spec.artifacts.keys() == {("topic", "model"), ("length", "tokenizer")}
        moved = {each.root: tmp_path / each.name for each in spec.artifacts.values()}
        for root, copy in moved.items():
            root.rename(copy)
        model = replace(spec, fetch=lambda artifact: moved[artifact.root]).load({})
    assert model.predict(["a b", "c"])["length_n"].to_pylist() == [4, 3]


def test_a_changed_model_in_a_mapping_is_refused(tiny_model, tmp_path):
    weights = shutil.copytree(tiny_model, tmp_path / "model") / "model.safetensors"
    loaded = stoker.load(weights.parent, **EXACT)
    weights.write_bytes(weights.read_bytes()[:-4] + bytes(4))
    with pytest.raises(stoker.ModelError, match=r"model\.safetensors has changed"):
        pin({"topic": {"model": loaded}}, None, {})


def test_a_worker_keeps_a_model_and_drops_stale_ones(tiny_model, tmp_path):
    folder = shutil.copytree(tiny_model, tmp_path / "model")

    def model_for(**options):
        return worker.worker_for(pin(folder, None, EXACT | options)[0], ASSIGNMENT).model

    first = weakref.ref(model_for())
    assert model_for(column="body", prefix="x") is first()
    (folder / "vocab.txt").touch()
    assert model_for() is not first()
    model_for(max_length=9)
    assert first() is None


def test_what_a_worker_lacks_is_named(tiny_model, tmp_path):
    folder = shutil.copytree(tiny_model, tmp_path / "model")
    spec, _ = pin(folder, None, EXACT)
    with pytest.raises(stoker.UsageError, match=r"the driver has stoker 0\.0\.0, but a worker has"):
        worker.worker_for(replace(spec, version="0.0.0"), ASSIGNMENT)
    shutil.rmtree(folder)
    with pytest.raises(stoker.ModelError, match=r"a worker cannot see .*leave out ship=False"):
        worker.worker_for(spec, ASSIGNMENT)
    trace = "Traceback (most recent call last):\nModuleNotFoundError: No module named 'stoker'\n"
    assert "workers cannot import stoker;" in str(shards.plain_error(RuntimeError(trace), "Spark"))


PLACING = """
    import json, sys, weakref, pytest, stoker
    from stoker._cluster.model_spec import pin
    from stoker._cluster.assignment import DeviceAssignment
    from stoker._cluster.worker import worker_for

    def on(gpus, share=1, **options):
        return worker_for(pin(sys.argv[1], None, options)[0], DeviceAssignment("e", 3, gpus, share))
"""


def test_a_gpu_that_is_assigned_but_missing(tiny_model):
    script = """
    assert on(["0"]).model.settings["device"] == "cpu"
    assert "a GPU goes unused" in on(["0"]).notes[0]
    assert on(None, max_length=9).notes == []
    with pytest.raises(stoker.DeviceError, match="`device` cuda, on "):
        on(["0"], device="cuda")
    """
    run_script(PLACING + script, tiny_model, env={"CUDA_VISIBLE_DEVICES": ""})


@pytest.mark.skipif(not simulated_gpus(), reason="this build has no GPU kernels")
class TestOnSimulatedGpus:
    def test_a_reused_worker_follows_its_tasks(self, tiny_model):
        script = """
    first = weakref.ref(on(["0"]).model)
    settings = on(["1"], 0.25).model.settings
    assert first() is None
    assert [settings[n] for n in ("device", "gpu_memory_fraction", "threads")] == ["cuda:1", .25, 3]
    uuid = stoker._native.list_gpus()[0][0][0]
    assert on([uuid]).model.settings["device"] == "cuda:0"
    assert on([]).model.settings["device"] == "cpu"
    with pytest.raises(stoker.DeviceError, match="assigned GPU '2', but .* has 2 visible"):
        on(["2"])
    with pytest.raises(stoker.DeviceError, match="bytes. is free.* has 0.0001 of the GPU, so"):
        on(["0"], 0.0001)
    """
        run_script(PLACING + script, tiny_model, env=simulated_gpus())

    def test_without_scheduling_the_workers_spread_out(self, tiny_model, monkeypatch):
        for name, value in simulated_gpus().items():
            monkeypatch.setenv(name, value)
        script = (
            "if True:" + PLACING + "    print(on(None).placement['device'], flush=True); input()"
        )
        command = [sys.executable, "-c", script, tiny_model]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        workers = [subprocess.Popen(command, **pipes) for _ in range(2)]
        devices = {process.stdout.readline().strip() for process in workers}
        for process in workers:
            process.communicate("\n")
        assert devices == {"cuda:0", "cuda:1"}


class TestTotals:
    @pytest.fixture
    def report(self, loaded_model):
        """Of a task on one GPU, from `start` to `end`, that waited for its rows."""
        stats = []
        loaded_model.predict(["a"], on_stats=stats.append)
        stats[0]["stages"]["read"]["limiting_seconds"] = 99

        def make(executor, gpu, start, end, busy_seconds):
            use = {"device": "cuda:0", "busy_seconds": busy_seconds}
            task = stats[0] | {"run_seconds": end - start}
            return worker.Report(executor, "host", [gpu], task, start, end, None, {gpu: use}, 1, [])

        return make

    def test_pauses_between_actions_are_not_idle_time(self, report, caplog):
        totals = Totals(cluster_gpus=1)
        for task in [("a", "0", 0, 10, 4), ("a", "0", 5, 20, 12), ("a", "0", 500, 520, 20)]:
            totals.add(report(*task))
        totals.warn_if_idle()
        stats = json.loads(json.dumps(totals.as_dict()))
        assert (stats["rows"], stats["run_seconds"], stats["warnings"]) == (3, 40, [])
        assert stats["executors"]["a"]["gpus"][0]["busy_share"] == 0.9
        assert not caplog.text

    def test_each_models_share_is_of_the_summed_seconds(self, report):
        totals = Totals()
        for seconds in [(1, 1), (1, 5)]:
            task = report("a", "0", 0, 10, 4)
            (entry,) = task.stats["models"]
            task.stats["models"] = [
                entry | {"name": name, "model_seconds": n, "tokens": 10 * n}
                for name, n in zip("xy", seconds, strict=True)
            ]
            totals.add(task)
        found = [
            (each["name"], each["share"], each["tokens"]) for each in totals.as_dict()["models"]
        ]
        assert found == [("x", 0.25, 20), ("y", 0.75, 60)]

    def test_gpus_without_a_task_are_idle(self, report, caplog):
        totals = Totals(cluster_gpus=4)
        totals.add(report("a", "0", 0, 100, 90))
        totals.add(report("b", "1", 0, 10, 10))
        totals.warn_if_idle()
        totals.warn_if_idle()
        assert caplog.messages == totals.as_dict()["warnings"]
        assert "(4 in all, busy for 25% of 100 s): for 72% of that time they had no" in caplog.text
        assert "and 2 never had any" in caplog.text

    def test_a_stage_is_blamed_only_for_idling_within_tasks(self, report):
        totals = Totals(cluster_gpus=None)
        totals.add(report("a", "0", 0, 100, 20))
        assert re.search(
            r"20% of the time they were held\): the read stage took \d+% .* rows arrive too slowly",
            totals.as_dict()["warnings"][0],
        )

    def test_a_gpu_that_joins_late_is_not_idle_before(self, report):
        totals = Totals(cluster_gpus=None)
        totals.add(report("a", "0", 0, 100, 60))
        totals.add(report("b", "1", 90, 100, 6))
        assert [gpu["busy_share"] for gpu in totals.as_dict()["gpus"]] == [0.6, 0.6]
        assert totals.as_dict()["warnings"] == []


class SpeculativeCluster:
    """A cluster that runs every task twice at once, and again after the first has ended."""

    ship = staticmethod(lambda spec: spec)
    slots = staticmethod(lambda: 3)
    gpus = staticmethod(lambda: 0)

    def map(self, function, count, is_probe=False):
        if count == 1:
            return [function(0, ASSIGNMENT)]
        results = []
        with ThreadPoolExecutor(2) as pool:
            for index in range(count):
                _, second = pool.map(function, [index] * 2, [ASSIGNMENT] * 2)
                results.append(second)
                assert function(index, ASSIGNMENT).stats["rows"] == 0
        return results


def test_speculative_tasks_lose_no_part_even_with_overwrite(tiny_model, loaded_model, tmp_path):
    table = write_files(tmp_path / "in", [200, 200], row_group_size=20)
    files = {"input": tmp_path / "in", "output": tmp_path / "out", "overwrite": True}
    for prefix in ("old_", ""):
        keywords = files | EXACT | {"prefix": prefix, "partitions": 4, "part_rows": 30}
        assert shards.run(lambda _: SpeculativeCluster(), tiny_model, None, keywords, True, None)[
            "complete"
        ]
    assert_embedded(pq.read_table(files["output"]), table, loaded_model)


@pytest.mark.parametrize("kind", ["parquet", "delta"])
def test_speculative_tasks_update_a_table_once(kind, tmp_path):
    def run(model, source, output, **options):
        keywords = {"input": source, "output": output, "output_format": kind, **options}
        return shards.run(lambda _: SpeculativeCluster(), model, None, keywords, True, None)

    job = DailyJob(tmp_path)
    model = counting_model(tmp_path / "log", version=1)
    for first, options in [(0, {}), (5, {}), (9, {"overwrite": True})]:
        for n in range(3):
            job.put(n, posts(40, 100 * n + first))
        assert run(model, job.input, job.output, incremental=True, part_rows=15, **options)[
            "complete"
        ]
        twice = [2 * (100 * n + first + i) for n in range(3) for i in range(40)]
        assert [row["twice"] for row in job.rows()] == twice
    assert kind != "delta" or job.table().version() == 2


def test_overwrite_makes_a_partitioned_folder_flat(tmp_path):
    job = DailyJob(tmp_path)
    job.put("a", posts(50).append_column("k", [["x"] * 50]))
    job.model = counting_model(tmp_path / "log", version=1)
    job.run(partition_by=["k"])
    keywords = {"input": job.input, "output": job.output, "overwrite": True, "part_rows": 20}
    shards.run(lambda _: SpeculativeCluster(), job.model, None, keywords, True, None)
    assert not list(job.output.glob("k=*"))
    assert [row["twice"] for row in job.rows()] == list(range(0, 100, 2))


def test_a_worker_loads_the_drivers_version_or_none(tiny_model, tmp_path):
    weights = shutil.copytree(tiny_model, tmp_path / "model") / "model.safetensors"
    spec, local = pin(weights.parent, None, EXACT)
    weights.touch()  # As a node's own copy has another time.
    spec.load({}).close()
    weights.write_bytes(weights.read_bytes()[:-4] + bytes(4))
    for step in (lambda: spec.load({}), spec.artifacts["", "model"].archive):
        with pytest.raises(stoker.ModelError, match="not those that the job began with"):
            step()
    with pytest.raises(stoker.ModelError, match=r"model\.safetensors has changed"):
        pin(local, None, {})


def test_the_flags_for_reading_reach_every_shard(tiny_model, tmp_path, monkeypatch):
    flags = {"no_header": True, "quoting": "none", "rows_at": "data", "sheet": "a", "limit": 3}
    seen = []

    def run(role, options, *_):
        seen.append({name: options[name] for name in flags})
        raise KeyError

    prepared = shards._Preparation({"resumed_rows": 0}, 1, False, [], None)
    monkeypatch.setattr(shards._Job, "prepare", lambda *_: prepared)
    monkeypatch.setattr(shards, "run_as", run)
    keywords = {"input": tmp_path / "in", "output": tmp_path / "out", **flags}
    with pytest.raises(KeyError):
        shards.run(lambda _: SpeculativeCluster(), tiny_model, None, keywords, True, 1)
    assert seen == [flags]
