"""The callable classes for `map_batches`."""

from __future__ import annotations

import functools
import threading
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from stoker._cluster.columns import SAMPLE_ROWS, ColumnPlan, Inputs, Paths
from stoker._cluster.model_spec import ModelArgument, ModelSpec
from stoker._cluster.worker import worker_for
from stoker._keywords import LoadOptions, PathName
from stoker._options import title_of
from stoker._reporting import Stats, warn
from stoker.errors import ModelError, UsageError
from stoker.ray import _stats
from stoker.ray._cluster import current_assignment
from stoker.ray._compat import execution_id

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Predictor:
    """A callable class for `Dataset.map_batches`, which takes the arguments of `stoker.load`.

    It runs on the GPU and the cores that Ray gave its actor, keeps to its share of that GPU's
    memory, and publishes Ray metrics. A call takes a batch in any format and gives a pyarrow.Table.
    Calls may overlap.
    """

    def __init__(
        self,
        model: ModelArgument = None,
        *,
        config: PathName | None = None,
        **options: Unpack[LoadOptions],
    ) -> None:
        spec = ModelSpec.unchecked(model, config, options).for_small_calls()
        if "limit" in spec.call_options:
            raise UsageError("`limit` is not for a Predictor; limit the Dataset")
        self._load(spec)
        _require_same_model(spec, self._worker.model._version.digest())
        for note in self._worker.notes:
            warn(note)

    def __call__(self, batch: Any) -> pa.Table:
        if isinstance(batch, Mapping):  # Ray's own conversion knows tensors of any rank.
            from ray.data.block import BlockAccessor

            batch = BlockAccessor.for_block(BlockAccessor.batch_to_block(batch)).to_arrow()
        stats: list[Stats] = []
        results = self._model.predict(batch, on_stats=stats.append, **self._options)
        report = self._worker.report(self._assignment, stats[0], is_held=True)
        self._metrics.record(report)
        if self._collector is not None:
            _stats.send(self._collector, report)
        return results

    def _load(self, spec: ModelSpec, collector: Any = None) -> None:
        self._spec, self._collector = spec, collector
        self._assignment = current_assignment()
        self._worker = worker_for(spec, self._assignment)
        self._model = self._worker.model
        self._options: dict[str, Any] = spec.call_options | {"quiet": True}
        self._metrics = _stats.Metrics(title_of(spec.values))


class StokerPredictor(Predictor):
    """The actor of `predict`, whose name Ray shows in its progress and its dashboard."""

    def __init__(self, spec: ModelSpec, column_plan: ColumnPlan | None, collector: Any) -> None:
        """There is no `column_plan` if the driver could not know the input's columns or rows."""
        self._load(spec, collector)
        self._sample_lock = threading.Lock()
        if column_plan:
            self._model = column_plan.prepare(self._model)
            self._options = column_plan.inputs.options | {"keep": spec.call_options.get("keep")}

    def __call__(self, batch: pa.Table) -> pa.Table:
        with self._sample_lock:
            if self._model._predictor.needs_sample():
                inputs = Inputs.find(self._spec, self._model, batch.schema)
                offered = inputs.sample(batch.schema, functools.partial(sample_of, batch))
                sample = _stats.common_sample(self._collector, offered)
                inputs.infer_result_types(self._model, sample)
        return super().__call__(batch)


def sample_of(batch: pa.Table, paths: Paths) -> pa.Table:
    """The first rows that have a value at each of the paths, with only those values."""
    import pyarrow.compute as pc

    columns = {
        name: pc.struct_field(batch[column], fields) if fields else batch[column]
        for name, (column, *fields) in paths.items()
    }
    inputs = pa.table(columns).drop_null()
    return inputs.take(pa.array(range(min(len(inputs), SAMPLE_ROWS)), pa.int64()))  # Not a view.


def _require_same_model(spec: ModelSpec, digest: str) -> None:
    """Actors start at different moments, so the first of an execution records what it loaded."""
    import ray
    from ray.experimental import internal_kv

    if execution := execution_id():
        key = f"stoker/{ray.get_runtime_context().get_job_id()}/{execution}/{spec.values!a}"
        internal_kv._internal_kv_put(key, digest, overwrite=False)
        if internal_kv._internal_kv_get(key) != digest.encode():
            raise ModelError(
                f"{title_of(spec.values)} is not the model that this Dataset's first actor "
                "loaded; give `revision`, or a folder that nothing writes to"
            )
