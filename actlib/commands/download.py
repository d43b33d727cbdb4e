"""`actlib download`."""

import shlex
from argparse import Namespace

from actlib.console import say
from actlib.data_prep.audio.download import DCASE_2018, fetch


def main(options: Namespace) -> None:
    fetch(DCASE_2018, options.folder)
    say(f"Next: actlib prep audio {shlex.quote(str(options.folder))} patches")
