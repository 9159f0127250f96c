"""Pages that stoker decompresses and cuts itself give the rows that pyarrow wrote."""

import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import stoker


@pytest.fixture(scope="module")
def table():
    """Each column but `text` has pages of over 8 MiB, stored too, with nulls and repeats."""
    chance = random.Random(0)

    def value():
        noise = chance.randbytes(chance.choice([0, 70, 300_000]))
        return noise + b"ab" * chance.randrange(40) + noise[:5000]

    values = [value() for _ in range(140)]
    values += [None, *values[::9], None]
    lists = [None, [], *(values[i : i + 3] for i in range(0, len(values), 3))]
    lists += [[]] * (len(values) - len(lists))
    structs = [value and {"x": value} for value in values]
    columns = {"flat": values, "list": lists, "struct": [row or None for row in structs]}
    return pa.table({"text": ["words"] * len(values), **columns})


def encoded(encoding):
    leaves = ["flat", "list.list.element", "struct.x"]
    return {"use_dictionary": False, "column_encoding": dict.fromkeys(leaves, encoding)}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"compression": "none"},
        {"compression": "lz4", "write_page_checksum": True},
        {"compression": "zstd", "data_page_version": "2.0"},
        {"compression": "gzip", "compression_level": 1, "use_dictionary": False},
        {"compression": "brotli", "compression_level": 1, "use_dictionary": False},
        {"data_page_version": "2.0", **encoded("DELTA_BYTE_ARRAY")},
        {"data_page_version": "2.0", **encoded("DELTA_LENGTH_BYTE_ARRAY")},
        {"write_batch_size": 10, "dictionary_pagesize_limit": 9 << 20, "row_group_size": 130},
    ],
    ids=lambda options: "-".join(map(str, options.values()))[:50],
)
def test_every_codec_and_encoding(table, tiny_model, tmp_path, options):
    pq.write_table(table, tmp_path / "in.parquet", **options)
    # The second shard begins in the middle of a page.
    job = {"column": "text", "trivial": True, "partitions": 3}
    for shard in range(2):
        stoker.run(tiny_model, tmp_path / "in.parquet", tmp_path / "out", shard=f"{shard}/2", **job)
    assert pq.read_table(tmp_path / "out").select(table.column_names).equals(table)


def test_a_damaged_large_page_ends_the_job(table, tiny_model, tmp_path):
    source = tmp_path / "in.parquet"
    pq.write_table(table.select(["text", "flat"]), source)
    data = bytearray(source.read_bytes())
    data[1 << 20 : 2 << 20] = b"\xff" * (1 << 20)
    source.write_bytes(data)
    with pytest.raises(stoker.InputError, match=r"in\.parquet.*damaged"):
        stoker.run(tiny_model, source, tmp_path / "out.parquet", column="text", trivial=True)
