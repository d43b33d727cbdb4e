"""Batched beam search, with the rules of transformers' `generate` under the config of bart-base and bart-large.

The first token is forced to be <s> and the last allowed one </s>; a hypothesis scores its mean log-probability; and a
sentence is done once it has as many finished hypotheses as beams. Done sentences leave the batch.
"""

import numpy as np
import tensorflow as tf

from .attention import MASKED
from .bart import Bart, Pair


class BeamSearch:
    def __init__(
        self, bart: Bart, *, beams: int, repetition_penalty: float, no_repeat_ngram: int, most_tokens: int
    ) -> None:
        """No run of `no_repeat_ngram` tokens is written twice. With 0, any may be."""
        self.bart, self.beams, self.most_tokens = bart, beams, most_tokens
        self.penalty, self.no_repeat_ngram = repetition_penalty, no_repeat_ngram
        pairs = tf.nest.map_structure(
            lambda part: tf.TensorSpec([None, part.shape[1], None, part.shape[3]], part.dtype), bart.empty_past(1)
        )
        sequences, scores = tf.TensorSpec([None, beams, None], tf.int32), tf.TensorSpec([None, beams])
        signature = [
            sequences,
            scores,
            tf.TensorSpec([None], tf.int32),
            pairs,
            pairs,
            tf.TensorSpec([None, None], tf.bool),
        ]
        self._advance = tf.function(self._candidates, signature, autograph=False)

    def __call__(self, memory: list[Pair], real: tf.Tensor) -> list[list[int]]:
        """The best tokens for each sentence, from the encoder's output alone."""
        config, beams, count = self.bart.config, self.beams, len(real)
        finished: list[list[tuple[float, list[int]]]] = [[] for _ in range(count)]
        active, parents, past = np.arange(count), np.arange(count * beams), self.bart.empty_past(count * beams)
        sequences = np.full((count, beams, 1), config.decoder_start_token_id)
        scores = np.full((count, beams), MASKED, np.float32)
        scores[:, 0] = 0  # The beams start alike, so only one may spread.

        for length in range(1, self.most_tokens):
            best, choices, past = self._advance(sequences, scores, parents, past, memory, real)
            best, (origins, tokens) = best.numpy(), np.divmod(choices.numpy(), config.vocab_size)
            if length in (1, self.most_tokens - 1):
                forced = config.eos_token_id if length == self.most_tokens - 1 else config.bos_token_id
                best, origins, tokens = (
                    scores,
                    np.tile(np.arange(beams), (len(active), 1)),
                    np.full(scores.shape, forced),
                )
            lines = np.arange(len(active))[:, None]
            extended = np.concatenate([sequences[lines, origins], tokens[..., None]], axis=2)
            ended = tokens == config.eos_token_id
            for line, rank in np.argwhere(ended[:, :beams]):
                finished[active[line]].append((best[line, rank] / length, extended[line, rank].tolist()))

            going = np.flatnonzero([len(finished[sentence]) < beams for sentence in active])
            if not len(going):
                break
            if len(going) < len(active):
                memory, real = tf.nest.map_structure(lambda part: tf.gather(part, going), (memory, real))  # noqa: B023
            chosen = going[:, None], np.argsort(ended[going], axis=1, kind="stable")[:, :beams]
            sequences, scores, active = extended[chosen], best[chosen], active[going]
            parents = (going[:, None] * beams + origins[chosen]).ravel()
        return [max(hypotheses, key=lambda hypothesis: hypothesis[0])[1] for hypotheses in finished]

    def _candidates(
        self,
        sequences: tf.Tensor,
        scores: tf.Tensor,
        parents: tf.Tensor,
        past: list[Pair],
        memory: list[Pair],
        real: tf.Tensor,
    ) -> tuple[tf.Tensor, tf.Tensor, list[Pair]]:
        """Each sentence's best continuations, as beam * vocabulary + token. Twice the beams, since some may end."""
        past = tf.nest.map_structure(lambda part: tf.gather(part, parents), past)
        logits, past = self.bart.step(sequences[:, :, -1], past, memory, real)
        log_probs = tf.nn.log_softmax(logits)
        seen = tf.reshape(sequences, [-1, tf.shape(sequences)[2]])
        places = tf.stack([tf.broadcast_to(tf.range(tf.shape(seen)[0])[:, None], tf.shape(seen)), seen], axis=-1)
        log_probs = tf.tensor_scatter_nd_update(log_probs, places, tf.gather_nd(log_probs, places) * self.penalty)
        if self.no_repeat_ngram:
            banned = _repeating(seen, self.no_repeat_ngram)
            log_probs = tf.tensor_scatter_nd_update(log_probs, banned, tf.fill(tf.shape(banned)[:1], -np.inf))
        totals = tf.reshape(log_probs + tf.reshape(scores, [-1, 1]), [tf.shape(scores)[0], -1])
        best, choices = tf.math.top_k(totals, 2 * self.beams)
        return best, choices, past


def _repeating(sequences: tf.Tensor, size: int) -> tf.Tensor:
    """The [beam, token] pairs in which the token would end a run of `size` tokens that the beam already has."""
    ngrams = tf.signal.frame(sequences, size, 1)
    # The padding lets a sequence that is still too short have an ending. It has no n-gram to match.
    endings = tf.pad(sequences, [[0, 0], [size, 0]])[:, None, tf.shape(sequences)[1] + 1 :]
    matches = tf.where(tf.reduce_all(ngrams[:, :, :-1] == endings, axis=2))
    return tf.stack([tf.cast(matches[:, 0], tf.int32), tf.gather_nd(ngrams[:, :, -1], matches)], axis=1)
