"""Fetches, verifies and unpacks DCASE 2018 Task 1A."""

import shutil
import zipfile
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from actlib.console import say, size
from actlib.errors import UserError
from actlib.storage import atomic_write

from .transfer import download


@dataclass(frozen=True)
class Archives:
    url: str
    """With {} for the part."""
    md5: dict[str, str]
    packed_bytes: float
    unpacked_bytes: float
    licence: str


DCASE_2018 = Archives(
    url="https://zenodo.org/record/1228142/files/TUT-urban-acoustic-scenes-2018-development.{}.zip",
    md5={
        "doc": "28a4a9c46a6f46709ecc8eece365a3a4",
        "meta": "e196065ee83c07af03a11a310364377d",
        "audio.1": "62f97087c447e29def8716204469bf89",
        "audio.2": "8e569a92025d82bff6b02b956d7c6dc9",
        "audio.3": "00d2020582a4535af5e65322fb2bad56",
        "audio.4": "d691eb4271f83ba6ba9a28797accc497",
        "audio.5": "c4d64b5483b60f85e9fe080b3435a6be",
        "audio.6": "2f0feee78f216697eb19497714d97642",
        "audio.7": "07cfefe80a0731de6819181841239f3a",
        "audio.8": "213f3c012859c2e9dcb74aacc8558458",
        "audio.9": "b724442b09abcb3bd095ebff497cef85",
        "audio.10": "a27a32fa52e283ed8013375b8a16f269",
        "audio.11": "7073a121e825ffef99832507f30d6644",
        "audio.12": "6567aa61db12776568b6267ce122fb18",
        "audio.13": "d00eeb2db0e093d8975521323a96c519",
    },
    packed_bytes=21.35e9,
    unpacked_bytes=8640 * 10 * 48_000 * 2 * 3,  # Clips, seconds, rate, channels, bytes.
    licence=(
        "TUT Urban Acoustic Scenes 2018 is the work of Tampere University of Technology, and is licensed for "
        "experimental, non-commercial use only. The terms are in the LICENSE file that comes with it."
    ),
)


def fetch(archives: Archives, folder: Path) -> None:
    """Archives stay in `folder/archives`, and one that is there with the right checksum is not fetched again."""
    say(archives.licence)
    store = folder / "archives"
    store.mkdir(parents=True, exist_ok=True)
    with FileLock(store / ".lock"):
        _check_space(archives, folder)
        for number, (part, md5) in enumerate(archives.md5.items(), 1):
            url = archives.url.format(part)
            say(f"{number} of {len(archives.md5)}: {(name := url.rpartition('/')[2])}")
            download(url, md5, store / name)
            _unpack(store / name, folder, archives.unpacked_bytes)


def _check_space(archives: Archives, folder: Path) -> None:
    present = sum(file.stat().st_size for file in folder.rglob("*") if file.suffix in (".zip", ".part", ".wav"))
    needed, free = archives.packed_bytes + archives.unpacked_bytes - present, shutil.disk_usage(folder).free
    if needed > free:
        raise UserError(f"The archives and their content need {size(needed)} more, but {folder} has {size(free)} free.")


def _unpack(path: Path, folder: Path, limit: float) -> None:
    with zipfile.ZipFile(path) as archive:
        entries = [entry for entry in archive.infolist() if not entry.is_dir()]
        if sum(entry.file_size for entry in entries) > limit:
            raise UserError(f"{path} claims to hold more than the whole data set. It was not unpacked.")
        for entry in entries:
            if not (folder / entry.filename).resolve().is_relative_to(folder.resolve()):
                raise UserError(
                    f"{path} has an entry that leads out of {folder}: {entry.filename}. It was not unpacked."
                )
        # A file that is there is whole, or is the user's own edit. Either way it stays.
        for entry in (entry for entry in entries if not (folder / entry.filename).exists()):
            (folder / entry.filename).parent.mkdir(parents=True, exist_ok=True)
            with (
                atomic_write(folder / entry.filename) as draft,
                archive.open(entry) as content,
                draft.open("wb") as file,
            ):
                shutil.copyfileobj(content, file)
