"""What the tests of the Python API share."""

import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import numpy as np
import pytest

stoker = pytest.importorskip("stoker", reason="the wheel is not installed")

PATIENCE_SECONDS = 60


def assert_same_vectors(actual, expected):
    """Rows without a result are NaN, and must be the same rows."""
    assert not np.isnan(expected).all()
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, atol=1e-5, rtol=0)


def thread_names():
    names = []
    for task in Path("/proc/self/task").iterdir():
        try:
            names.append((task / "comm").read_text().strip())
        except OSError:  # The thread has just ended.
            continue
    return names


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def run_script(code, *arguments, env=None, **options):
    """Runs the code in a new interpreter, which must succeed, and gives its CompletedProcess."""
    result = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)],
        **{"capture_output": True, "text": True, "timeout": 300, **options},
        env={**os.environ, **(env or {})},
    )
    assert result.returncode == 0, result.stderr
    return result
