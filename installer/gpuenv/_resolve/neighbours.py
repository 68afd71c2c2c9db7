"""The packages of a resolution that bring NVIDIA wheels of their own, and what to say when they disagree with CuPy."""

import shlex
from collections.abc import Iterable, Iterator, Sequence

from gpuenv._locks.pins import Pin
from gpuenv._machine.vendors import NVIDIA, Target, is_cupy, targets_of
from gpuenv._resolve.compile import Resolved
from gpuenv._resolve.cuda_wheels import cuda_major, is_for_cuda, is_of_toolkit
from gpuenv.errors import InputError
from gpuenv.report import Finding


class CudaConflict(InputError):
    """Other packages need another CUDA than CuPy. `way_out` is the target that they all agree with."""

    way_out: Target | None = None


def bringers(resolution: Sequence[Resolved]) -> dict[int, dict[str, Pin]]:
    """For each CUDA, the packages that ask for its wheels, each with one such wheel."""
    pins = {each.pin.name: each.pin for each in resolution}
    found: dict[int, dict[str, Pin]] = {}
    for each in sorted(resolution, key=lambda each: not each.pin.name.startswith(NVIDIA.compiler_wheel)):
        if major := cuda_major(each.pin):
            for asker in _askers(each, resolution, set()):
                found.setdefault(major, {}).setdefault(str(pins.get(asker, asker)), each.pin)
    return found


def _askers(package: Resolved, resolution: Sequence[Resolved], seen: set[str]) -> Iterator[str]:
    """The nearest ones that are neither NVIDIA's wheels nor CuPy."""
    seen.add(package.pin.name)
    yield from package.files_asking
    for each in resolution:
        name = each.pin.name
        if name in package.packages_asking and name not in seen and not is_cupy(name):
            yield from _askers(each, resolution, seen) if is_of_toolkit(name) else [name]


def agreed_target(brought: dict[int, dict[str, Pin]]) -> Target | None:
    return next((target for target in targets_of(NVIDIA) if brought.keys() == {target.major}), None)


def conflict(
    target: Target, brought: dict[int, dict[str, Pin]], reason: Iterable[str], older: str
) -> CudaConflict:
    """`reason` is uv's, for when the packages agree on the major version. `older` is a requirement that helps."""
    facts = [
        f"{asker} brings {wheel}, of CUDA {major}"
        for major, askers in sorted(brought.items())
        for asker, wheel in askers.items()
    ]
    first_asker = {major: next(iter(askers)) for major, askers in brought.items()}
    other = next((major for major in brought if major != target.major), None)
    if other is None:
        asker = first_asker[target.major]
        summary = (
            f"{asker} needs NVIDIA wheels that leave {target.distribution} no matching NVRTC and headers"
        )
        fix = (
            f"use another release of {asker.split()[0]}, or let it take NVIDIA's wheels from one CUDA release"
        )
        return CudaConflict(Finding("cuda-conflict", "error", summary, (*facts, *reason), fix))
    asker, rival = first_asker[other], first_asker.get(target.major, target.distribution)
    summary = f"{asker} needs CUDA {other}, and {rival} needs CUDA {target.major}, but one environment can use only one"
    fix = f"use a build of {asker.split()[0]} for CUDA {target.major}"
    if older:
        fix += f", which you get with: --with {shlex.quote(older)}"
    if way_out := agreed_target(brought):
        fix += f"\nor pass --target {way_out.name}, which needs driver {way_out.minimum_driver} or newer"
    error = CudaConflict(Finding("cuda-conflict", "error", summary, tuple(facts), fix))
    error.way_out = way_out
    return error


def unused_on(target: Target, resolution: Sequence[Resolved]) -> Iterator[Finding]:
    """For another vendor's target, whose CuPy loads none of these wheels."""
    askers = [asker for askers in bringers(resolution).values() for asker in askers]
    pins = (each.pin for each in resolution if not (is_cupy(each.pin.name) or is_of_toolkit(each.pin.name)))
    askers += [str(pin) for pin in pins if is_for_cuda(pin.name)]
    if askers:
        vendor = target.vendor
        yield Finding(
            "cuda-unused",
            "warning",
            f"these are built for CUDA, and will not use {vendor.name} GPUs: {', '.join(dict.fromkeys(askers))}",
            (f"{target.distribution} is not affected",),
            f"use a build for {vendor.toolkit} or for the CPU, if there is one",
        )
