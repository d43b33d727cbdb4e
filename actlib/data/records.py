"""A folder written by `actlib prep`: its manifest, and its shards of `tf.train.Example`s."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from actlib.errors import UserError
from actlib.storage import read_json

MANIFEST = "manifest.json"


@dataclass(frozen=True)
class Records:
    folder: Path
    manifest: dict[str, Any]

    @classmethod
    def open(cls, folder: Path, kind: str) -> Records:
        """Read the manifest, and make sure that each shard is there at its full size."""
        if not (folder / MANIFEST).is_file():
            raise UserError(f"{folder} has no {MANIFEST}. --data takes the OUT of: actlib prep {kind} SRC OUT")
        records = cls(folder.resolve(), read_json(folder / MANIFEST))
        if (found := records.manifest.get("kind")) != kind:
            raise UserError(f"{folder} holds {found} records, but this needs the output of: actlib prep {kind}")
        for name, shard in records.manifest["shards"].items():
            if not (folder / name).is_file() or (folder / name).stat().st_size != shard["bytes"]:
                raise UserError(f"{folder / name} is missing or cut. Run `actlib prep {kind}` again to rebuild it.")
        return records

    def files(self, split: str) -> list[str]:
        return [str(self.folder / name) for name in self.manifest["shards"] if name.startswith(f"{split}-")]

    def count(self, split: str) -> int:
        return sum(shard["records"] for name, shard in self.manifest["shards"].items() if name.startswith(f"{split}-"))

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Names the shard at fault if TensorFlow fails to read one, which its own error does not."""
        import tensorflow as tf

        faults = tf.errors.DataLossError, tf.errors.NotFoundError
        try:
            yield
        except faults as error:
            for name in self.manifest["shards"]:
                try:
                    tf.data.TFRecordDataset(str(self.folder / name)).reduce(0, lambda count, _: count + 1)
                except faults:
                    raise UserError(
                        f"{self.folder / name} is damaged. Delete it and run `actlib prep` again."
                    ) from error
            raise
