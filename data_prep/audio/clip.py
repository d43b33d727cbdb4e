"""A clip, and why one cannot be used."""

from dataclasses import dataclass
from pathlib import Path

CUT_SHORT = "it is cut short"
HOLED = "it is damaged, and a stretch of it is missing"
LARGEST_VALUE = 1e12  # Far beyond any recording, but low enough for the power spectrum to fit float32.


@dataclass(frozen=True)
class Clip:
    name: str
    """Its path, relative to the source."""
    path: Path
    label: str
    split: str = ""
    group: str = ""
    """Clips of one group, such as a recording or a location, stay in one split."""
    fold: str = ""

    @property
    def recording(self) -> tuple[str, str]:
        """Equal for the clips of one group. A clip that has none stands alone."""
        return ("group", self.group) if self.group else ("clip", self.name)


class BadClip(Exception):
    """Why a file cannot be used."""


def first_bytes(path: Path, count: int) -> bytes:
    """The start of a file, which says what format it is in."""
    try:
        if not path.is_file():
            raise BadClip("it is missing")
        with path.open("rb", buffering=0) as file:
            start = file.read(count)
    except OSError as error:
        raise BadClip(error.strerror) from error
    if not start:
        raise BadClip("it is empty")
    return start
