"""The EEG decoder with bart-base, against the original recipe in PyTorch, on made-up sentences of about 20 words."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from actlib.rows import parse_row
from actlib.tasks.eeg import EegSettings, build_decoder
from actlib.workers.pool import WORKER_ENVIRONMENT

from .lines import Finding, Line
from .race import HAS_TORCH, NO_TORCH, Contender, Options, Ready, Work, race

# An untrained encoder makes BART ramble, so decoding is cut off where a real sentence would end.
SETTINGS = EegSettings(bart="facebook/bart-base", max_tokens=32)
DECODED = 8
PROVED = 2
WORDS = "He was born in a small town , and later studied filmmaking at the university".split()  # noqa: SIM905


def eeg(options: Options) -> Iterator[Finding]:
    if not HAS_TORCH:
        yield NO_TORCH
        return
    count, decoded = options.scaled(SETTINGS.batch_size, PROVED), options.scaled(DECODED, PROVED)
    sides = [
        Contender("actlib", partial(_ours, count, decoded)),
        Contender("PyTorch", partial(_theirs, count, decoded), {**WORKER_ENVIRONMENT, "USE_TORCH": "1"}),
    ]
    ours, theirs = race(sides, options, 1e-3)
    for work in ours:
        size, least = (decoded, 4) if work == "decoding" else (count, 2)
        yield Line(f"EEG {work}, {size} sentences", ours[work], theirs[work], least, most_gib=10)


def sentences(count: int) -> tuple[list[np.ndarray], list[str]]:
    """Lengths as in ZuCo: about 20 words with a long tail, three quarters of them fixated."""
    random = np.random.default_rng(0)
    lengths = np.clip(random.gamma(4.5, 4.5, count), 4, 50).astype(int)
    return [random.normal(size=(n * 3 // 4, 105)).astype("float32") for n in lengths], [
        " ".join(random.choice(WORDS, n)) for n in lengths
    ]


def encoder_weights(shapes: Sequence[tuple[int, ...]]) -> list[np.ndarray]:
    random = np.random.default_rng(0)
    return [random.normal(0, shape[0] ** -0.5 if len(shape) == 2 else 0.5, shape).astype("float32") for shape in shapes]


def as_proof(loss: float, texts: list[str]) -> list[float]:
    return [loss, *" | ".join(" ".join(text.split()) for text in texts).encode()]


def _ours(count: int, decoded: int) -> Ready:
    import keras

    from actlib.models.bart_source import pretrained
    from actlib.training.decoding import Decoding, Sentences

    model, (words, texts) = build_decoder(SETTINGS, parse_row("relu"), pretrained(SETTINGS.bart)), sentences(count)
    model.encoder.set_weights(encoder_weights([tuple(weight.shape) for weight in model.encoder.weights]))
    data = Sentences(words, texts, [np.array(model.bart.tokens(text, 56), "int32") for text in texts])
    proof = as_proof(float(np.mean(model.losses(*data.batch(range(PROVED))))), model.decode(words[:PROVED]))
    works: dict[str, Work] = {"decoding": partial(model.decode, words[:decoded])}
    for stage, name in enumerate(["training, BART frozen", "training, all weights"]):
        learner = Decoding(
            model, {"train": data}, partial(keras.optimizers.SGD, 5e-5, 0.9), [1, 1], SETTINGS.batch_size, 0
        )
        learner.begin(stage)
        works[name] = lambda learner=learner: list(learner.train(0))  # type: ignore[misc]
        works[name]()
    return Ready(works, proof)


def _theirs(count: int, decoded: int) -> Ready:
    from .torch_eeg import Recipe

    words, texts = sentences(count)
    recipe = Recipe(SETTINGS, encoder_weights)
    proof = as_proof(recipe.eval().loss(words[:PROVED], texts[:PROVED]).item(), recipe.decode(words[:PROVED]))
    recipe.epoch(words[:PROVED], texts[:PROVED], frozen=False)
    works: dict[str, Work] = {
        "decoding": partial(recipe.decode, words[:decoded]),
        "training, BART frozen": partial(recipe.epoch, words, texts, frozen=True),
        "training, all weights": partial(recipe.epoch, words, texts, frozen=False),
    }
    return Ready(works, proof)
