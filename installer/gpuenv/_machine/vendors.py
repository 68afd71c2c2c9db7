"""The vendors and the targets, as rows. A new target is a row of TARGETS and a lock in `lockfiles/`."""

import re
from dataclasses import dataclass
from typing import Annotated, Literal

VendorId = Literal["nvidia", "amd"]


@dataclass(frozen=True, kw_only=True)
class Vendor:
    """What holds for every release of one GPU vendor's software."""

    id: VendorId  # as machine files spell it
    name: str
    toolkit: str
    runtime: str  # whose major version a CuPy wheel is built for
    distribution_prefixes: tuple[str, ...]  # of its CuPy wheels
    cpus: tuple[str, ...]  # that those wheels exist for
    arch_prefix: str
    usual_arch: str  # what to compile for when no GPU is in sight
    # The variables that hide GPUs. Each filter chooses among the GPUs that the one before it left, and of a
    # filter's variables only the first that is set counts.
    device_filters: tuple[tuple[str, ...], ...]
    root_variables: tuple[str, ...]  # through which CuPy finds the toolkit
    library_prefixes: tuple[str, ...]
    runtime_compiler: str
    compiler_wheel: str  # how the name of the wheel that holds it starts
    compiler: str
    compiler_variable: str  # through which CMake finds the compiler
    ranges: str
    collector: str  # what records kernels for the `trace` check

    @property
    def hiding_variables(self) -> tuple[str, ...]:
        return tuple(name for names in self.device_filters for name in names)


@dataclass(frozen=True, kw_only=True)
class Target:
    """One CuPy distribution, and the machines that it works on."""

    name: str
    vendor: Vendor
    major: int  # of the vendor's runtime
    distribution: str
    other_distributions: tuple[str, ...] = ()  # the same CuPy from other publishers
    later_names: str = ""  # a pattern for the wheels that are built on later releases of the same runtime
    minimum_driver: str | None = None  # of NVIDIA's driver
    capabilities: range | None = None  # the compute capabilities that the lock's NVRTC builds for
    precompiled_for: tuple[str, ...] = ()  # where only some GPUs get the wheel's sort, CUB and random kernels


NVIDIA = Vendor(
    id="nvidia",
    name="NVIDIA",
    toolkit="CUDA",
    runtime="CUDA",
    distribution_prefixes=("cupy-cuda",),
    cpus=("x86_64", "aarch64"),
    arch_prefix="sm_",
    usual_arch="sm_80",
    device_filters=(("CUDA_VISIBLE_DEVICES",),),
    root_variables=("CUDA_PATH", "CUDA_HOME"),
    library_prefixes=("libcu", "libnv"),
    runtime_compiler="NVRTC",
    compiler_wheel="nvidia-cuda-nvrtc",
    compiler="nvcc",
    compiler_variable="CUDACXX",
    ranges="NVTX",
    collector="CUPTI",
)
AMD = Vendor(
    id="amd",
    name="AMD",
    toolkit="ROCm",
    runtime="HIP",
    distribution_prefixes=("cupy-rocm", "amd-cupy"),
    cpus=("x86_64",),
    arch_prefix="gfx",
    usual_arch="gfx942",
    device_filters=(("ROCR_VISIBLE_DEVICES",), ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")),
    root_variables=("ROCM_HOME",),
    library_prefixes=("libamdhip", "libhip", "libroc", "libhsa", "librccl", "libamd_"),
    runtime_compiler="hipRTC",
    compiler_wheel="rocm-sdk-core",
    compiler="hipcc",
    compiler_variable="HIPCXX",
    ranges="ROCTX",
    collector="rocprofv3",
)
VENDORS = {vendor.id: vendor for vendor in (NVIDIA, AMD)}

_TARGET_ROWS = (
    Target(
        name="cuda11",
        vendor=NVIDIA,
        major=11,
        distribution="cupy-cuda11x",
        minimum_driver="450.80.02",
        capabilities=range(35, 91),
    ),
    Target(
        name="cuda12",
        vendor=NVIDIA,
        major=12,
        distribution="cupy-cuda12x",
        minimum_driver="525.60.13",
        capabilities=range(50, 122),
    ),
    Target(
        name="cuda13",
        vendor=NVIDIA,
        major=13,
        distribution="cupy-cuda13x",
        minimum_driver="580",
        capabilities=range(75, 122),
    ),
    Target(
        name="rocm7",
        vendor=AMD,
        major=7,
        distribution="cupy-rocm-7-0",
        other_distributions=("amd-cupy",),
        later_names=r"cupy-rocm-7(-\d+)+",
        precompiled_for=(
            "gfx908",
            "gfx90a",
            "gfx942",
            "gfx950",
            "gfx1030",
            "gfx1100",
            "gfx1101",
            "gfx1200",
            "gfx1201",
        ),
    ),
)
TARGETS = {target.name: target for target in _TARGET_ROWS}
# It serves the widest range of GPUs and drivers, so it is the choice when they are unknown.
SAFEST_TARGET = TARGETS["cuda12"]


def targets_of(vendor: Vendor) -> list[Target]:
    """The newest first."""
    own = (target for target in TARGETS.values() if target.vendor is vendor)
    return sorted(own, key=lambda target: target.major, reverse=True)


def is_cupy(distribution: str) -> bool:
    return re.fullmatch(r"cupy|amd-cupy|cupy-cuda\d+x?|cupy-rocm(-\d+)+", distribution) is not None


def vendor_of_distribution(distribution: str) -> Vendor | None:
    """None for the source distribution, which can be built for either."""
    return next((v for v in VENDORS.values() if distribution.startswith(v.distribution_prefixes)), None)


def target_of_distribution(distribution: str) -> Target | None:
    for target in TARGETS.values():
        is_later = target.later_names and re.fullmatch(target.later_names, distribution)
        if is_later or distribution in (target.distribution, *target.other_distributions):
            return target
    return None


def vendor_of_arch(arch: str) -> Vendor:
    return next(vendor for vendor in VENDORS.values() if arch.startswith(vendor.arch_prefix))


def parse_arch(text: str) -> str:
    """Accept `gfx942`, `gfx90a:xnack-`, `sm_90`, `sm90` and `9.0`, in any letter case."""
    arch = text.strip().lower()
    if amd := re.fullmatch(r"(gfx[0-9]{1,2}[0-9a-f]{2})(:[a-z]+[+-])*", arch):
        return amd[1]
    if nvidia := re.fullmatch(r"(?:sm_?)?([1-9][0-9]?)\.?([0-9])", arch):
        return f"sm_{nvidia[1]}{nvidia[2]}"
    raise ValueError("expected an architecture such as gfx942 or sm_90")


Arch = Annotated[str, parse_arch]
