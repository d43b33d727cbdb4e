"""Splits recordings 80/10/10 and writes their shards."""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from actlib.data.feeds import SPLITS
from actlib.data.recordings import Recording
from actlib.data_prep.output import Manifest
from actlib.data_prep.tfrecord import write_shard
from actlib.errors import UserError
from actlib.storage import fingerprint

RECORDINGS_PER_SHARD = 5000

type Splits = dict[str, list[Recording]]


def sentence_key(text: str) -> str:
    """Equal for spellings of a sentence that differ in case, spacing or punctuation."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", text).casefold())


def split_recordings(recordings: Sequence[Recording], pooled: bool) -> Splits:
    """By sentence, so that no test sentence is trained on; or `pooled`, by recording, as the paper does."""
    keys = [fingerprint(sentence_key(each.text), index if pooled else None) for index, each in enumerate(recordings)]
    order = sorted(set(keys))
    if len(order) < 3:
        raise UserError(f"Three splits need three different sentences, but there are {len(order)}.")
    tenth = max(1, round(len(order) / 10))
    held = dict.fromkeys(order[:tenth], "test") | dict.fromkeys(order[tenth : 2 * tenth], "eva")
    pairs = list(zip(recordings, keys, strict=True))
    return {split: [recording for recording, key in pairs if held.get(key, "train") == split] for split in SPLITS}


def write_records(splits: Splits, folder: Path) -> Manifest:
    shards = {}
    for split, recordings in splits.items():
        for index, start in enumerate(range(0, len(recordings), RECORDINGS_PER_SHARD)):
            name = f"{split}-{index:05d}.tfrecord"
            shards[name] = write_shard(folder / name, map(vars, recordings[start : start + RECORDINGS_PER_SHARD]))
    keys = {split: {sentence_key(recording.text) for recording in recordings} for split, recordings in splits.items()}
    return {
        "sentences": {split: len(recordings) for split, recordings in splits.items()},
        "distinct_sentences": {split: len(distinct) for split, distinct in keys.items()},
        "leaked": len(keys["test"] & keys["train"]),
        "shards": shards,
    }
