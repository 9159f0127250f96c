"""--engine torch for a transformers or sentence-transformers model that takes text."""

import inspect
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
import safetensors
import torch
import transformers

from stoker._external.adapter import Inputs
from stoker._external.loaded import Loaded, TextConfig
from stoker._external.pretrained import encoder_of, load_module, load_sentence_module
from stoker._external.torch_adapter import TorchAdapter
from stoker._external.transformers_tokenizer import (
    NO_LIMIT,
    PROBE,
    ChatTokenizer,
    TransformersTokenizer,
    check_files,
    unpadded_ids,
)
from stoker._native import SentenceModules
from stoker.errors import ModelError, UsageError
from stoker.model_files import read_json

Features = dict[str, Any]

# A head that only served pre-training is of no use to a job.
_BASE_MODEL_SUFFIXES = ("Model", "ForMaskedLM", "ForPreTraining")
_HEAD = re.compile(r"(classifier|score|qa_outputs)\.")
_PADDING_TOLERANCE = 1e-3


class _Collator:
    """Adds to the engine's ids and mask whatever else the model's own tokenizer would give it."""

    def __init__(self, tokenizer: Any, encoder: Any, width: int | None = None) -> None:
        """Every text is padded to `width` tokens, if the model was trained so."""
        self.width = width
        self._tokenizer = tokenizer
        single = tokenizer("a")
        types = single.get("token_type_ids", [])
        self._types = {t: kind for t, kind in zip(single["input_ids"], types, strict=False) if kind}
        # A model with a table of types takes their absence for zeros.
        self.adds_types = (
            len(types) > 0
            and "token_type_ids" in inspect.signature(encoder.forward).parameters
            and (any(types) or not hasattr(encoder.config, "type_vocab_size"))
        )

    def collate(self, features: Features) -> Features:
        ids, mask = features["input_ids"], features["attention_mask"]
        if self.width:
            rows = [row[is_token].tolist() for row, is_token in zip(ids, mask.bool(), strict=True)]
            padded = self._tokenizer.pad(
                {"input_ids": rows}, "max_length", self.width, return_tensors="pt"
            )
            features = {name: values.to(ids.device) for name, values in padded.items()}
        if self.adds_types and "token_type_ids" not in features:
            types = features["token_type_ids"] = torch.zeros_like(features["input_ids"])
            for token, kind in self._types.items():
                types[features["input_ids"] == token] = kind
        return features


def _logits(module: Any, features: Features) -> Any:
    return module(**features).logits


def _embeddings(module: Any, features: Features) -> Any:
    return module(features)["sentence_embedding"][:, : module.truncate_dim]


class _TextAdapter(TorchAdapter):
    compute: Callable[[Any, Features], Any]
    collator: _Collator
    max_dense_tokens: int

    def _forward(self, module: Any, inputs: Inputs, device: Any) -> Any:
        if inputs.values["attention_mask"].sum(axis=1).max() > (limit := self.max_dense_tokens):
            raise ModelError(
                f"a text of over {limit} tokens needs block_sparse attention, which transformers "
                f"turns off after a shorter one; give --max-length {limit}, or set attention_type "
                "to original_full in config.json"
            )
        features = self.collator.collate(self._moved(inputs.values, device))
        if inputs.unpooled_tokens:
            features["prompt_length"] = inputs.unpooled_tokens
        results = self.compute(module, features).float()
        if results.ndim == 2:
            return results
        logits, mask = results.cpu().numpy(), inputs.values["attention_mask"].astype(bool)
        offsets = pa.array([0, *mask.sum(axis=1).cumsum() * logits.shape[2]], pa.int32())
        return pa.ListArray.from_arrays(offsets, logits[mask].ravel())


