"""The reference's answers, and how close stoker must come to them."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from sentence_transformers import SentenceTransformer
from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer

import stoker

FP32_BOUND = 1e-4
COSINE_BOUND = 0.999
LABEL_BOUND = 0.995

SAMPLE = Path(__file__).resolve().parents[3] / "examples" / "posts.jsonl"
POSTS = [json.loads(line)["text"] for line in SAMPLE.read_bytes().splitlines()]
POSTS = [post for post in POSTS if post is not None]

# Past every model's limit, and never the same for long, so that where it is cut matters.
LONG_TEXT = " ".join(POSTS[:50])

AWKWARD_TEXTS = [
    "",
    "   ",
    "\u200b",
    "a",
    "  spaces before, and after\t\n",
    "<pad>",
    "a <pad> in the middle <pad><pad> shifts the positions after it",
    "[PAD] [CLS] </s> tea  <mask> time [MASK]",
    "Škoda Łódź crème, and decomposed: S\u030ckoda cre\u0300me",
    "Order 東京-42 (ref_7) 𠮷 ひらがな 한글",
    "Поезд опять опоздал. القطار متأخر ट्रेन देर से है รถไฟมาช้า",
    "ＦＵＬＬ width ﬁ ½ 👩\u200d🔧🇳🇴 nul\x00byte",
    "x" * 120,
    LONG_TEXT,
]


def _instruction_sets():
    flags = set(Path("/proc/cpuinfo").read_text().split())
    needs = {
        "portable": set(),
        "avx2": {"avx2", "fma"},
        "avx512": {"avx512f", "avx512bw", "avx512dq", "avx512vl"},
        "avx512-vnni": {"avx512f", "avx512_vnni"},
    }
    return [name for name, needed in needs.items() if needed <= flags]


INSTRUCTION_SETS = _instruction_sets()

needs_avx512 = pytest.mark.skipif("avx512" not in INSTRUCTION_SETS, reason="bf16 needs AVX-512")
PRECISIONS = ["fp32", "int16", pytest.param("bf16", marks=needs_avx512)]
HOST_PRECISIONS = ["fp32", "int16", *(["bf16"] if "avx512" in INSTRUCTION_SETS else [])]


def load(folder, **options):
    """stoker's model, on one core in fp32 unless `options` say otherwise."""
    return stoker.load(folder, **{"device": "cpu", "precision": "fp32", "threads": 1} | options)


def sentence_model(folder):
    return SentenceTransformer(
        str(folder), device="cpu", local_files_only=True, model_kwargs={"dtype": torch.float32}
    )


def reference_embeddings(folder, texts, batch_size=32, **options):
    return sentence_model(folder).encode(texts, batch_size=batch_size, **options)


@torch.inference_mode()
def reference_logits(folder, texts, batch_size=32):
    tokenizer = AutoTokenizer.from_pretrained(folder)
    model = AutoModelForSequenceClassification.from_pretrained(folder, dtype=torch.float32)
    logits = np.full((len(texts), model.config.num_labels), np.nan, np.float32)
    order = sorted(range(len(texts)), key=lambda row: -len(texts[row]))
    # The longest text goes alone, so that no other is padded to its length.
    for rows in np.split(order, range(1, len(order), batch_size)):
        batch = [texts[row] for row in rows]
        inputs = tokenizer(batch, padding=True, truncation=True, return_tensors="pt")
        logits[rows] = model(**inputs).logits.numpy()
    return logits


@torch.inference_mode()
def reference_last_states(folder, texts):
    tokenizer = AutoTokenizer.from_pretrained(folder)
    model = AutoModel.from_pretrained(folder, dtype=torch.float32)
    rows = [tokenizer(text, truncation=True, return_tensors="pt") for text in texts]
    return np.stack([model(**row).last_hidden_state[0, -1].numpy() for row in rows])


def matrix(column):
    """A list column without nulls, as [rows, width]."""
    return np.array(column.to_pylist(), dtype=np.float64)


def assert_vectors_match(actual, expected, precision="fp32", fp32_bound=FP32_BOUND):
    """Both are scaled as makes `expected` a unit vector, so a wrong length shows too."""
    assert actual.shape == expected.shape
    scale = np.linalg.norm(expected, axis=1, keepdims=True)
    actual, expected = actual / scale, expected / scale
    if precision == "fp32":
        assert np.abs(actual - expected).max() <= fp32_bound
    else:
        lengths = np.linalg.norm(actual, axis=1)
        assert ((actual * expected).sum(axis=1) / lengths).min() >= COSINE_BOUND
        assert np.abs(lengths - 1).max() <= 0.05
