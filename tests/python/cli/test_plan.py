"""`stoker plan` and stoker.plan from outside. tests/cluster/ has the rules themselves."""

import gzip
import json
import pickle
import subprocess

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from cluster_support import task_case

CLUSTER = ["--nodes", 2, "--cores", 24, "--gpus", 4]
AWKWARD_PATH = '/opt/it\'s a "gpu" $(touch x) `id` \\dir;#é/find.sh'


@pytest.fixture
def plan_of(run_stoker):
    return lambda *flags: json.loads(run_stoker("plan", *flags, "--json").stdout)


@pytest.fixture
def stoker():
    return pytest.importorskip("stoker", reason="the wheel is not installed")


def test_every_setting_has_a_reason_and_is_shown_with_it(run_stoker, plan_of, sample_posts):
    plan = plan_of(*CLUSTER, "--input", sample_posts)
    assert plan["spark"]["spark.executor.cores"] == "6"
    assert all(isinstance(value, str) for value in plan["spark"].values())
    assert plan["partitions"]["count"] % plan["slots"] == 0
    text = run_stoker("plan", *CLUSTER, "--input", sample_posts).stdout
    for key, value in (plan["spark"] | plan["spark_worker"] | plan["ray"]).items():
        assert f"  {key}={value}\n      {plan['reasons'][key]}\n" in text


def test_conf_flags_pass_through_a_shell_unchanged(run_stoker, plan_of, tmp_path):
    flags = [*CLUSTER, "--cluster-manager", "yarn", "--discovery-script", AWKWARD_PATH]
    pasted = run_stoker("plan", *flags, "--format", "conf").stdout
    shell = subprocess.check_output(["sh", "-c", f"printf '%s\\n' {pasted}"], cwd=tmp_path)
    settings = plan_of(*flags)["spark"]
    assert AWKWARD_PATH in settings.values()
    assert shell.decode().splitlines() == [
        word for key, value in settings.items() for word in ("--conf", f"{key}={value}")
    ]


def test_the_databricks_form_is_only_json_and_its_notes_are_still_told(run_stoker, plan_of):
    result = run_stoker("plan", *CLUSTER, "--format", "databricks")
    settings = plan_of(*CLUSTER, "--cluster-manager", "databricks")["spark"]
    assert json.loads(result.stdout) == {"num_workers": 2, "spark_conf": settings}
    assert "--gpu-memory" in result.stderr
    assert "in the cluster are affected by spark.task.resource.gpu.amount" in result.stderr


def test_a_single_node_on_databricks_gets_no_gpu_amounts(run_stoker):
    result = run_stoker("plan", "--nodes", 0, "--cores", 48, "--gpus", 4, "--format", "databricks")
    cluster = json.loads(result.stdout)
    assert (cluster["num_workers"], cluster["spark_conf"]["spark.master"]) == (0, "local[*, 4]")
    assert cluster["spark_conf"]["spark.task.cpus"] == "6"
    assert "gpu" not in result.stdout


@pytest.mark.parametrize(
    ("manager", "task_scope"), [("standalone", "application"), ("databricks", "cluster")]
)
def test_every_format_marks_what_affects_other_jobs(stoker, sample_posts, manager, task_scope):
    keywords = {"cores": 24, "gpus": 4, "for_": "udf", "cluster_manager": manager}
    plan = stoker.plan(**keywords, input=sample_posts)
    marks = plan["affects_other_jobs"]
    for key in plan["spark"]:
        if key.startswith(("spark.task.", "spark.sql.", "spark.databricks.")):
            assert marks[key]["scope"] == (task_scope if ".task." in key else "session")
    assert not marks.keys() & {*plan["ray"], "spark.worker.resource.gpu.discoveryScript"}

    defaults = str(stoker.plan(**keywords, input=sample_posts, format="defaults"))
    for key, mark in marks.items():
        line = f"affects other jobs in the {mark['scope']}: {mark['effect']}\n"
        assert f"{plan['reasons'][key]}\n      ! {line}" in str(plan)
        assert f"# {line}{key} " in defaults
        assert any(f"in the {mark['scope']}" in note and key in note for note in plan["notes"])


def test_the_discovery_script_lists_the_gpus_or_fails(run_stoker, tmp_path):
    script = run_stoker("plan", *CLUSTER, "--format", "script").stdout

    def discover(nvidia_smi, **env):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{nvidia_smi}\n")
        (tmp_path / "nvidia-smi").chmod(0o755)
        env["PATH"] = f"{tmp_path}:/usr/bin:/bin"
        return subprocess.run(["sh", "-c", script], env=env, capture_output=True, check=False)

    assert json.loads(discover("seq 0 2").stdout) == {"name": "gpu", "addresses": ["0", "1", "2"]}
    # An address is a position among the GPUs that CUDA sees.
    assert json.loads(discover("echo 2").stdout)["addresses"] == ["0"]
    limited = discover("seq 0 3", CUDA_VISIBLE_DEVICES="3,GPU-1c")
    assert json.loads(limited.stdout)["addresses"] == ["0", "1"]
    assert discover("echo No devices were found; exit 6").returncode == 6


