"""ROCm that was installed from AMD's wheels, into an environment's site-packages.

The shipped patch with which CuPy finds these wheels chooses the same folders as this module.
"""

import re
from collections.abc import Iterable
from pathlib import Path

from gpuenv._machine.model import VendorInstall
from gpuenv._support.files import matching

FOUND_BY = "its wheels in the environment"
UNPACK = ("-m", "rocm_sdk", "init")  # the arguments of the Python that unpacks rocm[devel]
DO_NOT_UNPACK = {"GPUENV_CHANGE_NOTHING": "1"}  # or else the patch does it when CuPy is imported


def find_wheels(sites: Iterable[Path]) -> VendorInstall | None:
    for site in sites:
        for hip in matching(site, "_rocm_sdk_core*/lib/libamdhip64.so.*"):
            if major := re.match(r"libamdhip64\.so\.(\d{1,9})", hip.name):
                devel = [] if unpacks_on_use([site]) else matching(site, "_rocm_sdk_devel*/bin")
                return VendorInstall(
                    root=str((devel or [hip.parent])[0].parent),
                    found_by=FOUND_BY,
                    version=_release(site),
                    major=int(major[1]),
                )
    return None


def library_folders(rocm: VendorInstall | None) -> list[Path]:
    """The runtime and the math libraries come in wheels of their own."""
    return matching(Path(rocm.root).parent, "_rocm_sdk_*/lib") if rocm and rocm.found_by == FOUND_BY else []


def lacks_headers(rocm: VendorInstall | None) -> bool:
    """Every kernel of CuPy includes rocThrust, which only rocm[devel] has."""
    return rocm is not None and rocm.found_by == FOUND_BY and not matching(Path(rocm.root), "include/thrust")


def unpacks_on_use(sites: Iterable[Path]) -> bool:
    """Whether rocm[devel] is still an archive, which the first run of the environment's `hipcc` unpacks."""
    return any(matching(site, "rocm_sdk_devel/_devel.tar*") for site in sites)


def _release(site: Path) -> str | None:
    names = (info.name for info in matching(site, "rocm_sdk_core-*.dist-info"))
    return next((found[1] for name in names if (found := re.search(r"-(\d+(?:\.\d+)+)", name))), None)
