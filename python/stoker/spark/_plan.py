"""The planner, for the cluster behind a SparkSession."""

from __future__ import annotations

import math
import os
import subprocess
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from pyspark.sql import SparkSession

from stoker._keywords import PlanOptions
from stoker._plan import Plan, make_plan
from stoker.spark._capacity import Capacity, executors_of, is_connect, is_local, require_session

if TYPE_CHECKING:
    from typing_extensions import Unpack

_DATABRICKS_TAGS = "spark.databricks.clusterUsageTags."
_DATABRICKS_PROFILE = "spark.databricks.cluster.profile"
_CONTAINER_MANAGERS = {"yarn": "yarn", "k8s": "kubernetes"}
_OF_A_CLUSTER = {"nodes", "cores", "gpus", "memory", "gpu_memory"}


def plan(spark: SparkSession, **options: Unpack[PlanOptions]) -> Plan:
    """`stoker.plan` for this session's cluster, beside the settings that it has now.

    Unless `nodes`, `cores`, `gpus`, `memory` and `gpu_memory` are all given, one small task finds
    the others. The session's settings are not changed.

    Raises UsageError, InputError or ModelError.
    """
    require_session(spark)
    given = {name: value for name, value in options.items() if value is not None}
    current = {key: value for key, value in spark.sql("SET").collect() if value is not None}
    manager = _manager(current)
    found = {} if given.keys() >= _OF_A_CLUSTER else _find_cluster(spark, current, manager)
    if not (found | given).get("gpus"):
        found.pop("gpu_memory", None)
    if given.get("format") != "databricks":
        found["cluster_manager"] = manager
    keywords = found | given
    stays_on_databricks = manager == keywords.get("cluster_manager", manager) == "databricks"
    if stays_on_databricks and is_local(spark) and keywords["nodes"] == 1:
        keywords["nodes"] = 0  # A single-node cluster.

    # Spark cuts files for the cores that its executors have, whatever the nodes could give.
    capacity = Capacity.of(spark)
    cores = capacity.executors * capacity.executor_cores
    current.setdefault(
        "spark.default.parallelism", str(cores if is_local(spark) else max(cores, 2))
    )
    return make_plan(keywords, current)


def _manager(current: dict[str, str]) -> str:
    is_tagged = any(key.startswith((_DATABRICKS_TAGS, _DATABRICKS_PROFILE)) for key in current)
    if is_tagged or "DATABRICKS_RUNTIME_VERSION" in os.environ:
        return "databricks"
    return _CONTAINER_MANAGERS.get(current.get("spark.master", "").partition(":")[0], "standalone")


def _find_cluster(spark: SparkSession, current: dict[str, str], manager: str) -> dict[str, Any]:
    """Executors that are sized wrongly leave much of a node unused, so the node itself counts,
    unless it is shared with other applications' containers."""
    machine = _probe_node(spark)  # It also waits for the first executor.
    capacity = Capacity.of(spark)
    if is_connect(spark):
        cores = capacity.executors * capacity.executor_cores
        nodes = min(math.ceil(cores / machine["cores"]), capacity.executors)
        on_a_node = math.ceil(capacity.executors / nodes)
    else:
        hosts = Counter(one.hostPort().rpartition(":")[0] for one in executors_of(spark))
        on_a_node = max(hosts.values(), default=1)
        nodes = math.ceil(capacity.executors / on_a_node)
    if manager == "databricks":
        tags = (f"{_DATABRICKS_TAGS}{tag}" for tag in ("clusterWorkers", "clusterMaxWorkers"))
        nodes = max(int(current.get(tag, 0)) for tag in tags) or nodes

    held = {
        "cores": on_a_node * capacity.executor_cores,
        "gpus": on_a_node * capacity.executor_gpus,
    }
    if manager in _CONTAINER_MANAGERS.values():
        return {"nodes": nodes, **held, "gpu_memory": machine["gpu_memory"]}
    return {**machine, "nodes": nodes} | {name: max(held[name], machine[name]) for name in held}


def _probe_node(spark: SparkSession) -> dict[str, Any]:
    # Nested, so that it travels by value: a job with its own UDF has no stoker on its executors.
    # The doctor of event logs knows the stage by the function's name.
    def stoker_probe(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        list(batches)  # Spark ends a worker that leaves its input unread.
        query = ["nvidia-smi", "--query-gpu=memory.total", "--format=csv,noheader,nounits"]
        try:
            gpus = subprocess.check_output(query, text=True, timeout=60).splitlines()
        except (OSError, subprocess.SubprocessError):
            gpus = []
        mebibytes = [int(line) for line in gpus if line.strip().isdigit()]
        node = {
            "cores": len(os.sched_getaffinity(0)),
            "memory": os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
            "gpus": len(gpus),
            "gpu_memory": min(mebibytes, default=0) << 20,
        }
        yield pa.RecordBatch.from_pylist([node])

    columns = "cores long, memory long, gpus long, gpu_memory long"
    [seen] = spark.range(0, 1, 1, 1).mapInArrow(stoker_probe, columns).collect()
    return {**seen.asDict(), "gpu_memory": seen.gpu_memory or None}
