"""preprocessor_config.json, against transformers' own classes."""

import io
import json

import numpy as np
import pytest
from image_support import noise, pixel_model, saved, write_processor
from PIL import Image

import stoker

FILES = [saved(noise(*size), "JPEG") for size in [(301, 200), (97, 410)]]
CLASSES = ["ViT", "Bit", "CLIP", "DeiT", "Beit", "Siglip", "MobileNetV1", "MobileNetV2", "ConvNext"]
CONFIGS = [
    *({"image_processor_type": f"{name}ImageProcessor"} for name in CLASSES),
    {"feature_extractor_type": "ConvNextFeatureExtractor", "size": 100, "crop_pct": 0.9},
    {"feature_extractor_type": "CLIPFeatureExtractor", "size": 50, "crop_size": 45},
    {"image_processor_type": "ViTImageProcessorFast", "size": {"height": 30, "width": 41}},
    {"image_processor_type": "ViTImageProcessor", "size": 9, "do_normalize": False, "resample": 1},
    {"image_processor_type": "ViTImageProcessor", "size": 9, "rescale_factor": 0.01},
    {"image_processor_type": "ViTImageProcessor", "size": 9, "image_mean": 0.2, "image_std": 0.4},
    {"size": 32, "image_mean": [0.1, 0.2, 0.3], "image_std": [0.6, 0.5, 0.4]},
]


@pytest.mark.parametrize("config", CONFIGS, ids=lambda config: str(next(iter(config.values()))))
def test_pixel_values_are_those_of_transformers(config, tmp_path):
    from transformers import AutoImageProcessor
    from transformers.image_utils import load_image

    (tmp_path / "preprocessor_config.json").write_text(json.dumps(config))
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "vit"}))
    reference = AutoImageProcessor.from_pretrained(tmp_path, backend="pil")
    images = [load_image(Image.open(io.BytesIO(content))) for content in FILES]
    expected = np.stack(reference(images)["pixel_values"])

    with pixel_model(tmp_path) as model:
        pixels = model.predict(FILES)["pixels"].combine_chunks().flatten().to_numpy()
    assert np.abs(pixels - expected.reshape(-1)).max() < 1e-5


@pytest.mark.parametrize(
    ("config", "named"),
    [
        ({"image_processor_type": "DetrImageProcessor"}, "DetrImageProcessor"),
        ({"image_processor_type": None}, "image_processor_type is missing"),
        ({"do_pad": True}, "do_pad"),
        ({"do_flip_channel_order": True}, "do_flip_channel_order"),
        ({"do_resize": False}, "do_resize"),
        ({"resample": 0}, "resample"),
        ({"size": {"shortest_edge": 9, "longest_edge": 20}}, "longest_edge"),
        ({"size": {"max_height": 9, "max_width": 9}}, "max_height"),
        ({"size": {"shortest_edge": 9}}, "do_center_crop is off"),
        ({"size": 9, "do_center_crop": True, "crop_size": 10}, "crop_size is larger"),
        ({"size": 10**6}, "size"),
        ({"do_normalize": True, "image_std": [1, 0, 1]}, "image_std has a zero"),
        ({"do_normalize": True, "image_mean": [1]}, "image_mean must have"),
    ],
)
def test_other_steps_are_refused_by_name(config, named, tmp_path):
    with pytest.raises(stoker.ModelError, match=named):
        pixel_model(write_processor(tmp_path, **config))
