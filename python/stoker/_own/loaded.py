"""What the engine is handed of a user's own model; python/bindings/function.cpp reads it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol

from stoker import _native
from stoker._own.adapter import Adapter, Inputs
from stoker._own.columns import Columns, as_arrays, as_columns, as_record_batch, is_table
from stoker._own.failures import is_device_fault
from stoker._own.mapped_files import MappedFiles
from stoker._own.turns import Turns, owners_of
from stoker.errors import DeviceError


class Tokenizer(Protocol):
    size: int
    leading: int
    trailing: int
    padding_id: int
    truncates_left: bool
    pair_layout: list[tuple[int, int, int]]
    """The kind, id and type of each PairPart, as in src/stoker/text/tokenizer.h."""

    max_tokens: int
    """0 if the model states no limit."""

    def encode(self, text: str, max_tokens: int) -> tuple[list[int], bool]:
        """The ids, and whether the text had to be cut."""

    def spans(self, text: str, max_tokens: int) -> list[tuple[int, int, bool]]:
        """A TextSpan for each of those ids."""


@dataclass
class TextUse:
    """How a model that takes tokens is used."""

    tokenizer: Path | Tokenizer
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
class PictureUse:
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
    text: TextUse | None = None
    folder: Path | None = None
    files: Sequence[Path] = ()
    """Those that the results depend on, for the fingerprint of a job."""

    prepare_rows: Callable[[Any], Any] | None = None
    form: Literal["columns", "arrow", "positional", "keywords"] = "columns"
    pictures: PictureUse | None = None
    warnings: list[str] = field(default_factory=list)
    changed_rules: Sequence[str] = ()
    """As in src/stoker/base/changed_rules.h."""

    mapped: MappedFiles = field(default_factory=MappedFiles)
    turns: Mapping[str, Turns] = field(default_factory=dict)
    """By device, for a model whose code is the user's."""

    _prepare_turns: Turns = field(default_factory=Turns)

    def open_lane(self, lane: int, device: int, threads: int) -> None:
        self.adapter.open_lane(lane, device, threads)

    def prepare(self, rows: _native.Batch) -> Columns:
        def attempt() -> tuple[Columns, bool]:
            assert self.prepare_rows
            prepared = self.prepare_rows(as_record_batch(rows))
            is_named = isinstance(prepared, Mapping)
            self.form = "arrow" if is_table(prepared) else "keywords" if is_named else "positional"
            columns, owners = as_columns(prepared), owners_of(prepared)
            del prepared
            return columns, any(owner() is not None for owner in owners)

        return self._prepare_turns.run(attempt)

    def call(self, lane: int, batch: _native.Batch, unpooled_tokens: int) -> Columns:
        device = self.adapter.device_of(lane)

        def run(collect: Callable[[Any], Columns]) -> Columns:
            if self.form == "arrow":
                inputs = Inputs({"batch": as_record_batch(batch)}, "positional")
            else:
                form: Any = "tokens" if self.text else self.form
                inputs = Inputs(as_arrays(batch), form, unpooled_tokens)
            columns: Columns = self.adapter.run(lane, inputs, collect)
            return columns

        def attempt() -> tuple[Columns, bool]:
            owners = []

            def collect(output: Any) -> Columns:
                owners.extend(owners_of(output))
                return as_columns(output, self.result_names)

            before = self.adapter.stored_state(lane)
            columns = run(collect)
            is_kept = any(owner() is not None for owner in owners)
            return columns, is_kept or self.adapter.stored_state(lane) != before

        self.mapped.require_unchanged()
        try:
            if device in self.turns:
                columns = self.turns[device].run(attempt)
            else:
                columns = run(lambda output: as_columns(output, self.result_names))
        except Exception as error:
            if is_device_fault(error, device):
                raise DeviceError(f"{device} failed: {error}") from error
            raise
        self.mapped.require_unchanged()
        return columns
