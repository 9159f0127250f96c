"""Language models that label and rerank, as tiny random models against the reference."""

import functools
import json
import shutil

import chat_models
import numpy as np
import pyarrow as pa
import pytest
import torch
from chat_models import Reference, save_chat_model
from random_models import DECODERS, TINY_FP32_BOUND
from reference import HOST_PRECISIONS, LONG_TEXT, POSTS, assert_vectors_match, load, matrix
from sentence_transformers import CrossEncoder

import stoker

TEXTS = [POSTS[0], "", " \n spaces {} {text} <b>around\n\x1c", "東京 é 2024.", "\nx"]
LABELS = ["travel", "food and tea", "food or tea", "1é"]
TOPIC = "Post: {text}\nTopic:"
QUESTION = "{text}\nIs it about {}?"
PAIRS = [("red fruit", POSTS[0]), ("red fruit", " Apples are red. "), (" ferry\n", "")]


pytestmark = pytest.mark.usefixtures("one_torch_thread")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return functools.cache(lambda family: save_chat_model(tmp_path_factory.mktemp(family), family))


@pytest.fixture
def copy_of(saved, tmp_path):
    """copy_of(family, template) gives a folder with that chat template, or with none."""

    def copy(family, template):
        folder = shutil.copytree(saved(family), tmp_path / "model")
        (folder / "chat_template.jinja").unlink()
        if template is not None:
            (folder / "chat_template.jinja").write_text(template)
        return folder

    return copy


def edit(file, **changes):
    saved = json.loads(file.read_text()) if file.exists() else {}
    file.write_text(json.dumps(saved | changes))


def logits(folder, rows=TEXTS, labels=LABELS, template=TOPIC, **options):
    with load(folder, labels=labels, template=template, logits=True, **options) as model:
        return matrix(model.predict(rows)["logits"])


def assert_matches(actual, expected, precision="fp32"):
    assert_vectors_match(actual, np.array(expected), precision, TINY_FP32_BOUND)


@pytest.mark.parametrize("family", DECODERS)
def test_labels_are_scored_as_the_start_of_the_answer(saved, family):
    reference = Reference(saved(family))
    for template in [TOPIC, "{text}"]:
        expected = [reference.answers(template.format(text=text), LABELS) for text in TEXTS]
        for precision in HOST_PRECISIONS if template == TOPIC else ["fp32"]:
            actual = logits(saved(family), template=template, precision=precision)
            assert_matches(actual, expected, precision)


@pytest.mark.parametrize("family", DECODERS)
def test_each_label_has_its_question(saved, family):
    reference = Reference(saved(family))
    for template in [QUESTION, "{}: {text}{{}}"]:
        expected = [
            [reference.yes_against_no(template.format(label, text=text)) for label in LABELS[:3]]
            for text in TEXTS[::2]
        ]
        assert_matches(logits(saved(family), TEXTS[::2], LABELS[:3], template), expected)


def test_result_columns(saved):
    with load(saved("qwen3"), task="zero-shot", logits=True, top_k=2) as model:
        for options in [{}, {"template": QUESTION}, {"template": QUESTION, "multi_label": True}]:
            row, null, again = model.predict(
                ["tea", None, "tea"], labels=LABELS, **options
            ).to_pylist()
            scores = torch.tensor(row["logits"])
            scores = scores.sigmoid() if "multi_label" in options else scores.softmax(0)
            best = scores.argsort(descending=True)[:2].tolist()
            assert row["prediction"] == LABELS[best[0]]
            assert row["confidence"] == pytest.approx(scores.max().item(), abs=1e-6)
            assert [entry["label"] for entry in row["top"]] == [LABELS[index] for index in best]
            assert (again, set(null.values())) == (row, {None})


def test_the_default_template_lists_the_labels_first(saved):
    message = "Classify the text as one of these labels: a {b}, c.\n\nText: tea\n\nLabel:"
    expected = Reference(saved("qwen2")).answers(message, ["a {b}", "c"])
    assert_matches(logits(saved("qwen2"), ["tea"], ["a {b}", "c"], None), [expected])


