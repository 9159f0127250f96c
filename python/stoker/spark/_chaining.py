"""Recognises a DataFrame that comes from an earlier `predict`, by a mark in its logical plan."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pyspark.sql import DataFrame

from stoker.spark._capacity import TaskShape, is_connect

# The operators that leave every row in its partition: in the JVM, and in a Connect client.
_NARROW = {"Project", "Filter", "Generate", "MapInArrow", "SubqueryAlias", "View"}
_NARROW_IN_CONNECT = {
    *("Project", "Filter", "WithColumns", "WithColumnsRenamed", "Drop", "NADrop", "NAFill"),
    *("ToDF", "SubqueryAlias"),
}
# A Connect plan is not analyzed, so a window function is still part of its projection.
_WINDOW = re.compile(r"WindowExpression|\)\s*over\b", re.IGNORECASE)
_MARK = "_stoker_task_shape"


@dataclass(frozen=True)
class Upstream:
    """A call of `predict` that is in the same stage as a DataFrame's last operator."""

    task: TaskShape
    """That stage's. It takes no second resource profile."""

    source: DataFrame | None = None
    """The call's input. Connect cannot tell which of its columns have changed since."""


def mark(predictions: DataFrame, source: DataFrame, task: TaskShape) -> None:
    if is_connect(predictions.sparkSession):
        setattr(predictions._plan, _MARK, TaskShape(task.cpus, task.gpus))
        return
    with _where_the_jvm_allows():
        plan = _analyzed(predictions)
        plan.setTagValue(_tag(source, "shape"), f"{task.cpus} {task.gpus}")
        plan.setTagValue(_tag(source, "source"), source._jdf)


def upstream_of(frame: DataFrame) -> Upstream | None:
    """The last call, if only projections and filters follow it. Runs nothing."""
    if is_connect(frame.sparkSession):
        plan = frame._plan
        while not hasattr(plan, _MARK):
            if type(plan).__name__ not in _NARROW_IN_CONNECT or _WINDOW.search(repr(vars(plan))):
                return None
            plan = plan._child
        return Upstream(getattr(plan, _MARK))
    with _where_the_jvm_allows():
        plan, tag = _analyzed(frame), _tag(frame, "shape")
        while plan.getTagValue(tag).isEmpty():
            if plan.getClass().getSimpleName() not in _NARROW:
                return None
            plan = plan.child()
        cpus, gpus = map(float, plan.getTagValue(tag).get().split())
        source = plan.getTagValue(_tag(frame, "source")).get()
        return Upstream(TaskShape(cpus, gpus), DataFrame(source, frame.sparkSession))
    return None


def before_models(frame: DataFrame, columns: set[str]) -> DataFrame:
    """The earliest input of the chained calls from which `frame` has those columns unchanged."""
    while (upstream := upstream_of(frame)) and upstream.source is not None:
        wanted = {each for each in _attributes(frame) if each[0] in columns}
        if not wanted <= set(_attributes(upstream.source)):
            break
        frame = upstream.source
    return frame


def _attributes(frame: DataFrame) -> Iterator[tuple[str, int]]:
    """Each column's name and its expression's id, which a column keeps until it is replaced."""
    output = _analyzed(frame).output()
    for index in range(output.size()):
        attribute = output.apply(index)
        yield attribute.name(), attribute.exprId().id()


def _analyzed(frame: DataFrame) -> Any:
    return frame._jdf.queryExecution().analyzed()


def _tag(frame: DataFrame, name: str) -> Any:
    trees = frame.sparkSession._jvm.org.apache.spark.sql.catalyst.trees
    return trees.TreeNodeTag(f"stoker_{name}")


def _where_the_jvm_allows() -> suppress:
    """Vendors change these classes, or forbid calling them."""
    from py4j.protocol import Py4JError

    return suppress(Py4JError)
