"""What a run costs a worker beside its steps, and whether the worker's memory grows from run to run."""

from collections.abc import Iterator
from functools import partial
from itertools import count, cycle

from .lines import Finding, Line
from .race import Contender, Options, Ready, race
from .studies import SMALL_MLPS, small_workload
from .workload import Workload, side

EPOCHS, STEPS, LATER_RUNS = 10, 2, 5


def runs(options: Options) -> Iterator[Finding]:
    workload, later_runs = small_workload(SMALL_MLPS[:2], 1, EPOCHS, STEPS, options), options.scaled(LATER_RUNS)
    (worker,) = race([Contender("actlib", partial(_set_up, workload, later_runs))], options, turns=2)
    size = f"of the MLP, with {EPOCHS} epochs of {STEPS} steps"
    yield Line(f"A row's first run {size}", worker["first"])
    yield Line(f"Each later run {size}", worker["later"].per(later_runs), most_seconds=0.3, most_growth=0.1)


def _set_up(workload: Workload, later_runs: int) -> Ready:
    from actlib.study.runs import Trainer
    from actlib.study.store import Run

    (library := side("actlib")).use_one_thread()
    comparison = library.compare(workload, out := workload.data.with_name("runs"))
    trainer = Trainer(comparison.task, comparison.sweep.study, out)
    rows, seeds, row = cycle(trainer.study.rows), count(workload.seeds), ""

    def first() -> None:
        nonlocal row
        trainer.finish(Run(row := next(rows), next(seeds)), is_shown=False)

    def later() -> None:
        for _ in range(later_runs):
            trainer.finish(Run(row, next(seeds)), is_shown=False)

    first()
    return Ready({"first": first, "later": later})
