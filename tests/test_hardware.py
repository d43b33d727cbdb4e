"""Other people's machines, on stand-ins: made-up system files, and made-up answers from TensorFlow and the driver."""

import os
import pickle
from types import SimpleNamespace

import pytest
import tensorflow as tf

from actlib import devices, hardware

GIB = 2**30
V2 = "30 24 0:26 {} /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
V1 = (
    "25 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
    "31 25 0:27 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n"
    "32 25 0:28 {0} /sys/fs/cgroup/memory rw shared:9 - cgroup cgroup rw,memory\n"
    "33 25 0:29 {0} /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"
)
A100, T4, P100 = ("NVIDIA A100", (8, 0)), ("Tesla T4", (7, 5)), ("Tesla P100", (6, 0))


@pytest.fixture
def node(monkeypatch, tmp_path):
    """A Linux machine of 64 cores and 512 GiB. Calling it writes system files, and `answers` are its programs'."""
    monkeypatch.setattr(hardware, "ROOT", tmp_path)
    monkeypatch.setattr("platform.system", lambda: "Linux")
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=512 * GIB))
    for name in list(os.environ):
        if name.startswith(("SLURM_", "CUDA_", "TF_FORCE_")):
            monkeypatch.delenv(name)

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}".rstrip() + "\n")

    write.answers = {}
    monkeypatch.setattr(hardware, "output_of", lambda *command: write.answers.get(command[-1], ""))
    return write


@pytest.mark.parametrize(
    ("membership", "mounts", "files", "cores", "memory"),
    [
        pytest.param("0::/", V2.format("/"), {"cpu.max": "max 100000", "memory.max": "max"}, 64, 512, id="no limit"),
        pytest.param("0::/", V2.format("/"), {"cpu.max": "250000 100000", "memory.max": GIB}, 2, 1, id="container"),
        pytest.param("0::/", V2.format("/"), {"cpu.max": "50000 100000", "memory.high": GIB}, 1, 1, id="half a core"),
        pytest.param(
            "0::/slurm/job_7/step_0",
            V2.format("/"),
            {
                "slurm/cpu.max": "800000 100000",
                "slurm/job_7/memory.max": 16 * GIB,
                "slurm/job_7/step_0/memory.max": "max",
                "slurm/job_7/step_0/cpu.max": "1200000 100000",
                "slurm/job_8/memory.max": GIB,
            },
            8,
            16,
            id="nested",
        ),
        pytest.param(
            "5:memory:/slurm/job_7/step_0\n3:cpu,cpuacct:/other\n0::/",
            V1.format("/"),
            {
                "memory/memory.limit_in_bytes": 9223372036854771712,
                "memory/slurm/job_7/memory.limit_in_bytes": 8 * GIB,
                "cpu,cpuacct/cpu.cfs_quota_us": -1,
                "cpu,cpuacct/cpu.cfs_period_us": 100000,
                "cpu,cpuacct/other/cpu.cfs_quota_us": 150000,
                "cpu,cpuacct/other/cpu.cfs_period_us": 50000,
            },
            3,
            8,
            id="version 1",
        ),
        pytest.param(
            "5:memory:/docker/a1/inner\n3:cpu,cpuacct:/docker/a1",
            V1.format("/docker/a1"),
            {
                "memory/memory.limit_in_bytes": 8 * GIB,
                "memory/inner/memory.limit_in_bytes": 4 * GIB,
                "cpu,cpuacct/cpu.cfs_quota_us": 400000,
                "cpu,cpuacct/cpu.cfs_period_us": 100000,
            },
            4,
            4,
            id="nested in a version 1 container",
        ),
    ],
)
def test_the_tightest_control_group_counts(node, membership, mounts, files, cores, memory):
    node({"proc/self/cgroup": membership, "proc/self/mountinfo": mounts})
    node({f"sys/fs/cgroup/{name}": text for name, text in files.items()})
    assert (hardware.cores(), hardware.memory()) == (cores, memory)


@pytest.mark.parametrize(
    ("allocation", "cores", "memory"),
    [
        ({}, 64, 512),
        ({"CPUS_ON_NODE": 8, "MEM_PER_NODE": 4096}, 8, 4),
        ({"CPUS_ON_NODE": 8, "CPUS_PER_TASK": 2, "MEM_PER_CPU": 3072}, 2, 6),
        ({"GPUS_ON_NODE": 2, "MEM_PER_GPU": 10240}, 64, 20),
        ({"CPUS_ON_NODE": 128, "MEM_PER_NODE": 0}, 64, 512),
    ],
)
def test_slurms_allocation_counts_where_nothing_enforces_it(node, monkeypatch, allocation, cores, memory):
    for name, value in allocation.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    assert (hardware.cores(), hardware.memory()) == (cores, memory)


@pytest.mark.parametrize(
    ("system", "told", "expected"),
    [
        ("Linux", "flags\t: avx2 avx512_bf16", True),
        ("Linux", "flags\t: avx2 f16c", False),
        ("Linux", "Features\t: asimd bf16", True),
        ("Linux", "cpu\t: POWER9", None),
        ("Darwin", "1", True),
        ("Darwin", "0", False),
        ("Windows", {"avx512bf16": True, "amx-bf16": False}, True),
        ("Windows", {"avx2": True, "avx512bf16": False}, False),
        ("Windows", {"neon": True}, None),
    ],
)
def test_bfloat16_is_asked_of_each_system_and_warned_of_only_if_absent(node, gpus, monkeypatch, system, told, expected):
    monkeypatch.setattr("platform.system", lambda: system)
    if system == "Linux":
        node({"proc/cpuinfo": told})
    elif system == "Darwin":
        node.answers["hw.optional.arm.FEAT_BF16"] = told
    else:
        monkeypatch.setattr("llvmlite.binding.get_host_cpu_features", lambda: told)
    assert hardware.has_bfloat16() is expected
    assert bool(devices.survey().warnings("bfloat16")) == (expected is False)


