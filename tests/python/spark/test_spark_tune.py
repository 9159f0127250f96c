"""stoker.spark.tune: its search on a clock that is made up, and its trials on a real cluster."""

import functools
import itertools
import json
import random
from dataclasses import replace

import pytest
from api_support import stoker
from cluster_support import run_examples, write_files

PARTITION_BYTES = "spark.sql.files.maxPartitionBytes"
BATCH_ROWS = "spark.sql.execution.arrow.maxRecordsPerBatch"


class TestSearch:
    STEPS = (
        lambda leader: [replace(leader, tasks_per_gpu=tasks) for tasks in (2, 4)],
        lambda leader: [replace(leader, partitions=count) for count in (8, 16, 32)],
    )

    def search(self, seconds_of, budget=1000, noise=0.03, seed=0):
        """The search, its leader, the gain that it proved, and the time that it took."""
        from stoker.spark._trials import Choice, Timing
        from stoker.spark._tune import _search

        now, generator = [0], random.Random(seed)

        def measure(choice):
            seconds = seconds_of(choice)
            if seconds is None:
                return Timing(failure="out of memory")
            seconds *= generator.lognormvariate(0, noise)
            now[0] += seconds
            return Timing(1000, seconds)

        result = _search(Choice(), self.STEPS, measure, lambda: now[0], budget)
        return result, result.leader, result.gain, now[0]

    def test_gains_add_up_and_a_failure_is_survived(self):
        def seconds(choice):
            if choice.tasks_per_gpu == 4:
                return None
            return 12 / (choice.tasks_per_gpu or 1) / (1.5 if choice.partitions == 16 else 1)

        _, leader, gain, _ = self.search(seconds)
        assert (leader.tasks_per_gpu, leader.partitions) == (2, 16)
        assert gain["least"] < 3 < gain["most"]

    @pytest.mark.parametrize("failing", range(1, 12))
    def test_a_trial_that_fails_once_gives_no_false_gain(self, failing):
        calls = itertools.count()

        def seconds(choice):
            return None if next(calls) == failing else 12 / min(choice.tasks_per_gpu or 1, 2)

        _, _, gain, _ = self.search(seconds, noise=0)
        assert gain is None or gain["factor"] == pytest.approx(2)

    def test_an_interruption_ends_the_search(self):
        def seconds(choice):
            if choice.partitions == 16:
                raise KeyboardInterrupt
            return 10

        with pytest.raises(KeyboardInterrupt):
            self.search(seconds)

    def test_noise_is_not_taken_for_a_gain(self):
        outcomes = [self.search(lambda choice: 10, noise=0.15, seed=seed) for seed in range(200)]
        lucky = [gain for search, leader, gain, _ in outcomes if leader != search.given]
        assert len(lucky) > 100
        assert sum(gain is not None for gain in lucky) <= 2  # The interval is one of 99%.

    def test_the_budget_holds_with_the_confirming_rounds(self):
        search, leader, gain, seconds = self.search(
            lambda choice: 10 / min(choice.tasks_per_gpu or 1, 2), budget=90, noise=0
        )
        assert (leader.tasks_per_gpu, gain["factor"]) == (2, pytest.approx(2))
        assert search.untried > 0
        assert seconds <= 90


