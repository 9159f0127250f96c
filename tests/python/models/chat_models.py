"""Tiny language models with chat templates in the published styles, and transformers' scores."""

import functools
import json

import numpy as np
import torch
import transformers
from random_models import make_tokenizer, save_model

CHATML = """\
{% for message in messages %}
  {% if loop.first and message.role != 'system' %}
<|im_start|>system
You help.<|im_end|>
  {% endif %}
<|im_start|>{{ message.role }}
{% generation %}{{ message.content }}{% endgeneration %}<|im_end|>
{% endfor %}
{% if add_generation_prompt %}
<|im_start|>assistant
{% endif %}
"""
LLAMA3 = """\
{{- bos_token + '<|head|>system<|/head|>\\n\\n' + {'mood': 'é<'} | tojson + '<|eot|>' }}
{%- for message in messages %}
  {%- if tools is not none %}{% break %}{% endif %}
  {{- '<|head|>' + message.role + '<|/head|>\\n\\n' + message.content | trim + '<|eot|>' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|head|>assistant<|/head|>\\n\\n' }}{% endif %}"""
MISTRAL = """\
{{- bos_token }}
{%- for message in messages %}
  {%- if message.role == 'user' %}{{ '[INST] ' + message.content + '[/INST]' }}
  {%- else %}{{ ' ' + message.content + eos_token }}{% endif %}
{%- endfor %}"""
GEMMA = """\
{{- bos_token }}
{%- for message in messages %}
  {%- if message.role == 'system' %}{{ raise_exception('no system role') }}{% endif %}
  {{- '<turn>' + message.role + '\\n' + message.content.strip() + '</turn>\\n' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<turn>model\\n' }}{% endif %}"""
QWEN3 = """\
{%- set seen = namespace(turns=0) %}
{%- for message in messages if message.role in ['system', 'user', 'assistant'] %}
  {%- set seen.turns = seen.turns + 1 %}
  {{- '<|im_start|>' + message.role + '\\n' + message.content + '<|im_end|>\\n' }}
  {%- if message.tool_calls %}<tool_call>{% endif %}
{%- endfor %}
{%- if add_generation_prompt %}
  {{- '<|im_start|>assistant\\n' }}
  {%- if enable_thinking is false %}{{ '<think>\\n\\n</think>\\n\\n' }}{% endif %}
{%- endif %}"""
PAIRS = """\
{%- macro of(role) %}
  {%- set contents = messages | selectattr('role', 'eq', role) | map(attribute='content') %}
  {{- contents | first | default('Fit?') }}
{%- endmacro -%}
<|im_start|>user
{{ of('system') }}
Q: {{ of('query') | trim }}
D: {{ of('document') }}<|im_end|>
{% if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""

TEMPLATES = {
    "llama": LLAMA3,
    "mistral": MISTRAL,
    "qwen2": CHATML,
    "qwen3": QWEN3,
    "gemma3_text": GEMMA,
}
SPECIAL = ["<|im_start|>", "<|im_end|>", "<|head|>", "<|/head|>", "<|eot|>", "<turn>", "</turn>"]
SPECIAL += ["[INST]", "[/INST]"]
ADDED = ["<think>", "</think>", "<tool_call>", "<b>"]
LIMIT = 400


def save_chat_model(folder, architecture, **settings):
    size = len(make_tokenizer(architecture)) + 20
    sizes = {"vocab_size": size, "max_position_embeddings": LIMIT}
    save_model(folder, architecture, "AutoModelForCausalLM", **sizes, **settings)
    saved = json.loads((folder / "tokenizer.json").read_text())
    vocabulary = saved["model"]["vocab"]
    for word in ["yes", "no"]:
        vocabulary.setdefault(word, len(vocabulary))
    (folder / "tokenizer.json").write_text(json.dumps(saved))
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, model_max_length=LIMIT)
    tokenizer.add_tokens(SPECIAL, special_tokens=True)
    blanks = ["\n", "\n\n"] if architecture == "gemma3_text" else []
    tokenizer.add_tokens([transformers.AddedToken(t, normalized=False) for t in ADDED + blanks])
    tokenizer.chat_template = TEMPLATES[architecture]
    tokenizer.save_pretrained(folder)
    return folder


class Reference:
    def __init__(self, folder):
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        self.model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)

    def prompt(self, message, **options):
        chat = [{"role": "user", "content": message}]
        options |= {"add_generation_prompt": True, "enable_thinking": False}
        return self.tokenizer.apply_chat_template(chat, **options)["input_ids"]

    def ids(self, text):
        return self.tokenizer.encode(text, add_special_tokens=False)

    @torch.inference_mode()
    def score(self, prompt, answer):
        """The log-probability of the ids `answer` after the ids `prompt`."""
        logits = self.model(torch.tensor([prompt + answer]), logits_to_keep=len(answer) + 1).logits
        return logits[0, :-1].double().log_softmax(-1)[range(len(answer)), answer].sum().item()

    def answers(self, message, labels, **options):
        score = functools.partial(self.score, self.prompt(message, **options))
        return np.array([score(self.ids(label)) for label in labels])

    def yes_against_no(self, message):
        yes, no = self.answers(message, ["yes", "no"])
        return yes - no
