"""Loaded models and jobs. pyarrow is imported only by the calls that need it."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stoker import _native, _options, hub
from stoker._external.loading import Functions, load_function
from stoker._options import (
    CALL_SCOPES,
    SCOPES,
    CallOptions,
    FileOptions,
    JobOptions,
    LoadOptions,
    PathName,
)
from stoker._reporting import OnStats, ProgressBar, Stats, stats_dict, warn, warn_of_failures
from stoker._versions import Version
from stoker.errors import ModelError, UsageError

if TYPE_CHECKING:
    import pyarrow as pa
    from typing_extensions import Self, Unpack

    from stoker._sources import Source

_MOST_SAMPLED_TABLES = 16


def load(
    model: PathName | None = None,
    *,
    config: PathName | None = None,
    **options: Unpack[LoadOptions],
) -> Model:
    """Loads a model from the Hugging Face Hub, a folder or an ONNX file, ready on its device.

    The keywords are the flags of `stoker run`, and override the TOML file `config`. Those that
    `predict` also takes become its defaults.

    Raises UsageError, ModelError or DeviceError.
    """
    return open_model({"model": model, **options}, config, {}, _load_again)


def open_model(
    keywords: Mapping[str, Any],
    config: PathName | None,
    functions: Functions,
    load_again: Callable[[dict[str, Any]], Model],
) -> Model:
    """What `load` and `wrap` share."""
    scopes = {"model", *CALL_SCOPES}
    saved = {name: value for name, value in _read(config).items() if SCOPES[name] in scopes}
    settings = _options.parse(_options.merge(saved, keywords, scopes))
    values = settings.given()
    if "model" not in values:
        raise UsageError("`model` is required")
    engine = _native.load(settings, _Host(values, functions))

    # What a copy must be told to load these very weights, in another process or on another day.
    paths = [name for name in ("model", "tokenizer", "image_processor") if name in values]
    pin: dict[str, str] = {
        name: os.fspath(Path(values[name]).absolute()) for name in paths if _exists(values[name])
    }
    if "model" not in pin and not settings.names_function():
        pin["revision"] = Path(engine.folder()).name
    return Model(engine, values | pin, load_again)


def run(
    model: PathName | None = None,
    input: PathName | Sequence[PathName] | None = None,
    output: PathName | None = None,
    *,
    config: PathName | None = None,
    **options: Unpack[JobOptions],
) -> Stats:
    """Runs a model from files to files, as `stoker run` does, and gives what --stats would write.

    The keywords are that command's flags, and override the TOML file `config`. After Ctrl-C or a
    failure, the same call carries on from the parts that an output folder already holds.

    Raises any subclass of stoker.Error.
    """
    keywords = {"model": model, "input": input, "output": output, **options}
    return _run_files(_options.merge(_read(config), keywords, SCOPES.values()))


class Model:
    """A model on its device, from `stoker.load` or `stoker.wrap`.

    Several threads may call it at once, and share its cores. It pickles as its name, revision and
    settings, and is loaded again when unpickled. It cannot be used in a forked child.
    """

    def __init__(
        self,
        engine: _native.Model,
        values: dict[str, Any],
        load_again: Callable[[dict[str, Any]], Model],
    ) -> None:
        self._engine = engine
        self._values = values
        self._default_settings = _options.parse(values)
        self._load_again = load_again
        self._closed = False
        self._version = Version(map(Path, engine.files()))

    def predict(
        self, data: Any, *, on_stats: OnStats | None = None, **options: Unpack[CallOptions]
    ) -> pa.Table:
        """The rows of `data`, in order, with the result columns and `inference_error` added.

        `data` is a list of texts; a pyarrow, pandas or Polars table or column; a dict of columns; a
        DuckDB relation; a Hugging Face dataset; anything with `__arrow_c_stream__`; or an iterable
        of texts or of tables. For rerank it can be a list of (query, passage). For a model of
        images, paths, bytes or Pillow images take the place of texts. A missing text (None, NaN,
        NA) gets a null result. `on_stats` is given the call's statistics at its end.

        Raises UsageError, InputError or DeviceError.
        """
        from stoker._calls import TableCall

        settings, source, quiet = self._open(data, options, in_batches=False)
        bar = ProgressBar(f"predict: {self._values['model']}", quiet)
        call = TableCall(self._engine, settings, source, False, on_stats, self._require_open, bar)
        return call.collect(source)

    def stream(
        self, data: Any, *, on_stats: OnStats | None = None, **options: Unpack[CallOptions]
    ) -> pa.RecordBatchReader:
        """As `predict`, but gives the rows as they become ready, within `memory_limit`.

        A background thread reads `data` a little ahead of the results. What `data` raises, the
        reader raises after the rows before it. Dropping the reader stops the work.
        """
        from stoker._calls import StreamCall

        settings, source, quiet = self._open(data, options, in_batches=True)
        # In a terminal, what the caller's loop prints would land in the middle of the bar.
        bar = ProgressBar(f"stream: {self._values['model']}", quiet, in_terminal=False)
        call = StreamCall(self._engine, settings, source, True, on_stats, self._require_open, bar)
        return call.open(source)

    def run(
        self,
        input: PathName | Sequence[PathName],
        output: PathName,
        **options: Unpack[FileOptions],
    ) -> Stats:
        """As `stoker.run`, with this model."""
        keywords = {"input": input, "output": output, **options}
        return _run_files(_options.merge(self._values, keywords, {*CALL_SCOPES, "files"}), self)

    @property
    def settings(self) -> dict[str, Any]:
        """The model's settings in force, with those that were left to be derived filled in."""
        in_force = stats_dict(self._engine.initial_stats())["settings"] | self._pin()
        return {name: value for name, value in in_force.items() if SCOPES[name] != "files"}

    def close(self) -> None:
        """Frees the model's memory and threads. Calls that are under way raise UsageError."""
        from stoker._calls import stop_calls

        self._closed = True
        stop_calls(self._engine)
        self._engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return self._load_again, (self._values,), self._version.digest()

    def __setstate__(self, digest: str) -> None:
        if self._version.digest() != digest:
            raise ModelError(f"{self._values['model']} is not the model that was pickled any more")

    def __repr__(self) -> str:
        return f"<stoker.Model {self._values['model']!r}{', closed' if self._closed else ''}>"

    def _pin(self) -> dict[str, Any]:
        return {name: self._values.get(name) for name in ("model", "revision")}

    def _require_open(self) -> None:
        if self._closed:
            raise UsageError("the model is closed")

    def _open(
        self, data: Any, options: Mapping[str, Any], in_batches: bool
    ) -> tuple[_native.Settings, Source, bool]:
        from stoker._sources import Request, holds_pairs, open_source, pairs_as_table

        self._require_open()
        settings, values = self._default_settings, self._values
        if holds_pairs(data) and self.settings["task"] == "rerank":
            given = _options.merge(values, options, CALL_SCOPES)
            sides = {
                "column": given.get("column", "query"),
                "pair_column": given.get("pair_column", "passage"),
            }
            data, options = pairs_as_table(data, list(sides.values())), {**options, **sides}
        if options:
            settings = _options.parse(_options.merge(values, options, CALL_SCOPES))
            values = settings.given()
        columns = values.get("columns") or [values.get("column")]
        column = columns[0] if len(columns) == 1 else None
        keep = None if "columns" in values else values.get("keep")
        request = Request(column, keep, values.get("pair_column"), values.get("limit"), in_batches)
        source = open_source(data, request)
        if source.index_columns and "keep" in values:
            values = values | {"keep": [*values["keep"], *source.index_columns]}
            settings = _options.parse(values)
        if source.index_columns and self._engine.reads_every_column(settings):
            names = [name for name in source.schema.names if name not in source.index_columns]
            settings = _options.parse(values | {"columns": names})
        if self._engine.needs_sample():
            self._learn_result_columns(settings, source)
        return settings, source, values.get("quiet", False)

    def _learn_result_columns(self, settings: _native.Settings, source: Source) -> None:
        seen = []
        for table in itertools.islice(source.tables, _MOST_SAMPLED_TABLES):
            seen.append(table)
            if self._engine.learn_from(settings, table):
                break
        source.tables = itertools.chain(iter(seen), source.tables)


