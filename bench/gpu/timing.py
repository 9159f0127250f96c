"""The timed jobs of the `stoker` program. Each is sized from a rate measured on this machine."""

import dataclasses
import json
import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from bench.gpu import jobs, models, tables
from bench.gpu.context import Context
from bench.gpu.jobs import NO_COLUMNS, Job
from bench.gpu.sizes import BERT, LONG_ROWS, MINI_LM, POSTS, SHORT_ROWS

TAIL_SWITCH = "whole_tail_batches"  # It acts only at the end of a job or call.
SWITCHES = [
    "fused_gemm",
    "dependent_launch",
    "gelu_epilogue",
    "beta_residual",
    "gemm_autotuning",
    "l2_batches",
    TAIL_SWITCH,
]
HOST_CORES = [1, 2, 4, 8, 16]


def sizing(context: Context, model: str) -> None:
    """Passes on a fallback path too, so that the later steps run, and mark their figures."""
    folder = models.folder(context, model, narrow=True)
    stats = _probe(context, lambda table: Job(folder, table, NO_COLUMNS))
    context.record("runs", "posts", stats)
    (context.scratch / f"{model}.json").write_text(json.dumps(stats))


def run_tokens(context: Context, model: str) -> float:
    """What the GPU computes in the time of one run."""
    return _rate(_sized(context, model)) * context.sizes.run_seconds


def batch_tokens(context: Context, model: str) -> int:
    return int(_sized(context, model)["settings"]["batch_tokens"])


def sized_job(
    context: Context,
    model: str,
    kind: str = POSTS,
    flags: Sequence[str] = (),
    variables: Mapping[str, str] | None = None,
) -> Job:
    """Long rows are so few that their embeddings can be written. Others take the narrow model."""
    table = tables.of_tokens(context, kind, run_tokens(context, model))
    if kind == LONG_ROWS:
        return Job(models.folder(context, model), table, flags, variables or {})
    narrow = models.folder(context, model, narrow=True)
    return Job(narrow, table, [*NO_COLUMNS, *flags], variables or {})


def headline(context: Context, model: str) -> None:
    """Texts and embeddings are written."""
    table = tables.of_tokens(context, POSTS, run_tokens(context, model))
    # A slow disk may take all of the step's time.
    job = Job(models.folder(context, model), table, timeout=None)
    jobs.compare(context, {POSTS: job}, context.sizes.rounds)


def kernels(context: Context, model: str) -> None:
    for kind in (POSTS, LONG_ROWS):
        file = context.scratch / f"profile-{model}-{kind}.jsonl"
        job = sized_job(context, model, kind, variables={"STOKER_CUDA_PROFILE": str(file)})
        with context.attempt(kind):
            stats, _ = jobs.run(context, job)
            work = {
                "shape": dataclasses.asdict(context.sizes.shapes[model]),
                "rows": job.table.total(0),
                "tokens": job.table.total(1),
                "squared_lengths": job.table.total(2),
            }
            profile = json.loads(file.read_text()) | {"work": work, "problems": stats["problems"]}
            context.record("profiles", kind, profile)
            jobs.require_fast_path(context, kind, stats)


def lengths(context: Context, model: str) -> None:
    variants = {kind: sized_job(context, model, kind) for kind in (SHORT_ROWS, LONG_ROWS)}
    jobs.compare(context, variants, context.sizes.rounds)


def switches(context: Context, model: str) -> None:
    variants = {"default": sized_job(context, model)} | {
        f"no {name}": sized_job(context, model, variables=jobs.disabling(name))
        for name in SWITCHES
        if name != TAIL_SWITCH
    }
    jobs.compare(context, variants, context.sizes.rounds)


def short_jobs(context: Context) -> None:
    """A batch and a half, which is over in milliseconds. The step `package` times many of them."""
    table = tables.of_tokens(context, POSTS, 1.5 * batch_tokens(context, BERT))
    job = Job(models.folder(context, BERT, narrow=True), table, NO_COLUMNS)
    split = dataclasses.replace(job, variables=jobs.disabling(TAIL_SWITCH))
    jobs.compare(context, {"default": job, f"no {TAIL_SWITCH}": split}, context.sizes.rounds)


def batches(context: Context, model: str) -> None:
    default = batch_tokens(context, model)
    choices = [f"--batch-tokens {int(default * factor)}" for factor in (0.25, 0.5, 2)]
    variants = {"default": sized_job(context, model)} | {
        flags: sized_job(context, model, flags=flags.split()) for flags in [*choices, "--lanes 1"]
    }
    jobs.compare(context, variants, 1)


def sharing(context: Context) -> None:
    """The pair's time is from the first one's being ready to the last one's end."""
    job = sized_job(context, BERT, flags=["--gpu-memory-fraction", "0.4"])
    jobs.compare(context, {"one process": job}, 1)
    with ThreadPoolExecutor(2) as pool:
        pair = [stats for stats, _ in pool.map(jobs.run, [context] * 2, [job] * 2)]
    starts = [stats["started"] + stats["load_seconds"] for stats in pair]
    ends = [start + stats["run_seconds"] for start, stats in zip(starts, pair, strict=True)]
    both = {"tokens": 2 * job.table.total(1), "run_seconds": max(ends) - min(starts)}
    problems = [problem for stats in pair for problem in stats["problems"]]
    jobs.record(context, "two processes together", both | {"problems": problems})
    for stats in pair:
        jobs.record(context, "each of the two", stats)
    overlap = max(0, min(ends) - max(starts)) / both["run_seconds"]
    context.record("notes", "share of the time in which both ran", f"{overlap:.0%}")


def host_scaling(context: Context) -> None:
    """Every stage but the model's, held to some of the cores, the kernel's work included."""
    allowed, folder = sorted(os.sched_getaffinity(0)), models.folder(context, MINI_LM, narrow=True)

    def job(table: tables.Table) -> Job:
        return Job(folder, table, NO_COLUMNS, precision=None)

    for cores in sorted({min(count, len(allowed)) for count in HOST_CORES}):
        os.sched_setaffinity(0, allowed[:cores])
        tokens = _rate(_probe(context, job)) * context.sizes.run_seconds
        name = "1 core" if cores == 1 else f"{cores} cores"
        jobs.compare(context, {name: job(tables.of_tokens(context, POSTS, tokens))}, 1)


def _probe(context: Context, job: Callable[[tables.Table], Job]) -> dict[str, Any]:
    """The stats of a run that lasts at least a third of a timed one.

    Each run is sized from the one before. The first never counts, since it may start cold.
    """

    def run(tokens: float) -> dict[str, Any]:
        return jobs.run(context, job(tables.of_tokens(context, POSTS, tokens)))[0]

    stats, seconds = run(context.sizes.first_tokens), context.sizes.run_seconds
    while True:
        stats = run(_rate(stats) * seconds * 0.7)
        if stats["run_seconds"] >= seconds / 3:
            return stats


def _sized(context: Context, model: str) -> dict[str, Any]:
    return dict(json.loads((context.scratch / f"{model}.json").read_text()))


def _rate(stats: dict[str, Any]) -> float:
    return float(stats["tokens"] / stats["run_seconds"])
