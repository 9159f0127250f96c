"""The cluster planner."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypedDict

from stoker import _native
from stoker._model import _Host
from stoker._options import PathName, texts_of
from stoker._reporting import Printed

if TYPE_CHECKING:
    from typing_extensions import Unpack


class PlanOptions(TypedDict, total=False):
    """src/stoker/cluster/plan/plan_options.cpp defines these; here they only get their types."""

    nodes: int | None
    cores: int | None
    gpus: int | None
    memory: int | str | None
    gpu_memory: int | str | None
    cluster_manager: str | None
    discovery_script: PathName | None
    for_: str | None
    tasks_per_gpu: int | None
    task_gpu_memory: int | str | None
    model: PathName | None
    revision: str | None
    task: str | None
    max_length: int | None
    precision: str | None
    lanes: int | None
    batch_tokens: int | None
    batch_size: int | None
    input: PathName | Sequence[PathName] | None
    column: str | None
    input_format: str | None
    delimiter: str | None
    encoding: str | None
    format: str | None


class Plan(Printed):
    """The object of `stoker plan --json`. It prints as the command does, in its `format`."""


def plan(**options: Unpack[PlanOptions]) -> Plan:
    """The Spark and Ray settings for a cluster, as `stoker plan` gives them.

    The keywords are that command's flags; `--for` is `for_`. Only `cores` is required.

    Raises UsageError, InputError or ModelError.
    """
    return make_plan(options, current={})


def make_plan(options: Mapping[str, Any], current: dict[str, str]) -> Plan:
    texts = {
        "for" if name == "for_" else name: texts_of(name, value)
        for name, value in options.items()
        if value is not None
    }
    as_json, text = _native.plan(texts, current, _Host({}))
    values = json.loads(as_json)
    values["notes"] = [_native.with_keywords(note) for note in values["notes"]]
    if options.get("format") in (None, "text"):
        text = _native.with_keywords(text)
    return Plan(values, text.rstrip("\n"))
