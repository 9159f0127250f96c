"""Renders a chat template in Jinja's sandbox, which is set up as transformers sets it up."""

import json
from datetime import datetime
from typing import Any, NoReturn

import jinja2
import jinja2.ext
import jinja2.nodes
import jinja2.parser
import jinja2.sandbox

from stoker._packages import require_version

# Results, and so resumed jobs, must not change with the day. Llama 3's templates fall back on this.
_TODAY = datetime(2024, 7, 26)
_MOST_CHARACTERS = 1 << 20
_MOST_STEPS = 1 << 18


class _GenerationTag(jinja2.ext.Extension):
    """It marks the assistant's words for training, and leaves them as they are."""

    tags = {"generation"}  # noqa: RUF012 (Jinja declares it)

    def parse(self, parser: jinja2.parser.Parser) -> jinja2.nodes.Node:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        return jinja2.nodes.Scope(body).set_lineno(line)


class _Sandbox(jinja2.sandbox.ImmutableSandboxedEnvironment):
    """Each call, and each item of a `range`, is a step. It serves one rendering."""

    steps = 0

    def call(self, context: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        result = super().call(context, function, *args, **kwargs)
        self.steps += 1 + (len(result) if isinstance(result, range) else 0)
        if self.steps > _MOST_STEPS:
            raise jinja2.TemplateError(f"it takes more than {_MOST_STEPS:,} steps")
        return result


def _raise_exception(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


def _tojson(
    value: Any,
    ensure_ascii: bool = False,
    indent: int | None = None,
    separators: tuple[str, str] | None = None,
    sort_keys: bool = False,
) -> str:
    """Unlike Jinja's own, it does not escape HTML."""
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


def _compile(source: str) -> jinja2.Template:
    # A template is code from a stranger, and earlier versions let it out of the sandbox.
    require_version(jinja2, "3.1.6", "a chat template", ImportError)
    environment = _Sandbox(
        trim_blocks=True, lstrip_blocks=True, extensions=[_GenerationTag, jinja2.ext.loopcontrols]
    )
    environment.filters["tojson"] = _tojson
    environment.globals["raise_exception"] = _raise_exception
    environment.globals["strftime_now"] = lambda format: _TODAY.strftime(format)
    return environment.from_string(source)


def render(source: bytes, variables: bytes) -> bytes:
    """`variables` is a JSON object. All three are UTF-8."""
    pieces, size = [], 0
    for piece in _compile(source.decode()).generate(json.loads(variables)):
        pieces.append(piece)
        size += len(piece)
        if size > _MOST_CHARACTERS:
            raise jinja2.TemplateError(f"it gives more than {_MOST_CHARACTERS:,} characters")
    return "".join(pieces).encode()
