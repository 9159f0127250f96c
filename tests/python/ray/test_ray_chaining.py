"""stoker.ray.predict on the results of an earlier call."""

import pyarrow as pa
import pytest
from api_support import stoker
from cluster_support import (
    EXACT,
    assert_chain_of_several_models,
    assert_embedded,
    counting_model,
    posts,
    untyped_model,
)

ROWS = 120


@pytest.fixture
def dataset(ray_cluster):
    return ray_cluster.data.from_arrow(posts(ROWS))


@pytest.fixture
def log(tmp_path):
    return tmp_path / "rows"


def test_the_driver_checks_the_second_call_without_running_the_first(
    dataset, log, tiny_model, loaded_model
):
    first = stoker.ray.predict(dataset, counting_model(log), prefix="a_")
    with pytest.raises(stoker.UsageError, match='"body" is not in the input'):
        stoker.ray.predict(first, tiny_model, column="body")
    second = stoker.ray.predict(first, tiny_model, **EXACT)
    assert log.stat().st_size == 0
    assert_embedded(second.take_all(), posts(ROWS), loaded_model)
    assert log.stat().st_size == ROWS


def test_the_actors_learn_what_only_running_the_first_model_would_tell(dataset, log):
    first = stoker.ray.predict(dataset, counting_model(log), block_rows=30)
    odd = first.map(lambda row: {"odd": row["twice"] + 1}).filter(lambda row: row["odd"] > 1)
    second = stoker.ray.predict(odd, untyped_model("odd"), block_rows=30)
    assert log.stat().st_size == 0
    assert sorted(row["next"] for row in second.take_all()) == list(range(4, 2 * ROWS + 1, 2))
    assert log.stat().st_size == ROWS


@pytest.mark.parametrize(
    "asked",
    [{"num_gpus": 2}, {"num_gpus": 1, "min_actors": 2}, {"num_gpus": 0, "num_cpus": 2}],
    ids=["one actor has every GPU", "the pool has every GPU", "every core"],
)
def test_pools_that_do_not_fit_together_share_the_cluster(dataset, log, asked):
    first = stoker.ray.predict(dataset, counting_model(log), block_rows=10, **asked)
    gpus = min(asked["num_gpus"], 1)
    second = stoker.ray.predict(first, untyped_model("twice"), num_gpus=gpus, prefix="b_")
    assert sorted(row["b_next"] for row in second.take_all()) == list(range(1, 2 * ROWS, 2))
    assert log.stat().st_size == ROWS


def test_the_error_column_is_carried_on(ray_cluster, log, tiny_model):
    dataset = ray_cluster.data.from_arrow(pa.table({"id": [0, 1], "text": [b"a", b"\xff"]}))
    first = stoker.ray.predict(dataset, tiny_model, column="text", **EXACT)
    second = stoker.ray.predict(first, counting_model(log))
    good, bad = sorted(second.take_all(), key=lambda row: row["id"])
    assert list(bad) == ["id", "text", "embedding", "twice", "inference_error"]
    assert (good["inference_error"], bad["twice"]) == (None, 2)
    assert [bad["inference_error"]] == stoker.ray.stats(first)["failure_reasons"]


def test_three_calls_of_several_models(ray_cluster, tiny_model, tmp_path):
    def chain(file, *calls):
        dataset = ray_cluster.data.read_parquet(str(file))
        for models, options in calls:
            dataset = stoker.ray.predict(dataset, models, max_actors=1, **options)
        return dataset.take_all()

    assert_chain_of_several_models(chain, tmp_path, tiny_model)


@pytest.mark.parametrize(
    ("asked", "given"),
    [
        ([(1, 1), (1, 1), (1, 1)], [0.5, 0.5, 0.5]),
        ([(2, 0.5), (1, 1)], [0.5, 0.5]),
        ([(1, 0.5), (1, 1)], [0.5, 1]),
    ],
)
def test_shares_that_are_spread_over_two_gpus_leave_room_for_every_pool(asked, given):
    from stoker.ray._chaining import Pool, fit_together

    pools = [Pool(actors, {"num_gpus": gpus}, None) for actors, gpus in asked]
    fit_together(pools, {"GPU": 2, "CPU": 16})
    assert [pool.remote_args["num_gpus"] for pool in pools] == given
