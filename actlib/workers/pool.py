"""Worker processes, seen from the parent.

They are started as `python -m`, not by multiprocessing, so a user's script is never run again and needs no guard.
"""

import contextlib
import os
import pickle
import platform
import queue
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple

import cloudpickle

from actlib.errors import UserError, WorkerDied

IS_X86 = platform.machine().lower() in ("x86_64", "amd64")
WORKER_ENVIRONMENT = {
    "KERAS_BACKEND": "tensorflow",
    "TF_CPP_MIN_LOG_LEVEL": "2",
    # TensorFlow leaves oneDNN off without AVX-512, and its own product with a transposed matrix is then far slower.
    **({"TF_ENABLE_ONEDNN_OPTS": os.environ.get("TF_ENABLE_ONEDNN_OPTS", "1")} if IS_X86 else {}),
    # NumPy's and oneDNN's own threads would spin on the other workers' cores.
    "OPENBLAS_NUM_THREADS": "1",
    "USE_TORCH": "0",  # transformers would load PyTorch too, if it is installed.
    "TOKENIZERS_PARALLELISM": "false",
    # glibc hands large blocks back to the kernel, so every step would page its tensors in anew.
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(1 << 34),
    "MALLOC_ARENA_MAX": "1",
}
WORTH_A_WORKER = 4  # Seconds that an item must take to repay starting a process for it.


def packed(thing: Any, dumps: Callable[[Any], bytes] = cloudpickle.dumps) -> bytes:
    """A pickle that another process can load, even of functions from a script or a notebook."""
    try:
        return dumps(thing)
    except UserError:
        raise
    except Exception as error:
        raise UserError(
            f"A function of yours cannot be sent to a worker process ({error}). "
            "Make the data sets and open files that it uses inside it, not outside."
        ) from error


@dataclass(frozen=True)
class Died:
    """What stands for the answer of a worker that ended before it gave one."""

    was_killed: bool
    """From outside, as when memory runs out. The other way to die is a crash."""
    how: str


class _Reply(NamedTuple):
    worker: _Worker
    kind: Literal["answer", "progress", "error", "died"]
    content: Any


class _Worker:
    def __init__(self, slot: int, preload: Sequence[str], replies: queue.Queue[_Reply]) -> None:
        self.slot = slot
        self.function: bytes | None = None
        self.log = tempfile.TemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "actlib.workers.serve", *preload],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.log,
            env={**os.environ, **WORKER_ENVIRONMENT, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        )
        self.listener = threading.Thread(target=self._listen, args=[replies], daemon=True)
        self.listener.start()

    def send(self, kind: Literal["run", "hold", "apply"], pickled: bytes) -> None:
        """Have a function run, or held, or the one that is held applied to an item."""
        assert self.process.stdin
        with contextlib.suppress(OSError):  # The listener reports the death.
            pickle.dump((kind, pickled), self.process.stdin)
            self.process.stdin.flush()

    def stop(self) -> None:
        self.process.kill()
        self.listener.join()
        with contextlib.suppress(OSError), self.log, self.process:
            pass

    def _listen(self, replies: queue.Queue[_Reply]) -> None:
        assert self.process.stdout
        with contextlib.suppress(EOFError, pickle.UnpicklingError):
            while True:
                replies.put(_Reply(self, *pickle.load(self.process.stdout)))
        was_killed = (status := self.process.wait()) == -9
        self.log.seek(0)
        last = " ".join(self.log.read().decode(errors="replace").strip().splitlines()[-1:])
        how = "was killed, most likely for lack of memory" if was_killed else f"ended with status {status}: {last}"
        replies.put(_Reply(self, "died", Died(was_killed, how)))


class Pool:
    """Up to `size` workers, which start when there is work for them. Leaving the `with` block stops them all."""

    def __init__(self, size: int, preload: Sequence[str] = ()) -> None:
        self.size, self.preload = size, preload
        self.set_up: Callable[[int], None] | None = None
        self.replies: queue.Queue[_Reply] = queue.Queue()
        self.workers: list[_Worker] = []

    def __enter__(self) -> Pool:
        return self

    def __exit__(self, *exception: object) -> None:
        for worker in self.workers:
            worker.process.kill()
        for worker in self.workers:
            worker.stop()

    def start(self) -> None:
        """Start all the workers now, so that they load side by side."""
        while len(self.workers) < self.size:
            self._add()

    def configure(self, size: int, set_up: Callable[[int], None]) -> None:
        """From now on there are `size` workers, and each first calls `set_up` with its number."""
        self.size, self.set_up = size, set_up
        for worker in self.workers[size:]:
            self._retire(worker)
        for worker in self.workers:
            worker.send("run", packed(partial(set_up, worker.slot)))

    def map[Item, Answer](
        self,
        function: Callable[[Item], Answer],
        items: Iterable[Item],
        group: Callable[[Item], Hashable] = id,
        on_progress: Callable[..., None] | None = None,
        spare: int = 0,
    ) -> Iterator[tuple[Item, Answer | Died]]:
        """Each item with its answer, as they finish. Raises what the function raises.

        A worker keeps to one `group` of items while it can. Up to `spare` more workers may start early on the last,
        odd items: five long runs on two cores then take two and a half rounds, not three.
        """
        pickled, waiting = packed(function), list(items)
        odd_items = len(waiting) % self.size
        busy: dict[_Worker, tuple[Item, float]] = {}
        groups: dict[_Worker, Hashable] = {}

        def occupy(worker: _Worker) -> None:
            own, taken = groups.get(worker), {groups[other] for other in busy}
            item = min(waiting, key=lambda item: (group(item) != own, group(item) in taken))
            waiting.remove(item)
            busy[worker], groups[worker] = (item, time.monotonic()), group(item)
            if worker.function is not pickled:
                worker.function = pickled
                worker.send("hold", pickled)
            worker.send("apply", pickle.dumps(item))

        most = self.size
        while waiting or busy:
            while waiting and len(busy) < most:
                occupy(next((worker for worker in self.workers if worker not in busy), None) or self._add())
            worker, kind, content = self.replies.get()
            if worker not in self.workers:
                continue
            if kind == "error":
                raise content
            if kind == "progress":
                if on_progress:
                    on_progress(busy[worker][0], *content)
                continue
            if kind == "died":
                self._retire(worker)
            if worker in busy:
                item, began = busy.pop(worker)
                is_last_round = len(waiting) == odd_items + 1 and odd_items <= spare
                most = self.size + (odd_items if is_last_round and time.monotonic() - began > WORTH_A_WORKER else 0)
                yield item, content

    def answers[Item, Answer](self, function: Callable[[Item], Answer], items: Sequence[Item]) -> list[Answer]:
        """The answers in the items' order, where no worker may die."""
        found = {}
        for (index, _), answer in self.map(partial(_on_second, function), enumerate(items)):
            if isinstance(answer, Died):
                raise WorkerDied(f"A worker {answer.how}.")
            found[index] = answer
        return [found[index] for index in range(len(items))]

    def _add(self) -> _Worker:
        taken = {worker.slot for worker in self.workers}
        worker = _Worker(min(set(range(len(taken) + 1)) - taken), self.preload, self.replies)
        self.workers.append(worker)
        if self.set_up:
            worker.send("run", packed(partial(self.set_up, worker.slot)))
        return worker

    def _retire(self, worker: _Worker) -> None:
        self.workers.remove(worker)
        worker.stop()


def _on_second[Item, Answer](function: Callable[[Item], Answer], pair: tuple[int, Item]) -> Answer:
    return function(pair[1])
