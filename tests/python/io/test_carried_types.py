"""Spark, DuckDB and pyarrow read a carried column from the output as they do from the input."""

import csv
import datetime
import json
import shutil
import uuid
from contextlib import contextmanager, nullcontext

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numbered_job import forget_origins

import stoker

RESULTS = ["embedding", "inference_error"]
ID = uuid.UUID(int=171)
POINT = "0101000000000000000000F03F0000000000000040"
LEGACY_DATES = {"spark.sql.parquet.datetimeRebaseModeInWrite": "LEGACY"}
LEGACY_INT96 = {"spark.sql.parquet.int96RebaseModeInWrite": "LEGACY"}


@pytest.fixture
def carry(tiny_model, tmp_path):
    """carry(source, name, **options) runs a job over the source, and gives its output."""

    def run(source, name="out.parquet", **options):
        stoker.run(tiny_model, source, tmp_path / name, column="text", trivial=True, **options)
        return tmp_path / name

    return run


def at_every_depth(expressions, in_list, in_struct, in_map):
    """A select list with each expression alone, and inside each kind of container."""
    forms = {"": "{}", "_list": in_list, "_struct": in_struct, "_map": in_map}
    return ", ".join(
        f"{form.replace('{}', expression)} as c{index}{suffix}"
        for index, expression in enumerate(expressions)
        for suffix, form in forms.items()
    )


def write_with_duckdb(path, columns, options=""):
    path.parent.mkdir(exist_ok=True)
    rows = f"select i, 'words' as text, {columns} from range(3) as numbers(i)"
    duckdb.sql(f"copy ({rows}) to '{path}' (format parquet {options})")
    return path


def seen_by_duckdb(path):
    table = duckdb.read_parquet(str(path))
    names = [name for name in table.columns if name not in RESULTS]
    table = table.select(", ".join(names)).order("i")
    texts = table.select("columns(*)::varchar").fetchall()
    return dict(zip(names, zip(map(str, table.types), *texts, strict=True), strict=True))


def seen_by_pyarrow(path):
    table = pq.read_table(path).sort_by("i")
    return {name: table[name] for name in table.column_names if name not in RESULTS}


def seen_by_spark(spark, path):
    table = spark.read.parquet(str(path)).drop(*RESULTS)
    as_text = [
        f"hex(st_asbinary({name}))" if kind.startswith("geo") else f"cast({name} as string)"
        for name, kind in table.dtypes
    ]
    return table.schema.jsonValue(), sorted(
        map(tuple, table.selectExpr(*as_text).collect()), key=str
    )


@contextmanager
def configured(spark, settings):
    for name, value in settings.items():
        spark.conf.set(name, value)
    try:
        yield
    finally:
        for name in settings:
            spark.conf.unset(name)


def write_with_spark(spark, path, columns, settings=None):
    with configured(spark, settings or {}):
        rows = spark.sql(f"select id as i, 'words' as text, {columns} from range(0, 3, 1, 1)")
        rows.write.parquet(str(path), mode="append")
    return path


@pytest.mark.parametrize("name", ["out.parquet", "out"])
def test_duckdbs_types(carry, tmp_path, name):
    types = [
        f"'{ID}'::uuid",
        "json_object('a', i)",
        "interval '14 months 2 days 3.5 seconds'",
        "'10:00:00+02'::timetz",
        "'10:00:00'::time",
        "'2020-01-01 00:00:00.123456789'::timestamp_ns",
        "'1960-01-01 00:00:00+02'::timestamptz",
        "18446744073709551615::ubigint",
        "1.5::decimal(4, 1)",
        "null",
    ]
    columns = at_every_depth(types, "[{}, null]", "struct_pack(f := {})", "map(['k'], [{}])")
    shredded = f"{{'n': i, 'd': 1.5, 'wide': 1.5::decimal(15, 2), 'u': '{ID}'::uuid}}::variant"
    columns += f", {shredded} as v, 'POINT(1 2)'::geometry as shape"
    source = write_with_duckdb(tmp_path / "in.parquet", columns)
    output = carry(source, name, part_rows=2)
    assert seen_by_duckdb(output) == seen_by_duckdb(source)
    assert seen_by_pyarrow(output) == seen_by_pyarrow(source)


