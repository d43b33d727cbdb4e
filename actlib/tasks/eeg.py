"""EEG to text. A row is an activation, with +norm_first, +heads6 or +noise: `poly3+heads6`."""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from actlib.data.feeds import SPLITS
from actlib.data.recordings import Recording, read_recordings, standardised
from actlib.data.records import Records
from actlib.errors import UserError
from actlib.hardware import GIB
from actlib.metrics import EVA_LOSS, LOSSES, SECONDS, TEXT_SCORES
from actlib.models.bart_files import TINY_SHAPE, BartShape, read_shape
from actlib.rows import Row, parse_row
from actlib.settings import Training, added, within
from actlib.storage import file_fingerprint

from .definition import define_table_row
from .task import Data, Definition

if TYPE_CHECKING:
    from actlib.activations import Maker
    from actlib.models.bart_source import Source
    from actlib.models.eeg_decoder import EegDecoder
    from actlib.training.learner import Learner

SWITCHES = ("norm_first", "heads6", "noise")
TINY = "tiny"
DECODED_AT_ONCE = 32
IDLE_GIB = 1.5
"""What a worker holds before it has a model: TensorFlow, transformers and the recordings."""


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
    init: Literal["pytorch", "glorot", "matched"] = added("pytorch", before="glorot")
    max_words: int = within(56, 1, 1000)
    label_tokens: int = added(56, before=0, low=0, high=1000)
    """Where labels and references are cut. With 0, labels are cut at `max_tokens` and references stay whole."""
    max_tokens: int = within(100, 3, 1000)
    """Of a decoded sentence."""
    beams: int = within(5, 1, 100)
    repetition_penalty: float = within(5.0, 1)
    no_repeat_ngram: int = added(3, before=0, low=0, high=1000)
    skip_unknown: bool = added(True, before=False)
    """Whether the loss on eva leaves out words that the tokenizer lacks."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.label_tokens in (1, 2):
            raise UserError(
                f"label_tokens counts <s> and </s>, so it must be 0 or at least 3, not {self.label_tokens}."
            )

    @property
    def longest_label(self) -> int:
        return self.label_tokens or self.max_tokens


@dataclass(frozen=True)
class EegTask:
    settings: EegSettings
    records: Records
    metrics = (*LOSSES, *TEXT_SCORES, SECONDS)
    criterion = EVA_LOSS

    @cached_property
    def memory(self) -> float:
        return needed_memory(
            self.settings, TINY_SHAPE if self.settings.bart == TINY else read_shape(self.settings.bart)
        )

    @property
    def data(self) -> Data:
        return Data.of_manifest(self.records.manifest)

    def row(self, name: str) -> Row:
        row = parse_row(name, SWITCHES)
        if self.settings.width % (heads := _heads(self.settings, row)):
            raise UserError(
                f"The row {name} has {heads} heads, so width must be a multiple of {heads}, not {self.settings.width}."
            )
        return row

    def cost(self, row: Row) -> float:
        return 1

    def define(self, row: Row) -> Definition:
        return define_table_row(row, encoder_activation(row), self.settings.learning_rate, **self._local_bart)

    def learner(self, row: Row, seed: int, learning_rate: float | None = None) -> Learner:
        import keras

        from actlib.models import bart_source
        from actlib.training.decoding import Decoding, Sentences
        from actlib.training.precision import use_precision

        settings = self.settings
        keras.utils.clear_session()
        keras.utils.set_random_seed(seed)
        use_precision(settings.precision)
        if settings.bart == TINY:
            source = bart_source.tiny(recording.text for recording in self._recordings["train"])
        else:
            source = bart_source.pretrained(settings.bart)
        model, random, splits = build_decoder(settings, row, source, seed), np.random.default_rng(seed), {}
        for split, recordings in self._recordings.items():
            eeg = [recording.eeg for recording in recordings]
            if "noise" in row.switches:
                eeg = [random.normal(size=words.shape) for words in eeg]
            texts = [recording.text for recording in recordings]
            labels = [np.array(model.bart.tokens(text, settings.longest_label), np.int32) for text in texts]
            if settings.label_tokens:
                texts = [model.bart.cut(text, settings.label_tokens) for text in texts]
            splits[split] = Sentences([standardised(words, settings.max_words) for words in eeg], texts, labels)
        rate = settings.learning_rate if learning_rate is None else learning_rate
        optimizer = {
            "sgd": partial(keras.optimizers.SGD, rate, settings.momentum),
            "adam": partial(keras.optimizers.Adam, rate),
        }[settings.optimizer]
        stages = [settings.epochs * settings.frozen_stage, settings.epochs]
        skipped = model.bart.tokenizer.token_to_id("<unk>") if settings.skip_unknown else None
        return Decoding(model, splits, optimizer, stages, settings.batch_size, seed, skipped)

    @cached_property
    def _local_bart(self) -> dict[str, str]:
        """Other weights can be put into a folder under the same name."""
        folder = Path(self.settings.bart).expanduser()
        if self.settings.bart == TINY or not folder.is_dir():
            return {}
        return {"BART's folder": file_fingerprint(sorted(file for file in folder.iterdir() if file.is_file()))}

    @cached_property
    def _recordings(self) -> dict[str, list[Recording]]:
        return {split: read_recordings(self.records, split) for split in SPLITS}


def needed_memory(settings: EegSettings, bart: BartShape) -> int:
    """GiB for one worker, if every sentence is as long as the settings allow."""
    weights = bart.weights + settings.layers * settings.width * (4 * settings.width + 2 * settings.feed_forward)
    copies = 5 if settings.optimizer == "adam" else 4  # The weights, their gradients and updates, and the optimizer's.
    # For the backward pass, a layer keeps about 12 vectors of its width and 3 of its feed-forward width for each token.
    per_word = settings.layers * (12 * settings.width + 3 * settings.feed_forward)
    per_word += bart.encoder_layers * (12 * bart.d_model + 3 * bart.encoder_ffn_dim)
    per_token = bart.decoder_layers * (20 * bart.d_model + 3 * bart.decoder_ffn_dim) + 3 * bart.vocab_size
    training = settings.batch_size * (settings.max_words * per_word + settings.longest_label * per_token)
    # Each beam's keys and values exist three times during a step: as they were, reordered, and extended.
    per_beam = 3 * (2 * bart.decoder_layers * bart.d_model * settings.max_tokens + bart.vocab_size)
    decoding = DECODED_AT_ONCE * settings.beams * per_beam
    return math.ceil(IDLE_GIB + 4 * (copies * weights + training + decoding) / GIB)


def encoder_activation(row: Row) -> Maker:
    """The maker of a row's layers. The paper used PyTorch, whose GELU is the exact one."""
    from actlib.activations import maker
    from actlib.activations.registry import is_builtin

    is_gelu = row.activation in ("gelu", "geglu") and is_builtin("gelu")
    return maker(row.activation_name, **({"approximate": False, **row.options} if is_gelu else {}))