def load_text_model(
    folder: Path, devices: list[str], values: Mapping[str, Any], options: Mapping[str, Any]
) -> Loaded:
    task = values.get("task", "auto")
    _refuse_language_model(folder, task, values)
    task = _choose_task(folder) if task == "auto" else task
    rules: list[str] = []
    if task == "embed":
        SentenceModules(folder).check_embedder("max_length" in values)
        module = load_sentence_module(folder, options)
        encoder, compute = encoder_of(module), _embeddings
        text, collator = _embedder_config(module, folder, rules)
    else:
        unit = "Token" if task == "ner" else "Sequence"
        model_class = getattr(transformers, f"AutoModelFor{unit}Classification")
        module = encoder = load_module(model_class, folder, options)
        compute = _logits
        text, collator = _classifier_config(module, folder, task, options)
    tokenizer = text.tokenizer
    assert isinstance(tokenizer, TransformersTokenizer)
    tokenizer.refuses_images = hasattr(encoder.config, "vision_config")
    if values.get("max_length", 0) > (limit := collator.width or _max_positions(encoder)):
        raise UsageError(f"--max-length must be at most {limit} for this model")

    # A decoder finds its last token by the padding's id.
    is_unbatched = task != "embed" and getattr(encoder.config, "pad_token_id", None) is None
    if not is_unbatched and _depends_on_padding(
        lambda f: compute(module, collator.collate(f)), tokenizer
    ):
        is_unbatched = True
        rules.append("a model that does not mask its padding is given one row at a time")
    if collator.adds_types:
        rules.append("a single text has the token types that its tokenizer gives it")
    adapter = _TextAdapter([module] * len(devices), devices, values)
    adapter.compute, adapter.collator = compute, collator
    adapter.max_dense_tokens = _max_dense_tokens(encoder.config)
    adapter.most_rows = 1 if is_unbatched else None
    return Loaded(adapter, devices, text=text, folder=folder, changed_rules=rules)


def _refuse_language_model(folder: Path, task: str, values: Mapping[str, Any]) -> None:
    if task == "auto" and ("labels" in values or "pair_column" in values):
        if SentenceModules(folder).are_listed:
            return
    elif task not in ("zero-shot", "rerank"):
        return
    model_class = (read_json(folder / "config.json").get("architectures") or [""])[0]
    if model_class.endswith("ForCausalLM"):
        raise ModelError(
            f"{model_class} is a language model, which only stoker's own engine labels or reranks "
            "with; leave out --engine torch"
        )


def _choose_task(folder: Path) -> str:
    saved = SentenceModules(folder)
    if saved.are_listed and not saved.is_cross_encoder:
        return "embed"
    config = read_json(folder / "config.json")
    if not config.get("architectures"):
        _refuse_unstated_head(folder)
    model_class = (config.get("architectures") or ["Model"])[0]
    if model_class.endswith("ForTokenClassification"):
        return "ner"
    if model_class.endswith("ForSequenceClassification"):
        return "classify"
    is_base_model = model_class.endswith(_BASE_MODEL_SUFFIXES) and "Head" not in model_class
    if is_base_model and (
        model_class.endswith("EncoderModel") or not config.get("is_encoder_decoder")
    ):
        return "embed"
    raise ModelError(
        f"{model_class} fits no task, of embed, classify, zero-shot, rerank and ner; --task embed "
        "would run it without its head"
    )


def _refuse_unstated_head(folder: Path) -> None:
    for file in folder.glob("*.safetensors"):
        with safetensors.safe_open(file, "pt") as weights:
            if head := next(filter(_HEAD.match, weights.keys()), None):
                raise ModelError(
                    f"{folder}/config.json has no architectures, but the model has the head "
                    f"{head}; give --task"
                )


def _classifier_config(
    module: Any, folder: Path, task: str, options: Mapping[str, Any]
) -> tuple[TextConfig, _Collator]:
    trusted = options["trust_remote_code"]
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=trusted)
    check_files(tokenizer, folder)
    if task == "ner" and not tokenizer.is_fast:
        raise ModelError(f"{type(tokenizer).__name__} gives no offsets, which --task ner needs")
    limit = min(tokenizer.model_max_length, _max_positions(module))
    if (saved := SentenceModules(folder)).is_cross_encoder:
        limit = saved.max_length or saved.max_seq_length or limit
        if saved.lowercases and tokenizer(PROBE) != tokenizer(PROBE.lower()):
            raise ModelError(f"{folder} sets do_lower_case, which its tokenizer does not apply")
    wrapped = TransformersTokenizer(tokenizer, limit)
    wrapped.padding_id = getattr(module.config, "pad_token_id", None) or wrapped.padding_id
    return TextConfig(wrapped, "ner" if task == "ner" else "classify"), _Collator(tokenizer, module)


