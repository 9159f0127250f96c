"""The daily job as Spark does it, which bench.suites.incremental times: an availableNow stream."""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pyspark.ml.functions import predict_batch_udf
from pyspark.sql import SparkSession, functions
from pyspark.sql.types import ArrayType, FloatType

from bench.suites.cluster import UDF_ROWS, start_spark

VECTOR = ArrayType(FloatType())


def usual_udf(model: str) -> Any:
    def load() -> Callable[[Any], Any]:
        from sentence_transformers import SentenceTransformer

        module = SentenceTransformer(model, device="cpu")
        return lambda texts: module.encode(texts.tolist())

    return predict_batch_udf(load, return_type=VECTOR, batch_size=UDF_ROWS)


def no_model(_: str) -> Any:
    return functions.lit(None).cast(VECTOR)


def catch_up(
    spark: SparkSession, encode: Any, input: Path, output: Path, plan: dict[str, Any] | None = None
) -> None:
    """Appends the rows of the files that the checkpoint lacks. `plan` is from `stoker.plan`."""
    settings = plan["spark"] if plan else {}
    tuning = {key: value for key, value in settings.items() if key.startswith("spark.sql.")}
    for key, value in tuning.items():
        spark.conf.set(key, value)
    frame = spark.readStream.schema("id long, text string").parquet(str(input))
    if plan and plan["partitions"]["action"] != "keep":
        frame = getattr(frame, plan["partitions"]["action"])(plan["partitions"]["count"])
    writer = frame.withColumn("embedding", encode("text")).writeStream.trigger(availableNow=True)
    writer.start(str(output), checkpointLocation=str(output / "_checkpoint")).awaitTermination()
    for key in tuning:
        spark.conf.unset(key)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.suites.file_stream", description=__doc__)
    parser.add_argument("model")
    parser.add_argument("cores", type=int)
    parser.add_argument("input", type=Path)
    parser.add_argument("output", type=Path)
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, start_spark(asked.cores, Path(scratch)) as spark:
        catch_up(spark, usual_udf(asked.model), asked.input, asked.output)


if __name__ == "__main__":
    main()
