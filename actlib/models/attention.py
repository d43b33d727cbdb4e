"""Attention over a batch of sentences whose tokens are packed end to end.

Sentences average 20 words where the longest has 56. Packed, every dense layer works on real tokens only; they are
spread out into a padded batch just for attention.
"""

from collections.abc import Callable

import tensorflow as tf

type Dropout = Callable[[tf.Tensor], tf.Tensor]

MASKED = -1e9


class Packing:
    """Converts between [tokens, width] and [sentences, length, width]. `mask` is true at real tokens."""

    def __init__(self, mask: tf.Tensor) -> None:
        self.mask = mask
        self.places = tf.where(mask)
        self.positions = self.places[:, 1]

    def pack(self, padded: tf.Tensor) -> tf.Tensor:
        return tf.gather_nd(padded, self.places)

    def spread(self, packed: tf.Tensor) -> tf.Tensor:
        sentences, length = tf.unstack(tf.shape(self.mask, tf.int64), 2)
        padded = tf.scatter_nd(self.places, packed, [sentences, length, packed.shape[-1]])
        return tf.ensure_shape(padded, [None, None, packed.shape[-1]])

    @property
    def visible(self) -> tf.Tensor:
        """The mask, shaped for attention to these tokens."""
        return self.mask[:, None, None, :]


def split_heads(x: tf.Tensor, heads: int) -> tf.Tensor:
    """[batch, length, width] as [batch, heads, length, width / heads]."""
    return tf.transpose(tf.reshape(x, [tf.shape(x)[0], tf.shape(x)[1], heads, x.shape[-1] // heads]), [0, 2, 1, 3])


def attend(
    query: tf.Tensor, key: tf.Tensor, value: tf.Tensor, visible: tf.Tensor | None, dropout: Dropout = tf.identity
) -> tf.Tensor:
    """Scaled dot-product attention of split heads, with the heads joined again."""
    _, heads, _, depth = query.shape
    scores = tf.cast(tf.matmul(query, key, transpose_b=True), tf.float32) * depth**-0.5
    scores = scores if visible is None else tf.where(visible, scores, MASKED)
    mixed = tf.transpose(dropout(tf.cast(tf.nn.softmax(scores), value.dtype)) @ value, [0, 2, 1, 3])
    return tf.reshape(mixed, [tf.shape(mixed)[0], tf.shape(mixed)[1], heads * depth])
