"""A SparkSession as a place to run tasks and ship models to."""

from __future__ import annotations

import pickle
import weakref
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa
from pyspark.accumulators import AddingAccumulatorParam
from pyspark.sql import DataFrame, SparkSession

from stoker._cluster import shards
from stoker._cluster.artifacts import Artifact
from stoker._cluster.model_spec import ModelSpec
from stoker._cluster.worker import worker_for
from stoker._reporting import warn
from stoker.errors import UsageError
from stoker.spark._assignment import ResourceConfig
from stoker.spark._capacity import (
    Capacity,
    TaskShape,
    is_connect,
    is_local,
    require_session,
    share_gpus,
)

T = TypeVar("T")

# By SparkContext or Connect session: the artifacts that it has, and the models that it has loaded.
_done: weakref.WeakKeyDictionary[Any, dict[str, list[str]]] = weakref.WeakKeyDictionary()


class SparkCluster:
    def __init__(self, spark: SparkSession, tasks_per_gpu: int | None = None) -> None:
        require_session(spark)
        if tasks_per_gpu is not None and not isinstance(tasks_per_gpu, int):
            raise UsageError(f"`tasks_per_gpu` takes a whole number, not {tasks_per_gpu!r}")
        self._spark = spark
        self._done = _done.setdefault(spark if is_connect(spark) else spark.sparkContext, {})
        self.task = TaskShape.of(spark)
        self.notes: list[str] = []
        if tasks_per_gpu is not None:
            shards.probe(self, lambda _: None)  # Waits for an executor, whose cores decide.
            self.task, obstacle = share_gpus(spark, Capacity.of(spark), self.task, tasks_per_gpu)
            if obstacle:
                self._note([f"tasks_per_gpu={tasks_per_gpu} is not applied: {obstacle}"])

    @cached_property
    def _capacity(self) -> Capacity:
        return Capacity.of(self._spark)

    def slots(self) -> int:
        return self._capacity.slots(self.task)

    def gpus(self) -> int | None:
        capacity = self._capacity
        return capacity.executors * capacity.executor_gpus if capacity.is_fixed else None

    def accumulator(self, receiver: Any) -> Any:
        if is_connect(self._spark):
            return None  # It has no accumulators, so the driver hears nothing before a job ends.
        return self._spark.sparkContext.accumulator(receiver, AddingAccumulatorParam([]))

    def ship(self, spec: ModelSpec) -> ModelSpec:
        """Spark fetches an archive once for each machine, also for executors that join later."""
        if is_local(self._spark) and not is_connect(self._spark):
            return spec
        for artifact in spec.artifacts.values():
            if artifact.name not in self._done:
                archive = f"{artifact.archive()}#{artifact.name}"
                if is_connect(self._spark):
                    self._spark.addArtifacts(archive, archive=True)
                else:
                    self._spark.sparkContext.addArchive(archive)
                self._done[artifact.name] = []
        return replace(spec, fetch=_unpacked)

    def check_workers(self, spec: ModelSpec) -> None:
        """Loads the model on one executor, so that what fails there is raised here and now."""
        seen = repr((spec.key, spec.fetch is None, self.task))
        if seen not in self._done:
            self._done[seen] = shards.probe(
                self, lambda assignment: [*worker_for(spec, assignment).notes, *assignment.notes]
            )
        self._note(self._done[seen])

    def map_in_arrow(self, frame: DataFrame, function: Any, schema: Any) -> DataFrame:
        profile = {} if self.task.is_default else {"profile": self.task.profile()}
        return frame.mapInArrow(function, schema, **profile)

    def map(self, task: shards.Task[T], count: int, is_probe: bool = False) -> list[T]:
        resources = ResourceConfig.of(self._spark, self.task)

        def run_tasks(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for batch in batches:
                for index in batch.column(0).to_pylist():
                    result = pickle.dumps(task(index, resources.assignment()))
                    yield pa.RecordBatch.from_pydict({"result": [result]})

        # The plan in the event log shows this name, from which `doctor` knows the kind of stage.
        run_tasks.__name__ = "stoker_probe" if is_probe else "stoker_call"
        tasks = self.map_in_arrow(self._spark.range(0, count, 1, count), run_tasks, "result binary")
        try:
            return [pickle.loads(row[0]) for row in tasks.collect()]
        except Exception as failure:  # Py4J's errors and PySpark's have no other common base.
            if error := shards.plain_error(failure, "Spark"):
                raise error from failure
            raise

    def _note(self, notes: list[str]) -> None:
        for note in notes:
            warn(note)
        self.notes += notes


def _unpacked(artifact: Artifact) -> Path:
    from pyspark import SparkFiles

    return Path(SparkFiles.get(artifact.name))