def test_trials_on_the_cluster(spark, tmp_path, monkeypatch):
    """The clock says that two tasks on a GPU halve the time; all else is real."""
    from stoker.spark import _trials, _tune

    write_files(tmp_path / "in", [200] * 6)
    calls = tmp_path / "calls"

    def factory(device):
        from pyspark import TaskContext

        def function(id):
            if task := TaskContext.get():
                key = "spark.sql.execution.arrow.maxRecordsPerBatch"
                seen = [task.cpus(), task.getLocalProperty(key), len(id)]
                with calls.open("a") as file:
                    file.write(json.dumps(seen) + "\n")
            return {"y": id}

        return function

    seen, real_time = [], _trials.TrialRunner.time

    def planted_time(runner, choice):
        runner._warm_up(choice)
        calls.write_text("")
        timing = real_time(runner, choice)
        seen.append([json.loads(line) for line in calls.read_text().splitlines()])
        return replace(timing, seconds=timing.rows / (200 if choice.tasks_per_gpu == 2 else 100))

    monkeypatch.setattr(_trials.TrialRunner, "time", planted_time)
    monkeypatch.setattr(_tune, "_MOST_ROUNDS", 3)
    model = stoker.wrap(factory, columns=["id"], returns=["y:int64"], device="cpu")
    spark.conf.set(PARTITION_BYTES, "4MB")
    try:
        before = spark.sql("SET").collect()
        repeating = spark.read.parquet(str(tmp_path / "in")).selectExpr("id % 50 AS id", "text")
        found = stoker.spark.tune(repeating, model, rows=600, budget="60m", reuse=True)
        assert spark.sql("SET").collect() == before
    finally:
        spark.conf.unset(PARTITION_BYTES)

    assert found["settings"] == {"tasks_per_gpu": 2, "partitions": "auto"}
    assert (found["coalesce"], found["spark"]) == (None, {})
    assert str(found).startswith("2.00 times as fast (2.00 to 2.00 over 3 rounds)")
    assert (found["input_rows"], found["sample_rows"]) == (1200, pytest.approx(600, abs=60))
    assert "tasks_per_gpu=4 was not tried: 8 tasks need more" in found["notes"][0]

    arrangements = set()
    for trial, batches in zip(found["trials"], seen[1:], strict=True):
        settings, conf = trial["settings"], trial["spark"]
        assert sum(rows for _, _, rows in batches) == trial["rows"]
        shape = (1 if settings["tasks_per_gpu"] == 2 else 2, conf.get(BATCH_ROWS))
        assert {(cpus, limit) for cpus, limit, _ in batches} == {shape}
        if settings["partitions"] != "auto":
            how = (settings["partitions"], trial["coalesce"], conf.get(PARTITION_BYTES))
            arrangements.add((*how, trial["tasks"]))
    assert arrangements == {
        (None, None, None, 6),
        *((count, None, None, count) for count in (4, 8, 16)),
        (None, 4, None, 4),
        (None, None, str(16 << 20), 3),
    }
    assert {trial["spark"].get(BATCH_ROWS) for trial in found["trials"]} == {None, "256", "2048"}


def test_a_failed_trial_gives_its_reason_and_restores_the_configuration(spark):
    from stoker.spark._trials import Choice, TrialRunner

    def predict(frame, **options):
        def function(batches):
            for batch in batches:
                if batch.num_rows == 3:
                    raise RuntimeError("CUDA out of memory")
                yield batch

        return frame.mapInArrow(function, frame.schema)

    before = spark.sql("SET").collect()
    runner = TrialRunner(spark.range(0, 10, 1, 1), predict, None)
    timing = runner.time_or_fail(Choice(max_records_per_batch=3))
    assert (timing.failure, timing.rate) == ("RuntimeError: CUDA out of memory", 0)
    assert spark.sql("SET").collect() == before


def test_the_manuals_example_with_no_time_for_trials(
    spark, tiny_model, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(stoker.spark, "tune", functools.partial(stoker.spark.tune, budget=0.1))
    run_examples("docs/spark-tuning.md", tmp_path, tiny_model, spark=spark)
    printed = capsys.readouterr().out
    assert printed.startswith("Keep the settings given")
    assert "raise `budget`" in printed


def test_mistakes(spark, tiny_model):
    frame = spark.range(0, 2, 1, 1).selectExpr("string(id) text")
    for given, options, error, message in [
        ([], {}, stoker.UsageError, "`df` is a Spark DataFrame"),
        (frame, {"rows": 0}, stoker.UsageError, "`rows` takes"),
        (frame, {"budget": "soon"}, stoker.UsageError, "`budget`"),
        (frame, {"column": "body"}, stoker.UsageError, '"body" is not in the input'),
        (spark.readStream.format("rate").load(), {}, stoker.UsageError, "a stream cannot be"),
        (frame.limit(0), {}, stoker.InputError, "no rows"),
    ]:
        with pytest.raises(error, match=message):
            stoker.spark.tune(given, tiny_model, device="cpu", **options)
