"""zero-shot against transformers' pipeline, and rerank against CrossEncoder.predict."""

import itertools
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from random_models import ARCHITECTURES, TINY_FP32_BOUND, save_model
from reference import AWKWARD_TEXTS, FP32_BOUND, LONG_TEXT, POSTS, load
from sentence_transformers import CrossEncoder
from transformers import pipeline

import stoker

HEAD = "AutoModelForSequenceClassification"
LABELS = ["transport", "food, and drink", "the weather in the north"]
TEXTS = POSTS[:3] + AWKWARD_TEXTS[1:]  # The pipeline refuses an empty text.

# Either side of half of a tiny model's room for a pair, and of all of it; "a" is one token.
SIZES = [0, 78, 79, 157, 200, 300]
PAIRS = [("a " * first, "b " * second) for first, second in itertools.product(SIZES, SIZES)]
PAIRS += [*zip(AWKWARD_TEXTS, POSTS, strict=False), (POSTS[0], LONG_TEXT), (LONG_TEXT, LONG_TEXT)]


def save_entailment_model(folder, architecture="bert", names=("ENTAILMENT", "neutral", "no")):
    ids = {name: index for index, name in enumerate(names)}
    return save_model(folder, architecture, HEAD, id2label=dict(enumerate(names)), label2id=ids)


def reference_scores(folder, texts, labels=LABELS, **options):
    classify = pipeline("zero-shot-classification", str(folder), device="cpu")
    results = classify(texts, candidate_labels=labels, **options)
    return [dict(zip(row["labels"], row["scores"], strict=True)) for row in results]


def assert_scores_match(results, expected, bound=TINY_FP32_BOUND):
    for row, scores in zip(results.to_pylist(), expected, strict=True):
        top = {entry["label"]: entry["confidence"] for entry in row["top"]}
        assert top == pytest.approx(scores, abs=bound)
        assert row["confidence"] == top[row["prediction"]] == max(top.values())


def assert_relevance_matches(model, expected, pairs=PAIRS, bound=TINY_FP32_BOUND):
    actual = np.array(model.predict(pairs)["relevance"].to_pylist())
    assert actual.shape == expected.shape
    assert np.abs(actual - expected).max() <= bound


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_zero_shot_on_every_architecture(tmp_path, architecture):
    folder = save_entailment_model(tmp_path, architecture)
    results = load(folder, labels=LABELS).predict(TEXTS, top_k=3)
    assert results.column_names == ["text", "prediction", "confidence", "top", "inference_error"]
    assert_scores_match(results, reference_scores(folder, TEXTS))


@pytest.mark.parametrize(
    ("names", "engine"),
    [
        (["Entailment", "neutral", "contradiction"], "native"),
        (["contradiction", "neutral", "entailment"], "torch"),
        (["entailment", "not_entailment"], "native"),
    ],
)
def test_labels_that_stand_alone_and_a_template(tmp_path, names, engine):
    folder, texts = save_entailment_model(tmp_path, names=names), [*POSTS[:3], LONG_TEXT]
    model = load(folder, task="zero-shot", engine=engine, top_k=3)
    for template in ["{{On}} {}", "{0} or {0}"]:
        assert_scores_match(
            model.predict(texts, labels=LABELS, multi_label=True, template=template),
            reference_scores(folder, texts, multi_label=True, hypothesis_template=template),
        )
    for labels in ["rain", "rain, sun,"]:
        expected = reference_scores(folder, texts, labels)
        assert_scores_match(model.predict(texts, labels=labels), expected)
    with pytest.raises(stoker.UsageError, match="needs `labels`"):
        model.predict(texts)


def test_a_job_depends_on_its_labels_and_not_on_their_file(run_stoker, sample_posts, tmp_path):
    folder, labels = save_entailment_model(tmp_path / "model"), tmp_path / "labels.txt"
    job = ["run", "--model", folder, "--input", sample_posts, "--output", tmp_path / "out"]
    labels.write_bytes("\ufeffrain\r\n\r\n sun \r\n".encode())
    run_stoker(*job, "--labels-file", labels)
    assert set(pd.read_parquet(tmp_path / "out")["prediction"].dropna()) <= {"rain", "sun"}
    run_stoker(*job, "--labels", "rain,sun")

    labels.write_text("rain,sun\n")
    assert "--labels was" in run_stoker(*job, "--labels-file", labels, status=1).stderr
    for flags in [["--multi-label"], ["--template", "{}"], ["--entailment-index", "1"]]:
        refused = run_stoker(*job, "--labels", "rain,sun", *flags, status=1)
        assert f"{flags[0]} was not given" in refused.stderr


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_rerank_on_every_architecture(tmp_path, architecture):
    folder = save_model(tmp_path, architecture, HEAD, num_labels=1)
    expected = CrossEncoder(str(folder), device="cpu").predict(PAIRS)
    assert_relevance_matches(load(folder, task="rerank"), expected)


