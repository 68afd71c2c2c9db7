"""Adds the vendor's wheels that CuPy needs to a resolution, without moving any of its other packages."""

from collections.abc import Sequence
from dataclasses import dataclass

from packaging.requirements import Requirement

from gpuenv._locks.pins import Pin
from gpuenv._machine.vendors import NVIDIA, Target
from gpuenv._resolve import neighbours
from gpuenv._resolve.compile import Compiler, NoSolution, Resolved, held
from gpuenv._resolve.cuda_wheels import is_for_cuda, is_of_toolkit, limits_for, of_any_minor
from gpuenv.errors import GpuenvError

_MOST_RELEASES_BACK = 10


@dataclass(frozen=True, kw_only=True)
class ToolkitFit:
    """`wanted` and `limits` are the requirements and the constraints that gave the resolution."""

    compiler: Compiler
    target: Target
    wanted: Sequence[str]
    limits: Sequence[str]
    other_targets: Sequence[Target]  # that the caller will turn to if the packages need one

    def add(self, tested: Sequence[Requirement], found: list[Resolved]) -> list[Resolved]:
        """The recipe's `tested` CUDA release, or else the one that the other packages' wheels belong to."""
        if not tested:
            return found
        target, is_cuda = self.target, self.target.vendor is NVIDIA
        limits = [*self.limits, *held(each.pin for each in found if not is_of_toolkit(each.pin.name))]
        limits += limits_for(target.major) if is_cuda else []
        brought, error = self._bringers(found), None
        for requirements in (tested, of_any_minor(tested, target.major)):
            try:
                fitted = self.compiler.compile([*self.wanted, *map(str, requirements)], limits)
            except NoSolution as no_solution:
                error = no_solution
                continue
            brought = self._bringers(fitted)
            if not is_cuda or brought.keys() <= {target.major}:
                return fitted
            break
        if error and not brought:
            raise error
        older = (
            "" if neighbours.agreed_target(brought) in self.other_targets else self._older_neighbour(found)
        )
        raise neighbours.conflict(target, brought, error.findings[0].evidence if error else (), older)

    def _older_neighbour(self, found: list[Resolved]) -> str:
        """A requirement such as `torch<2.11` under which the packages agree with the target, if one is near."""
        for _ in range(_MOST_RELEASES_BACK):
            brought = self._bringers(found)
            askers = {asker for other in brought.keys() - {self.target.major} for asker in brought[other]}
            pins = [each.pin for each in found if str(each.pin) in askers and each.pin.kind == "registry"]
            if len(askers) != 1 or not (pins and pins[0].version) or is_for_cuda(pins[0].name):
                return ""
            older = f"{pins[0].name}<{pins[0].version.major}.{pins[0].version.minor}"
            try:
                found = self.compiler.compile(self.wanted, [*self.limits, older])
            except GpuenvError:
                return ""
            if self._bringers(found).keys() == {self.target.major}:
                return older
        return ""

    def _bringers(self, found: list[Resolved]) -> dict[int, dict[str, Pin]]:
        return neighbours.bringers(self.compiler.in_use(found))
