"""What this machine offers."""

import os
import platform
from pathlib import Path

import psutil

GIB = 1 << 30


def cores() -> int:
    """The cores that this process may use."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quota = _container_limit("cpu.max")
    return min(allowed, max(1, quota[0] // quota[1])) if quota else allowed


def memory() -> float:
    """GiB in all. Not what is free just now, so that the same command always shares the machine in the same way."""
    return min([psutil.virtual_memory().total, *_container_limit("memory.max")]) / GIB


def processor() -> str:
    return _cpu_info().get("model name") or platform.processor() or platform.machine()


def has_bfloat16() -> bool:
    info = _cpu_info()
    return "bf16" in info.get("flags", info.get("Features", ""))


def _container_limit(name: str) -> list[int]:
    file = Path("/sys/fs/cgroup") / name
    words = file.read_text().split() if file.exists() else ["max"]
    return [] if words[0] == "max" else [int(word) for word in words]


def _cpu_info() -> dict[str, str]:
    file = Path("/proc/cpuinfo")
    lines = file.read_text().splitlines() if file.exists() else []
    return {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}
