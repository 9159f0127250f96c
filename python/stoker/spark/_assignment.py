"""Finds, inside a Spark task, the GPUs and the host threads that it may use."""

from __future__ import annotations

import functools
import os
from dataclasses import dataclass
from pathlib import Path

from pyspark.sql import SparkSession

from stoker import _native
from stoker._cluster.assignment import DeviceAssignment, visible_gpu_count
from stoker.spark._capacity import (
    EXECUTOR_GPUS,
    TASK_GPUS,
    Capacity,
    TaskShape,
    is_local,
    setting,
)


@dataclass(frozen=True)
class ResourceConfig:
    """What only the driver knows of a task's resources. It travels to the executors."""

    task_gpus: float
    executor_gpus: int = 0
    executor_cores: int | None = None
    """None where an executor takes all of its machine's."""

    is_local: bool = False
    is_in_container: bool = False

    @classmethod
    def of(cls, spark: SparkSession, task: TaskShape) -> ResourceConfig:
        master = setting(spark, "spark.master") or ""
        cores = setting(spark, "spark.executor.cores")
        if is_local(spark):
            cores = master.removeprefix("local").strip("[]").partition(",")[0].strip() or "1"
        return cls(
            task.gpus,
            int(setting(spark, EXECUTOR_GPUS) or 0),
            int(cores) if cores and cores != "*" else None,
            is_local(spark),
            master.startswith(("yarn", "k8s")),
        )

    def assignment(self) -> DeviceAssignment:
        from pyspark import TaskContext

        context = TaskContext.get()
        task = TaskShape(context.cpus(), self.task_gpus if self.executor_gpus else 0)
        reserved = max(int(task.cpus), 1)
        available = _native.available_cores()
        cores = int(_executor_argument("--cores") or self.executor_cores or available)
        executor = Capacity(1, cores, self.executor_gpus)
        # Where GPUs limit the tasks, Spark leaves the other cores idle. So does local[N].
        share = (available if self.is_local else cores) // executor.tasks_per_executor(task)
        gpu_threads = max(min(share, available), reserved)

        name = _executor_argument("--executor-id") or os.uname().nodename
        if (assigned := context.resources().get("gpu")) is None:
            return DeviceAssignment(name, reserved, None, gpu_threads=gpu_threads)
        gpus, labels = _positions_and_labels(assigned.addresses)
        return DeviceAssignment(
            name,
            gpu_threads,
            gpus,
            gpu_share=self.task_gpus or 1,
            gpu_labels=labels,
            notes=self._unused_gpu_notes(executor, task),
        )

    def _unused_gpu_notes(self, executor: Capacity, task: TaskShape) -> list[str]:
        notes = []
        held = self.executor_gpus
        if 0 < task.gpus <= 1 and (reached := executor.gpus_reached(task)) < held:
            tasks = executor.tasks_per_executor(task)
            remedy = (
                f"{TASK_GPUS}={_native.task_gpu_amount(min(tasks // held, 2))}"
                if tasks >= held
                else "a lower spark.task.cpus or more cores"
            )
            notes.append(
                f"tasks reach only {reached} of an executor's {held} GPUs: its cores run {tasks} "
                f"at once, and Spark fills one GPU before the next; start the cluster with {remedy}"
            )
        if self.is_in_container and 0 < held < (visible := visible_gpu_count()):
            notes.append(
                f"an executor was given {held} of the {visible} GPUs that its container sees, so "
                "those on one node may all use the same; switch on the cluster's GPU isolation"
            )
        return notes


def _positions_and_labels(addresses: list[str]) -> tuple[list[str], list[str]]:
    """Databricks leaves only a task's own GPUs visible, and numbers them from 0."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
    positions = [str(position) for position in range(len(visible))]
    if all(visible) and set(addresses) in (set(positions), set(visible)):
        return positions, visible
    return addresses, addresses


@functools.cache
def _executor_argument(flag: str) -> str | None:
    """PySpark does not pass these on, but they are on the command line of the JVM above."""
    process = os.getppid()
    for _ in range(3):
        try:
            arguments = os.fsdecode(Path(f"/proc/{process}/cmdline").read_bytes()).split("\0")
            if "--executor-id" in arguments and flag in arguments:
                return arguments[arguments.index(flag) + 1]
            process = int(Path(f"/proc/{process}/stat").read_bytes().rpartition(b")")[2].split()[1])
        except OSError:
            break
    return None
