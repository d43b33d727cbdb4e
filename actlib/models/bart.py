"""Runs TF-BART's layers on packed tokens. The numbers are those of its own `call`, which works on padded batches."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from actlib.activations import GELU

from .attention import Packing, attend, split_heads
from .bart_source import Source

type Pair = tuple[tf.Tensor, tf.Tensor]
"""The keys and values of one attention, split into heads."""


class Bart:
    def __init__(self, source: Source, seed: int = 0) -> None:
        self.source = source
        self.model, self.tokenizer = source
        self.config = self.model.config
        self.encoder, self.decoder = self.model.model.encoder, self.model.model.decoder
        self.dtype = self.decoder.layernorm_embedding.compute_dtype
        # Keras 2's dropout keeps its state out of reach, so a resumed run would draw other masks.
        self.seeds = keras.random.SeedGenerator(seed)
        self.gelu = GELU(approximate=False, name="bart_gelu") if self.config.activation_function == "gelu" else None

    def tokens(self, text: str, most: int) -> list[int]:
        words = self.tokenizer.encode(text, add_special_tokens=False).ids
        return [self.config.bos_token_id, *words[: most - 2], self.config.eos_token_id]

    def cut(self, text: str, most: int) -> str:
        """The start of `text` that `tokens` keeps. It is sliced, since decoding would lose unknown words."""
        spans = self.tokenizer.encode(text, add_special_tokens=False).offsets
        return text if len(spans) <= most - 2 else text[: spans[most - 3][1]].rstrip()

    def text(self, tokens: Sequence[int]) -> str:
        return " ".join(self.tokenizer.decode(list(tokens), skip_special_tokens=True).split())

    def encode(self, embeddings: tf.Tensor, words: Packing, training: bool = False) -> tf.Tensor:
        x = self._embed(self.encoder, embeddings, words.positions, training)
        for layer in self.encoder.layers:
            own = self._attention(
                layer.self_attn, words, self._pair(layer.self_attn, x, words), words.visible, training
            )
            x = self._add(layer.self_attn_layer_norm, x, own(x), training)
            x = self._feed_forward(layer, x, training)
        return x

    def losses(self, memory: tf.Tensor, words: Packing, labels: tf.Tensor, training: bool = False) -> tf.Tensor:
        """The cross-entropy of each real token of `labels`, which are padded with -1."""
        tokens = Packing(labels >= 0)
        previous = tokens.pack(
            tf.pad(labels[:, :-1], [[0, 0], [1, 0]], constant_values=self.config.decoder_start_token_id)
        )
        places = tf.range(tf.shape(labels)[1])
        earlier = places[None, :] <= places[:, None]
        x = self._embed(self.decoder, self._look_up(previous), tokens.positions, training)
        for layer, pair in zip(self.decoder.layers, self.memory_pairs(memory, words), strict=True):
            own = self._attention(layer.self_attn, tokens, self._pair(layer.self_attn, x, tokens), earlier, training)
            cross = self._attention(layer.encoder_attn, tokens, pair, words.visible, training)
            x = self._decoder_layer(layer, x, own, cross, training)
        return tf.nn.sparse_softmax_cross_entropy_with_logits(tokens.pack(labels), self._logits(x))

    def memory_pairs(self, memory: tf.Tensor, words: Packing) -> list[Pair]:
        return [self._pair(layer.encoder_attn, memory, words) for layer in self.decoder.layers]

    def empty_past(self, rows: int) -> list[Pair]:
        heads = self.config.decoder_attention_heads
        nothing = tf.zeros([rows, heads, 0, self.config.d_model // heads], self.dtype)
        return [(nothing, nothing)] * len(self.decoder.layers)

    def step(
        self, tokens: tf.Tensor, past: list[Pair], memory: list[Pair], real: tf.Tensor
    ) -> tuple[tf.Tensor, list[Pair]]:
        """The logits after `tokens` [sentences, beams], a row for each beam, and the past with those tokens added."""
        # To the memory, a sentence's beams are just so many queries, so it is never copied for them.
        beams, alone = (Packing(tf.ones(shape, tf.bool)) for shape in (tf.shape(tokens), [tf.size(tokens), 1]))
        x = self._embed(self.decoder, self._look_up(tf.reshape(tokens, [-1])), tf.shape(past[0][0])[2], False)
        present = []
        for layer, before, pair in zip(self.decoder.layers, past, memory, strict=True):
            keys, values = (
                tf.concat(parts, 2) for parts in zip(before, self._pair(layer.self_attn, x, alone), strict=True)
            )
            present.append((keys, values))
            own = self._attention(layer.self_attn, alone, (keys, values), None, False)
            cross = self._attention(layer.encoder_attn, beams, pair, real[:, None, None, :], False)
            x = self._decoder_layer(layer, x, own, cross, False)
        return self._logits(x), present

    def _decoder_layer(self, layer: Any, x: tf.Tensor, own: Callable, cross: Callable, training: bool) -> tf.Tensor:
        x = self._add(layer.self_attn_layer_norm, x, own(x), training)
        x = self._add(layer.encoder_attn_layer_norm, x, cross(x), training)
        return self._feed_forward(layer, x, training)

    def _pair(self, attention: Any, x: tf.Tensor, packing: Packing) -> Pair:
        keys, values = (packing.spread(project(x)) for project in (attention.k_proj, attention.v_proj))
        return split_heads(keys, attention.num_heads), split_heads(values, attention.num_heads)

    def _attention(self, attention: Any, queries: Packing, pair: Pair, visible: Any, training: bool) -> Callable:
        drop = partial(self._drop, rate=self.config.attention_dropout, training=training)

        def apply(x: tf.Tensor) -> tf.Tensor:
            query = split_heads(queries.spread(attention.q_proj(x)), attention.num_heads)
            return attention.out_proj(queries.pack(attend(query, *pair, visible, drop)))

        return apply

    def _feed_forward(self, layer: Any, x: tf.Tensor, training: bool) -> tf.Tensor:
        hidden = self._drop((self.gelu or layer.activation_fn)(layer.fc1(x)), self.config.activation_dropout, training)
        return self._add(layer.final_layer_norm, x, layer.fc2(hidden), training)

    def _add(self, norm: Any, x: tf.Tensor, change: tf.Tensor, training: bool) -> tf.Tensor:
        return _normalise(norm, x + self._drop(change, self.config.dropout, training))

    def _embed(self, half: Any, embeddings: tf.Tensor, positions: tf.Tensor, training: bool) -> tf.Tensor:
        table = half.embed_positions
        x = tf.cast(embeddings, tf.float32) + tf.gather(table.embeddings, positions + table.offset)
        return self._drop(_normalise(half.layernorm_embedding, x), self.config.dropout, training)

    def _look_up(self, tokens: tf.Tensor) -> tf.Tensor:
        scale = np.sqrt(self.config.d_model) if self.config.scale_embedding else 1
        return tf.gather(self.model.model.shared.embeddings, tokens) * scale

    def _logits(self, x: tf.Tensor) -> tf.Tensor:
        logits = tf.matmul(x, tf.cast(self.model.model.shared.embeddings, x.dtype), transpose_b=True)
        return tf.nn.bias_add(tf.cast(logits, tf.float32), self.model.bias_layer.bias[0])

    def _drop(self, x: tf.Tensor, rate: float, training: bool) -> tf.Tensor:
        return keras.random.dropout(x, rate, seed=self.seeds) if training and rate else x


def _normalise(norm: Any, x: tf.Tensor) -> tf.Tensor:
    return tf.squeeze(norm(x[None]), 0)  # Keras 2's layer insists on the rank that it was built for.
