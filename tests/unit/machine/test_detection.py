"""The files under /sys and /proc here are made from descriptions of their formats, not captured."""

import json
from dataclasses import asdict

import pytest

from gpuenv._machine.detect import detect_machine
from gpuenv._machine.model import Host, load_machine
from support.commands import build_library
from support.wheels import write

NODES = "sys/class/kfd/kfd/topology/nodes"


@pytest.fixture
def detect(tmp_path):
    """Detects a made-up machine, on which an empty libcuda or the stand-in hides the real one."""

    def run(files=(), **environ):
        for path, text in dict(files).items():
            write(tmp_path / path, text)
        if "STANDIN_CAPABILITIES" in environ:
            build_library("libcuda.c", tmp_path / "driver/libcuda.so.1")
        else:
            write(tmp_path / "driver/libcuda.so.1", "")
        return detect_machine(Host(tmp_path, {"LD_LIBRARY_PATH": str(tmp_path / "driver"), **environ}))

    return run


def node(version, minor=128, simds=1216):
    return f"cpu_cores_count 0\nsimd_count {simds}\ngfx_target_version {version}\ndrm_render_minor {minor}\n"


def test_kfd_topology(detect):
    files = {
        f"{NODES}/0/properties": node(0, simds=0),
        f"{NODES}/2/properties": node(90010),
        f"{NODES}/3/name": "a node whose properties cannot be read",
        f"{NODES}/9/properties": node(100306),
        f"{NODES}/10/properties": node(90402, minor=129),
        "dev/kfd": "",
        "dev/dri/renderD128": "",
    }
    assert [(gpu.arch, gpu.integrated, gpu.problem) for gpu in detect(files).gpus] == [
        ("gfx90a", False, None),
        ("gfx1036", True, None),
        ("gfx942", False, "/dev/dri/renderD129 does not exist"),
    ]


@pytest.mark.parametrize(
    ("files", "version", "major"),
    [
        ({"opt/rocm/.info/version": "6.4.0-47\n"}, "6.4.0", 6),
        ({"opt/rocm/core/.info/version": "10.2.0\n", "opt/rocm/lib/libamdhip64.so.7": ""}, "10.2.0", 7),
        (
            {
                "opt/rocm/include/hip/hip_version.h": "#define HIP_VERSION_MAJOR 7\n#define HIP_VERSION_MINOR 2\n"
            },
            "7.2",
            7,
        ),
        ({"opt/rocm-7.9.0/.info/version": "7.9.0", "opt/rocm-7.14.0/.info/version": "7.14.0"}, "7.14.0", 7),
    ],
)
def test_rocm_version_and_hip_major(detect, files, version, major):
    rocm = detect(files).rocm
    assert (rocm.version, rocm.major) == (version, major)


def test_rocm_home_comes_first(detect, tmp_path):
    files = {"opt/rocm/.info/version": "6.4.0", "site/.info/version": "7.2.0"}
    assert detect(files, ROCM_HOME=str(tmp_path / "site")).rocm.version == "7.2.0"


@pytest.mark.parametrize(
    ("path", "text", "version"),
    [
        ("sys/module/nvidia/version", "580.65.06\n", "580.65.06"),
        (
            "proc/driver/nvidia/version",
            "NVRM version: NVIDIA UNIX x86_64 Kernel Module  550.78  Sun Apr 14\n",
            "550.78",
        ),
        (
            "proc/driver/nvidia/version",
            "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  570.86.15  Release\n",
            "570.86.15",
        ),
    ],
)
def test_a_driver_without_its_library(detect, path, text, version):
    machine = detect(
        {path: text, "proc/driver/nvidia/gpus/0000:01:00.0/information": "Model: \t Tesla V100\n"}
    )
    assert machine.nvidia_driver.version == version
    assert [(gpu.name, gpu.problem) for gpu in machine.gpus] == [
        ("Tesla V100", "the loader cannot find libcuda.so.1")
    ]


def test_libcuda_names_every_gpu_even_a_hidden_one(detect):
    machine = detect(STANDIN_CAPABILITIES="070120", CUDA_VISIBLE_DEVICES="")
    assert [gpu.arch for gpu in machine.gpus] == ["sm_70", "sm_120"]
    assert (machine.nvidia_driver.cuda_major, machine.device_variables) == (13, {"CUDA_VISIBLE_DEVICES": ""})


def test_the_toolkits_stub_is_no_driver(detect):
    assert detect(STANDIN_CAPABILITIES="090", STANDIN_INIT="34").nvidia_driver is None


def test_a_crash_in_the_driver_is_a_finding_about_the_gpu(detect):
    files = {"proc/driver/nvidia/gpus/0/information": "Model: card\n"}
    assert "SIGSEGV" in detect(files, STANDIN_CAPABILITIES="090", STANDIN_INIT="crash").gpus[0].problem


def test_surroundings_survive_a_round_trip(detect, tmp_path):
    files = {
        ".dockerenv": "",
        "proc/sys/kernel/osrelease": "5.15.1-microsoft-standard-WSL2\n",
        "usr/local/cuda/include/cuda.h": "#define CUDA_VERSION 12040\n",
        f"{NODES}/1/properties": node(90402),
    }
    machine = detect(files, STANDIN_CAPABILITIES="090")
    assert (machine.container, machine.wsl, machine.cuda_toolkit.version) == (True, True, "12.4")
    file = tmp_path / "machine.json"
    file.write_text(json.dumps({"schema": 1, "machine": asdict(machine)}), encoding="utf-16")
    assert load_machine(file) == machine
