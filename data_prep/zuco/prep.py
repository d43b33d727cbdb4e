"""Brings a folder of records up to date with ZuCo's files, or with a simulation."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Literal

from actlib.data_prep.output import Manifest, publish, recipe, refuse_bad
from actlib.errors import UserError
from actlib.settings import Settings, within

from .files import find_files, read_files
from .matlab import BadFile
from .records import Splits, split_recordings, write_records
from .simulated import made_up_sentences, scrambled, simulate
from .word_means import mended

# Files by task and the subjects' first letter, which is Z in ZuCo 1.0 and Y in 2.0.
PAPERS_FILES = {("SR", "Z"): 12, ("NR", "Z"): 12, ("NR", "Y"): 18}
MOST_SIMULATED_WORDS = 10_000_000
SIMULATED = "The EEG is simulated: these scores test the pipeline, and say nothing about brains or the paper's numbers."


@dataclass(frozen=True, kw_only=True)
class Selection(Settings):
    split: Literal["sentence", "pooled"] = "sentence"
    tasks: str = "SR,NR"


@dataclass(frozen=True, kw_only=True)
class Simulation(Settings):
    split: Literal["sentence", "pooled"] = "sentence"
    subjects: int = within(12, 1, 1000)
    noise: float = within(0.5, 0, 1000)
    scrambles: int = within(0, 0, 1_000_000)


def prepare(source: Path, out: Path, selection: Selection, skip_bad: bool = False) -> Manifest:
    """Bring `out` up to date with the .mat files in or below the source."""
    files = find_files(source, selection.tasks)

    def build(folder: Path) -> Manifest:
        recordings, dropped, bad, without_eeg = [], {}, {}, []
        for ((subject, task), path), reading in zip(files.items(), read_files(list(files.values())), strict=True):
            if isinstance(reading, BadFile):
                bad[path.name] = str(reading)
            else:
                recordings += [replace(recording, subject=subject, task=task) for recording in reading.recordings]
                dropped[f"{subject} {task}"] = reading.dropped
                if not reading.recordings:
                    without_eeg.append(path.name)
        refuse_bad(bad, "files", skip_bad)
        is_papers = not bad and Counter((task, subject[0]) for subject, task in files) == PAPERS_FILES
        notes = [f"Unreadable files left out: {', '.join(bad)}."] if bad else []
        if without_eeg:
            notes.append(f"These files have no usable rawEEG, so they add nothing: {', '.join(without_eeg)}.")
        if not recordings:
            raise UserError(" ".join(["There is no EEG to prepare.", *notes]))
        if is_papers and selection.split == "sentence":
            notes.append("The split is by sentence. The paper's values come from a pooled one, which is easier.")
        manifest = _write(split_recordings(recordings, selection.split == "pooled"), folder, selection, notes)
        name = "ZuCo" if is_papers else f"{len(files) - len(bad)} ZuCo files, not the paper's selection"
        return {
            "name": name,
            "is_papers": is_papers,
            "simulated": False,
            "dropped": dropped,
            "skipped": bad,
            **manifest,
        }

    return publish(out, "zuco", recipe(files.values(), list(files), asdict(selection), skip_bad), build)


def prepare_simulated(texts: Sequence[str], out: Path, simulation: Simulation) -> Manifest:
    texts = sorted({mended(text) for text in texts} - {""})
    words = sum(len(text.split()) for text in texts)
    if words * (simulation.subjects + simulation.scrambles / max(len(texts), 1)) > MOST_SIMULATED_WORDS:
        raise UserError(
            f"That is over the limit of {MOST_SIMULATED_WORDS:,} simulated words. Use fewer subjects or scrambles."
        )

    def build(folder: Path) -> Manifest:
        splits = split_recordings(
            list(simulate(texts, simulation.subjects, simulation.noise)), simulation.split == "pooled"
        )
        training = sorted({recording.text for recording in splits["train"]})
        splits["train"] += scrambled(training, simulation.scrambles, simulation.subjects, simulation.noise)
        manifest = _write(splits, folder, simulation, [SIMULATED])
        return {
            "name": "simulated EEG",
            "is_papers": False,
            "simulated": True,
            "dropped": {},
            "skipped": {},
            **manifest,
        }

    return publish(out, "zuco", recipe([], texts, asdict(simulation)), build)


def prepare_made_up(folder: Path) -> Path:
    """Simulated EEG for sentences from a small grammar: the data of `--quick`."""
    prepare_simulated(made_up_sentences(1000), folder, Simulation(subjects=2))
    return folder


def _write(splits: Splits, folder: Path, settings: Settings, notes: list[str]) -> Manifest:
    manifest, kept = write_records(splits, folder), dict[str, Counter[str]]()
    for recording in (recording for recordings in splits.values() for recording in recordings):
        counts = kept.setdefault(f"{recording.subject} {recording.task}", Counter())
        counts.update(sentences=1, words=len(recording.words))
    if manifest["leaked"]:
        leak = f"{manifest['leaked']:,} of the {manifest['distinct_sentences']['test']:,} test sentences"
        notes = [*notes, f"The split is pooled: {leak} were also trained on, so the scores reward memory."]
    return {"notes": notes, "settings": asdict(settings), "kept": kept, **manifest}
