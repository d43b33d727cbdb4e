"""Makes the task of a comparison, in the user's own process."""

import dataclasses
import pickle
from collections.abc import Sequence
from typing import Any

import keras

from actlib import hardware, internals
from actlib.console import say
from actlib.errors import UserError
from actlib.rows import Row
from actlib.settings import Training
from actlib.storage import fingerprint
from actlib.tasks.task import Data
from actlib.training.callback import Diagnostics
from actlib.training.precision import POLICIES

from . import parcels
from .code import code_fingerprint
from .data import OwnData
from .decisions import make_decisions
from .labels import class_weights
from .models import Build, Recipe
from .task import OwnTask

MEMORY = 3  # GiB that a worker is assumed to need beside its copy of the data.
# All runs would write to one place, and each keeps its own model, history, curves and checkpoint anyway.
NEEDLESS_CALLBACKS = (
    keras.callbacks.ModelCheckpoint,
    keras.callbacks.BackupAndRestore,
    keras.callbacks.CSVLogger,
    keras.callbacks.TensorBoard,
    keras.callbacks.ProgbarLogger,
    Diagnostics,
)


def own_task(
    build: Build | keras.Model,
    examples: OwnData,
    first: Row,
    settings: Training,
    given: dict[str, Any],
    higher_is_better: bool | None = None,
    class_weight: Any = None,
    callbacks: Sequence[keras.callbacks.Callback] = (),
    name: str = "your data",
) -> OwnTask:
    """Builds the first row's model in this process, and decides from it what the user left out."""
    policy = keras.config.dtype_policy().name if settings.precision == "float32" else POLICIES[settings.precision]
    sample = examples.sample
    with internals.borrowed_session(0):
        keras.config.set_dtype_policy(policy)
        recipe = Recipe.of(build, given, sample[:2].x)
        model, _, given = recipe.build(first)
        decisions = make_decisions(model, sample, examples.all_targets, given, higher_is_better)
        model_bytes = sum(weight.numpy().nbytes for weight in model.weights)
        pickled_callbacks = parcels.pack(_needed(callbacks))
        callbacks_fingerprint = code_fingerprint(pickle.loads(pickled_callbacks))

    labels = decisions.labels
    targets = labels.targets(labels.encoded(None, examples.training_targets)[1])
    if class_weight is not None:
        if len(labels.outputs) > 1:
            raise UserError("class_weight is for a model with one output. Give sample weights as data's third part.")
        weights = class_weights(class_weight, labels.outputs[0], targets[0])
        labels = dataclasses.replace(labels, class_weights=weights)
        weighting = {"class_weight": ", ".join(f"{weight:.4g}" for weight in weights[:12])}
        decisions = dataclasses.replace(decisions, described={**decisions.described, **weighting})
    has_guess = all(output.is_matched for output in labels.outputs)
    identity = fingerprint(examples.fingerprint, labels.class_weights)
    return OwnTask(
        settings=dataclasses.replace(settings, batch_size=examples.batch_size),
        policy=policy,
        data=Data(name, identity, notes=[*examples.notes, *decisions.notes]),
        memory=MEMORY + (3 * examples.bytes + 8 * model_bytes) / hardware.GIB,
        recipe=recipe,
        examples=examples.encoded(labels),
        decisions=decisions,
        guess=[output.guess(y) for output, y in zip(labels.outputs, targets, strict=True)] if has_guess else None,
        pickled_callbacks=pickled_callbacks,
        callbacks_fingerprint=callbacks_fingerprint,
    )


def _needed(callbacks: Any) -> list[keras.callbacks.Callback]:
    callbacks = keras.tree.flatten(callbacks or [])
    if not all(isinstance(callback, keras.callbacks.Callback) for callback in callbacks):
        raise UserError("callbacks takes a list of Keras callbacks, such as [keras.callbacks.EarlyStopping()].")
    if needless := [type(callback).__name__ for callback in callbacks if isinstance(callback, NEEDLESS_CALLBACKS)]:
        say(f"Leaving out {', '.join(needless)}: every run keeps its own model, history and TensorBoard curves.")
    return [callback for callback in callbacks if not isinstance(callback, NEEDLESS_CALLBACKS)]
