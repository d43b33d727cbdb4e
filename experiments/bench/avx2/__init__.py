"""Makes the processes that this one starts compute as on a processor without AVX-512."""

import os
import sys
from pathlib import Path

ENVIRONMENT = {
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
}
# What TensorFlow chooses on such a processor. It is kept from our commands, which would take it for the user's wish.
DEFAULTS = {"TF_ENABLE_ONEDNN_OPTS": "0"}


def simulate() -> None:
    # Python runs this folder's `sitecustomize` as it starts. A spawned process takes over our `sys.path`.
    os.environ.update(ENVIRONMENT, PYTHONPATH=str(Path(__file__).parent))
    sys.path.insert(0, os.environ["PYTHONPATH"])
