"""Loaded models and jobs. pyarrow is imported only by the calls that need it."""

from __future__ import annotations

import itertools
import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stoker import _native, _options, hub
from stoker._external.loading import Functions, load_function
from stoker._keywords import CallOptions, FileOptions, JobOptions, LoadOptions, PathName
from stoker._options import (
    CALL_SCOPES,
    LOAD_SCOPES,
    MODEL_PATHS,
    PER_MODEL,
    SCOPES,
    models_of,
    title_of,
)
from stoker._reporting import OnStats, ProgressBar, Stats, stats_dict, warn, warn_of_failures
from stoker._versions import Version
from stoker.errors import ModelError, UsageError

if TYPE_CHECKING:
    import pyarrow as pa
    from typing_extensions import Self, Unpack

    from stoker._sources import Source

NamedModels = Mapping[str, "PathName | Model | Mapping[str, Any]"]
Sources = dict[str, tuple[str, str]]
"""What parts record as each model's `model` and `revision`, by its name."""

_MOST_SAMPLED_TABLES = 16


def load(
    model: PathName | NamedModels | None = None,
    *,
    config: PathName | None = None,
    **options: Unpack[LoadOptions],
) -> Model:
    """Loads a model from the Hugging Face Hub, a folder or an ONNX file, ready on its device.

    For several models in one pass, `model` maps names to models. Each is a name or a path, a model
    from `wrap`, or a dict with one of those as "model" and the keywords that it has for itself.

    The keywords are the flags of `stoker run`, and override the TOML file `config`. Those that
    `predict` also takes become its defaults.

    Raises UsageError, ModelError or DeviceError.
    """
    return open_model(*job_values(model, config, options, LOAD_SCOPES))


def job_values(
    model: object, config: PathName | None, keywords: Mapping[str, Any], scopes: Collection[str]
) -> tuple[dict[str, Any], Functions]:
    """The options that a call's arguments come to, and the functions of the wrapped models.

    For named models, the value of "model" is {name: {option: value}}.
    """
    saved = {} if config is None else _native.read_config(config)
    saved = {name: value for name, value in saved.items() if SCOPES[name] in scopes}
    values = _options.merge(saved, keywords, scopes)
    if not isinstance(model, Mapping):
        return _options.merge(values, {"model": model}, scopes), {}
    if not model:
        raise UsageError("`model` is an empty mapping")
    models, functions, shared = {}, {}, dict[str, Any]()
    for name, member in model.items():
        if not isinstance(name, str):
            raise UsageError(f"a model's name is a string, not {name!r}")
        given = dict(member) if isinstance(member, Mapping) else {"model": member}
        loaded: Mapping[str, Any] = {}
        if isinstance(given.get("model"), Model) and "" in models_of(given["model"]._values):
            wrapped = given.pop("model")
            loaded = wrapped._values
            if wrapped._functions:
                functions[name] = wrapped._functions[""]
        elif not isinstance(given.get("model", ""), str | os.PathLike):
            raise UsageError(f"model {name} must be a name, a path or one model from stoker.wrap")
        own = {option: loaded[option] for option in loaded.keys() & PER_MODEL}
        models[name] = _options.merge(own, given, SCOPES.values())
        # A loaded model's device and the like become the job's.
        for option in sorted(loaded.keys() - PER_MODEL - values.keys()):
            value = loaded[option]
            if SCOPES[option] == "model" and shared.setdefault(option, value) != value:
                raise UsageError(f"the models differ in `{option}`; give one for them all")
    return shared | values | {"model": models}, functions


