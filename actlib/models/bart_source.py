"""Where TF-BART and its tokenizer come from. The only module that imports transformers, whose models are Keras 2."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import keras
import tf_keras
import tokenizers
from transformers import AutoConfig, AutoTokenizer, BartConfig, TFBartForConditionalGeneration

from actlib.errors import UserError
from actlib.storage import write_text

Source = tuple[Any, tokenizers.Tokenizer]

SPECIAL_TOKENS = ["<s>", "<pad>", "</s>", "<unk>"]  # In the order of BART's ids.
TINY = {
    "d_model": 128,
    "encoder_layers": 1,
    "decoder_layers": 2,
    "encoder_attention_heads": 4,
    "decoder_attention_heads": 4,
    "encoder_ffn_dim": 256,
    "decoder_ffn_dim": 256,
    "dropout": 0.0,
}


def pretrained(name: str) -> Source:
    """A model from the Hugging Face hub or a folder. No code from there is run.

    Weights are read from safetensors or else, as bart-large has none, from tf_model.h5. Never from PyTorch's pickles.
    """
    _follow_keras()
    try:
        if (config := AutoConfig.from_pretrained(name, trust_remote_code=False)).model_type != "bart":
            raise ValueError(f"it is a {config.model_type} model")
        tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False).backend_tokenizer
        # A fine-tuned model's tokenizer comes with the padding and length of its last call.
        tokenizer.no_padding()
        tokenizer.no_truncation()
        return TFBartForConditionalGeneration.from_pretrained(name), tokenizer
    except (OSError, ValueError, TypeError) as error:  # The last comes from a folder without a vocabulary.
        raise UserError(
            f"BART could not be loaded from {name!r}: {str(error).splitlines()[0].rstrip('.')}. "
            "Use --set bart= with the name or folder of a BART with a tokenizer, and safetensors or tf_model.h5, "
            "such as facebook/bart-base."
        ) from error


def tiny(texts: Iterable[str], **changes: Any) -> Source:
    """A small untrained BART whose tokens are the words of `texts`."""
    words = dict.fromkeys([*SPECIAL_TOKENS, *sorted({word for text in texts for word in text.split()})])
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({w: k for k, w in enumerate(words)}, "<unk>"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer.add_special_tokens(SPECIAL_TOKENS)
    return _untrained(BartConfig(vocab_size=len(words), **{**TINY, **changes})), tokenizer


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
