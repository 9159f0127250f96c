"""examples/demo.py, which `make demo` runs."""

import json
import os
import re
import subprocess
import sys


def demo_lines(sample_posts, *arguments):
    result = subprocess.run(
        [sys.executable, sample_posts.with_name("demo.py"), *arguments],
        capture_output=True,
        text=True,
        timeout=900,
        env=os.environ | {"COLUMNS": "80"},
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()


def test_it_prints_labelled_posts_in_columns(sample_posts):
    header, _, *rows = demo_lines(sample_posts)
    assert header.split() == ["sentiment", "topic", "post"]
    assert re.match(r" *\d+% positive +\d+% food +The new bakery", rows[0])
    assert re.match(r" *\d+% negative +\d+% travel +Train cancelled again", rows[1])
    assert max(map(len, rows)) <= 80

    texts = [json.loads(line)["text"] for line in sample_posts.read_bytes().splitlines()[:12]]
    start = header.index("post")
    assert [row[start : start + 30] for row in rows] == [text[:30] for text in texts]


def test_each_row_is_one_line_without_control_characters(sample_posts, tmp_path):
    posts = tmp_path / "posts.jsonl"
    rows = [json.dumps({"text": "soup\x1b[2J\nand\x9bbread"}), '{"text": null}', '{"text": "cut']
    posts.write_text("\n".join(rows) + "\n")
    _, _, hostile, null, broken = demo_lines(sample_posts, posts)
    assert hostile.endswith("  soup [2J and bread")
    assert null.isspace()
    assert broken.isprintable()
    assert broken.strip()
    assert "%" not in broken
