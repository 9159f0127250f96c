"""The repository's own checks fail when they should."""

import json
import re
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest

CHECKOUT = Path(__file__).parents[3]


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def violations(tool, root, files):
    write(root, files)
    return list(runpy.run_path(CHECKOUT / "tools" / tool)["violations"](root))


def test_a_layer_may_not_include_a_later_one(tmp_path):
    files = {
        "CMakeLists.txt": "set(STOKER_LAYERS base job)",
        "src/stoker/base/a.h": '#include "stoker/base/b.h"\n#include "stoker/job/c.h"',
        "src/stoker/base/b.h": '#include "../job/c.h"',
        "src/stoker/job/c.h": '#include "stoker/base/a.h"',
        "src/stoker/stray/d.h": "",
    }
    assert violations("check_layers.py", tmp_path, files) == [
        "src/stoker/base/a.h:2: base may not include job",
        "src/stoker/base/b.h:1: base may not include a path with ..",
        "src/stoker/stray/d.h: stray is not in STOKER_LAYERS",
    ]


def test_docs_may_not_point_at_nothing(tmp_path):
    files = {
        "README.md": "[a](docs/a.md#the-title) `docs/*.md` `vectors/` [b](https://example.com)",
        "docs/a.md": "# The title\n[a](b.md) [b](../README.md#absent) `src/absent.h`",
    }
    assert violations("check_docs.py", tmp_path, files) == [
        "docs/a.md:2: the link b.md leads nowhere",
        "docs/a.md:2: the link ../README.md#absent leads nowhere",
        "docs/a.md:2: src/absent.h does not exist",
    ]


@pytest.mark.skipif(not shutil.which("clang++-19"), reason="`make clang` installs clang")
def test_a_file_may_not_lean_on_the_includes_of_others(tmp_path):
    """The good files share a precompiled <vector>, which must not reach the others."""
    sources = {
        "list.h": "#pragma once\n#include <vector>\nusing List = std::vector<int>;",
        **{f"good_{n}.cpp": '#include "list.h"\nList list;' for n in range(4)},
        "lacks_a_library.h": "std::vector<int> list();",
        "lacks_our_header.cpp": "#include <vector>\nList list;",
        "lacks_a_branch.h": "#if 0\n#include <vector>\n#endif\nstd::vector<int> list();",
    }
    commands = json.dumps([{"file": "good_0.cpp", "command": f"c++ -I{tmp_path} -c good_0.cpp"}])
    write(tmp_path, {**sources, "compile_commands.json": commands, "CMakeCache.txt": ""})
    tool = runpy.run_path(CHECKOUT / "tools" / "check_standalone.py")
    files = [tmp_path / name for name in sources]

    groups = tool["Checker"]("clang++-19", tool["flags_of"](tmp_path)).groups(files)
    assert ["vector"] in [group.headers for group in groups]
    errors = tool["violations"](files, tmp_path, "clang++-19", jobs=1)
    failed = {Path(error.split(" does not compile")[0]).name for error in errors}
    assert failed == {name for name in sources if name.startswith("lacks")}


def test_quick_runs_the_suites_of_the_changed_layers(monkeypatch):
    monkeypatch.chdir(CHECKOUT)
    quick = runpy.run_path("tools/quick.py")
    changed = ["src/stoker/text/a.h", "src/stoker/backend/cuda/b.cpp", "tests/job/c.h", "README.md"]
    changed += ["tests/python/conftest.py"]
    assert quick["suites_for"]([*map(Path, changed)]) == {"text", "cuda", "job"}
    for test in quick["SMOKE_TESTS"]:
        file, name = test.split("::")
        assert f"def {name}(" in Path(file).read_text()


@pytest.mark.parametrize(
    ("values", "labels", "precision", "complaint"),
    [
        ([[2, 1e-4]], None, "fp32", None),
        ([[1, 2e-4]], None, "fp32", "largest_error"),
        ([[1, 0.04]], None, "16-bit", None),
        ([[1, 0.05]], None, "16-bit", "lowest_cosine"),
        ([[1, np.nan]], None, "16-bit", "finite"),
        ([[1, 0], [1, 0]], None, "16-bit", "every row"),
        ([0.8], ["good"], "16-bit", None),
        ([0.8], ["good"], "fp32", "largest_error"),
        ([0.9], ["bad"], "fp32", "labels_kept"),
    ],
)
def test_the_benchmark_refuses_wrong_results(monkeypatch, values, labels, precision, complaint):
    monkeypatch.syspath_prepend(CHECKOUT)
    from bench.harness.accuracy import check
    from bench.harness.workload import Results

    results = Results(np.array(values), labels)
    reference = Results(np.array([0.9]), ["good"]) if labels else Results(np.array([[1, 0]]))
    if complaint is None:
        assert "largest_error" in check("rival", results, reference, precision)
    else:
        with pytest.raises(SystemExit, match=complaint):
            check("rival", results, reference, precision)


def test_nobody_is_told_to_fetch_stoker_by_name():
    """On PyPI the name belongs to another project."""
    by_name = re.compile(
        r"stoker\[\w|(pip|uv|pipx) (install|add)\b[^\n|`#]* ['\"]?stoker(?![\w./-])"
    )
    assert by_name.search("run pip install -U stoker, or")
    assert by_name.search("'stoker[cuda]'")
    patterns = ["*.md", "docs/**/*.md", "examples/**/*.py", "python/**/*.py", "src/**/*.cpp"]
    files = [file for pattern in patterns for file in CHECKOUT.glob(pattern)]
    assert [str(file) for file in files if by_name.search(file.read_text())] == []
