"""Each setting that the reference reads, changed alone: stoker gives its answer or refuses it.

The settings come from the installed source of transformers and sentence-transformers. A new one
is changed by its type, or fails these tests until it is given values here.
"""

import contextlib
import dataclasses
import inspect
import json
import re
import sys

import numpy as np
import pytest
import torch
import transformers
from image_support import noise, pixel_model, saved
from random_models import ARCHITECTURES, DECODERS, TINY_FP32_BOUND, randomize, save_model
from reference import POSTS, load, matrix, sentence_model
from sentence_transformers import SentenceTransformer
from sentence_transformers.base.model import BaseModel
from sentence_transformers.sentence_transformer import modules
from tokenizers import pre_tokenizers
from transformers.models.auto.tokenization_auto import TOKENIZER_MAPPING_NAMES

import stoker

pytestmark = pytest.mark.filterwarnings("ignore")

TEXTS = [" ".join(POSTS[:3])[:60], "Tea  at the ``Café'' 東京! <pad> <mask> [MASK] zorp "]
IMAGE = noise(31, 24)
SIZES = {"hidden_size": 16, "num_attention_heads": 2, "num_hidden_layers": 2, "num_labels": 5}


pytestmark = pytest.mark.usefixtures("one_torch_thread")


@contextlib.contextmanager
def changed(file, key, value):
    before = file.read_text()
    file.write_text(json.dumps(json.loads(before) | {key: value}))
    try:
        yield
    finally:
        file.write_text(before)


def names_in(pattern, *objects):
    return {name for each in objects for name in re.findall(pattern, inspect.getsource(each))}


def parameters(function):
    return {
        name: parameter.default
        for name, parameter in inspect.signature(function).parameters.items()
        if name != "self" and parameter.kind != parameter.VAR_KEYWORD
    }


