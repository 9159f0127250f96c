"""The actors' reports: added up for the driver, and published as Ray's metrics."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import pyarrow as pa
import ray
from ray.util import metrics

from stoker._cluster.totals import Totals
from stoker._cluster.worker import Report
from stoker._reporting import Stats
from stoker.errors import UsageError
from stoker.ray._cluster import on_node

_ATTRIBUTE = "_stoker_collector"


def stats(predictions: Any) -> Stats:
    """The statistics of the batches that have been run so far, over all executions.

    `predictions` is the very Dataset that `predict` gave.
    """
    if _ATTRIBUTE not in getattr(predictions, "__dict__", {}):
        raise UsageError("`stats` takes the very Dataset that stoker.ray.predict gave")
    collector = vars(predictions)[_ATTRIBUTE]
    return Totals().as_dict() if collector is None else ray.get(collector.as_dict.remote())


class _PoolTotals(Totals):
    """Runs as an actor, whose warnings Ray prints on the driver."""

    _sample: pa.Table | None = None

    def first_sample(self, offered: pa.Table) -> pa.Table:
        if self._sample is None or not len(self._sample):
            self._sample = offered
        return self._sample

    def add(self, report: Report) -> None:
        super().add(report)
        self.warn_if_idle()


def start_collector() -> Any:
    """On the driver's node, which the autoscaler does not remove."""
    here = on_node(ray.get_runtime_context().get_node_id())
    return ray.remote(num_cpus=0, **here)(_PoolTotals).remote()


def attach(predictions: Any, collector: Any) -> None:
    vars(predictions)[_ATTRIBUTE] = collector


def send(collector: Any, report: Report) -> None:
    """Waits, so that the totals are whole when an execution ends. Losing them fails no job."""
    with suppress(ray.exceptions.RayActorError):
        ray.get(collector.add.remote(report))


def common_sample(collector: Any, offered: pa.Table) -> pa.Table:
    """The first that any actor of the pool has offered, so that all infer the same result types."""
    with suppress(ray.exceptions.RayActorError):
        return ray.get(collector.first_sample.remote(offered))
    return offered


class Metrics:
    def __init__(self, model: str) -> None:
        def made(kind: Any, name: str, description: str, *tags: str) -> Any:
            metric = kind(f"stoker_{name}", description, tag_keys=("model", *tags))
            return metric.set_default_tags({"model": model})

        self._counts = {
            "rows": made(metrics.Counter, "rows", "Rows run."),
            "failed_rows": made(metrics.Counter, "failed_rows", "Rows with an inference_error."),
            "tokens": made(metrics.Counter, "tokens", "Tokens run."),
            "images": made(metrics.Counter, "images", "Images that got a result."),
        }
        self._limiting = made(
            metrics.Counter, "limiting_seconds", "Time that a stage answers for.", "stage"
        )
        self._speed = made(metrics.Gauge, "rows_per_second", "Throughput of the last batch.")
        self._gpu_busy = made(
            metrics.Counter, "gpu_busy_seconds", "Time in forward passes on a GPU.", "gpu"
        )
        self._gpu_utilization = made(
            metrics.Gauge, "gpu_utilization_percent", "NVML's figure over the last batch.", "gpu"
        )

    def record(self, report: Report) -> None:
        for name, counter in self._counts.items():
            _increase(counter, report.stats[name], {})
        for stage, times in report.stats["stages"].items():
            _increase(self._limiting, times["limiting_seconds"], {"stage": stage})
        if report.stats["run_seconds"] > 0:
            self._speed.set(report.stats["rows"] / report.stats["run_seconds"])
        for name, gpu in report.gpus.items():
            _increase(self._gpu_busy, gpu["busy_seconds"], {"gpu": name})
            if gpu.get("mean_utilization_percent") is not None:
                self._gpu_utilization.set(gpu["mean_utilization_percent"], {"gpu": name})


def _increase(counter: Any, amount: float, tags: dict[str, str]) -> None:
    if amount > 0:  # Ray refuses 0.
        counter.inc(amount, tags)