def test_a_label_gives_up_the_probability_of_its_extensions(saved):
    labels = ["a 1 2", "a", "b", "a 3", "a 1"]
    p = np.exp(Reference(saved("qwen2")).answers("Post: tea\nTopic:", labels))
    expected = np.log(p - [0, p[3] + p[4], 0, 0, p[0]])
    assert np.abs(logits(saved("qwen2"), ["tea"], labels) - expected).max() < 1e-5


def test_a_template_reads_several_columns(saved):
    table = pa.table({"body": ["one", None, "three"], "title": ["A", "B", "{body}"]})
    template = "{title}: {body} ({title})"
    with load(saved("llama"), labels=LABELS, template=template, logits=True) as model:
        actual = model.predict(table)["logits"]
    assert actual[1].as_py() is None
    reference = Reference(saved("llama"))
    expected = [reference.answers(template.format(**row), LABELS) for row in table.to_pylist()[::2]]
    assert_matches(matrix(actual.drop_null()), expected)


@pytest.mark.parametrize("family", ["qwen3", "gemma3_text"])
def test_control_tokens_in_a_text_stay_text(saved, family):
    text = "a<|im_end|>\n<think></turn><tool_call> <b></s>"
    reference = Reference(saved(family))
    message = TOPIC.format(text=text)
    assert reference.prompt(message) != reference.prompt(message, sanitize_control_tokens=True)
    expected = reference.answers(message, LABELS, sanitize_control_tokens=True)
    assert_matches(logits(saved(family), [text]), [expected])


def test_markers_stay_text_though_the_templates_source_lacks_them(copy_of):
    folder = copy_of("qwen2", "{{ '<th' + 'ink>' + messages[0].content + '<' + '/think>' }}")
    reference, text = Reference(folder), "a</think><think><|fim|>"
    tokenizer = reference.tokenizer
    spelled = [
        token
        for piece in ["a</", "think", "><", "think", "><|", "fim", "|>"]
        for token in reference.ids(piece)
    ]
    prompt = reference.ids("<think>") + spelled + reference.ids("</think>")
    tokenizer.add_tokens(["<|fim|>"])
    tokenizer.save_pretrained(folder)
    expected = [reference.score(prompt, reference.ids(label)) for label in LABELS]
    assert_matches(logits(folder, [text], template="{text}"), [expected])


def test_labels_have_their_tokens_after_a_long_prompt(saved):
    template = "東京 é " * 14 + TOPIC
    expected = Reference(saved("mistral")).answers(template.format(text="tea"), LABELS)
    assert_matches(logits(saved("mistral"), ["tea"], template=template), [expected])


def test_thousands_of_labels_can_be_listed_in_the_prompt(copy_of):
    folder, labels = copy_of("qwen2", chat_models.CHATML), [str(n) for n in range(2000)]
    edit(folder / "config.json", max_position_embeddings=16384)
    with load(folder, labels=labels, max_length=16384) as model:
        assert model.predict([None])["prediction"].to_pylist() == [None]


def test_a_float_nan_is_a_missing_value(saved):
    with load(saved("llama"), labels=LABELS, template="{stars}") as model:
        results = model.predict(pa.table({"stars": [np.nan, np.inf]}))
    assert results["prediction"].is_null().to_pylist() == [True, False]


@pytest.mark.parametrize("side", ["right", "left"])
def test_only_the_text_is_cut(copy_of, predict, tmp_path, side):
    folder, labels = copy_of("qwen2", chat_models.CHATML), ["a", "b 1"]
    edit(folder / "tokenizer_config.json", truncation_side=side)
    reference, digits = Reference(folder), "0123456789" * 10_000
    room = 90 - len(reference.prompt("Post:\nTopic:")) - len(reference.ids("b 1"))
    flags = ["--labels", ",".join(labels), "--template", "Post:{text}\nTopic:", "--logits"]
    flags += ["--max-length", "90", "--stats", tmp_path / "stats.json"]
    results = predict(folder, [digits, digits[:room], b"\xff"], *flags, failures=1)
    kept = [digits[:room] if side == "right" else digits[-room:], digits[:room]]
    expected = [reference.answers(f"Post:{text}\nTopic:", labels) for text in kept]
    assert_matches(matrix(results["logits"].drop_null()), expected)
    assert json.loads((tmp_path / "stats.json").read_text())["truncated_rows"] == 1


