"""Log-mel patches, streamed from their TFRecords."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import tensorflow as tf

from actlib.errors import UserError

from .feeds import Batch, Turn
from .records import Records

# A clip's patches lie side by side in a shard, so a batch has to draw on many shards and a wide buffer.
OPEN_SHARDS = 16
SHUFFLE_BYTES = 512 << 20


@dataclass(frozen=True)
class Patches:
    """The `Feed` of one split. Memory is bounded by the shuffle buffer, whatever the size of the set."""

    records: Records
    split: str

    @property
    def shape(self) -> tuple[int, int, int]:
        settings = self.records.manifest["settings"]
        return settings["bands"], settings["frames"], 1

    def __len__(self) -> int:
        return self.records.count(self.split)

    def steps(self, batch_size: int) -> int:
        return -(-len(self) // batch_size)

    def dataset(self, batch_size: int, turn: Turn | None = None) -> tf.data.Dataset:
        files = self.records.files(self.split)
        if turn:
            random = np.random.default_rng(turn)
            dataset = tf.data.Dataset.from_tensor_slices(random.permutation(files))
            dataset = dataset.interleave(tf.data.TFRecordDataset, OPEN_SHARDS)
            dataset = dataset.shuffle(max(1, SHUFFLE_BYTES // (4 * np.prod(self.shape))), random.integers(1, 1 << 31))
        else:
            dataset = tf.data.TFRecordDataset(files)
        dataset = dataset.apply(tf.data.experimental.assert_cardinality(len(self)))
        return dataset.batch(batch_size).map(self._parse).prefetch(2)

    def batches(self, batch_size: int, turn: Turn | None = None) -> Iterator[Batch]:
        with self.records.reading():
            try:
                yield from self.dataset(batch_size, turn)
            except tf.errors.FailedPreconditionError as error:
                raise UserError(f"The shards in {self.records.folder} changed during training.") from error

    @cached_property
    def clips(self) -> np.ndarray:
        """The number of each patch's clip, in the fixed order."""
        feature = {"index": tf.io.FixedLenFeature([], tf.int64)}
        with self.records.reading():
            batches = tf.data.TFRecordDataset(self.records.files(self.split)).batch(256)
            places = np.concatenate([tf.io.parse_example(batch, feature)["index"] for batch in batches])
        return np.cumsum(places == 0) - 1

    @property
    def groups(self) -> np.ndarray:
        """For each clip, a number that it shares with the other clips of its recording, where the prep knew them."""
        return np.array(self.records.manifest.get("groups", {}).get(self.split) or np.unique(self.clips))

    @tf.autograph.experimental.do_not_convert
    def _parse(self, serialised: tf.Tensor) -> Batch:
        features = {"patch": tf.io.FixedLenFeature([], tf.string), "label": tf.io.FixedLenFeature([], tf.int64)}
        parsed = tf.io.parse_example(serialised, features)
        return tf.reshape(tf.io.decode_raw(parsed["patch"], tf.float32), [-1, *self.shape]), parsed["label"]
