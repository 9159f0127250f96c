"""Gives every task slot an equal share of a DataFrame, judged from its plan and without running it.

A count that is given to `repartition` or `coalesce` is one that adaptive execution leaves alone.
"""

from __future__ import annotations

import logging
import re
from dataclasses import dataclass
from typing import Any

from pyspark.sql import DataFrame

from stoker import _native
from stoker.spark._capacity import is_connect

_BYTES_FOR_ANOTHER_WAVE = 32 << 20
_WAVES_FOR_UNKNOWN_SIZE = 4

# Each costs a few calls into the JVM, and a footer a request to the store.
_MOST_LISTED_PARTITIONS = 2000
_MOST_FOOTERS = 16

_KEEP_PARTITIONS = {"ProjectExec", "FilterExec", "GenerateExec", "ColumnarToRowExec"}
_FILE_PIECE = re.compile(r"path: (\S+), range: (\d+)-(\d+), partition values")


@dataclass(frozen=True)
class _Sizes:
    """The partitions' sizes in any one unit, and their bytes in all if those are known."""

    each: list[int]
    total_bytes: int | None = None


def arrange(frame: DataFrame, slots: int) -> DataFrame:
    action, count, reason = _choose(frame, slots)
    choice = "kept as they are" if action == "keep" else f"{action}({count})"
    logging.getLogger("stoker").info("partitions for %d task slots: %s; %s", slots, choice, reason)
    if action == "keep":
        return frame
    return frame.coalesce(count) if action == "coalesce" else frame.repartition(count)


def _choose(frame: DataFrame, slots: int) -> tuple[str, int, str]:
    unknown = slots * _WAVES_FOR_UNKNOWN_SIZE
    if frame.isStreaming:
        return "repartition", slots, "each micro-batch is spread over all of them"
    if is_connect(frame.sparkSession):
        return "repartition", unknown, "Spark Connect does not tell the partitions' sizes"

    from py4j.protocol import Py4JError

    try:
        plan = frame._jdf.queryExecution().sparkPlan()
        while _kind(plan) in _KEEP_PARTITIONS:
            plan = plan.child()
        if _kind(plan) in ("SortExec", "TakeOrderedAndProjectExec"):
            return "keep", 0, "the rows are sorted, and a shuffle would undo that"
        sizes = _sizes(plan, frame.sparkSession._jvm)
    except Py4JError:  # Vendors change these classes, or forbid calling them.
        return "repartition", unknown, "this build of Spark does not tell the partitions' sizes"
    if sizes is None:
        return "repartition", unknown, "their sizes cannot be known without computing the input"
    if sizes.total_bytes is None:
        wanted = max(len(sizes.each), slots)
    else:
        wanted = slots * max(-(-sizes.total_bytes // (slots * _BYTES_FOR_ANOTHER_WAVE)), 1)
    return _native.arrange_partitions(sizes.each, slots, wanted)


def _kind(node: Any) -> str:
    return str(node.getClass().getSimpleName())


def _sizes(plan: Any, jvm: Any) -> _Sizes | None:
    kind = _kind(plan)
    if kind == "FileSourceScanExec":
        return _file_sizes(plan, jvm)
    if kind == "RangeExec":
        return _Sizes([1] * plan.numSlices())
    if kind == "ShuffleExchangeExec" and plan.shuffleOrigin().toString() == "REPARTITION_BY_NUM":
        partitioning = plan.outputPartitioning()
        if _kind(partitioning) == "RoundRobinPartitioning":
            return _Sizes([1] * partitioning.numPartitions())
    return None


def _file_sizes(scan: Any, jvm: Any) -> _Sizes | None:
    if "dynamicpruning" in scan.partitionFilters().toString():
        return None  # Which files are read depends on a query that has not run.
    partitions = scan.inputRDD().partitions()
    if len(partitions) > _MOST_LISTED_PARTITIONS:
        return _Sizes([1] * len(partitions))  # Among so many, none holds the others up for long.
    listings = (jvm.scala.runtime.ScalaRunTime.stringOf(each.files()) for each in partitions)
    pieces = [
        [(path, int(start), int(end)) for path, start, end in _FILE_PIECE.findall(listing)]
        for listing in listings
    ]
    row_groups = {}
    if "Parquet" in _kind(scan.relation().fileFormat()):
        cut = dict.fromkeys(path for listed in pieces for path, start, _ in listed if start > 0)
        row_groups = {path: _row_groups(path, scan, jvm) for path in list(cut)[:_MOST_FOOTERS]}

    def bytes_of(path: str, start: int, end: int) -> int:
        if path not in row_groups:
            return end - start
        return sum(size for middle, size in row_groups[path] if start <= middle < end)

    each = [sum(bytes_of(*piece) for piece in listed) for listed in pieces]
    return _Sizes(each, sum(each))


def _row_groups(url: str, scan: Any, jvm: Any) -> list[tuple[int, int]]:
    """The middle and the size of each. All its rows go to the piece that holds the middle."""
    relation = scan.relation()
    settings = relation.sparkSession().sessionState().newHadoopConfWithOptions(relation.options())
    path = jvm.org.apache.hadoop.fs.Path(jvm.java.net.URI(url))
    footer = jvm.org.apache.parquet.hadoop.ParquetFileReader.readFooter(settings, path)
    groups = [(group.getStartingPos(), group.getCompressedSize()) for group in footer.getBlocks()]
    return [(start + size // 2, size) for start, size in groups]
