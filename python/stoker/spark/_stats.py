"""Brings the tasks' reports to the driver, in an accumulator."""

from __future__ import annotations

from collections import Counter
from typing import Any

from stoker._cluster.totals import Totals
from stoker._cluster.worker import Report
from stoker._reporting import Stats
from stoker.errors import UsageError

_ATTRIBUTE = "_stoker_totals"

TaskEnd = tuple[int, Report | None]
"""A task's stage, and its report unless it had no rows."""


def stats(predictions: Any) -> Stats:
    """The statistics of the tasks that have ended so far, over all actions.

    `predictions` is the very DataFrame that `predict` gave, or the function that `udf` gave.
    """
    if _ATTRIBUTE not in getattr(predictions, "__dict__", {}):
        raise UsageError("`stats` takes the very object that stoker.spark.predict or udf gave")
    totals: Totals | None = vars(predictions)[_ATTRIBUTE]
    if totals is None:
        raise UsageError(
            "Spark Connect has no accumulators to bring statistics back; count the rows by "
            "inference_error, or use stoker.spark.run, which has them"
        )
    return totals.as_dict()


def attach(predictions: Any, totals: Totals | None) -> None:
    vars(predictions)[_ATTRIBUTE] = totals


class Receiver:
    """The accumulator's value on the driver. Tasks add a list of TaskEnd to it."""

    def __init__(self, context: Any, totals: Totals) -> None:
        self._context = context
        self._totals = totals
        self._ended_tasks: Counter[int] = Counter()

    def __iadd__(self, ends: list[TaskEnd]) -> Receiver:
        for stage, report in ends:
            if report:
                self._totals.add(report)
            self._ended_tasks[stage] += 1
            info = self._context.statusTracker().getStageInfo(stage)
            if info is None or self._ended_tasks[stage] >= info.numTasks:
                del self._ended_tasks[stage]
                self._totals.warn_if_idle()
        return self
