"""What differs between the releases of Ray, from 2.20 on."""

from __future__ import annotations

import inspect
import math
import sys
from pathlib import Path
from typing import Any

import ray

from stoker._packages import is_before

# While one call drains the pipeline, the next fills it.
_CALLS_AT_ONCE = 2


def in_blocks(ds: ray.data.Dataset, rows: int, limit: int | None) -> ray.data.Dataset:
    """The first `limit` rows of `ds`, in blocks of about `rows` if Ray can cut them cheaply."""
    limited = ds if limit is None else ds.limit(limit)
    if _takes(ds.repartition, "target_num_rows_per_block"):
        return limited.repartition(target_num_rows_per_block=rows)
    # Cutting by number holds all the rows at once. A read makes many blocks by itself.
    if not isinstance(ds, ray.data.dataset.MaterializedDataset):
        return limited
    blocks = math.ceil(min(ds.count(), math.inf if limit is None else limit) / rows)
    return limited.repartition(blocks) if blocks > ds.num_blocks() else limited


def pool_options(
    min_actors: int, max_actors: int | None, resources: dict[str, float], slots: int
) -> dict[str, Any]:
    """The keywords of `map_batches` for a pool whose actors give one row for each row.

    `slots` is the number of actors that the cluster has room for.
    """
    if max_actors is None and is_before(ray, "2.37") and "num_gpus" not in resources:
        # Ray 2.20 keeps a third of the cores for reading and writing. It starves a pool that wants
        # those, and so ends and restarts its actors again and again.
        max_actors = max(slots * 2 // 3, min_actors)
    options: dict[str, Any] = dict(resources)
    if is_before(ray, "2.43") and "num_gpus" in options:
        options.pop("num_cpus", None)  # Ray Data 2.37 refuses an actor that asks for both.
    if _takes(ray.data.Dataset.map_batches, "udf_modifying_row_count"):
        options["udf_modifying_row_count"] = False
    if is_before(ray, "2.51"):  # These warn of `compute`, and later ones of `concurrency`.
        return options | {"concurrency": (min_actors, max_actors or sys.maxsize)}

    strategy = ray.data.ActorPoolStrategy
    pool = {"min_size": min_actors, "max_size": max_actors}
    if _takes(strategy, "enable_true_multi_threading"):
        pool["enable_true_multi_threading"] = True
        if _takes(strategy, "max_concurrent_calls_per_actor"):
            pool["max_concurrent_calls_per_actor"] = _CALLS_AT_ONCE
        else:
            options["max_concurrency"] = _CALLS_AT_ONCE
    return options | {"compute": strategy(**pool)}


def last_operator(ds: ray.data.Dataset) -> Any:
    """Of its logical plan."""
    return ds._logical_plan.dag


def remote_args_of(operator: Any) -> dict[str, Any]:
    """Those of the actors of a `map_batches`."""
    attributes: dict[str, dict[str, Any]] = vars(operator)
    return attributes.get("ray_remote_args") or attributes["_ray_remote_args"]


def execution_id() -> str | None:
    """Equal for the actors of one execution of a Dataset, and None outside of one."""
    import ray.data

    data_context, context = ray.data.DataContext.get_current(), ray.get_runtime_context()
    if hasattr(data_context, "dataset_logger_id"):
        return data_context.dataset_logger_id and str(data_context.dataset_logger_id)
    if context.worker.actor_id.is_nil():
        return None
    # Each execution defines its actors' class anew, and Ray gives each class a random hash.
    made_by = context.current_actor._ray_actor_creation_function_descriptor
    return str(made_by.function_hash) if "MapWorker" in made_by.class_name else None


def session_folder() -> Path:
    """On this worker's node."""
    context = ray.get_runtime_context()
    if hasattr(context, "get_temp_dir") and hasattr(context, "get_session_name"):
        return Path(context.get_temp_dir(), context.get_session_name())
    return Path(context.worker.node.get_session_dir_path())


def _takes(function: Any, keyword: str) -> bool:
    return keyword in inspect.signature(function).parameters
