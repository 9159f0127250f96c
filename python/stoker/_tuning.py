"""The doctor and the tuner."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from stoker import _native, _options
from stoker._keywords import JobOptions, PathName
from stoker._model import Model, NamedModels, _Host, job_values
from stoker._options import CALL_SCOPES, SCOPES
from stoker._reporting import Printed
from stoker.errors import UsageError

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Findings(Printed):
    """The --json object of `stoker doctor` or `stoker tune`. It prints as the command does."""


def doctor(
    model: PathName | NamedModels | Model | None = None,
    input: PathName | Sequence[PathName] | None = None,
    output: PathName | None = None,
    *,
    budget: float | str | None = None,
    spark_event_log: PathName | None = None,
    config: PathName | None = None,
    **options: Unpack[JobOptions],
) -> Findings:
    """Says whether the input, the model or the output limits a job, and which keywords lift that.

    The arguments are those of `stoker.run`, though `model` may also be one from `load` or `wrap`.
    It measures for about `budget` seconds (20), and leaves nothing at `output`. Each remedy's
    "settings" are keywords, and "projected_seconds" is what `run` would take as given.

    Given only `spark_event_log`, it judges any Spark job by its log: see docs/spark-tuning.md.

    Raises any subclass of stoker.Error.
    """
    job = {"input": input, "output": output, **options}
    if spark_event_log is None:
        return _run_trials(_native.doctor, model, job, config, {"budget": budget})
    for name, value in {"model": model, "budget": budget, "config": config, **job}.items():
        if value is not None and name != "quiet":
            raise UsageError(f"`spark_event_log` judges a job by its log alone; leave out `{name}`")
    texts = _options.texts_by_name({"spark_event_log": spark_event_log})
    as_json, text = _native.diagnose_spark_log(texts)
    return Findings(json.loads(as_json), text.rstrip("\n"))


def tune(
    model: PathName | NamedModels | Model | None = None,
    input: PathName | Sequence[PathName] | None = None,
    output: PathName | None = None,
    *,
    budget: float | str | None = None,
    save: PathName | None = None,
    config: PathName | None = None,
    **options: Unpack[JobOptions],
) -> Findings:
    """Searches lanes, batch sizes, workers, prefetch and records per batch for the fastest job.

    The arguments are those of `doctor`, and `budget` is 60 seconds. The result's "settings" are
    keywords, and `save` names a file for `config`. A loaded model is left as it was.

    Raises any subclass of stoker.Error.
    """
    job = {"input": input, "output": output, **options}
    return _run_trials(_native.tune, model, job, config, {"budget": budget, "save": save})


def _run_trials(
    command: Callable[..., tuple[str, str]],
    model: PathName | NamedModels | Model | None,
    job: Mapping[str, Any],
    config: PathName | None,
    trial_options: Mapping[str, Any],
) -> Findings:
    if not isinstance(model, Model):
        values, functions = job_values(model, config, job, SCOPES.values())
    elif config is None:
        model._require_open()
        values = _options.merge(model._values, job, {*CALL_SCOPES, "files"})
        functions = model._functions  # A trial of another precision loads every model again.
    else:
        raise UsageError("give `config` to `load` or `wrap`, since the model is already loaded")
    texts, parsed = _options.texts_by_name(trial_options), _options.parse(values)
    predictor = model._predictor if isinstance(model, Model) else None
    as_json, text = command(parsed, texts, _Host(parsed.given(), functions), predictor)
    return Findings(json.loads(as_json), text.rstrip("\n"))
