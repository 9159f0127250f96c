"""The bundle for a machine with a GPU: packed, unpacked and rehearsed as a user would."""

import dataclasses
import json
import os
import select
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[3]
MIB = 2**20


@pytest.fixture(autouse=True)
def benchmark_on_path(monkeypatch):
    monkeypatch.syspath_prepend(CHECKOUT)


@pytest.fixture(scope="module")
def archive(build_folder, tmp_path_factory):
    if not (build_folder / "tests/cuda/simulated").is_dir():
        pytest.skip("this build has no GPU kernels")
    (wheel,) = CHECKOUT.glob("dist/*.whl")
    file = tmp_path_factory.mktemp("bundle") / "stoker-gpu.tar.gz"
    pack = ["-m", "bench.gpu.pack", "--build", build_folder, "--wheel", wheel, "--output", file]
    subprocess.run([sys.executable, *pack], cwd=CHECKOUT, check=True)
    return file


@pytest.fixture(scope="module")
def bundle(archive):
    subprocess.run(["tar", "xzf", archive], cwd=archive.parent, check=True)
    return archive.parent / "stoker-gpu"


@pytest.fixture
def altered(bundle, tmp_path):
    """altered(path, text) gives a copy of the bundle in which that file has this text."""

    def alter(path, text):
        copy = shutil.copytree(bundle, tmp_path / "copy", symlinks=True, copy_function=os.link)
        (file,) = copy.glob(path)
        file.rename(f"{file}.original")
        file.write_text(text)
        file.chmod(0o755)
        return copy

    return alter


@pytest.fixture
def visit(tmp_path):
    """Runs a bundle, and gives its record and its report."""

    def run(bundle, *flags, status):
        # The caller's folder may be a checkout, whose `bench` must not stand in for the bundle's.
        (tmp_path / "bench").mkdir()
        (tmp_path / "bench/__init__.py").write_text("raise ImportError('not the bundle')")
        (tmp_path / "scratch").mkdir()
        variables = {"PYTHON": sys.executable, "TMPDIR": "scratch", "CUDA_VISIBLE_DEVICES": ""}
        command = [bundle / "run", "--output", "found", *flags]
        ended = subprocess.run(command, cwd=tmp_path, env=os.environ | variables, check=False)
        report = (tmp_path / "found/report.md").read_text()
        assert ended.returncode == status, report
        assert not any((tmp_path / "scratch").iterdir())
        return json.loads((tmp_path / "found/report.json").read_text()), report

    return run


def statuses(record):
    return {name: step["status"] for name, step in record["steps"].items()}


def test_the_archive_is_small_and_stands_alone(archive, bundle):
    assert archive.stat().st_size < 56 * MIB
    links = [path for path in bundle.rglob("*") if path.is_symlink()]
    assert all(link.resolve(strict=True).is_relative_to(bundle.resolve()) for link in links)
    assert bundle / "site-packages/stoker/lib/libdnnl-stoker.so.3" in links


def test_a_rehearsal_passes_every_step(bundle, visit, tmp_path):
    from bench.gpu.steps import all_steps

    record, report = visit(bundle, "--rehearse", status=0)
    assert statuses(record) == {step.name: "passed" for step in all_steps(rehearsal=True)}
    sizes = [file.stat().st_size for file in (tmp_path / "found").iterdir()]
    assert len(sizes) <= 8
    assert max(sizes) < 16 * MIB
    assert 0 < record["written_bytes"] < 100e6
    assert "meaningless" in report
    assert "not measured" not in report
    assert "| yes" not in report

    def found(step, kind):
        return record["steps"][step]["findings"][kind]

    assert [*found("accuracy/BERT-base", "accuracy")][:3] == ["fp16", "bf16", "fp32"]
    assert len(found("adapter/pytorch", "accuracy")) == 3
    assert {*found("families", "accuracy")} == {"Llama", "ViT"}
    assert {*found("labels", "accuracy")} == {*found("labels", "runs")} == {"answers", "questions"}
    assert len(found("headline/Qwen3-0.6B", "runs")["posts"]) == 2
    for kind, length in [("25 tokens", 25), ("512 tokens", 512)]:
        stats = found("lengths/MiniLM-L6", "runs")[kind][0]
        assert stats["tokens"] == length * stats["rows"]
    for kernel in [
        "gemm_fp16_64x128_bias_gelu",
        "gemm_fp16_64x32_residual",
        "add_norm_narrow_fp16",
    ]:
        line = next(line for line in report.splitlines() if line.startswith(f"| {kernel} "))
        assert line.split("|")[-2].strip() in ("compute", "memory")
    for step in ["short-jobs", "package"]:
        variants = found(step, "runs").values()
        whole, split = (sum(stats["model_batches"] for stats in runs) for runs in variants)
        assert whole < split, f"whole_tail_batches did nothing in {step}"


