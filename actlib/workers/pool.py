"""Worker processes, seen from the parent.

They are started as `python -m`, not by multiprocessing, so a user's script is never run again and needs no guard.
"""

from __future__ import annotations

import contextlib
import os
import pickle
import queue
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import cloudpickle

from actlib.errors import UserError, WorkerDied

WORKER_ENVIRONMENT = {
    "KERAS_BACKEND": "tensorflow",
    "TF_CPP_MIN_LOG_LEVEL": "2",
    # NumPy's and oneDNN's own threads would spin on the other workers' cores.
    "OPENBLAS_NUM_THREADS": "1",
    "USE_TORCH": "0",  # transformers would load PyTorch too, if it is installed.
    "TOKENIZERS_PARALLELISM": "false",
    # glibc hands large blocks back to the kernel, so every step would page its tensors in anew.
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(1 << 34),
    "MALLOC_ARENA_MAX": "1",
}


def packed(thing: Any) -> bytes:
    """A pickle that another process can load, even of functions from a script or a notebook."""
    try:
        return cloudpickle.dumps(thing)
    except (TypeError, ValueError, pickle.PicklingError) as error:
        raise UserError(
            f"A function of yours cannot be sent to a worker process ({error}). "
            "Make the data sets and open files that it uses inside it, not outside."
        ) from error


class Reply(NamedTuple):
    worker: Worker
    kind: str
    """The method that has returned, or "progress", "error" or "died"."""
    content: Any


class Worker:
    def __init__(self, servant: bytes, preload: Sequence[str], replies: queue.Queue[Reply]) -> None:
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
        self._send(servant)

    def ask(self, method: str, *arguments: Any, reports: bool = False) -> None:
        """Have a method called, with a progress callback too if it `reports`. Its result arrives as a `Reply`."""
        self._send(pickle.dumps((method, arguments, reports)))

    @property
    def was_killed(self) -> bool:
        """From outside, as when memory runs out, where the other way to die is a crash."""
        return self.process.returncode == -9

    def stop(self) -> None:
        self.process.kill()
        self.listener.join()
        with contextlib.suppress(BrokenPipeError), self.log, self.process:
            pass

    def _send(self, message: bytes) -> None:
        assert self.process.stdin
        with contextlib.suppress(BrokenPipeError):  # The listener reports the death.
            pickle.dump(message, self.process.stdin)
            self.process.stdin.flush()

    def _listen(self, replies: queue.Queue[Reply]) -> None:
        assert self.process.stdout
        with contextlib.suppress(EOFError, pickle.UnpicklingError):
            while True:
                replies.put(Reply(self, *pickle.load(self.process.stdout)))
        status = self.process.wait()
        self.log.seek(0)
        last = " ".join(self.log.read().decode(errors="replace").strip().splitlines()[-1:])
        crash = f"ended with status {status}: {last}"
        replies.put(Reply(self, "died", "was killed, most likely for lack of memory" if self.was_killed else crash))


class Pool:
    """Workers that each hold a copy of one object. Leaving the `with` block stops them all."""

    def __init__(self, servant: Any, preload: Sequence[str] = ()) -> None:
        self.servant, self.preload = packed(servant), preload
        self.replies: queue.Queue[Reply] = queue.Queue()
        self.workers: list[Worker] = []

    def __enter__(self) -> Pool:
        return self

    def __exit__(self, *exception: object) -> None:
        for worker in self.workers:
            worker.process.kill()
        for worker in self.workers:
            worker.stop()

    def add(self) -> Worker:
        self.workers.append(Worker(self.servant, self.preload, self.replies))
        return self.workers[-1]

    def retire(self, worker: Worker) -> None:
        self.workers.remove(worker)
        worker.stop()

    def next(self) -> Reply:
        """The next reply from any worker. Raises what a worker raised."""
        while (reply := self.replies.get()).worker not in self.workers:
            pass
        if reply.kind == "error":
            raise reply.content
        return reply

    def call(self, method: str, *arguments: Any) -> Any:
        """Call a method in the first worker and wait for its result. For use while no other is busy."""
        self.workers[0].ask(method, *arguments)
        while (reply := self.next()).kind != method or reply.worker is not self.workers[0]:
            if reply.kind == "died":
                raise WorkerDied(f"A worker {reply.content}.")
        return reply.content
