"""Has AMD's rocm[devel] unpack itself, since CuPy compiles nothing without the headers in its archive."""

from gpuenv._environment.snapshot import Snapshot
from gpuenv._machine.model import Machine
from gpuenv._machine.rocm_wheels import FOUND_BY, UNPACK, unpacks_on_use
from gpuenv._machine.vendors import AMD, vendor_of_distribution
from gpuenv._support import process
from gpuenv._support.text import last_lines
from gpuenv.errors import failure
from gpuenv.observer import Observer

_TIMEOUT = 3600.0  # it is gigabytes, and may be on a network file system


def with_devel_unpacked(snapshot: Snapshot, machine: Machine, observer: Observer) -> Snapshot:
    """The first import would do it too, but by then the environment may be read-only."""
    environment = snapshot.environment
    if not unpacks_on_use(environment.own_sites):
        return snapshot
    rocm = environment.on(machine).rocm
    has_cupy = any(vendor_of_distribution(d.name) is AMD for d in snapshot.distributions)
    if not (has_cupy and rocm and rocm.found_by == FOUND_BY):
        return snapshot
    observer.step("unpacking rocm[devel]")
    child = process.run([environment.python, "-I", *UNPACK], timeout=_TIMEOUT)
    # AMD's program fails in the process that has waited for another to do the work.
    if unpacks_on_use(environment.own_sites):
        summary = "rocm[devel] could not unpack itself, and CuPy needs its headers"
        fix = "make room on the disk, see that the package rocm is installed, and run the install again"
        raise failure("rocm-wheels-lack-headers", summary, last_lines(child.stderr, 3), fix)
    return snapshot.again()
