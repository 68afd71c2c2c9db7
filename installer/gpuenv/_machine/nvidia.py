"""Looks for the NVIDIA driver and the CUDA toolkit."""

import os
import re
from pathlib import Path

from gpuenv._machine.model import WSL_FOLDER, DriverAndGpus, Host, VendorInstall
from gpuenv._machine.nvidia_driver import ask_driver
from gpuenv._machine.vendors import NVIDIA
from gpuenv._support.files import first_match, matching, read

_VERSION = r"(\d+\.\d+(?:\.\d+)?)"


def find_driver_and_gpus(host: Host) -> DriverAndGpus:
    version = first_match(f"^{_VERSION}", host.root / "sys/module/nvidia/version") or first_match(
        rf"^NVRM version:.*?\s{_VERSION}\s", host.root / "proc/driver/nvidia/version"
    )
    if not (version or _may_have_libcuda(host)):
        return None, (), ()
    return ask_driver(host, version)


def _may_have_libcuda(host: Host) -> bool:
    """Saves a child process on machines where the loader has nowhere to find it."""
    folders = [
        *host.environ.get("LD_LIBRARY_PATH", "").split(":"),
        host.root / WSL_FOLDER,
        "/usr/lib",
        "/usr/lib64",
    ]
    folders += matching(Path("/usr/lib"), "*-linux-gnu")
    listed = read(Path("/etc/ld.so.cache")) + host.environ.get("LD_PRELOAD", "")
    return "libcuda.so" in listed or any(os.path.exists(f"{folder}/libcuda.so.1") for folder in folders)


def find_toolkit(host: Host) -> VendorInstall | None:
    usual = (host.root / "usr/local/cuda", "/usr/local/cuda")
    for root, found_by in (*host.roots_in(*NVIDIA.root_variables), *host.roots_above(NVIDIA.compiler), usual):
        if version := _toolkit_version(root):
            major = int(version.split(".")[0])
            return VendorInstall(root=str(root), found_by=found_by, version=version, major=major)
    return None


def _toolkit_version(root: Path) -> str | None:
    for header in (root / "include/cuda.h", *matching(root, "targets/*/include/cuda.h")):
        if number := first_match(r"^#define CUDA_VERSION\s+(\d+)", header):
            return f"{int(number) // 1000}.{int(number) % 1000 // 10}"
    for library in reversed(matching(root, "lib*/libcudart.so.*")):
        if match := re.match(r"libcudart\.so\.(\d+(?:\.\d+)?)", library.name):
            return match[1]
    return first_match(r'"cuda"\s*:\s*\{[^}]*"version"\s*:\s*"(\d+\.\d+)', root / "version.json")
