"""`stoker.wrap`: a user's own model as a stoker.Model."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from stoker._keywords import PathName, WrapOptions
from stoker._model import Model, job_values, open_model
from stoker._options import LOAD_SCOPES
from stoker.errors import UsageError

if TYPE_CHECKING:
    import pyarrow as pa
    from typing_extensions import Unpack

Shape = Sequence[int] | str | None


def wrap(
    factory: Callable[..., Any] | str,
    *,
    prepare: Callable[[pa.RecordBatch], Any] | str | None = None,
    shapes: Mapping[str, Shape] | Mapping[int, Shape] | Sequence[Shape] | None = None,
    returns: str | Sequence[str] | Mapping[str, pa.DataType | str] | pa.Schema | None = None,
    config: PathName | None = None,
    **options: Unpack[WrapOptions],
) -> Model:
    """Makes a model of your own code, with stoker's reading, batching, lanes and resume.

    `factory` is called once for each device, with "cpu" or "cuda:0", and returns a PyTorch module,
    a Keras model or any callable. That is given one of:

    - with `tokenizer`, a Hub name or a folder: `input_ids` and `attention_mask`;
    - with `image_processor`, a Hub name or a folder: `pixel_values`, of the images in `column`;
    - the `columns` as tensors, reshaped to `shapes`;
    - with `batch_format="arrow"`, a pyarrow.RecordBatch; with `prepare`, what that makes of one.

    What it returns becomes columns: an array, a tuple or dict of arrays, or a list of dicts.
    `returns` chooses and names them, and can give their types. An output folder is resumed only
    under the same `version`. The other keywords are those of `stoker.load`.

    Raises UsageError, ModelError or DeviceError, or what the factory raises.
    """
    is_model = hasattr(factory, "forward") or hasattr(factory, "predict_on_batch")
    if is_model and not isinstance(factory, type):
        raise UsageError("`wrap` takes a function that makes the model: lambda device: model")
    functions = {}
    keywords: dict[str, Any] = {"model": factory, "prepare": prepare, **options}
    for option in ("model", "prepare"):
        if callable(keywords[option]):
            functions[option] = keywords[option]
            keywords[option] = _name_of(functions[option])
    if ":" not in str(keywords["model"]):
        raise UsageError(f"`wrap` takes a function or 'package.module:factory', not {factory!r}")
    columns = options.get("columns") or options.get("column") or []
    keywords["shapes"] = _shape_texts(shapes, [columns] if isinstance(columns, str) else columns)
    keywords["returns"] = _return_texts(returns)
    values, _ = job_values(keywords.pop("model"), config, keywords, LOAD_SCOPES)
    return open_model(values, {"": functions} if functions else {})


def _wrap_again(functions: Mapping[str, Callable[..., Any]], values: Mapping[str, Any]) -> Model:
    """The pickles that the first release stored call this by name."""
    return open_model(values, {"": functions})


def _name_of(function: Any) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    named = function if hasattr(function, "__qualname__") else type(function)
    parts = (getattr(named, "__module__", None) or "unknown", named.__qualname__)
    return ":".join(re.sub(r"[^\w.]", "", part) for part in parts)


def _shape_texts(shapes: Any, columns: Sequence[str]) -> list[str] | None:
    """As --shapes takes them. Spark's forms go by a column's position."""
    if shapes is None:
        return None
    texts = []
    for column, shape in shapes.items() if isinstance(shapes, Mapping) else enumerate(shapes):
        if isinstance(shape, int):
            raise UsageError("`shapes` has a shape for each column, as in {'pixels': (28, 28)}")
        if not shape:
            continue
        text = shape if isinstance(shape, str) else "x".join(map(str, shape))
        if isinstance(column, int) and column < len(columns):
            column = columns[column]
        texts.append(text if column == 0 or "=" in text else f"{column}={text}")
    return texts


def _return_texts(returns: Any) -> Any:
    if hasattr(returns, "names") and hasattr(returns, "types"):
        returns = dict(zip(returns.names, returns.types, strict=True))
    if isinstance(returns, Mapping):
        return [f"{name}:{kind}" for name, kind in returns.items()]
    return returns
