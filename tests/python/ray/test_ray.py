"""stoker.ray on a real Ray cluster, against the same model in this process."""

import os
import shutil
import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from api_support import PATIENCE_SECONDS, stoker
from cluster_support import (
    EXACT,
    TASKS,
    assert_as_on_one_machine,
    assert_daily_job,
    assert_embedded,
    assert_parts_name_the_models_as_given,
    assert_run_as_on_one_machine,
    assert_unfinished_update_is_resumed,
    posts,
    run_examples,
    task_case,
    write_files,
)
from spark_support import simulated_gpus


def table_of(dataset):
    return pa.concat_tables(dataset.iter_batches(batch_size=None, batch_format="pyarrow"))


def test_a_shipped_model_gives_rows_results_and_statistics(
    ray_cluster, tiny_model, loaded_model, tmp_path
):
    table = write_files(tmp_path / "in", [500, 10, 10])
    folder = shutil.copytree(tiny_model, tmp_path / "model")
    dataset = ray_cluster.data.read_parquet(str(tmp_path / "in"))
    predictions = stoker.ray.predict(dataset, folder, block_rows=100, max_actors=1, **EXACT)
    shutil.rmtree(folder)
    results = table_of(predictions)
    assert results.column_names == ["id", "text", "embedding", "inference_error"]
    assert_embedded(results, table, loaded_model)
    stats = stoker.ray.stats(predictions)
    assert (stats["rows"], stats["model_loads"], len(stats["executors"])) == (520, 1, 1)
    assert stats["tasks"] >= 6


def test_actors_share_the_gpus(ray_cluster, tiny_model):
    dataset = ray_cluster.data.from_arrow(pa.table({"text": ["a b"] * 4}))
    predictions = stoker.ray.predict(dataset, tiny_model, num_gpus=0.5, batch_tokens=32)
    assert stoker.to_numpy(table_of(predictions)).shape == (4, 32)
    stats = stoker.ray.stats(predictions)
    (actor,) = stats["executors"].values()
    assert actor["assigned_gpus"] in (["0"], ["1"])
    if simulated_gpus():
        assert stats["settings"]["gpu_memory_fraction"] == 0.5
        assert [gpu["device"] for gpu in actor["gpus"]] == ["cuda:0"]
    else:
        assert "the model runs on the CPU, and a GPU goes unused" in stats["warnings"][0]


def test_cores_beside_a_gpu_become_threads(ray_cluster, tiny_model):
    dataset = ray_cluster.data.from_arrow(posts(4))
    predictions = stoker.ray.predict(dataset, tiny_model, num_gpus=0.5, num_cpus=2, **EXACT)
    assert len(table_of(predictions)) == 4
    assert stoker.ray.stats(predictions)["settings"]["threads"] == 2


def test_the_pool_grows_loses_an_actor_and_shrinks_with_no_row_lost(ray_cluster, tmp_path):
    """The model holds the job at each step until it sees that step happen."""
    rows, seen = 400, tmp_path / "seen"
    seen.mkdir()
    killed, shrunk = tmp_path / "killed", tmp_path / "shrunk"
    patience = PATIENCE_SECONDS

    def factory(device):
        def wait_for(condition):
            deadline = time.monotonic() + patience
            while not condition():
                assert time.monotonic() < deadline
                time.sleep(0.05)

        def living():
            return sum(os.path.exists(f"/proc/{actor.name}") for actor in seen.iterdir())  # noqa: PTH110

        def double(id):
            (seen / str(os.getpid())).touch()
            # Old releases of Ray hold back further blocks until they have seen a result's size.
            wait_for(lambda: 0 in id or len(list(seen.iterdir())) >= 2)
            if 200 in id and not killed.exists():
                killed.touch()
                os._exit(1)
            if rows - 1 in id:
                wait_for(lambda: killed.exists() and living() == 1)
                shrunk.touch()
            return 2 * id

        return double

    model = stoker.wrap(factory, column="id", returns=["twice:int64"], device="cpu")
    dataset = ray_cluster.data.from_arrow(pa.table({"id": range(rows)}))
    predictions = stoker.ray.predict(dataset, model, num_gpus=0.5, max_actors=2, block_rows=20)
    results = table_of(predictions).sort_by("id")
    assert results["twice"].to_pylist() == list(range(0, 2 * rows, 2))
    assert killed.exists()
    assert shrunk.exists()
    assert stoker.ray.stats(predictions)["model_loads"] >= 2


@pytest.mark.parametrize("task", TASKS)
def test_the_other_tasks(ray_cluster, task, tiny_model, tmp_path):
    def predict(file, model, **options):
        dataset = ray_cluster.data.from_arrow(pq.read_table(file))
        predictions = stoker.ray.predict(dataset, model, **options)
        return lambda: table_of(predictions).to_pylist()

    assert_as_on_one_machine(predict, task, tmp_path, tiny_model)


def test_paths_get_small_blocks_and_a_block_of_missing_files_is_only_error_rows(
    ray_cluster, tiny_model, tmp_path
):
    model, table, options = task_case("image paths", tmp_path, tiny_model)
    paths = [str(tmp_path / "gone.jpg")] * 32 + table["path"].drop_null().to_pylist() * 8
    dataset = ray_cluster.data.from_arrow(pa.table({"path": paths}))
    predictions = stoker.ray.predict(dataset, model, max_actors=1, **options)
    assert table_of(predictions)["embedding"].null_count == 32
    stats = stoker.ray.stats(predictions)
    assert (stats["rows"], stats["failed_rows"], stats["tasks"]) == (64, 32, 2)


