"""Incremental runs over images: named by a column, in a folder, or as bytes."""

import functools
import shutil
from pathlib import Path

import pytest
from image_support import flat, noise, pixel_model, saved, write_processor
from incremental_support import assert_as_from_scratch, computed_rows, rows_in, write


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("photos").mkdir()
    options = {"reuse": False, "max_errors": "100%"}
    with pixel_model(write_processor(tmp_path / "processor", size=4), **options) as model:
        yield model


def png(seed):
    return saved(noise(4, 4, seed=seed), compress_level=0)


def pixels(seeds):
    return [None if seed is None else flat(noise(4, 4, seed=seed)) for seed in seeds]


def update(model, source="in", **options):
    """Gives how many rows were computed, or tried in vain."""
    return computed_rows(model.run(source, "out", incremental=True, **options))


def stored(key="id"):
    rows = sorted(rows_in(), key=lambda row: row[key])
    assert all((row["pixels"] is None) == bool(row["inference_error"]) for row in rows)
    return [row["pixels"] for row in rows]


def name_photos(numbers):
    write("in/a.jsonl", [{"id": n, "path": f"photos/{n}.png"} for n in numbers])


@pytest.mark.parametrize("keep", [None, ["id"]])
@pytest.mark.parametrize("is_cleared", [False, True])
def test_images_that_arrive_late_or_in_pieces(model, is_cleared, keep):
    run = functools.partial(update, model, keep=keep)
    name_photos(range(4))
    Path("photos/0.png").write_bytes(png(0))
    Path("photos/1.png").write_bytes(png(1)[:60])
    assert run() == 4
    if is_cleared:
        Path("in/a.jsonl").unlink()
        Path("photos/0.png").unlink()
    assert run(missing_files="keep") == 0
    assert stored() == pixels([0, None, None, None])

    Path("photos/1.png").write_bytes(png(1))
    Path("photos/2.png").write_bytes(png(2)[:60])
    assert run() == 2
    assert stored() == pixels([0, 1, None, None])
    assert run() == 0

    Path("photos/2.png").write_bytes(png(2))
    Path("photos/3.png").write_bytes(png(3))
    assert run() == 2
    assert stored() == pixels(range(4))


def test_a_late_image_does_not_cost_the_results_of_those_cleared_away(model):
    name_photos(range(2))
    Path("photos/0.png").write_bytes(png(0))
    update(model)
    Path("photos/0.png").unlink()
    Path("photos/1.png").write_bytes(png(1))
    update(model)
    assert stored() == pixels(range(2))


def test_an_image_is_known_by_its_bytes_when_its_row_is_read_again(model):
    for number in range(3):
        Path(f"photos/{number}.png").write_bytes(png(number))
    name_photos(range(3))
    update(model)
    Path("photos/0.png").write_bytes(png(9))
    Path("photos/2.png").rename("photos/3.png")
    name_photos([0, 1, 3])
    assert update(model) == 1
    assert stored() == pixels([9, 1, 2])


def test_a_folder_of_images(model):
    for number in range(3):
        Path(f"photos/{number}.png").write_bytes(png(number))
    Path("photos/3.png").write_bytes(png(3)[:60])
    assert update(model, "photos") == 4
    assert update(model, "photos") == 0

    Path("photos/0.png").write_bytes(png(9))
    Path("photos/3.png").write_bytes(png(3))
    Path("photos/2.png").rename("photos/4.png")
    assert update(model, "photos", missing_files="drop") == 2
    assert stored("path") == pixels([9, 1, 3, 2])

    shutil.rmtree("photos")
    Path("photos").mkdir()
    assert update(model, "photos", missing_files="keep") == 0
    Path("photos/5.png").write_bytes(png(5))
    assert update(model, "photos") == 1
    assert stored("path") == pixels([9, 1, 3, 2, 5])


def test_the_paths_follow_a_folder_of_images_that_has_moved(model):
    for number in range(3):
        Path(f"photos/{number}.png").write_bytes(png(number))
    update(model, "photos")
    Path("photos").rename("moved")
    assert update(model, "moved") == 0
    assert_as_from_scratch(model, "moved")


@pytest.mark.parametrize("wrap", [lambda data: data, lambda data: {"bytes": data, "path": "a.png"}])
def test_images_as_bytes(model, wrap):
    for seeds, computed in [([0, 1, 2], 3), ([2, 3, 0], 1)]:
        write("in/a.parquet", [{"id": n, "image": wrap(png(s))} for n, s in enumerate(seeds)])
        assert update(model, keep=["id"]) == computed
        assert stored() == pixels(seeds)