def test_spark_reads_other_programs_types_as_before(carry, spark, tmp_path):
    columns = "json_object('a', i) as j, {'n': i, 'd': 1.5}::variant as v, 200::utinyint as u"
    source = write_with_duckdb(tmp_path / "duckdb.parquet", columns)
    assert seen_by_spark(spark, carry(source, "a.parquet")) == seen_by_spark(spark, source)

    # As Hive and Impala write them: INT96, and no word from Spark.
    moment = datetime.datetime(1960, 1, 2, 3, 4, 5, 6)
    table = {"i": [0], "text": ["words"], "t": [moment], "s": [{"t": [moment]}], "b": [b"a"]}
    table |= {f"u{bits}": pa.array([1], f"uint{bits}") for bits in [8, 16, 32, 64]}
    source = tmp_path / "hive.parquet"
    pq.write_table(pa.table(table), source, use_deprecated_int96_timestamps=True)
    output = carry(source, "b.parquet")
    assert seen_by_spark(spark, output) == seen_by_spark(spark, source)
    assert seen_by_duckdb(output) == seen_by_duckdb(source)


def test_sparks_types(carry, spark, tmp_path):
    types = [
        "timestamp_ntz'2020-01-01 10:00:00'",
        """parse_json('{"a": 1, "b": [1.5, "x"]}')""",
        "interval '1 2:3:4' day to second",
        "interval '1-2' year to month",
        "'a' collate utf8_lcase",
        "cast('a' as char(3))",
        "date'1000-01-01'",
        "1.5",
        "null",
    ]
    columns = at_every_depth(types, "array({}, null)", "named_struct('f', {})", "map('k', {})")
    columns += f", st_geogfromwkb(X'{POINT}') as shape, time'10:00:00' as t"
    settings = ["timeType.enabled", "geospatial.enabled", "preserveCharVarcharTypeInfo"]
    with configured(spark, {f"spark.sql.{name}": "true" for name in settings}):
        source = write_with_spark(spark, tmp_path / "in", columns)
        output = carry(source, "out", part_rows=2)
        assert seen_by_spark(spark, output) == seen_by_spark(spark, source)
    assert seen_by_pyarrow(output) == seen_by_pyarrow(source)
    assert seen_by_duckdb(output / "*.parquet") == seen_by_duckdb(source / "*.parquet")
    results = spark.createDataFrame([], "embedding array<float>, inference_error string").schema
    with configured(spark, {f"spark.sql.{name}": "true" for name in settings}):
        assert spark.read.parquet(str(output)).select(RESULTS).schema == results


def test_sparks_vectors_comments_and_older_lists(carry, spark, tmp_path):
    from pyspark.ml.functions import array_to_vector

    rows = spark.sql("select 0 as i, 'words' as text, array(1.5d) as x, array(array(1.5)) as d")
    rows = rows.withColumn("vector", array_to_vector("x")).withMetadata("x", {"comment": "kg"})
    with configured(spark, {"spark.sql.parquet.writeLegacyFormat": "true"}):
        rows.write.parquet(str(tmp_path / "in"))
    assert seen_by_spark(spark, carry(tmp_path / "in")) == seen_by_spark(spark, tmp_path / "in")


@pytest.mark.parametrize("settings", [{}, LEGACY_DATES | LEGACY_INT96], ids=["usual", "legacy"])
def test_sparks_instants_and_calendars(carry, spark, tmp_path, settings):
    types = ["timestamp'1000-01-01 10:00:00'", "timestamp'9999-12-31'", "date'1000-01-01'"]
    columns = at_every_depth(types, "array({})", "named_struct('f', {})", "map({}, 1)")
    settings = settings | {"spark.sql.session.timeZone": "America/Los_Angeles"}
    source = write_with_spark(spark, tmp_path / "in", columns, settings)
    output = carry(source)
    with configured(spark, {"spark.sql.parquet.datetimeRebaseModeInRead": "EXCEPTION"}):
        assert seen_by_spark(spark, output) == seen_by_spark(spark, source)
    assert pq.read_schema(output).field("c0_list").type.value_type == pa.timestamp("us", "UTC")


