"""Checks and tests what differs from a commit, and says what it left out: see CONTRIBUTING.md."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

# The API, the command line, a user's function and a resumed folder, each from end to end.
SMOKE_TESTS = [
    "tests/python/api/test_api.py::test_predict_gives_what_the_command_line_writes",
    "tests/python/project/test_keywords.py::test_the_keyword_types_are_current",
    "tests/python/api/test_wrap.py::test_tokens_are_grouped_by_length_and_put_back_in_order",
    "tests/python/cli/test_command_line.py::test_the_summary_and_the_stats_describe_the_run",
    "tests/python/io/test_resume.py::test_a_folder_of_format_version_1_is_resumed",
]
COMMAND = f"#!{sys.executable}\nfrom stoker.__main__ import main\nraise SystemExit(main())\n"


def run(*command: str | Path, **env: str | Path) -> None:
    if subprocess.run(command, env={**os.environ, **env}).returncode != 0:
        raise SystemExit(f"FAILED: {' '.join(map(str, command))}")


def git(*arguments: str) -> list[str]:
    return subprocess.check_output(["git", *arguments], text=True).splitlines()


def all_suites() -> set[str]:
    return {file.parent.name for file in Path("tests").glob("*/*_test.cpp")}


def suites_for(changed: list[Path]) -> set[str]:
    """The C++ suites that test these files' own layers."""
    names = set()
    for file in changed:
        match file.parts:
            case ("src", "stoker", "backend", "cuda", *_):
                names.add("cuda")
            case ("src", "stoker", "runtime", *_):
                names |= {"runtime", "pipeline"}
            case ("src", "stoker", name, *_) | ("tests", name, *_):
                names.add(name)
    return names & all_suites()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--base", required=True, help="a branch or commit")
    parser.add_argument("--build", type=Path, required=True, help="a configured CMake build")
    parser.add_argument("--clang", required=True)
    options = parser.parse_args()
    build, python = options.build.absolute(), sys.executable
    names = git("diff", "--name-only", "--no-renames", "--merge-base", options.base)
    changed = [*map(Path, names + git("ls-files", "--others", "--exclude-standard"))]
    present = list(filter(Path.exists, changed))

    if files := [file for file in present if file.suffix == ".py"]:
        run("ruff", "format", "--check", "--quiet", *files)
        run("ruff", "check", "--quiet", *files)
    run(python, "tools/check_layers.py")
    run(python, "tools/check_docs.py")
    if files := [file for file in present if file.suffix in {".h", ".cpp", ".cu", ".cuh"}]:
        run("clang-format", "--dry-run", "--Werror", *files)
        check = ["tools/check_standalone.py", "--build", build, "--compiler", options.clang]
        run(python, *check, *files)

    suites = sorted(suites_for(changed))
    run("cmake", "--build", build, "--target", "_native", *(f"{name}_test" for name in suites))
    if suites:
        ctest = ["ctest", "--output-on-failure", "--parallel", str(os.cpu_count())]
        run(*ctest, "--test-dir", build, "--tests-regex", f"^({'|'.join(suites)})$")

    command = build / "stoker"
    command.write_text(COMMAND)
    command.chmod(0o755)
    tests = [file for file in present if file.match("tests/python/*/test_*.py")]
    run("pytest", "-q", *SMOKE_TESTS, *tests, PYTHONPATH=build / "python", STOKER_COMMAND=command)

    print(f"PASSED, for {len(changed)} files that differ from {options.base}. Not run:")
    print(f"  the C++ suites {', '.join(sorted(all_suites() - set(suites))) or '(none)'}")
    print(f"  the Python tests, but for {len(SMOKE_TESTS)} of them and {len(tests)} changed files")
    print("  mypy, clang-tidy, nvcc, the sanitizers and the wheel; .ci/run does everything")


if __name__ == "__main__":
    main()
