"""Real Ray for the tests, with made-up GPUs, and kept from talking to anything but loopback."""

import os
import tempfile
from contextlib import contextmanager
from unittest import mock

from spark_support import simulated_gpus


@contextmanager
def start_ray(home):
    """One node that claims three cores and two GPUs."""
    import ray

    assert not ray._private.ray_constants.ENABLE_RAY_CLUSTER, "see conftest.py"
    # Unless this file is in its home, Ray asks the clouds' metadata addresses where it runs.
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    env = {"HOME": str(home), "CUDA_VISIBLE_DEVICES": "0,1", **simulated_gpus()}
    # The path of a socket in pytest's folders would be too long.
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as sessions:
        with mock.patch.dict(os.environ, env):
            ray.init(
                address="local",
                num_cpus=3,
                num_gpus=2,
                include_dashboard=False,
                object_store_memory=300 << 20,
                _temp_dir=sessions,
            )
        try:
            assert ray.util.get_node_ip_address() == "127.0.0.1"
            ray.data.DataContext.get_current().enable_progress_bars = False
            yield ray
        finally:
            ray.shutdown()
