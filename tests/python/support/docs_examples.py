"""The Python examples of a page of the docs, as one script."""

import re
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[3]
CODE = re.compile(
    r"(?P<excuse><!-- not run: [^\n]+ -->\n+)?^(?:```|<!-- )python\n(?P<code>.*?)^(?:```|-->)$",
    re.DOTALL | re.MULTILINE,
)


def script_of(markdown):
    """The page's code, each line at its number in the page."""
    script = ""
    for block in CODE.finditer(markdown):
        if not block["excuse"]:
            gap = markdown.count("\n", 0, block.start("code")) - script.count("\n")
            script += "\n" * gap + block["code"]
    return script
