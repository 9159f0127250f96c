"""What an output folder holds."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Literal

from stoker import _native, _options
from stoker._keywords import PathName
from stoker._model import _Host
from stoker._reporting import Printed


class Status(Printed):
    """The object of `stoker status --json`. It prints as the command does."""


def status(
    output: PathName,
    input: PathName | Sequence[PathName] | None = None,
    *,
    missing_files: Literal["keep", "drop"] | None = None,
) -> Status:
    """What made an output folder, and its rows done and failed, as `stoker status` gives them.

    With `input`, it also says what an incremental run would do. It loads no model and changes
    nothing.

    Raises UsageError, OutputError or InputError.
    """
    options = _options.parse({"output": output, "input": input, "missing_files": missing_files})
    as_json, text = _native.status(options, _Host({}))
    values = json.loads(as_json)
    if (changes := values["incremental"]) and changes["refusal"]:
        changes["refusal"] = _native.with_keywords(changes["refusal"])
    return Status(values, text.rstrip("\n"))
