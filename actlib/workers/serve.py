"""A worker process: runs the functions that the parent sends over standard input, and answers on standard output.

Its arguments are modules to import first.
"""

import gc
import os
import pickle
import queue
import signal
import sys
import threading
import traceback
from importlib import import_module
from typing import Any, BinaryIO

from actlib.errors import UserError
from actlib.workers import progress


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    # The pipes move to descriptors of their own. What libraries print then goes to the log, not into the replies, and
    # on Windows loading NumPy does not hang on a standard input that another thread is reading.
    pipe, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    requests: queue.Queue[tuple[str, bytes]] = queue.Queue()
    threading.Thread(target=_listen, args=[pipe, requests], daemon=True).start()

    def reply(kind: str, content: Any) -> None:
        replies.write(pickle.dumps((kind, content)))
        replies.flush()

    progress.send = lambda content: reply("progress", content)
    try:
        # Loading TensorFlow makes a million lasting objects, which the collector would walk again and again.
        gc.disable()
        for module in sys.argv[1:]:
            import_module(module)
        gc.freeze()
        gc.enable()
        while True:
            kind, pickled = requests.get()
            received = pickle.loads(pickled)
            del pickled
            if kind == "run":
                received()
            elif kind == "hold":
                function = received
            else:
                reply("answer", function(received))
    except UserError as error:
        reply("error", UserError(str(error)))
    except OSError as error:
        reply("error", OSError(error.errno, error.strerror or str(error), error.filename))
    except Exception:
        reply("error", RuntimeError(f"A worker failed:\n\n{traceback.format_exc()}"))
    threading.Event().wait()  # The parent ends it, and must not take the error for a death.


def _listen(pipe: BinaryIO, requests: queue.Queue[tuple[str, bytes]]) -> None:
    # The pipe closes when the parent goes, even by kill -9, and then so does this process.
    try:
        while True:
            requests.put(pickle.load(pipe))
    finally:
        os._exit(0)


if __name__ == "__main__":
    main()