FAULTY_PROGRAM = """#!/bin/sh
case "$*" in
  *BERT*bf16*) echo "no bf16 today" >&2; exit 1 ;;
  *BERT*fp32*) "$0.original" "$@" | tac; exit ;;
  *MiniLM-L6-narrow*) kill -SEGV $$ ;;
  *"--output -"* | devices*) exec "$0.original" "$@" ;;
esac
"$0.original" "$@" || exit
while [ "$1" != --stats ]; do shift; done
sed -i 's/"sm_90"/"sm_90 (fallback)"/' "$2"
"""


def test_faults_fail_their_own_steps_and_a_fallback_meets_no_target(altered, visit):
    faulty = altered("bin/stoker", FAULTY_PROGRAM)
    limits = ["--steps", "accuracy", "headline", "--models", "BERT-base", "MiniLM-L6"]
    record, report = visit(faulty, "--rehearse", *limits, status=1)
    assert {name: status for name, status in statuses(record).items() if status != "passed"} == {
        "accuracy/BERT-base": "failed",
        "sizing/MiniLM-L6": "failed",
        "headline/BERT-base": "failed",
        "headline/MiniLM-L6": "skipped",
    }
    checks = record["steps"]["accuracy/BERT-base"]["findings"]
    assert [*checks["failure"]] == ["bf16", "fp32"]
    assert "no bf16 today" in checks["failure"]["bf16"][0]
    assert "past the bound" in checks["failure"]["fp32"][0]
    assert record["steps"]["headline/BERT-base"]["findings"]["runs"]["posts"]
    target = next(line for line in report.splitlines() if "BERT-base, posts: tokens/s" in line)
    assert "no: not the fast path (sm_90 (fallback))" in target


def test_without_a_gpu_a_real_run_says_why_and_times_nothing(bundle, visit):
    record, report = visit(bundle, "--steps", "tests", status=1)
    assert statuses(record) == {"device": "failed", "tests": "skipped"}
    assert "# stoker on no GPU" in report


@pytest.mark.parametrize(
    ("tag", "status"),
    [("cp39-cp39", "skipped"), ("cp399-abi3", "skipped"), ("cp39-abi3", "passed")],
)
def test_a_wheel_for_another_python_is_skipped_with_the_reason(altered, visit, tag, status):
    other = altered("site-packages/*.dist-info/WHEEL", f"Tag: {tag}-linux_x86_64\n")
    record, report = visit(other, "--rehearse", "--steps", "wheel", status=0)
    assert statuses(record) == {"wheel": status}
    assert ("the wheel is for Python 3.9" in report) == (status == "skipped")


def shell_step(name, script, needs=(), seconds=60):
    """The script has its deadline as $0, and the file for its findings as $1."""
    from bench.gpu.schedule import Step

    return Step(name, seconds, needs, ["sh", "-c", script], os.environ)


def test_a_step_that_hangs_or_fails_is_recorded_and_skips_only_its_dependants(tmp_path):
    from bench.gpu import schedule

    os.mkfifo(tmp_path / "held")
    held = os.open(tmp_path / "held", os.O_RDONLY | os.O_NONBLOCK)
    hang = (
        """printf '["notes", "before", 1]\\n["cut' > "$1"; trap '' TERM; sleep 600 >held & wait"""
    )
    steps = [
        shell_step("hangs", hang, seconds=1.5),
        shell_step("crashes", "yes | head -c 20000000; echo last words; kill -SEGV $$"),
        shell_step("child", "true", ["hangs"]),
        shell_step("grandchild", "true", ["child"]),
        shell_step("free", "true"),
        shell_step("needs free", "true", ["free"]),
        shell_step("needs both", "true", ["free", "crashes"]),
    ]
    outcomes, logs = zip(*schedule.run(steps, tmp_path, 600), strict=True)
    assert [(outcome["status"], outcome["reason"]) for outcome in outcomes] == [
        ("timed out", "it was killed after 3 s"),
        ("failed", "it ended with status -11"),
        ("skipped", "it needs hangs"),
        ("skipped", "it needs child"),
        ("passed", ""),
        ("passed", ""),
        ("skipped", "it needs crashes"),
    ]
    assert outcomes[0]["findings"] == {"notes": {"before": [1]}}
    assert logs[1].endswith("last words\n")
    assert len(logs[1]) == schedule.MOST_LOG_BYTES
    # The pipe ends only once the step's own child is gone.
    assert select.select([held], [], [], 60)[0]
    assert os.read(held, 1) == b""
    os.close(held)


