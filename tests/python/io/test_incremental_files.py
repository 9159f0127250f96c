"""Which files an incremental run takes for new, changed, missing or moved."""

import os
import shutil
from pathlib import Path

import pytest
from api_support import stoker
from incremental_support import Shouter, post, posts, rows_in, shouted, texts, write
from numbered_job import identities_in, job_arguments, parts_in


@pytest.fixture(autouse=True)
def job(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Shouter()


@pytest.fixture
def done(job):
    """The job, after a run over the posts 0 to 5 in a.jsonl and 6 to 9 in b.jsonl."""
    write("in/a.jsonl", posts(range(6)))
    write("in/b.jsonl", posts(range(6, 10)))
    assert job.update() == texts(range(10))
    return job


def test_a_run_with_nothing_to_do_writes_nothing(done):
    before = identities_in(Path("out"))
    assert done.update() == done.update(incremental=False) == []
    assert (done.stats["rows"], done.stats["resumed_rows"]) == (0, 10)
    assert identities_in(Path("out")) == before


def test_a_new_file_leaves_the_old_parts_alone(done):
    old = {part.name: identities_in(Path("out"))[part.name] for part in parts_in(Path("out"))}
    write("in/0-sorts-first.jsonl", posts([10, 11]))
    write("in/empty.jsonl", [])
    assert done.update() == texts([10, 11])
    assert (done.stats["rows"], done.stats["resumed_rows"]) == (2, 10)
    assert done.stats["input_files"]["added"] == done.stats["input_files"]["unchanged"] == 2
    assert old.items() <= identities_in(Path("out")).items()
    assert rows_in() == shouted(posts(range(12)))
    assert done.update() == []


def test_an_edit_of_the_same_size_and_time(done):
    before = Path("in/a.jsonl").stat()
    rows = [*posts(range(4)), {"id": 4, "text": "edit 4"}, {"id": 7, "text": "post 5"}]
    os.utime(write("in/a.jsonl", rows), ns=(before.st_atime_ns, before.st_mtime_ns))
    assert Path("in/a.jsonl").stat().st_size == before.st_size
    assert done.update() == ["edit 4"]
    assert rows_in() == shouted(rows + posts(range(6, 10)))


@pytest.mark.parametrize("numbers", [[*range(6), 20, 21], [5, 1], [], [3, 3, 3]])
def test_a_file_that_grows_or_shrinks(done, numbers):
    write("in/a.jsonl", posts(numbers))
    assert done.update() == texts(n for n in numbers if n > 9)
    assert rows_in() == shouted(posts([*numbers, *range(6, 10)]))


def test_a_missing_file_stops_the_run_until_it_is_told(done):
    Path("in/a.jsonl").unlink()
    write("in/c.jsonl", posts([10]))
    before = identities_in(Path("out"))
    with pytest.raises(stoker.InputError, match=r"1 file \(.*a\.jsonl\).*keep.*drop.* 6 rows"):
        done.update()
    assert identities_in(Path("out")) == before
    assert done.update(missing_files="drop") == texts([10])
    assert rows_in() == shouted(posts(range(6, 11)))


def test_the_command_names_the_flags(tiny_model, run_stoker):
    arguments = job_arguments(tiny_model, "in", "out")
    write("in/a.jsonl", posts([0]))
    run_stoker(*arguments)
    write("in/b.jsonl", posts([1]))
    assert "up to date with --incremental" in run_stoker(*arguments, status=None).stderr
    run_stoker(*arguments, "--incremental")
    Path("in/a.jsonl").rename("in/c.jsonl")
    refusal = run_stoker(*arguments, status=None).stderr
    assert "1 new file (" in refusal
    assert "up to date with --incremental" in refusal
    refusal = run_stoker(*arguments, "--incremental", status=None).stderr
    assert "--missing-files keep leaves their rows" in refusal
    assert "--missing-files drop removes 1 row" in refusal


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"output": "out.parquet"}, stoker.UsageError, "incremental.* folder"),
        ({"limit": 3}, stoker.UsageError, "limit"),
        ({"incremental": False, "missing_files": "keep"}, stoker.UsageError, "incremental"),
        ({"keep": ["id"]}, stoker.OutputError, "different job.*keep"),
        ({"prefix": "p_"}, stoker.OutputError, "different job.*prefix"),
        ({"source": "typo", "missing_files": "drop"}, stoker.InputError, "typo does not exist"),
    ],
)
def test_refusals_change_nothing(done, options, error, message):
    before = identities_in(Path("out"))
    with pytest.raises(error, match=message):
        done.update(**options)
    assert identities_in(Path("out")) == before


