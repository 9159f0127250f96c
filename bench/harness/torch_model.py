"""The reference model in fp32, loaded once, and its parts: tokenizer, encoder and head."""

import copy
import functools
from typing import Any

import torch
from sentence_transformers import SentenceTransformer
from tokenizers import Tokenizer
from transformers import AutoModelForSequenceClassification, AutoTokenizer
from transformers.modeling_outputs import BaseModelOutputWithPooling

from bench.harness.workload import Results, Task


class TorchModel:
    def __init__(self, name: str, task: Task) -> None:
        self.task = task
        self.prompt = ""
        if task == "embed":
            options = {"dtype": torch.float32}
            self.module = SentenceTransformer(name, device="cpu", model_kwargs=options).eval()
            self.encoder = self.module[0].auto_model
            self.tokenizer = self.module.tokenizer
            self.max_length = self.module.max_seq_length
            self.prompt = self.module.prompts.get(self.module.default_prompt_name) or ""
        else:
            classifier = AutoModelForSequenceClassification
            self.module = classifier.from_pretrained(name, dtype=torch.float32).eval()
            self.encoder = self.module.base_model
            self.tokenizer = AutoTokenizer.from_pretrained(name)
            positions = self.module.config.max_position_embeddings
            self.max_length = min(self.tokenizer.model_max_length, positions)
            self._classifier = without_encoder(self.module)
        self._bare_tokenizer = Tokenizer.from_str(self.tokenizer.backend_tokenizer.to_str())
        self._bare_tokenizer.no_padding()
        self._bare_tokenizer.enable_truncation(self.max_length)

    def token_ids(self, texts: list[str]) -> list[list[int]]:
        prompted = [self.prompt + text for text in texts]
        return [encoding.ids for encoding in self._bare_tokenizer.encode_batch_fast(prompted)]

    def head(self, hidden: Any, mask: Any) -> Any:
        """Embeddings or logits, [rows, width], of the encoder's output, [rows, length, hidden]."""
        if self.task == "classify":
            return self._classifier(inputs_embeds=hidden, attention_mask=mask).logits
        features = {"token_embeddings": hidden, "attention_mask": mask}
        for step in list(self.module)[1:]:
            features = step(features)
        return features["sentence_embedding"]

    def multiply_adds(self, lengths: list[int]) -> int | None:
        """What rows of these lengths need in the encoder's matmuls and attention, with no padding.

        Where only the first token is pooled, the last layer counts keys and values for every token
        and the rest for that token alone. None for a model whose layers are not BERT's.
        """
        config = self.encoder.config
        if config.model_type not in {"bert", "distilbert", "roberta", "xlm-roberta"}:
            return None
        width = config.hidden_size
        inner = config.hidden_dim if config.model_type == "distilbert" else config.intermediate_size

        def layer(length: int, queries: int) -> int:
            return int(2 * width * (length * width + queries * (width + inner + length)))

        first_only = self.task == "classify" or self.module[1].pooling_mode == "cls"
        return sum(
            (config.num_hidden_layers - 1) * layer(n, n) + layer(n, 1 if first_only else n)
            for n in lengths
        )

    def results(self, outputs: Any) -> Results:
        if self.task == "embed":
            return Results(outputs.numpy())
        config = self.module.config
        independent = config.problem_type == "multi_label_classification" or config.num_labels == 1
        confidence, best = (outputs.sigmoid() if independent else outputs.softmax(1)).max(1)
        return Results(confidence.numpy(), [config.id2label[index] for index in best.tolist()])


def without_encoder(classifier: Any) -> Any:
    """A view of the classifier that takes the encoder's output as its `inputs_embeds`."""
    pooler = getattr(classifier.base_model, "pooler", None)

    def hand_over(*_: Any, inputs_embeds: Any, **__: Any) -> Any:
        return BaseModelOutputWithPooling(inputs_embeds, pooler and pooler(inputs_embeds))

    view = copy.copy(classifier)
    view._modules = {**classifier._modules, classifier.base_model_prefix: hand_over}
    return view


@functools.cache
def load(name: str, task: Task) -> TorchModel:
    return TorchModel(name, task)
