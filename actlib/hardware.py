"""What this machine offers, within the limits that a container or Slurm sets."""

import os
import platform
import subprocess
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import psutil

GIB = 1 << 30
MIB = 1 << 20
ROOT = Path("/")
"""Where /proc and /sys are."""


def cores() -> int:
    """The cores that this process may use."""
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    for group in _control_groups("cpu"):
        # Version 2 has the quota and its period in one file, and version 1 in two. No limit is "max" or -1.
        quota = _numbers(group / "cpu.max", group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us")
        if len(quota) == 2:
            limits.append(max(1, quota[0] // quota[1]))
    return min(limit for limit in (*limits, _slurm_cores()) if limit)


def memory() -> float:
    """GiB in all. Not what is free just now, so that the same command always shares the machine in the same way."""
    limits = [psutil.virtual_memory().total]
    for group in _control_groups("memory"):
        limits += _numbers(group / "memory.max", group / "memory.high", group / "memory.limit_in_bytes")
    # Not every cluster enforces an allocation through control groups. Some watch the job, and kill it.
    limits += [
        MIB * _slurm("MEM_PER_NODE"),
        MIB * _slurm("MEM_PER_CPU") * _slurm_cores(),
        MIB * _slurm("MEM_PER_GPU") * _slurm("GPUS_ON_NODE"),
    ]
    return min(limit for limit in limits if limit) / GIB


def processor() -> str:
    if platform.system() == "Darwin":
        return output_of("/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string") or platform.machine()
    info = _cpu_info()
    name = info.get("model name") or platform.processor() or platform.machine()
    if "cpu family" in info and "model" in info:  # A virtual machine may call every generation just "AMD EPYC".
        return f"{name}, family {info['cpu family']} model {info['model']}"
    return name


def has_bfloat16() -> bool | None:
    """Whether the processor has bfloat16 instructions. None if the system does not tell."""
    if platform.system() == "Darwin":
        # Apple's chips have them from the M2 on. Intel's Macs have neither them nor this key.
        return output_of("/usr/sbin/sysctl", "-n", "hw.optional.arm.FEAT_BF16") == "1"
    if platform.system() == "Windows":
        # Windows has no call for this, so LLVM asks the processor itself. On Arm it lists only a few features.
        from llvmlite.binding import get_host_cpu_features

        found = [present for name, present in get_host_cpu_features().items() if "bf16" in name]
        return any(found) if found else None
    info = _cpu_info()
    flags = info.get("flags") or info.get("Features")
    return "bf16" in flags if flags else None


def output_of(*command: str) -> str:
    """What one of the system's programs prints, or nothing if it is absent, fails or hangs."""
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True, timeout=20).stdout.strip()
    except OSError, subprocess.SubprocessError:
        return ""


def _control_groups(controller: str) -> Iterator[Path]:
    """The folders of this process's control group and of those above it, since each one's limit holds."""
    memberships = [line.split(":", 2) for line in _text(ROOT / "proc/self/cgroup").splitlines()]
    groups = {name: PurePosixPath(path) for _, names, path in memberships for name in names.split(",")}
    for line in _text(ROOT / "proc/self/mountinfo").splitlines():
        mount, _, file_system = line.partition(" - ")
        (top, mount_point), (kind, *_, options) = mount.split()[3:5], file_system.split()
        if kind == "cgroup2" or (kind == "cgroup" and controller in options.split(",")):
            # Version 2 has one tree for all controllers, which is listed without a name.
            group = groups.get("" if kind == "cgroup2" else controller)
            # A container mounts only its own part of the tree, from `top` down.
            if group and group.is_relative_to(top):
                below = group.relative_to(top)
                yield from (ROOT / mount_point.lstrip("/") / folder for folder in (below, *below.parents))


def _slurm_cores() -> int:
    return _slurm("CPUS_PER_TASK") or _slurm("CPUS_ON_NODE")


def _slurm(name: str) -> int:
    """A number from the job's allocation, or 0 if there is no such limit."""
    value = os.environ.get(f"SLURM_{name}", "")
    return int(value) if value.isdecimal() else 0


def _numbers(*files: Path) -> list[int]:
    return [int(word) for file in files for word in _text(file).split() if word.isdecimal()]


def _cpu_info() -> dict[str, str]:
    lines = _text(ROOT / "proc/cpuinfo").splitlines()
    return {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}


def _text(file: Path) -> str:
    try:
        return os.fsdecode(file.read_bytes())
    except OSError:
        return ""