def build_decoder(settings: EegSettings, row: Row, source: Source, seed: int = 0) -> EegDecoder:
    from actlib.models.bart import Bart
    from actlib.models.beam_search import BeamSearch
    from actlib.models.eeg_decoder import EegDecoder
    from actlib.models.eeg_encoder import EegEncoder

    bart = Bart(source, seed)
    positions = bart.config.max_position_embeddings
    if too_long := [key for key in ("max_words", "label_tokens", "max_tokens") if getattr(settings, key) > positions]:
        raise UserError(f"This BART has {positions} positions. Set {', '.join(too_long)} to that or less.")
    encoder = EegEncoder(
        encoder_activation(row),
        bart.config.d_model,
        depth=settings.layers,
        width=settings.width,
        heads=_heads(settings, row),
        feed_forward=settings.feed_forward,
        dropout=settings.dropout,
        norm_first="norm_first" in row.switches,
        positions=settings.positions,
        init=settings.init,
    )
    search = BeamSearch(
        bart,
        beams=settings.beams,
        repetition_penalty=settings.repetition_penalty,
        no_repeat_ngram=settings.no_repeat_ngram,
        most_tokens=settings.max_tokens,
    )
    return EegDecoder(encoder, bart, search, DECODED_AT_ONCE)


def _heads(settings: EegSettings, row: Row) -> int:
    return 6 if "heads6" in row.switches else settings.heads
