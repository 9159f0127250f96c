"""Turns `--model` and `--revision` into a folder, downloading from the Hugging Face Hub."""

import importlib
import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from stoker.errors import ModelError
from stoker.hub_cache import NotCached, Snapshot, cache_root
from stoker.model_files import fetch_needed_files, is_weights

_HUB_NAME = re.compile(r"(\w[\w.-]{0,95}/)?\w[\w.-]{0,95}", re.ASCII)
_LISTING_TIMEOUT_SECONDS = 30
_OTHER_FORMATS = ["onnx/*", "openvino/*", "coreml/*", "data_config.json"]

Refusal = Callable[[Path], str | None]
"""Why the model in a folder cannot be run, if that shows without its weights."""


def resolve_model(
    name: str, revision: str | None = None, refusal: Refusal | None = None, task: str = "auto"
) -> Path:
    """The folder of the model `name`, which the caller has found not to be a folder itself.

    A model that is wholly in the cache is used without asking the Hub. Raises ModelError.
    """
    if os.path.isfile(name):  # noqa: PTH113 (Path raises for a name that is too long)
        raise ModelError(f"--model {name} is a file; give the folder that holds config.json")
    if page := re.match(r"https?://(?:huggingface|hf)\.co/([^/?#]+(?:/[^/?#]+)?)", name):
        raise ModelError(f"--model takes a model's name, not its address: {page[1]}")
    if not _HUB_NAME.fullmatch(name):
        raise ModelError(f"the model folder '{name}' does not exist")

    revision = revision or "main"
    if revision.startswith("/") or ".." in revision:
        raise ModelError(f"--revision {revision} is not a branch, tag or commit")
    cache_state = "it is not in the cache"
    if snapshot := Snapshot.of_revision(name, revision):
        try:
            fetch_needed_files(snapshot.find, task)
            return snapshot.folder
        except NotCached as missing:
            cache_state = f"the copy in {snapshot.folder} may be incomplete, as it lacks {missing}"
    try:
        return _download(name, revision, refusal)
    except ModelError:
        raise
    except Exception as error:  # The HTTP and Xet clients' errors have no other common base.
        raise ModelError(_explain(error, name, revision, cache_state)) from error


def folder_with(name: str, revision: str | None, patterns: list[str]) -> Path:
    """The folder `name`, or that of a Hub repository's files that match. Raises ModelError."""
    if Path(name).is_dir():
        return Path(name)
    if not _HUB_NAME.fullmatch(name):
        raise ModelError(f"the folder '{name}' does not exist")
    from huggingface_hub import snapshot_download

    try:
        folder = snapshot_download(
            name, revision=revision, allow_patterns=patterns, ignore_patterns=_OTHER_FORMATS
        )
    except Exception as error:  # The HTTP and Xet clients' errors have no other common base.
        state = "it is not in the cache"
        raise ModelError(_explain(error, name, revision or "main", state)) from error
    return Path(folder)


def _download(name: str, revision: str, refusal: Refusal | None) -> Path:
    from huggingface_hub import hf_hub_download, model_info

    info = model_info(name, revision=revision, timeout=_LISTING_TIMEOUT_SECONDS)
    if not info.sha or not re.fullmatch("[0-9a-f]{40}", info.sha) or not info.siblings:
        raise ModelError(f"the Hub did not list the files of {name}")
    listing = {sibling.rfilename for sibling in info.siblings}
    weights = {file for file in listing if is_weights(file)}
    if not weights:
        raise ModelError(
            f"{name} has neither safetensors weights nor pytorch_model.bin; load it with its own "
            "library, write it to a folder with save_pretrained and give that as --model"
        )
    snapshot = Snapshot(name, info.sha)
    fetched = []

    def fetch(file: str) -> Path | None:
        if file not in listing:
            snapshot.record_absence(file)
            return None
        is_first_weights = file in weights and not any(
            (snapshot.folder / w).exists() for w in weights
        )
        if refusal and is_first_weights and (reason := refusal(snapshot.folder)):
            raise ModelError(reason)  # Before gigabytes are downloaded.
        fetched.append(file)
        return Path(hf_hub_download(name, file, revision=info.sha, cache_dir=cache_root()))

    fetch_needed_files(fetch)
    if not fetched:
        raise ModelError(f"{name} has no config.json, so it is not a transformers model")
    # Asking for a cached file by branch or tag makes the library record which commit that is. This
    # comes last, so that an interrupted download leaves the earlier commit in use.
    with suppress(OSError):  # The cache may be read-only.
        hf_hub_download(name, fetched[0], revision=revision, cache_dir=cache_root())
    return snapshot.folder


def _explain(error: Exception, name: str, revision: str, cache_state: str) -> str:
    # huggingface_hub.errors lacks most of these in 0.23.
    errors = importlib.import_module("huggingface_hub.utils")

    match error:
        case errors.GatedRepoError():
            return (
                f"{name} is gated: accept its terms at https://huggingface.co/{name}, "
                "then run `hf auth login` or set HF_TOKEN"
            )
        case errors.RepositoryNotFoundError() | errors.HFValidationError():
            owner = f"most names begin with an owner, as in sentence-transformers/{name}; "
            return (
                f"{name} is neither a folder nor a model on the Hugging Face Hub; "
                f"{'' if '/' in name else owner}"
                "for a private model, run `hf auth login` or set HF_TOKEN"
            )
        case errors.RevisionNotFoundError():
            return f"{name} has no revision {revision} on the Hugging Face Hub"
        case errors.OfflineModeIsEnabled():
            cause = "HF_HUB_OFFLINE is set"
        case errors.HfHubHTTPError():
            cause = f"HTTP status {error.response.status_code}"
        case _:
            cause = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
    return f"{name} is not a folder, the download from the Hub failed ({cause}), and {cache_state}"
