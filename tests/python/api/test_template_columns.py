"""The columns that a language model's template names reach it on every route."""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from api_support import stoker
from cluster_support import EXACT, task_case, template_case
from incremental_support import computed_rows, write

TEMPLATE = "{stars} on {day} at {shop}, {paid}:"
PROMPTS = [
    "5 on 2031-05-01 at no. 0, false:",
    "4 on 2031-05-02 at no. 1, false:",
    None,
    "2 on 2031-05-04 at no. 3, true:",
]
OPTIONS = {"labels": ["a", "b"], "quiet": True, **EXACT}


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    return template_case(tmp_path_factory.mktemp("template"))


@pytest.fixture(scope="module")
def folder(case):
    return case[0]


@pytest.fixture(scope="module")
def table(case):
    return case[1].flatten().rename_columns(["id", "day", "paid", "shop", "stars"])


@pytest.fixture(scope="module")
def model(folder):
    with stoker.load(folder, template=TEMPLATE, **OPTIONS) as loaded:
        yield loaded


@pytest.fixture(scope="module")
def expected(model):
    """The scores of the prompts as they are written out above."""
    scores = scores_in(model.predict({"text": PROMPTS}, template="{text}"))
    assert len(set(scores)) == len(PROMPTS)
    return scores


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def scores_in(results, column="confidence"):
    if isinstance(results, str):
        results = pq.read_table(results).sort_by("id")
    assert results["inference_error"].null_count == len(results)
    return results[column].to_pylist()


def write_json(table, path):
    write(path, "".join(json.dumps(row, default=str) + "\n" for row in table.to_pylist()))


def write_workbook(table, path):
    workbook = pytest.importorskip("openpyxl").Workbook()
    for row in [table.column_names, *(list(row.values()) for row in table.to_pylist())]:
        workbook.active.append(row)
    workbook.save(path)


def write_delta(table, path):
    pytest.importorskip("deltalake").write_deltalake(path, table, partition_by=["day"])


