"""A loaded external model, as python/bindings/function.cpp reads it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from stoker import _native
from stoker._external.adapter import Adapter, Inputs
from stoker._external.call_serializer import CallSerializer, ResultMemory
from stoker._external.columns import (
    Columns,
    as_arrays,
    as_columns,
    as_record_batch,
    is_table,
    permuted_results,
    refuse_sorted_rows,
)
from stoker._external.failures import is_device_fault
from stoker._external.mapped_files import MappedFiles
from stoker.errors import DeviceError

if TYPE_CHECKING:
    from stoker._external.transformers_tokenizer import TransformersTokenizer


@dataclass
class TextConfig:
    """How a model that takes tokens is used."""

    tokenizer: "Path | TransformersTokenizer"
    task: str = "auto"
    """With embed or classify, the model gives one float32 vector a row, for that task to finish.

    The engine makes zero-shot or rerank of classify. With ner, a row's vectors for all its tokens
    are one list.
    """

    prompts: dict[str, str] = field(default_factory=dict)
    default_prompt: str = ""
    pools_prompt: bool = True
    normalizes: bool = False
    takes_prompt: bool = True


@dataclass
class ImageConfig:
    """How a model that takes `pixel_values` is used."""

    processor: Path
    """The folder of its preprocessor_config.json."""

    task: str = "auto"
    """As for texts."""


@dataclass
class Loaded:
    adapter: Adapter
    devices: list[str]
    result_names: Sequence[str] = ()
    text: TextConfig | None = None
    folder: Path | None = None
    files: Sequence[Path] = ()
    """Those that the results depend on, for the fingerprint of a job."""

    prepare_rows: Callable[[Any], Any] | None = None
    form: Literal["columns", "arrow", "positional", "keywords"] = "columns"
    images: ImageConfig | None = None
    warnings: list[str] = field(default_factory=list)
    changed_rules: Sequence[str] = ()
    """As in src/stoker/base/changed_rules.h."""

    mapped: MappedFiles = field(default_factory=MappedFiles)
    serializers: Mapping[str, CallSerializer] = field(default_factory=dict)
    """By device, for a model whose code is the user's."""

    _prepare_serializer: CallSerializer = field(default_factory=CallSerializer)

    def open_lane(self, lane: int, device: int, threads: int) -> None:
        self.adapter.open_lane(lane, device, threads)

    def prepare(self, rows: _native.Batch) -> Columns:
        def attempt(memory: ResultMemory) -> tuple[Columns, bool]:
            assert self.prepare_rows
            batch = as_record_batch(rows)
            prepared = self.prepare_rows(batch)
            is_named = isinstance(prepared, Mapping)
            self.form = "arrow" if is_table(prepared) else "keywords" if is_named else "positional"
            memory.add(prepared)
            columns = as_columns(prepared)
            if permuted := permuted_results(prepared):
                refuse_sorted_rows(permuted, self.prepare_rows(_copies_of_first_row(batch)))
            return columns, False

        return self._prepare_serializer.run(attempt)

    def call(self, lane: int, batch: _native.Batch, unpooled_tokens: int) -> Columns:
        device = self.adapter.device_of(lane)
        names = self.result_names

        def read_inputs() -> Inputs:
            if self.form == "arrow":
                return Inputs({"batch": as_record_batch(batch)}, "positional")
            form: Any = "tokens" if self.text else self.form
            return Inputs(as_arrays(batch), form, unpooled_tokens)

        def attempt(memory: ResultMemory) -> tuple[Columns, bool]:
            permuted: set[str] = set()

            def collect(output: Any) -> Columns:
                memory.add(output)
                permuted.update(permuted_results(output, names))
                return as_columns(output, names)

            def check_order(output: Any) -> Columns:
                refuse_sorted_rows(permuted, output, names)
                return []

            before = self.adapter.stored_state(lane)
            columns = self.adapter.run(lane, read_inputs(), collect)
            if permuted:
                inputs = read_inputs()
                inputs.values = {key: _copies_of_first_row(v) for key, v in inputs.values.items()}
                self.adapter.run(lane, inputs, check_order)
            return columns, self.adapter.stored_state(lane) != before

        self.mapped.require_unchanged()
        try:
            if device in self.serializers:
                columns = self.serializers[device].run(attempt)
            else:
                columns = self.adapter.run(lane, read_inputs(), lambda out: as_columns(out, names))
        except Exception as error:
            if is_device_fault(error, device):
                raise DeviceError(f"{device} failed: {error}") from error
            raise
        self.mapped.require_unchanged()
        return columns


def _copies_of_first_row(rows: Any) -> Any:
    first = np.zeros(len(rows), np.int64)
    return rows[first] if isinstance(rows, np.ndarray) else rows.take(first)
