"""`ner` against transformers' token-classification pipeline."""

import itertools
import time

import pyarrow as pa
import pytest
import torch
from random_models import ARCHITECTURES, MAX_TOKENS, TINY_FP32_BOUND, save_model
from reference import AWKWARD_TEXTS, FP32_BOUND, LONG_TEXT, POSTS, load
from transformers import pipeline

pytestmark = pytest.mark.filterwarnings("ignore:Tokenizer does not support real words")

LABELS = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC", "I-ORG", "MISC"]
FLIGHT = "🙂 Zoë Marlow flew to Köln"
TEXTS = [FLIGHT, "line\nbreak, tab\tand  two spaces", *POSTS[:10], *AWKWARD_TEXTS]


def save_tagger(folder, architecture="bert"):
    head = "AutoModelForTokenClassification"
    return save_model(folder, architecture, head, id2label=dict(enumerate(LABELS)))


def tagger(folder):
    return pipeline("token-classification", str(folder), device="cpu", aggregation_strategy="first")


def as_entities(text, groups, bound):
    """Without the white space that some tokenizers count as part of a word."""
    entities = []
    for group in groups:
        spaced = text[group["start"] : group["end"]]
        if name := spaced.strip():
            start = group["start"] + spaced.index(name)
            confidence = pytest.approx(group["score"], abs=bound)
            place = {"start": start, "end": start + len(name)}
            entities.append(
                {"text": name, "label": group["entity_group"], "confidence": confidence} | place
            )
    return entities


def reference_entities(find, texts, bound=TINY_FP32_BOUND):
    return [as_entities(text, find(text), bound) for text in texts]


@pytest.mark.parametrize(
    ("architecture", "engine"),
    [*((name, "native") for name in ARCHITECTURES), ("bert", "torch"), ("roberta", "torch")],
)
def test_every_architecture(tmp_path, architecture, engine):
    folder = save_tagger(tmp_path, architecture)
    expected = reference_entities(tagger(folder), TEXTS)
    assert sum(map(len, expected)) > len(TEXTS)
    results = load(folder, engine=engine).predict([*TEXTS, None], long="truncate")
    assert results.column_names == ["text", "entities", "inference_error"]
    assert results["entities"].to_pylist() == [*expected, None]


@torch.inference_mode()
def entities_across_windows(find, text, overlap):
    """The pipeline's own windows and grouping, with each token scored where it is most central."""
    windows = find.tokenizer(text, truncation=True, stride=overlap, return_overflowing_tokens=True)
    size, scores = MAX_TOKENS - 2, {}
    for index, ids in enumerate(windows["input_ids"]):
        logits = find.model(torch.tensor([ids])).logits[0, 1:-1]
        for place, row in enumerate(logits.softmax(dim=1).numpy()):
            margin = min(place, size - 1 - place)
            scores.setdefault(index * (size - overlap) + place, []).append((margin, index, row))
    whole = find.tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
    best = [max(scores[token])[2] for token in range(len(whole["input_ids"]))]
    tokens = find.gather_pre_entities(
        text, whole["input_ids"], best, whole["offset_mapping"], [0] * len(best), "first"
    )
    groups = find.aggregate(tokens, "first")
    return as_entities(text, [g for g in groups if g["entity_group"] != "O"], TINY_FP32_BOUND)


@pytest.mark.parametrize(
    ("architecture", "engine", "overlap"),
    [("bert", "native", None), ("xlm-roberta", "native", 0), ("bert", "torch", 79)],
)
def test_windows(tmp_path, architecture, engine, overlap):
    folder = save_tagger(tmp_path, architecture)
    texts = [LONG_TEXT[:1500], "a", *("a " * (MAX_TOKENS + extra) for extra in (-2, -1))]
    find, shared = tagger(folder), (MAX_TOKENS - 2) // 4 if overlap is None else overlap
    stats = []
    model = load(folder, engine=engine, window_overlap=overlap, batch_tokens=200)
    actual = model.predict(texts, on_stats=stats.append)["entities"].to_pylist()
    assert actual == [entities_across_windows(find, text, shared) for text in texts]
    assert stats[0]["truncated_rows"] == 0


def test_tags_that_end_an_entity_across_windows(tmp_path):
    """The same outputs as BILOU tags, against conlleval's rule applied to the tags of each word."""
    text, tags = LONG_TEXT[:1500], ["O", "B-PER", "I-PER", "L-PER", "U-PER"]
    head = "AutoModelForTokenClassification"
    # With a kind of its own for each output, and B- on all, the reference gives each word's tag.
    save_model(tmp_path, head=head, id2label={i: f"B-{i}" for i in range(len(tags))})
    expected, before = [], "O"
    for word in entities_across_windows(tagger(tmp_path), text, 20):
        tag = tags[int(word["label"])]
        if before[0] in "BI" and tag[0] in "IL" and before[1:] == tag[1:]:
            expected[-1][2] = word["end"]
        elif tag != "O":
            expected.append([tag[2:], word["start"], word["end"]])
        before = tag
    assert sum(" " in text[start:end] for _, start, end in expected) > 3

    save_model(tmp_path, head=head, id2label=dict(enumerate(tags)))
    found = load(tmp_path, window_overlap=20).predict([text])["entities"][0].as_py()
    assert [[entity["label"], entity["start"], entity["end"]] for entity in found] == expected


def test_the_published_model(hub_model):
    folder = hub_model("dslim/bert-base-NER")
    texts = [FLIGHT, *POSTS[::16], *AWKWARD_TEXTS[:-1]]
    expected = reference_entities(tagger(folder), texts, FP32_BOUND)
    assert [(entity["start"], entity["end"]) for entity in expected[0]] == [(2, 12), (21, 25)]
    assert load(folder).predict(texts)["entities"].to_pylist() == expected

    # The seams of short windows fall within some of these names.
    sentence = "Yesterday Mary Ellen Fitzgerald took the slow train to San Francisco. "
    found = load(folder, precision="auto", max_length=49).predict([sentence * 20])["entities"]
    names = [(entity["text"], entity["start"]) for entity in found[0].as_py()]
    assert names == [
        (name, repeat * len(sentence) + sentence.index(name))
        for repeat in range(20)
        for name in ["Mary Ellen Fitzgerald", "San Francisco"]
    ]


def test_a_repeated_rows_entities_count_against_the_memory_limit(tmp_path):
    model = load(save_tagger(tmp_path), memory_limit=1 << 20)

    def most_rows_ahead_of_a_slow_reader(reuse):
        fed, taken, ahead = 0, 0, []

        def repeats():
            nonlocal fed
            for _ in range(1000):
                fed += 10
                yield pa.table({"text": [LONG_TEXT[:500]] * 10})

        for batch in itertools.islice(model.stream(repeats(), keep=[], reuse=reuse), 100):
            taken += len(batch)
            ahead.append(fed - taken)
            time.sleep(0.01)
        return max(ahead)

    assert most_rows_ahead_of_a_slow_reader(True) <= 2 * most_rows_ahead_of_a_slow_reader(False)
