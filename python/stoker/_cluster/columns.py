"""Which columns a model reads from a table and which it adds, settled on the driver."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from stoker import _native
from stoker._cluster.model_spec import ModelSpec
from stoker._cluster.worker import Worker
from stoker._model import Model
from stoker._options import CALL_SCOPES, SCOPES
from stoker._reporting import Stats
from stoker.errors import UsageError

SAMPLE_ROWS = 32

Sample = Callable[[dict[str, list[str]]], pa.Table]
"""Given `ColumnPlan.paths`, gives a few rows of those columns under those names."""


@dataclass(frozen=True)
class ColumnPlan:
    options: dict[str, Any]
    """For the workers' calls, with the input columns named."""

    paths: dict[str, list[str]]
    """For each input, its column in the table and the fields within that."""

    kept: list[str]
    """The columns that come before the results, unchanged."""

    carried: list[str]
    """The table's own error column, if it is kept. Its text goes into the new one."""

    results: pa.Schema
    sample: pa.Table | None
    """The rows that gave a user's model its result types."""

    @property
    def arguments(self) -> dict[str, list[str]]:
        """As `paths`, for all that a worker must be sent to make the result columns."""
        return self.paths | {name: [name] for name in self.carried}

    def infer_result_types(self, worker: Worker) -> None:
        """Runs the driver's sample on a worker's model, so that both infer the same types."""
        if self.sample is not None and worker.model._predictor.needs_sample():
            predict_sample(worker.model, self.sample, self.options)


def types_at(schema: pa.Schema, paths: dict[str, list[str]]) -> list[pa.DataType]:
    return [
        functools.reduce(lambda parent, name: parent.field(name).type, path, schema)
        for path in paths.values()
    ]


def find_inputs(
    spec: ModelSpec, model: Model, schema: pa.Schema
) -> tuple[dict[str, Any], dict[str, list[str]]]:
    """`ColumnPlan.options` and `ColumnPlan.paths`."""
    asked = _call_options(spec)
    stats: list[Stats] = []
    model.predict(pa.Table.from_batches([], schema), on_stats=stats.append, **asked)
    in_force = stats[0]["settings"]
    inputs = {n: in_force[n] for n in ("column", "columns", "pair_column") if in_force.get(n)}
    names = [*inputs.get("columns", [inputs.get("column")]), inputs.get("pair_column")]
    paths = {name: _native.column_path(schema, name) for name in names if name is not None}
    options = {n: v for n, v in asked.items() if n not in ("column", "columns")}
    return options | inputs | {"keep": []}, paths


def plan_columns(
    spec: ModelSpec, local: Model, schema: pa.Schema, sample: Sample | None
) -> ColumnPlan:
    """Raises for a column that is missing, has the wrong type or clashes with a result."""
    options, paths = find_inputs(spec, local, schema)
    rows = None
    has_types = all(":" in result for result in spec.values.get("returns", [""]))
    if sample and "columns" in options and not has_types:
        rows = sample(paths)
        predict_sample(local, rows, options)
    if local._predictor.needs_sample():
        raise UsageError(
            "there are no rows to learn the model's result types from; give them in `returns`, as "
            "in returns={'score': pyarrow.float32()}"
        )
    no_rows, asked = pa.Table.from_batches([], schema), _call_options(spec)
    results = local.predict(no_rows, **options).schema.remove_metadata()
    kept = local.predict(no_rows, **asked).column_names[: -len(results)]
    error = results.names[-1]
    keep = {name.lower() for name in asked.get("keep", [error])}
    carried = [error] if error in schema.names and error.lower() in keep else []
    return ColumnPlan(options, paths, kept, carried, results, rows)


def predict_sample(model: Model, sample: pa.Table, options: dict[str, Any]) -> None:
    """A bad row among these is for the job itself to judge."""
    lenient: dict[str, Any] = options | {"max_errors": "100%"}
    model.predict(sample, **lenient)


def _call_options(spec: ModelSpec) -> dict[str, Any]:
    per_call = {name: v for name, v in spec.values.items() if SCOPES[name] in CALL_SCOPES}
    return per_call | spec.call_options | {"quiet": True}