@pytest.mark.parametrize("engine", ["native", "torch"])
@pytest.mark.parametrize("outputs", [1, 2])
def test_a_saved_cross_encoder_keeps_its_settings(tmp_path, engine, outputs):
    CrossEncoder(
        str(save_model(tmp_path / "plain", head=HEAD, num_labels=outputs)),
        device="cpu",
        activation_fn=torch.nn.Tanh(),
        max_length=40,
        prompts={"find": "find the "},
        default_prompt_name="find",
        processor_kwargs={"truncation_side": "left" if outputs == 1 else "right"},
    ).save(str(tmp_path / "saved"))
    expected = CrossEncoder(str(tmp_path / "saved"), device="cpu").predict(PAIRS)
    assert_relevance_matches(load(tmp_path / "saved", engine=engine), expected)


@pytest.fixture(scope="module")
def reranker(tmp_path_factory):
    folder = save_model(tmp_path_factory.mktemp("reranker"), head=HEAD, num_labels=1)
    score = CrossEncoder(str(folder), device="cpu").predict(("red fruit", "apples are red"))
    return folder, pytest.approx(score, abs=TINY_FP32_BOUND)


def test_both_columns_are_read_from_files(run_stoker, reranker, tmp_path):
    folder, score = reranker
    rows = [
        {"id": 1, "query": "red fruit", "hit": {"body": "apples are red"}},
        {"id": 2, "query": "red fruit", "hit": None},
        {"id": 3, "query": None, "hit": {"body": "apples are red"}},
        {"id": 4, "query": "red fruit", "hit": "not an object"},
    ]
    source = tmp_path / "pairs.jsonl"
    source.write_text("".join(json.dumps(row) + "\n" for row in [rows[0]] * 20_000 + rows))
    job = ["run", "--model", folder, "--input", source, "--output", "-", "--precision", "fp32"]
    output = run_stoker(*job, "--pair-column", "hit.body", "--keep", "id").stdout
    results = [json.loads(line) for line in output.splitlines()[-4:]]
    assert [row["relevance"] for row in results] == [score, None, None, None]
    assert [bool(row["inference_error"]) for row in results] == [False, False, False, True]

    for flags, complaint in [
        (["--task", "rerank"], "needs --pair-column"),
        (["--pair-column", "id"], '--pair-column "id" holds int64'),
        (["--pair-column", "body"], '--pair-column "body" is not in the input'),
        (["--pair-column", "hit.body", "--task", "classify"], "is for --task rerank"),
    ]:
        assert complaint in run_stoker(*job, "--column", "query", *flags, status=2).stderr


def test_both_columns_are_read_from_memory(reranker):
    folder, score = reranker
    model = load(folder, column="q", pair_column="p", keep="id")
    frame = pd.DataFrame({"id": [1], "q": ["red fruit"], "p": ["apples are red"]})
    missing = frame.assign(p=np.nan)
    for data, expected in [
        (frame, [score]),
        (pa.table(frame), [score]),
        (iter([missing, frame]), [None, score]),
        (iter([]), []),
    ]:
        results = model.predict(data)
        assert results.column_names == ["id", "relevance", "inference_error"]
        assert results["relevance"].to_pylist() == expected
    assert load(folder, task="rerank").predict([]).column_names[:2] == ["query", "passage"]


def test_the_published_reranker(hub_model):
    folder = hub_model("cross-encoder/ms-marco-MiniLM-L6-v2")
    pairs = [("is the train late again?", post) for post in POSTS[:24]]
    pairs += [(POSTS[0], LONG_TEXT), (LONG_TEXT + " too", LONG_TEXT)]
    expected = CrossEncoder(str(folder), device="cpu").predict(pairs, batch_size=2)
    assert_relevance_matches(load(folder), expected, pairs, FP32_BOUND)


def test_the_published_entailment_model(hub_model):
    folder, texts = (
        hub_model("cross-encoder/nli-deberta-v3-xsmall"),
        POSTS[:6] + AWKWARD_TEXTS[7:12],
    )
    results = load(folder, labels=LABELS).predict(texts, top_k=3)
    assert_scores_match(results, reference_scores(folder, texts, batch_size=3), FP32_BOUND)


def test_many_labels_keep_within_the_memory_limit(tmp_path):
    """A row of this job makes 400 KiB of tokens, and the rows before it say nothing of that."""
    labels, limit, stats = [f"topic {index}" for index in range(300)], 4 << 20, []
    model = load(save_entailment_model(tmp_path), labels=labels, trivial=True, memory_limit=limit)
    model.predict([None] * 3000 + [LONG_TEXT[:500]] * 100, reuse=False, on_stats=stats.append)
    assert stats[0]["tokens"] * 8 > 8 * limit
    assert stats[0]["peak_queued_bytes"] <= limit * 9 / 8
