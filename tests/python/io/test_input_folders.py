"""Which files of a folder count, in folders that other programs have written."""

import bz2
import gzip
import io
import json
import shutil
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import stoker


@pytest.fixture
def read(tiny_model, tmp_path):
    def run(path, **options):
        output = tmp_path / "out.parquet"
        stoker.run(tiny_model, path, output, trivial=True, overwrite=True, **options)
        return pq.read_table(output).drop_columns(["embedding", "inference_error"]).to_pydict()

    return run


def test_reads_what_spark_reads_of_a_streaming_sink(spark, read, tmp_path):
    source, sink = tmp_path / "source", tmp_path / "the sink"
    source.mkdir()
    for index, place in enumerate(["a b", "c/d%", "é+"]):
        (source / f"{index}.json").write_text(json.dumps({"text": f"post {index}", "place": place}))
    interval = "spark.sql.streaming.fileSink.log.compactInterval"
    spark.conf.set(interval, 2)
    try:
        rows = spark.readStream.schema("text string, place string").option("maxFilesPerTrigger", 1)
        writer = rows.json(str(source)).writeStream.partitionBy("place").trigger(availableNow=True)
        writer.start(str(sink), checkpointLocation=str(tmp_path / "state")).awaitTermination()
    finally:
        spark.conf.unset(interval)
    assert (sink / "_spark_metadata" / "1.compact").exists()
    part = next(sink.glob("place=a b/*.parquet"))
    shutil.copy(part, part.with_name("part-of-a-failed-task.parquet"))

    expected = sorted(tuple(row) for row in spark.read.parquet(str(sink)).collect())
    assert len(expected) == 3
    moved = sink.rename(tmp_path / "moved")
    for path in [moved, moved / "*" / "*.parquet"]:
        assert sorted(zip(*read(path).values(), strict=True)) == expected
    assert read(moved / "place=a b" / "*") == {"text": ["post 0"], "place": ["a b"]}


def test_leaves_out_the_cache_of_a_saved_dataset(read, tmp_path):
    import datasets

    datasets.Dataset.from_dict({"text": ["a", "b"]}).save_to_disk(tmp_path / "saved", num_shards=2)
    datasets.load_from_disk(tmp_path / "saved").map(lambda row: {"text": row["text"].upper()})
    assert list((tmp_path / "saved").glob("cache-*.arrow"))
    assert read(tmp_path / "saved") == {"text": ["a", "b"]}


def test_refuses_a_parquet_summary_that_disagrees_with_its_folder(read, tmp_path):
    folder, footers = tmp_path / "in", []
    table = pa.table({"text": ["a", "b"], "day": ["1", "2"]})
    pq.write_to_dataset(table, folder, partition_cols=["day"], metadata_collector=footers)
    pq.write_metadata(pa.schema({"text": pa.string()}), folder / "_metadata", footers)
    assert read(folder) == table.to_pydict()
    pq.write_table(pa.table({"text": ["old"]}), folder / "day=1" / "old.parquet")
    with pytest.raises(stoker.InputError, match=r"_metadata does not list .*old\.parquet"):
        read(folder)


def zipped(data):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.csv", data)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("suffix", "pack"),
    [
        ("gz", gzip.compress),
        ("zst", lambda data: pa.compress(data, "zstd", asbytes=True)),
        ("lz4", lambda data: pa.compress(data, "lz4", asbytes=True)),
        ("bz2", bz2.compress),
        ("zip", zipped),
    ],
)
def test_a_compressed_copy_is_read_once_and_another_version_refused(read, tmp_path, suffix, pack):
    texts = [letter * 100_000 for letter in "abc"]
    data = "\n".join(["text", *texts]).encode()
    (tmp_path / "in").mkdir()
    plain, packed = tmp_path / "in/a.csv", tmp_path / f"in/a.csv.{suffix}"
    plain.write_bytes(data)
    packed.write_bytes(pack(data))
    assert read(tmp_path / "in") == read([packed, plain]) == {"text": texts}
    for other in [data[:-1] + b"x", data + b"\nmore"]:
        packed.write_bytes(pack(other))
        with pytest.raises(stoker.InputError, match=rf"a\.csv and .*a\.csv\.{suffix} differ"):
            read(tmp_path / "in")


def test_a_camera_s_name_is_a_image(tmp_path):
    (tmp_path / "in").mkdir()
    for name in ["DSC_0001.JPG", "_DSC0002.JPG", "._DSC_0001.JPG"]:
        Image.new("RGB", (4, 4)).save(tmp_path / "in" / name, "JPEG")
    with stoker.wrap(lambda: lambda path: [1] * len(path), columns=["path"]) as model:
        stats = model.run(tmp_path / "in", tmp_path / "out.parquet")
    assert stats["rows"] == 2
    assert [each["files"] for each in stats["passed_over"]] == [1]


def test_counts_what_it_passes_over_when_quiet(run_stoker, tiny_model, tmp_path, caplog):
    folder = tmp_path / "in"
    folder.mkdir()
    for name in ["_posts.csv", "_SUCCESS", ".DS_Store", "notes.md"]:
        (folder / name).write_text("text\na\n")
    job = ["run", "--model", tiny_model, "--trivial", "--quiet", "--input", folder]
    said = run_stoker(*job, "--output", tmp_path / "a.csv").stderr
    assert said.splitlines() == [
        f"passed over 3 files: 2 named as hidden or as a marker (such as {folder}/.DS_Store); "
        f"1 not named as csv ({folder}/notes.md)"
    ]
    stats = stoker.run(tiny_model, folder, tmp_path / "b.csv", trivial=True, quiet=True)
    assert caplog.messages == said.splitlines()
    assert stats["rows"] == 1
    assert stats["passed_over"][1] == {
        "reason": "not named as csv",
        "files": 1,
        "example": f"{folder}/notes.md",
    }


def test_a_table_is_refused_from_a_partition_or_through_a_link(read, tmp_path):
    for folder in ["hudi/.hoodie", "hudi/asia", "iceberg/metadata", "iceberg/data"]:
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "iceberg/metadata/v1.metadata.json").write_text("{}")
    (tmp_path / "link").symlink_to("iceberg/data")
    for folder, kind in [("hudi/asia", "Hudi"), ("link", "Iceberg")]:
        pq.write_table(pa.table({"text": ["old"]}), tmp_path / folder / "a.parquet")
        with pytest.raises(stoker.InputError, match=kind):
            read(tmp_path / folder)


def test_a_json_manifest_says_which_files_count(read, tmp_path):
    folder = tmp_path / "in"
    folder.mkdir()
    for name in "ab":
        pq.write_table(pa.table({"text": [name]}), folder / f"{name}.parquet")
    (folder / "manifest.json").write_text('{"entries": [{"url": "s3://lake/t/a.parquet"}]}')
    assert read(folder) == {"text": ["a"]}


def test_a_copy_that_was_unpacked_into_a_folder_of_its_name_is_read_once(read, tmp_path):
    folder = tmp_path / "in"
    (folder / "a.csv").mkdir(parents=True)
    (folder / "a.csv.gz").write_bytes(gzip.compress(b"text\none\n"))
    (folder / "a.csv" / "a.csv").write_text("text\none\n")
    assert read(folder) == {"text": ["one"]}
    (folder / "a.csv" / "a.csv").write_text("text\ntwo\n")
    with pytest.raises(stoker.InputError, match="differ"):
        read(folder)