def test_columns_in_two_calendars_are_carried_if_only_one_has_old_values(carry, spark, tmp_path):
    columns = "timestamp'1000-01-01 10:00:00' as t, date'2020-01-01' as d"
    source = write_with_spark(spark, tmp_path / "in", columns, LEGACY_INT96)
    assert seen_by_spark(spark, carry(source)) == seen_by_spark(spark, source)


def write_dates(path, day, **keys):
    """Two columns of that day, in a file with Spark's footer keys."""
    path.parent.mkdir(exist_ok=True)
    moment = datetime.datetime.combine(day, datetime.time())
    table = pa.table({"text": ["words"], "d": [[day]], "t": [moment]})
    options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    with pq.ParquetWriter(path, table.schema, **options) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata({f"org.apache.spark.{k}": v for k, v in keys.items()})
    return path


def test_old_values_in_two_calendars_are_refused(carry, tmp_path):
    recent, old = datetime.date(1900, 1, 1), datetime.date(1582, 10, 14)
    for day in [recent, old]:
        write_dates(tmp_path / f"{day}/a.parquet", day, version="2.4.8")
        write_dates(tmp_path / f"{day}/b.parquet", day, version="3.5.1")
    assert pq.read_table(carry(tmp_path / f"{recent}"))["d"].to_pylist() == [[recent]] * 2
    with pytest.raises(stoker.Error, match=r"column 'd' has dates before 1582.*`keep`"):
        carry(tmp_path / f"{old}", "files.parquet")

    # Spark 3.0 had left the legacy calendar for dates, but not for INT96.
    source = write_dates(tmp_path / "both.parquet", old, version="3.0.1")
    with pytest.raises(stoker.Error, match=r"column 't' has dates before 1582.*`keep`"):
        carry(source, "columns.parquet")
    with pytest.raises(stoker.Error, match=r"'t' has dates before 1582.*`keep`"):
        carry(source, "out.jsonl")
    assert json.loads(carry(source, "out.jsonl", keep=["d"]).read_text())["d"] == ["1582-10-14"]


class Period(pa.ExtensionType):
    def __init__(self):
        super().__init__(pa.int64(), "tests.period")

    def __arrow_ext_serialize__(self):
        return b"months"

    @classmethod
    def __arrow_ext_deserialize__(cls, storage_type, serialized):
        assert serialized == b"months"
        return cls()


@pytest.mark.parametrize("name", ["out.parquet", "out.arrow"])
def test_pyarrows_extension_types(carry, tmp_path, name):
    tensor = pa.fixed_shape_tensor(pa.float32(), [1, 2])
    values = {"p": (Period(), 7), "u": (pa.uuid(), ID.bytes), "j": (pa.json_(), "[1]")}
    values |= {"t": (tensor, [1, 2]), "b": (pa.bool8(), 1)}
    columns = {k: t.wrap_array(pa.array([v] * 3, t.storage_type)) for k, (t, v) in values.items()}
    columns["s"] = pa.StructArray.from_arrays(list(columns.values()), list(columns))
    table = pa.table({"text": ["words"] * 3, **columns})
    pq.write_table(table, tmp_path / "in.parquet")
    output = carry(tmp_path / "in.parquet", name)
    pa.register_extension_type(Period())
    try:
        read = pa.ipc.open_file(output).read_all() if name == "out.arrow" else pq.read_table(output)
    finally:
        pa.unregister_extension_type("tests.period")
    assert read.drop_columns(RESULTS) == table


