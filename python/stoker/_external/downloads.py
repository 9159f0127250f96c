"""Files from the Hub for models that a framework reads, and for tokenizers alone."""

from pathlib import Path

from stoker import hub

_TOKENIZER_FILES = ["*token*.json", "*config.json", "vocab.*", "merges.txt"]
_MODEL_FILES = ["*.json", "*.txt", "*.model", "*.tiktoken", "*.jinja", "*.py", "*.safetensors"]
_OTHER_FORMATS = ["onnx/*", "openvino/*", "coreml/*", "data_config.json"]


def tokenizer_folder(name: str) -> Path:
    return _folder(name, None, _TOKENIZER_FILES)


def image_processor_folder(name: str) -> Path:
    return _folder(name, None, ["*config.json"])


def model_folder(name: str, revision: str | None) -> Path:
    folder = _folder(name, revision, _MODEL_FILES)
    if not any(folder.glob("*.safetensors")):
        _folder(name, revision, ["*pytorch_model*.bin"])
    return folder


def _folder(name: str, revision: str | None, patterns: list[str]) -> Path:
    if Path(name).is_dir():
        return Path(name)
    return hub.download_matching(name, revision, patterns, _OTHER_FORMATS)
