"""From files to files on the executors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from stoker._cluster import shards as _shards
from stoker.spark._cluster import SparkCluster

if TYPE_CHECKING:
    from pyspark.sql import SparkSession
    from typing_extensions import Unpack

    from stoker._cluster.model_spec import ModelArgument
    from stoker._keywords import JobOptions, PathName
    from stoker._reporting import Stats


def run(
    spark: SparkSession,
    model: ModelArgument = None,
    input: PathName | Sequence[PathName] | None = None,
    output: PathName | None = None,
    *,
    shards: int | None = None,
    tasks_per_gpu: int | None = None,
    ship: bool = True,
    config: PathName | None = None,
    **options: Unpack[JobOptions],
) -> Stats:
    """`stoker.run` on the executors, which read and write the files themselves.

    `output` is a folder, and both paths are on storage that all nodes share. `shards` is the number
    of tasks, by default one to four for each slot. The other keywords are those of `predict` and of
    `stoker.run`. After a failure, the same call carries on, on a cluster of any size.

    Raises any subclass of stoker.Error.
    """
    keywords = {"input": input, "output": output, **options}
    cluster = SparkCluster(spark, tasks_per_gpu)
    return _shards.run(lambda _: cluster, model, config, keywords, ship, shards)
