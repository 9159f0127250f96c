"""Loads models with transformers and sentence-transformers, and refuses missing weights."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import transformers

from stoker._native import SentenceModules
from stoker._packages import is_before, require_version
from stoker.errors import ModelError
from stoker.model_files import read_json

DTYPE = "torch_dtype" if is_before(transformers, "4.56") else "dtype"
"""The keyword of `from_pretrained` for the type of the weights."""

_TRAINING_ONLY_WEIGHTS = re.compile(r"mask_token|num_batches_tracked")
_POOLER = re.compile(r"(^|\.)pooler\.")


def load_module(model_class: Any, folder: Path, options: Mapping[str, Any]) -> Any:
    module, report = model_class.from_pretrained(folder, output_loading_info=True, **options)
    _check_weights(module, report, folder, reads_pooler=True)
    return module


def load_sentence_module(folder: Path, options: Mapping[str, Any]) -> Any:
    import sentence_transformers

    require_version(sentence_transformers, "3.4", "embedding with --engine torch", ModelError)
    weight_options = dict(options)
    trusted = weight_options.pop("trust_remote_code")
    try:
        module = sentence_transformers.SentenceTransformer(
            str(folder), device="cpu", trust_remote_code=trusted, model_kwargs=weight_options
        )
    except (AttributeError, ModuleNotFoundError, TypeError) as error:
        missing = error.name if isinstance(error, ModuleNotFoundError) else None
        lacks_package = missing and not missing.startswith("sentence_transformers.")
        if lacks_package or not is_before(sentence_transformers, "6.0"):
            raise
        raise ModelError(
            f"sentence-transformers {sentence_transformers.__version__} cannot load {folder} "
            f"({error}); its modules or settings may need sentence-transformers 6 or later"
        ) from error
    if isinstance(encoder := encoder_of(module), transformers.PreTrainedModel):
        # The library keeps the report to itself. In their saved type, weights are only mapped.
        weight_options |= {"config": encoder.config, DTYPE: "auto", "output_loading_info": True}
        encoder_folder = SentenceModules(folder).encoder_folder
        _, report = type(encoder).from_pretrained(encoder_folder, **weight_options)
        reads_pooler = "pooler_output" in str(getattr(module[0], "modality_config", ""))
        _check_weights(encoder, report, encoder_folder, reads_pooler)
    return module


def encoder_of(sentence_module: Any) -> Any:
    """None if its first module is not a transformers model."""
    first = sentence_module[0]
    return getattr(first, "auto_model", None) or getattr(first, "model", None)


def _check_weights(
    module: Any, report: Mapping[str, Any], folder: Path, reads_pooler: bool
) -> None:
    for key in sorted(report["missing_keys"]):
        if not _TRAINING_ONLY_WEIGHTS.search(key) and (reads_pooler or not _POOLER.search(key)):
            raise ModelError(
                f"{folder} has no weights for {key}, which {type(module).__name__} needs and "
                "would fill at random"
            )
    depth = module.config.attribute_map.get("num_hidden_layers", "num_hidden_layers")
    if {depth, "num_hidden_layers"} & read_json(folder / "config.json").keys():
        return
    next_layer = f".{getattr(module.config, depth, None)}."
    if unread := sorted(key for key in report["unexpected_keys"] if next_layer in key):
        raise ModelError(
            f"{folder}/config.json has no {depth}, and its default leaves out {unread[0]}"
        )
