"""Brings the tasks' reports to the driver, in an accumulator."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from typing import Any

from pyspark.sql import SparkSession

from stoker._cluster.totals import Totals
from stoker._cluster.worker import Report
from stoker._reporting import Stats
from stoker.errors import UsageError
from stoker.spark._capacity import is_connect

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


class StatsCollector:
    def __init__(self, spark: SparkSession, make_totals: Callable[[], Totals]) -> None:
        self._totals = None if is_connect(spark) else make_totals()
        self.accumulator = None
        """Tasks add a list of TaskEnd to it."""

        if self._totals:
            context = spark.sparkContext
            self.accumulator = context.accumulator(
                _Receiver(context, self._totals), ListAccumulator()
            )

    def attach(self, predictions: Any) -> None:
        vars(predictions)[_ATTRIBUTE] = self._totals


class _Receiver:
    """The accumulator's value on the driver."""

    def __init__(self, context: Any, totals: Totals) -> None:
        self._context = context
        self._totals = totals
        self._ended_tasks: Counter[int] = Counter()

    def extend(self, ends: list[TaskEnd]) -> None:
        for stage, report in ends:
            if report:
                self._totals.add(report)
            self._ended_tasks[stage] += 1
            info = self._context.statusTracker().getStageInfo(stage)
            if info is None or self._ended_tasks[stage] >= info.numTasks:
                del self._ended_tasks[stage]
                self._totals.warn_if_idle()


class ListAccumulator:
    """An AccumulatorParam."""

    def zero(self, value: object) -> list[TaskEnd]:
        return []

    def addInPlace(self, value: Any, ends: list[TaskEnd]) -> Any:
        value.extend(ends)
        return value
