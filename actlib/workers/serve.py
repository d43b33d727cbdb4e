"""A worker process: receives an object, then calls its methods as the parent asks, over standard input and output.

Its arguments are modules to import first.
"""

import gc
import os
import pickle
import queue
import signal
import sys
import threading
import time
import traceback
from importlib import import_module
from typing import Any

from actlib.errors import UserError

SECONDS_BETWEEN_UPDATES = 0.25


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    requests: queue.Queue[bytes] = queue.Queue()
    threading.Thread(target=_listen, args=[requests], daemon=True).start()
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever the libraries print goes to the log, not into the replies.
    last_update = 0.0

    def reply(kind: str, content: Any) -> None:
        pickle.dump((kind, content), replies)
        replies.flush()

    def progress(done: float, line: dict[str, float] | None) -> None:
        nonlocal last_update
        if line or time.monotonic() - last_update > SECONDS_BETWEEN_UPDATES:
            last_update = time.monotonic()
            reply("progress", (done, line))

    try:
        # Loading TensorFlow makes a million lasting objects, which the collector would walk again and again.
        gc.disable()
        for module in sys.argv[1:]:
            import_module(module)
        gc.freeze()
        gc.enable()
        servant = pickle.loads(requests.get())
        while True:
            method, arguments, reports = pickle.loads(requests.get())
            reply(method, getattr(servant, method)(*arguments, *[progress] * reports))
    except UserError as error:
        reply("error", UserError(str(error)))
    except OSError as error:
        reply("error", OSError(error.errno, error.strerror or str(error), error.filename))
    except Exception:
        reply("error", RuntimeError(f"A worker failed:\n\n{traceback.format_exc()}"))


def _listen(requests: queue.Queue[bytes]) -> None:
    # The pipe closes when the parent goes, even by kill -9, and then so does this process.
    try:
        with open(sys.stdin.fileno(), "rb", closefd=False) as pipe:
            while True:
                requests.put(pickle.load(pipe))
    finally:
        os._exit(0)


if __name__ == "__main__":
    main()
