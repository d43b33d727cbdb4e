"""Finds the studies under some folders, and which of them are shards of one."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from actlib.errors import UserError
from actlib.storage import read_versioned
from actlib.study import format1
from actlib.study.store import FORMAT, STUDY, Study


@dataclass(frozen=True)
class Shards:
    """Folders whose runs are known to belong together."""

    study: Study
    """With the rows and seeds of them all."""
    folders: dict[Path, Study]

    @property
    def first(self) -> Path:
        return next(iter(self.folders))

    @property
    def home(self) -> Path | None:
        """The shard whose folder holds all the others, if there is one."""
        return self.first if all(folder.is_relative_to(self.first) for folder in self.folders) else None

    def difference(self, folder: Path, other: Study) -> str | None:
        """What keeps the study in that folder from being another shard."""
        if all(format1.is_unverifiable(study.definitions) for study in (self.study, other)):
            agree = all(_agree_in_format1(shard, folder) for shard in self.folders)
            return None if agree else "the data, the settings or an activation is another"
        if other.name == self.study.name == "compare" and not other.rows.keys() & self.study.rows.keys():
            return "the rows are others, so nothing shows that the model is the same"
        # A study that differs from itself has a part that is unknown, though maybe in a row that the other lacks.
        return self.study.difference(other) or self.study.difference(self.study) or other.difference(other)


def find_studies(folders: Iterable[Path]) -> list[Shards]:
    """A folder with a study of its own stands for that study alone, whatever else lies inside it."""
    found: list[Shards] = []
    seen = set()
    for top in folders:
        files = sorted(top.rglob(STUDY), key=lambda file: (len(file.parts), file))
        if not files:
            raise UserError(f"There is no {STUDY} in or below {top}. Give the output folder of `actlib run`.")
        for file in files:
            if file.resolve() in seen:
                continue
            folder, study = file.parent, Study.read(file)
            is_inside = files[0].parent == top and file != files[0]
            for place, shards in enumerate(found):
                if not shards.difference(folder, study):
                    found[place] = Shards(shards.study.joined(study), shards.folders | {folder: study})
                    break
            else:
                if is_inside:
                    continue
                found.append(Shards(study, {folder: study}))
            seen.add(file.resolve())
    return found


def _agree_in_format1(one: Path, other: Path) -> bool:
    """The test by which actlib 0.1 merged the shards of a `compare`. Today's `Study` drops the curves that it needs."""
    ours, theirs = (read_versioned(folder / STUDY, FORMAT, "")[1] for folder in (one, other))
    return (
        ours["data"]["fingerprint"] == theirs["data"]["fingerprint"]
        and ours["settings"] == theirs["settings"]
        and all(ours["definitions"].get(row, curve) == curve for row, curve in theirs["definitions"].items())
    )
