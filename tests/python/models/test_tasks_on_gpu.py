"""The tasks with pairs, windows or a result for each token, through the CUDA back end."""

import json

import pytest
from random_models import save_model
from reference import POSTS, load
from spark_support import simulated_gpus

pytestmark = pytest.mark.skipif(not simulated_gpus(), reason="this build has no GPU kernels")

ROWS = [{"text": "a b c " * 12, "passage": "tea"}, {"text": None, "passage": "tea"}]
ROWS += [{"text": post[:20], "passage": post[20:30]} for post in POSTS[:4]]
SEQUENCES = "AutoModelForSequenceClassification"
JOBS = {
    "zero-shot": (SEQUENCES, ["entailment", "no"], {"labels": "a,b", "template": "{}"}),
    "rerank": (SEQUENCES, ["score"], {"pair_column": "passage"}),
    "ner": ("AutoModelForTokenClassification", ["O", "B-PER", "I-PER"], {}),
    "decoder": (SEQUENCES, ["score"], {"pair_column": "passage"}),
}


def close_to(value, bound):
    if isinstance(value, dict):
        return {key: close_to(item, bound) for key, item in value.items()}
    if isinstance(value, list):
        return [close_to(item, bound) for item in value]
    return pytest.approx(value, abs=bound) if isinstance(value, float) else value


@pytest.fixture(scope="module", params=JOBS)
def job(request, tmp_path_factory):
    head, labels, options = JOBS[request.param]
    folder = tmp_path_factory.mktemp("task")
    architecture = "mistral" if request.param == "decoder" else "bert"
    save_model(folder, architecture, head, id2label=dict(enumerate(labels)), num_hidden_layers=1)
    options = {"column": "text", "max_length": 24, **options}
    return folder, options, load(folder, **options).predict(ROWS).to_pylist()


def test_a_simulated_gpu_agrees_with_the_cpu(job, run_stoker):
    folder, options, expected = job
    result = run_stoker(
        *["run", "--model", folder, "--input", "-", "--input-format", "jsonl", "--output", "-"],
        *["--device", "cuda", "--batch-tokens", 64, "--keep", "text,passage"],
        *[f"--{name.replace('_', '-')}={value}" for name, value in options.items()],
        input="".join(json.dumps(row) + "\n" for row in ROWS),
        env=simulated_gpus(),
    )
    assert [json.loads(line) for line in result.stdout.splitlines()] == close_to(expected, 2e-3)
