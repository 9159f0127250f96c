"""A job over images counts images, wherever a job over texts counts rows and tokens."""

import json
import re

import pytest
from image_support import noise

import stoker
from stoker._cluster import assignment, worker
from stoker._cluster.totals import Totals

MODEL = "def make():\n    return lambda pixel_values: {'mean': pixel_values.mean(axis=(2, 3))}\n"


@pytest.fixture
def folder(tmp_path):
    """Three images and a broken one, and a model for them."""
    (tmp_path / "photos").mkdir()
    for index in range(3):
        noise(20, 20, seed=index).save(tmp_path / "photos" / f"{index}.png")
    (tmp_path / "photos" / "broken.png").write_text("no image")
    (tmp_path / "colours.py").write_text(MODEL)
    processor = {"image_processor_type": "ViTImageProcessor", "size": {"height": 8, "width": 8}}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(processor))
    return tmp_path


def test_the_summary_the_stats_and_the_report(run_stoker, folder):
    model = ["--model", "colours:make", "--image-processor", folder]
    files = ["--input", "photos", "--output", "out/", "--stats", "s.json", "--report", "r.html"]
    messages = run_stoker("run", *model, *files, cwd=folder).stderr
    stats = json.loads((folder / "s.json").read_text())
    assert (stats["rows"], stats["images"]) == (4, 3)
    assert stats["images_per_second"] == pytest.approx(3 / stats["run_seconds"])

    rate = re.search(r"\(3 images with a result, ([\d,.]+) images/s\)", messages)[1]
    assert float(rate.replace(",", "")) == pytest.approx(stats["images_per_second"], abs=0.5)
    assert not re.search("token|truncated", messages)
    page = (folder / "r.html").read_text()
    assert f"<dt>Images/s</dt><dd>{rate}</dd>" in page
    assert not re.search("Tokens|<dt>Rows/s|Row lengths", page)
    assert "Rows/s" in page  # The chart counts the broken row too, which is no image.

    (folder / "photos" / "broken.png").unlink()
    run_stoker("run", *model, *files, "--overwrite", cwd=folder)
    assert not re.search("Tokens|Rows/s|Row lengths", (folder / "r.html").read_text())


def test_a_clusters_rate_is_over_the_time_in_which_tasks_ran(folder, loaded_model):
    def rate_of(model, data):
        calls, totals = [], Totals()
        model.predict(data, on_stats=calls.append)
        report = worker.Worker(model, {}, [], None).report(
            assignment.DeviceAssignment("a", 1, gpus=None), calls[0]
        )
        for report.began, report.ended in [(0, 2), (1, 4)]:
            totals.add(report)
        return totals.as_dict()["images"], totals.as_dict()["images_per_second"]

    model = stoker.wrap(lambda: lambda pixel_values: pixel_values[:, 0, 0], image_processor=folder)
    assert rate_of(model, [*map(str, (folder / "photos").iterdir()), None]) == (6, 1.5)
    assert rate_of(loaded_model, ["a"]) == (0, None)
