"""`diagnose --fix` for an environment that cannot be examined, because its Python is gone."""

import shlex

from gpuenv._catalog.catalog import Catalog
from gpuenv._change.driver import carry_out
from gpuenv._change.from_installed import find_successor, onto_python
from gpuenv._change.marks import exclusive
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
        # What an install left unfinished, only that install can finish.
        if state.is_unfinished(root) or (successor := find_successor(uv, root)) is None:
            raise gone
        python = f"{successor.base_python} (Python {successor.python_version})"
        steps = (f"rebuild the environment on {python}, and keep its packages",)
        if not confirm(steps):
            command = shlex.join(["gpuenv", "diagnose", "--fix", "--yes", "--venv", str(root)])
            raise GpuenvError(*gone.before_fix, fix_available(steps, command))
        with exclusive(root, observer):
            # Another run can have rebuilt it meanwhile.
            if (root / "bin/python").exists():
                return ()
            carry_out(onto_python(successor, root, catalog), uv)
            return steps
