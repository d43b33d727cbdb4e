"""Fetches one large file from a server that may be busy, or may drop the line."""

import hashlib
import time
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path

import requests
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

import actlib
from actlib.console import duration, progress_bars, say
from actlib.errors import UserError
from actlib.storage import writing_to

# Zenodo has turned away the agent that requests sends by default.
HEADERS = {"User-Agent": f"actlib/{actlib.__version__}", "Accept-Encoding": "identity"}
PASSING = {403, 408, 429, 500, 502, 503, 504}
PAUSES = (2, 5, 15, 30, 60)  # Seconds, after each try in a row that brought nothing new.
LONGEST_PAUSE = 900
TIMEOUT = 60
CHUNK = 1 << 16


def download(url: str, md5: str, path: Path) -> None:
    """Makes `path` the file with that checksum. What has arrived stays in `<path>.part`, and is not fetched again."""
    if path.exists() and _md5(path) == md5:
        return
    part = path.with_name(f"{path.name}.part")
    was_begun = part.exists()
    _fetch_patiently(url, part)
    if was_begun and _md5(part) != md5:  # What an earlier command left may be torn.
        part.unlink()
        _fetch_patiently(url, part)
    if _md5(part) != md5:
        part.unlink()
        raise UserError(f"{path.name} arrived with the wrong checksum. Run the command again.")
    part.replace(path)


def _fetch_patiently(url: str, part: Path) -> None:
    pauses, most = iter(PAUSES), _size(part)
    while True:
        try:
            _fetch_rest(url, part)
            return
        except requests.RequestException as error:
            if _size(part) > most:
                pauses, most = iter(PAUSES), _size(part)
            pause = next(pauses, None)
            if pause is not None and error.response is not None:
                pause = _pause_after(error.response, pause)
            if pause is None or pause > LONGEST_PAUSE:
                when = f"in {duration(pause)}, as the server asks" if pause else "to go on"
                raise UserError(f"{url} could not be fetched ({error}). Run the command again {when}.") from error
            say(f"{error}. Trying again in {duration(pause)}.")
            time.sleep(pause)


def _pause_after(response: requests.Response, usual: int) -> int | None:
    """None if waiting will not help."""
    if response.status_code not in PASSING:
        return None
    with suppress(KeyError, InvalidHeader):
        return max(usual, round(Retry().parse_retry_after(response.headers["Retry-After"])))
    return usual


def _fetch_rest(url: str, part: Path) -> None:
    start = _size(part)
    headers = HEADERS | ({"Range": f"bytes={start}-"} if start else {})
    with requests.get(url, headers=headers, stream=True, timeout=TIMEOUT) as response:
        if start and response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:  # Nothing is left.
            return
        response.raise_for_status()
        if response.status_code != HTTPStatus.PARTIAL_CONTENT:  # The server sends the whole file.
            start = 0
        length = response.headers.get("Content-Length", "")
        with writing_to(part), part.open("ab" if start else "wb") as file, progress_bars() as bars:
            bar = bars.add_task("Fetching", completed=start, total=start + int(length) if length.isdecimal() else None)
            for chunk in response.iter_content(CHUNK):
                file.write(chunk)
                bars.advance(bar, len(chunk))


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _md5(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
