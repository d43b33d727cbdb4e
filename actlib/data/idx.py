"""The IDX format of MNIST and its kin."""

import gzip
import math
import struct
import zlib
from pathlib import Path

import numpy as np

from actlib.errors import UserError

LIMIT = 8 << 30  # Bytes. MNIST has 47 million, and all of EMNIST 550 million.
CHUNK = 16 << 20


def read_idx(path: Path, rank: int) -> np.ndarray:
    """The unsigned bytes in an IDX file, which is gzipped if its name ends in .gz."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            header = file.read(4 + 4 * rank)
            if len(header) < 4 + 4 * rank or header[:4] != bytes([0, 0, 8, rank]):
                raise UserError(f"{path} is not an IDX file of {rank}-dimensional bytes. Download it again.")
            shape = struct.unpack(f">{rank}I", header[4:])
            size = math.prod(shape)
            if not 0 < size <= LIMIT:
                raise UserError(f"{path} claims the shape {shape}, which is empty or over the limit of 8 GiB.")
            # In chunks, so that memory follows what the file holds and not what it claims.
            content = bytearray()
            while len(content) <= size and (chunk := file.read(CHUNK)):
                content += chunk
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise UserError(f"{path} is cut short or damaged ({error}). Download it again.") from error
    if len(content) != size:
        fault = "is cut short" if len(content) < size else "is too long"
        raise UserError(f"{path} {fault}: its header promises {size:,} bytes of data. Download it again.")
    return np.frombuffer(content, np.uint8).reshape(shape)
