"""--engine torch for a transformers model that takes images. The engine prepares them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import transformers

from stoker._external.adapter import Inputs
from stoker._external.loaded import ImageConfig, Loaded
from stoker._external.pretrained import load_module, load_sentence_module
from stoker._external.torch_adapter import TorchAdapter
from stoker._native import SentenceModules
from stoker.errors import ModelError, UsageError
from stoker.model_files import read_json

# Their pooler is a layer that classifiers do not train or save.
_USES_CLASS_TOKEN = {"vit", "deit"}


class _ImageClassifier(TorchAdapter):
    def _forward(self, module: Any, inputs: Inputs, device: Any) -> Any:
        return module(**self._moved(inputs.values, device)).logits.float()


class _ImageEmbedder(TorchAdapter):
    def _forward(self, module: Any, inputs: Inputs, device: Any) -> Any:
        output = module(**self._moved(inputs.values, device))
        pooled = output.get("pooler_output")
        return (output.last_hidden_state[:, 0] if pooled is None else pooled.flatten(1)).float()


class _VisionTower(TorchAdapter):
    def _forward(self, module: Any, inputs: Inputs, device: Any) -> Any:
        output = module.get_image_features(**self._moved(inputs.values, device))
        return getattr(output, "pooler_output", output).float()


class _SentenceModules(TorchAdapter):
    def _forward(self, module: Any, inputs: Inputs, device: Any) -> Any:
        features = self._moved(inputs.values, device) | {"modality": "image"}
        return module(features)["sentence_embedding"][:, : module.truncate_dim].float()


def takes_images(folder: Path) -> bool:
    """A model with a tower for text as well is taken for one of text."""
    config = read_json(folder / "config.json")
    if "ForImageClassification" in str(config.get("architectures")):
        return True
    has_text = "text_config" in config or any(folder.glob("tokenizer*.json"))
    return any(folder.glob("*processor_config.json")) and not has_text


def load_image_model(
    folder: Path, devices: list[str], values: Mapping[str, Any], options: Mapping[str, Any]
) -> Loaded:
    saved = SentenceModules(folder)
    encoder = saved.encoder_folder
    trusted = options["trust_remote_code"]
    config = transformers.AutoConfig.from_pretrained(encoder, trust_remote_code=trusted)
    model_class = (config.architectures or ["the model"])[0]
    has_head = "ForImageClassification" in model_class
    task = values.get("task", "auto")
    if task == "auto":
        if ("For" in model_class and not has_head) or model_class.endswith("WithProjection"):
            raise ModelError(
                f"{model_class} fits no task, of embed and classify; --task embed would run it "
                "without its head"
            )
        task = "classify" if has_head else "embed"

    kind: type[TorchAdapter]
    if task == "classify":
        if not has_head:
            raise ModelError(f"{model_class} has no head for --task classify")
        module = load_module(transformers.AutoModelForImageClassification, encoder, options)
        kind = _ImageClassifier
    elif task != "embed":
        raise UsageError(f"--task {task} is for text, but {model_class} takes images")
    elif saved.are_listed:
        saved.check_embedder("max_length" in values)
        module, kind = load_sentence_module(folder, options), _SentenceModules
        if "image" not in getattr(module[0], "modality_config", {}):
            raise UsageError(f"--image-processor is for images, which {folder} does not take")
    else:
        if config.model_type in _USES_CLASS_TOKEN:
            options = {**options, "add_pooling_layer": False}
        module = load_module(transformers.AutoModel, folder, options)
        kind = _VisionTower if hasattr(module, "get_text_features") else _ImageEmbedder
        if kind is _ImageEmbedder and module.main_input_name != "pixel_values":
            raise ModelError(f"{model_class} does not take images alone")
    adapter = kind([module] * len(devices), devices, values)
    loaded = Loaded(adapter, devices, folder=folder, images=ImageConfig(encoder, task))
    if kind is _SentenceModules:
        loaded.changed_rules = ["an image is embedded by the modules that modules.json lists"]
    return loaded
