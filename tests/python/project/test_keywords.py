"""Generates python/stoker/_keywords.py from the options tables, and checks that it is current."""

import keyword
import os
import typing
from pathlib import Path

from api_support import stoker

SOURCE = Path(__file__).parents[3] / "python" / "stoker" / "_keywords.py"

# Every call has parameters of its own for these.
POSITIONAL = {"model", "input", "output"}
# `wrap` has its own for these, which take more forms.
PARAMETERS_OF_WRAP = {"prepare", "shapes", "returns"}

TEMPLATE = '''\
"""The types of the keywords. Generated from the options tables: see CONTRIBUTING.md."""

import os
from collections.abc import Sequence
from typing import TypedDict

PathName = str | os.PathLike[str]


class CallOptions(TypedDict, total=False):
{call}


class WrapOptions(CallOptions, total=False):
{wrap}


class LoadOptions(WrapOptions, total=False):
{load}


class FileOptions(CallOptions, total=False):
{files}


class JobOptions(LoadOptions, FileOptions, total=False):
    pass


class PlanOptions(TypedDict, total=False):
{plan}
'''


def generate(native) -> str:
    def field(name: str, kind: str) -> str:
        return f"    {name}{'_' if keyword.iskeyword(name) else ''}: {kind} | None"

    fields = {"call": [], "wrap": [], "load": [], "files": []}
    for name, scope, _, kind in native.describe_options():
        group = {"model": "wrap", "task": "call", "table": "call", "files": "files"}[scope]
        if name not in POSITIONAL:
            fields["load" if name in PARAMETERS_OF_WRAP else group].append(field(name, kind))
    fields["plan"] = [field(name, kind) for name, _, _, kind in native.describe_plan_options()]
    return TEMPLATE.format_map({group: "\n".join(lines) for group, lines in fields.items()})


def test_the_keyword_types_are_current():
    text = generate(stoker._native)
    if os.environ.get("STOKER_UPDATE_DOCS"):
        SOURCE.write_text(text)
    assert SOURCE.read_text() == text, "run this test with STOKER_UPDATE_DOCS=1"


def test_the_package_has_a_type_for_every_keyword():
    job = typing.get_type_hints(stoker._keywords.JobOptions)
    assert job.keys() == stoker._options.SCOPES.keys() - POSITIONAL
    assert job["top_k"] == int | None
    assert job["memory_limit"] == int | str | None
    assert job["stats"] == str | os.PathLike[str] | None
