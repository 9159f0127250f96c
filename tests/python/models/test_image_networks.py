"""Each variant of ViT and DINOv2, as a tiny random model against transformers."""

import json

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from random_models import TINY_FP32_BOUND, randomize
from reference import HOST_PRECISIONS, assert_vectors_match, load, matrix

import stoker

MEAN, DEVIATION = [0.5, 0.4, 0.3], [0.2, 0.3, 0.25]
USUAL = {
    "hidden_size": 36,
    "intermediate_size": 50,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "image_size": 20,
    "patch_size": 4,
    "num_labels": 21,
}

# The architecture, the images' height and width, and settings.
VARIANTS = {
    "vit-oblong": ("vit", 13, 26, {"image_size": [13, 26], "hidden_act": "gelu_new"}),
    "vit-without-bias": ("vit", 20, 20, {"qkv_bias": False, "layer_norm_eps": 0.01}),
    "dinov2-as-trained": ("dinov2", 20, 20, {"mlp_ratio": 2}),
    "dinov2-interpolated": ("dinov2", 35, 13, {}),
    "dinov2-swiglu": ("dinov2", 8, 8, {"use_swiglu_ffn": True, "dtype": "bfloat16"}),
}


def save_classifier(folder, architecture, height, width, settings):
    config = transformers.AutoConfig.for_model(architecture, **(USUAL | settings))
    model = randomize(transformers.AutoModelForImageClassification.from_config(config))
    model.save_pretrained(folder)
    processor = {
        "image_processor_type": "ViTImageProcessor",
        "size": {"height": height, "width": width},
        "image_mean": MEAN,
        "image_std": DEVIATION,
    }
    (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    return model.float().eval()


@pytest.mark.parametrize("variant", VARIANTS)
def test_variant(tmp_path, variant):
    _, height, width, _ = VARIANTS[variant]
    model = save_classifier(tmp_path, *VARIANTS[variant])
    pixels = np.random.default_rng(0).integers(0, 256, (3, height, width, 3), np.uint8)
    paths = [str(tmp_path / f"{index}.png") for index in range(len(pixels))]
    for image, path in zip(pixels, paths, strict=True):
        Image.fromarray(image).save(path)
    inputs = torch.tensor((pixels / 255 - MEAN) / DEVIATION).float().permute(0, 3, 1, 2)
    with torch.inference_mode():
        logits = model(inputs).logits.numpy()
        class_tokens = model.base_model(inputs).last_hidden_state[:, 0].numpy()

    with load(tmp_path, task="embed") as embedder:
        actual = matrix(embedder.predict(paths)["embedding"])
    assert_vectors_match(actual, class_tokens, fp32_bound=TINY_FP32_BOUND)
    for precision in HOST_PRECISIONS:
        with load(tmp_path, precision=precision) as classifier:
            actual = matrix(classifier.predict(paths, logits=True)["logits"])
        assert_vectors_match(actual, logits, precision, TINY_FP32_BOUND)


@pytest.mark.parametrize(
    ("architecture", "key", "value"),
    [
        ("vit", "image_size", 24),
        ("vit", "num_channels", 1),
        ("vit", "patch_size", [4, 2]),
        ("vit", "head_dim", 8),
        ("dinov2", "image_size", [20, 80]),
        ("dinov2", "patch_size", 21),
    ],
)
def test_an_unsupported_option_is_refused_by_name(tmp_path, architecture, key, value):
    save_classifier(tmp_path, architecture, 20, 20, {})
    file = tmp_path / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {key: value}))
    with pytest.raises(stoker.ModelError, match=f"config.json: {key}"):
        load(tmp_path)
