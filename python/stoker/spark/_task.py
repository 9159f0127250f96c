"""What a Spark task runs: one pipeline, from its first Arrow batch to its last."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from stoker._cluster.columns import ColumnPlan
from stoker._cluster.model_spec import ModelSpec
from stoker._cluster.worker import Report, worker_for
from stoker.errors import UsageError
from stoker.spark._assignment import ResourceConfig
from stoker.spark._types import cast_results


@dataclass(frozen=True)
class Task:
    spec: ModelSpec
    column_plan: ColumnPlan
    resources: ResourceConfig
    results: pa.Schema
    """As Spark expects them."""

    accumulator: Any

    def add_results(self, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """For mapInArrow."""
        plan = self.column_plan
        names = [*plan.kept, *self.results.names]
        for batch in self._stream(batches, [*plan.kept, *plan.carried]):
            kept = batch.columns[: len(plan.kept)]
            yield pa.RecordBatch.from_arrays([*kept, *cast_results(batch, self.results)], names)

    def arrow_results(self, arguments: Iterator[Any]) -> Iterator[pa.Array]:
        """For an Arrow UDF."""
        for batch in self._stream(map(self._named, arguments), self.column_plan.carried):
            columns = cast_results(batch, self.results)
            yield pa.StructArray.from_arrays(columns, fields=list(self.results))

    def pandas_results(self, arguments: Iterator[Any], types: Sequence[Any]) -> Iterator[Any]:
        """For a pandas UDF, where Spark is too old for the other. A type of None is inferred."""
        from stoker.spark._pandas import from_pandas, to_pandas

        def as_arrow(values: Any) -> tuple[pa.Array, ...]:
            columns = values if isinstance(values, tuple) else (values,)
            return tuple(map(from_pandas, columns, itertools.chain(types, itertools.repeat(None))))

        return map(to_pandas, self.arrow_results(map(as_arrow, arguments)))

    def _named(self, values: Any) -> pa.RecordBatch:
        columns = values if isinstance(values, tuple) else (values,)
        names = list(self.column_plan.arguments)
        if len(columns) != len(names):
            raise UsageError(f"the function takes ({', '.join(names)}), not {len(columns)} values")
        return pa.RecordBatch.from_arrays(list(columns), names)

    def _stream(self, batches: Iterator[Any], keep: list[str]) -> Iterator[pa.RecordBatch]:
        from pyspark import TaskContext

        reports: list[Report] = []
        if (first := next(batches, None)) is not None:
            assignment = self.resources.assignment()
            worker = worker_for(self.spec, assignment)
            model = self.column_plan.prepare(worker.model)
            # Naming the columns would fail on a table that has two of one name, as after a join.
            options = self.column_plan.inputs.options.copy()
            options["keep"] = None if sorted(keep) == sorted(first.schema.names) else keep
            yield from model.stream(
                itertools.chain([first], batches),
                on_stats=lambda stats: reports.append(worker.report(assignment, stats)),
                **options,
            )
        if self.accumulator is not None:
            self.accumulator.add([(TaskContext.get().stageId(), reports[0] if reports else None)])