@pytest.mark.parametrize("source", ["in", "in/*.jsonl"])
def test_a_landing_folder_that_is_emptied_each_day(job, source):
    for day in range(3):
        file = write(f"in/{day}.jsonl", posts([2 * day, 2 * day + 1]))
        assert job.update(source, missing_files="keep") == texts([2 * day, 2 * day + 1])
        file.unlink()
    assert job.update(source, missing_files="keep") == job.update(source) == []
    assert rows_in() == shouted(posts(range(6)))

    assert job.update(source, missing_files="drop") == []
    assert rows_in() == []
    write("in/9.jsonl", posts([9]))
    assert job.update(source) == texts([9])
    assert rows_in() == shouted(posts([9]))


def test_kept_rows_outlive_the_part_that_they_share(job):
    for number in range(3):
        write(f"in/{number}.jsonl", posts([number]))
    job.update(partitions=1)
    Path("in/0.jsonl").unlink()
    write("in/1.jsonl", posts([11]))
    assert job.update(missing_files="keep") == texts([11])
    assert rows_in() == shouted(posts([0, 11, 2]))


@pytest.mark.parametrize("numbers", [range(6), [0, 20]])
def test_a_kept_file_that_comes_back_replaces_its_rows(done, numbers):
    Path("in/a.jsonl").unlink()
    done.update(missing_files="keep")
    write("in/a.jsonl", posts(numbers))
    assert done.update() == texts(n for n in numbers if n > 9)
    assert rows_in() == shouted(posts([*numbers, *range(6, 10)]))
    Path("in/a.jsonl").unlink()
    with pytest.raises(stoker.InputError, match="no longer has"):
        done.update()


def expanded(pattern):
    return sorted(Path().glob(pattern))


def test_a_list_of_files_whose_common_folder_changes(job):
    for count, name in enumerate(["2026/12/a", "2026/12/b", "2026/11/a", "2027/01/a"], 1):
        write(f"in/{name}.jsonl", posts([count]))
        assert job.update(expanded("in/*/*/*")) == texts([count])
        assert job.stats["rows"] == 1
    for source in ["in", "in/**/*.jsonl", Path("in").absolute(), "./in/../in/"]:
        job.update(source)
        assert job.stats["rows"] == 0
    assert rows_in() == shouted(posts(range(1, 5)))


def dated(days):
    return shouted({**post(day), "day": str(day)} for day in days)


@pytest.mark.parametrize("source", ["in", "in/day=*", "in/*/*.jsonl"])
def test_folders_that_are_columns(job, source):
    for day in range(3):
        write(f"in/day={day}/part-0.jsonl", posts([day]))
        assert job.update(source) == texts([day])
    assert rows_in() == dated(range(3))
    Path("in/day=2").rename("in/day=7")
    assert job.update(source, missing_files="drop") == []
    assert rows_in() == shouted({**post(n), "day": day} for n, day in enumerate("017"))


def test_a_shells_pattern_that_matches_one_folder_on_some_days(job):
    """One plain path is the table's root, so its key=value folders are no columns by themselves."""
    for day in range(2):
        write(f"in/day={day}/part-0.jsonl", posts([day]))
        assert job.update(expanded("in/day=*")) == texts([day])
    assert rows_in() == dated(range(2))

    shutil.rmtree("in")
    write("in/day=2/part-0.jsonl", posts([2]))
    assert job.update(expanded("in/day=*"), missing_files="keep") == texts([2])
    assert rows_in() == dated(range(3))


@pytest.mark.parametrize("move", [os.rename, shutil.copytree])
def test_an_input_that_has_moved(done, move):
    move("in", "elsewhere")
    write("elsewhere/c.jsonl", posts([10]))
    assert done.update("elsewhere", missing_files="keep") == texts([10])
    assert rows_in() == shouted(posts(range(11)))
    Path("out").rename("moved")
    done.update("elsewhere", "moved")
    assert done.stats["rows"] == 0


def test_an_input_of_which_only_half_is_the_same_elsewhere_is_asked_about(done):
    Path("in").rename("elsewhere")
    write("elsewhere/a.jsonl", posts([0, 20]))
    with pytest.raises(stoker.InputError, match="no longer has 2 files"):
        done.update("elsewhere")
    assert done.update("elsewhere", missing_files="drop") == texts([20])
    assert rows_in() == shouted(posts([0, 20, *range(6, 10)]))