class _Host:
    """What the engine asks of Python while it loads a model or runs a job."""

    def __init__(self, values: Mapping[str, Any], functions: Functions | None = None) -> None:
        self._quiet = values.get("quiet", False)
        self._functions = functions

    def resolve_model(self, name: str, revision: str | None) -> Path:
        try:
            return hub.resolve_model(name, revision)
        except ModelError as error:
            error.args = (_native.with_keywords(str(error)),)
            raise

    def load_function(self, settings: _native.Settings, names: list[str], threads: int) -> object:
        return load_function(settings, names, threads, self._functions)

    def notify(self, message: str) -> None:
        if not self._quiet:
            warn(message)


def _exists(name: str) -> bool:
    return os.path.exists(name)  # noqa: PTH110 (Path raises for a name that is too long)


def _read(config: PathName | None) -> dict[str, Any]:
    return {} if config is None else _native.read_config(config)


def _load_again(values: dict[str, Any]) -> Model:
    return load(**values)


def _run_files(values: Mapping[str, Any], model: Model | None = None) -> Stats:
    settings = _options.parse(values)
    values = settings.given()
    progress = ProgressBar(f"run: {values.get('model')}", values.get("quiet", False))
    stats: _native.Stats

    def on_progress(latest: _native.Stats) -> None:
        nonlocal stats
        if model:
            model._require_open()
        stats = latest
        progress.show(lambda: stats)

    with progress:
        stats = _native.run(settings, _Host(values), on_progress, model._engine if model else None)
    warn_of_failures(stats)
    return stats_dict(stats)
