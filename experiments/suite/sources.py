"""The suite's data: generated, found under `--data`, or fetched with a checksum."""

import hashlib
import tarfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import pandas as pd
import pooch

from actlib.errors import UserError


@dataclass(frozen=True)
class Source:
    title: str
    url: str
    sha256: str
    names: tuple[str, ...]
    """What its file may be called under `--data`. A download is kept under the first."""


CALIFORNIA = Source(
    "California housing",
    # The address and the checksum are those of sklearn.datasets.fetch_california_housing.
    "https://ndownloader.figshare.com/files/5976036",
    "aaa5c9a6afe2225cc2aed2723682ae403280c4a3695a2ddda4ffb5d8215ea681",
    ("cal_housing.tgz", "cal_housing.data", "california_housing.csv", "california_housing.csv.gz"),
)
SHAKESPEARE = Source(
    "Tiny Shakespeare",
    "https://raw.githubusercontent.com/karpathy/char-rnn/6f9487a6fe5b420b7ca9afb0d7c078e37c1d1b4e"
    "/data/tinyshakespeare/input.txt",
    "86c4e6aa9db7c042ec79f339dcb96d42b0075e16b8fc2e86bf0ca57e2dc565ed",
    ("tinyshakespeare.txt", "input.txt"),
)
DISTRICTS = 20_640
COLUMNS = ["MedInc", "HouseAge", "AveRooms", "AveBedrms", "Population", "AveOccup", "Latitude", "Longitude"]
TARGET = "MedHouseVal"
PUBLISHED_COLUMNS = ["Longitude", "Latitude", "HouseAge", "rooms", "bedrooms", "Population", "homes", "MedInc", "value"]


class Signals(NamedTuple):
    train: tuple[np.ndarray, np.ndarray]
    eva: tuple[np.ndarray, np.ndarray]
    test: tuple[np.ndarray, np.ndarray]


@cache
def mnist_1d() -> Signals:
    """The set as its authors' package generates it. The last 500 of its 4,000 training signals are eva."""
    from mnist1d.data import make_dataset

    made = make_dataset()
    x, y = made["x"], made["y"]
    return Signals((x[:-500], y[:-500]), (x[-500:], y[-500:]), (made["x_test"], made["y_test"]))


def california(folder: Path | None) -> pd.DataFrame:
    """With scikit-learn's columns, whichever form the file has."""
    return _read(CALIFORNIA, folder, _read_california)


def shakespeare(folder: Path | None) -> str:
    return _read(SHAKESPEARE, folder, _read_shakespeare)


def _read[T](source: Source, folder: Path | None, read: Callable[[Path], T]) -> T:
    """From the first file that holds the data, since a name such as input.txt may be another file's too."""
    problems = []
    for file in _find(source, folder) if folder else [_fetch(source)]:
        try:
            return read(file)
        except (OSError, ValueError, EOFError, tarfile.TarError, zlib.error) as error:
            problems.append(f"{file} is not {source.title}: {' '.join(str(error).split()).rstrip('.')}.")
    raise UserError(f"{problems[0]} The published file is {source.url}")


def _find(source: Source, folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise UserError(f"--data {folder} is not a folder. Give the one that holds the data's files.")
    if found := sorted(file for file in folder.rglob("*") if file.name.lower() in source.names):
        return found
    raise UserError(
        f"{source.title} is not in or below {folder}, as {' or '.join(source.names)}. "
        "Put it there, leave its task out with --tasks, or leave out --data to have it fetched."
    )


def _fetch(source: Source) -> Path:
    pooch.get_logger().setLevel("WARNING")
    downloader = pooch.HTTPDownloader(timeout=10)
    try:
        return Path(
            pooch.retrieve(source.url, source.sha256, source.names[0], pooch.os_cache("actlib"), None, downloader)
        )
    except (OSError, ValueError) as error:
        cause = type(error).__name__ if isinstance(error, OSError) else "its checksum is wrong"
        raise UserError(
            f"{source.title} could not be fetched ({cause}). Save {source.url} as {source.names[0]} and give its "
            "folder as --data, or try --quick, which needs no download."
        ) from error


def _read_california(file: Path) -> pd.DataFrame:
    match file.suffix.lower():
        case ".tgz":
            with tarfile.open(file) as archive:
                members = [each for each in archive if each.name.endswith("/cal_housing.data")]
                if not members or not (member := archive.extractfile(members[0])):
                    raise ValueError("it has no cal_housing.data")
                table = _from_totals(member)
        case ".data":
            table = _from_totals(file)
        case _:
            table = pd.read_csv(file)
    if missing := [name for name in (*COLUMNS, TARGET) if name not in table]:
        raise ValueError(f"it has no column {missing[0]}, among columns with commas between them")
    # In single precision, the last digits that a text file keeps make no difference.
    table = table[[*COLUMNS, TARGET]].dropna(how="all").astype("float32")
    if len(table) != DISTRICTS:
        raise ValueError(f"it has {len(table):,} rows, not {DISTRICTS:,}")
    if not (np.isfinite(table).all(axis=None) and (table.drop(columns="Longitude") > 0).all(axis=None)):
        raise ValueError("it has values that are missing, or that are not above 0")
    return table


def _from_totals(file: Path | IO[bytes]) -> pd.DataFrame:
    """The published file has a district's totals and dollars, where scikit-learn has means and units of $100,000."""
    raw = pd.read_csv(file, names=PUBLISHED_COLUMNS, dtype=float)
    return raw.assign(
        AveRooms=raw.rooms / raw.homes,
        AveBedrms=raw.bedrooms / raw.homes,
        AveOccup=raw.Population / raw.homes,
        MedHouseVal=raw.value / 100_000,
    )


def _read_shakespeare(file: Path) -> str:
    text = file.read_text("utf-8-sig")
    if hashlib.sha256(text.rstrip().encode() + b"\n").hexdigest() != SHAKESPEARE.sha256:
        raise ValueError("its text has another checksum")
    return text.rstrip() + "\n"
