"""Holds whole jobs on the GPU to PyTorch's results in fp32."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from bench.gpu import jobs, models, tables, timing
from bench.gpu.context import Context
from bench.gpu.sizes import BERT
from bench.harness import accuracy
from bench.harness.workload import Array, PrecisionClass, Results


def device(context: Context) -> None:
    listing = json.loads(jobs.call(context, ["devices", "--json"], {}).stdout)
    context.record("devices", "listing", listing)
    if not listing["gpus"]:
        raise RuntimeError(listing["why_no_gpus"])
    gpu = listing["gpus"][0]
    if not gpu["usable"]:
        raise RuntimeError(gpu["problem"])
    described = f"{gpu['name']}, {gpu['architecture']}, CUDA {listing['driver_cuda_version']}"
    context.record("notes", "GPU", described)
    (context.scratch / "architecture").write_text(gpu["architecture"])


def precisions(context: Context, model: str) -> None:
    _check_job(context, model, "fp16")
    if (context.scratch / "architecture").read_text() == "sm_75":
        context.record("notes", "bf16", "this GPU has none")
    else:
        _check_job(context, model, "bf16", precision="bf16")
    _check_job(context, model, "fp32", precision="fp32")
    # If only fp16 is wrong and this is right, a switch is to blame.
    plainest = jobs.disabling(*timing.SWITCHES, "fast_kernels", "bias_epilogue")
    _check_job(context, model, "fp16, switches off", variables=plainest)


def from_ptx(context: Context) -> None:
    """The driver's cache starts empty, so the first job's load includes compiling."""
    cache = {"CUDA_CACHE_PATH": str(context.scratch / "compiled-for-jobs")}
    variables = jobs.disabling("machine_code") | cache
    _check_job(context, BERT, "from PTX", variables=variables, timeout=None)
    timed = timing.sized_job(context, BERT, variables=variables)
    jobs.compare(context, {"machine code": timing.sized_job(context, BERT), "from PTX": timed}, 1)


def reference_file(context: Context, model: str) -> Path:
    """The embeddings of `tables.checked_rows`."""
    return context.scratch / f"{model}.npy"


def require_variety(expected: Array) -> None:
    shifted = Results(np.roll(expected, 1, axis=0))
    if not accuracy.measure(shifted, Results(expected))["mean_cosine"] < 0.99:
        raise RuntimeError("the rows' results are too much alike for a mistake to show")


def judge(
    context: Context, name: str, values: Array, expected: Array, bounds: PrecisionClass
) -> None:
    measures, complaint = accuracy.judge(name, Results(values), Results(expected), bounds)
    context.record("accuracy", name, measures)
    if complaint:
        context.fail(name, complaint)


def _check_job(context: Context, model: str, name: str, **options: Any) -> None:
    """`options` are those of a Job."""
    table = tables.write(context, "checked", tables.checked_rows(context.sizes))
    job = jobs.Job(models.folder(context, model), table, jobs.NO_COLUMNS, to_stdout=True, **options)
    with context.attempt(name):
        stats, output = jobs.run(context, job)
        context.record("notes", f"load, {name}", f"{stats['load_seconds']:.2f} s")
        name = jobs.require_fast_path(context, name, stats)
        values = np.array([json.loads(line)["embedding"] for line in output.splitlines()], float)
        expected = np.load(reference_file(context, model))
        judge(context, name, values, expected, "fp32" if job.precision == "fp32" else "16-bit")