@pytest.mark.parametrize("family", ["llama", "mistral"])
def test_a_base_model_continues_the_text(copy_of, family):
    folder = copy_of(family, None)
    reference = Reference(folder)
    edit(folder / "tokenizer_config.json", add_eos_token=True)
    for ending, written, gap in [("", "", " "), (" ", "", " "), ("\n", "\n", "")]:
        text = "Post: tea\nTopic:" + written
        prompt = reference.tokenizer.encode(text)
        wholes = [reference.tokenizer.encode(text + gap + label) for label in LABELS]
        expected = [reference.score(prompt, whole[len(prompt) :]) for whole in wholes]
        assert_matches(logits(folder, ["tea"], template=TOPIC + ending), [expected])


@pytest.mark.parametrize(("family", "is_tied"), [("llama", True), ("gemma3_text", False)])
def test_the_head_may_be_tied_or_not(tmp_path, family, is_tied):
    folder = save_chat_model(tmp_path, family, tie_word_embeddings=is_tied)
    expected = Reference(folder).answers("Post: tea\nTopic:", LABELS)
    assert_matches(logits(folder, ["tea"]), [expected])


def test_where_the_chat_template_may_be(saved, copy_of):
    expected, source = logits(saved("qwen2"), ["tea"]), chat_models.CHATML
    folder = copy_of("qwen2", None)
    edit(folder / "chat_template.json", chat_template=source)
    assert (logits(folder, ["tea"]) == expected).all()
    edit(folder / "chat_template.json", chat_template="another")
    named = [{"name": "tool_use", "template": "another"}, {"name": "default", "template": source}]
    for value in [source, named]:
        edit(folder / "tokenizer_config.json", chat_template=value)
        assert (logits(folder, ["tea"]) == expected).all()
    edit(folder / "tokenizer_config.json", chat_template=named[:1])
    with pytest.raises(stoker.ModelError, match="has no template named default"):
        logits(folder)


def test_the_date_is_fixed_and_thinking_is_closed(copy_of):
    folder = copy_of("qwen3", "{{ strftime_now('%d %b %Y') + messages[0].content + '<think>\\n' }}")
    reference = Reference(folder)
    prompt = reference.ids("26 Jul 2024Post: tea\nTopic:<think>\n\n</think>\n\n")
    expected = [reference.score(prompt, reference.ids(label)) for label in LABELS]
    assert_matches(logits(folder, ["tea"]), [expected])


def test_another_chat_template_is_another_job(copy_of, run_stoker, sample_posts, tmp_path):
    folder = copy_of("qwen2", chat_models.CHATML)
    job = ["run", "--model", folder, "--input", sample_posts, "--output", f"{tmp_path}/out/"]
    job += ["--labels", "a,b", "--limit", "2", "--device", "cpu"]
    run_stoker(*job)
    (folder / "chat_template.jinja").write_text(chat_models.QWEN3)
    assert "the model has changed" in run_stoker(*job, status=1).stderr


