"""Adds up the tasks' reports, and warns of what a user should know."""

import threading
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

from stoker import _native
from stoker._cluster.worker import Report
from stoker._reporting import Stats, warn

_MODEL_COUNTS = (
    "null_rows",
    "failed_rows",
    "truncated_rows",
    "reused_rows",
    "tokens",
    "images",
    "model_batches",
)
_COUNTS = ("rows", *_MODEL_COUNTS)
_MOST_REASONS = 5
_MOST_INTERVALS = 1000
_MIN_SECONDS_FOR_IDLE_WARNING = 10
_MOSTLY_IDLE_PERCENT = 50


class _BusyIntervals:
    """The time in which at least one task ran, which leaves out the pauses between actions."""

    def __init__(self) -> None:
        self._intervals: list[tuple[float, float]] = []
        self._earlier_seconds = 0.0

    def add(self, start: float, end: float) -> None:
        apart = []
        for other in self._intervals:
            if other[1] < start or other[0] > end:
                apart.append(other)
            else:
                start, end = min(start, other[0]), max(end, other[1])
        self._intervals = [*apart, (start, end)]
        if len(self._intervals) > _MOST_INTERVALS:  # A streaming query adds one for ever.
            start, end = self._intervals.pop(0)
            self._earlier_seconds += end - start

    @property
    def seconds(self) -> float:
        return self._earlier_seconds + sum(end - start for start, end in self._intervals)


@dataclass
class _GpuTotals:
    device: str = ""
    busy_seconds: float = 0
    utilization_integral: float = 0
    sampled_seconds: float = 0
    peak_memory_bytes: int | None = None
    held: _BusyIntervals = field(default_factory=_BusyIntervals)
    in_calls: _BusyIntervals = field(default_factory=_BusyIntervals)

    def add(self, use: dict[str, Any], report: Report) -> None:
        seconds = report.stats["run_seconds"]
        self.held.add(report.began, report.ended)
        self.in_calls.add(report.ended - seconds, report.ended)
        self.device = use["device"]
        self.busy_seconds += use["busy_seconds"]
        if use.get("mean_utilization_percent") is not None:
            self.utilization_integral += use["mean_utilization_percent"] * seconds
            self.sampled_seconds += seconds
        if use.get("peak_memory_bytes") is not None:
            self.peak_memory_bytes = max(self.peak_memory_bytes or 0, use["peak_memory_bytes"])

    def as_dict(self, run_seconds: float | None) -> dict[str, Any]:
        """Without `run_seconds`, it is judged by the time for which it was held."""
        run_seconds = run_seconds or self.held.seconds
        sampled = self.sampled_seconds
        return {
            "device": self.device,
            # Processes that share a GPU each count the time in which they waited for it.
            "busy_share": min(self.busy_seconds / run_seconds, 1) if run_seconds else 0,
            "mean_utilization_percent": self.utilization_integral / sampled if sampled else None,
            "peak_memory_bytes": self.peak_memory_bytes,
        }


def _lower(*agreements: Stats | None) -> Stats | None:
    return min(filter(None, agreements), key=lambda each: each["value"], default=None)


def _model_sum(earlier: Stats, entry: Stats) -> Stats:
    """Of two entries of "models". The first may be empty."""
    total = {n: earlier.get(n, 0) + entry[n] for n in (*_MODEL_COUNTS, "model_seconds")}
    return entry | total | {"agreement": _lower(earlier.get("agreement"), entry["agreement"])}


def _with_shares(models: Collection[Stats]) -> list[Stats]:
    seconds = sum(entry["model_seconds"] for entry in models)
    return [
        entry | ({"share": entry["model_seconds"] / seconds} if seconds else {}) for entry in models
    ]


class _TaskTotals:
    """Of one executor's tasks, or of all."""

    def __init__(self) -> None:
        self._counts = dict.fromkeys([*_COUNTS, "tasks", "model_loads"], 0) | {"load_seconds": 0.0}
        self._stages: dict[str, Counter[str]] = defaultdict(Counter)
        self._gpus: dict[tuple[str, str], _GpuTotals] = defaultdict(_GpuTotals)
        self._peak_memory_bytes = 0
        self._lowest_agreement: Stats | None = None

    def add(self, report: Report) -> None:
        for name in _COUNTS:
            self._counts[name] += report.stats[name]
        self._counts["tasks"] += 1
        if report.load_seconds is not None:
            self._counts["model_loads"] += 1
            self._counts["load_seconds"] += report.load_seconds
        for stage, times in report.stats["stages"].items():
            self._stages[stage].update(times)
        for name, use in report.gpus.items():
            self._gpus[report.host, name].add(use, report)
        self._peak_memory_bytes = max(self._peak_memory_bytes, report.peak_memory_bytes)
        self._lowest_agreement = _lower(self._lowest_agreement, report.stats["agreement"])

    def call_share(self, run_seconds: float | None) -> float:
        """The share of the time in which a GPU had rows to work on, summed over the GPUs."""
        spans = [(gpu.in_calls, run_seconds or gpu.held.seconds) for gpu in self._gpus.values()]
        return sum(in_calls.seconds / seconds for in_calls, seconds in spans if seconds)

    def as_dict(self, run_seconds: float | None) -> Stats:
        stages = {stage: dict(times) for stage, times in self._stages.items()}
        return {
            **self._counts,
            "agreement": self._lowest_agreement,
            "peak_memory_bytes": self._peak_memory_bytes,
            "limiting_stage": max(
                stages, key=lambda stage: stages[stage]["limiting_seconds"], default=None
            ),
            "stages": stages,
            "gpus": [
                {"host": host, "id": name, **gpu.as_dict(run_seconds)}
                for (host, name), gpu in sorted(self._gpus.items())
            ],
        }


