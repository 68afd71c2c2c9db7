"""The programs behind the markers actionlint, images and slurm."""

import os
import shutil

from support.commands import run

NEEDS = {
    "actionlint": ("actionlint", "shellcheck"),
    "images": ("apptainer", "buildah", "bwrap", "docker-registry", "mmdebstrap", "setpriv", "unshare"),
    "slurm": ("ip", "modulecmd", "munged", "sbatch", "shellcheck", "slurmctld", "slurmd", "unshare"),
}


def why_missing(resource):
    if "unshare" in NEEDS[resource] and os.geteuid() != 0:
        return f"the {resource} tests need root"
    path = f"{os.environ['PATH']}:/usr/sbin"
    if missing := [program for program in NEEDS[resource] if not shutil.which(program, path=path)]:
        return f"not installed: {', '.join(missing)}; see .ci/full"
    if "unshare" in NEEDS[resource] and run("unshare", "--mount", "--net", "true", code=None).code:
        return "this machine does not allow new namespaces"
    return None