def test_run_takes_a_folder_of_images(ray_cluster, tiny_model, tmp_path):
    assert_run_as_on_one_machine(stoker.ray.run, "image paths", tmp_path, tiny_model)


def test_parts_name_the_models_as_given(ray_cluster, tiny_model, tmp_path, monkeypatch):
    assert_parts_name_the_models_as_given(stoker.ray.run, tmp_path, tiny_model, monkeypatch)


def test_the_manuals_examples(ray_cluster, tiny_model, tmp_path):
    run_examples("docs/ray.md", tmp_path, tiny_model)


def test_the_plain_class_in_map_batches(ray_cluster, tiny_model, loaded_model):
    dataset = ray_cluster.data.from_arrow(posts(60)).map_batches(
        stoker.ray.Predictor,
        fn_constructor_args=(tiny_model,),
        fn_constructor_kwargs={"column": "text", "precision": "fp32"},
        compute=ray_cluster.data.ActorPoolStrategy(size=1),
    )
    assert_embedded(table_of(dataset), posts(60), loaded_model)


def test_metrics(ray_cluster, tiny_model):
    """Ray's exporter is not installed, so this listens where its metrics hand their values on."""

    @ray_cluster.remote(num_gpus=1)
    def recorded():
        from ray.util.metrics import Metric

        import stoker

        values, record = {}, Metric._record

        def listen(metric, value, tags=None):
            values[metric.info["name"]] = value
            record(metric, value, tags)

        Metric._record = listen
        stoker.ray.Predictor(tiny_model, batch_tokens=32)(["a b", "c"])
        return values

    values = ray_cluster.get(recorded.remote())
    assert (values["stoker_rows"], values["stoker_tokens"]) == (2, 7)
    assert values["stoker_rows_per_second"] > 0
    if simulated_gpus():
        assert values["stoker_gpu_utilization_percent"] in (90, 91)
        assert values["stoker_gpu_busy_seconds"] > 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"column": "body"}, '"body" is not in the input'),
        ({"min_actors": 3, "max_actors": 2}, "`max_actors` is less"),
        ({"device": "cuda", "num_gpus": 0}, "needs `num_gpus`"),
    ],
)
def test_mistakes_surface_before_the_execution(ray_cluster, tiny_model, options, message):
    with pytest.raises(stoker.UsageError, match=message):
        stoker.ray.predict(ray_cluster.data.from_arrow(posts(2)), tiny_model, **options)


def test_an_empty_dataset_stays_empty(ray_cluster, tiny_model):
    predictions = stoker.ray.predict(ray_cluster.data.from_items([]), tiny_model)
    assert predictions.count() == stoker.ray.stats(predictions)["rows"] == 0


def test_run_and_resume(ray_cluster, tiny_model, loaded_model, tmp_path):
    table = write_files(tmp_path / "in", [300, 20, 20], row_group_size=20)
    job = (tiny_model, tmp_path / "in", tmp_path / "out")
    stats = stoker.ray.run(*job, partitions=6, **EXACT)
    assert (stats["complete"], stats["rows"], stats["shards"]) == (True, 340, 3)
    assert_embedded(pq.read_table(tmp_path / "out"), table, loaded_model)

    lost = next((tmp_path / "out").glob("part-00002-*"))
    rows = pq.read_metadata(lost).num_rows
    lost.unlink()
    again = stoker.ray.run(*job, partitions=6, shards=2, **EXACT)
    assert (again["complete"], again["rows"], again["resumed_rows"]) == (True, rows, 340 - rows)
    with pytest.raises(stoker.InputError, match="no_such_table"):
        stoker.ray.run(tiny_model, tmp_path / "no_such_table", tmp_path / "other", **EXACT)


def test_a_daily_job(ray_cluster, tmp_path):
    assert_daily_job(stoker.ray.run, tmp_path, "parquet")


def test_an_unfinished_update_is_resumed(ray_cluster, tmp_path):
    assert_unfinished_update_is_resumed(stoker.ray.run, tmp_path, "delta")


def test_limit_counts_the_rows_of_all_blocks(ray_cluster, tiny_model, loaded_model):
    dataset = ray_cluster.data.from_arrow(posts(30))
    options = {"limit": 12, "block_rows": 5, "max_actors": 1, **EXACT}
    results = table_of(stoker.ray.predict(dataset, tiny_model, **options))
    assert_embedded(results, posts(12), loaded_model)
    with pytest.raises(stoker.UsageError, match="limit the Dataset"):
        stoker.ray.Predictor(tiny_model, limit=1)


def test_the_predictors_of_one_execution_have_one_model(ray_cluster, tiny_model, tmp_path):
    weights = shutil.copytree(tiny_model, tmp_path / "model") / "model.safetensors"

    class Late(stoker.ray.Predictor):
        """Stands for an actor that starts after the weights have changed."""

        def __call__(self, batch):
            weights.write_bytes(weights.read_bytes()[:-4] + os.urandom(4))
            from stoker._cluster import worker

            worker._workers.clear()
            try:
                stoker.ray.Predictor(weights.parent, **EXACT)
            except stoker.ModelError as error:
                return {"refusal": [str(error)]}
            return {"refusal": ["none"]}

    dataset = ray_cluster.data.from_arrow(posts(1)).map_batches(
        Late,
        fn_constructor_args=(weights.parent,),
        fn_constructor_kwargs=EXACT,
        compute=ray_cluster.data.ActorPoolStrategy(size=1),
    )
    for _ in range(2):  # The second execution begins with the new weights.
        assert "first actor loaded" in dataset.take_all()[0]["refusal"]
