"""Packs the program, the GPU tests, the wheel and the benchmark into one archive."""

import argparse
import filecmp
import itertools
import json
import os
import random
import re
import shutil
import subprocess
import tarfile
import tempfile
import zipfile
from pathlib import Path

from huggingface_hub import snapshot_download
from tokenizers import BertWordPieceTokenizer

from bench.gpu.sizes import LONG_ROWS, MAX_TOKENS, POSTS, SHORT_ROWS

# It has BERT's vocabulary, so rows are as long as they are for the real models.
VOCABULARY_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
MOST_BYTES = 56 * 2**20
MOST_POST_TOKENS = 500_000
# The rows of one length: their tokens, and how many there are.
EVEN_ROWS = {SHORT_ROWS: (25, 1000), LONG_ROWS: (MAX_TOKENS, 50)}
RUN_SCRIPT = """#!/bin/sh
# The working folder stays the caller's, for --output. The bundle takes its place in sys.path.
exec "${PYTHON:-python3}" -c '
import runpy, sys
sys.path.insert(0, sys.argv.pop(1))
sys.path[:] = filter(None, sys.path)
runpy.run_module("bench.gpu", run_name="__main__")
' "$(dirname "$(readlink -f "$0")")" "$@"
"""


def read_texts(program: Path, model: Path, table: str, column: str) -> list[str]:
    """Through the program, so that any table will do."""
    command: list[str | Path] = [program, "run", "--model", model, "--trivial", "--quiet"]
    command += ["--input", table, "--column", column, "--keep", column, "--output", "-"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        rows = map(json.loads, process.stdout or [])
        texts = [row[column] for row in rows if row["embedding"] is not None]
    if process.returncode != 0 or not texts:
        raise SystemExit(f"{table} gave no texts in the column {column}")
    return texts


def write_data(folder: Path, vocabulary: Path, texts: list[str]) -> None:
    """The rows go with the reference tokenizer's ids, since it may be missing at the other end."""
    folder.mkdir()
    shutil.copy(vocabulary, folder)
    tokenizer = BertWordPieceTokenizer(str(vocabulary))
    tokenizer.enable_truncation(MAX_TOKENS)
    # Shuffled, so that the first few are a fair sample.
    random.Random(0).shuffle(texts)
    rows: dict[str, list[tuple[str, list[int]]]] = {POSTS: []}
    tokens: list[str] = []
    for text in texts:
        encoding = tokenizer.encode(text)
        rows[POSTS].append((text, encoding.ids))
        tokens += encoding.tokens
        if len(tokens) >= MOST_POST_TOKENS:
            break
    # Each of these is one token wherever it stands.
    words = [token for token in tokens if token.isalpha()]
    if not words:
        raise SystemExit("the texts have no word of BERT's vocabulary")
    source = itertools.cycle(words)
    for kind, (length, count) in EVEN_ROWS.items():
        even = [" ".join(itertools.islice(source, length - 2)) for _ in range(count)]
        rows[kind] = [(text, tokenizer.encode(text).ids) for text in even]
    (folder / "rows.json").write_text(json.dumps(rows))


def add_simulated_gpu(source: Path, target: Path) -> None:
    """The build's links are absolute, and the other machine may have no Boost."""
    library = source / "libsimulated_cuda.so"
    target.mkdir()
    shutil.copy(library, target)
    for link in filter(Path.is_symlink, source.rglob("*")):
        link_to(target / library.name, target / link.relative_to(source))
    needed = subprocess.check_output(["ldd", library], text=True)
    for name, path in re.findall(r"(libboost\S+) => (\S+)", needed):
        shutil.copy(path, target / name)


def add_wheel(wheel: Path, bundle: Path) -> None:
    """Unpacked, so that the libraries that the program has too are stored once."""
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(bundle / "site-packages")
    for library in (bundle / "site-packages/stoker/lib").iterdir():
        bundled = bundle / "lib/stoker" / library.name
        if bundled.exists() and filecmp.cmp(library, bundled, shallow=False):
            library.unlink()
            link_to(bundled, library)


def link_to(file: Path, link: Path) -> None:
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(os.path.relpath(file, link.parent))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.gpu.pack", description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help="a CMake build with the tests")
    parser.add_argument("--wheel", type=Path, required=True)
    parser.add_argument("--input", default="examples/posts.jsonl", help="any table")
    parser.add_argument("--column", default="text")
    parser.add_argument("--output", type=Path, default=Path("build/stoker-gpu.tar.gz"))
    options = parser.parse_args()
    if not zipfile.is_zipfile(options.wheel):
        parser.error(f"--wheel {options.wheel} is not a wheel")
    if not (options.build / "tests/cuda/simulated/libsimulated_cuda.so").exists():
        parser.error(f"{options.build} lacks the target simulated_cuda, which needs nvcc")
    return options


def main() -> None:
    options = parse_options()
    files = ["config.json", "tokenizer_config.json", "vocab.txt", "model.safetensors"]
    model = Path(snapshot_download(VOCABULARY_MODEL, allow_patterns=files))
    with tempfile.TemporaryDirectory() as scratch:
        bundle = Path(scratch, "stoker-gpu")
        # The tests come last, since their notices name every library of the program's and more.
        for component in ["program", "gpu_tests"]:
            install = ["cmake", "--install", options.build, "--component", component]
            subprocess.run([*install, "--prefix", bundle], check=True, stdout=subprocess.DEVNULL)
        add_simulated_gpu(options.build / "tests/cuda/simulated", bundle / "simulated")
        add_wheel(options.wheel, bundle)
        for library in [*bundle.rglob("libarrow_*")]:  # For object stores, which no step reads.
            library.unlink()
        texts = read_texts(bundle / "bin/stoker", model, options.input, options.column)
        write_data(bundle / "data", model / "vocab.txt", texts)
        sources = Path(__file__).parents[1]
        shutil.copytree(sources, bundle / "bench", ignore=shutil.ignore_patterns("__pycache__"))
        (bundle / "run").write_text(RUN_SCRIPT)
        (bundle / "run").chmod(0o755)
        with tarfile.open(options.output, "w:gz", compresslevel=6) as archive:
            archive.add(bundle, bundle.name)

    size = options.output.stat().st_size
    if size >= MOST_BYTES:
        options.output.unlink()
        raise SystemExit(f"the archive had {size / 2**20:.1f} MiB; is the wheel from this build?")
    print(f"{options.output}: {size / 2**20:.1f} MiB, with {options.wheel.name}")
    if "abi3" not in options.wheel.name:
        print(
            "WARNING: that wheel serves one version of Python. Under any other, the package and "
            "the adapters go untested; see docs/gpu-benchmark.md."
        )


if __name__ == "__main__":
    main()
