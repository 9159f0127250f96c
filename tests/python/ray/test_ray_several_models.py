"""Several models in one Ray job, against each of them alone in this process."""

import shutil

from api_support import stoker
from cluster_support import (
    SEVERAL,
    assert_close,
    assert_run_of_several_models,
    assert_several_models,
    several_models,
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
