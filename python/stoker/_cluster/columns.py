"""Which columns a job's models read from a table and which they add, settled on the driver."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from stoker import _native, _options
from stoker._cluster.model_spec import ModelSpec
from stoker._model import Model
from stoker._options import CALL_SCOPES, SCOPES, models_of, with_models
from stoker._reporting import Stats
from stoker.errors import UsageError

SAMPLE_ROWS = 32

INPUT_OPTIONS = ("column", "columns", "pair_column")

Paths = dict[str, list[str]]
"""For each input, its column in the table and the fields within that."""

Sample = Callable[[Paths], pa.Table]
"""Gives a few rows that have a value at each of the paths, with those columns under those names."""


@dataclass(frozen=True)
class Inputs:
    """What the models read from a table."""

    options: dict[str, Any]
    """For the calls of a model from `bind`. They keep no column."""

    by_model: dict[str, dict[str, Any]]
    """Each model's INPUT_OPTIONS. A worker may be sent too few columns to find them by default."""

    templates: dict[str, list[str]]
    """The columns of each model whose template names some."""

    paths: Paths
    untyped: list[str]
    """The models whose result types follow from the rows that they are given first."""

    @classmethod
    def find(cls, spec: ModelSpec, model: Model, schema: pa.Schema) -> "Inputs":
        asked = _call_options(spec)
        stats: list[Stats] = []
        model.predict(pa.Table.from_batches([], schema), on_stats=stats.append, **asked)
        by_model, untyped = {}, []
        for entry in stats[0]["models"]:
            name, in_force = entry["name"] or "", entry["settings"]
            by_model[name] = {n: in_force[n] for n in INPUT_OPTIONS if in_force.get(n)}
            has_types = all(":" in result for result in in_force["returns"] or [""])
            if "columns" in by_model[name] and not has_types:
                untyped.append(name)
        templates = template_columns(spec, model)
        names = all_input_names(by_model, templates)
        paths = {name: _native.column_path(schema, name) for name in names}
        options = {n: v for n, v in asked.items() if n not in INPUT_OPTIONS}
        return cls(options | {"keep": []}, by_model, templates, paths, untyped)

    def sample(self, schema: pa.Schema, read: Sample) -> pa.Table:
        """Rows for each of the `untyped` in turn, with nulls in the other models' columns."""
        fields = pa.schema(zip(self.paths, types_at(schema, self.paths), strict=True))
        tables = [pa.Table.from_batches([], fields)]
        for names in dict.fromkeys(tuple(input_names(self.by_model[n])) for n in self.untyped):
            rows = read({name: self.paths[name] for name in names})
            tables.append(rows.cast(pa.schema(map(fields.field, rows.column_names))))
        return pa.concat_tables(tables, promote_options="default").combine_chunks()

    def infer_result_types(self, model: Model, sample: pa.Table) -> None:
        """A bad row among these is for the job itself to judge."""
        lenient: dict[str, Any] = self.options | {"max_errors": "100%"}
        bind(model, self.by_model).predict(sample, **lenient)


@dataclass(frozen=True)
class ColumnPlan:
    inputs: Inputs
    kept: list[str]
    """The columns that come before the results, unchanged."""

    carried: list[str]
    """The table's own error column, if it is kept. Its text goes into the new one."""

    results: pa.Schema
    sample: pa.Table | None
    """The rows that gave users' own models their result types."""

    @property
    def arguments(self) -> Paths:
        """All that a worker must be sent to make the result columns."""
        return self.inputs.paths | {name: [name] for name in self.carried}

    def prepare(self, model: Model) -> Model:
        """A worker's model, with the driver's inputs and result types."""
        if self.sample is not None and model._predictor.needs_sample():
            self.inputs.infer_result_types(model, self.sample)
        return bind(model, self.inputs.by_model)


def bind(model: Model, inputs: Mapping[str, Mapping[str, Any]]) -> Model:
    """The same loaded models, each reading those columns. A call's keywords are for all alike."""
    models = {
        name: _options.merge(own, inputs[name], CALL_SCOPES)
        for name, own in models_of(model._values).items()
    }
    return Model(model._predictor, with_models(model._values, models), model._functions)


def input_names(options: Mapping[str, Any]) -> list[str]:
    names = [*options.get("columns", [options.get("column")]), options.get("pair_column")]
    return [name for name in names if name is not None]


def template_columns(spec: ModelSpec, model: Model) -> dict[str, list[str]]:
    values = _options.merge(model._values, _call_options(spec), CALL_SCOPES)
    return model._predictor.template_columns(_options.parse(values))


def all_input_names(
    by_model: Mapping[str, Mapping[str, Any]], templates: Mapping[str, list[str]]
) -> list[str]:
    """Each once, in the order of the models."""
    each = (templates.get(model) or input_names(own) for model, own in by_model.items())
    return list(dict.fromkeys(name for names in each for name in names))


def types_at(schema: pa.Schema, paths: Paths) -> list[pa.DataType]:
    return [
        functools.reduce(lambda parent, name: parent.field(name).type, path, schema)
        for path in paths.values()
    ]


def plan_columns(
    spec: ModelSpec, local: Model, schema: pa.Schema, sample: Sample | None
) -> ColumnPlan:
    """Raises for a column that is missing, has the wrong type or clashes with a result."""
    inputs = Inputs.find(spec, local, schema)
    rows = None
    if sample and inputs.untyped:
        rows = inputs.sample(schema, sample)
        inputs.infer_result_types(local, rows)
    if local._predictor.needs_sample():
        raise UsageError(
            "there are no rows to learn the model's result types from; give them in `returns`, as "
            "in returns={'score': pyarrow.float32()}"
        )
    no_rows, asked = pa.Table.from_batches([], schema), _call_options(spec)
    bound = bind(local, inputs.by_model)
    results = bound.predict(no_rows, **inputs.options).schema.remove_metadata()
    kept = local.predict(no_rows, **asked).column_names[: -len(results)]
    error = results.names[-1]
    keep = {name.lower() for name in asked.get("keep", [error])}
    carried = [error] if error in schema.names and error.lower() in keep else []
    return ColumnPlan(inputs, kept, carried, results, rows)


def _call_options(spec: ModelSpec) -> dict[str, Any]:
    per_call = {name: v for name, v in spec.values.items() if SCOPES[name] in CALL_SCOPES}
    return per_call | spec.call_options | {"quiet": True}