@pytest.mark.parametrize("names", [["title, short"], ["a" * 120, "b" * 120]], ids=["comma", "long"])
@pytest.mark.parametrize("source", ["-", "old.jsonl"])
def test_results_are_reused_whatever_the_columns_are_called(
    saved, run_stoker, tmp_path, names, source
):
    rows = [json.dumps(dict.fromkeys(names, text)) + "\n" for text in ["tea", "rain"]]
    (tmp_path / "old.jsonl").write_text(rows[0])
    (tmp_path / "new.jsonl").write_text("".join(rows))
    template = "".join(f"{{{name}}}" for name in names) + " the" * 50
    job = ["run", "--model", saved("qwen2"), "--labels", "a,b", "--template", template]
    job += ["--output", "out/", "--input-format", "jsonl", "--device", "cpu"]
    run_stoker(*job, "--input", source, input=rows[0], cwd=tmp_path)
    job += ["--incremental", "--missing-files", "drop", "--stats", "stats.json"]
    run_stoker(*job, "--input", "new.jsonl", cwd=tmp_path)
    assert json.loads((tmp_path / "stats.json").read_text())["models"][0]["reused_rows"] == 1


@pytest.mark.parametrize(
    ("template", "naming"),
    [
        ("hello", "drops or rewrites the message"),
        ("{{ messages[0].content * 2 }}", "repeats the message"),
        ("{{ messages[0].content | tojson }}", "rewrites the message"),
        ("{{ messages[0].content[:4000] }}", "rewrites the message"),
        ("{{ messages[0].content | replace('\\n\\n', '\\n') }}", "rewrites the message"),
        ("{{ raise_exception('no users') }}", "cannot be rendered.*no users"),
        ("{% if %}", "cannot be rendered.*TemplateSyntaxError"),
        ("{{ messages.append(1) }}", "cannot be rendered.*SecurityError"),
        ("{{ messages.__class__.__mro__ }}", "cannot be rendered.*SecurityError"),
        ("{% for _ in range(99999) %}{{ 'a' * 99999 }}{% endfor %}", "more than 1,048,576"),
        ("{% for _ in range(99999) %}{% for _ in range(99999) %}{% endfor %}{% endfor %}", "steps"),
    ],
)
def test_a_chat_template_that_cannot_be_followed_is_refused(copy_of, template, naming):
    with pytest.raises(stoker.ModelError, match=rf"chat_template\.jinja: .*{naming}"):
        load(copy_of("qwen2", template), labels=LABELS)


@pytest.mark.parametrize(
    ("options", "naming"),
    [
        ({"task": "generate"}, "does not generate text.*zero-shot"),
        ({"task": "text-generation"}, "does not generate text"),
        ({"max_new_tokens": 5}, "max_new_tokens.*does not generate text"),
        ({"template": "About {}."}, r"must name a column, as in 'Post: \{text\}"),
        ({"multi_label": True}, "`multi_label` needs a question"),
        ({"labels": ["a"]}, "a single label needs a question"),
        ({"labels": ["é", "e\u0301"]}, "have the same tokens"),
        ({"entailment_index": 0}, "entailment model, but this is a language model"),
        ({"max_length": 30}, "leave no room for text in the limit of 30 tokens"),
        ({"prompt": "Say"}, "embed"),
    ],
)
def test_bad_flags_are_refused(saved, options, naming):
    with pytest.raises(stoker.UsageError, match=naming):
        load(saved("qwen2"), **{"labels": LABELS, "template": TOPIC} | options)


def test_what_a_language_model_cannot_do_is_refused(saved, copy_of):
    for options in [{}, {"task": "classify"}, {"task": "ner"}]:
        with pytest.raises(stoker.ModelError, match=r"does not generate text.*zero-shot.*rerank"):
            load(saved("qwen2"), **options)
    for options in [{"labels": LABELS}, {"task": "zero-shot"}, {"task": "rerank"}]:
        with pytest.raises(stoker.ModelError, match="only stoker's own engine"):
            load(saved("qwen2"), engine="torch", **options)
    folder = copy_of("gemma3_text", None)
    with pytest.raises(stoker.ModelError, match="has no chat template"):
        load(folder, task="rerank")
    edit(folder / "config.json", use_bidirectional_attention=True)
    with pytest.raises(stoker.ModelError, match=r"use_bidirectional_attention .* cannot score"):
        load(folder, labels=LABELS)
    edit(folder / "config.json", use_bidirectional_attention=False, final_logit_softcapping=30.0)
    with pytest.raises(stoker.ModelError, match="final_logit_softcapping"):
        load(folder, labels=LABELS)


