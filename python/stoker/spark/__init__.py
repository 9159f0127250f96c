"""stoker on Spark 3.5 and 4, classic and Connect. See docs/spark.md."""

try:
    import pyspark as _pyspark  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "stoker.spark needs PySpark: pip install 'pyspark[sql]'", name=error.name
    ) from error

from stoker.spark._plan import plan
from stoker.spark._predict import predict, udf
from stoker.spark._run import run
from stoker.spark._stats import stats
from stoker.spark._tune import tune

__all__ = ["plan", "predict", "run", "stats", "tune", "udf"]