def other_values(key, value, listed):
    if key in listed:
        return listed[key]
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, int):
        return [value // 2 if value > 1 else value + 2]
    if isinstance(value, float):
        return [0.3]
    pytest.fail(f"{key} is new to these tests: list values for it")


def is_close(actual, expected):
    bound = TINY_FP32_BOUND * np.linalg.norm(expected)
    return actual.shape == expected.shape and np.abs(actual - expected).max() <= bound


def sweep(file, settings, listed, actual, expected):
    """Returns the settings that changed the answer, and those that were refused."""
    usual = expected()
    assert is_close(actual(), usual)
    honoured, refused, wrong = set(), set(), []
    for key in sorted(settings):
        for value in other_values(key, settings[key], listed):
            with changed(file, key, value):
                try:
                    answer = actual()
                except stoker.ModelError as error:
                    # A size or a switch may call for weights that the model was not saved with.
                    if not re.search(rf"{key}|tensor \S+ (is missing|has shape)", str(error)):
                        wrong.append((key, value, str(error)))
                    refused.add(key)
                    continue
                try:
                    reference = expected()
                except Exception:  # The reference has no answer to compare with.
                    continue
            if not is_close(answer, reference):
                wrong.append((key, value))
            elif not is_close(reference, usual):
                honoured.add(key)
    assert wrong == []
    return honoured, refused


def unchanging(names):
    """Names that are no settings, or that say where files are and how to load them."""
    return {name: [] for name in names.split()}


CONFIG_VALUES = {
    **unchanging("model_type name_or_path architectures transformers_version"),
    **unchanging("_attn_implementation _experts_implementation _out_features _out_indices"),
    **unchanging("get_text_config out_features out_indices"),
    **unchanging("text_config vision_config image_token_id mm_tokens_per_image"),  # Not for text.
    **dict.fromkeys(
        ["hidden_act", "activation", "hidden_activation", "conv_act"], ("relu", "mish")
    ),
    **dict.fromkeys(["pooler_act", "pooler_hidden_act", "classifier_activation"], ("relu",)),
    **dict.fromkeys(["classifier_dropout", "cls_dropout"], (0.3,)),
    **dict.fromkeys(["bos_token_id", "eos_token_id", "pad_token_id"], (3,)),
    **dict.fromkeys(["dtype", "torch_dtype"], ("float16",)),
    **dict.fromkeys(["embedding_size", "attention_head_size", "head_dim"], (8,)),
    **dict.fromkeys(["pooler_output_size", "attention_chunk_size", "conv_groups"], (2,)),
    **dict.fromkeys(["global_rope_theta", "local_rope_theta"], (30.0,)),
    **dict.fromkeys(["attn_logit_softcapping", "final_logit_softcapping"], (2.0,)),
    "attn_implementation": ["eager"],
    "auto_map": [{"AutoModel": "own.Model"}],
    "classifier_pooling": ["mean"],
    "configuration_files": [["config.4.0.0.json"]],
    "conv_kernel_size": [3],
    "experts_implementation": ["eager"],
    "global_attn_every_n_layers": [2],
    "id2label": [{str(index): f"topic {index}" for index in range(5)}],
    "is_causal": [True, False],
    "label2id": [{"topic": 0}],
    "layer_types": [["sliding_attention"] * 2],
    "max_relative_positions": [40],
    "norm_rel_ebd": ["none"],
    "per_layer_config": [{"0": {"hidden_act": "relu"}}],
    "pos_att_type": ["c2p"],
    "problem_type": ["regression"],
    "quantization_config": [{"quant_method": "bitsandbytes", "load_in_8bit": True}],
    "rope_parameters": [
        {"full_attention": {"rope_theta": 30.0, "partial_rotary_factor": 0.5}},
        {"sliding_attention": {"rope_type": "linear", "factor": 2.0}},
    ],
    "rope_local_base_freq": [30.0],
    "rope_scaling": [{"rope_type": "linear", "factor": 2.0}],
    "rope_theta": [30.0],
    "sliding_window": [8],
    "sliding_window_pattern": [2],
    "transformers_weights": ["other.safetensors"],
}


def config_settings(model):
    config = model.config
    names = {field.name for field in dataclasses.fields(config)} | set(config.attribute_map)
    names |= {
        name
        for name, member in inspect.getmembers(type(config))
        if isinstance(member, property) and member.fset
    }
    names |= names_in(r'kwargs\.(?:get|pop)\("(\w+)"', type(config))
    modeling = sys.modules[type(model).__module__]
    names |= names_in(r'\bconfig(?:\.|, ")(\w+)', modeling)
    names |= names_in(r'getattr\(config, "(\w+)"', transformers.masking_utils)
    names |= {"auto_map", "quantization_config", "transformers_weights", "configuration_files"}
    return {name: getattr(config, name, None) for name in names}


def save_image_model(folder, architecture):
    sizes = {"intermediate_size": 10, "image_size": 12, "patch_size": 4}
    config = transformers.AutoConfig.for_model(architecture, **SIZES, **sizes)
    randomize(transformers.AutoModelForImageClassification.from_config(config)).save_pretrained(
        folder
    )
    (folder / "preprocessor_config.json").write_text(
        '{"image_processor_type": "ViTImageProcessor", "size": 12}'
    )


@pytest.mark.parametrize("architecture", [*ARCHITECTURES, *DECODERS, "vit", "dinov2"])
def test_config(tmp_path, architecture):
    if architecture not in ("vit", "dinov2"):
        head, row = transformers.AutoModelForSequenceClassification, TEXTS[1]
        inner = {"hidden_dim" if architecture == "distilbert" else "intermediate_size": 10}
        save_model(tmp_path, architecture, head.__name__, **SIZES, **inner)
        prepare = transformers.AutoTokenizer.from_pretrained(tmp_path)
        inputs = prepare(row, truncation=True, return_tensors="pt")
        if architecture == "deberta-v2":
            inputs.pop("token_type_ids")
    else:
        head, row = transformers.AutoModelForImageClassification, saved(IMAGE)
        save_image_model(tmp_path, architecture)
        prepare = transformers.AutoImageProcessor.from_pretrained(tmp_path, backend="pil")
        inputs = prepare(IMAGE, return_tensors="pt")

    def actual():
        with load(tmp_path) as model:
            return matrix(model.predict([row], logits=True)["logits"])

    @torch.inference_mode()
    def expected():
        return head.from_pretrained(tmp_path, dtype=torch.float32)(**inputs)[0].numpy()

    settings = config_settings(head.from_pretrained(tmp_path))
    honoured, refused = sweep(tmp_path / "config.json", settings, CONFIG_VALUES, actual, expected)
    assert honoured & {"hidden_act", "activation", "hidden_activation"}
    slides = architecture in ("modernbert", "mistral", "gemma3_text")
    assert ("sliding_window" in honoured) == slides
    assert "is_causal" in (honoured if architecture in DECODERS else refused)
    assert not {key for key in refused if re.search("drop|init|dtype|cache|token_id", key)}


LETTERS = "abcdefghijklmnopqrstuvwxyzTCé東京!`'\""
WORD_PIECES = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "<s>", "</s>", "<pad>", "<mask>"]
WORD_PIECES += [*LETTERS, *(f"##{letter}" for letter in LETTERS), "Tea", "tea"]
SPECIALS = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", "[CLS]", "[SEP]", "[UNK]"]
BYTES = [*SPECIALS, *sorted(pre_tokenizers.ByteLevel.alphabet()), "Ġt", "ĠT"]
VOCABULARIES = {
    "word pieces": {"vocab": {piece: index for index, piece in enumerate(WORD_PIECES)}},
    "byte pairs": {
        "vocab": {piece: index for index, piece in enumerate(BYTES)},
        "merges": [("Ġ", "t"), ("Ġ", "T")],
    },
    "unigram": {
        "vocab": [(token, 0.0) for token in SPECIALS]
        + [(piece, -5.0) for piece in ["▁", *LETTERS, "▁Tea", "▁tea"]]
    },
}
TOKENIZERS = {
    "word pieces": ["Bert", "DistilBert", "MPNet"],
    "byte pairs": ["Roberta", "GPT2", "Deberta"],
    "unigram": ["XLMRoberta", "Camembert", "DebertaV2", "Albert", "T5"],
}
TOKENIZER_VALUES = {
    **unchanging("vocab merges vocab_file _spm_precompiled_charsmap name_or_path args"),
    **unchanging("tokenizer_object tokenizer_file gguf_file tokenizer files_loaded backend"),
    **unchanging("post_processor tokenizer_padding tokenizer_truncation _json_padding"),
    **unchanging("_json_truncation model_specific_special_tokens"),
    **unchanging("model_max_length max_len"),  # test_embed.py and the C++ tests have the limit.
    **{f"{name}_token": ["a"] for name in ["bos", "eos", "unk", "sep", "pad", "cls", "mask"]},
    **dict.fromkeys(["add_bos_token", "add_eos_token", "add_prefix_space"], (True, False)),
    **dict.fromkeys(["strip_accents", "do_lower_case"], (True, False)),
    **dict.fromkeys(["split_special_tokens", "sanitize_control_tokens", "verbose"], (True,)),
    **dict.fromkeys(["clean_up_tokenization_spaces", "fix_mistral_regex"], (True,)),
    "clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output": [True],
    **dict.fromkeys(["padding_side", "truncation_side"], ("left",)),
    **dict.fromkeys(["additional_special_tokens", "extra_special_tokens"], (["zorp"],)),
    **dict.fromkeys(["response_schema", "response_template"], ({},)),
    "added_tokens_decoder": [{"900": {"content": "zorp", "lstrip": True}}],
    "auto_map": [{"AutoTokenizer": ["own.Tokenizer", None]}],
    "chat_control_tokens": [["a"]],
    "chat_template": ["{{ messages }}"],
    "errors": ["strict"],
    "fast_tokenizer_files": [["tokenizer.4.0.0.json"]],
    "init_inputs": [["a"]],
    "model_input_names": [["input_ids"]],
    "processor_class": ["BertProcessor"],
    "unk_id": [2],
}
TOKEN_LIMIT = 45


