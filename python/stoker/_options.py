"""Merges and checks the keywords that src/stoker/options/option_table.cpp defines.

None stands for a keyword that is not given.
"""

import os
from collections.abc import Collection, Iterable, Mapping
from numbers import Real
from typing import Any

from stoker import _native
from stoker.errors import UsageError

_TABLE = _native.describe_options()
SCOPES = {name: scope for name, scope, _, _ in _TABLE}
CALL_SCOPES = frozenset({"task", "table"})
LOAD_SCOPES = frozenset({"model", *CALL_SCOPES})
PER_MODEL = frozenset(name for name, _, per_model, _ in _TABLE if per_model)
MODEL_PATHS = {name for name, scope, _, kind in _TABLE if (scope, kind) == ("model", "PathName")}
"""Those that name a model or a part of one, on the Hub or on disk."""

_ALTERNATIVES = ({"prompt", "prompt_name"}, {"labels", "labels_file"}, {"column", "columns"})
_TAKEN_BY = {"model": "stoker.load", "files": "a run over files"}


def names_in(scope: str) -> set[str]:
    return {name for name in SCOPES if SCOPES[name] == scope}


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


def with_models(values: Mapping[str, Any], models: Mapping[str, Any]) -> dict[str, Any]:
    """`values`, with `models` in the place of what `models_of` gives for them."""
    return dict(models[""]) if "" in models else {**values, "model": dict(models)}


def with_own(values: Mapping[str, Any], name: str, changes: Mapping[str, Any]) -> dict[str, Any]:
    """`values`, with changes to those of one of its models."""
    models = models_of(values)
    return with_models(values, models | {name: {**models[name], **changes}})


def title_of(values: Mapping[str, Any]) -> str:
    return ", ".join(name or str(own.get("model")) for name, own in models_of(values).items())


def texts_by_name(values: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: {model: texts_by_name(own) for model, own in value.items()}
        if name == "model" and isinstance(value, Mapping)
        else texts_of(name, value)
        for name, value in values.items()
        if value is not None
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
