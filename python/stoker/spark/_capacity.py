"""How many tasks a running cluster takes at once, and how to make that more on each GPU."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, replace
from typing import Any

from pyspark.sql import SparkSession, functions

from stoker import _native
from stoker.errors import UsageError

EXECUTOR_GPUS = "spark.executor.resource.gpu.amount"
TASK_GPUS = "spark.task.resource.gpu.amount"

# Where the number of executors that a cluster has, or may grow to, is stated.
_EXECUTOR_COUNTS = (
    "spark.executor.instances",
    "spark.databricks.clusterUsageTags.clusterWorkers",
    "spark.databricks.clusterUsageTags.clusterMaxWorkers",
)
_MOST_CORES = 1 << 20


def require_session(spark: object) -> None:
    if not hasattr(spark, "range"):
        raise UsageError(f"the first argument is a SparkSession, not a {type(spark).__name__}")


def is_connect(spark: SparkSession) -> bool:
    return any(kind.__module__.startswith("pyspark.sql.connect") for kind in type(spark).__mro__)


def version_of(spark: SparkSession) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", spark.version)[:2]))


def setting(spark: SparkSession, key: str) -> str | None:
    """None also if a managed service withholds it."""
    from pyspark.errors import PySparkException

    try:
        value: str | None = spark.conf.get(key, None)
    except PySparkException:
        return None
    return value


@dataclass(frozen=True)
class TaskShape:
    """What each task asks for."""

    cpus: float
    gpus: float
    """0 if tasks are given none."""

    is_default: bool = True
    """Otherwise it takes a resource profile."""

    @classmethod
    def of(cls, spark: SparkSession) -> TaskShape:
        gpus = float(setting(spark, TASK_GPUS) or 0)
        if gpus and is_local(spark):
            raise UsageError(
                f"Spark's local mode cannot schedule GPUs, and would hang; unset {TASK_GPUS} and "
                f"{EXECUTOR_GPUS}, and the tasks will spread over this machine's GPUs"
            )
        return cls(float(setting(spark, "spark.task.cpus") or 1), gpus)

    @property
    def per_gpu(self) -> float:
        """How many tasks Spark puts on one GPU before it turns to the next."""
        return math.floor(1 / self.gpus) if self.gpus < 1 else 1 / self.gpus

    def profile(self) -> Any:
        from pyspark.resource import ResourceProfileBuilder, TaskResourceRequests

        request = TaskResourceRequests().cpus(int(self.cpus)).resource("gpu", self.gpus)
        return ResourceProfileBuilder().require(request).build


@dataclass(frozen=True)
class Capacity:
    executors: int
    executor_cores: int
    executor_gpus: int
    is_fixed: bool = True
    """Whether all of those executors are up, and stay."""

    @classmethod
    def of(cls, spark: SparkSession) -> Capacity:
        """Of the executors that are up or, if that is more, that the settings promise."""
        counts = [int(setting(spark, key) or 0) for key in _EXECUTOR_COUNTS]
        is_dynamic = _allocates_dynamically(spark)
        if is_dynamic:
            most = int(setting(spark, "spark.dynamicAllocation.maxExecutors") or 0)
            counts.append(most if most < _MOST_CORES else 0)
        cores = int(setting(spark, "spark.executor.cores") or 0)
        if is_connect(spark):
            total = _default_parallelism(spark)
            counts.append(total // cores if cores else 1)
            # Those cores are the executors' that are up, not of all that autoscaling may add.
            cores = cores or max(total // (max(counts[:2]) or max(counts)), 1)
        else:
            up = [executor.totalCores() for executor in executors_of(spark)]
            counts.append(len(up))
            cores = max(up, default=cores or 1)
        executors = 1 if is_local(spark) else max(*counts, 1)
        is_fixed = not is_dynamic and executors == counts[-1]
        return cls(executors, cores, int(setting(spark, EXECUTOR_GPUS) or 0), is_fixed)

    def tasks_per_executor(self, task: TaskShape) -> int:
        by_cores = math.floor(self.executor_cores / task.cpus)
        if not task.gpus:
            return max(by_cores, 1)
        return max(min(by_cores, math.floor(self.executor_gpus * task.per_gpu)), 1)

    def gpus_reached(self, task: TaskShape) -> int:
        """How many of an executor's GPUs get a task before its cores run out."""
        return math.ceil(self.tasks_per_executor(task) / task.per_gpu) if task.gpus else 0

    def slots(self, task: TaskShape) -> int:
        return self.executors * self.tasks_per_executor(task)


def share_gpus(
    spark: SparkSession, capacity: Capacity, task: TaskShape, tasks_per_gpu: int
) -> tuple[TaskShape, str | None]:
    """The shape that runs so many tasks on each GPU; or `task`, and why that has to do."""
    amount = _native.task_gpu_amount(tasks_per_gpu)
    tasks = max(capacity.executor_gpus, 1) * tasks_per_gpu
    cpus = capacity.executor_cores // tasks
    flags = f"{TASK_GPUS}={amount}"
    if task.cpus > max(cpus, 1):
        flags += f" and spark.task.cpus={max(cpus, 1)}"
    reaches_all = capacity.gpus_reached(task) == capacity.executor_gpus
    if task.gpus and capacity.tasks_per_executor(task) == tasks and reaches_all:
        return task, None
    if is_local(spark):
        obstacle = "local mode schedules no GPUs; start it as local[N], with N tasks in all"
    elif not capacity.executor_gpus:
        obstacle = (
            f"the executors have no GPUs to schedule; start the cluster with {EXECUTOR_GPUS}, "
            f"{flags} (`stoker plan` gives every setting)"
        )
    elif cpus == 0:
        obstacle = (
            f"{tasks} tasks need more than an executor's {capacity.executor_cores} cores; start "
            f"the cluster with spark.executor.cores={tasks} or more"
        )
    elif _allocates_dynamically(spark):
        # A profile then gets executors of its own (ResourceProfileManager.canBeScheduled). Spark
        # fails one that asks for no executor GPUs, and one that does waits for GPUs that the
        # present executors may never release.
        obstacle = (
            "under dynamic allocation a resource profile needs new executors, while the present "
            f"ones hold the GPUs; start the cluster with {flags}"
        )
    elif version_of(spark) < (4, 0):
        obstacle = (
            f"a DataFrame takes a resource profile from Spark 4; start the cluster with {flags}"
        )
    else:
        return replace(task, cpus=cpus, gpus=float(amount), is_default=False), None
    return task, obstacle


def is_local(spark: SparkSession) -> bool:
    return bool(re.fullmatch(r"local(\[.*\])?", setting(spark, "spark.master") or ""))


def _allocates_dynamically(spark: SparkSession) -> bool:
    return (setting(spark, "spark.dynamicAllocation.enabled") or "").strip().lower() == "true"


def executors_of(spark: SparkSession) -> list[Any]:
    """The JVM's summaries of those that are up. The driver has no cores, unless it is local."""
    listed = spark.sparkContext._jsc.sc().statusStore().executorList(True)
    executors = (listed.apply(index) for index in range(listed.size()))
    return [executor for executor in executors if executor.totalCores() > 0]


def _default_parallelism(spark: SparkSession) -> int:
    """Connect does not tell the cluster's cores, but cuts a range into that many partitions."""
    places = spark.range(_MOST_CORES).select(functions.spark_partition_id().alias("place"))
    return int(places.agg(functions.max("place")).collect()[0][0]) + 1