def open_model(
    values: Mapping[str, Any], functions: Functions, sources: Sources | None = None
) -> Model:
    """Takes what `job_values` gives. For a copy, `sources` are those of the original."""
    options = _options.parse(values)
    values = options.given()
    if "model" not in values:
        raise UsageError("`model` is required")
    predictor = _native.load(options, _Host(values, functions), sources or {})

    # What a copy must be told to load these very weights, in another process or on another day.
    for name, own in models_of(values).items():
        pin = _absolute_paths(own, own.keys() & MODEL_PATHS)
        if "model" not in pin and not _options.parse({"model": own["model"]}).names_function():
            pin["revision"] = Path(predictor.files()[name][0]).name
        values = _options.with_own(values, name, pin)
    values = {**values, **_absolute_paths(values, values.keys() & (MODEL_PATHS - {"model"}))}
    return Model(predictor, values, functions)


def run(
    model: PathName | NamedModels | None = None,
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
    keywords = {"input": input, "output": output, **options}
    return _run_files(*job_values(model, config, keywords, SCOPES.values()))


class Model:
    """One or several models on their device, from `stoker.load` or `stoker.wrap`.

    Several threads may call it at once, and share its cores. It pickles as its name, revision and
    settings, and is loaded again when unpickled. It cannot be used in a forked child.
    """

    def __init__(
        self,
        predictor: _native.Predictor,
        values: dict[str, Any],
        functions: Functions,
    ) -> None:
        self._predictor = predictor
        self._values = values
        self._default_options = _options.parse(values)
        self._functions = functions
        self._sources = predictor.sources()
        self._closed = False
        self._version = Version(
            Path(file) for _, files in predictor.files().values() for file in files
        )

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

        parsed, source, quiet = self._open(data, options, in_batches=False)
        bar = ProgressBar(f"predict: {title_of(self._values)}", quiet)
        call = TableCall(self._predictor, parsed, source, False, on_stats, self._require_open, bar)
        return call.collect(source)

    def stream(
        self, data: Any, *, on_stats: OnStats | None = None, **options: Unpack[CallOptions]
    ) -> pa.RecordBatchReader:
        """As `predict`, but gives the rows as they become ready, within `memory_limit`.

        A background thread reads `data` a little ahead of the results. What `data` raises, the
        reader raises after the rows before it. Dropping the reader stops the work.
        """
        from stoker._calls import StreamCall

        parsed, source, quiet = self._open(data, options, in_batches=True)
        # In a terminal, what the caller's loop prints would land in the middle of the bar.
        bar = ProgressBar(f"stream: {title_of(self._values)}", quiet, in_terminal=False)
        call = StreamCall(self._predictor, parsed, source, True, on_stats, self._require_open, bar)
        return call.open(source)

    def run(
        self,
        input: PathName | Sequence[PathName],
        output: PathName,
        **options: Unpack[FileOptions],
    ) -> Stats:
        """As `stoker.run`, with this model."""
        keywords = {"input": input, "output": output, **options}
        return _run_files(_options.merge(self._values, keywords, {*CALL_SCOPES, "files"}), {}, self)

    @property
    def settings(self) -> dict[str, Any]:
        """The model's settings in force, with those that were left to be derived filled in."""
        stats = stats_dict(self._predictor.initial_stats(self._default_options))
        in_force = {name: v for name, v in stats["settings"].items() if SCOPES[name] != "files"}
        if isinstance(self._values["model"], Mapping):
            in_force["model"] = {each["name"]: each["settings"] for each in stats["models"]}
        return in_force

    def close(self) -> None:
        """Frees the model's memory and threads. Calls that are under way raise UsageError."""
        from stoker._calls import stop_calls

        self._closed = True
        stop_calls(self._predictor)
        self._predictor.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        arguments = (self._values, self._functions) if self._functions else (self._values,)
        return _load_again, arguments, self._version.digest()

    def __setstate__(self, digest: str) -> None:
        if self._version.digest() != digest:
            raise ModelError(f"{title_of(self._values)} is not the model that was pickled any more")

    def __repr__(self) -> str:
        return f"<stoker.Model {title_of(self._values)!r}{', closed' if self._closed else ''}>"

    @property
    def _tasks(self) -> dict[str, str]:
        return {name: own["task"] for name, own in models_of(self.settings).items()}

    def _require_open(self) -> None:
        if self._closed:
            raise UsageError("the model is closed")

    def _open(
        self, data: Any, options: Mapping[str, Any], in_batches: bool
    ) -> tuple[_native.Options, Source, bool]:
        from stoker._sources import Request, holds_pairs, open_source, pairs_as_table

        self._require_open()
        parsed, values = self._default_options, self._values
        if holds_pairs(data) and set(self._tasks.values()) == {"rerank"}:
            given = _options.merge(values, options, CALL_SCOPES)
            sides = {
                "column": given.get("column", "query"),
                "pair_column": given.get("pair_column", "passage"),
            }
            data, options = pairs_as_table(data, list(sides.values())), {**options, **sides}
        if options:
            parsed = _options.parse(_options.merge(values, options, CALL_SCOPES))
            values = parsed.given()
        templates = self._predictor.template_columns(parsed)
        source = open_source(data, Request.of(values, templates, in_batches))
        if source.index_columns and "keep" in values:
            values = values | {"keep": [*values["keep"], *source.index_columns]}
            parsed = _options.parse(values)
        if source.index_columns:
            names = [name for name in source.schema.names if name not in source.index_columns]
            for reader in self._predictor.readers_of_every_column(parsed):
                values = _options.with_own(values, reader, {"columns": names})
                parsed = _options.parse(values)
        if self._predictor.needs_sample():
            self._learn_result_columns(parsed, source)
        return parsed, source, values.get("quiet", False)

    def _learn_result_columns(self, parsed: _native.Options, source: Source) -> None:
        seen = []
        for table in itertools.islice(source.tables, _MOST_SAMPLED_TABLES):
            seen.append(table)
            if self._predictor.learn_from(parsed, table):
                break
        source.tables = itertools.chain(iter(seen), source.tables)


class _Host:
    """What the engine asks of Python while it loads a model or runs a job."""

    def __init__(self, values: Mapping[str, Any], functions: Functions | None = None) -> None:
        self._quiet = values.get("quiet", False)
        self._functions = functions

    def resolve_model(
        self, name: str, revision: str | None, refusal: hub.Refusal, task: str
    ) -> Path:
        try:
            return hub.resolve_model(name, revision, refusal, task)
        except ModelError as error:
            error.args = (_native.with_keywords(str(error)),)
            raise

    def load_function(self, parsed: _native.Options, names: list[str], threads: int) -> object:
        return load_function(parsed, names, threads, self._functions)

    def notify(self, message: str) -> None:
        if not self._quiet:
            warn(message)


def _absolute_paths(values: Mapping[str, Any], options: Collection[str]) -> dict[str, str]:
    """Of those of the options whose values are paths that exist."""
    # Unlike Path.exists, os.path.exists does not raise for a name that is too long.
    local = [option for option in options if os.path.exists(values[option])]  # noqa: PTH110
    return {option: os.fspath(Path(values[option]).absolute()) for option in local}


def _load_again(values: Mapping[str, Any], functions: Functions | None = None) -> Model:
    """Stored pickles call this by name."""
    return open_model(values, functions or {})


def _run_files(
    values: Mapping[str, Any], functions: Functions, model: Model | None = None
) -> Stats:
    return stats_dict(run_as(_native.JobRole.WHOLE, values, functions, model))


def run_as(
    role: _native.JobRole, values: Mapping[str, Any], functions: Functions, model: Model | None
) -> _native.Stats:
    parsed = _options.parse(values)
    values = parsed.given()
    progress = ProgressBar(f"run: {title_of(values)}", values.get("quiet", False))
    stats: _native.Stats

    def on_progress(latest: _native.Stats) -> None:
        nonlocal stats
        if model:
            model._require_open()
        stats = latest
        progress.show(lambda: stats)

    with progress:
        stats = _native.run(
            parsed, _Host(values, functions), on_progress, model._predictor if model else None, role
        )
    warn_of_failures(stats)
    return stats
