"""Reads the options that say which seeds are trained, and where."""

import re
from argparse import Namespace

from actlib.errors import UserError
from actlib.study.plan import Dispatch
from actlib.study.store import checked_seeds
from actlib.study.tuning import MOST_RATES, checked_tune

from . import names


def seeds(text: str) -> list[int]:
    given = names.items(text, "--seeds")
    if not all(seed.isdecimal() for seed in given):
        raise UserError(f"--seeds takes whole numbers, as in 0,1,2, not {text!r}.")
    return checked_seeds([int(seed) for seed in given])


def rates(text: str) -> bool | list[float]:
    given = names.items(text, "--rates")
    try:
        return checked_tune([float(rate) for rate in given])
    except ValueError, UserError:
        raise UserError(f"--rates takes up to {MOST_RATES} numbers above 0, as in 0.001,0.01, not {text!r}.") from None


def dispatch(options: Namespace) -> Dispatch:
    return Dispatch(
        jobs=options.jobs, shard=_shard(options.shard), slurm=_slurm(options.slurm), dry_run=options.dry_run
    )


def _shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)/(\d+)", text)
    if not match:
        raise UserError(f"--shard takes I/N, as in 1/4, not {text!r}.")
    return int(match[1]), int(match[2])


def _slurm(assignments: list[str] | None) -> dict[str, str] | None:
    if assignments is None:
        return None
    for assignment in assignments:
        if not re.fullmatch(r"[\w-]+=.+", assignment):
            raise UserError(f"--slurm takes KEY=VALUE, as in partition=gpu, not {assignment!r}.")
    return {key: value for key, _, value in (each.partition("=") for each in assignments)}
