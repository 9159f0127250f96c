"""The engine's hook for a model that it does not run itself."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from stoker import _native, _reporting
from stoker.errors import ModelError

if TYPE_CHECKING:
    from stoker._external.loaded import Loaded

Functions = Mapping[str, Mapping[str, Callable[..., Any]]]
"""What `stoker.wrap` was given for the options model and prepare, by the model's name or ""."""

_PACKAGES = {"numpy", "onnxruntime", "sentence_transformers", "torch", "transformers"}


def load_function(
    options: _native.Options,
    result_names: Sequence[str],
    threads: int,
    functions: Functions | None = None,
    warn: Callable[[str], None] = _reporting.warn,
) -> Loaded:
    values = options.given()
    loaded = _load(
        options, values, result_names, threads, (functions or {}).get(options.name(), {})
    )
    if not values.get("quiet"):
        for message in loaded.warnings:
            warn(message)
    if "image_processor" in values:
        from stoker._external.downloads import image_processor_folder
        from stoker._external.loaded import ImageConfig

        uses_default = loaded.images and values["image_processor"] == values["model"]
        if not uses_default:
            task = loaded.images.task if loaded.images else "auto"
            loaded.images = ImageConfig(image_processor_folder(values["image_processor"]), task)
    return loaded


def _load(
    options: _native.Options,
    values: Mapping[str, Any],
    result_names: Sequence[str],
    threads: int,
    functions: Mapping[str, Callable[..., Any]],
) -> Loaded:
    try:
        if values.get("engine") == "torch":
            from stoker._external.transformers_model import load_transformers

            return load_transformers(values)
        if not options.names_function():
            # ONNX Runtime reports on its use over the network unless this is set when it starts.
            os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
            from stoker._external.onnx_file import load_onnx

            return load_onnx(values, result_names, threads)
        from stoker._external.factories import load_factory
    except ModuleNotFoundError as error:
        if error.name not in _PACKAGES:
            raise
        package = error.name.replace("_", "-")
        raise ModelError(f"this model needs {package}: pip install {package}") from error
    # Outside the above, since a module that the factory lacks is its own failure.
    return load_factory(values, result_names, functions)
