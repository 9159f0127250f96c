"""Images from files to results, against transformers on the same files."""

import json
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
import transformers
from PIL import Image
from random_models import randomize
from reference import assert_vectors_match, load, matrix
from transformers.image_utils import load_image

import stoker


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    """A JPEG stored on its side, a PNG with transparency, and a WebP."""
    folder = tmp_path_factory.mktemp("images")
    random = np.random.default_rng(0)
    on_its_side = Image.Exif()
    on_its_side[0x0112] = 6
    for name, size, channels, options in [
        ("a.jpg", (640, 427), 3, {"exif": on_its_side}),
        ("b.png", (150, 333), 4, {}),
        ("c.webp", (300, 301), 3, {}),
    ]:
        blobs = Image.fromarray(random.integers(0, 256, (9, 12, channels), np.uint8))
        blobs.resize(size).save(folder / name, **options)
    return sorted(map(str, folder.iterdir()))


@torch.inference_mode()
def reference_output(folder, model_class, paths):
    processor = transformers.AutoImageProcessor.from_pretrained(folder, backend="pil")
    inputs = processor([load_image(path) for path in paths], return_tensors="pt")
    return model_class.from_pretrained(folder, dtype=torch.float32)(**inputs)


def assert_classified_as(table, folder, paths):
    output = reference_output(folder, transformers.AutoModelForImageClassification, paths)
    confidences, best = output.logits.softmax(dim=1).max(dim=1)
    labels = transformers.AutoConfig.from_pretrained(folder).id2label
    assert table["prediction"].to_pylist() == [labels[index] for index in best.tolist()]
    assert np.abs(table["confidence"].to_numpy() - confidences.numpy()).max() <= 1e-4
    assert_vectors_match(matrix(table["logits"]), output.logits.numpy())


def test_vit_classifies_a_folder(run_stoker, hub_model, images, tmp_path):
    name = "google/vit-base-patch16-224"
    job = ["--model", name, "--input", *images[:2], "--output", tmp_path / "out.parquet"]
    run_stoker("run", *job, "--logits", "--device", "cpu", "--precision", "fp32")
    table = pq.read_table(tmp_path / "out.parquet")
    assert table["path"].to_pylist() == images[:2]
    assert_classified_as(table, hub_model(name), images[:2])


def test_dinov2_embeds(hub_model, images):
    name = "facebook/dinov2-small"
    expected = reference_output(hub_model(name), transformers.AutoModel, images).pooler_output
    for precision in ["fp32", "auto"]:
        with load(name, precision=precision) as model:
            vectors = matrix(model.predict(images)["embedding"])
        assert_vectors_match(vectors, expected.numpy(), precision)


def test_resnet_runs_on_pytorch(hub_model, images):
    name = "microsoft/resnet-50"
    with load(name, engine="torch") as model:
        assert_classified_as(model.predict(images, logits=True), hub_model(name), images)


@pytest.fixture(scope="module")
def tiny_vit(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny_vit")
    shape = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 2}
    config = transformers.ViTConfig(**shape, num_hidden_layers=2, image_size=24, patch_size=8)
    randomize(transformers.ViTForImageClassification(config)).save_pretrained(folder)
    processor = {"image_processor_type": "ViTImageProcessor", "size": 24}
    (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    return folder


@pytest.mark.parametrize("engine", ["native", "torch"])
def test_both_engines_do_both_tasks(engine, tiny_vit, images):
    with load(tiny_vit, engine=engine, batch_size=2) as model:
        table = model.predict([images[0], None, "missing.png", *images[1:]], logits=True)
    assert table["prediction"].is_null().to_pylist() == [False, True, True, False, False]
    assert_classified_as(table.take([0, 3, 4]), tiny_vit, images)

    states = reference_output(tiny_vit, transformers.AutoModel, images).last_hidden_state
    with load(tiny_vit, engine=engine, task="embed") as model:
        assert_vectors_match(matrix(model.predict(images)["embedding"]), states[:, 0].numpy())


def test_a_wrapped_module_is_given_pixel_values(tiny_vit, images):
    classifier = transformers.AutoModelForImageClassification
    with stoker.wrap(lambda: classifier.from_pretrained(tiny_vit), image_processor=tiny_vit) as own:
        logits = matrix(own.predict(images)["logits"])
    assert_vectors_match(logits, reference_output(tiny_vit, classifier, images).logits.numpy())


@pytest.mark.parametrize("engine", ["native", "torch"])
@pytest.mark.parametrize(
    "options",
    [{"task": "embed", "prompt": "a"}, {"max_length": 9}, {"task": "ner"}, {"long": "window"}],
)
def test_flags_for_text_are_refused(engine, options, tiny_vit):
    with pytest.raises(stoker.UsageError, match=r"text|tokenizer"):
        load(tiny_vit, engine=engine, **options)


def test_another_processor_is_another_job(tiny_vit, images, tmp_path):
    folder = shutil.copytree(tiny_vit, tmp_path / "model")
    stoker.run(folder, images, tmp_path / "out", device="cpu")
    config = folder / "preprocessor_config.json"
    config.write_text(json.dumps({**json.loads(config.read_text()), "resample": 3}))
    with pytest.raises(stoker.OutputError, match="the model has changed"):
        stoker.run(folder, images, tmp_path / "out", device="cpu")
