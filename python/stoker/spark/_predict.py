"""A model's results as columns of a DataFrame."""

import functools
import logging
import uuid
from collections.abc import Container, Iterator
from typing import TYPE_CHECKING, Any, Literal

import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession, functions
from pyspark.sql.types import StructType

from stoker._cluster.columns import (
    INPUT_OPTIONS,
    SAMPLE_ROWS,
    ColumnPlan,
    Paths,
    all_input_names,
    bind,
    plan_columns,
    template_columns,
    types_at,
)
from stoker._cluster.model_spec import ModelArgument, ModelSpec, pin
from stoker._cluster.totals import Totals
from stoker._keywords import LoadOptions, PathName
from stoker._model import Model
from stoker._options import CALL_SCOPES, merge, models_of
from stoker._reporting import warn
from stoker.errors import UsageError
from stoker.spark import _chaining, _partitions, _stats
from stoker.spark._assignment import ResourceConfig
from stoker.spark._capacity import is_connect, version_of
from stoker.spark._cluster import SparkCluster
from stoker.spark._task import Task
from stoker.spark._types import arrow_schema, is_vector, spark_schema

if TYPE_CHECKING:
    from typing_extensions import Unpack


def predict(
    df: DataFrame,
    model: ModelArgument = None,
    *,
    partitions: int | Literal["auto"] | None = "auto",
    tasks_per_gpu: int | None = None,
    ship: bool = True,
    config: PathName | None = None,
    **options: "Unpack[LoadOptions]",
) -> DataFrame:
    """`df`, batch or streaming, with the model's result columns and `inference_error` added.

    `model` is what `stoker.load` takes, or a stoker.Model, and `options` are that function's.
    Several models run in the same Python call, behind at most one shuffle.

    - `partitions`: "auto" gives every task slot an equal share, a number repartitions to that many,
      and None leaves them as they are. "auto" keeps those of an earlier `predict`.
    - `tasks_per_gpu`: how many of this stage's tasks share a GPU, whatever the cluster's default.
    - `ship`: whether to send the model's files to the executors, or else to have them load it by
      its path or its pinned revision.

    Raises UsageError, ModelError or DeviceError at once, for what can be known before an action.
    """
    if not hasattr(df, "mapInArrow"):
        raise UsageError(f"`df` is a Spark DataFrame, not a {type(df).__name__}")
    if partitions not in ("auto", None) and (type(partitions) is not int or partitions < 1):
        raise UsageError(f"`partitions` takes 'auto', None or a number from 1, not {partitions!r}")
    spark, schema = df.sparkSession, arrow_schema(df.schema)
    spec, local = pin(model, config, options)
    spec, limit = spec.without_limit()
    if df.isStreaming:
        spec = spec.for_small_calls()
    sample = None if df.isStreaming else functools.partial(_first_rows, df, schema)
    column_plan = plan_columns(spec, local, schema, sample)
    if local._predictor.takes_images():
        _refuse_decoded_images(schema, column_plan)
    cluster = SparkCluster(spark, tasks_per_gpu)
    source = df
    upstream = _chaining.upstream_of(df) if limit is None and partitions in ("auto", None) else None
    # A stage has one resource profile, so another number of tasks per GPU needs another stage.
    if upstream and (tasks_per_gpu is None or upstream.task.gpus == cluster.task.gpus):
        logging.getLogger("stoker").info("partitions: kept as the earlier `predict` left them")
        cluster.task, partitions = upstream.task, None
    task, results, totals = _make_task(spark, cluster, spec, local, column_plan, ship)

    if limit is not None:
        df = df.limit(limit)
    is_all_kept = column_plan.kept == [n for n in df.columns if n not in column_plan.carried]
    if not is_all_kept:
        read = (path[0] for path in column_plan.arguments.values())
        df = df.select(*(_column([name]) for name in dict.fromkeys([*column_plan.kept, *read])))
    if partitions == "auto":
        df = _partitions.arrange(df, cluster.slots())
    elif partitions is not None:
        df = df.repartition(partitions)

    # pandas would round large integers beside nulls, and take NaN for null.
    has_users_numbers = bool(column_plan.inputs.templates) or any(
        task_name == "auto" or "columns" in column_plan.inputs.by_model[name]
        for name, task_name in local._tasks.items()
    )
    if cluster.task.is_default and (_has_arrow_udf(spark) or not has_users_numbers):
        if version_of(spark) >= (4, 2) and any(map(is_vector, column_plan.results.types)):
            df = _as_rows(df)
        types = types_at(schema, column_plan.arguments)
        call = _as_udf(spark, task, results, types)(*map(_column, column_plan.arguments.values()))
        kept = ["*"] if is_all_kept else [_column([name]) for name in column_plan.kept]
        struct = f"stoker_{uuid.uuid4().hex}"
        called = df.select(*kept, call.alias(struct))
        for name in column_plan.carried:
            called = called.drop(name)
        predictions = called.select("*", f"{struct}.*").drop(struct)
    else:
        fields = [field for field in df.schema.fields if field.name not in column_plan.carried]
        output = StructType(fields[: len(column_plan.kept)] + results.fields)
        predictions = cluster.map_in_arrow(df, task.add_results, output)
    _chaining.mark(predictions, source, cluster.task)
    _stats.attach(predictions, totals)
    return predictions


