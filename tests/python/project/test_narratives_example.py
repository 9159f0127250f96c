"""examples/narratives, on the sample posts."""

import ast
import json
import re
import subprocess
import sys

import pyarrow.parquet as pq


def test_the_example_runs_on_the_sample(sample_posts, tmp_path):
    script, output = sample_posts.parent / "narratives" / "narratives.py", tmp_path / "out.parquet"
    command = [sys.executable, script, sample_posts, output, "--topics", "food,trains"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=900)
    assert result.returncode == 0, result.stderr

    posts = pq.read_table(output).to_pylist()
    assert list(posts[0])[-8:] == [
        "post_embedding",
        "topic_prediction",
        "topic_confidence",
        "sentiment_prediction",
        "sentiment_confidence",
        "named_entities",
        "inference_error",
        "cluster",
    ]
    texts = [json.loads(line)["text"] for line in sample_posts.read_bytes().splitlines()]
    assert [post["text"] for post in posts] == texts
    assert [post["cluster"] is None for post in posts] == [text is None for text in texts]
    assert [(post["topic_prediction"], post["sentiment_prediction"]) for post in posts[:2]] == [
        ("food", "POSITIVE"),  # The new bakery.
        ("trains", "NEGATIVE"),  # The cancelled train.
    ]

    reported = re.findall(r"cluster (\d+): (\d+) posts.*\n  names: (.*)", result.stdout)
    assert len(reported) == 12
    assert any(names != "[]" for _, _, names in reported)
    for cluster, size, names in reported:
        members = [post["text"] for post in posts if post["cluster"] == int(cluster)]
        assert len(members) == int(size)
        assert all(name in "\n".join(members) for name in ast.literal_eval(names))
