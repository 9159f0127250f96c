"""Published models against the reference, in every precision."""

import numpy as np
import pytest
import torch
from chat_models import Reference
from reference import (
    AWKWARD_TEXTS,
    FP32_BOUND,
    HOST_PRECISIONS,
    LABEL_BOUND,
    LONG_TEXT,
    POSTS,
    PRECISIONS,
    assert_vectors_match,
    load,
    matrix,
    reference_last_states,
    reference_logits,
    sentence_model,
)

# The larger the model, the fewer posts: every nth.
EMBEDDERS = {
    "sentence-transformers/all-MiniLM-L6-v2": 1,
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": 3,
    "sentence-transformers/all-mpnet-base-v2": 12,
    "FacebookAI/roberta-base": 12,
}
SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


@pytest.fixture(scope="module", params=EMBEDDERS, ids=lambda name: name.split("/")[1])
def embedder(request, hub_model):
    folder = hub_model(request.param)
    posts = POSTS[:: EMBEDDERS[request.param]]
    model = sentence_model(folder)
    # One at a time, the awkward texts are not padded to the length of the longest.
    expected = [model.encode(posts, batch_size=8), model.encode(AWKWARD_TEXTS, batch_size=1)]
    return folder, posts + AWKWARD_TEXTS, np.concatenate(expected)


@pytest.mark.parametrize("precision", PRECISIONS)
def test_embeddings(predict, embedder, precision):
    folder, texts, expected = embedder
    actual = matrix(predict(folder, texts, precision=precision)["embedding"])
    assert_vectors_match(actual, expected, precision)


def test_embeddings_in_int8(embedder):
    folder, texts, expected = embedder
    with load(folder, precision="int8", threads=2) as model:
        actual = matrix(model.predict(texts)["embedding"])
    norms = np.linalg.norm(actual, axis=1) * np.linalg.norm(expected, axis=1)
    assert ((actual * expected).sum(axis=1) / norms).mean() >= 0.998


@pytest.fixture(scope="module")
def sentiment(hub_model):
    folder, texts = hub_model(SENTIMENT), POSTS + AWKWARD_TEXTS
    logits = torch.from_numpy(reference_logits(folder, texts, batch_size=8))
    return folder, texts, logits.softmax(dim=1).numpy()


@pytest.mark.parametrize("precision", [*PRECISIONS, "int8"])
def test_sentiment(predict, sentiment, precision):
    folder, texts, probabilities = sentiment
    results = predict(folder, texts, precision=precision)
    expected = np.array(["NEGATIVE", "POSITIVE"])[probabilities.argmax(axis=1)]
    agreement = np.mean(results["prediction"].to_numpy() == expected)
    if precision == "fp32":
        assert agreement == 1
        errors = results["confidence"].to_numpy() - probabilities.max(axis=1)
        assert np.abs(errors).max() <= FP32_BOUND
    else:
        assert agreement >= (0.99 if precision == "int8" else LABEL_BOUND)


# Past ModernBERT's window, and past the distances that DeBERTa tells apart exactly.
FEW_TEXTS = [*POSTS[::40], *AWKWARD_TEXTS[:-1], LONG_TEXT[:1200]]


def test_modernbert(hub_model):
    folder = hub_model("answerdotai/ModernBERT-base")
    model = sentence_model(folder)
    expected = np.concatenate(
        [model.encode(FEW_TEXTS[:-1], batch_size=10), model.encode(FEW_TEXTS[-1:])]
    )
    for precision in HOST_PRECISIONS:
        with load(folder, precision=precision) as ours:
            assert_vectors_match(matrix(ours.predict(FEW_TEXTS)["embedding"]), expected, precision)


def test_deberta(hub_model):
    folder = hub_model("cross-encoder/nli-deberta-v3-xsmall")
    expected = torch.from_numpy(reference_logits(folder, FEW_TEXTS, batch_size=10)).softmax(dim=1)
    for precision in HOST_PRECISIONS:
        with load(folder, task="classify", precision=precision) as ours:
            logits = matrix(ours.predict(FEW_TEXTS, logits=True)["logits"])
        actual = torch.from_numpy(logits).softmax(dim=1)
        assert actual.argmax(dim=1).tolist() == expected.argmax(dim=1).tolist()
        if precision == "fp32":
            assert (actual - expected).abs().max() <= FP32_BOUND


def test_a_language_model_embeds_by_its_last_token(hub_model):
    folder, texts = hub_model("HuggingFaceTB/SmolLM2-135M-Instruct"), [*POSTS[:4], "a", "東京 2024"]
    expected = reference_last_states(folder, texts)
    for precision in ["fp32", "int16"]:
        with load(folder, task="embed", precision=precision) as model:
            assert_vectors_match(matrix(model.predict(texts)["embedding"]), expected, precision)


def test_a_language_model_labels(hub_model):
    folder, texts = hub_model("HuggingFaceTB/SmolLM2-135M-Instruct"), [POSTS[0], "東京 2024"]
    labels, template = ["food", "sport", "sparkling wine"], "Post: {text}\nTopic:"
    reference = Reference(folder)
    expected = np.array([reference.answers(template.format(text=text), labels) for text in texts])
    for precision in ["fp32", "int16"]:
        with load(folder, labels=labels, template=template, precision=precision) as model:
            actual = matrix(model.predict(texts, logits=True)["logits"])
        assert_vectors_match(actual, expected, precision)