def with_older_marks(path):
    """Turns the string column `e` into an ENUM, and `b` into BSON, by their marks in the footer."""
    data = path.read_bytes()
    for name, mark in [(b"e", b"\x08"), (b"b", b"\x28")]:
        assert data.count(b"\x18\x01" + name + b"\x25\x00") == 1
        data = data.replace(b"\x18\x01" + name + b"\x25\x00", b"\x18\x01" + name + b"\x25" + mark)
    path.write_bytes(data)
    return path


def test_enum_bson_and_geometry_keep_their_marks(carry, tmp_path):
    columns = "'red' as e, 'bytes' as b, 'POINT(1 2)'::geometry as shape"
    source = write_with_duckdb(tmp_path / "in.parquet", columns, ", geoparquet_version 'BOTH'")
    before, after = pq.read_metadata(with_older_marks(source)), pq.read_metadata(carry(source))
    for index, mark in enumerate(["Enum", "BSON", "Geometry"], 2):
        marks = [str(footer.schema.column(index).logical_type) for footer in [before, after]]
        assert marks[0].startswith(mark)
        assert marks[1] == marks[0]
    geo = json.loads(after.metadata[b"geo"])
    assert (geo["primary_column"], geo["columns"]["shape"]["encoding"]) == ("shape", "WKB")
    assert json.loads(carry(source, "out.jsonl").read_text().splitlines()[0])["e"] == "red"
    assert b"geo" not in pq.read_metadata(carry(source, "less.parquet", keep=["i"])).metadata


def test_a_timestamp_with_only_the_older_mark(carry, tmp_path):
    source = tmp_path / "in.parquet"
    table = pa.table({"i": [0], "text": ["words"], "t": pa.array([5], pa.timestamp("ms", "UTC"))})
    pq.write_table(table, source, store_schema=False)
    # Readers pass over the newer mark once it has a number that they do not know.
    marks = b"\x18\x01t\x25\x12"
    source.write_bytes(source.read_bytes().replace(marks + b"\x4c", marks + b"\xfc"))
    assert "is_from_converted_type=true" in str(pq.read_metadata(source).schema)
    output = carry(source)
    assert seen_by_duckdb(output) == seen_by_duckdb(source)
    assert seen_by_pyarrow(output) == seen_by_pyarrow(source)


def test_text_and_arrow_outputs(carry, tmp_path):
    columns = f"'{ID}'::uuid as u, ['{ID}'::uuid] as us, '[1]'::json as j"
    columns += ", interval '14 months 2 days 3.5 seconds' as span, 1::variant as v"
    source = write_with_duckdb(tmp_path / "in.parquet", columns)
    expected = {"u": str(ID), "us": [str(ID)], "j": "[1]", "span": "14M2d3500000000ns"}

    lines = carry(source, "out.jsonl", keep=list(expected)).read_text().splitlines()
    assert {name: json.loads(lines[0])[name] for name in expected} == expected
    with carry(source, "out.csv", keep=list(expected)).open() as file:
        assert list(csv.reader(file))[1][:4] == [str(ID), f'["{ID}"]', "[1]", expected["span"]]
    table = pa.ipc.open_file(carry(source, "out.arrow")).read_all()
    assert {name: table[name] for name in table.column_names[:-2]} == seen_by_pyarrow(source)
    for name in ["all.jsonl", "all.csv"]:
        with pytest.raises(stoker.Error, match=r"column 'v' holds a VARIANT.*`keep`"):
            carry(source, name)


def test_sparks_intervals_as_text(carry, spark, tmp_path):
    columns = "interval '1:30' minute to second as d, interval '1-2' year to month as m"
    lines = carry(write_with_spark(spark, tmp_path / "in", columns), "out.jsonl").read_text()
    row = json.loads(lines.splitlines()[0])
    assert (row["d"], row["m"]) == ("PT90.000000S", "14M")


