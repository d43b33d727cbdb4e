"""Shows how far a study's runs have come, and the time left."""

import time

from rich.progress import Progress, TaskID

from actlib.console import duration

from .store import Run

SECONDS_BETWEEN_LINES = 10


class StudyProgress:
    """A bar for the study and one for each run in training; in a log, a line now and then."""

    def __init__(self, bars: Progress, costs: dict[Run, float], criterion: str) -> None:
        self.bars, self.costs, self.criterion = bars, costs, criterion
        self.done = dict.fromkeys(costs, 0.0)
        self.whole = bars.add_task(f"{len(costs)} runs", total=sum(costs.values()))
        self.active: dict[Run, TaskID] = {}
        self.last_line = time.monotonic()

    def update(self, run: Run, done: float, line: dict[str, float] | None) -> None:
        if run not in self.active:
            self.active[run] = self.bars.add_task(f"  {run}", total=1)
            # What an earlier command trained says nothing of this one's speed.
            self.done[run] = done
            whole = self.bars.tasks[0]  # Not by `update`, which forgets the speed when the total changes.
            whole.total = (whole.total or 0) - done * self.costs[run]
        self._advance(run, done)
        self.bars.update(self.active[run], completed=done)
        if line:
            text = f"{run}  epoch {line['epoch']}  {self.criterion} {line[self.criterion]:.4g}"
            self.bars.update(self.active[run], description=f"  {text}")
            if self.bars.disable and time.monotonic() - self.last_line > SECONDS_BETWEEN_LINES:
                self._line(text)

    def finish(self, run: Run, outcome: str) -> None:
        self._advance(run, 1)
        if run in self.active:
            self.bars.remove_task(self.active.pop(run))
        if run.trial_rate is None or (self.bars.disable and time.monotonic() - self.last_line > SECONDS_BETWEEN_LINES):
            self._line(f"{run}  {outcome}")

    def _advance(self, run: Run, done: float) -> None:
        self.bars.advance(self.whole, (done - self.done[run]) * self.costs[run])
        self.done[run] = done

    def _line(self, text: str) -> None:
        left = self.bars.tasks[0].time_remaining
        self.bars.console.print(text + (f"  ({duration(left)} left in all)" if left and self.bars.disable else ""))
        self.last_line = time.monotonic()