def udf(
    spark: SparkSession,
    model: ModelArgument = None,
    *,
    ship: bool = True,
    config: PathName | None = None,
    **options: "Unpack[LoadOptions]",
) -> Any:
    """The model as a column function, which `spark.udf.register` makes known to SQL.

    It takes the text or the image; for rerank, the pair too; for a user's own model, its
    `columns` in order; for a language model, the columns that its `template` names, in order.
    Several models take their arguments in turn, and share those of the same name, such as the
    text. It gives a struct of the columns that `predict` adds.
    """
    cluster = SparkCluster(spark)
    spec, local = pin(model, config, options)
    if "limit" in spec.call_options:
        raise UsageError("`limit` is not for a column function; limit the DataFrame or the query")
    templates = template_columns(spec, local)
    inputs = _argument_names(spec, local, templates)
    # The arguments' types are not known until the function is called.
    schema = pa.schema([(name, pa.binary()) for name in all_input_names(inputs, templates)])
    column_plan = plan_columns(spec, bind(local, inputs), schema, None)
    task, results, totals = _make_task(spark, cluster, spec, local, column_plan, ship)
    function = _as_udf(spark, task, results, [])
    _stats.attach(function, totals)
    return function


def _make_task(
    spark: SparkSession,
    cluster: SparkCluster,
    spec: ModelSpec,
    local: Model,
    column_plan: ColumnPlan,
    ship: bool,
) -> tuple[Task, StructType, Totals | None]:
    prefix = column_plan.inputs.options.get("prefix", "")
    embedders = (name for name, task_name in local._tasks.items() if task_name == "embed")
    embeddings = {f"{prefix}{name}{'_' if name else ''}embedding" for name in embedders}
    results = spark_schema(column_plan.results, embeddings)
    if ship:
        spec = cluster.ship(spec)
    cluster.check_workers(spec)
    totals = accumulator = None
    if is_connect(spark):
        logging.getLogger("stoker").info("Spark Connect brings no statistics back from the tasks")
    else:
        totals = Totals(cluster.gpus(), cluster.notes)
        accumulator = cluster.accumulator(_stats.Receiver(spark.sparkContext, totals))
    resources = ResourceConfig.of(spark, cluster.task)
    return Task(spec, column_plan, resources, arrow_schema(results), accumulator), results, totals


def _has_arrow_udf(spark: SparkSession) -> bool:
    return hasattr(functions, "arrow_udf") and version_of(spark) >= (4, 1)


def _as_udf(spark: SparkSession, task: Task, results: StructType, types: list[Any]) -> Any:
    """Spark tells the kind of a UDF from its annotations, which must be the types themselves."""
    if _has_arrow_udf(spark):

        def stoker(arguments: Iterator[tuple[pa.Array, ...]]) -> Iterator[pa.Array]:
            return task.arrow_results(arguments)

        function = functions.arrow_udf(stoker, results)
    else:
        import pandas as pd

        def stoker_pandas(arguments: Iterator[tuple[pd.Series, ...]]) -> Iterator[pd.DataFrame]:
            return task.pandas_results(arguments, types)

        function = functions.pandas_udf(stoker_pandas, results)
    # Otherwise Spark copies the call into a filter on its result, and runs every row twice.
    return function.asNondeterministic()


def _as_rows(df: DataFrame) -> DataFrame:
    """The same rows, behind a filter that the optimizer cannot remove.

    A UDF straight after a columnar scan gives columnar batches too. Spark makes those from rows,
    and rows from them again, which copies every element of a vector three times instead of once.
    """
    return df.where(functions.spark_partition_id() >= 0)


def _refuse_decoded_images(schema: pa.Schema, column_plan: ColumnPlan) -> None:
    """Spark's format `image` has a URL and raw pixels, and either would fail row by row."""
    for name, path in column_plan.inputs.paths.items():
        (parent,) = types_at(schema, {name: path[:-1]})
        if path[1:] and {"origin", "nChannels", "data"} <= {field.name for field in parent}:
            raise UsageError(
                f"the column {path[0]!r} holds decoded pixels; read the files with "
                'spark.read.format("binaryFile") in the place of "image"'
            )


def _argument_names(
    spec: ModelSpec, local: Model, templates: Container[str]
) -> dict[str, dict[str, Any]]:
    """For each model, the names under which it reads a column function's arguments.

    Those among `templates` have theirs already.
    """
    inputs: dict[str, dict[str, Any]] = {}
    for name, task_name in local._tasks.items():
        if name in templates:
            inputs[name] = {}
            continue
        own = models_of(spec.values)[name]
        chosen: dict[str, Any] = {"column": "input"}
        if task_name == "rerank":
            chosen = {"column": "query", "pair_column": "passage"}
        for values in (spec.values | spec.call_options, own):
            given = {option: values[option] for option in INPUT_OPTIONS if option in values}
            if name and values is not own:  # Defaults, of which this model may take only some.
                given = {option: given[option] for option in given.keys() & chosen.keys()}
            chosen = merge(chosen, given, CALL_SCOPES)
        inputs[name] = chosen
    return inputs


def _column(path: list[str]) -> Column:
    return functions.col(".".join("`" + name.replace("`", "``") + "`" for name in path))


def _first_rows(df: DataFrame, schema: pa.Schema, paths: Paths) -> pa.Table:
    df = _chaining.before_models(df, {path[0] for path in paths.values()})
    if _chaining.upstream_of(df):
        warn(
            "reading a sample for the model's result types may run the earlier model on its first "
            "rows an extra time; to avoid that, give the types in `returns`"
        )
    inputs = df.select(*(_column(path).alias(f"_{n}") for n, path in enumerate(paths.values())))
    rows = inputs.dropna().limit(SAMPLE_ROWS).collect()
    columns = zip(*(row.asDict(recursive=True).values() for row in rows), strict=True)
    arrays = map(pa.array, list(columns) or [()] * len(paths), types_at(schema, paths))
    return pa.Table.from_arrays(list(arrays), list(paths))
