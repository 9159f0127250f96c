"""Every way of giving images: files, and columns of bytes, of paths and of both."""

import csv
import json
import os
import socket
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from image_support import flat, noise, pixel_model, saved, write_processor

import stoker

pytestmark = pytest.mark.filterwarnings("ignore")

IMAGES = [noise(4, 4, seed=seed) for seed in range(40)]
PIXELS = [flat(image) for image in IMAGES]
FILES = [saved(image) for image in IMAGES]


@pytest.fixture(scope="module")
def processor(tmp_path_factory):
    return write_processor(tmp_path_factory.mktemp("processor"), size=4)


@pytest.fixture(scope="module")
def model(processor):
    with pixel_model(processor) as model:
        yield model


@pytest.fixture
def paths(tmp_path, monkeypatch):
    """Those of FILES, from the working folder. Half of them are named as what they are not."""
    monkeypatch.chdir(tmp_path)
    paths = [f"in/day={n // 20}/{n:02}.{'JPG' if n % 2 else 'png'}" for n in range(len(FILES))]
    for path, content in zip(map(Path, paths), FILES, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return paths


def run(model, source, output="out.parquet", **options):
    model.run(source, output, overwrite=True, **options)
    return pq.read_table(output).to_pydict()


def test_a_folder_or_a_pattern_gives_a_row_for_each_image(model, paths):
    Path("in/metadata.csv").write_text("text\nhello\n")
    Path("in/._00.png").write_bytes(b"a Mac's note")
    assert run(model, "in") == {
        "path": paths,
        "day": ["0"] * 20 + ["1"] * 20,
        "pixels": PIXELS,
        "inference_error": [None] * 40,
    }
    assert run(model, "in/**/*.png", keep="path")["pixels"] == PIXELS[::2]
    assert run(model, [paths[3], paths[2]], keep=[])["pixels"] == [PIXELS[3], PIXELS[2]]


def test_no_file_of_a_folder_is_lost(model, paths):
    Path(paths[0]).write_bytes(b"")
    Path("in/z.gif").write_bytes(saved(IMAGES[0], "GIF"))
    Path("in/zz.png").symlink_to("nowhere")
    Path(os.fsdecode(b"in/zzz\xe9.png")).write_bytes(FILES[7])
    with Path("in/zzzz.png").open("wb") as sparse:
        sparse.truncate(513 << 20)
    rows = run(model, "in", "out/")
    assert rows["pixels"] == [None, *PIXELS[1:], None, None, None, PIXELS[7]]
    assert [error for error in rows["inference_error"] if error] == [
        f"{paths[0]}: the content is empty, not a JPEG, PNG or WebP image",
        "in/z.gif: the content is a GIF, not a JPEG, PNG or WebP image",
        "in/zz.png: No such file or directory",
        "in/zzzz.png: the file has 513.0 MiB, more than the limit of 512.0 MiB",
    ]


def test_a_folder_is_sharded_and_resumed(model, paths):
    division = {"partitions": 4, "part_rows": 3}
    assert model.run("in", "out/", shard="1/2", **division)["rows"] == 20
    assert model.run("in", "out/", shard="0/2", **division)["rows"] == 20
    parts = sorted(Path("out").glob("*.parquet"))
    Path("out/_SUCCESS").unlink()
    parts[5].unlink()
    assert model.run("in", "out/", **division)["rows"] == 3
    assert pq.read_table("out").select(["path", "pixels"]).to_pydict() == {
        "path": paths,
        "pixels": PIXELS,
    }

    with pytest.raises(stoker.OutputError, match="background"):
        model.run("in", "out/", background="white", **division)
    other = write_processor(Path("other"), size=4, resample=3)
    with (
        pixel_model(other) as changed,
        pytest.raises(stoker.OutputError, match="model has changed"),
    ):
        changed.run("in", "out/", **division)
    Path(paths[9]).write_bytes(FILES[8])
    with pytest.raises(stoker.OutputError, match="the input"):
        model.run("in", "out/", **division)


def tables(paths):
    both = [{"bytes": c, "path": "gone.png"} for c in FILES[:20]]
    both += [{"bytes": None, "path": path} for path in paths[20:]]
    captions = ["a caption"] * len(paths)
    return {
        "binaryFile": pa.table({"path": [f"file:/{path}" for path in paths], "content": FILES}),
        "large": pa.table({"x": pa.array(FILES, pa.large_binary()), "text": captions}),
        "Hugging Face": pa.table({"text": captions, "photo": both}),
        "paths": pa.table({"text": captions, "file_name": paths}),
        "one column": pa.table({"where": pa.array(paths).dictionary_encode()}),
    }


def test_columns_are_found_in_files_and_in_memory(model, paths):
    for name, table in tables(paths).items():
        pq.write_table(table, "in.parquet")
        assert run(model, "in.parquet", keep=[])["pixels"] == PIXELS, name
        assert model.predict(table.slice(1))["pixels"].to_pylist() == PIXELS[1:], name

    nested = pa.table({"post": [{"photo": {"bytes": FILES[0], "path": None}}, None]})
    assert model.predict(nested, column="post.photo")["pixels"].to_pylist() == [PIXELS[0], None]
    with pytest.raises(stoker.UsageError, match='such as "a" and "b"; give'):
        model.predict({"a": FILES, "b": FILES})


def test_paths_in_text_files(model, paths):
    with Path("in.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("id", "path"), *enumerate([*paths, ""])])
    rows = run(model, "in.csv")
    assert (rows["pixels"], set(rows["inference_error"])) == ([*PIXELS, None], {None})

    lines = [json.dumps({"image": {"bytes": None, "path": path}}) for path in paths]
    Path("in.jsonl").write_text("\n".join(lines))
    assert run(model, "in.jsonl")["pixels"] == PIXELS


def test_python_values(model, paths):
    import datasets

    both = tables(paths)["Hugging Face"]["photo"].to_pylist()
    dataset = datasets.Dataset.from_dict({"image": IMAGES[:20], "text": paths[:20]})
    stored = datasets.Dataset.from_dict({"image": paths}).cast_column("image", datasets.Image())
    for data in [FILES, paths, [*map(Path, paths)], IMAGES, {"x": IMAGES}, both, stored]:
        assert model.predict(data)["pixels"].to_pylist() == PIXELS
    assert model.stream(dataset.select([5, 2])).read_all()["pixels"].to_pylist() == [
        PIXELS[5],
        PIXELS[2],
    ]


def test_only_local_files_are_read(model, paths):
    os.mkfifo("pipe.png")
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/a.png"
        refused = {
            url: "URLs in a column are not fetched",
            "data:image/png;base64,AAAA": "URLs in a column are not fetched",
            "missing.png": "missing.png: No such file or directory",
            "in": "in: it is not a regular file",
            "pipe.png": "pipe.png: it is not a regular file",
            paths[0] + "\0x": "null character",
        }
        errors = model.predict([*refused, *paths])["inference_error"].to_pylist()
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    for error, reason in zip(errors, refused.values(), strict=False):
        assert reason in error
    assert errors[len(refused) :] == [None] * len(paths)


def test_pixels_count_against_the_memory_limit(tmp_path):
    processor = write_processor(tmp_path, size=224)
    limit, seen = 4 << 20, []
    with stoker.wrap(
        lambda: lambda pixels: pixels[:, 0, 0, 0], image_processor=processor, memory_limit=limit
    ) as model:
        corners = model.predict(FILES * 5, on_stats=seen.append).column(1).to_pylist()
    assert corners == [pixels[0] for pixels in PIXELS] * 5
    assert 224 * 224 * 3 < seen[0]["peak_queued_bytes"] <= limit


def test_a_model_of_text_is_not_given_images(loaded_model, paths):
    with pytest.raises(stoker.UsageError, match=r"the input is images, such as .* takes text"):
        loaded_model.run("in", "out/")
    with pytest.raises(stoker.UsageError, match="background` is for a model that takes images"):
        loaded_model.predict(["a"], background="white")
    Path("in/posts.jsonl").write_text('{"text": "hello"}\n')
    assert loaded_model.run("in", "out/", quiet=True)["rows"] == 1


def test_the_command_line(run_stoker, processor, paths):
    result = run_stoker(
        *["run", "--model", "image_support:give_pixels", "--image-processor", processor],
        *["--input", "in", "--output", "-"],
        env={"PYTHONPATH": str(Path(__file__).parents[1] / "support")},
    )
    rows = [json.loads(line) for line in result.stdout.splitlines()]
    assert [(row["path"], row["pixels"]) for row in rows] == list(zip(paths, PIXELS, strict=True))
    assert "the images of column 'path'" in result.stderr
