"""A job from files to files, as tasks that each run one shard.

A task may be retried, or run beside a speculative copy. That is safe because a part's name follows
from its rows, and because `prepare`, which ends before any shard starts, settles what is replaced.
"""

import functools
import json
import os
import re
import time
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol, TypeVar

from stoker import _native, _options, errors
from stoker._cluster.assignment import DeviceAssignment
from stoker._cluster.model_spec import ModelArgument, ModelSpec, pin
from stoker._cluster.progress import ShardBar
from stoker._cluster.totals import Totals
from stoker._cluster.worker import Report, collected_warnings, worker_for
from stoker._keywords import PathName
from stoker._model import _Host, job_values, run_as
from stoker._options import SCOPES
from stoker._reporting import Stats, stats_dict, warn
from stoker.errors import OutputError, UsageError

T = TypeVar("T")
Task = Callable[[int, DeviceAssignment], T]
"""Given its index among the job's tasks."""

# More shards even out slow machines, but each lists the input and samples every file.
_MOST_WAVES = 4
_BYTES_FOR_ANOTHER_WAVE = 16 << 20

_URL = re.compile("[A-Za-z0-9]+:/")


class Cluster(Protocol):
    def ship(self, spec: ModelSpec) -> ModelSpec: ...

    def map(self, task: Task[T], count: int, is_probe: bool = False) -> Iterable[T]:
        """Runs that many tasks, retrying those that raise, and gives their results in any order.

        `is_probe` marks them in the cluster's logs as checks, which compute no rows.
        """

    def accumulator(self, receiver: Any) -> Any:
        """An object whose `add(list)` in a task becomes `receiver += list` here, or None."""

    def slots(self) -> int:
        """How many tasks run at once."""

    def gpus(self) -> int | None:
        """How many the job should keep busy, or None if they come and go."""


def probe(cluster: Cluster, function: Callable[[DeviceAssignment], T]) -> T:
    """Runs one task, and raises its stoker.Error here without the retries that could not help."""

    def task(_: int, assignment: DeviceAssignment) -> T | errors.Error:
        try:
            return function(assignment)
        except errors.Error as error:
            return error

    (result,) = cluster.map(task, 1, is_probe=True)
    if isinstance(result, errors.Error):
        raise result
    return result


def plain_error(failure: Exception, scheduler: str) -> errors.Error | None:
    """What a task's failure comes down to, if the traceback in its message shows that."""
    text = re.sub(r"\x1b\[\d+m", "", str(failure))
    if found := re.findall(r"^\s*stoker\.errors\.(\w+): (.*)", text, re.MULTILINE):
        kind: type[errors.Error] = getattr(errors, found[-1][0], errors.Error)
        return kind(found[-1][1])
    if modules := re.findall(r"ModuleNotFoundError: No module named '([\w.]+)'", text):
        return UsageError(
            f"{scheduler}'s workers cannot import {modules[-1]}; install it on every node, in the "
            "version that the driver has"
        )
    return None


def require_counts(**counts: object) -> None:
    for name, count in counts.items():
        if count is not None and (type(count) is not int or count < 1):
            raise UsageError(f"`{name}` takes a whole number from 1, not {count!r}")


@dataclass(frozen=True)
class _Preparation:
    stats: Stats
    bytes_left: int
    leaves_changes: bool
    """It resumes an update that was planned before the input's latest changes."""
    notes: list[str]
    first_part: Report | None
    """With `overwrite`, the old results go only when there is a part to take their place."""


@dataclass(frozen=True)
class _Job:
    spec: ModelSpec
    options: dict[str, Any]

    def prepare(self, assignment: DeviceAssignment, overwrite: bool = False) -> _Preparation:
        worker = worker_for(self.spec, assignment)
        # As the only shard, the job is held to what any shard needs, such as a folder to write.
        values = worker.model._values | self.options | {"overwrite": overwrite, "shard": "0/1"}
        with collected_warnings() as notes:
            native = _native.run(
                _options.parse(values),
                _Host(values),
                lambda _: None,
                worker.model._predictor,
                _native.JobRole.PREPARE,
            )
        stats = stats_dict(native)
        first_part = worker.report(assignment, stats) if stats["rows"] else None
        return _Preparation(
            stats, native.pending_bytes, native.leaves_changes, [*worker.notes, *notes], first_part
        )

    def run_shard(
        self, count: int, progress: Any, index: int, assignment: DeviceAssignment
    ) -> Report:
        """`progress` is an accumulator, for a cluster whose results come all at once."""
        worker = worker_for(self.spec, assignment)
        # What there is to say of the input, `prepare` has said once.
        values = worker.model._values | self.options | {"shard": f"{index}/{count}", "quiet": True}
        stats = run_as(_native.JobRole.PREPARED_SHARD, values, {}, worker.model)
        report = worker.report(assignment, stats_dict(stats))
        if progress is not None:
            progress.add([report.stats])
        return report

    def finish(self, assignment: DeviceAssignment) -> Report:
        """For when the last shards did not see each other's parts, as can happen on NFS."""
        if self.prepare(assignment).bytes_left > 0:
            raise OutputError(
                f"every shard ran, but {self.options['output']} lacks some of their parts; "
                "`output` must be on storage that all nodes share"
            )
        return self.run_shard(1, None, 0, assignment)


