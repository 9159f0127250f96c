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


def fetch_needed_files(fetch: Fetch, task: str = "auto") -> None:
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
        _fetch_encoder(fetch, Path(), embeds=task == "embed")
        return
    fetch("config_sentence_transformers.json")
    modules = _native.read_modules(modules_file)
    embeds = task == "embed" or (task == "auto" and any(name == "Pooling" for name, _ in modules))
    for name, folder in modules:
        match name:
            case "Transformer":
                if folder.parts:
                    fetch(str(folder / "adapter_config.json"))
                _fetch_encoder_options(fetch, folder)
                _fetch_encoder(fetch, folder, embeds)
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


def _fetch_encoder(fetch: Fetch, folder: Path, embeds: bool) -> None:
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
        tokenizer = _fetch_tokenizer(fetch, folder, config)
        classes = str(config.get("architectures"))
        is_decoder = "ForCausalLM" in classes or (
            "ForSequenceClassification" in classes and "num_key_value_heads" in config
        )
        _fetch_chat_template(fetch, folder, tokenizer, is_needed=is_decoder and not embeds)
    _fetch_weights(fetch, folder)


def _fetch_chat_template(
    fetch: Fetch, folder: Path, tokenizer: dict[str, Any], is_needed: bool
) -> None:
    """A file that an earlier place overrules need not be known to the cache."""
    for name in ["chat_template.jinja", "chat_template.json"]:
        file = str(folder / name)
        found = fetch(file) if is_needed else _fetch_if_known(fetch, file)
        is_needed = is_needed and not found and not tokenizer.get("chat_template")


def _fetch_static_embeddings(fetch: Fetch, folder: Path) -> None:
    for name in ["config.json", "tokenizer.json"]:
        fetch(str(folder / name))
    # Either is model2vec's classifier, which the loader only looks for.
    if fetch("pipeline.skops") is None:
        fetch("head.safetensors")
    _fetch_weights(fetch, folder)


def _fetch_tokenizer(fetch: Fetch, folder: Path, config: dict[str, Any]) -> dict[str, Any]:
    """Gives the content of tokenizer_config.json."""
    file = fetch(str(folder / "tokenizer_config.json"))
    saved = {}
    with suppress(ModelError):  # The loader says what is wrong with it.
        if file and isinstance(content := read_json(file), dict):
            saved = content
    for name in ["special_tokens_map.json", "added_tokens.json"]:
        fetch(str(folder / name))
    # BERTweet's tokenizer reads these two, even beside a tokenizer.json.
    class_name = str(saved.get("tokenizer_class") or config.get("tokenizer_class"))
    codes = str(folder / "bpe.codes")
    is_fast_bpe = class_name.startswith(("Bertweet", "Phobert"))
    if fetch(codes) if is_fast_bpe else _fetch_if_known(fetch, codes):
        fetch(str(folder / "vocab.txt"))
    _fetch_vocabulary(fetch, folder)
    return saved


def _fetch_vocabulary(fetch: Fetch, folder: Path) -> None:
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
