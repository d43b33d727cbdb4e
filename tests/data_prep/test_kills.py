"""A prep that is killed at any moment is completed by the same command."""

import itertools
import json
import os
import random
from pathlib import Path

import numpy as np
import pytest
import soundfile


def audio(folder):
    for label, index in itertools.product("ab", range(3)):
        (folder / label).mkdir(parents=True, exist_ok=True)
        soundfile.write(folder / label / f"{index}.wav", np.sin(np.arange(3000) / (index + 1)), 8000)
    return ["audio", folder, "--bands", 8, "--frames", 8], ["--hop", 100]


def zuco(folder):
    folder.write_text("text\none\ntwo\nthree\n")
    return ["zuco", folder, "--simulate"], ["--noise", 2]


class Killed(BaseException):
    pass


@pytest.mark.parametrize("kind", [audio, zuco])
def test_the_rerun_gives_the_records_of_an_unbroken_run(cli, monkeypatch, tmp_path, kind):
    command, other = kind(tmp_path / "source")
    cli("prep", *command, "whole")
    expected = {file.name: file.read_bytes() for file in (tmp_path / "whole").iterdir()}
    changes = 2 * len(json.loads(expected["manifest.json"])["files"]) + 4

    for moment in random.Random(0).sample(range(changes), 5):
        cli("prep", *command, "out", *other)
        calls = itertools.count()

        def dying(function, calls=calls, moment=moment):
            def call(*arguments, **options):
                if next(calls) >= moment:  # As after kill -9, nothing more is done, not even cleaning up.
                    raise Killed
                return function(*arguments, **options)

            return call

        with monkeypatch.context() as patch, pytest.raises(Killed):
            for name in ("replace", "unlink"):
                patch.setattr(os, name, dying(getattr(os, name)))
            cli("prep", *command, "out")
        cli("prep", *command, "out")
        found = {file.name: file.read_bytes() for file in Path("out").iterdir()}
        assert found == expected