def test_rows_are_counted_in_parquet_and_estimated_in_text(plan_of, tmp_path):
    rows = [{"text": f"{index:06} " * 20, "other": "x" * 500} for index in range(3000)]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "a.parquet", row_group_size=700)
    lines = "".join(json.dumps(row) + "\n" for row in rows).encode()
    (tmp_path / "a.jsonl").write_bytes(lines)
    (tmp_path / "a.jsonl.gz").write_bytes(gzip.compress(lines))

    for name, is_exact in [("a.parquet", True), ("a.jsonl", False), ("a.jsonl.gz", False)]:
        profile = plan_of(*CLUSTER, "--input", tmp_path / name, "--column", "text")["input"]
        assert profile["rows_are_exact"] == is_exact
        assert profile["rows"] == pytest.approx(3000, rel=0 if is_exact else 0.02)
        assert 140 <= profile["row_bytes"] <= 150
    assert plan_of(*CLUSTER, "--input", tmp_path / "a.parquet")["input"]["row_bytes"] > 640


def test_a_image_file_is_a_row_of_its_size(plan_of, tmp_path):
    for index in range(4):
        (tmp_path / f"{index}.jpg").write_bytes(bytes(200_000 * index + 100_000))
    plan = plan_of(*CLUSTER, "--input", tmp_path)
    assert (plan["input"]["rows"], plan["input"]["row_bytes"]) == (4, 400_000)
    assert plan["spark"]["spark.sql.execution.arrow.maxRecordsPerBatch"] == "32"


def test_only_a_model_that_embeds_changes_how_parquet_is_written(plan_of, tiny_model, tmp_path):
    key = "spark.sql.parquet.writeLegacyFormat"
    assert plan_of(*CLUSTER, "--model", tiny_model)["spark"][key] == "true"
    reranker, _, _ = task_case("rerank", tmp_path, tiny_model)
    assert key not in plan_of(*CLUSTER, "--model", reranker)["spark"]


def test_a_models_needs_bound_the_tasks_on_a_gpu(plan_of, tiny_model):
    flags = ["--cores", 8, "--gpus", 1, "--gpu-memory", "4GiB", "--for", "udf"]
    assert plan_of(*flags)["tasks_per_gpu"] == 4
    assert plan_of(*flags, "--model", tiny_model)["tasks_per_gpu"] == 2
    assert plan_of(*flags, "--model", tiny_model, "--batch-size", 4096)["tasks_per_gpu"] == 1
    assert plan_of(*flags, "--task-gpu-memory", "3GiB")["tasks_per_gpu"] == 1

    def needs(*more):
        return plan_of(*CLUSTER, "--model", tiny_model, *more)["task_gpu_memory_bytes"]

    assert needs("--batch-tokens", 512) < needs() < needs("--batch-tokens", 2**20)


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["--gpus", 4], 2, "--cores is required"),
        (["--cores", "--gpus", 4], 2, "--cores needs a value"),
        (["--cores", 0], 2, "--cores takes a whole number"),
        (["--cores", 8, "--nodes", 0], 2, "needs --cluster-manager databricks"),
        (["--cores", 8, "--gpu", 1], 2, "did you mean --gpus"),
        (["--cores", 8, "--memory", 64], 2, "--memory takes a size"),
        (["--cores", 8, "--gpu-memory", "24GB"], 2, "needs --gpus"),
        (["--cores", 8, "--format", "script"], 2, "needs no discovery script"),
        (["--cores", 8, "--format", "conf", "--json"], 2, "not both"),
        (["--cores", 8, "--discovery-script", "a\nspark.master x"], 2, "on one line"),
        (["--cores", 8, "--input", "-"], 2, "standard input"),
        (["--cores", 8, "--input", "missing/"], 1, "missing/ does not exist"),
    ],
)
def test_mistakes_are_named(run_stoker, flags, status, message):
    result = run_stoker("plan", *flags, status=status)
    assert message in result.stderr
    assert not result.stdout


def test_python_gives_what_the_command_does(stoker, run_stoker, plan_of, sample_posts):
    keywords = {"nodes": 2, "cores": 24, "gpus": 4, "for_": "udf", "input": sample_posts}
    flags = [*CLUSTER, "--for", "udf", "--input", sample_posts]
    plan = stoker.plan(**keywords)
    assert plan | {"notes": []} == plan_of(*flags) | {"notes": []}
    assert "`gpu_memory`" in str(plan)
    assert str(pickle.loads(pickle.dumps(plan))) == str(plan)
    pasted = run_stoker("plan", *flags, "--format", "conf").stdout
    assert f"{stoker.plan(**keywords, format='conf')}\n" == pasted

    with pytest.raises(stoker.UsageError, match="`for_` takes one of"):
        stoker.plan(cores=8, for_="pandas")
    with pytest.raises(stoker.UsageError, match="did you mean 'cores'"):
        stoker.plan(core=8)
