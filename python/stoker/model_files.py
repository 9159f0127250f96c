"""Which files of a model repository stoker reads."""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

from stoker import _native
from stoker.errors import ModelError
from stoker.hub_cache import NotCached

Fetch = Callable[[str], Path | None]
"""Gives a repository file's place on disk, or None if the repository has no such file."""


def fetch_needed_files(fetch: Fetch) -> None:
    """Calls `fetch` for every file that can change the model's results, and for no other.

    Whether the files make a usable model is for the C++ loader to say.
    """
    fetch("adapter_config.json")
    modules_file = fetch("modules.json")
    if modules_file is None:
        _fetch_encoder(fetch, PurePosixPath())
        _fetch_signs_of_modules(fetch)
        return
    fetch("config_sentence_transformers.json")
    modules = _read(modules_file, lambda modules: [(m["type"], m["path"]) for m in modules])
    for kind, path in modules:
        folder = _inside_repository(path, modules_file)
        match str(kind).rpartition(".")[2]:
            case "Transformer":
                if folder.parts:
                    fetch(str(folder / "adapter_config.json"))
                _fetch_encoder_options(fetch, folder)
                _fetch_encoder(fetch, folder)
            case "Pooling" | "Normalize":
                fetch(str(folder / "config.json"))
            case "Dense":
                fetch(str(folder / "config.json"))
                _fetch_weights(fetch, folder)


def _fetch_encoder_options(fetch: Fetch, folder: PurePosixPath) -> None:
    # Early versions named this file after the architecture.
    for family in ["bert", "roberta", "distilbert", "camembert", "albert", "xlm-roberta", "xlnet"]:
        file = fetch(str(folder / f"sentence_{family}_config.json"))
        if file is not None and _read(file, lambda options: [bool(options)])[0]:
            return


def _fetch_signs_of_modules(fetch: Fetch) -> None:
    """The files for which a model without modules.json is refused.

    A cache that holds all else of a model is still used without the Hub, if it knows none of them.
    """
    with suppress(NotCached):
        fetch("config_sentence_transformers.json")
        fetch("1_Pooling/config.json")
        fetch("1_SpladePooling/config.json")
        fetch("chat_template.jinja")
        _fetch_encoder_options(fetch, PurePosixPath())


def _fetch_encoder(fetch: Fetch, folder: PurePosixPath) -> None:
    config = fetch(str(folder / "config.json"))
    if config is None:
        return
    if refusal := _native.architecture_refusal(config):  # Before gigabytes are downloaded.
        raise ModelError(refusal)
    if _read(config, lambda config: ["patch_size" in config])[0]:
        fetch(str(folder / "processor_config.json"))
        fetch(str(folder / "preprocessor_config.json"))
    else:
        _fetch_tokenizer(fetch, folder)
    _fetch_weights(fetch, folder)


def _fetch_tokenizer(fetch: Fetch, folder: PurePosixPath) -> None:
    for name in ["tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"]:
        fetch(str(folder / name))
    if fetch(str(folder / "tokenizer.json")) is None:
        for name in ["vocab.txt", "vocab.json", "merges.txt"]:
            fetch(str(folder / name))


def _fetch_weights(fetch: Fetch, folder: PurePosixPath) -> None:
    if fetch(str(folder / "model.safetensors")) is not None:
        return
    index = fetch(str(folder / "model.safetensors.index.json"))
    if index is not None:
        for shard in _read(index, lambda index: sorted(set(index["weight_map"].values()))):
            fetch(str(folder / _inside_repository(shard, index)))


def _read(file: Path, extract: Callable[[Any], list[Any]]) -> list[Any]:
    try:
        return extract(json.loads(file.read_bytes()))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ModelError(f"{file} is damaged: {error!r}") from error


def _inside_repository(path: object, source: Path) -> PurePosixPath:
    if not isinstance(path, str) or path.startswith("/") or ".." in path.split("/"):
        raise ModelError(f"{source} names {path!r}, which is not a path inside the model")
    return PurePosixPath(path)