def test_a_step_that_hangs_leaves_later_steps_their_time(tmp_path):
    from bench.gpu import schedule

    steps = [shell_step("hangs", "sleep 600", seconds=2), shell_step("later", "true", seconds=58)]
    (hung, _), (later, _) = schedule.run(steps, tmp_path, 60)
    assert (hung["status"], later["status"]) == ("timed out", "passed")
    assert hung["limit"] <= 2
    ((late, _),) = schedule.run(steps[1:], tmp_path, 0)
    assert late["status"] == "out of time"


def test_when_time_is_short_the_first_steps_have_it(tmp_path):
    from bench.gpu import schedule

    steps = [shell_step(name, "true", seconds=20) for name in "abcde"]
    steps[0] = dataclasses.replace(steps[0], is_essential=True)
    limits = [outcome["limit"] for outcome, _ in schedule.run(steps, tmp_path, 70)]
    assert limits[:2] == [60, 20]


def test_the_steps_fit_nine_minutes_and_their_logs_one_file():
    from bench.gpu import schedule, sizes
    from bench.gpu.steps import all_steps

    steps = list(all_steps(rehearsal=False))
    assert sum(step.seconds for step in steps) <= sizes.REAL.total_seconds <= 9 * 60 - 15
    assert sizes.REHEARSAL.total_seconds <= 5 * 60 - 15
    assert len(steps) * schedule.MOST_LOG_BYTES < 15 * MIB


def test_a_choice_of_models_leaves_out_the_steps_of_the_others():
    from bench.gpu.sizes import MODELS
    from bench.gpu.steps import all_steps

    for model in MODELS:
        steps = list(all_steps(False, [model]))
        names = {step.name for step in steps}
        assert {"tests", "families", "pytorch", f"headline/{model}"} <= names
        assert not any(other in name for name in names for other in {*MODELS} - {model})
        assert all(names.issuperset(step.needs) for step in steps)
        assert ("package" in names, "host" in names) == (model == "BERT-base", model == "MiniLM-L6")


def test_the_program_is_shown_the_cublas_of_pytorchs_wheels(monkeypatch, tmp_path):
    from bench.gpu import jobs
    from bench.gpu.context import Context

    (tmp_path / "nvidia/cublas/lib").mkdir(parents=True)
    (tmp_path / "nvidia/cublas/lib/libcublasLt.so.12").touch()
    (tmp_path / "torch/lib").mkdir(parents=True)
    monkeypatch.setattr(sys, "path", [str(tmp_path)])
    monkeypatch.setenv("LD_LIBRARY_PATH", "/driver")
    environment = jobs.environment(Context(tmp_path, False, 0, tmp_path))
    assert environment["LD_LIBRARY_PATH"] == f"{tmp_path}/nvidia/cublas/lib:/driver"


@pytest.mark.parametrize(
    ("processor", "settings", "notices", "problems"),
    [
        ("H100", {}, "", []),
        ("H100", {}, "cuda:0: some rows overflow fp16, and are done again", ["overflow fp16"]),
        ("H100", {"precision": "fp32"}, "", ["ran on H100 in fp32"]),
        ("Xeon", {"device": "cpu"}, "", ["ran on Xeon in fp16"]),
        ("Simulated GPU 90", {}, "", ["ran on Simulated GPU 90 in fp16"]),
    ],
)
def test_only_the_real_gpus_fast_path_counts(tmp_path, processor, settings, notices, problems):
    from bench.gpu import jobs
    from bench.gpu.context import Context

    fast = {"device": "cuda:0", "precision": "fp16", "instruction_set": "sm_90"}
    stats = {"processor": processor, "settings": fast | settings}
    assert jobs.problems(Context(tmp_path, False, 0, tmp_path), stats, notices, "fp16") == problems
    assert jobs.problems(Context(tmp_path, False, 0, tmp_path), stats, notices, "auto") == problems


