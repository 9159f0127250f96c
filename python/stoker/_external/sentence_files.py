"""What sentence-transformers saved beside a model, as far as it decides how stoker can run it."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from stoker.errors import ModelError

_FAMILIES = ("bert", "roberta", "distilbert", "camembert", "albert", "xlm-roberta", "xlnet")
_OPTIONS = "config_sentence_transformers.json"


def read_json(file: Path) -> Any:
    """An empty dict if there is no such file."""
    try:
        return json.loads(file.read_bytes()) if file.exists() else {}
    except (OSError, ValueError) as error:
        raise ModelError(f"cannot read {file}: {error}") from error


def encoder_folder(folder: Path) -> Path:
    modules = read_json(folder / "modules.json")
    return folder / str(modules[0]["path"]) if modules else folder


def encoder_options(folder: Path) -> Any:
    """Early versions named their file after the architecture."""
    encoder = encoder_folder(folder)
    files = (encoder / f"sentence_{family}_config.json" for family in _FAMILIES)
    return next(filter(None, map(read_json, files)), {})


def text_processing(options: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords that the tokenizer is called with, from `encoder_options`."""
    saved = options.get("processing_kwargs") or {}
    return {**(saved.get("text") or {}), **(saved.get("common") or {})}


def model_type(folder: Path) -> str:
    return str(read_json(folder / _OPTIONS).get("model_type", "SentenceTransformer"))


def check_embedder(folder: Path, values: Mapping[str, Any], pools: bool = True) -> None:
    """Refuses a model whose vectors could differ from the library's.

    `pools` is false for a graph that has its pooling within.
    """
    if model_type(folder) not in ("SentenceTransformer", "CrossEncoder"):
        raise ModelError(
            f"{folder / _OPTIONS} has the model_type {model_type(folder)}, but stoker embeds a row "
            "as one dense vector; run this model with stoker.wrap"
        )
    modules = read_json(folder / "modules.json")
    patterns = (_OPTIONS, "sentence_*_config.json", "[0-9]*_*Pooling")
    if (
        pools
        and not modules
        and (others := [file for name in patterns for file in folder.glob(name)])
    ):
        raise ModelError(
            f"{folder} has {others[0].name} but no modules.json, which says how "
            "sentence-transformers computes its results; restore that file"
        )
    options = encoder_options(folder)
    is_routed = any(str(module["type"]).endswith((".Router", ".Asym")) for module in modules)
    if is_routed or options.get("query_expansion"):
        raise ModelError(
            f"{folder} has {'a Router module' if is_routed else 'query_expansion'}, which treats "
            "queries and documents differently; run its encode_query or encode_document with "
            "stoker.wrap"
        )
    for key, rows in (("query_length", "queries"), ("document_length", "documents")):
        is_same = options.get(key) in (None, options.get("max_seq_length"))
        if not is_same and "max_length" not in values:
            raise ModelError(
                f"{folder} sets {key}, but stoker cannot tell queries from documents; give "
                f"--max-length, which is {options[key]} for {rows}"
            )
