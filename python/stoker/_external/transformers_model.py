"""--engine torch: a transformers or sentence-transformers model, as its own library runs it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
import transformers

from stoker._external.devices import choose_devices, load_on_device
from stoker._external.downloads import model_folder
from stoker._external.frameworks import framework_named
from stoker._external.image_model import load_image_model, takes_images
from stoker._external.loaded import Loaded
from stoker._external.pretrained import DTYPE
from stoker._external.text_model import load_text_model
from stoker._native import SentenceModules
from stoker._packages import require_version
from stoker._versions import Version
from stoker.errors import Error, ModelError
from stoker.model_files import read_json

_READ_SUFFIXES = {".json", ".txt", ".model", ".tiktoken", ".py", ".safetensors"}


def load_transformers(values: Mapping[str, Any]) -> Loaded:
    # Before 2.6, a pickled file of weights could run code in spite of weights_only.
    require_version(torch, "2.6", "--engine torch", ModelError)
    require_version(transformers, "4.50", "--engine torch", ModelError)
    folder = model_folder(values["model"], values.get("revision"))
    files = _files_read(folder)
    version = Version(files)
    if not values.get("trust_remote_code"):
        _refuse_remote_code(folder)
    transformers.logging.disable_progress_bar()
    try:
        loaded = load_on_device(values.get("device", "auto"), lambda on: _load(folder, on, values))
    except (ImportError, OSError, ValueError) as error:
        if isinstance(error, Error | ModuleNotFoundError):
            raise
        cause = " ".join(str(error).split())
        raise ModelError(f"transformers cannot load {folder}: {cause}") from error
    version.require_unchanged()
    if loaded.text and not loaded.text.takes_prompt:  # It has a chat template.
        files += folder.glob("*.jinja")
    loaded.files = files
    return loaded


def _load(folder: Path, choice: str, values: Mapping[str, Any]) -> Loaded:
    framework = framework_named("torch")
    devices = choose_devices(choice, [framework])
    if choice != "cpu":
        values = {"precision": "fp16", **values}
        if values["precision"] == "fp32":
            framework.disable_tf32()
        if fraction := values.get("gpu_memory_fraction"):
            framework.limit_memory(fraction, devices)

    # With weights_only, a pickled file can hold tensors and nothing that runs.
    trusted = values.get("trust_remote_code", False)
    options = {DTYPE: torch.float32, "weights_only": True, "trust_remote_code": trusted}
    if "image_processor" in values or takes_images(folder):
        return load_image_model(folder, devices, values, options)
    return load_text_model(folder, devices, values, options)


def _refuse_remote_code(folder: Path) -> None:
    """Ahead of the libraries, which may trust a folder or fall back to a class of their own."""
    files = [*folder.glob("*config.json"), *folder.glob("*/*config.json")]
    culprits = [file for file in files if "auto_map" in read_json(file)]
    if not SentenceModules(folder).are_standard:
        culprits.append(folder / "modules.json")
    if culprits:
        raise ModelError(
            f"{culprits[0]} names Python code of the model's own; read that code, then allow it "
            "with --trust-remote-code"
        )


def _files_read(folder: Path) -> list[Path]:
    """Those of the folder and of its modules' folders, which are numbered."""
    files = sorted([*folder.glob("*"), *folder.glob("[0-9]*_*/*")])
    suffixes = _READ_SUFFIXES | (set() if any(folder.glob("*.safetensors")) else {".bin"})
    return [file for file in files if file.suffix in suffixes and file.is_file()]