WRITERS = {
    "in.parquet": pq.write_table,
    "in.csv": pyarrow.csv.write_csv,
    "in.jsonl": write_json,
    "in.xlsx": write_workbook,
    "delta": write_delta,
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_prompts(name, model, table, expected):
    WRITERS[name](table, name)
    stats = model.run(name, "out", keep=["id"])
    assert scores_in("out") == expected
    assert stats["settings"]["column"] is None


def test_standard_input(run_stoker, folder, table, expected):
    write_json(table, "in.jsonl")
    flags = ["--model", folder, "--labels", "a,b", "--template", TEMPLATE, "--precision", "fp32"]
    flags += [
        "--device",
        "cpu",
        "--input",
        "-",
        "--input-format",
        "jsonl",
        "--output",
        "out.parquet",
    ]
    run_stoker("run", *flags, input=Path("in.jsonl").read_text())
    assert scores_in("out.parquet") == expected


def test_tables_in_memory_keep_their_types(model, table, expected):
    results = model.predict(table)
    assert scores_in(results) == expected
    assert results.select(table.column_names).equals(table)
    assert scores_in(model.predict(table.to_pylist())) == expected
    assert scores_in(model.stream(table.to_batches(1)).read_all()) == expected
    assert model.predict(iter([])).num_rows == 0


def test_a_frame_is_converted_only_where_it_is_read(model, table, expected):
    frame = table.to_pandas().astype({"shop": "category"}).assign(other=object())
    assert frame["stars"].dtype == float
    assert scores_in(model.predict(frame, keep=["id"])) == expected


def test_a_list_of_texts_serves_one_column_of_any_name(model, expected):
    results = model.predict(PROMPTS, template="{review}")
    assert (results.column_names[0], scores_in(results)) == ("review", expected)


def test_column_stands_for_text(model, table, expected):
    template = TEMPLATE.replace("{stars}", "{text}")
    assert scores_in(model.predict(table, template=template, column="stars")) == expected
    with pytest.raises(stoker.UsageError, match=r"`column` is what \{text\} stands for"):
        model.predict(table, column="shop")


def test_a_column_that_cannot_be_used_is_named(model, table):
    with pytest.raises(stoker.UsageError, match=r'`template`.*"town" is not in .*"day", "paid"'):
        model.predict(table, template="{shop} {town}")
    with pytest.raises(stoker.UsageError, match=r'`template`.*"tags" holds list'):
        model.predict({"tags": [["a"]]}, template="{tags}")


def test_an_entailment_model_takes_no_columns(table, tiny_model, tmp_path):
    entailment, _, _ = task_case("zero-shot", tmp_path, tiny_model)
    pq.write_table(table, "in.parquet")
    refusal = r"`template` with \{\w+\} is for a language model"
    with pytest.raises(stoker.UsageError, match=refusal):
        stoker.run(entailment, "in.parquet", "out", template="{text} is {}", **OPTIONS)
    with pytest.raises(stoker.UsageError, match=refusal):
        stoker.load(entailment, **OPTIONS).predict(table, template="{text} is {}")


def test_a_jobs_template_is_for_the_models_that_take_it(
    folder, table, expected, tiny_model, tmp_path
):
    entailment, _, _ = task_case("zero-shot", tmp_path, tiny_model)
    models = {"vector": tiny_model, "nli": entailment, "rating": folder}
    alone = scores_in(stoker.load(entailment, **OPTIONS).predict(table, column="shop"))
    pq.write_table(table, "in.parquet")
    stoker.run(models, "in.parquet", "out", template=TEMPLATE, column="shop", **OPTIONS)
    in_memory = stoker.load(models, template=TEMPLATE, **OPTIONS).predict(table)
    for results in ("out", in_memory):
        assert scores_in(results, "rating_confidence") == expected
        assert scores_in(results, "nli_confidence") == alone


def test_only_rows_that_agree_in_every_column_are_reused(model, table, expected):
    other = table.set_column(2, "paid", pa.array([False] * 4))
    results = model.predict(pa.concat_tables([other, table]))
    assert scores_in(results)[4:] == expected
    assert scores_in(results)[3] != expected[3]


@pytest.mark.parametrize("was_incremental", [False, True])
def test_stored_results_are_found_by_every_column(model, table, expected, was_incremental):
    write("in/a.parquet", table.set_column(2, "paid", pa.array([False] * 4)))
    model.run("in", "out", incremental=was_incremental)
    write("in/a.parquet", table)
    assert computed_rows(model.run("in", "out", incremental=True)) == 1
    assert scores_in("out") == expected


def test_an_added_model_reads_the_rows_of_files_that_have_gone(folder, table, expected, tiny_model):
    write("in/a.parquet", table.slice(0, 3))
    options = {"incremental": True, "missing_files": "keep", **EXACT}
    stoker.run({"vector": tiny_model}, "in", "out", **options)
    Path("in/a.parquet").unlink()
    write("in/b.parquet", table.slice(3))
    models = {"vector": tiny_model, "rating": folder}
    stoker.run(models, "in", "out", template=TEMPLATE, **options | OPTIONS)
    assert scores_in("out", "rating_confidence") == expected


def test_the_doctor_and_the_tuner(model, table):
    pq.write_table(table, "in.parquet")
    findings = stoker.doctor(model, "in.parquet", budget=0.3)
    assert findings["input"]["null_share"] == 0.25
    notes = " ".join(note["text"] for note in findings["notes"])
    assert "tokens at the median" in notes  # A row's prompt is read once, whatever the labels.
    assert "int8" not in notes
    trials = stoker.tune(model, "in.parquet", budget=0.2)["trials"]
    assert trials
    assert not any(trial["failure"] for trial in trials)


def test_a_plan_measures_only_the_templates_columns(tiny_model, table):
    pq.write_table(table.append_column("wide", pa.array(["x" * 10_000] * 4)), "in.parquet")
    models = {"rating": {"model": tiny_model, "template": TEMPLATE}}  # A plan makes no task.
    plan = stoker.plan(model=models, input="in.parquet", cores=4, gpus=1)
    assert 0 < plan["input"]["row_bytes"] < 100