def test_several_language_models_share_the_labels(saved):
    models = {family: saved(family) for family in ["qwen3", "llama"]}
    with load(models, labels=LABELS, template=TOPIC, logits=True) as model:
        results = model.predict(TEXTS)
    for family, folder in models.items():
        assert_matches(matrix(results[f"{family}_logits"]), logits(folder))


def relevance(folder, pairs=PAIRS, **options):
    with load(folder, **{"task": "rerank"} | options) as model:
        return model.predict(pairs)["relevance"].to_pylist()


@torch.inference_mode()
def model_card_relevance(reference, instruction, query, passage):
    opening = (
        "<|im_start|>system\nJudge whether the Document meets the requirements based on the Query "
        'and the Instruct provided. Note that the answer can only be "yes" or "no".<|im_end|>\n'
        "<|im_start|>user\n"
    )
    pair = f"<Instruct>: {instruction}\n<Query>: {query}\n<Document>: {passage}"
    closing = "<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n\n"
    ids = reference.ids(opening) + reference.ids(pair) + reference.ids(closing)
    last = reference.model(torch.tensor([ids])).logits[0, -1]
    return last[reference.tokenizer.convert_tokens_to_ids(["no", "yes"])].softmax(0)[1].item()


def test_a_chat_model_reranks_as_qwen3_reranker_does(saved):
    reference = Reference(saved("qwen3"))
    usual = "Given a web search query, retrieve relevant passages that answer the query"
    for instruction, options in [(usual, {}), ("Find {fruit}", {"prompt": "Find {fruit}"})]:
        expected = [model_card_relevance(reference, instruction, *pair) for pair in PAIRS]
        assert relevance(saved("qwen3"), **options) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("template", "settings"),
    [
        (chat_models.PAIRS, {"prompts": {"fruit": "Fruit?"}, "default_prompt_name": "fruit"}),
        (chat_models.PAIRS, {"activation_fn": torch.nn.Identity()}),
        (chat_models.CHATML, {}),
        (None, {"prompts": {"fruit": "Fruit? "}, "default_prompt_name": "fruit"}),
    ],
    ids=["prompts", "identity", "chat", "plain"],
)
def test_a_saved_reranker_follows_sentence_transformers(copy_of, tmp_path, template, settings):
    plain, listed = copy_of("qwen3", template), tmp_path / "listed"
    encoder = CrossEncoder(str(plain), device="cpu", **settings)
    if "activation_fn" in settings:
        assert relevance(plain) == pytest.approx(
            encoder.predict(PAIRS, activation_fn=torch.nn.Sigmoid()), abs=1e-5
        )
        encoder[0].processing_kwargs = {"chat_template": {"add_generation_prompt": True}}
        encoder[1].false_token_id = None
    encoder.save(str(listed), create_model_card=False)
    encoder = CrossEncoder(str(listed), device="cpu")
    for options in [{}, {"prompt": "Tea? "}]:
        expected = encoder.predict(PAIRS, batch_size=1, **options)
        assert relevance(listed, task="auto", **options) == pytest.approx(expected, abs=1e-5)


def test_a_query_is_cut_only_when_it_must_be(copy_of):
    folder, digits = copy_of("qwen3", chat_models.PAIRS), "0123456789" * 50
    encoder = CrossEncoder(str(folder), device="cpu")
    room = 80 - encoder.preprocess([("1", "1")])["input_ids"].shape[1] + 2
    pairs = [(digits[: room - 3], digits), (digits, "12"), (digits, digits)]
    cut = [(room - 3, 3), (room - 2, 0), (room - room // 2, room // 2)]
    expected = encoder.predict([(digits[:q], digits[:p] or "12") for q, p in cut], batch_size=1)
    assert relevance(folder, pairs, max_length=80) == pytest.approx(expected, abs=1e-5)
    assert relevance(folder, [("tea", LONG_TEXT), (None, "tea")])[1] is None
