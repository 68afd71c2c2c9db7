"""NVIDIA's wheels, and which CUDA each belongs to."""

import re
from collections.abc import Iterable

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from gpuenv._locks.pins import Pin

# From CUDA 13 on, these names have no suffix, and their version is CUDA's.
_NUMBERED_LIKE_CUDA = (
    "cuda-toolkit",
    "cuda-bindings",
    "cuda-python",
    *(f"nvidia-cuda-{part}" for part in ("nvrtc", "runtime", "cupti", "nvcc")),
    "nvidia-cublas",
    "nvidia-nvjitlink",
)
# CuPy does not load the others, such as the NCCL that XGBoost brings, unless it is asked to.
_WITH_SUFFIX = re.compile(r"nvidia-(?:cuda-[a-z]+|cublas|cufft|curand|cusolver|cusparse|nvjitlink)-cu(\d+)")
_OLDEST_CUDA_IN_WHEELS = 11


def cuda_major(pin: Pin) -> int | None:
    if suffixed := _WITH_SUFFIX.fullmatch(pin.name):
        return int(suffixed[1])
    if pin.name in _NUMBERED_LIKE_CUDA and pin.version and pin.version.major >= _OLDEST_CUDA_IN_WHEELS:
        return pin.version.major
    return None


def is_for_cuda(name: str) -> bool:
    """Its name says which CUDA it is built for, as with `cudf-cu12` and `jax-cuda12-plugin`."""
    return re.search(r"-cu(da)?\d\d+x?(-|$)", name) is not None


def is_of_toolkit(name: str) -> bool:
    return name.startswith("nvidia-") or name in _NUMBERED_LIKE_CUDA


def limits_for(major: int) -> list[str]:
    """Constraints that keep every package which could belong to several CUDAs with this one."""
    return [f"{name}=={major}.*" for name in _NUMBERED_LIKE_CUDA]


def of_any_minor(requirements: Iterable[Requirement], major: int) -> list[Requirement]:
    loosened = [Requirement(str(requirement)) for requirement in requirements]
    for requirement in loosened:
        if requirement.name in _NUMBERED_LIKE_CUDA:
            requirement.specifier = SpecifierSet(f"=={major}.*")
    return loosened
