"""doctor and tune as a user meets them. tests/tuning/ tests their decisions on simulated jobs.

A verdict is asserted only where a sleep makes one side hundreds of times slower than the rest.
"""

import json
import signal
import subprocess
import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tomllib
from api_support import stoker

QUICK = {"budget": 0.3, "quiet": True}
SLEEP_A_ROW = 0.02


@pytest.fixture(scope="module")
def numbers(tmp_path_factory):
    path = tmp_path_factory.mktemp("numbers") / "numbers.parquet"
    pq.write_table(pa.table({"x": np.arange(4000, dtype=np.float32)}), path, row_group_size=500)
    return path


@pytest.fixture
def job(tiny_model, sample_posts):
    return ["--model", tiny_model, "--input", sample_posts, "--device", "cpu", "--budget", "0.3s"]


def test_doctor_reports_on_the_job_and_leaves_its_output_alone(run_stoker, job, tmp_path):
    run_stoker("run", *job[:-2], "--output", tmp_path / "done/", "--stats", tmp_path / "stats.json")
    stats = json.loads((tmp_path / "stats.json").read_text())
    before = {path: path.stat().st_mtime_ns for path in [tmp_path, *tmp_path.rglob("*")]}

    for output in ["done/", "new/parts/", "new.csv"]:
        flags = ["--output", f"{tmp_path}/{output}", "--overwrite", "--json"]
        found = json.loads(run_stoker("doctor", *job, *flags).stdout)
    assert before == {path: path.stat().st_mtime_ns for path in [tmp_path, *tmp_path.rglob("*")]}

    assert found["bottleneck"] in ("input", "model", "output")
    assert found["stages"].keys() == stats["stages"].keys()
    assert found["stage"] in found["stages"]
    assert min(found["rows_per_second"].values()) > 0
    assert min(found["multiply_adds_per_second"].values()) > 0
    assert found["input"]["bytes"] == job[3].stat().st_size
    assert {trial["kind"] for trial in found["trials"]} == {"job", "trivial", "model_alone"}


def test_doctor_prints_for_people(run_stoker, job):
    text = run_stoker("doctor", *job).stdout
    for words in ["this job", "the model alone", "of the measured peak", "for the whole input"]:
        assert words in " ".join(text.split())


@pytest.mark.parametrize("command", [stoker.doctor, stoker.tune])
@pytest.mark.parametrize("layout", [pa.string(), pa.dictionary(pa.int32(), pa.string())])
def test_the_projection_is_of_the_rows_that_run_then_writes(command, layout, tiny_model, tmp_path):
    texts = [None if row % 10 == 0 else f"row {row % 70}" for row in range(900)]
    pq.write_table(pa.table({"text": pa.array(texts).cast(layout)}), tmp_path / "in.parquet")
    job = {"model": tiny_model, "input": tmp_path / "in.parquet", "output": f"{tmp_path}/out/"}
    job |= {"part_rows": 100, "quiet": True}
    earlier = stoker.run(**job, shard="0/3")

    found = command(**job, budget=0.5)
    stats = stoker.run(**job)
    rows = found["input"]["estimated_rows"]
    assert found["input"]["resumed_rows"] == earlier["rows"]
    assert rows == pytest.approx(stats["rows"], rel=0.05)
    rate = found["rows_per_second"]["job" if command is stoker.doctor else "tuned"]
    assert found["projected_seconds"] * rate == pytest.approx(rows, abs=0.5)
    assert {"reused", "null", "resumed", "lengths"} <= {note["kind"] for note in found["notes"]}


@pytest.mark.parametrize("command", [stoker.doctor, stoker.tune])
def test_the_trace_is_of_the_trial_whose_stages_are_given(
    command, loaded_model, sample_posts, tmp_path
):
    found = command(loaded_model, sample_posts, trace=tmp_path / "trace.json", **QUICK)
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    microseconds = [event["dur"] for event in events if event["name"] == "model"]
    busy = found["stages"]["model"]["busy_seconds"]
    assert sum(microseconds) == pytest.approx(busy * 1e6, abs=len(microseconds))


def test_a_slow_model_is_the_bottleneck(numbers):
    def slow(x):
        time.sleep(SLEEP_A_ROW * len(x))
        return x

    with stoker.wrap(lambda: slow, batch_size=2) as model:
        found = stoker.doctor(model, numbers, budget=2)
    assert (found["bottleneck"], found["stage"]) == ("model", "model")
    assert found["projected_seconds"] > 0.8 * 4000 * SLEEP_A_ROW
    assert found["multiply_adds_per_second"] == {"model_alone": None, "peak": None}
    assert "the model alone" in str(found)


def test_slow_preparing_is_the_bottleneck(numbers):
    def slow(rows):
        time.sleep(SLEEP_A_ROW * len(rows))
        return rows["x"].to_numpy()

    with stoker.wrap(lambda: np.negative, prepare=slow, workers=1, threads=2) as model:
        found = stoker.doctor(model, numbers, budget=2)
    assert (found["bottleneck"], found["stage"]) == ("input", "prepare")


