"""Tiny models of every architecture, built and saved by transformers itself."""

import collections
import re
import string

import torch
import transformers
from reference import POSTS
from tokenizers import pre_tokenizers

ARCHITECTURES = ["bert", "distilbert", "roberta", "xlm-roberta", "camembert", "mpnet"]
ARCHITECTURES += ["deberta-v2", "modernbert", "nomic_bert"]
LIKE_BERT = ["bert", "distilbert", "deberta-v2", "modernbert", "nomic_bert"]
DECODERS = ["llama", "mistral", "qwen2", "qwen3", "gemma3_text"]

# No width is a power of two, and the limit is past MPNet's last distance bucket.
WIDTH = 72
FEED_FORWARD_WIDTH = 104
MAX_TOKENS = 160

# These models are shallow, so they must do better than the bound for real ones. This one tells
# the two forms of GELU apart.
TINY_FP32_BOUND = 1e-5

GROUPED = {"num_attention_heads": 6, "num_key_value_heads": 2, "pad_token_id": 1}

# As the published models have them, but with buckets and windows that short texts outgrow.
USUAL_SETTINGS = {
    "deberta-v2": {
        "relative_attention": True,
        "position_buckets": 16,
        "norm_rel_ebd": "layer_norm",
        "share_att_key": True,
        "pos_att_type": "p2c|c2p",
        "position_biased_input": False,
    },
    "modernbert": {
        "num_hidden_layers": 4,
        "local_attention": 10,
        **dict.fromkeys(["pad_token_id", "bos_token_id", "eos_token_id"], 0),
        **dict.fromkeys(["cls_token_id", "sep_token_id"], 2),
    },
    "llama": GROUPED,
    "mistral": GROUPED | {"sliding_window": 9},
    "qwen2": GROUPED,
    "qwen3": GROUPED | {"head_dim": 20},
    "gemma3_text": GROUPED
    | {
        "head_dim": 20,
        "query_pre_attn_scalar": 14,
        "sliding_window": 9,
        "layer_types": ["sliding_attention", "full_attention"],
    },
}

CHARACTERS = [*string.ascii_letters, *string.digits, *string.punctuation]
WORD_COUNTS = collections.Counter(re.findall("[a-z]{2,}", " ".join(POSTS)))
WORDS = [word for word, _ in WORD_COUNTS.most_common(200)]
DECODER_TOKENS = {
    "bos_token": "<s>",
    "pad_token": "<pad>",
    "eos_token": "</s>",
    "unk_token": "<unk>",
}


def numbered(tokens):
    return {token: index for index, token in enumerate(dict.fromkeys(tokens))}


def byte_pairs(alphabet, space):
    steps = [(space + word[:end], word[end]) for word in WORDS for end in range(len(word))]
    merges = list(dict.fromkeys(steps))
    return {"vocab": numbered([*alphabet, *map("".join, merges)]), "merges": merges}


def make_tokenizer(architecture):
    options = {"model_max_length": MAX_TOKENS}
    word_pieces = [*CHARACTERS, *(f"##{character}" for character in CHARACTERS), *WORDS]
    specials = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    if architecture in LIKE_BERT:
        vocab = numbered(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *word_pieces])
        has_types = architecture not in ("distilbert", "modernbert")
        kind = "BertTokenizer" if has_types else "DistilBertTokenizer"
        return getattr(transformers, kind)(vocab=vocab, **options)
    if architecture == "mpnet":
        vocab = numbered([*specials, "[UNK]", *word_pieces])
        return transformers.MPNetTokenizer(vocab=vocab, **options)
    if architecture in ("roberta", "llama", "qwen2", "qwen3"):
        pairs = byte_pairs([*specials, *sorted(pre_tokenizers.ByteLevel.alphabet())], "Ġ")
        if architecture == "roberta":
            return transformers.RobertaTokenizer(**pairs, **options)
        kind = (
            transformers.GPT2Tokenizer if architecture == "llama" else transformers.Qwen2Tokenizer
        )
        return kind(**pairs, **options, **DECODER_TOKENS)
    if architecture in DECODERS:
        fallback = [f"<0x{byte:02X}>" for byte in range(256)]
        pairs = byte_pairs([*specials, *fallback, "▁", *CHARACTERS], "▁")
        kind = "LlamaTokenizer" if architecture == "mistral" else "GemmaTokenizer"
        return getattr(transformers, kind)(**pairs, **options, **DECODER_TOKENS, add_bos_token=True)
    pieces = ["▁", *CHARACTERS, *(f"▁{word}" for word in WORDS)]
    vocab = [(token, 0.0) for token in specials] + [(piece, -5.0) for piece in pieces]
    kind = "CamembertTokenizer" if architecture == "camembert" else "XLMRobertaTokenizer"
    return getattr(transformers, kind)(vocab=vocab, **options)


@torch.no_grad()
def randomize(module):
    """Makes every parameter matter. As initialised, biases are zero and layer norms do nothing."""
    generator = torch.Generator().manual_seed(7)
    for name, parameter in module.named_parameters():
        if re.search(r"norm\w*\.weight|lambda1", name, re.IGNORECASE):
            parameter.normal_(1, 0.2, generator=generator)
        elif name.endswith(".bias"):
            parameter.normal_(0, 0.2, generator=generator)
        elif "embeddings" in name or "relative_attention_bias" in name:
            parameter.normal_(0, 1, generator=generator)
        else:
            parameter.normal_(0, parameter.shape[1] ** -0.5, generator=generator)
    return module


def save_model(
    folder,
    architecture="bert",
    head="AutoModel",
    dtype=torch.float32,
    max_shard_size="1GB",
    **settings,
):
    """`head` names one of transformers' auto classes, and `settings` go into config.json."""
    tokenizer = make_tokenizer(architecture)
    counts_from_zero = architecture in (*LIKE_BERT, *DECODERS)
    feed_forward_key = "hidden_dim" if architecture == "distilbert" else "intermediate_size"
    defaults = {
        "vocab_size": len(tokenizer),
        "hidden_size": WIDTH,
        feed_forward_key: FEED_FORWARD_WIDTH,
        "num_hidden_layers": 2,
        "num_attention_heads": 3,
        "max_position_embeddings": MAX_TOKENS + (0 if counts_from_zero else 2),
    }
    defaults |= USUAL_SETTINGS.get(architecture, {})
    config = transformers.AutoConfig.for_model(architecture, **(defaults | settings))
    model = randomize(getattr(transformers, head).from_config(config))
    model.to(dtype).save_pretrained(folder, max_shard_size=max_shard_size)
    tokenizer.save_pretrained(folder)
    return folder
