"""Real Spark for the tests: an executor in its own process, with made-up GPUs, on loopback."""

import json
import os
import socket
import sys
from pathlib import Path

EXECUTOR_CORES = 4
GPU_ADDRESSES = ["0", "1"]


def simulated_gpus():
    """The environment in which stoker finds two simulated GPUs; empty if the build has none."""
    folder = Path(os.environ.get("STOKER_BUILD", "/nonexistent"), "tests/cuda/simulated").absolute()
    if not (folder / "libcuda.so.1").exists():
        return {}
    modules = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
    return {"LD_LIBRARY_PATH": str(folder), "PYTHONPATH": modules, "CUDA_VISIBLE_DEVICES": "0,1"}


def base_settings(folder):
    """For any master: loopback only, no UI, nothing left outside `folder`, and a quick start."""
    quick = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData"
    return {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.master.rest.enabled": "false",
        "spark.local.dir": str(folder / "local"),
        "spark.sql.warehouse.dir": str(folder / "warehouse"),
        "spark.sql.shuffle.partitions": "4",
        "spark.driver.extraJavaOptions": quick,
        "spark.executor.extraJavaOptions": quick,
    }


def cluster_settings(folder):
    """Four cores and two GPUs, with a whole GPU and two cores for each task: two slots."""
    script = folder / "discover_gpus.sh"
    script.write_text(
        f"#!/bin/sh\necho '{json.dumps({'name': 'gpu', 'addresses': GPU_ADDRESSES})}'\n"
    )
    script.chmod(0o755)
    return base_settings(folder) | {
        "spark.master": f"local-cluster[1,{EXECUTOR_CORES},1024]",
        "spark.worker.resource.gpu.discoveryScript": str(script),
        "spark.worker.resource.gpu.amount": str(len(GPU_ADDRESSES)),
        "spark.executor.resource.gpu.amount": str(len(GPU_ADDRESSES)),
        "spark.task.resource.gpu.amount": "1",
        "spark.task.cpus": "2",
        **{f"spark.executorEnv.{name}": value for name, value in simulated_gpus().items()},
    }


def log_settings(folder):
    """An event log in `folder`/events, in the form that this release of Spark writes by default."""
    (folder / "events").mkdir()
    return {"spark.eventLog.enabled": "true", "spark.eventLog.dir": str(folder / "events")}


def connect_settings():
    """Makes a classic session serve Spark Connect as well, on a free port."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    return {
        "spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": str(port),
    }


def start_spark(settings):
    """A process can have one session: for other settings, call this in `run_script`."""
    import pyspark
    from pyspark.sql import SparkSession

    # local-cluster writes its executors' folders into Spark's home.
    home = Path(settings["spark.local.dir"]).with_name("spark_home")
    home.mkdir()
    for part in ("bin", "jars", "python"):
        (home / part).symlink_to(Path(pyspark.__file__).with_name(part))
    (home / "RELEASE").touch()
    os.environ.update(
        SPARK_LOCAL_IP="127.0.0.1",
        SPARK_LOCAL_HOSTNAME="127.0.0.1",
        PYSPARK_PYTHON=sys.executable,
        SPARK_HOME=str(home),
    )
    spark = SparkSession.builder.config(map=settings).getOrCreate()
    spark.sparkContext.setLogLevel("OFF")
    return spark
