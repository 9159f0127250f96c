"""A worker process's loaded models, and what it reports of each task."""

import logging
import re
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from stoker._cluster.assignment import DeviceAssignment, gpu_name, place
from stoker._cluster.model_spec import ModelSpec
from stoker._model import Model
from stoker._reporting import Stats
from stoker.errors import DeviceError

# Two functions in one query take turns in the same workers.
_MOST_MODELS = 2


@dataclass
class Report:
    """One task, in plain values."""

    executor: str
    host: str
    assigned_gpus: list[str]
    stats: Stats
    began: float
    ended: float
    """The time, since the epoch, for which the task held its device."""

    load_seconds: float | None
    """None unless the model was loaded since the worker's last report."""

    gpus: dict[str, dict[str, Any]]
    """By name: the entries of `stats["gpus"]`, with `busy_seconds` added."""

    peak_memory_bytes: int
    notes: list[str]


@dataclass
class Worker:
    """A job's models on one device. Several threads may use it."""

    model: Model
    placement: dict[str, Any]
    notes: list[str]
    load_seconds: float | None
    _reported_until: float = 0
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def report(self, assignment: DeviceAssignment, stats: Stats, is_held: bool = False) -> Report:
        """For a call that has just ended. `is_held`: the device is kept between calls, too."""
        with self._lock:
            now = time.time()
            # A GPU's busy share is that of the whole model, so calls that overlap count it once.
            seconds = min(stats["run_seconds"], now - self._reported_until)
            began = now - stats["run_seconds"]
            if is_held and self._reported_until:
                began = min(began, self._reported_until)
            self._reported_until = now
            load_seconds, self.load_seconds = self.load_seconds, None
        return Report(
            executor=assignment.executor,
            host=socket.gethostname(),
            assigned_gpus=list(assignment.gpu_labels or assignment.gpus or []),
            stats=stats,
            began=began,
            ended=now,
            load_seconds=load_seconds,
            gpus={
                gpu_name(gpu["device"]): gpu | {"busy_seconds": gpu["busy_share"] * seconds}
                for gpu in stats["gpus"] or _gpus_by_lane_time(stats)
            },
            peak_memory_bytes=_peak_memory_bytes(),
            notes=[*self.notes, *assignment.notes],
        )


_workers: dict[str, Worker] = {}  # The last used comes last.


def worker_for(spec: ModelSpec, assignment: DeviceAssignment) -> Worker:
    """Loads the spec's model on the task's device, unless this process has it already."""
    placement, obstacle = place(spec, assignment)
    key = repr((spec.key, placement))
    worker = _workers.pop(key, None)
    _drop_stale(placement)
    _workers[key] = worker or _load(spec, assignment, placement, obstacle)
    return _workers[key]


def _drop_stale(placement: dict[str, Any]) -> None:
    """Another GPU's memory now belongs to another task, and a share has room for one model.

    A model that a call still uses is freed when that call ends.
    """
    room = 0 if "gpu_memory_fraction" in placement else _MOST_MODELS - 1
    for key in reversed(list(_workers)):
        if room > 0 and _workers[key].placement["device"] == placement["device"]:
            room -= 1
        else:
            del _workers[key]


def _load(
    spec: ModelSpec, assignment: DeviceAssignment, placement: dict[str, Any], obstacle: str | None
) -> Worker:
    start = time.monotonic()
    with collected_warnings() as notes:
        try:
            model = spec.load(placement)
        except DeviceError as error:
            # Only loading tells whether a user's framework was built for GPUs.
            is_too_large = spec.has_native_model and error.code == "out_of_memory"
            if is_too_large or not spec.has_external_model or spec.device != "auto":
                raise _with_remedy(error, assignment) from None
            model, obstacle = spec.load(placement | {"device": "cpu"}), str(error)
    if obstacle:
        notes.append(f"the model runs on the CPU, and a GPU goes unused: {obstacle}")
    return Worker(model, placement, notes, time.monotonic() - start)


def _with_remedy(error: DeviceError, assignment: DeviceAssignment) -> DeviceError:
    """The engine knows that memory is short, but not that the scheduler is what shares it out."""
    if assignment.gpu_share < 1 and error.code == "out_of_memory":
        error.args = (
            f"{error}; the task has {assignment.gpu_share:g} of the GPU, so lower `tasks_per_gpu`, "
            "or raise spark.task.resource.gpu.amount or Ray's `num_gpus`, to what `stoker plan` "
            "gives this model",
        )
    return error


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """What stoker warns of meanwhile, which nobody would read in a worker's log."""
    messages: list[str] = []

    def collect(record: logging.LogRecord) -> bool:
        messages.append(record.getMessage())
        return True

    logger = logging.getLogger("stoker")
    logger.addFilter(collect)
    try:
        yield messages
    finally:
        logger.removeFilter(collect)


def _gpus_by_lane_time(stats: Stats) -> list[dict[str, Any]]:
    """The engine does not time a framework's GPU, but knows how long its lanes were in the call."""
    kind, _, ordinals = stats["settings"]["device"].partition(":")
    if kind != "cuda" or not stats["run_seconds"]:
        return []
    share = stats["stages"]["model"]["limiting_seconds"] / stats["run_seconds"]
    return [{"device": f"cuda:{n}", "busy_share": share} for n in re.findall(r"\d+", ordinals)]


def _peak_memory_bytes() -> int:
    # getrusage would count the memory of the process that started this one, which may be a JVM.
    found = re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return int(found[1]) * 1024 if found else 0
