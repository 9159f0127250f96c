"""The threads of a Ray actor that holds a GPU."""

from api_support import stoker
from cluster_support import EXACT, posts


def test_an_actor_that_asks_only_for_gpus_uses_their_share_of_the_cores(ray_cluster, tiny_model):
    rows = ray_cluster.data.from_arrow(posts(2))
    predictions = stoker.ray.predict(rows, tiny_model, num_gpus=2, max_actors=1, **EXACT)
    assert len(predictions.take_all()) == 2
    assert stoker.ray.stats(predictions)["settings"]["threads"] == 3  # All that the node has.