@pytest.mark.parametrize("empty_files", [0, 2])
@pytest.mark.parametrize("second", [[3, 4], [3, 4, 5]], ids=["same size", "other size"])
def test_another_days_files_of_the_same_names_have_not_moved(job, second, empty_files):
    for day, numbers in [(1, [1, 2]), (2, second)]:
        write(f"day{day}/part-0.csv", "id,text\n" + "".join(f"{n},post {n}\n" for n in numbers))
        for number in range(empty_files):
            write(f"day{day}/part-{number + 1}.csv", "id,text\n")
    job.update("day1")
    with pytest.raises(stoker.InputError, match=r"no longer has .*day1/part-0\.csv"):
        job.update("day2")
    assert job.update("day2", missing_files="keep") == texts(second)
    assert sorted(row["text"] for row in rows_in()) == texts([1, 2, *second])


def test_names_that_are_not_utf8_or_look_encoded(job):
    names = [os.fsdecode(name) for name in [b"\xff", b"\xfe", b"%FF", b"%25FF", "é\n".encode()]]
    for number, name in enumerate(names):
        write(f"in/{name}/{name}.jsonl", posts([number]))
        assert job.update() == texts([number])
        assert job.stats["rows"] == 1
    shutil.rmtree(f"in/{names[0]}")
    with pytest.raises(stoker.InputError, match="no longer has 1 file"):
        job.update()
    assert stoker.status("out", "in")["incremental"]["refusal"]
    assert job.update(missing_files="drop") == []
    assert rows_in() == shouted(posts(range(1, 5)))


@pytest.mark.parametrize("pattern", ["typo/*.jsonl", "in/*.jsnol"])
def test_a_mistyped_pattern_does_not_empty_the_table(done, pattern):
    with pytest.raises(stoker.InputError, match="no file matches"):
        done.update(pattern, missing_files="drop")
    assert rows_in() == shouted(posts(range(10)))


def test_a_file_that_goes_before_its_run_has_finished_is_not_passed_over(done, caplog):
    path = write("in/c.jsonl", posts(range(10, 20)))
    done.update(shard="0/2")
    path.unlink()
    with pytest.raises(stoker.InputError, match=r"did not finish.*c\.jsonl"):
        done.update()
    done.update(missing_files="keep")
    assert "c.jsonl; that run's rows of them cannot be kept" in caplog.text
    assert rows_in() == shouted(posts(range(10)))


def test_a_late_shard_with_no_rows_leaves_the_folder_complete(done):
    write("in/c.jsonl", posts([10]))
    assert done.update(shard="1/2") == []
    assert rows_in() == shouted(posts(range(10)))


def test_the_hidden_manifest_of_a_killed_run_is_removed(done):
    name = "._stoker-000003-0123456789abcdef.parquet.0123456789abcdef.stoker-tmp"
    leftover = write(f"out/{name}", "PAR1")
    done.update()
    assert not leftover.exists()


@pytest.mark.parametrize(
    ("first", "later", "text"),
    [
        ("good day\nbad day\n", "well,that was bad\nyes,we won\n", "well,that was bad"),
        ("good day,1\nbad day,2\n", "me;you,4\nx;y,5\n", "me;you"),
    ],
)
def test_files_without_a_header_keep_their_delimiter(first, later, text):
    job = Shouter(columns=["_c0"])
    write("in/a.csv", first)
    job.update(no_header=True, keep=["_c0"])
    job.update(no_header=True, keep=["_c0"])
    write("in/b.csv", later)
    assert text in job.update(no_header=True, keep=["_c0"])


def test_a_widening_that_would_change_a_stored_value_blames_the_new_files(job):
    rows = [{"id": 1234567890123456789, "text": "a"}]
    write("in/a.jsonl", rows)
    job.update()
    path = write("in/b.jsonl", [{"id": 1.5, "text": "b"}])
    with pytest.raises(stoker.InputError, match='the new files need the column "id" to be double'):
        job.update()
    path.unlink()
    job.update(missing_files="keep")
    assert rows_in() == shouted(rows)


@pytest.mark.parametrize("incremental", [False, True])
def test_a_marker_above_an_unfinished_job_is_not_its_own(job, incremental):
    write("in/a.jsonl", posts(range(10)))
    job.update(output="table/day=1", incremental=incremental, shard="0/2")
    write("table/_SUCCESS", "")
    with pytest.raises(stoker.InputError, match="unfinished"):
        job.update("table", "again", keep=["id"])
