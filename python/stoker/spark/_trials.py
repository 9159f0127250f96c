"""Times `predict` on a sample of a DataFrame, and lists the settings that are worth a trial."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Literal

from pyspark.sql import DataFrame, SparkSession, functions

from stoker._cluster import shards
from stoker.errors import InputError
from stoker.spark._capacity import Capacity, TaskShape, is_connect, setting, share_gpus
from stoker.spark._stats import stats

_PARTITION_BYTES = "spark.sql.files.maxPartitionBytes"
_BATCH_ROWS = "spark.sql.execution.arrow.maxRecordsPerBatch"

_TASKS_PER_GPU = (1, 2, 4)
_PARTITIONS_PER_SLOT = (1, 2, 4)
_BATCH_SIZES = (256, 2048, 10_000)
_SAMPLE_ROWS_PER_SLOT = 5000
_WARMUP_ROWS_PER_SLOT = 32
_MAX_FAILURE_LENGTH = 300


@dataclass(frozen=True)
class Choice:
    """What a trial runs with. None stands for what the session or `predict` would do."""

    tasks_per_gpu: int | None = None
    partitions: int | Literal["auto"] | None = "auto"
    coalesce: int | None = None
    max_partition_bytes: int | None = None
    max_records_per_batch: int | None = None


@dataclass(frozen=True)
class Timing:
    rows: int = 0
    seconds: float = 0
    tasks: int | None = None
    failure: str | None = None

    @property
    def rate(self) -> float:
        return 0 if self.failure else self.rows / self.seconds


def spark_settings(choice: Choice) -> dict[str, str]:
    values = {
        _PARTITION_BYTES: choice.max_partition_bytes,
        _BATCH_ROWS: choice.max_records_per_batch,
    }
    return {key: str(value) for key, value in values.items() if value is not None}


class TrialRunner:
    """The sample is a share of every partition, so it has the whole input's count and skew."""

    def __init__(self, df: DataFrame, predict: Callable[..., DataFrame], rows: int | None) -> None:
        self._spark = df.sparkSession
        self._predict = predict
        sizes = _partition_rows(df)  # It also waits for an executor.
        self.input_rows = sum(sizes)
        if not self.input_rows:
            raise InputError("`df` has no rows to time")
        self._capacity = Capacity.of(self._spark)
        self._task = TaskShape.of(self._spark)
        share = (rows or _SAMPLE_ROWS_PER_SLOT * self._capacity.slots(self._task)) / self.input_rows
        # `predict` sees a file's partitions through a filter, but not through `sample`.
        self._sample = df if share >= 1 else df.where(functions.rand(0) < share)
        self._splits: dict[int | None, list[int]] = {None: sizes} if share >= 1 else {}
        self._warm: TaskShape | None = None
        self.sample_rows = sum(self._split(None))
        if not self.sample_rows:
            raise InputError("the sample of `df` has no rows; raise `rows`")
        self.notes: list[str] = []

    def time(self, choice: Choice) -> Timing:
        """Raises whatever the job does."""
        rows = sum(self._split(choice.max_partition_bytes))
        self._warm_up(choice)
        with _configured(self._spark, spark_settings(choice)):
            frame = self._sample.coalesce(choice.coalesce) if choice.coalesce else self._sample
            predictions = self._predict(
                frame, partitions=choice.partitions, tasks_per_gpu=choice.tasks_per_gpu
            )
            start = time.monotonic()
            _compute(predictions)
            seconds = time.monotonic() - start
        tasks = None if is_connect(self._spark) else stats(predictions)["tasks"]
        return Timing(rows, seconds, tasks)

    def time_or_fail(self, choice: Choice) -> Timing:
        try:
            return self.time(choice)
        except Exception as failure:  # Py4J's errors and PySpark's have no other common base.
            self._warm = None  # A failure ends workers.
            return Timing(failure=_reason(failure))

    def other_gpu_shares(self, leader: Choice) -> Iterator[Choice]:
        for tasks in _TASKS_PER_GPU:
            shape, obstacle = share_gpus(self._spark, self._capacity, self._task, tasks)
            if obstacle and not self.notes:
                self.notes.append(f"tasks_per_gpu={tasks} was not tried: {obstacle}")
            if not obstacle and shape != self._shape(leader):
                yield replace(leader, tasks_per_gpu=tasks)

    def other_partitions(self, leader: Choice) -> Iterator[Choice]:
        as_read = replace(leader, partitions=None)
        yield as_read
        slots = self._capacity.slots(self._shape(leader))
        for count in (slots * each for each in _PARTITIONS_PER_SLOT):
            yield replace(leader, partitions=count)
            if count < len(self._split(None)):
                yield replace(as_read, coalesce=count)
        for size in self._other_partition_bytes():
            yield replace(as_read, max_partition_bytes=size)

    def other_batch_sizes(self, leader: Choice) -> Iterator[Choice]:
        current = int(self._spark.conf.get(_BATCH_ROWS) or 0)
        for rows in _BATCH_SIZES:
            if rows != current:
                yield replace(leader, max_records_per_batch=rows)

    def _other_partition_bytes(self) -> list[int]:
        """A larger size, and the first two smaller ones, that cut the files in a new way."""
        if not self._sample.inputFiles():
            return []
        current = _spark_bytes(self._spark.conf.get(_PARTITION_BYTES) or "")
        counts = {len(self._split(None))}
        sizes: list[int] = []
        for size in (current << 2, *(current >> shift for shift in (2, 4, 6, 8))):
            if size == 0 or sum(chosen < current for chosen in sizes) == 2:
                break
            if len(self._split(size)) not in counts:
                counts.add(len(self._split(size)))
                sizes.append(size)
        return sizes

    def _split(self, max_partition_bytes: int | None) -> list[int]:
        if max_partition_bytes not in self._splits:
            settings = spark_settings(Choice(max_partition_bytes=max_partition_bytes))
            with _configured(self._spark, settings):
                self._splits[max_partition_bytes] = _partition_rows(self._sample)
        return self._splits[max_partition_bytes]

    def _shape(self, choice: Choice) -> TaskShape:
        if choice.tasks_per_gpu is None:
            return self._task
        return share_gpus(self._spark, self._capacity, self._task, choice.tasks_per_gpu)[0]

    def _warm_up(self, choice: Choice) -> None:
        """Tasks of another shape load the model anew, which a long job would not notice."""
        shape = self._shape(choice)
        if shape != self._warm:
            slots = self._capacity.slots(shape)
            few = self._sample.limit(_WARMUP_ROWS_PER_SLOT * slots)
            _compute(self._predict(few, partitions=2 * slots, tasks_per_gpu=choice.tasks_per_gpu))
            self._warm = shape


