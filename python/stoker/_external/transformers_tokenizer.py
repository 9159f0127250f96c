"""A transformers tokenizer, as the engine calls it."""

import os
import re
import threading
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

import tokenizers

from stoker.errors import ModelError, UsageError
from stoker.model_files import read_json

NO_LIMIT = 1 << 20  # transformers saves "no limit" as 1e30.
PROBE = "Hello World, the Café is open."

_GENERIC_TOKENIZER_FILES = ("tokenizer.json", "tokenizer.model", "tekken.json", "tiktoken.model")
_IMAGE_NAME = re.compile(r"\.(jpe?g|png|webp|gif|bmp|tiff?|avif|heic)(\?\S*)?$", re.IGNORECASE)


class TransformersTokenizer:
    """What PythonTokenizer in python/bindings/function.cpp reads. `max_tokens` is 0 if none."""

    refuses_images = False
    """For a model that has a vision tower too, whose user may mean a path as its image."""

    def __init__(self, tokenizer: Any, max_tokens: int) -> None:
        self._tokenizer = tokenizer
        self._lock = threading.Lock()  # Truncation is a setting of the tokenizer, not of a call.
        self.size = len(tokenizer)
        self.padding_id = tokenizer.pad_token_id or 0
        self.max_tokens = max_tokens if max_tokens < NO_LIMIT else 0
        added = tokenizer("a", return_special_tokens_mask=True)["special_tokens_mask"]
        self.leading = [*added, 0].index(0)
        self.trailing = sum(added) - self.leading
        self.truncates_left = tokenizer.truncation_side == "left"
        self.pair_layout = _pair_layout(tokenizer, len(added) - sum(added))

    def encode(self, text: str, max_tokens: int) -> tuple[list[int], bool]:
        """The ids, and whether the text was truncated."""
        if self.refuses_images and _names_an_image(text):
            raise UsageError(
                f"the text {text[:200]!r} names an image, and this model takes both; to embed the "
                "images, give --image-processor with the same value as --model"
            )
        with self._lock:
            ids = self._ids(text, max_tokens + 1)
            return (ids, False) if len(ids) <= max_tokens else (self._ids(text, max_tokens), True)

    def spans(self, text: str, max_tokens: int) -> list[tuple[int, int, bool]]:
        """A TextSpan for each id. Words begin by the rules in src/stoker/text/tokenizer.cpp."""
        tokenizer = self._tokenizer
        with self._lock:
            found = tokenizer(text, truncation=True, max_length=max_tokens).encodings[0]
            has_prefix = getattr(tokenizer.backend_tokenizer.model, "continuing_subword_prefix", "")
            spans = []
            for token, (start, end) in zip(found.ids, found.offsets, strict=True):
                if has_prefix:
                    continues = len(tokenizer.convert_ids_to_tokens(token)) != end - start
                else:
                    continues = start > 0 and " " not in text[start - 1 : start + 1]
                spans.append((start, end, continues and token != tokenizer.unk_token_id))
        return spans

    def _ids(self, text: str, max_tokens: int) -> list[int]:
        encoded = self._tokenizer(text, truncation=True, max_length=max_tokens, verbose=False)
        return list(encoded["input_ids"])


class ChatTokenizer(TransformersTokenizer):
    """For a SentenceTransformer that puts each text into its tokenizer's chat template."""

    def __init__(self, module: Any, max_tokens: int) -> None:
        super().__init__(module.tokenizer, max_tokens)
        self._module = module
        one, other = self._ids("a", NO_LIMIT), self._ids("b", NO_LIMIT)
        are_same = [token == second for token, second in zip(one, other, strict=False)]
        self.leading = [*are_same, False].index(False)
        self.trailing = [*are_same[self.leading :][::-1], False].index(False)

    def _ids(self, text: str, max_tokens: int) -> list[int]:
        limit = {"text": {"max_length": max_tokens}}
        return unpadded_ids(self._module.preprocess([text], processing_kwargs=limit))


