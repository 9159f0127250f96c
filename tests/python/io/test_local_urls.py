"""file: and dbfs: stand for local paths."""

import json
from pathlib import Path

import pytest
from image_support import flat, noise, saved, write_processor
from numbered_job import ids_in, job_arguments, numbered_lines


def test_a_file_url_and_its_path_are_one_job(run_stoker, tiny_model, tmp_path):
    source, output, stats = (tmp_path / name for name in ["in ü", "out 100%", "a b.json"])
    source.mkdir()
    (source / "rows.jsonl").write_text(numbered_lines(200))
    flags = ["--part-rows", 100, "--partitions", 1]
    run_stoker(*job_arguments(tiny_model, source, output, *flags, "--shard", "0/2"))

    model, pattern = tiny_model.as_uri(), f"file:{source}/*.jsonl"
    run_stoker(*job_arguments(model, pattern, output.as_uri(), *flags, "--stats", stats.as_uri()))
    assert json.loads(stats.read_text())["resumed_rows"] == 100
    assert ids_in(output) == list(range(200))
    inside = job_arguments(tiny_model, source, f"{source.as_uri()}/out")
    assert "overlaps the input" in run_stoker(*inside, status=2).stderr


def test_a_column_can_name_images_by_file_urls(run_stoker, tmp_path):
    image, file = noise(4, 4, seed=0), tmp_path / "a b.png"
    file.write_bytes(saved(image))
    rows = "".join(json.dumps({"path": url}) + "\n" for url in [file.as_uri(), f"file:{file}"])
    flags = ["--model", "image_support:give_pixels", "--input", "-", "--output", "-"]
    flags += ["--image-processor", write_processor(tmp_path, size=4)]
    ran = run_stoker("run", *flags, input=rows, cwd=Path(__file__).parents[1] / "support")
    assert [json.loads(row)["pixels"] for row in ran.stdout.splitlines()] == [flat(image)] * 2


@pytest.mark.parametrize(
    ("url", "mount"), [("dbfs:/out/", "/dbfs"), ("dbfs:/Volumes/a", "/Volumes")]
)
def test_a_missing_mount_is_named_and_not_made(url, mount, run_stoker, tiny_model, sample_posts):
    if Path(mount).exists():
        pytest.skip(f"this machine has {mount}")
    failure = run_stoker(*job_arguments(tiny_model, sample_posts, url), status=1)
    assert f"this machine has no {mount}" in failure.stderr
    assert not Path(mount).exists()