def test_files_that_disagree_about_a_column(carry, tmp_path):
    write_with_duckdb(tmp_path / "in/a.parquet", "'[1]'::json as j, 'POINT(1 2)'::geometry as g")
    write_with_duckdb(tmp_path / "in/b.parquet", "'plain' as j, 'bytes'::blob as g")
    with pytest.raises(stoker.Error, match=r'column "g" holds .*a\.parquet but binary in.*`keep`'):
        carry(tmp_path / "in")
    assert pq.read_schema(carry(tmp_path / "in", keep=["j"])).field("j").type == pa.string()


def test_a_file_that_lacks_a_column_does_not_take_its_type_away(carry, tmp_path):
    write_with_duckdb(tmp_path / "in/a.parquet", "null as u")
    write_with_duckdb(tmp_path / "in/b.parquet", f"'{ID}'::uuid as u, {{'u': u}} as s")
    table = pq.read_table(carry(tmp_path / "in"))
    assert table["u"].to_pylist() == [None] * 3 + [ID] * 3
    assert table["s"].to_pylist() == [None] * 3 + [{"u": ID}] * 3


def test_only_a_folder_whose_types_were_dropped_has_the_rule(carry, tmp_path):
    source = write_with_duckdb(tmp_path / "in.parquet", f"'{ID}'::uuid as u")
    for keep, has_rule in [(["u"], True), (["i"], False)]:
        folder = carry(source, "out", keep=keep)
        record = pq.read_metadata(next(folder.glob("*.parquet"))).metadata[b"stoker.part"]
        assert (b"carried columns keep their Parquet and Spark types" in record) == has_rule
        shutil.rmtree(folder)


def test_variants_that_each_file_shreds_its_own_way(carry, spark, tmp_path):
    members = "'n', id, 'ok', id = 1, 'd', 1.5, 'wide', 12345678901.5, 'f', 0.5d, 'b', X'00FF'"
    members += ", 'day', date'2020-01-02', 'at', timestamp'2020-01-02 03:04:05', 's', 'é'"
    members += ", 'many', sequence(1, 300), 'in', named_struct('z', array('a', null))"
    values = [
        f"to_variant_object(named_struct({members}))",
        """parse_json(array('{"n": "one", "m": 2}', '{"n": 1, "a": null}', null)[id])""",
        "parse_json(cast(id as string))",
    ]
    for value in values:
        write_with_spark(spark, tmp_path / "in", f"{value} as v, named_struct('v', {value}) as s")
    assert len({str(pq.read_schema(path)) for path in tmp_path.glob("in/*.parquet")}) == 3
    assert seen_by_spark(spark, carry(tmp_path / "in")) == seen_by_spark(spark, tmp_path / "in")


def test_variants_with_members_that_have_no_column(carry, tmp_path):
    value = f"{{'z': 'last', 'n': i, 'u': '{ID}'::uuid, 'a': [i]}}::variant as v"
    for name, columns in [("a", "n bigint"), ("b", "u uuid, a bigint[], absent date")]:
        shredding = f", shredding {{'v': 'struct({columns})'}}"
        write_with_duckdb(tmp_path / f"in/{name}.parquet", value, shredding)
    rows = duckdb.sql(f"select v from '{carry(tmp_path / 'in')}'").fetchall()
    assert rows == [({"z": "last", "n": i, "u": ID, "a": [i]},) for i in range(3)] * 2


@pytest.mark.parametrize(("day", "resumes"), [(18_000, True), (-200_000, False)])
def test_a_first_release_folder_is_refused_only_for_old_dates(tiny_model, tmp_path, day, resumes):
    keys = {"org.apache.spark.version": "2.4.8"}
    table = pa.table({"text": ["a"], "day": pa.array([day], pa.date32())}, metadata=keys)
    pq.write_table(table, tmp_path / "in.parquet")
    job = (tiny_model, tmp_path / "in.parquet", tmp_path / "out")
    stoker.run(*job, trivial=True)
    forget_origins(tmp_path / "out")
    refusal = pytest.raises(stoker.OutputError, match="keep their Parquet and Spark types")
    with nullcontext() if resumes else refusal:
        assert stoker.run(*job, trivial=True)["resumed_rows"] == 1