def profile_of(launches, *shape):
    """Of ten rows of 100 tokens."""
    from bench.gpu.sizes import Shape

    work = {"rows": 10, "tokens": 1000, "squared_lengths": 100_000}
    return {
        "work": work | {"shape": dataclasses.asdict(Shape(*shape))},
        "kernels": [{"name": k, "launches": n, "seconds": 1} for k, n in launches.items()],
    }


def test_the_floors_of_the_kernels_are_those_worked_out_by_hand():
    from bench.gpu.roofline import kernels

    # Two passes, of two layers.
    launches = {
        "embed_norm_fp16": 2,
        "gemm_fp16_64x256_bias_gelu": 4,
        "gemm_fp16_64x64_residual": 4,
        "add_norm_fp16": 8,
        "attend_short_64_fp16": 2,
        "attend_long_64_fp16": 4,
        "gather_fp32": 2,
    }
    profile = profile_of(launches, "bert", 2, 64, 256, 1, 1, 64)
    floors = {k.name: (k.floor_seconds, k.bound) for k in kernels(profile, (40e6, 1e6))}
    assert floors == {
        "embed_norm_fp16": (0.256, "memory"),
        "gemm_fp16_64x256_bias_gelu": (1.6384, "compute"),
        "gemm_fp16_64x64_residual": (0.800768, "memory"),
        "add_norm_fp16": (1.024, "memory"),
        "attend_short_64_fp16 + attend_long_64_fp16": (1.28, "compute"),
        "gather_fp32": (None, ""),
    }
    assert {kernel.floor_seconds for kernel in kernels(profile, None)} == {None}


def test_a_decoders_floors_count_one_token_a_row_in_the_last_layer():
    from bench.gpu.roofline import kernels

    # One pass of four layers, with a width of 10, 40 values of queries and 20 of keys.
    launches = {
        "embed_norm_fp16": 1,
        "gemm_fp16_10x80": 3,
        "gemm_fp16_10x40": 2,  # The last layer's keys and values, and its queries.
        "gemm_fp16_10x60_gated": 3,
        "gemm_fp16_10x60": 1,
        "gate_fp16": 1,
        "gemm_fp16_30x10": 4,
        "residual_norm_fp16": 8,
        "rope_fp16": 5,
        "attend_long_128_fp16": 4,
    }
    profile = profile_of(launches, "qwen3", 4, 10, 30, 4, 2, 10)
    operations = {k.name: k.floor_seconds for k in kernels(profile, (1, 1e30))}
    assert operations["gemm_fp16_10x40"] == 2 * 1010 * 10 * 40
    assert operations["gemm_fp16_10x60_gated"] == 2 * 3000 * 10 * 60
    assert operations["attend_long_128_fp16"] == 4 * 40 * (3 * 50_000 + 1000)
    assert {k.name: k.floor_seconds for k in kernels(profile, (1e30, 2))} == {  # In values.
        "embed_norm_fp16": 1000 * 20,
        "gemm_fp16_10x80": 3000 * 90 + 3 * 800,
        "gemm_fp16_10x40": 1010 * 50 + 2 * 400,
        "gemm_fp16_10x60_gated": 3000 * 40 + 3 * 600,
        "gemm_fp16_10x60": 10 * 70 + 600,
        "gate_fp16": 10 * 90,
        "gemm_fp16_30x10": 3010 * 40 + 4 * 300,
        "residual_norm_fp16": 6020 * 60,
        "rope_fp16": 2 * (3010 * 40 + 4000 * 20),
        "attend_long_128_fp16": 2 * (3010 * 40 + 4000 * 20),
    }


@pytest.mark.parametrize(
    ("tokens", "checks", "verdict"),
    [
        (3.1e6, {"accuracy": {"fp16": [{}]}}, "yes"),
        (2.9e6, {"accuracy": {"fp16": [{}]}}, "no"),
        (3.1e6, {"accuracy": {"fp16": [{}]}, "failure": {"bf16": [""]}}, "yes"),
        (
            3.1e6,
            {"accuracy": {"fp16": [{}]}, "failure": {"fp16": [""]}},
            "no: fp16 failed its check",
        ),
        (3.1e6, {}, "unknown: fp16 was not checked"),
    ],
)
def test_a_target_is_met_only_with_results_that_were_found_right(tokens, checks, verdict):
    from bench.gpu.report import targets

    timed = {"runs": {"posts": [{"tokens": tokens, "run_seconds": 1, "problems": []}]}}
    steps = {"accuracy/BERT-base": {"findings": checks}, "headline/BERT-base": {"findings": timed}}
    assert next(targets({"rehearsal": False, "steps": steps}))[-1] == verdict