def _compute(frame: DataFrame) -> None:
    frame.write.format("noop").mode("overwrite").save()


def _partition_rows(frame: DataFrame) -> list[int]:
    """Of the partitions that have any."""
    places = frame.select(functions.spark_partition_id().alias("place"))
    return [row[1] for row in places.groupBy("place").count().collect()]


@contextmanager
def _configured(spark: SparkSession, settings: Mapping[str, str]) -> Iterator[None]:
    with ExitStack() as restorers:
        for key, value in settings.items():
            before = setting(spark, key)
            spark.conf.set(key, value)
            if before is None:
                restorers.callback(spark.conf.unset, key)
            else:
                restorers.callback(spark.conf.set, key, before)
        yield


def _spark_bytes(text: str) -> int:
    """To Spark, "128MB" is a power of two as well."""
    number, unit = re.findall(r"(\d+)([kmgtp]?)", text.lower())[0]
    return int(number) << 10 * ("kmgtp".index(unit) + 1 if unit else 0)


def _reason(failure: Exception) -> str:
    """Spark wraps a task's error in pages of its own."""
    text = str(shards.plain_error(failure, "Spark") or failure).strip()
    errors = re.findall(r"^[\w.]+(?:Error|Exception): .+", text, re.MULTILINE)
    line: str = errors[-1] if errors else text.partition("\n")[0] or repr(failure)
    return line[:_MAX_FAILURE_LENGTH]
