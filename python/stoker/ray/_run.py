"""From files to files in Ray tasks."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING

from stoker._cluster import shards as _shards
from stoker.ray._cluster import RayCluster

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from stoker._cluster.model_spec import ModelArgument
    from stoker._keywords import JobOptions, PathName
    from stoker._reporting import Stats


def run(
    model: ModelArgument = None,
    input: PathName | Sequence[PathName] | None = None,
    output: PathName | None = None,
    *,
    shards: int | None = None,
    num_gpus: float | None = None,
    num_cpus: float | None = None,
    ship: bool = True,
    config: PathName | None = None,
    **options: Unpack[JobOptions],
) -> Stats:
    """`stoker.run` in Ray tasks, which read and write the files themselves.

    `output` is a folder, and both paths are on storage that all nodes share. `shards` is the number
    of tasks, by default one to four for each that the cluster has room for now. The other keywords
    are those of `predict` and of `stoker.run`. After a failure, the same call carries on, on a
    cluster of any size.

    Raises any subclass of stoker.Error.
    """
    keywords = {"input": input, "output": output, **options}
    open_cluster = functools.partial(RayCluster, num_gpus=num_gpus, num_cpus=num_cpus)
    return _shards.run(open_cluster, model, config, keywords, ship, shards)
