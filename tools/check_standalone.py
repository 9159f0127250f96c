"""Checks that each C++ and CUDA file, headers included, compiles on its own.

A unity build cannot show that, since each file sees what the files before it included.

Nearly all of the time would go on libraries' headers, so those are precompiled. A file is given
only headers that it includes anyway, directly or not, so no missing include is hidden.
"""

import argparse
import functools
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

FOLDERS = ["src", "python", "tests", "bench"]
# The build itself compiles each .cu file alone.
SUFFIXES = {".h", ".cpp", ".cuh"}
NEEDS_TOOLKIT = re.compile(r"\.cuh$|/cuda/kernels/image\.cpp$|tests/cuda/toolkit/")


def flags_of(build: Path) -> list[str]:
    """The macros and include folders of all targets, since precompiled headers are shared."""
    flags: dict[str, None] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        if "nanobind" in entry["file"]:  # Its own source is built with other macros.
            continue
        words = shlex.split(entry["command"].replace("-isystem ", "-isystem"))
        flags |= {word: None for word in words if word.startswith(("-D", "-I", "-isystem"))}
    return ["-std=c++20", "-w", *flags]


class Group(NamedTuple):
    """Files that share one precompiled header."""

    headers: list[str]
    files: list[Path]


class Checker:
    def __init__(self, compiler: str, flags: list[str]) -> None:
        self.command = [compiler, *flags]
        self.folders = [Path(flag[2:]) for flag in flags if flag.startswith("-I")]
        self.libraries_of = functools.cache(self._libraries_of)
        self.files_read_by = functools.cache(self._files_read_by)

    def _libraries_of(self, file: Path) -> frozenset[str]:
        """The <headers> that the file reaches before any macro or condition that may alter them."""
        found: set[str] = set()
        for directive in re.findall(r"^#(?!pragma once).*", file.read_text(), re.MULTILINE):
            if not (included := re.match(r'#include ([<"])(.*?)[>"]', directive)):
                break
            if included[1] == "<":
                found.add(included[2])
            else:
                paths = (folder / included[2] for folder in [file.parent, *self.folders])
                found = found.union(*map(self.libraries_of, filter(Path.exists, paths)))
        return frozenset(found)

    def _files_read_by(self, header: str) -> dict[str, int]:
        """With their sizes."""
        command = [*self.command, "-M", "-MG", "-xc++", "-"]
        rule = subprocess.run(command, input=f"#include <{header}>", capture_output=True, text=True)
        files = filter(Path.is_file, map(Path, rule.stdout.split()))
        return {str(file.resolve()): file.stat().st_size for file in files}

    def groups(self, files: list[Path]) -> Iterator[Group]:
        headers = set[str]().union(*map(self.libraries_of, files))
        reads = {name: set(self.files_read_by(name)) for name in headers}
        allowed = {}
        for file in files:
            read = set[str]().union(*(reads[name] for name in self.libraries_of(file)))
            allowed[file] = {name for name in headers if reads[name] and reads[name] <= read}
        return self._split(allowed, [])

    def _split(self, allowed: dict[Path, set[str]], shared: list[str]) -> Iterator[Group]:
        """Splits off the files that have more in common than `shared`, for as long as that pays.

        `allowed` has the headers that each file may be given.
        """
        loaded = {file: size for name in shared for file, size in self.files_read_by(name).items()}

        def bytes_saved(header: str) -> int:
            users = sum(header in headers for headers in allowed.values())
            added = sum(n for file, n in self.files_read_by(header).items() if file not in loaded)
            # Precompiling costs about as much as parsing twice.
            return users * added - 2 * (sum(loaded.values()) + added)

        while headers := sorted(set[str]().union(*allowed.values())):
            if bytes_saved(best := max(headers, key=bytes_saved)) <= 0:
                break
            users = {file: allowed.pop(file) for file in list(allowed) if best in allowed[file]}
            yield from self._split(users, sorted(set.intersection(*users.values())))
        if allowed:
            yield Group(shared if len(allowed) > 2 else [], list(allowed))

    def errors_in(self, group: Group) -> list[str]:
        with tempfile.TemporaryDirectory() as scratch:
            source, output = Path(scratch, "libraries.h"), f"{scratch}/libraries.pch"
            source.write_text("".join(f"#include <{header}>\n" for header in group.headers))
            precompile = ["-fpch-instantiate-templates", "-xc++-header", str(source), "-o", output]
            subprocess.run([*self.command, *precompile], check=True)
            flags = ["-fsyntax-only", "-ferror-limit=3", "-include-pch", output, "-xc++"]
            return [errors_of(file, [*self.command, *flags]) for file in group.files]


def errors_of(file: Path, command: list[str]) -> str:
    result = subprocess.run([*command, file], capture_output=True, text=True)
    return f"{file} does not compile on its own:\n{result.stderr}" if result.returncode else ""


def violations(files: list[Path], build: Path, compiler: str, jobs: int) -> Iterator[str]:
    nvcc = re.search(r"STOKER_NVCC:\w+=(/.*)", (build / "CMakeCache.txt").read_text())
    flags = flags_of(build)
    has_toolkit = any(flag.startswith("-DSTOKER_CUBLASLT") for flag in flags)
    if not has_toolkit and (left_out := [f for f in files if NEEDS_TOOLKIT.search(str(f))]):
        print(f"Without the CUDA toolkit, {len(left_out)} files are not checked")
        files = [file for file in files if file not in left_out]
    kernels = [file for file in files if file.suffix == ".cuh"]
    checker = Checker(compiler, flags)
    groups = checker.groups([file for file in files if file not in kernels])
    with ThreadPoolExecutor(jobs) as pool:
        for errors in pool.map(checker.errors_in, sorted(groups, key=lambda g: -len(g.files))):
            yield from filter(None, errors)
        if nvcc:
            command = [nvcc[1], "--ptx", "-arch=compute_80", "--expt-relaxed-constexpr", "-w"]
            command += ["-std=c++20", "-Isrc", "-o", os.devnull, "-x", "cu"]
            yield from filter(None, pool.map(lambda file: errors_of(file, command), kernels))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", type=Path, nargs="*", default=map(Path, FOLDERS))
    parser.add_argument("--build", type=Path, required=True, help="a configured CMake build")
    parser.add_argument("--compiler", default="clang++-19")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    options = parser.parse_args()
    files = []
    for path in options.paths:
        if not path.exists():
            parser.error(f"{path} does not exist")
        files += [file for file in [path, *sorted(path.rglob("*"))] if file.suffix in SUFFIXES]
    errors = list(violations(files, options.build, options.compiler, options.jobs))
    sys.exit("\n".join(errors) or None)


if __name__ == "__main__":
    main()