def weigh_ids(input_ids):
    """One number, which any other ids or any other order would change."""
    return (input_ids + 1) @ np.random.default_rng(0).uniform(1, 2, len(input_ids))


def tokenized_by_stoker(folder):
    def weigh(input_ids, attention_mask):
        rows = zip(input_ids, attention_mask, strict=True)
        return np.array([weigh_ids(ids[mask == 1]) for ids, mask in rows])

    options = {"max_length": TOKEN_LIMIT, "device": "cpu", "threads": 1, "quiet": True}
    with stoker.wrap(lambda: weigh, tokenizer=folder, **options) as model:
        return np.sin(model.predict(TEXTS)["output"].to_numpy())


def tokenized_by_transformers(folder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    rows = tokenizer(TEXTS, truncation=True, max_length=TOKEN_LIMIT)["input_ids"]
    return np.sin([weigh_ids(np.array(ids)) for ids in rows])


def sweep_tokenizer(folder, settings, listed):
    return sweep(
        folder / "tokenizer_config.json",
        settings,
        listed,
        lambda: tokenized_by_stoker(folder),
        lambda: tokenized_by_transformers(folder),
    )


@pytest.mark.parametrize(
    ("vocabulary", "name"), [(kind, name) for kind in TOKENIZERS for name in TOKENIZERS[kind]]
)
def test_tokenizer(tmp_path, vocabulary, name):
    kind = getattr(transformers, f"{name}Tokenizer")
    kind(**VOCABULARIES[vocabulary]).save_pretrained(tmp_path)
    settings = dict.fromkeys(["do_lower_case", "add_prefix_space", "truncation_side"])
    if name == TOKENIZERS[vocabulary][0]:
        bases = [transformers.TokenizersBackend, transformers.PreTrainedTokenizerBase]
        read = names_in(r'kwargs\.(?:get|pop)\(\s*"(\w+)"', *(base.__init__ for base in bases))
        settings |= dict.fromkeys([*read, "auto_map", "fast_tokenizer_files", "init_inputs"])
    settings |= parameters(kind.__init__)
    honoured, _ = sweep_tokenizer(tmp_path, settings, TOKENIZER_VALUES)
    assert "truncation_side" in honoured


@pytest.mark.parametrize("model_type", ["bert", "modernbert"])
@pytest.mark.parametrize("vocabulary", VOCABULARIES)
def test_every_class_over_the_steps_of_another(tmp_path, vocabulary, model_type):
    kind = getattr(transformers, f"{TOKENIZERS[vocabulary][0]}Tokenizer")
    kind(**VOCABULARIES[vocabulary]).save_pretrained(tmp_path)
    (tmp_path / "config.json").write_text(json.dumps({"model_type": model_type}))
    file = tmp_path / "tokenizer_config.json"
    steps = {"do_lower_case": vocabulary == "unigram", "keep_accents": False}
    steps["add_prefix_space"] = vocabulary == "byte pairs"
    file.write_text(json.dumps(json.loads(file.read_text()) | steps))

    names = {"ElectraTokenizerFast", "BartTokenizer", "CamembertTokenizer", "TokenizersBackend"}
    if model_type == "bert":
        names |= {name for name in [*TOKENIZER_MAPPING_NAMES.values()] if name}
        names |= {name for name in dir(transformers) if name.endswith("Tokenizer")}
    honoured, _ = sweep_tokenizer(
        tmp_path, {"tokenizer_class": None}, {"tokenizer_class": sorted(names)}
    )
    assert bool(honoured) == (model_type == "bert")


MODULE_VALUES = {
    **unchanging("model_name_or_path init_weight init_bias"),
    "__version__": [{"sentence_transformers": "2.0.0"}],
    "activation_function": ["torch.nn.modules.activation.ReLU"],
    "backend": ["torch"],
    "config_kwargs": [{"hidden_act": "relu"}],
    "default_prompt_name": ["query"],
    "document_length": [20],
    "max_seq_length": [20],
    "modality_config": [{"text": {"method": "forward", "method_output_name": "pooler_output"}}],
    "model_kwargs": [{"attn_implementation": "eager"}, {"variant": "fp16"}],
    "model_type": ["SparseEncoder"],
    "module_input_name": ["token_embeddings"],
    "module_output_name": ["other"],
    "pooling_mode": ["max"],
    "processing_kwargs": [{"text": {"max_length": 20}}, {"common": {"add_special_tokens": False}}],
    "processor_kwargs": [{"model_max_length": 20}, {"add_prefix_space": True}],
    "prompts": [{"query": "find: "}],
    "query_expansion": [{"length": 40, "strategy": "fixed"}],
    "query_length": [20],
    "requirements": [{}],
    "similarity_fn_name": ["dot"],
    "tokenizer_name_or_path": ["other"],
    "transformer_task": ["fill-mask"],
    "truncate_dim": [5],
    "unpad_inputs": [False],
}


@pytest.fixture(scope="module")
def sentence_folder(tmp_path_factory):
    encoder = save_model(
        tmp_path_factory.mktemp("encoder"), "roberta", intermediate_size=10, **SIZES
    )
    chain = [modules.Pooling(16), randomize(modules.Dense(16, 12)), modules.Normalize()]
    model = SentenceTransformer(
        modules=[modules.Transformer(str(encoder)), *chain],
        prompts={"query": "query: ", "document": "passage: "},
        default_prompt_name="document",
        device="cpu",
    )
    folder = tmp_path_factory.mktemp("sentence")
    model.save(str(folder), create_model_card=False)
    return folder


def embedded_by_stoker(folder):
    with load(folder) as model:
        uses = [{}, {"prompt_name": "query"}, {"prompt_name": "document"}]
        return np.stack([matrix(model.predict(TEXTS, **use)["embedding"]) for use in uses])


def embedded_by_reference(folder):
    model = sentence_model(folder)
    return np.stack(
        [use(TEXTS) for use in (model.encode, model.encode_query, model.encode_document)]
    )


@pytest.mark.parametrize(
    ("file", "module", "matters"),
    [
        ("sentence_bert_config.json", modules.Transformer, "do_lower_case"),
        ("1_Pooling/config.json", modules.Pooling, "include_prompt"),
        ("2_Dense/config.json", modules.Dense, "activation_function"),
        ("3_Normalize/config.json", modules.Normalize, None),
        ("config_sentence_transformers.json", None, "truncate_dim"),
    ],
)
def test_sentence_module(sentence_folder, file, module, matters):
    settings = json.loads((sentence_folder / file).read_text())
    if module:
        settings = parameters(module.__init__) | settings
    else:
        settings |= dict.fromkeys(
            names_in(r'model_config(?:\.get\(|\[)"(\w+)"', BaseModel, SentenceTransformer)
        )
    honoured, refused = sweep(
        sentence_folder / file,
        settings,
        MODULE_VALUES,
        lambda: embedded_by_stoker(sentence_folder),
        lambda: embedded_by_reference(sentence_folder),
    )
    assert matters in honoured if matters else refused == set(settings)


def test_every_name_of_the_transformer_modules_file(sentence_folder):
    names = names_in(r'"(sentence_[\w-]+_config\.json)"', modules.Transformer)
    assert len(names) >= 7
    file = sentence_folder / "sentence_bert_config.json"
    with changed(file, "max_seq_length", 20):
        expected = embedded_by_reference(sentence_folder)
        for name in names:
            file.rename(sentence_folder / name)
            actual = embedded_by_stoker(sentence_folder)
            (sentence_folder / name).rename(file)
            assert is_close(actual, expected), name


PROCESSOR_VALUES = {
    **unchanging("device return_tensors"),
    **dict.fromkeys(["default_to_square", "do_center_crop", "do_convert_rgb"], (True, False)),
    **dict.fromkeys(["do_pad", "disable_grouping", "use_square_size"], (True,)),
    **dict.fromkeys(["data_format", "input_data_format"], ("channels_last",)),
    **dict.fromkeys(["image_mean", "image_std"], ([0.1, 0.2, 0.3],)),
    "crop_size": [6],
    "image_seq_length": [4],
    "pad_size": [{"height": 30, "width": 30}],
    "resample": [1],
    "size": [13, [12, 14], {"height": 12, "width": 14}],
}


@pytest.mark.parametrize(
    "name",
    ["ViT", "Bit", "CLIP", "DeiT", "Beit", "Siglip", "MobileNetV1", "MobileNetV2", "ConvNext"],
)
def test_image_processor(tmp_path, name):
    file = tmp_path / "preprocessor_config.json"
    size = {"height": 11, "width": 11} if name == "Siglip" else 11
    usual = {"image_processor_type": f"{name}ImageProcessor", "size": size, "crop_size": 8}
    file.write_text(json.dumps(usual))

    def actual():
        with pixel_model(tmp_path, threads=1) as model:
            return matrix(model.predict([saved(IMAGE)])["pixels"])

    def processor():
        return transformers.AutoImageProcessor.from_pretrained(tmp_path, backend="pil")

    def expected():
        return processor()(IMAGE)["pixel_values"][0].reshape(1, -1)

    reference = processor()
    names = {*reference.valid_kwargs.__annotations__}
    names |= names_in(r'kwargs(?:\[|\.get\(|\.pop\()"(\w+)"', type(reference))
    settings = {name: getattr(reference, name, None) for name in names}
    honoured, _ = sweep(file, settings, PROCESSOR_VALUES, actual, expected)
    assert {"resample", "image_std", "do_rescale", "size"} <= honoured
