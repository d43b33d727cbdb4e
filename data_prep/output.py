"""The output folder of a prep: reused if nothing changed, replaced only by a whole new one, and never the user's."""

import contextlib
import shutil
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

import actlib
from actlib.console import say
from actlib.data.feeds import SPLITS
from actlib.data.records import MANIFEST, Records
from actlib.errors import UserError
from actlib.storage import fingerprint, read_json, write_json, writing_to

STAGE = ".actlib-stage"
JOURNAL = ".actlib-journal.json"  # Names our files while the manifest that would name them is absent.
REVISION = 2  # Raised whenever the same inputs come to give another output, so that older output is rebuilt.

type Manifest = dict[str, Any]


def recipe(files: Iterable[Path], *settings: Any) -> str:
    """A digest of everything that the output depends on."""

    def stamp(file: Path) -> tuple[int, ...] | None:
        # The change time too, since copying and unzipping can set the modification time back.
        with contextlib.suppress(OSError):
            status = file.stat()
            return status.st_size, status.st_mtime_ns, status.st_ctime_ns
        return None

    return fingerprint(actlib.__version__, REVISION, [stamp(file) for file in files], settings)


def publish(out: Path, kind: str, recipe: str, build: Callable[[Path], Manifest]) -> Manifest:
    """The manifest of `out`, once it holds what `build` writes into the folder that it is given."""
    stage = out / STAGE
    if not stage.exists() and (current := _current(out, kind, recipe)):
        say(f"{out} is up to date.")
        return current
    if out.exists() and not out.is_dir():
        raise UserError(f"{out} is a file. OUT must be a folder.")
    with _claimed(out), writing_to(out):
        shutil.rmtree(stage, ignore_errors=True)  # Left by a prep that was killed.
        if current := _current(out, kind, recipe):
            (out / JOURNAL).unlink(missing_ok=True)
            return current
        ours = _our_files(out)
        _refuse_foreign(out, ours, (file.name for split in SPLITS for file in out.glob(f"{split}-*.tfrecord")))
        stage.mkdir()
        try:
            manifest = {"kind": kind, "recipe": recipe, **build(stage)}
            manifest["fingerprint"] = fingerprint(manifest["shards"], manifest["settings"], manifest.get("classes"))
            manifest["files"] = sorted(file.name for file in stage.iterdir())
            _refuse_foreign(out, ours, manifest["files"])
            _swap_in(out, ours, manifest)
        finally:
            shutil.rmtree(stage, ignore_errors=True)
    return manifest


def refuse_bad(bad: dict[str, str], what: str, skip_bad: bool) -> None:
    """List every unreadable input. That ends the prep, unless they are to be skipped."""
    listing = "".join(f"\n  {name}: {reason}" for name, reason in sorted(bad.items()))
    if bad and not skip_bad:
        raise UserError(f"{len(bad)} of the {what} cannot be used. Mend them, or add --skip-bad:{listing}")
    if bad:
        say(f"Skipping {len(bad)} of the {what}:{listing}")


def _current(out: Path, kind: str, recipe: str) -> Manifest | None:
    with contextlib.suppress(UserError):
        if (manifest := Records.open(out, kind).manifest).get("recipe") == recipe:
            return manifest if all((out / name).exists() for name in manifest["files"]) else None
    return None


@contextlib.contextmanager
def _claimed(out: Path) -> Iterator[None]:
    """Holds the folder's lock. A folder that was made for a prep that fails is taken away again."""
    is_new = not out.exists()
    out.mkdir(parents=True, exist_ok=True)
    lock = FileLock(out / ".actlib-lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        say(f"Waiting for another command that is writing to {out}.")
        lock.acquire()
    try:
        yield
    finally:
        if is_new and {file.name for file in out.iterdir()} == {".actlib-lock"}:
            shutil.rmtree(out, ignore_errors=True)
        lock.release()


def _our_files(out: Path) -> set[str]:
    listed = set()
    for name in (MANIFEST, JOURNAL):
        if (out / name).exists():
            if not isinstance(files := read_json(out / name).get("files"), list):
                raise UserError(f"{out / name} was not written by actlib. Choose another OUT.")
            listed.update(files)
    return listed & {file.name for file in out.iterdir()}  # So that no name can lead out of the folder.


def _refuse_foreign(out: Path, ours: set[str], names: Iterable[str]) -> None:
    for name in names:
        if name not in ours and (out / name).exists():
            raise UserError(f"{out / name} is not from `actlib prep`, and is in the way. Choose another OUT.")


def _swap_in(out: Path, old: set[str], manifest: Manifest) -> None:
    write_json(out / JOURNAL, {"files": sorted(old.union(manifest["files"]))})
    for name in (MANIFEST, *old):
        (out / name).unlink(missing_ok=True)
    for name in manifest["files"]:
        (out / STAGE / name).replace(out / name)
    write_json(out / MANIFEST, manifest)
    (out / JOURNAL).unlink()
