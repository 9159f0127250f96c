"""Result columns in the types that Spark accepts from Python."""

import inspect
from collections.abc import Container

import pyarrow as pa
from pyspark.sql.pandas.types import from_arrow_type, to_arrow_type
from pyspark.sql.types import ArrayType, StructField, StructType

from stoker.errors import UsageError

_LISTS = pa.ListType | pa.LargeListType | pa.FixedSizeListType
_WIDER = {
    pa.float16(): pa.float32(),
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.int64(),
    pa.null(): pa.string(),
}


def arrow_schema(schema: StructType) -> pa.Schema:
    """A column that Arrow cannot hold can still be carried past the model, so it gets a dummy."""
    # Later versions of PySpark need a zone for a timestamp, and earlier ones take none.
    needs_zone = "timezone" in inspect.signature(to_arrow_type).parameters
    zone = {"timezone": "UTC"} if needs_zone else {}

    def converted(field: StructField) -> pa.DataType:
        try:
            return to_arrow_type(field.dataType, **zone)
        except TypeError:
            return pa.struct([])

    return pa.schema([(field.name, converted(field)) for field in schema.fields])


def spark_schema(results: pa.Schema, embeddings: Container[str]) -> StructType:
    """An embedding is null as a whole or not at all. Told so, Spark does not test each element for
    null, and can write it as a two-level Parquet list, which takes far fewer calls."""
    fields = []
    for field in results:
        try:
            kind = from_arrow_type(_spark_compatible(field.type))
        except TypeError as error:
            raise UsageError(
                f"Spark has no type for the result {field.name!r}, which is {field.type}; give it "
                "another in `returns`"
            ) from error
        if field.name in embeddings and is_vector(field.type):
            kind = ArrayType(kind.elementType, containsNull=False)
        fields.append(StructField(field.name, kind))
    return StructType(fields)


def is_vector(kind: pa.DataType) -> bool:
    """Whether it is a list of numbers, or of such lists."""
    if not isinstance(kind, _LISTS):
        return False
    element = kind.value_type
    return pa.types.is_floating(element) or pa.types.is_integer(element) or is_vector(element)


def cast_results(batch: pa.RecordBatch, results: pa.Schema) -> list[pa.Array]:
    """The batch's last columns, as `results` has them. Spark itself would cast nothing."""
    columns = dict(zip(batch.schema.names, batch.columns, strict=True))
    # A user's model that has met only nulls does not know its columns yet.
    return [
        columns[field.name].cast(field.type)
        if field.name in columns
        else pa.nulls(len(batch), field.type)
        for field in results
    ]


def _spark_compatible(kind: pa.DataType) -> pa.DataType:
    if isinstance(kind, pa.MapType):
        return kind
    if isinstance(kind, _LISTS):
        return pa.list_(_spark_compatible(kind.value_type))
    if isinstance(kind, pa.StructType):
        return pa.struct([(field.name, _spark_compatible(field.type)) for field in kind])
    return _WIDER.get(kind, kind)
