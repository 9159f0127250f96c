"""Which files of a model repository stoker reads."""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from stoker import _native
from stoker.errors import ModelError
from stoker.hub_cache import NotCached

Fetch = Callable[[str], Path | None]
"""Gives a repository file's place on disk, or None if the repository has no such file."""


def fetch_needed_files(fetch: Fetch, task: str = "auto") -> None:
    """Calls `fetch` for every file that can change the model's results, and for no other.

    Whether the files make a usable model is for the C++ loader to say.
    """
    fetch("adapter_config.json")
    modules_file = fetch("modules.json")
    if modules_file is None:
        _fetch_encoder(fetch, Path(), embeds=task == "embed")
        _fetch_signs_of_modules(fetch)
        return
    options_file = fetch("config_sentence_transformers.json")
    embeds = task == "embed" or (task == "auto" and not _is_cross_encoder(options_file))
    for name, folder in _native.read_modules(modules_file):
        match name:
            case "Transformer":
                if folder.parts:
                    fetch(str(folder / "adapter_config.json"))
                _fetch_encoder_options(fetch, folder)
                _fetch_encoder(fetch, folder, embeds)
            case "Pooling" | "Normalize":
                fetch(str(folder / "config.json"))
            case "Dense":
                fetch(str(folder / "config.json"))
                _fetch_weights(fetch, folder)


def _is_cross_encoder(options_file: Path | None) -> bool:
    options = read_json(options_file) if options_file else {}
    return isinstance(options, dict) and options.get("model_type") == "CrossEncoder"


def _fetch_encoder_options(fetch: Fetch, folder: Path) -> None:
    for name in _native.encoder_option_files:
        file = fetch(str(folder / name))
        if file is not None and read_json(file):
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
        _fetch_encoder_options(fetch, Path())


def _fetch_encoder(fetch: Fetch, folder: Path, embeds: bool) -> None:
    config = fetch(str(folder / "config.json"))
    if config is None:
        return
    if refusal := _native.architecture_refusal(config, embeds):  # Before gigabytes are downloaded.
        raise ModelError(refusal)
    if "patch_size" in read_json(config):
        fetch(str(folder / "processor_config.json"))
        fetch(str(folder / "preprocessor_config.json"))
    else:
        _fetch_tokenizer(fetch, folder)
    _fetch_weights(fetch, folder)


def _fetch_tokenizer(fetch: Fetch, folder: Path) -> None:
    for name in ["tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"]:
        fetch(str(folder / name))
    if fetch(str(folder / "tokenizer.json")) is None:
        for name in ["vocab.txt", "vocab.json", "merges.txt"]:
            fetch(str(folder / name))


def _fetch_weights(fetch: Fetch, folder: Path) -> None:
    if fetch(str(folder / "model.safetensors")) is not None:
        return
    index = fetch(str(folder / "model.safetensors.index.json"))
    if index is None:
        return
    try:
        shards = sorted(set(read_json(index)["weight_map"].values()))
    except (LookupError, TypeError, AttributeError) as error:
        raise ModelError(f"{index} is damaged: {error!r}") from error
    for shard in shards:
        if not isinstance(shard, str) or shard.startswith("/") or ".." in shard.split("/"):
            raise ModelError(f"{index} names {shard!r}, which is not a path inside the model")
        fetch(str(folder / shard))


def read_json(file: Path) -> Any:
    """An empty dict if there is no such file."""
    try:
        return json.loads(file.read_bytes()) if file.exists() else {}
    except OSError as error:
        raise ModelError(f"cannot read {file}: {error}") from error
    except (ValueError, RecursionError) as error:
        raise ModelError(f"{file} is damaged: {error}") from error
