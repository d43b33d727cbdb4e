"""A run of a compiled Keras model: the MLP, the CNN, and the user's own. It does in an epoch what `fit` does."""

import copy
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from actlib import internals
from actlib.storage import atomic_write

from .diagnostics import Reading
from .learner import Learner, Line, Scores
from .program import Program

MODEL, WEIGHTS_ALONE = "best.keras", "best.weights.h5"
# These act between epochs, on the logs and the learning rate alone. Showing them the history again restores them.
REPLAYABLE = (
    keras.callbacks.EarlyStopping,
    keras.callbacks.ReduceLROnPlateau,
    keras.callbacks.LearningRateScheduler,
    keras.callbacks.TerminateOnNaN,
)


class Supervised(Learner):
    def __init__(self, program: Program, seed: int, learning_rate: float | None = None) -> None:
        self.program, self.problem, self.model, self.seed = program, program.problem, program.model, seed
        self.feed = copy.copy(self.problem.splits["train"])  # A pipeline keeps its place from epoch to epoch.
        self.stages, self.steps = [self.problem.epochs], self.feed.steps(self.problem.batch_size)
        self.criterion, self.higher_is_better = f"eva_{self.problem.score}", self.problem.higher_is_better
        self.weights, self.state = self.model.weights, program.state
        self.size = sum(math.prod(weight.shape) for weight in self.model.trainable_weights)

        callbacks = self.problem.callbacks()
        if learning_rate is not None and learning_rate != program.rate.given:
            program.rate.set(learning_rate)
            for callback in callbacks:
                if isinstance(callback, keras.callbacks.LearningRateScheduler):
                    callback.schedule = _scaled(callback.schedule, learning_rate / program.rate.given)
        self.callbacks = keras.callbacks.CallbackList(
            callbacks, add_history=True, model=self.model, verbose=0, epochs=self.problem.epochs, steps=self.steps
        )
        own = [callback for callback in callbacks if type(callback) not in REPLAYABLE]
        self.sees_batches = any(map(_sees_batches, own))
        # With an average of the weights, callbacks see other figures than the history holds.
        self.evaluates_twice = bool(callbacks and self.model.optimizer.use_ema)
        self.can_resume = not own and not self.evaluates_twice
        if own:
            self.problem.shared.clear()  # They may change the model in any way.

    def begin(self, stage: int, history: Sequence[Line] = ()) -> bool:
        self.model.stop_training = False
        self.callbacks.on_train_begin()
        for epoch, line in enumerate(history):
            self.callbacks.on_epoch_begin(epoch)
            self.callbacks.on_epoch_end(epoch, self._logs(line))
        return not self.model.stop_training

    def train(self, epoch: int) -> Iterator[tuple[int, float]]:
        self.program.reset_metrics()
        self.callbacks.on_epoch_begin(epoch)
        steps = self.program.steps
        if not self.sees_batches:
            yield from steps.epoch(self.feed, (self.seed, epoch))
            return
        batches = self.feed.batches(self.problem.batch_size, (self.seed, epoch))
        for index, batch in enumerate(islice(batches, self.steps)):
            self.callbacks.on_train_batch_begin(index)
            steps.logs = steps.one(tf.nest.map_structure(tf.convert_to_tensor, batch))
            self.callbacks.on_train_batch_end(index, steps.logs)
            yield index + 1, float(steps.logs.get("loss", 0))
            if self.model.stop_training:
                break

    def evaluate(self) -> Line:
        trained = {key: float(value) for key, value in self.program.steps.logs.items()}
        self.callbacks.on_test_begin()
        evaluated = self.program.scoring.evaluate()
        self.callbacks.on_test_end(evaluated)
        self._as_fit_sees = self._line(trained, evaluated)
        if self.model.optimizer.use_ema:
            with self.finalised():
                evaluated = self.program.scoring.evaluate()
        return self._line(trained, evaluated)

    @contextmanager
    def finalised(self) -> Iterator[None]:
        averaged = self.model.trainable_weights if self.model.optimizer.use_ema else []
        before = [weight.numpy() for weight in averaged]
        self.model.optimizer.finalize_variable_values(averaged)
        yield
        for weight, value in zip(averaged, before, strict=True):
            weight.assign(value)

    def after_epoch(self, line: Line) -> bool:
        self.callbacks.on_epoch_end(int(line["epoch"]) - 1, self._logs(self._as_fit_sees))
        return not self.model.stop_training

    def end(self) -> None:
        self.callbacks.on_train_end()

    def probe(self) -> dict[str, Reading]:
        return {} if self.model.run_eagerly else self.program.probe(*self.program.probe_batch)

    def finish(self, folder: Path) -> Scores:
        with internals.uncompiled(self.model):
            try:
                with atomic_write(folder / MODEL) as draft:
                    self.model.save(draft)
            except NotImplementedError, TypeError:  # A subclassed model with no get_config.
                with atomic_write(folder / WEIGHTS_ALONE) as draft:
                    self.model.save_weights(draft)
        return self.program.scoring.test()

    def _line(self, trained: dict[str, float], evaluated: dict[str, float]) -> Line:
        splits = {"train": {"loss": math.nan} | trained, "eva": evaluated}
        return {f"{split}_{k}": self.problem.recorded(k, v) for split, logs in splits.items() for k, v in logs.items()}

    def _logs(self, line: Line) -> dict[str, float]:
        """A line of the history under the names that `fit` gives to callbacks."""
        prefixes, logs = {"train": "", "eva": "val_"}, {}
        for key, value in line.items():
            split, _, name = key.partition("_")
            if split in prefixes:
                logs[prefixes[split] + name] = value / 100 if name in self.problem.percent else value
        return logs


def _sees_batches(callback: keras.callbacks.Callback) -> bool:
    hooks = ("on_batch_begin", "on_batch_end", "on_train_batch_begin", "on_train_batch_end")
    return any(
        getattr(getattr(callback, h), "__func__", None) is not getattr(keras.callbacks.Callback, h) for h in hooks
    )


def _scaled(schedule: Any, factor: float) -> Any:
    def scaled(epoch: int, rate: float) -> float:
        try:
            return factor * float(schedule(epoch, rate / factor))
        except TypeError:  # Keras also takes a schedule of the epoch alone.
            return factor * float(schedule(epoch))

    return scaled
