"""Which files of a model repository stoker reads."""

import json
from collections.abc import Callable
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from stoker import _native
from stoker.errors import ModelError
from stoker.hub_cache import NotCached

Fetch = Callable[[str], Path | None]
"""Gives a repository file's place on disk, or None if the repository has no such file."""


def fetch_needed_files(fetch: Fetch) -> None:
    """Calls `fetch` for every file that can change the model's results, and for no other.

    Whether the files make a usable model is for the C++ loader to say. All that it reads before it
    opens a file of weights is fetched before that file.
    """
    fetch("adapter_config.json")
    if _fetch_if_known(fetch, "config_setfit.json") is None:
        _fetch_if_known(fetch, "model_head.pkl")  # Never opened: the loader only looks for it.
    modules_file = fetch("modules.json")
    if modules_file is None:
        _fetch_signs_of_modules(fetch)
        _fetch_encoder(fetch, Path())
        return
    fetch("config_sentence_transformers.json")
    for name, folder in _native.read_modules(modules_file):
        match name:
            case "Transformer":
                if folder.parts:
                    fetch(str(folder / "adapter_config.json"))
                _fetch_encoder_options(fetch, folder)
                _fetch_encoder(fetch, folder)
            case "StaticEmbedding":
                _fetch_static_embeddings(fetch, folder)
            case "Pooling" | "Normalize" | "LogitScore":
                fetch(str(folder / "config.json"))
            case "Dense":
                fetch(str(folder / "config.json"))
                _fetch_weights(fetch, folder)


def is_weights(file: str) -> bool:
    name = Path(file).name
    return name.endswith(".safetensors") or fnmatchcase(name, "pytorch_model*.bin")


def _fetch_if_known(fetch: Fetch, file: str) -> Path | None:
    """For a file that few models have, so that a cache which holds all else needs no Hub."""
    with suppress(NotCached):
        return fetch(file)
    return None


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
        _fetch_encoder_options(fetch, Path())


def _fetch_encoder(fetch: Fetch, folder: Path) -> None:
    config_file = fetch(str(folder / "config.json"))
    if config_file is None:
        return
    config = read_json(config_file)
    if not isinstance(config, dict):
        return
    if config.get("model_type") == "model2vec":
        _fetch_static_embeddings(fetch, folder)
        return
    if "patch_size" in config:
        fetch(str(folder / "processor_config.json"))
        fetch(str(folder / "preprocessor_config.json"))
    else:
        _fetch_tokenizer(fetch, folder)
        for name in ["chat_template.jinja", "chat_template.json"]:
            if "ForCausalLM" in str(config.get("architectures")):
                fetch(str(folder / name))
            else:
                _fetch_if_known(fetch, str(folder / name))
    _fetch_weights(fetch, folder)


def _fetch_static_embeddings(fetch: Fetch, folder: Path) -> None:
    for name in ["config.json", "tokenizer.json"]:
        fetch(str(folder / name))
    # Either is model2vec's classifier, which the loader only looks for.
    if fetch("pipeline.skops") is None:
        fetch("head.safetensors")
    _fetch_weights(fetch, folder)


def _fetch_tokenizer(fetch: Fetch, folder: Path) -> None:
    for name in ["tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"]:
        fetch(str(folder / name))
    # BERTweet's tokenizer reads these two, even beside a tokenizer.json.
    if _fetch_if_known(fetch, str(folder / "bpe.codes")):
        fetch(str(folder / "vocab.txt"))
    if fetch(str(folder / "tokenizer.json")):
        return
    found = [fetch(str(folder / name)) for name in ["vocab.txt", "vocab.json", "merges.txt"]]
    for name in ["sentencepiece.bpe.model", "spiece.model", "spm.model", "tokenizer.model"]:
        if any(found):
            _fetch_if_known(fetch, str(folder / name))
        else:
            found.append(fetch(str(folder / name)))


def _fetch_weights(fetch: Fetch, folder: Path) -> None:
    for whole in ["model.safetensors", "pytorch_model.bin"]:
        if fetch(str(folder / whole)):
            return
        if index := fetch(str(folder / f"{whole}.index.json")):
            _fetch_shards(fetch, folder, index)
            return


def _fetch_shards(fetch: Fetch, folder: Path, index: Path) -> None:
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
