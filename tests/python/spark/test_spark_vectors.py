"""How embeddings get from stoker.spark.predict into Parquet files, with and without the plan."""

import math

import pyarrow as pa
import pyarrow.parquet as pq
import pyspark
import pytest
from api_support import stoker
from cluster_support import EXACT, assert_embedded, dicts, posts, write_files

LEGACY_FORMAT = "spark.sql.parquet.writeLegacyFormat"


def levels_of_embedding(folder):
    """The path of the column's values in each file."""
    schemas = (pq.ParquetFile(file).schema for file in folder.glob("*.parquet"))
    return {schema.column(2).path for schema in schemas}


@pytest.mark.parametrize("tasks_per_gpu", [None, 2])
def test_two_level_lists_join_a_table_of_nullable_elements(
    spark, tiny_model, loaded_model, tmp_path, tasks_per_gpu
):
    write_files(tmp_path / "in", [120])
    frame = spark.read.parquet(str(tmp_path / "in"))
    first, second, third = (
        stoker.spark.predict(
            frame.where(f"id % 3 = {n}"), tiny_model, tasks_per_gpu=tasks_per_gpu, **EXACT
        )
        for n in range(3)
    )
    folder, name = tmp_path / "out", f"vectors_{tasks_per_gpu}"
    nullable = "id long, text string, embedding array<float>, inference_error string"
    spark.createDataFrame(first.collect(), nullable).write.saveAsTable(name, path=str(folder))
    second.write.saveAsTable(name, mode="append")
    assert levels_of_embedding(folder) == {"embedding.list.element"}
    spark.conf.set(LEGACY_FORMAT, True)
    try:
        third.write.parquet(str(folder), mode="append")
    finally:
        spark.conf.unset(LEGACY_FORMAT)
    assert levels_of_embedding(folder) == {"embedding.list.element", "embedding.array"}

    spark.catalog.refreshTable(name)
    assert_embedded(dicts(spark.table(name)), posts(120), loaded_model)
    assert_embedded(pq.read_table(folder), posts(120), loaded_model)
    loaded_model.run(folder, tmp_path / "again.parquet", column="text", prefix="again_")
    assert_embedded(pq.read_table(tmp_path / "again.parquet"), posts(120), loaded_model)


def test_vectors_are_not_made_columnar_again_and_unused_columns_stay_unread(
    spark, tiny_model, tmp_path
):
    write_files(tmp_path / "in", [10])
    frame = spark.read.parquet(str(tmp_path / "in"))
    vectors = stoker.spark.predict(frame, tiny_model, partitions=None, **EXACT).select("embedding")
    node = vectors._jdf.queryExecution().executedPlan()
    assert "ReadSchema: struct<text:string>" in node.toString()
    while node.nodeName() != "ArrowEvalPython":
        node = node.child()
    assert not node.supportsColumnar()


def test_a_users_own_lists_may_hold_nulls(spark):
    def factory():
        return lambda id: {"embedding": pa.array([[1.5, None]] * len(id), pa.list_(pa.float32()))}

    model = stoker.wrap(factory, column="id", device="cpu")
    predictions = stoker.spark.predict(spark.range(2), model, partitions=None)
    assert predictions.schema["embedding"].dataType.containsNull
    assert [row.embedding for row in predictions.collect()] == [[1.5, None]] * 2


def test_spark_takes_vectors_from_a_pandas_udf_without_a_copy():
    if not pyspark.__version__.startswith(("3.5.", "4.0.")):
        pytest.skip("later releases have Arrow UDFs")
    from pyspark.sql.pandas.serializers import ArrowStreamPandasUDFSerializer
    from pyspark.sql.pandas.types import to_arrow_type

    from stoker.spark._pandas import to_pandas
    from stoker.spark._types import spark_schema

    rows = [
        {"vector": [0.5, math.inf], "matrix": [[2**53 + 1, None]], "names": ["a"], "n": 2**53 + 1},
        {"vector": None, "matrix": None, "names": None, "n": None},
    ]
    for task, names in [("embed", ["vector", "n"]), ("auto", list(rows[0]))]:
        wanted = [{name: row[name] for name in names} for row in rows]
        schema = pa.Table.from_pylist(wanted).schema
        kind = to_arrow_type(spark_schema(schema, schema.names if task == "embed" else []))
        results = pa.array(wanted, kind)
        serializer = ArrowStreamPandasUDFSerializer("UTC", True, True, df_for_struct=True)
        (sent,) = serializer._create_batch([(to_pandas(results), kind)]).columns
        assert (sent.type, sent.to_pylist()) == (kind, wanted)
        floats = [array.field("vector").values.buffers()[1] for array in (sent, results)]
        assert floats[0].address == floats[1].address
