"""`diagnose --fix` for an environment that cannot be examined, because its Python is gone."""

import shlex
from dataclasses import replace

from gpuenv._catalog.catalog import Catalog
from gpuenv._change.relink import find_successor, relink
from gpuenv._diagnosis.repair import Confirm, fix_available
from gpuenv._environment import state
from gpuenv._environment.locate import PythonGoneError
from gpuenv._index.uv import Uv
from gpuenv._support.files import install_scratch
from gpuenv.errors import GpuenvError
from gpuenv.observer import Observer


def replace_lost_python(
    gone: PythonGoneError, catalog: Catalog, confirm: Confirm, observer: Observer
) -> tuple[str, ...]:
    """The steps that were taken. Raises GpuenvError if none was."""
    root = gone.root
    with install_scratch() as scratch:
        uv = Uv(scratch, observer)
        if (successor := find_successor(uv, root)) is None:
            raise gone
        python = f"{successor.base_python} (Python {successor.python_version})"
        steps = (f"rebuild the environment on {python}, and keep its packages",)
        if not confirm(steps):
            command = shlex.join(["gpuenv", "diagnose", "--fix", "--yes", "--venv", str(root)])
            # Their advice ends with the command that is running now.
            findings = (replace(finding, fix=finding.fix.rpartition("\n")[0]) for finding in gone.findings)
            raise GpuenvError(*findings, fix_available(steps, command))
        with state.exclusive(root, observer):
            # Another run can have rebuilt it meanwhile.
            if (root / "bin/python").exists():
                return ()
            relink(uv, root, successor, catalog)
            return steps