def _embedder_config(module: Any, folder: Path, rules: list[str]) -> tuple[TextConfig, _Collator]:
    encoder, tokenizer = encoder_of(module), getattr(module, "tokenizer", None)
    tokenizer = getattr(tokenizer, "tokenizer", tokenizer)  # A processor has it within.
    if encoder is None or not isinstance(tokenizer, transformers.PreTrainedTokenizerBase):
        raise ModelError(f"{folder} has no transformers model with tokenizer files")
    saved = SentenceModules(folder)
    check_files(tokenizer, saved.encoder_folder, saved.lowercases)

    if hasattr(encoder.config, "text_config"):  # The library overlooks the tower's own limit.
        module.max_seq_length = min(module.max_seq_length or NO_LIMIT, _max_positions(encoder))
    limit = saved.max_length or module.max_seq_length or NO_LIMIT
    # SigLIP pools its last position, which is padding in all but the longest texts.
    is_siglip = "siglip" in encoder.config.get_text_config().model_type
    width = limit if saved.pads_to_max_length else None
    width = _max_positions(encoder) if is_siglip else width
    if width:
        rules.append("texts are padded to the length that the model was trained with")

    is_chat = "message" in getattr(module[0], "modality_config", {})
    wrapped = ChatTokenizer(module, limit) if is_chat else TransformersTokenizer(tokenizer, limit)
    prompts = {name: prompt or "" for name, prompt in module.prompts.items()}
    if is_chat:
        rules.append("a text is embedded within the model's chat template")
    if (is_chat and any(prompts.values())) or not (is_siglip or _tokenizes_alike(wrapped, module)):
        raise ModelError(
            f"{folder} prepares its texts in a way that stoker lacks, by its processing_kwargs or "
            "by a prompt in a chat template; run its encode with stoker.wrap"
        )
    config = TextConfig(
        wrapped,
        "embed",
        prompts,
        prompts.get(module.default_prompt_name, ""),
        all(getattr(step, "include_prompt", True) for step in module),
        type(module[-1]).__name__ == "Normalize",
        takes_prompt=not is_chat,
    )
    return config, _Collator(tokenizer, encoder, width)


def _max_positions(encoder: Any) -> int:
    positions = getattr(encoder.config.get_text_config(), "max_position_embeddings", None) or 0
    return positions if positions > 0 else NO_LIMIT


def _max_dense_tokens(config: Any) -> int:
    """Up to this length, BigBird attends to every token."""
    if getattr(config, "attention_type", None) != "block_sparse":
        return NO_LIMIT
    return int((5 + 2 * config.num_random_blocks) * config.block_size)


def _tokenizes_alike(tokenizer: TransformersTokenizer, module: Any) -> bool:
    """Whether the library would give its model the same ids, for a text that is truncated too."""
    prepare = getattr(module, "preprocess", None) or module.tokenize
    limit = tokenizer.max_tokens or NO_LIMIT
    texts = [PROBE, " ".join(map(str, range(min(tokenizer.max_tokens, 1024) + 1)))]
    return all(unpadded_ids(prepare([text])) == tokenizer.encode(text, limit)[0] for text in texts)


def _depends_on_padding(
    compute: Callable[[Features], Any], tokenizer: TransformersTokenizer
) -> bool:
    """Whether a text's result depends on the length of its batch, as with FNet or ConvBERT."""
    limit = tokenizer.max_tokens or NO_LIMIT
    ids = tokenizer.encode(PROBE, max(limit - 4, tokenizer.leading + tokenizer.trailing + 1))[0]

    def result(padding: int) -> Any:
        padded = torch.tensor([ids + [tokenizer.padding_id] * padding])
        mask = torch.tensor([[1] * len(ids) + [0] * padding])
        with torch.inference_mode():
            values = compute({"input_ids": padded, "attention_mask": mask})[0]
        return values if values.ndim == 1 else values[: len(ids)]

    alone = result(0)
    change = result(min(4, limit - len(ids))) - alone
    return bool(change.abs().max() > _PADDING_TOLERANCE * max(alone.abs().max(), 1))
