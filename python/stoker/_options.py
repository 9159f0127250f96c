"""The keywords. src/stoker/options/option_table.cpp defines them; here they only get their types.

None stands for a keyword that is not given.
"""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from numbers import Real
from typing import Any, TypedDict

from stoker import _native
from stoker.errors import UsageError

PathName = str | os.PathLike[str]


class CallOptions(TypedDict, total=False):
    """Those that can differ between the calls of one loaded model."""

    prompt: str | None
    prompt_name: str | None
    top_k: int | None
    logits: bool | None
    labels: str | Sequence[str] | None
    labels_file: PathName | None
    template: str | None
    multi_label: bool | None
    entailment_index: int | None
    long: str | None
    window_overlap: int | None
    background: str | None
    max_pixels: int | None
    column: str | None
    pair_column: str | None
    columns: str | Sequence[str] | None
    limit: int | None
    max_errors: int | str | None
    keep: str | Sequence[str] | None
    prefix: str | None
    quiet: bool | None
    reuse: bool | None


class _PlainModelOptions(TypedDict, total=False):
    revision: str | None
    task: str | None
    max_length: int | None
    engine: str | None
    trust_remote_code: bool | None
    tokenizer: PathName | None
    image_processor: PathName | None
    batch_format: str | None
    version: str | int | None
    device: str | None
    precision: str | None
    min_agreement: float | None
    instruction_set: str | None
    threads: int | None
    lanes: int | None
    workers: int | None
    prefetch: int | None
    batch_tokens: int | None
    batch_size: int | None
    max_records_per_batch: int | None
    memory_limit: int | str | None
    gpu_memory_fraction: float | None
    trivial: bool | None


class ModelOptions(_PlainModelOptions, total=False):
    """Those that are fixed once a model is loaded. `wrap` takes the last three in more forms."""

    prepare: str | None
    shapes: str | Sequence[str] | None
    returns: str | Sequence[str] | None


class FileOptions(CallOptions, total=False):
    """Those of a loaded model's run over files."""

    input_format: str | None
    delimiter: str | None
    quoting: str | None
    no_header: bool | None
    encoding: str | None
    skip_rows: int | None
    rows_at: str | None
    sheet: str | None
    overwrite: bool | None
    spreadsheet_safe: bool | None
    stats: PathName | None
    report: PathName | None
    trace: PathName | None
    max_partition_bytes: int | str | None
    partitions: int | None
    part_rows: int | None
    shard: str | None


class LoadOptions(ModelOptions, CallOptions, total=False):
    pass


class WrapOptions(_PlainModelOptions, CallOptions, total=False):
    pass


class JobOptions(ModelOptions, FileOptions, total=False):
    pass


SCOPES = _native.option_scopes()
CALL_SCOPES = frozenset({"task", "table"})
LOAD_SCOPES = frozenset({"model", *CALL_SCOPES})
PER_MODEL = frozenset(_native.per_model_options())
_ALTERNATIVES = ({"prompt", "prompt_name"}, {"labels", "labels_file"}, {"column", "columns"})
_TAKEN_BY = {"model": "stoker.load", "files": "a run over files"}


def merge(
    defaults: Mapping[str, Any], keywords: Mapping[str, Any], scopes: Collection[str]
) -> dict[str, Any]:
    """`defaults`, overridden by the `keywords`, which must be options of these scopes."""
    for name in keywords:
        scope = SCOPES.get(name)
        if scope is None:
            _native.parse_job_options({name: []})  # Raises, with the name that may have been meant.
        elif scope not in scopes:
            raise UsageError(f"`{name}` is a keyword of {_TAKEN_BY[scope]}, not of this call")
    given = {name: value for name, value in keywords.items() if value is not None}
    replaced = {name for pair in _ALTERNATIVES if given.keys() & pair for name in pair}
    return {name: value for name, value in defaults.items() if name not in replaced} | given


def parse(values: Mapping[str, Any]) -> _native.Options:
    """Has the options table check the values, as it does those of flags."""
    return _native.parse_job_options(texts_by_name(values))


def models_of(values: Mapping[str, Any]) -> dict[str, Mapping[str, Any]]:
    """Each model's own values by its name. A job's one unnamed model has the name ""."""
    model = values.get("model")
    return dict(model) if isinstance(model, Mapping) else {"": values}


def with_own(values: Mapping[str, Any], name: str, changes: Mapping[str, Any]) -> dict[str, Any]:
    """`values`, with changes to those of one of its models."""
    if not name:
        return {**values, **changes}
    return {**values, "model": {**values["model"], name: {**values["model"][name], **changes}}}


def title_of(values: Mapping[str, Any]) -> str:
    return ", ".join(name or str(own.get("model")) for name, own in models_of(values).items())


def texts_by_name(values: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: {model: texts_by_name(own) for model, own in value.items()}
        if name == "model" and isinstance(value, Mapping)
        else texts_of(name, value)
        for name, value in values.items()
    }


def texts_of(name: str, value: object) -> list[str]:
    if name == "labels" and isinstance(value, str):
        value = value.split(",")  # As transformers does.
    if isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping):
        return [_text(name, item) for item in value]
    return [_text(name, value)]


def _text(name: str, value: object) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, Real):
        return str(value)
    if not isinstance(value, str | os.PathLike):
        raise UsageError(f"`{name}` cannot take a value of type {type(value).__name__}")
    text = os.fsdecode(value)
    if "\0" in text:
        raise UsageError(f"`{name}` cannot hold a null character")
    try:
        os.fsencode(text)
    except UnicodeEncodeError as error:
        raise UsageError(f"`{name}` is not valid text: {error.reason}") from None
    return text
