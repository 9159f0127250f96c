"""The cluster planner."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from stoker import _native
from stoker._keywords import PlanOptions
from stoker._model import _Host, job_values
from stoker._options import SCOPES, texts_by_name
from stoker._reporting import Printed

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Plan(Printed):
    """The object of `stoker plan --json`. It prints as the command does, in its `format`."""


def plan(**options: Unpack[PlanOptions]) -> Plan:
    """The Spark and Ray settings for a cluster, as `stoker plan` gives them.

    The keywords are that command's flags; `--for` is `for_`. Only `cores` is required.

    Raises UsageError, InputError or ModelError.
    """
    return make_plan(options, current={})


def make_plan(options: Mapping[str, Any], current: dict[str, str]) -> Plan:
    given = {"for" if name == "for_" else name: value for name, value in options.items()}
    if isinstance(given.get("model"), Mapping):
        given["model"] = job_values(given["model"], None, {}, SCOPES.values())[0]["model"]
    as_json, text = _native.plan(texts_by_name(given), current, _Host({}))
    values = json.loads(as_json)
    values["notes"] = [_native.with_keywords(note) for note in values["notes"]]
    if options.get("format") in (None, "text"):
        text = _native.with_keywords(text)
    return Plan(values, text.rstrip("\n"))
