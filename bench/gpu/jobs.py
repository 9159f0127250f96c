"""Runs the `stoker` program, and tells a run of the fast path from any other."""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bench.gpu.context import BUNDLE, Context
from bench.gpu.tables import Table

# Where PyTorch's wheels keep cuBLASLt: for CUDA 13, for CUDA 12, and in builds that bundle it.
CUBLAS_FOLDERS = ["nvidia/cu13/lib", "nvidia/cublas/lib", "torch/lib"]
# Without the first, a broken fp16 kernel that gave NaN would pass, with its rows redone in fp32.
SLOW_PATH_NOTICE = re.compile("overflow fp16|short of memory|ran out of memory")
DECODERS = ("gemma3_text", "llama", "mistral", "qwen2", "qwen3")
TIME_MARGIN = 1.2
NO_COLUMNS = ["--keep", ""]


@dataclass(frozen=True)
class Job:
    model: Path
    table: Table
    flags: Sequence[str] = ()
    variables: Mapping[str, str] = field(default_factory=dict)
    precision: str | None = "fp16"  # None swaps the model for `--trivial`, which needs no GPU.
    to_stdout: bool = False
    timeout: float | None = 15  # So that a job that hangs leaves the step time for others.


def disabling(*names: str) -> dict[str, str]:
    return {"STOKER_CUDA_DISABLE": ",".join(names)}


def environment(context: Context) -> dict[str, str]:
    """For the bundle's programs, which have no `sys.path` in which to look for cuBLASLt."""
    if context.rehearsal:
        simulated = {"LD_LIBRARY_PATH": str(BUNDLE / "simulated"), "CUDA_VISIBLE_DEVICES": "0"}
        return {**os.environ, **simulated}
    folders = [Path(packages, folder) for packages in sys.path for folder in CUBLAS_FOLDERS]
    found = [str(folder) for folder in folders if any(folder.glob("libcublasLt.so.*"))]
    path = os.pathsep.join(filter(None, [*found, os.environ.get("LD_LIBRARY_PATH")]))
    return {**os.environ, "LD_LIBRARY_PATH": path}


def call(
    context: Context,
    arguments: Sequence[Any],
    variables: Mapping[str, str],
    timeout: float | None = None,
) -> subprocess.CompletedProcess[str]:
    command = [str(BUNDLE / "bin/stoker"), *map(str, arguments)]
    print("$", *(f"{key}={value}" for key, value in variables.items()), shlex.join(command))
    try:
        ended = subprocess.run(
            command,
            env={**environment(context), **variables},
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=timeout,
            check=False,
        )
    except subprocess.TimeoutExpired as hung:
        said = (hung.stderr or b"").decode(errors="replace")
        raise TimeoutError(f"stoker was killed after {hung.timeout:.0f} s:\n{said}") from None
    print(ended.stderr)
    if ended.returncode != 0:
        raise RuntimeError(f"stoker ended with status {ended.returncode}:\n{ended.stderr}")
    return ended


def run(context: Context, job: Job) -> tuple[dict[str, Any], str]:
    """The job's stats, with `problems` and the monotonic time `started`; and what it printed."""
    folder = Path(tempfile.mkdtemp(dir=context.scratch))
    arguments = ["run", "--model", job.model, "--input", job.table.folder, "--no-reuse"]
    arguments += ["--output", "-" if job.to_stdout else folder / "output"]
    arguments += ["--stats", folder / "stats.json", *job.flags]
    if job.precision:
        arguments += ["--device", "cuda:0", "--precision", job.precision]
    else:
        arguments += ["--trivial"]
    try:
        started = time.monotonic()
        ended = call(context, arguments, job.variables, job.timeout)
        stats = json.loads((folder / "stats.json").read_text())
    finally:
        context.discard(folder)
    found = problems(context, stats, ended.stderr, job.precision) if job.precision else []
    if not _has_every_token(job, stats) or stats["failed_rows"]:
        found.append(
            f"{stats['tokens']} of {job.table.total(1)} tokens, {stats['failed_rows']} failed rows"
        )
    return stats | {"problems": found, "started": started}, ended.stdout


def _has_every_token(job: Job, stats: dict[str, Any]) -> bool:
    """A decoder's stats count the tokens that it computes, and not those that rows share."""
    table, tokens = job.table, int(stats["tokens"])
    if "--template" in job.flags:
        return bool(stats["rows"] == table.total(0))
    if json.loads((job.model / "config.json").read_text())["model_type"] in DECODERS:
        return table.unshared_tokens() <= tokens <= table.total(1)
    return tokens == table.total(1)


def problems(context: Context, stats: dict[str, Any], notices: str, precision: str) -> list[str]:
    """The reasons why a run of stoker's own engine does not count as one of the GPU's fast path."""
    settings, found = stats["settings"], sorted(set(SLOW_PATH_NOTICE.findall(notices)))
    if "fallback" in settings["instruction_set"]:
        found.append(settings["instruction_set"])
    is_simulated = stats["processor"].startswith("Simulated")
    if precision == "auto":
        precision = "bf16" if settings["precision"] == "bf16" else "fp16"
    asked = ("cuda:0", precision, context.rehearsal)
    if (settings["device"], settings["precision"], is_simulated) != asked:
        found.append(f"ran on {stats['processor']} in {settings['precision']}")
    return found


def require_fast_path(context: Context, name: str, stats: dict[str, Any]) -> str:
    """Fails the step if the run had problems. Gives the name under which to show its results."""
    if not stats["problems"]:
        return name
    context.fail(name, f"not the fast path: {', '.join(stats['problems'])}")
    return f"{name}, NOT THE FAST PATH"


def record(context: Context, name: str, stats: dict[str, Any]) -> None:
    """A run with problems fails the step. Its time is kept, and the report marks it."""
    context.record("runs", name, stats)
    require_fast_path(context, name, stats)


def compare(context: Context, jobs: dict[str, Job], rounds: int) -> None:
    """Runs each job once a round, in alternating order, for as many rounds as fit the time limit.

    A job that ends in an error is dropped, and the others go on.
    """
    durations = dict.fromkeys(jobs, 0.0)
    for index in range(rounds):
        if index > 0 and sum(durations.values()) * TIME_MARGIN > context.seconds_left():
            context.record("notes", "rounds", f"there was time for {index} of {rounds}")
            return
        for name in [name for name in jobs if name in durations][:: -1 if index % 2 else 1]:
            if index == 0 and max(durations.values()) * TIME_MARGIN > context.seconds_left():
                context.record("notes", name, "there was no time to run it")
                continue
            start = time.monotonic()
            del durations[name]
            with context.attempt(name):
                record(context, name, run(context, jobs[name])[0])
                durations[name] = time.monotonic() - start