class Totals:
    """One thread may add reports while another reads."""

    def __init__(self, cluster_gpus: int | None = None, notes: Iterable[str] = ()) -> None:
        """Of a fixed number of GPUs, one without a task counts as idle while another has one.

        With None they come and go, and each counts only while the job holds it.
        """
        self._cluster_gpus = cluster_gpus
        self._lock = threading.RLock()
        self._all = _TaskTotals()
        self._models: dict[str | None, Stats] = defaultdict(dict)
        self._executors: dict[str, _TaskTotals] = defaultdict(_TaskTotals)
        self._locations: dict[str, dict[str, Any]] = {}
        self._intervals = _BusyIntervals()
        self._settings: dict[str, Any] = {}
        self._reasons: list[str] = []
        self._passed_over: list[dict[str, Any]] = []
        self._notes = list(notes)
        self._has_warned_of_idling = False
        self._takes_images = False

    def add(self, report: Report) -> None:
        with self._lock:
            self._all.add(report)
            for entry in report.stats["models"]:
                self._models[entry["name"]] = _model_sum(self._models[entry["name"]], entry)
            self._executors[report.executor].add(report)
            earlier = self._locations.get(report.executor, {}).get("assigned_gpus", [])
            assigned = sorted({*earlier, *report.assigned_gpus})
            self._locations[report.executor] = {"host": report.host, "assigned_gpus": assigned}
            self._intervals.add(report.began, report.ended)
            self._settings = report.stats["settings"]
            self._takes_images |= report.stats["images_per_second"] is not None
            # Every shard finds the same files.
            if not self._passed_over and (passed_over := report.stats["passed_over"]):
                self._passed_over = passed_over
                counts = (f"{each['files']} {each['reason']}" for each in passed_over)
                warn("files passed over: " + "; ".join(counts))

            for note in report.notes:
                if note not in self._notes:
                    self._notes.append(note)
                    warn(note)
            for reason in report.stats["failure_reasons"]:
                if reason not in self._reasons and len(self._reasons) < _MOST_REASONS:
                    self._reasons.append(reason)
                    warn(f"rows have failed, as their inference_error says: {reason}")

    def warn_if_idle(self) -> None:
        """With a fixed number of GPUs, those of tasks that are under way would look idle."""
        with self._lock:
            if not self._has_warned_of_idling and (idling := self._idle_warning()):
                self._has_warned_of_idling = True
                warn(idling)

    def as_dict(self) -> Stats:
        with self._lock:
            seconds = self._available_seconds()
            idling = self._idle_warning()
            total, run_seconds = self._all.as_dict(seconds), self._intervals.seconds
            has_image_rate = self._takes_images and run_seconds > 0
            return {
                **total,
                "run_seconds": run_seconds,
                "images_per_second": total["images"] / run_seconds if has_image_rate else None,
                "failure_reasons": list(self._reasons),
                "passed_over": self._passed_over,
                "warnings": [*self._notes, *([idling] if idling else [])],
                "executors": {
                    name: self._locations[name] | total.as_dict(seconds)
                    for name, total in sorted(self._executors.items())
                },
                "models": _with_shares(self._models.values()),
                "settings": self._settings,
            }

    def _available_seconds(self) -> float | None:
        return None if self._cluster_gpus is None else self._intervals.seconds

    def _idle_warning(self) -> str | None:
        seconds = self._intervals.seconds
        total = self._all.as_dict(self._available_seconds())
        if seconds < _MIN_SECONDS_FOR_IDLE_WARNING or not total["gpus"]:
            return None
        count = max(len(total["gpus"]), self._cluster_gpus or 0)
        busy = round(100 * sum(gpu["busy_share"] for gpu in total["gpus"]) / count)
        if busy >= _MOSTLY_IDLE_PERCENT:
            return None
        span = "the time they were held" if self._cluster_gpus is None else f"{seconds:.0f} s"
        opening = f"the GPUs were mostly idle ({count} in all, busy for {busy}% of {span}): "

        # The stages explain only the idle time within calls, so see first whether that is most.
        without_work = round(100 - 100 * self._all.call_share(self._available_seconds()) / count)
        if 2 * without_work >= 100 - busy:
            unused = count - len(total["gpus"])
            return (
                f"{opening}for {without_work}% of that time they had no work"
                + (f", and {unused} never had any" if unused else "")
                + "; the input came slowly, or in too few or uneven pieces"
            )
        stage, stages = total["limiting_stage"], total["stages"]
        all_stages = sum(times["limiting_seconds"] for times in stages.values())
        share = stages[stage]["limiting_seconds"] / all_stages
        remedy = _native.task_remedy(stage)
        return f"{opening}the {stage} stage took {share:.0%} of the tasks' time; {remedy}"
