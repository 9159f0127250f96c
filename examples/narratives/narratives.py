"""From raw posts to narratives: groups of similar posts, with their topic, mood and names.

    pip install scikit-learn
    python examples/narratives/narratives.py examples/posts.jsonl narratives.parquet

The input is any table with a column `text`. The output has its rows, with an embedding, a topic,
a sentiment, the entities and a cluster for each post.
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from sklearn.cluster import MiniBatchKMeans

import stoker

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("input")
parser.add_argument("output")
parser.add_argument("--topics", default="food,travel,technology,sport,entertainment")
parser.add_argument("--clusters", type=int, default=12)
options = parser.parse_args()

# The four models run in one pass. Each one's name becomes the prefix of its columns.
models = {
    "post": "sentence-transformers/all-MiniLM-L6-v2",
    "topic": {
        "model": "cross-encoder/nli-deberta-v3-xsmall",
        "labels": options.topics,
        "template": "This post is about {}.",
    },
    "sentiment": "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "named": "dslim/bert-base-NER",
}
with tempfile.TemporaryDirectory() as scratch:
    scored = Path(scratch, "scored.parquet")
    stoker.run(models, options.input, scored, column="text")
    posts = pq.read_table(scored)

# A post with no text has no embedding, and joins no cluster.
has_text = posts["post_embedding"].is_valid().to_numpy()
vectors = stoker.to_numpy(posts.filter(has_text), "post_embedding")
means = MiniBatchKMeans(min(options.clusters, len(vectors)), n_init=10, random_state=0).fit(vectors)
found = iter(means.labels_)
posts = posts.append_column("cluster", pa.array([next(found) if ok else None for ok in has_text]))
pq.write_table(posts, options.output)

for cluster, size in Counter(means.labels_).most_common():
    is_member = means.labels_ == cluster
    members = posts.filter(has_text).filter(is_member)
    topic, _ = Counter(members["topic_prediction"].to_pylist()).most_common(1)[0]
    positive = members["sentiment_prediction"].to_pylist().count("POSITIVE") / size
    names = Counter(e["text"] for row in members["named_entities"].to_pylist() for e in row or [])
    typical = members["text"][(vectors[is_member] @ means.cluster_centers_[cluster]).argmax()]
    print(f"cluster {cluster}: {size} posts, mostly {topic}, {positive:.0%} positive")
    print(f"  names: {[name for name, _ in names.most_common(5)]}")
    print(f"  typical: {typical.as_py()!r:.120}")
