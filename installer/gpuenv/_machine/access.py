"""Whether this process can open a GPU's device files, and whether they were withheld from it on purpose.

/proc and /sys list every GPU of the host, even in a container or a job that was given none.
"""

import errno
import os
import re

from gpuenv._machine.model import Host
from gpuenv._support.files import read

NOT_PASSED = "the container was started without them"
CONFINED = "this job or container may not use them"
DENIED = "this user may not read and write "
_CONTAINER_FILES = (".dockerenv", "run/.containerenv", ".singularity.d")
_CONTAINER_VARIABLES = ("container", "APPTAINER_CONTAINER", "KUBERNETES_SERVICE_HOST")


def is_container(host: Host) -> bool:
    return any(os.path.exists(host.root / file) for file in _CONTAINER_FILES) or any(
        name in host.environ for name in _CONTAINER_VARIABLES
    )


def dev_file_system(host: Host) -> str | None:
    """`devtmpfs` for the host's own /dev, and `tmpfs` for one that was made for a container."""
    mounts: list[str] = re.findall(r"^\S+ /dev (\S+) ", read(host.root / "proc/self/mounts"), re.MULTILINE)
    return mounts[-1] if mounts else None


def access_problem(host: Host, device: str) -> str | None:
    if not os.path.exists(host.root / device):
        return f"/{device} does not exist"
    if not os.access(host.root / device, os.R_OK | os.W_OK):
        return f"{DENIED}/{device}"
    return None


def why_withheld(host: Host, device: str) -> str | None:
    """None if the device opens, and if what keeps it shut is a fault, such as a missing group."""
    if not os.path.exists(host.root / device):
        # An image build may leave no mark of a container, but it has a /dev of its own.
        kind = dev_file_system(host)
        return NOT_PASSED if kind == "tmpfs" or (kind != "devtmpfs" and is_container(host)) else None
    if os.access(host.root / device, os.R_OK | os.W_OK):
        return None
    try:
        os.close(os.open(host.root / device, os.O_RDWR))
    except OSError as error:
        # A device cgroup, as Slurm's and Docker's, answers EPERM. A file's permissions answer EACCES.
        return CONFINED if error.errno == errno.EPERM else None
    return None
