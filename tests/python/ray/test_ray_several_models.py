"""Several models in one Ray job, against each of them alone in this process."""

import shutil

from api_support import stoker
from cluster_support import (
    EXACT,
    SEVERAL,
    assert_close,
    assert_run_of_several_models,
    assert_several_models,
    posts,
    run_guide,
    several_models,
    task_case,
)


def test_one_pool_runs_them_all(ray_cluster, tiny_model, tmp_path):
    models, table, expected = several_models(tmp_path, tiny_model)
    dataset = ray_cluster.data.from_arrow(table)
    predictions = stoker.ray.predict(dataset, models, block_rows=20, max_actors=1, **SEVERAL)
    shutil.rmtree(tmp_path / "topic")  # The actor must make do with what was shipped.
    shutil.rmtree(tmp_path / "model")
    rows = predictions.take_all()
    stats = stoker.ray.stats(predictions)
    assert_several_models(rows, expected, stats)
    assert (stats["model_loads"], stats["tasks"]) == (1, 3)


def test_the_plain_class(ray_cluster, tiny_model, tmp_path):
    models, table, expected = several_models(tmp_path, tiny_model)
    dataset = ray_cluster.data.from_arrow(table).map_batches(
        stoker.ray.Predictor,
        fn_constructor_args=(models,),
        fn_constructor_kwargs=SEVERAL,
        batch_format="pyarrow",
        compute=ray_cluster.data.ActorPoolStrategy(size=1),
    )
    assert_close(sorted(dataset.take_all(), key=lambda row: row["id"]), expected)


def test_run_and_resume(ray_cluster, tiny_model, tmp_path):
    assert_run_of_several_models(stoker.ray.run, tmp_path, tiny_model)


def test_the_guide(ray_cluster, tiny_model, tmp_path):
    run_guide("ray", tmp_path, tiny_model)


def test_default_labels_count_only_for_the_zero_shot_model(ray_cluster, tiny_model, tmp_path):
    """1,024 texts a block are 64 rows, of one text for the embedder and 15 for the labels."""
    models = {"topic": tiny_model, "kind": task_case("zero-shot", tmp_path, tiny_model)[0]}
    options = {"labels": list("abcdefghijklmno"), "num_gpus": 0, "max_actors": 1, **EXACT}
    predictions = stoker.ray.predict(ray_cluster.data.from_arrow(posts(64)), models, **options)
    assert len(predictions.take_all()) == 64
    assert stoker.ray.stats(predictions)["tasks"] == 1
