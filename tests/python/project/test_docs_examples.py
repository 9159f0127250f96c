"""Every Python example in the README and under docs/ runs.

A page's blocks run in order as one script, in an empty folder that has `examples` in it. An HTML
comment that opens with `<!-- python` holds code that the examples need but a reader does not. A
block right after `<!-- not run: reason -->` is left out.
"""

import subprocess
import sys
from pathlib import Path

import pytest
from docs_examples import CHECKOUT, script_of

PAGES = [
    str(page.relative_to(CHECKOUT))
    for page in sorted([CHECKOUT / "README.md", *CHECKOUT.glob("docs/**/*.md")])
    if script_of(page.read_text())
]

# The tests of Spark and of Ray run these, on the clusters that they have started.
CLUSTER_PAGES = ["docs/ray.md", "docs/spark.md", "docs/spark-tuning.md"]


def test_the_script_of_a_page():
    page = "# T\n<!-- python\na\n-->\n```sh\nb\n```\n```python\nc\n```\n"
    page += "<!-- not run: needs a GPU -->\n```python\nd\n```\n"
    assert script_of(page) == "\n\na\n\n\n\n\n\nc\n"
    assert "docs/python.md" in PAGES


@pytest.mark.parametrize("page", [page for page in PAGES if page not in CLUSTER_PAGES])
def test_examples_run(page, tmp_path):
    pytest.importorskip("stoker", reason="the wheel is not installed")
    (tmp_path / "examples").symlink_to(CHECKOUT / "examples")
    script = tmp_path / f"examples_of_{Path(page).stem}.py"
    script.write_text(script_of((CHECKOUT / page).read_text()))
    result = subprocess.run(
        [sys.executable, script], cwd=tmp_path, capture_output=True, text=True, timeout=900
    )
    assert result.returncode == 0, f"line numbers are those of {page}:\n{result.stderr}"