def test_the_rows_are_estimated_in_every_format(tiny_model, tmp_path):
    import pyarrow.csv
    import pyarrow.feather

    words = np.random.default_rng(0).integers(10**8, 10**9, 30_000)
    table = pa.table({"text": [f"row {word}" for word in words]})
    pq.write_table(table, tmp_path / "a.parquet")
    pyarrow.feather.write_feather(table, tmp_path / "a.arrow")
    pyarrow.csv.write_csv(table, tmp_path / "a.csv")
    lines = "".join(json.dumps(row) + "\n" for row in table.to_pylist()).encode()
    (tmp_path / "a.jsonl").write_bytes(lines)
    for name in ["a.jsonl.gz", "a.jsonl.zst"]:
        with pa.output_stream(tmp_path / name) as packed:
            packed.write(lines)
    for path in tmp_path.iterdir():
        found = stoker.tune(tiny_model, path, trivial=True, **QUICK)
        assert found["input"]["estimated_rows"] == pytest.approx(30_000, rel=0.25), path.name


def test_tune_saves_what_run_needs(run_stoker, job, tmp_path):
    prompt = 'a "b" \\ #c\n\x7fé'
    saved = tmp_path / "fast.toml"
    flags = ["--prompt", prompt, "--keep", "", "--precision", "fp32", "--overwrite", "--json"]
    flags += ["--stats", tmp_path / "of one run.json"]
    found = json.loads(run_stoker("tune", *job, *flags, "--lanes", 1, "--save", saved).stdout)
    given = {"model": str(job[1]), "input": [str(job[3])], "device": "cpu", "prompt": prompt}
    given |= {"keep": [], "precision": "fp32", "lanes": 1}
    assert tomllib.loads(saved.read_text()) == given | found["settings"]

    stats = tmp_path / "stats.json"
    run_stoker("run", "--config", saved, "--output", "-", "--prefetch", 77, "--stats", stats)
    in_force = json.loads(stats.read_text())["settings"]
    assert in_force.items() >= (given | found["settings"] | {"prefetch": 77}).items()


def test_tune_loads_once_keeps_to_one_lane_and_outlives_a_failure(numbers, tmp_path):
    made = []

    def factory():
        made.append(1)
        return model_of_few_rows

    def model_of_few_rows(x):
        if len(x) > 8:
            raise ValueError("too many rows")
        return x

    with stoker.wrap(factory, batch_size=8, threads=2) as model:
        found = stoker.tune(model, numbers, budget=3)
        assert model.predict({"x": [1.0] * 20}).num_rows == 20
    assert made == [1]
    assert all("lanes" not in trial["settings"] for trial in found["trials"])
    assert found["settings"].get("batch_size", 8) <= 8
    for trial in found["trials"]:
        if trial["settings"].get("batch_size", 0) > 8 and trial["rows"] > 64:
            pytest.fail("a failure went unnoticed")


@pytest.mark.parametrize(
    ("command", "flags", "words"),
    [
        ("doctor", ["--budget", "soon"], "--budget takes"),
        ("doctor", ["--budget", "0"], "--budget takes"),
        ("doctor", ["--save", "a.toml"], "no flag --save"),
        ("doctor", ["--budgte", "1"], "did you mean --budget"),
        ("tune", ["--lane", "1"], "did you mean --lanes"),
        ("tune", ["--save", "missing/a.toml"], "--save missing/a.toml cannot be written"),
        ("tune", ["--output", "a.xlsx"], "a.xlsx"),
    ],
)
def test_wrong_usage(run_stoker, job, tmp_path, command, flags, words):
    assert words in run_stoker(command, *job, *flags, status=2, cwd=tmp_path).stderr


def test_a_pipe_is_refused(run_stoker, tiny_model):
    flags = ["--model", tiny_model, "--input", "-", "--input-format", "jsonl"]
    result = run_stoker("doctor", *flags, input='{"text": "a"}\n', status=2)
    assert "read only once" in result.stderr


def test_an_interrupted_search_saves_nothing(stoker_command, tmp_path, numbers):
    (tmp_path / "waits.py").write_text(
        "import sys, time\n"
        "def make():\n"
        "    def model(x):\n"
        "        print('called', file=sys.stderr, flush=True)\n"
        "        time.sleep(0.05)\n"
        "        return x\n"
        "    return model\n"
    )
    command = [stoker_command, "tune", "--model", "waits:make", "--input", numbers, "--save", "a"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        for _ in range(3):
            assert process.stderr.readline() == "called\n"
        process.send_signal(signal.SIGINT)
        assert "interrupted" in process.stderr.read()
    assert process.returncode == 1
    assert not (tmp_path / "a").exists()
