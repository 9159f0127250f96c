"""The decoders' benchmark gives its rivals the same job as stoker, and times only right answers."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest

TEXTS = ["Late again!", "The {ferry} was full, so we walked all of the way round the bay.", "ok"]


@pytest.fixture(scope="module")
def suite():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).parents[3])
        from bench.suites import decoders

        yield decoders


@pytest.fixture(scope="module")
def jobs(suite, hub_model, tmp_path_factory):
    import torch
    from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM

    cache = tmp_path_factory.mktemp("decoders")
    tokenizer = AutoTokenizer.from_pretrained(hub_model(suite.LANGUAGE_MODEL))
    tokenizer.save_pretrained(cache / "llama")
    torch.manual_seed(0)
    config = LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=32,
        intermediate_size=64,
        num_hidden_layers=2,
        num_attention_heads=2,
        num_key_value_heads=1,
        initializer_range=0.2,
        rope_parameters={"rope_type": "default", "rope_theta": 100_000.0},
    )
    LlamaForCausalLM(config).save_pretrained(cache / "llama")
    vocabulary = cache / "vocab.txt"
    vocabulary.write_text(
        "\n".join(
            [
                "[PAD]",
                "[UNK]",
                "[CLS]",
                "[SEP]",
                "[MASK]",
                "the",
                "ok",
                *"abcdefghijklmnopqrstuvwxyz",
                "",
            ]
        )
    )
    qwen = suite.random_embedder(cache, suite.sizes.Shape("qwen3", 2, 32, 64, 2, 1, 64), vocabulary)
    language = suite.Workload(str(cache / "llama"), "classify", 2, cache)
    embedding = suite.Workload(qwen, "embed", 2, cache)
    return {
        name: suite.Job(case, language if case.template else embedding)
        for name, case in suite.CASES.items()
    }


def one_prompt_at_a_time(job, text):
    import torch

    def log_probabilities(label, answers):
        chat = [{"role": "user", "content": job.case.template.format(label, text=text)}]
        prompt = job.tokenizer.apply_chat_template(
            chat, add_generation_prompt=True, return_tensors="pt"
        )
        ids = job.tokenizer.convert_tokens_to_ids(answers)
        return job.model(**prompt).logits[0, -1].log_softmax(0)[ids]

    with torch.no_grad():
        if not job.case.template:
            return job.model(job.tokenizer(text, return_tensors="pt").input_ids)[0][0, -1].numpy()
        if not job.case.asks_each_label:
            return log_probabilities("", job.case.labels).softmax(0).numpy()
        return [log_probabilities(x, ["yes", "no"]).softmax(0)[0].item() for x in job.case.labels]


@pytest.mark.parametrize("rival", ["pytorch", "ctranslate2", "llama.cpp"])
@pytest.mark.parametrize("case", ["labels", "questions", "embed"])
def test_rivals_that_share_tokens_give_the_answers_of_whole_prompts(suite, jobs, case, rival):
    job = jobs[case]
    contenders, skipped = suite.rival_builds(job, [rival])
    if skipped and rival != "pytorch":
        pytest.skip(skipped[rival])
    builds = [b for builds in contenders.values() for b in builds if b.number_format == "fp32"]
    assert {build.reuses_text for build in builds} == {False, case == "questions"}
    builds.append(dataclasses.replace(builds[-1], all_cores=True))
    expected = np.array([one_prompt_at_a_time(job, text) for text in TEXTS])
    for variant in [job.baseline(), *(suite.decoder_batches.variant(job, b, 512) for b in builds)]:
        assert np.abs(variant.run(TEXTS).results.values - expected).max() < 1e-4, variant.settings


def test_reusing_a_text_computes_it_once(suite, jobs):
    def growth(reuses_text):
        texts = ["word", "word" + " word" * 7]
        short, long = suite.decoder_batches.tokens_to_compute(jobs["questions"], texts, reuses_text)
        return long - short

    assert (growth(False), growth(True)) == (70, 7)


@pytest.mark.parametrize("mistake", [np.negative, lambda outputs: outputs * np.nan])
def test_a_wrong_rival_is_reported_and_not_timed(suite, jobs, mistake):
    job = jobs["labels"]
    right = suite.rival_builds(job, ["pytorch"])[0]["pytorch fp32"][0]
    wrong = dataclasses.replace(
        right, number_format="bf16", run=lambda *given, threads: mistake(right.run(*given, threads))
    )
    expected = job.baseline().run(TEXTS).results
    contenders = {"right": [right], "wrong": [wrong]}
    trials, tuned = suite.check_and_tune(job, contenders, TEXTS, expected, every=True)
    assert {name: trial["right"] for name, trial in trials.items()} == {
        "right": True,
        "wrong": False,
    }
    assert list(tuned) == ["right"]


def test_each_form_of_rival_has_its_own_ratio(suite):
    seconds = {"stoker": 1, "baseline": 9, "a": 6, "b": 5, "a, reusing the text": 2}
    timings = {name: {"seconds": [s, s], "median_seconds": s} for name, s in seconds.items()}
    assert suite.ratios(timings) == [
        ["baseline", "9.00 (9.00 to 9.00)"],
        ["b", "5.00 (5.00 to 5.00)"],
        ["a, reusing the text", "2.00 (2.00 to 2.00)"],
    ]