def test_a_program_that_is_absent_or_fails_tells_nothing(tmp_path):
    assert hardware.output_of(str(tmp_path / "absent")) == ""
    assert hardware.output_of("sh", "-c", "echo No devices were found; exit 6") == ""
    assert hardware.output_of("sh", "-c", "echo Tesla T4") == "Tesla T4"


@pytest.fixture
def gpus(node, monkeypatch):
    """TensorFlow's view of the GPUs, each a name and a compute capability. At first there are none."""
    view = SimpleNamespace(physical=[], visible=None, growing=[], limited=[], started=False)

    def grow(gpu, enable):
        if view.started:
            raise RuntimeError("Physical devices cannot be modified after being initialized")
        view.growing.append(gpu)

    for name, stand_in in {
        "list_physical_devices": lambda kind: view.physical,
        "get_visible_devices": lambda kind: view.visible or view.physical,
        "set_visible_devices": lambda gpu, kind: setattr(view, "visible", [gpu]),
        "get_logical_device_configuration": lambda gpu: ["a limit"] if gpu in view.limited else None,
    }.items():
        monkeypatch.setattr(tf.config, name, stand_in)
    monkeypatch.setattr(tf.config.experimental, "set_memory_growth", grow)
    monkeypatch.setattr(
        tf.config.experimental,
        "get_device_details",
        lambda gpu: dict(zip(("device_name", "compute_capability"), gpu, strict=False)),
    )
    return view


@pytest.mark.parametrize(
    ("physical", "name", "warned_of"),
    [
        ([], "AMD EPYC (CPU)", ["this processor"]),
        ([A100, A100], "2 x NVIDIA A100", []),
        ([T4, A100, T4, P100], "2 x Tesla T4, NVIDIA A100, Tesla P100", ["Tesla P100", "Tesla T4"]),
        ([("Radeon",)], "Radeon", []),
    ],
)
def test_the_survey_names_the_device_and_what_lacks_bfloat16(node, gpus, physical, name, warned_of):
    node({"proc/cpuinfo": "model name\t: AMD EPYC\nflags\t: avx2"})
    gpus.physical = physical
    device = pickle.loads(pickle.dumps(devices.survey()))
    assert (device.gpus, device.name, device.warnings("float32")) == (len(physical), name, [])
    for warning, lacking in zip(device.warnings("bfloat16"), warned_of, strict=True):
        assert f"{lacking} has no bfloat16" in warning


def test_a_gpu_that_tensorflow_cannot_use_is_named_unless_it_was_hidden(node, gpus, monkeypatch):
    node.answers["--format=csv,noheader"] = "Tesla T4\nTesla T4"
    (warning,) = devices.survey().warnings("float32")
    assert "2 x Tesla T4" in warning
    assert "tensorflow[and-cuda]" in warning
    for visible, warns in {"": False, "-1": False, "NoDevFiles": False, "1,0": True, "GPU-8932f937": True}.items():
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
        assert bool(devices.survey().warnings("float32")) == warns
    monkeypatch.setattr("platform.system", lambda: "Windows")
    assert "WSL" in devices.survey().warnings("float32")[0]


@pytest.mark.parametrize(("slot", "name", "tf32"), [(0, "Tesla T4", False), (3, "NVIDIA A100", True)])
def test_a_worker_takes_one_gpu_and_records_it(gpus, monkeypatch, slot, name, tf32):
    for pool in ("intra", "inter"):
        monkeypatch.setattr(tf.config.threading, f"set_{pool}_op_parallelism_threads", lambda threads: None)
    gpus.physical = [T4, A100]
    devices.take_share(1, slot)
    assert gpus.growing == gpus.visible
    assert (devices.record()["gpu"], devices.record()["tf32"]) == (name, tf32)


def test_only_a_macs_gpu_has_no_xla(gpus, monkeypatch):
    for system, physical, expected in [("Linux", [T4], True), ("Darwin", [], True), ("Darwin", [("METAL",)], False)]:
        monkeypatch.setattr("platform.system", lambda system=system: system)
        gpus.physical = physical
        assert devices.has_xla() == expected


def test_the_users_process_leaves_memory_or_says_that_it_is_too_late(gpus, monkeypatch, capsys):
    gpus.physical, gpus.limited = [T4, A100, P100], [P100]
    devices.leave_gpu_memory()
    assert (gpus.growing, capsys.readouterr().err) == ([T4, A100], "")
    gpus.started = True
    devices.leave_gpu_memory()
    assert "TF_FORCE_GPU_ALLOW_GROWTH=true" in capsys.readouterr().err
    monkeypatch.setenv("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    devices.leave_gpu_memory()
    assert capsys.readouterr().err == ""


def test_the_real_tensorflow_can_be_shared_after_it_was_surveyed(python):
    code = """
from actlib import devices
devices.leave_gpu_memory(), devices.survey(), devices.has_xla(), devices.record()
devices.take_share(3, 0)  # Raises once TensorFlow has started.
print(devices.record()["threads"])
"""
    assert python("-c", code).out == "3\n"


def test_two_generations_of_one_name_are_told_apart(node):
    names = set()
    for family in (25, 26):
        node({"proc/cpuinfo": f"cpu family\t: {family}\nmodel\t\t: 1\nmodel name\t: AMD EPYC"})
        names.add(hardware.processor())
    assert names == {"AMD EPYC, family 25 model 1", "AMD EPYC, family 26 model 1"}