def run(
    open_cluster: Callable[[str], Cluster],
    model: ModelArgument,
    config: PathName | None,
    keywords: Mapping[str, Any],
    ship: bool,
    shards: int | None,
) -> Stats:
    """`open_cluster` is given the job's `device`."""
    started = time.monotonic()
    require_counts(shards=shards)
    files = _file_options(config, keywords)
    others = {name: value for name, value in keywords.items() if SCOPES.get(name) != "files"}
    spec, _ = pin(model, config, others)
    for name, own in _options.models_of(spec.values).items():
        is_function = _options.parse({"model": own["model"]}).names_function()
        if is_function and "version" not in {*spec.values, *own} and not files.get("incremental"):
            # The shards of this run belong together, but nothing says that another's are the same.
            version = {"version": f"unstated-{uuid.uuid4()}"}
            spec = replace(spec, values=_options.with_own(spec.values, name, version))
    stats_file, overwrite = files.pop("stats", None), files.pop("overwrite", False)
    is_local = stats_file and not _URL.match(stats_file)
    if is_local and not os.access(Path(stats_file).absolute().parent, os.W_OK):
        raise OutputError(f"cannot write `stats` {stats_file}: its folder is missing or read-only")
    cluster = open_cluster(spec.device)
    job = _Job(cluster.ship(spec) if ship else spec, spec.call_options | files)

    prepared = probe(cluster, lambda assignment: job.prepare(assignment, overwrite))
    for note in prepared.notes:
        warn(note)
    totals = Totals(cluster.gpus(), prepared.notes)
    count, is_complete = _run_shards(cluster, job, prepared, shards, totals)
    resumed_rows, input_files = prepared.stats["resumed_rows"], prepared.stats["input_files"]
    if prepared.leaves_changes:
        prepared = probe(cluster, job.prepare)
        resumed_rows = max(prepared.stats["resumed_rows"] - totals.as_dict()["rows"], 0)
        more, is_complete = _run_shards(cluster, job, prepared, shards, totals)
        count += more
    totals.warn_if_idle()

    stats = {
        "version": _native.version,
        "complete": is_complete,
        "shards": count,
        "resumed_rows": resumed_rows,
        "input_files": input_files,
        "total_seconds": time.monotonic() - started,
        **totals.as_dict(),
    }
    if stats_file:
        _native.write_stats(stats_file, json.dumps(stats, indent=2) + "\n")
    return stats


def _run_shards(
    cluster: Cluster, job: _Job, prepared: _Preparation, shards: int | None, totals: Totals
) -> tuple[int, bool]:
    """Gives their number, and whether the output is complete."""
    resumed_rows, is_complete = prepared.stats["resumed_rows"], False
    count = shards or _shard_count(cluster.slots(), prepared.bytes_left, resumed_rows > 0)
    if prepared.first_part:
        totals.add(prepared.first_part)
    title, quiet = f"run: {_options.title_of(job.spec.values)}", job.options.get("quiet", False)
    with ShardBar(title, quiet, count, cluster.slots(), resumed_rows) as bar:
        progress = cluster.accumulator(bar) if bar.display else None
        for report in cluster.map(functools.partial(job.run_shard, count, progress), count):
            totals.add(report)
            bar += [report.stats]
            is_complete |= report.stats["complete"]
        if not is_complete:
            totals.add(report := probe(cluster, job.finish))
            is_complete = report.stats["complete"]
    return count, is_complete


def _file_options(config: PathName | None, keywords: Mapping[str, Any]) -> dict[str, Any]:
    values = _options.parse(job_values(None, config, keywords, SCOPES.values())[0]).given()
    files = {name: value for name, value in values.items() if SCOPES[name] == "files"}
    if "shard" in files:
        raise UsageError("the cluster runs every shard; `shards` sets their number")
    for name in ("report", "trace"):
        if name in files:
            raise UsageError(f"`{name}` describes one process; on a cluster, use `stats`")
    for name in ("input", "output"):
        if not files.get(name):
            raise UsageError(f"`{name}` is required")
    paths: Sequence[str] = [*files["input"], files["output"]]
    if "-" in paths:
        raise UsageError("a cluster reads and writes files, not the driver's standard streams")
    *files["input"], files["output"] = (
        # Workers have working folders of their own. Unlike pathlib, this keeps a trailing slash.
        path if _URL.match(path) else os.path.join(Path.cwd(), path)  # noqa: PTH118
        for path in paths
    )
    return files


def _shard_count(slots: int, bytes_left: int, is_resumed: bool) -> int:
    """What is left of a job lies together in the input, and only finer shards spread it."""
    waves = -(-bytes_left // (slots * _BYTES_FOR_ANOTHER_WAVE))
    return slots * (_MOST_WAVES if is_resumed and waves else min(max(waves, 1), _MOST_WAVES))
