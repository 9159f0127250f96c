"""The actor pools of earlier calls of `predict` in a Dataset's plan, which run at the same time."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from stoker.ray._compat import last_operator, remote_args_of

if TYPE_CHECKING:
    import ray.data

_MARK = "_stoker_pool"


@dataclass
class Pool:
    min_actors: int
    remote_args: dict[str, Any]
    """What each actor reserves, in the very dict that Ray reads when an execution starts."""

    schema: pa.Schema | None
    """Of its output, if the driver knows that."""


def mark(predictions: ray.data.Dataset, min_actors: int, schema: pa.Schema | None) -> None:
    operator = last_operator(predictions)
    vars(operator)[_MARK] = Pool(min_actors, remote_args_of(operator), schema)


def pools_in(ds: ray.data.Dataset) -> list[Pool]:
    """Those that an execution of `ds` starts. A materialized Dataset has none."""
    operators = last_operator(ds).post_order_iter()
    return [vars(operator)[_MARK] for operator in operators if _MARK in vars(operator)]


def known_schema(ds: ray.data.Dataset) -> pa.Schema | None:
    """Without running anything, as `ds.schema()` would."""
    pool: Pool | None = vars(last_operator(ds)).get(_MARK)
    return pool.schema if pool else None


def fit_together(pools: Sequence[Pool], cluster_resources: Mapping[str, float]) -> None:
    """Halves the largest reservation until every pool's `min_actors` can run at once.

    Otherwise one pool waits for ever for what another holds until its results are taken. One core
    stays free for the tasks that read blocks and cut them.
    """
    for name, kind, spare in (("num_gpus", "GPU", 0), ("num_cpus", "CPU", 1)):
        if kind not in cluster_resources:
            continue  # The autoscaler has yet to add any.
        room = max(cluster_resources[kind] - spare, 0)
        # An actor that asks only for GPUs is given a core too, which it can do without.
        amounts = [pool.remote_args.get(name, int(kind == "CPU")) for pool in pools]
        while _needed(pools, amounts, kind) > room:
            largest = amounts.index(max(amounts))
            asked = pools[largest].remote_args
            half = asked.get(name, 0) / 2 if room else 0
            # Ray takes a fraction only of a single GPU.
            amounts[largest] = asked[name] = int(half) if half > 1 else half
            logging.getLogger("stoker").info(
                "chained calls share the cluster: a pool's `%s` is now %g", name, asked[name]
            )


def _needed(pools: Sequence[Pool], amounts: Sequence[float], kind: str) -> float:
    """Ray spreads actors over the nodes, so small shares of a GPU can leave none for a larger one.

    Each therefore counts as the largest share that any actor has of one GPU.
    """
    least = min(max(amounts), 1) if kind == "GPU" else 0
    pairs = zip(pools, amounts, strict=True)
    return sum(pool.min_actors * max(amount, least) for pool, amount in pairs if amount)
