"""Where TF-BART and its tokenizer come from. The only module that imports transformers, whose models are Keras 2."""

# ruff: noqa: E402
import os
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from .bart_files import TINY_SHAPE, located, read_shape, require_extra, unloadable

require_extra()
# transformers reads these on import, and hides its TensorFlow models if the user's environment prefers PyTorch.
os.environ.update(USE_TF="1", USE_TORCH="0")

import keras
import tensorflow as tf
import tf_keras
import tokenizers
from safetensors import SafetensorError
from transformers import AutoTokenizer, BartConfig, TFBartForConditionalGeneration

from actlib.console import first_few
from actlib.storage import write_text

type Source = tuple[Any, tokenizers.Tokenizer]

SPECIAL_TOKENS = ["<s>", "<pad>", "</s>", "<unk>"]  # In the order of BART's ids.
TINY = {**asdict(TINY_SHAPE), "encoder_attention_heads": 4, "decoder_attention_heads": 4, "dropout": 0.0}


def pretrained(name: str) -> Source:
    """A model from the Hugging Face hub or a folder. No code from there is run.

    Weights are read from safetensors or else, as bart-large has none, from tf_model.h5. Never from PyTorch's pickles.
    """
    read_shape(name)  # Refuses other kinds of model before their weights are downloaded.
    _follow_keras()
    try:
        tokenizer = AutoTokenizer.from_pretrained(located(name), trust_remote_code=False).backend_tokenizer
        model, loading = TFBartForConditionalGeneration.from_pretrained(located(name), output_loading_info=True)
    # A TypeError comes from a folder without a vocabulary, and TensorFlow's from weights of another shape.
    except (OSError, ValueError, TypeError, SafetensorError, tf.errors.InvalidArgumentError) as error:
        raise unloadable(name, getattr(error, "message", error)) from error
    # transformers would leave these weights random, and only log it.
    if missing := sorted(loading["missing_keys"]):
        raise unloadable(name, f"its file lacks the weights {first_few(missing, 3)}")
    # A fine-tuned model's tokenizer comes with the padding and length of its last call.
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return model, tokenizer


def tiny(texts: Iterable[str], **changes: Any) -> Source:
    """A small untrained BART whose tokens are the words of `texts`."""
    words = dict.fromkeys([*SPECIAL_TOKENS, *sorted({word for text in texts for word in text.split()})])
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({w: k for k, w in enumerate(words)}, "<unk>"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer.add_special_tokens(SPECIAL_TOKENS)
    return _untrained(BartConfig(**{**TINY, "vocab_size": len(words), **changes})), tokenizer


def save_description(source: Source, folder: Path) -> None:
    """Write all but the weights."""
    model, tokenizer = source
    write_text(folder / "bart.json", model.config.to_json_string())
    write_text(folder / "tokenizer.json", tokenizer.to_str())


def described(folder: Path) -> Source:
    """The model that `save_description` wrote, untrained."""
    tokenizer = tokenizers.Tokenizer.from_str((folder / "tokenizer.json").read_text(encoding="utf-8"))
    return _untrained(BartConfig.from_json_file(folder / "bart.json")), tokenizer


def _untrained(config: BartConfig) -> Any:
    _follow_keras()
    model = TFBartForConditionalGeneration(config)
    model.build_in_name_scope()
    return model


def _follow_keras() -> None:
    tf_keras.mixed_precision.set_global_policy(keras.config.dtype_policy().name)
