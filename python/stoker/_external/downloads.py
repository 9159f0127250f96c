"""Files from the Hub for models that a framework reads, and for tokenizers alone."""

from pathlib import Path

from stoker.hub import folder_with

_TOKENIZER_FILES = ["*token*.json", "*config.json", "vocab.*", "merges.txt"]
_MODEL_FILES = ["*.json", "*.txt", "*.model", "*.tiktoken", "*.jinja", "*.py", "*.safetensors"]
_MODEL_FILES += ["model_head.pkl"]  # A SetFit model is refused for it; it is never opened.


def tokenizer_folder(name: str) -> Path:
    return folder_with(name, None, _TOKENIZER_FILES)


def image_processor_folder(name: str) -> Path:
    return folder_with(name, None, ["*config.json"])


def model_folder(name: str, revision: str | None) -> Path:
    folder = folder_with(name, revision, _MODEL_FILES)
    if not any(folder.glob("*.safetensors")):
        folder_with(name, revision, ["*pytorch_model*.bin"])
    return folder
