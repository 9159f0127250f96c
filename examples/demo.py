"""Labels the first posts of a table with a sentiment and a topic, in one pass, and prints them.

    python examples/demo.py [INPUT]

The input is any table with a column `text`, by default the sample posts. The first run downloads
two models, about 540 MB in all.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

import pyarrow.parquet as pq

import stoker

MODELS = {
    "sentiment": "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "topic": {
        "model": "cross-encoder/nli-deberta-v3-xsmall",
        "labels": ["food", "travel", "technology", "shopping", "crafts", "entertainment"],
        "template": "This post is about {}.",
    },
}


def label(post: dict, model: str) -> str:
    name, confidence = post[f"{model}_prediction"], post[f"{model}_confidence"]
    return "" if name is None else f"{confidence:4.0%} {name.lower()}"


def one_line(text: str, width: int) -> str:
    """Control characters become spaces, so that a post cannot send commands to the terminal."""
    line = "".join(character if character.isprintable() else " " for character in text)
    return line if len(line) <= width else line[: width - 3] + "..."


parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("input", nargs="?", default=Path(__file__).with_name("posts.jsonl"))
options = parser.parse_args()

with tempfile.TemporaryDirectory() as scratch:
    output = Path(scratch, "labelled.parquet")
    stoker.run(MODELS, options.input, output, column="text", limit=12)
    posts = pq.read_table(output).to_pylist()

row = "{:<15}{:<20}{}".format
width = max(20, shutil.get_terminal_size((100, 24)).columns - len(row("", "", "")) - 2)
print(row("sentiment", "topic", "post"))
print(row("-" * 13, "-" * 18, "-" * width))
for post in posts:
    text = post["inference_error"] or post["text"] or ""
    print(row(label(post, "sentiment"), label(post, "topic"), one_line(text, width)))
