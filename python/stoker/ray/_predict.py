"""A model's results as columns of a Ray Dataset."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import TYPE_CHECKING

import pyarrow as pa

from stoker._cluster.columns import SAMPLE_ROWS, plan_columns
from stoker._cluster.model_spec import ModelArgument, ModelSpec, pin
from stoker._cluster.shards import require_counts
from stoker._keywords import LoadOptions, PathName
from stoker._model import Model
from stoker._options import models_of
from stoker.errors import UsageError
from stoker.ray import _chaining, _stats
from stoker.ray._actor import StokerPredictor, sample_of
from stoker.ray._cluster import RayCluster
from stoker.ray._compat import in_blocks, pool_options

if TYPE_CHECKING:
    import ray.data
    from typing_extensions import Unpack

# A call should last some tenths of a second: long enough to fill the pipeline, and short enough
# that a modest input has the many blocks for which Ray adds actors.
_BLOCK_ROWS_ON_GPU = 8192
_BLOCK_ROWS_ON_CPU = 1024
_TEXTS_PER_IMAGE = 32


def predict(
    ds: ray.data.Dataset,
    model: ModelArgument = None,
    *,
    num_gpus: float | None = None,
    num_cpus: float | None = None,
    min_actors: int = 1,
    max_actors: int | None = None,
    block_rows: int | None = None,
    ship: bool = True,
    config: PathName | None = None,
    **options: Unpack[LoadOptions],
) -> ray.data.Dataset:
    """`ds` with the model's result columns and `inference_error` added, by a pool of actors.

    `model` is what `stoker.load` takes, or a stoker.Model, and `options` are that function's.

    - `num_gpus`, `num_cpus`: what each actor reserves. By default a GPU if the cluster has any, and
      otherwise a core. With `num_gpus=0.5`, two actors share a GPU and its memory.
    - `min_actors`, `max_actors`: the pool grows and shrinks between these, by default up to what
      the cluster has room for.
    - `block_rows`: the rows that an actor is given at a time.
    - `ship`: whether to offer the model's files to the nodes, or else to have them load it by its
      path or its pinned revision.

    The pools of chained calls run at the same time. If the cluster has no room for them all, their
    actors reserve less, those of the earlier calls too.

    Raises UsageError or ModelError at once, for what can be known before the execution.
    """
    import ray.data  # Late, as every worker imports this module, and few of them need it.

    if not isinstance(ds, ray.data.Dataset):
        raise UsageError(f"`ds` is a Ray Dataset, not a {type(ds).__name__}")
    require_counts(min_actors=min_actors, max_actors=max_actors, block_rows=block_rows)
    if max_actors is not None and max_actors < min_actors:
        raise UsageError(f"`max_actors` is less than `min_actors`, {min_actors}")
    spec, local = pin(model, config, options)
    spec, limit = spec.for_small_calls().without_limit()
    cluster = RayCluster(spec.device, num_gpus, num_cpus)
    column_plan = None
    if is_chained := bool(_chaining.pools_in(ds)):
        # Asking Ray for the schema or for rows would run the earlier model. What the driver cannot
        # know without, the actors find out from their first blocks.
        schema = _chaining.known_schema(ds)
        if schema is not None and not local._predictor.needs_sample():
            column_plan = plan_columns(spec, local, schema, None)
    elif (schema := _arrow_schema(ds)) is not None:
        head = functools.partial(ds.take_batch, _BLOCK_ROWS_ON_CPU, batch_format="pyarrow")
        column_plan = plan_columns(spec, local, schema, lambda paths: sample_of(head(), paths))
    else:  # Ray knows no columns of a Dataset that has no blocks.
        _stats.attach(ds, None)
        return ds
    cluster.check_workers(spec)

    rows = block_rows or _block_rows(spec, local, "num_gpus" in cluster.resources)
    collector = _stats.start_collector()
    pool = pool_options(min_actors, max_actors, cluster.resources, cluster.slots())
    if num_cpus and num_cpus > 1 and "num_cpus" not in pool:
        spec = replace(spec, values={"threads": int(num_cpus), **spec.values})
    predictions = in_blocks(ds, rows, limit).map_batches(
        StokerPredictor,
        fn_constructor_args=(cluster.ship(spec) if ship else spec, column_plan, collector),
        batch_format="pyarrow",
        batch_size=rows,
        **pool,
    )
    output = None
    if column_plan and schema is not None:
        output = pa.schema([*map(schema.field, column_plan.kept), *column_plan.results])
    _chaining.mark(predictions, min_actors, output)
    if is_chained:
        _chaining.fit_together(_chaining.pools_in(predictions), cluster.total)
    _stats.attach(predictions, collector)
    return predictions


def _arrow_schema(ds: ray.data.Dataset) -> pa.Schema | None:
    schema = ds.schema()
    if schema is None:
        return None
    if isinstance(schema.base_schema, pa.Schema):
        return schema.base_schema
    return ds.take_batch(SAMPLE_ROWS, batch_format="pyarrow").schema  # Its blocks are pandas'.


def _block_rows(spec: ModelSpec, local: Model, has_gpu: bool) -> int:
    texts_per_row = 0
    for name, in_force in models_of(local.settings).items():
        given = {**spec.values, **models_of(spec.values)[name]}
        labels = given.get("labels") if in_force["task"] == "zero-shot" else None
        takes_images = in_force["max_pixels"] is not None
        texts_per_row += _TEXTS_PER_IMAGE if takes_images else len(labels or [None])
    return max((_BLOCK_ROWS_ON_GPU if has_gpu else _BLOCK_ROWS_ON_CPU) // texts_per_row, 1)
