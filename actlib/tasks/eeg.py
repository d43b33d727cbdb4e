"""EEG to text. A row is an activation, with +norm_first, +heads6 or +noise: `poly3+heads6`."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Literal

import numpy as np

from actlib.data.feeds import SPLITS
from actlib.data.recordings import Recording, read_recordings, standardised
from actlib.data.records import Records
from actlib.errors import UserError
from actlib.settings import Training, within

from .task import Data, split_row

if TYPE_CHECKING:
    from actlib.models.bart_source import Source
    from actlib.models.eeg_decoder import EegDecoder
    from actlib.training.learner import Learner

SWITCHES = ("norm_first", "heads6", "noise")
TINY = "tiny"


@dataclass(frozen=True, kw_only=True)
class EegSettings(Training):
    epochs: int = within(10, 1, 1_000_000)
    """Of each stage."""
    batch_size: int = within(16, 1, 1_000_000)
    frozen_stage: bool = True
    optimizer: Literal["sgd", "adam"] = "sgd"
    learning_rate: float = within(5e-5, 0)
    momentum: float = within(0.9, 0, 1)
    bart: str = "facebook/bart-large"
    """A name on the Hugging Face hub, a folder, or "tiny" for a small untrained one."""
    layers: int = within(6, 1, 100)
    width: int = within(840, 1, 16_384)
    heads: int = within(8, 1)
    feed_forward: int = within(2048, 1, 65_536)
    dropout: float = within(0.1, 0, 0.99)
    positions: bool = False
    max_words: int = within(56, 1, 1000)
    max_tokens: int = within(100, 3, 1000)
    beams: int = within(5, 1, 100)
    repetition_penalty: float = within(5.0, 1)


@dataclass(frozen=True)
class EegTask:
    settings: EegSettings
    records: Records

    @property
    def memory(self) -> float:
        return 2 if self.settings.bart == TINY else 10 if "base" in self.settings.bart else 16

    @property
    def data(self) -> Data:
        return Data.of_manifest(self.records.manifest)

    def activation(self, row: str) -> str:
        activation, switches = split_row(row, SWITCHES)
        if self.settings.width % (heads := _heads(self.settings, switches)):
            raise UserError(
                f"The row {row} has {heads} heads, so width must be a multiple of {heads}, not {self.settings.width}."
            )
        return activation

    def cost(self, row: str) -> float:
        return 1

    def learner(self, row: str, seed: int) -> Learner:
        import keras

        from actlib.models import bart_source
        from actlib.training.decoding import Decoding, Sentences

        settings = self.settings
        if settings.bart == TINY:
            source = bart_source.tiny(recording.text for recording in self._recordings["train"])
        else:
            source = bart_source.pretrained(settings.bart)
        model, random, splits = build_decoder(settings, row, source, seed), np.random.default_rng(seed), {}
        for split, recordings in self._recordings.items():
            eeg = [recording.eeg for recording in recordings]
            if "noise" in split_row(row, SWITCHES)[1]:
                eeg = [random.normal(size=words.shape) for words in eeg]
            texts = [recording.text for recording in recordings]
            tokens = {text: np.array(model.bart.tokens(text, settings.max_tokens), np.int32) for text in set(texts)}
            splits[split] = Sentences(
                [standardised(e, settings.max_words) for e in eeg], texts, [tokens[t] for t in texts]
            )
        optimizer = {
            "sgd": partial(keras.optimizers.SGD, settings.learning_rate, settings.momentum),
            "adam": partial(keras.optimizers.Adam, settings.learning_rate),
        }[settings.optimizer]
        stages = [settings.epochs * settings.frozen_stage, settings.epochs]
        return Decoding(model, splits, optimizer, stages, settings.batch_size, seed)

    @cached_property
    def _recordings(self) -> dict[str, list[Recording]]:
        return {split: read_recordings(self.records, split) for split in SPLITS}


def build_decoder(settings: EegSettings, row: str, source: Source, seed: int = 0) -> EegDecoder:
    from actlib.activations import maker
    from actlib.activations.registry import is_builtin
    from actlib.models.bart import Bart
    from actlib.models.beam_search import BeamSearch
    from actlib.models.eeg_decoder import EegDecoder
    from actlib.models.eeg_encoder import EegEncoder

    activation, switches = split_row(row, SWITCHES)
    # The paper used PyTorch, whose GELU is the exact one.
    options = {"approximate": False} if activation == "gelu" and is_builtin(activation) else {}
    bart = Bart(source, seed)
    if max(settings.max_words, settings.max_tokens) > (positions := bart.config.max_position_embeddings):
        raise UserError(f"This BART has {positions} positions. Set max_words and max_tokens to that or less.")
    encoder = EegEncoder(
        maker(activation, **options),
        bart.config.d_model,
        depth=settings.layers,
        width=settings.width,
        heads=_heads(settings, switches),
        feed_forward=settings.feed_forward,
        dropout=settings.dropout,
        norm_first="norm_first" in switches,
        positions=settings.positions,
    )
    return EegDecoder(encoder, bart, BeamSearch(bart, settings.beams, settings.repetition_penalty, settings.max_tokens))


def _heads(settings: EegSettings, switches: set[str]) -> int:
    return 6 if "heads6" in switches else settings.heads