def unpadded_ids(features: Mapping[str, Any]) -> list[int]:
    """Of a batch of one text."""
    ids, mask = features["input_ids"], features.get("attention_mask")
    return list((ids[0] if mask is None else ids[mask.bool()]).tolist())


def check_files(tokenizer: Any, folder: Path, do_lower_case: bool = False) -> None:
    """transformers makes up whatever a tokenizer's files leave out, the vocabulary included."""
    names = tokenizer.vocab_files_names
    needed = [names[key] for key in ("vocab_file", "merges_file") if key in names]
    missing = [name for name in needed or names.values() if not (folder / name).exists()]
    if missing and not any((folder / name).exists() for name in _GENERIC_TOKENIZER_FILES):
        raise ModelError(
            f"{folder} has no tokenizer files, such as tokenizer.json or {missing[0]}; save the "
            "model's tokenizer there with save_pretrained"
        )
    stated = read_json(folder / "tokenizer_config.json")
    if do_lower_case or not tokenizer.is_fast:
        return

    def tokens(text: str) -> list[int]:
        return list(tokenizer(text, add_special_tokens=False)["input_ids"])

    if (folder / "tokenizer.json").exists():
        saved = tokenizers.Tokenizer.from_file(os.fspath(folder / "tokenizer.json"))
        saved.no_padding()
        if _contradicts(tokens, lambda t: saved.encode(t, add_special_tokens=False).ids, stated):
            raise ModelError(
                f"the defaults of {type(tokenizer).__name__} contradict {folder}/tokenizer.json; "
                "state tokenizer_class, do_lower_case, strip_accents and add_prefix_space in "
                "tokenizer_config.json"
            )
    elif "do_lower_case" not in stated and tokens(PROBE) == tokens(PROBE.lower()):
        words = tokenizer.get_vocab().keys() - tokenizer.get_added_vocab().keys()
        if capitalized := min(filter(re.compile("[A-Z][a-z]*").fullmatch, words), default=None):
            raise ModelError(
                f"{type(tokenizer).__name__} would lower the case, but the vocabulary in {folder} "
                f"has {capitalized!r}; state do_lower_case in tokenizer_config.json"
            )


def _contradicts(
    loaded: Callable[[str], list[int]], saved: Callable[[str], list[int]], stated: Collection[str]
) -> bool:
    """Whether the two differ in a way that none of the `stated` keys accounts for."""

    def only_one_equates(text: str, other: str) -> bool:
        return (loaded(text) == loaded(other)) != (saved(text) == saved(other))

    plain = "hello world"
    if only_one_equates(plain.title(), plain):  # Accents follow the case, unless they are stated.
        return "do_lower_case" not in stated
    if only_one_equates("café", "cafe"):
        return not any(key in stated for key in ("strip_accents", "keep_accents"))
    if any(key in stated for key in ("add_prefix_space", "legacy")):
        return False
    probe = plain if "do_lower_case" in stated else PROBE
    return loaded(probe) != saved(probe)


def _names_an_image(text: str) -> bool:
    """A sentence that only ends in such a name is a text."""
    text = text.strip()
    is_file = os.path.isfile(text)  # noqa: PTH113 (Path raises for a name that is too long)
    if _IMAGE_NAME.search(text):
        return is_file or " " not in text or "/" in text.split()[0]
    return is_file and "/" in text


def _pair_layout(tokenizer: Any, tokens_of_a: int) -> list[tuple[int, int, int]]:
    """The kind, id and type of each PairPart, as in src/stoker/text/tokenizer.h."""
    pair = tokenizer("a", "a", return_special_tokens_mask=True)
    ids = pair["input_ids"]
    types = pair.get("token_type_ids", [0] * len(ids))
    layout, seen = [], 0
    for token, kind, is_added in zip(ids, types, pair["special_tokens_mask"], strict=True):
        if is_added:
            layout.append((2, token, kind))
        elif seen in (0, tokens_of_a):
            layout.append((min(seen, 1), 0, kind))
        seen += not is_added
    return layout if seen > tokens_of_a > 0 else []
