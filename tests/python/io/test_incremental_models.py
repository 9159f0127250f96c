"""Incremental runs with several models, and models that are added, removed or changed."""

from pathlib import Path

import pyarrow as pa
import pytest
from api_support import stoker
from cluster_support import EXACT
from incremental_support import (
    Shouter,
    assert_as_from_scratch,
    posts,
    rows_in,
    texts,
    write,
)
from numbered_job import identities_in


@pytest.fixture(autouse=True)
def shouters(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("in/a.jsonl", posts(range(3)))
    write("in/b.jsonl", posts(range(3, 6)))
    return {name: Shouter(version=name) for name in "abc"}


@pytest.fixture
def update(shouters):
    """update("ab") runs those models, and gives the texts that each computed."""

    def run(names, **options):
        for name in names:
            shouters[name].seen.clear()
        options = {"incremental": True, "part_rows": 4, "partitions": 1, **options}
        stoker.run({name: shouters[name].model for name in names}, "in", "out", **options)
        return [sorted(shouters[name].seen) for name in names]

    return run


def assert_all_have_shouted(names, numbers):
    assert rows_in() == [
        row | {f"{name}_loud": row["text"].upper() for name in names} | {"inference_error": None}
        for row in posts(numbers)
    ]


@pytest.mark.parametrize("was_incremental", [False, True])
@pytest.mark.parametrize("names", ["ab", "ba", "cab"])
def test_only_an_added_model_computes_the_old_rows(update, names, was_incremental):
    update("a", incremental=was_incremental)
    with pytest.raises(stoker.OutputError, match="incremental"):
        update(names, incremental=False)
    write("in/c.jsonl", posts([6]))
    assert update(names) == [texts([6] if name == "a" else range(7)) for name in names]
    assert_all_have_shouted(names, range(7))
    assert update(names) == [[]] * len(names)


@pytest.mark.parametrize("was_incremental", [False, True])
@pytest.mark.parametrize("keep", [None, []])
def test_an_unnamed_model_gets_a_name_and_a_neighbour(tiny_model, shouters, keep, was_incremental):
    options = {"column": "text", "keep": keep, **EXACT}
    stoker.run(tiny_model, "in", "out", incremental=was_incremental, **options)
    with stoker.load({"a": shouters["a"].model, "tiny": tiny_model}, **options) as both:
        stats = both.run("in", "out", incremental=True)
        assert [model["reused_rows"] for model in stats["models"]] == [0, 6]
        assert stats["models"][1]["tokens"] == 0
        assert_as_from_scratch(both)


@pytest.mark.parametrize("is_named", [False, True])
@pytest.mark.parametrize("gone", ["a", "ab"])
def test_an_added_model_computes_kept_rows_from_their_columns(update, shouters, gone, is_named):
    update("a") if is_named else shouters["a"].update()
    for name in gone:
        Path(f"in/{name}.jsonl").unlink()
    assert update("ba", missing_files="keep") == [texts(range(6)), []]
    assert_all_have_shouted("ab", range(6))


def test_a_model_cannot_be_added_to_kept_rows_without_its_column(update):
    update("a", keep=["id"])
    Path("in/a.jsonl").unlink()
    before = identities_in(Path("out"))
    with pytest.raises(stoker.UsageError, match=r'b.*cannot be added.*column "text"'):
        update("ab", keep=["id"], missing_files="keep")
    assert identities_in(Path("out")) == before
    assert update("ab", keep=["id"], missing_files="drop") == [[], texts(range(3, 6))]


@pytest.mark.parametrize(
    ("names", "reason"), [("a", r"\bb\b"), ("ac", r"\bb\b"), ("ba", "order"), ("cad", r"\bb\b")]
)
def test_models_are_not_removed_replaced_or_reordered(update, shouters, names, reason):
    shouters["d"] = Shouter(version="d")
    update("ab")
    before = identities_in(Path("out"))
    with pytest.raises(stoker.OutputError, match=f"different job \\(.*{reason}.*overwrite"):
        update(names)
    assert identities_in(Path("out")) == before
    assert update(names, overwrite=True) == [texts(range(6))] * len(names)
    assert_all_have_shouted(names, range(6))


@pytest.mark.parametrize("names", ["a", "ab"])
def test_a_changed_model_is_refused(update, shouters, names):
    update("a")
    shouters["a"] = Shouter(version="later")
    with pytest.raises(stoker.OutputError, match=r"different job.*version"):
        update(names)


def test_a_function_needs_a_version():
    with pytest.raises(stoker.UsageError, match=r"incremental.* needs .*version"):
        Shouter(version=None).update()


@pytest.mark.parametrize("is_cleared", [False, True])
def test_only_the_model_that_failed_tries_again(update, shouters, is_cleared):
    options = {"max_errors": "100%", "missing_files": "keep"}
    shouters["a"].failing = {"post 1", "post 2"}
    shouters["b"].failing = {"post 1"}
    update("ab", **options)
    if is_cleared:
        Path("in/a.jsonl").unlink()
    shouters["a"].failing = set()
    assert update("cab", **options) == [texts(range(6)), texts([1, 2]), []]
    errors = [row["inference_error"] for row in rows_in() if row["inference_error"]]
    assert errors == ["b: TimeoutError: no answer"]
    shouters["b"].failing = set()
    assert update("cab", **options) == [[], [], texts([1])]
    assert_all_have_shouted("abc", range(6))


def learning(results, version=1):
    """A function whose columns stoker has to learn. `results` gives one row's, for a text."""

    def run(text):
        return pa.Table.from_pylist([results(each) for each in text])

    return stoker.wrap(lambda: run, column="text", version=version, threads=2)


def test_a_function_is_held_to_the_columns_of_its_first_run():
    write("in/a.jsonl", posts([0]))
    write("in/b.jsonl", posts([1]))
    learning(lambda _: {"a": 1.5, "b": 2}).run("in", "out", incremental=True)

    write("in/b.jsonl", posts([2]))
    with pytest.raises(stoker.ModelError, match=r"\(b\) where \(a, b\) were expected"):
        learning(lambda _: {"b": 2}).run("in", "out", incremental=True)

    learning(lambda _: {"b": 3, "a": 0}).run("in", "out", incremental=True)
    assert [(row["id"], row["a"], row["b"]) for row in rows_in()] == [(2, 0.0, 3), (0, 1.5, 2)]


def test_a_function_that_has_learned_other_columns_is_refused():
    write("in/a.jsonl", posts([0]))
    learning(lambda _: {"a": 1, "b": 2}).run("in", "out", incremental=True)
    other = learning(lambda _: {"b": 2, "a": 1})
    other.run("in", "elsewhere")
    with pytest.raises(stoker.OutputError, match=r"the results were .* and are now"):
        other.run("in", "out", incremental=True)


def test_a_function_is_added_to_an_emptied_input_only_with_its_columns():
    Path("in/b.jsonl").unlink()
    path = write("in/a.jsonl", posts([0]))
    learning(lambda _: {"a": 1}).run("in", "out", incremental=True)
    path.unlink()

    def add(second):
        models = {"one": learning(lambda _: {"a": 1}), "two": second}
        stoker.run(models, "in", "out", incremental=True, missing_files="keep")

    with pytest.raises(stoker.UsageError, match=r"model two: .*returns"):
        add(learning(lambda _: {"b": 2}, version=2))
    add(Shouter().model)
    assert [(row["one_a"], row["two_loud"]) for row in rows_in()] == [(1, "POST 0")]
