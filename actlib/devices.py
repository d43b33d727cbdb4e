"""What TensorFlow computes on. Each function imports it, so that importing this module stays quick."""

import os
import platform
from collections import Counter
from dataclasses import dataclass
from typing import Any

from actlib import hardware
from actlib.console import say

AMPERE = (8, 0)
"""The first of NVIDIA's compute capabilities with bfloat16 and TensorFloat-32."""


@dataclass(frozen=True)
class Device:
    """The GPUs that runs will train on, or else the processor."""

    gpus: int
    name: str
    without_bfloat16: tuple[str, ...] = ()
    """Those of them that are known to have no bfloat16 instructions."""
    unusable_gpus: tuple[str, ...] = ()
    """NVIDIA GPUs that their driver lists and TensorFlow does not."""

    def warnings(self, precision: str) -> list[str]:
        """Whole messages, on what will make training slower than the user expects."""
        found = []
        if self.unusable_gpus:
            advice = (
                "It has no GPU support on Windows itself: use WSL 2."
                if platform.system() == "Windows"
                else "Most likely it lacks the CUDA libraries: pip install 'tensorflow[and-cuda]'"
            )
            gpus = _counted(self.unusable_gpus)
            found.append(f"Warning: TensorFlow cannot use this machine's {gpus}, so the processor trains. {advice}")
        if precision == "bfloat16":
            found += [
                f"Warning: {name} has no bfloat16 instructions, so float32 will be faster."
                for name in self.without_bfloat16
            ]
        return found


def survey() -> Device:
    """Look at the machine. This does not start TensorFlow's runtime, so `take_share` can still follow."""
    import tensorflow as tf

    if gpus := [_describe(gpu) for gpu in tf.config.list_physical_devices("GPU")]:
        old = {gpu.name for gpu in gpus if gpu.capability and gpu.capability < AMPERE}
        return Device(len(gpus), _counted(tuple(gpu.name for gpu in gpus)), tuple(sorted(old)))
    without_bfloat16 = ("this processor",) if hardware.has_bfloat16() is False else ()
    return Device(0, f"{hardware.processor()} (CPU)", without_bfloat16, _nvidia_gpus())


def take_share(threads: int, slot: int) -> None:
    """Take the threads and the one GPU of worker number `slot`. Must come before any TensorFlow operation."""
    import tensorflow as tf

    tf.config.threading.set_intra_op_parallelism_threads(threads)
    tf.config.threading.set_inter_op_parallelism_threads(min(threads, 2))
    if gpus := tf.config.list_physical_devices("GPU"):
        gpu = gpus[slot % len(gpus)]
        tf.config.set_visible_devices(gpu, "GPU")
        tf.config.experimental.set_memory_growth(gpu, True)


def record() -> dict[str, Any]:
    """What this process trains on, for a run's result. With `tf32`, float32 products keep only 10 bits of mantissa."""
    import tensorflow as tf

    gpu = next(map(_describe, tf.config.get_visible_devices("GPU")), None)
    has_tf32 = bool(gpu and gpu.capability and gpu.capability >= AMPERE)
    return {
        "processor": hardware.processor(),
        "threads": tf.config.threading.get_intra_op_parallelism_threads(),
        "gpu": gpu.name if gpu else None,
        "tf32": has_tf32 and tf.config.experimental.tensor_float_32_execution_enabled(),
    }


def has_gpu() -> bool:
    """Whether this process trains on one."""
    import tensorflow as tf

    return bool(tf.config.get_visible_devices("GPU"))


def has_xla() -> bool:
    """Whether `jit_compile=True` works here. Apple's Metal plug-in, which brings every Mac's GPU, has no XLA."""
    return not (platform.system() == "Darwin" and has_gpu())


def leave_gpu_memory() -> None:
    """Keep the user's own process from taking all of each GPU's memory, which the workers need."""
    import tensorflow as tf

    # A Mac's GPU shares the machine's memory, and nothing is reserved.
    if platform.system() == "Darwin" or os.environ.get("TF_FORCE_GPU_ALLOW_GROWTH") == "true":
        return
    try:
        for gpu in tf.config.get_visible_devices("GPU"):
            if not tf.config.get_logical_device_configuration(gpu):  # With one, the user has set a limit.
                tf.config.experimental.set_memory_growth(gpu, True)
    except RuntimeError:
        say(
            "Warning: TensorFlow has already started in this process and holds nearly all of the GPU's memory, so the "
            "workers may run out. Restart Python with TF_FORCE_GPU_ALLOW_GROWTH=true, or call compare before you make "
            "any model, tensor or tf.data pipeline."
        )


@dataclass(frozen=True)
class _Gpu:
    name: str
    capability: tuple[int, int] | None
    """None for other makers' GPUs."""


def _describe(gpu: Any) -> _Gpu:
    import tensorflow as tf

    details = tf.config.experimental.get_device_details(gpu)
    return _Gpu(details.get("device_name", "GPU"), details.get("compute_capability"))


def _nvidia_gpus() -> tuple[str, ...]:
    """The names that the driver lists, unless the user or Slurm has hidden the GPUs on purpose."""
    if not os.environ.get("CUDA_VISIBLE_DEVICES", "0").startswith((*"0123456789", "GPU-", "MIG-")):
        return ()
    return tuple(hardware.output_of("nvidia-smi", "--query-gpu=name", "--format=csv,noheader").splitlines())


def _counted(names: tuple[str, ...]) -> str:
    return ", ".join(name if count == 1 else f"{count} x {name}" for name, count in Counter(names).items())
