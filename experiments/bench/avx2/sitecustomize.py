"""Hides AVX-512 from XLA's matrix products. They come from YNNPACK, which obeys no setting and asks cpuinfo."""

import ctypes
from pathlib import Path
from types import ModuleType

import wrapt

# In cpuinfo's `struct cpuinfo_x86_isa`, the bytes from `avx512f` to `amx_fp16`.
FIRST, COUNT = 29, 24
UP_TO_AVX2 = 0b1111111  # YNNPACK's flags, from SSE2 to AVX2 and FMA3.


@wrapt.when_imported("tensorflow")
def _hide_avx512(tensorflow: ModuleType) -> None:
    library = ctypes.CDLL(str(Path(tensorflow.sysconfig.get_lib(), "libtensorflow_framework.so.2")))
    library.cpuinfo_initialize()
    ctypes.memset(ctypes.addressof(ctypes.c_bool.in_dll(library, "cpuinfo_isa")) + FIRST, 0, COUNT)
    if library["_ZN3ynn24get_supported_arch_flagsEv"]() != UP_TO_AVX2:
        raise RuntimeError("AVX-512 cannot be hidden from this version of TensorFlow, so --avx2 would mislead.")
