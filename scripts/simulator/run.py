"""Runs a Python script on the simulated device, with supplied.py and kernel_cache.py: run.py SCRIPT [ARGUMENT...]"""

import importlib.machinery
import os
import runpy
import sys
from pathlib import Path
from types import ModuleType

import supplied

COMPILED = Path("/var/cache/rocm-lab/compiled")


class WhenCupyIsImported:
    """An import hook, since a script may need to change its environment before it imports CuPy."""

    def find_spec(self, name: str, *rest: object) -> importlib.machinery.ModuleSpec | None:
        spec = importlib.machinery.PathFinder.find_spec(name) if name == "cupy" else None
        if spec:
            execute = spec.loader.exec_module

            def execute_and_prepare(module: ModuleType) -> None:
                execute(module)
                supplied.supply_sorts()
                importlib.import_module("kernel_cache").install(COMPILED)

            spec.loader.exec_module = execute_and_prepare
        return spec


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    os.environ["CUPY_CACHE_IN_MEMORY"] = "1"
    supplied.supply_libraries()
    sys.meta_path.insert(0, WhenCupyIsImported())
    del sys.argv[0]
    sys.path.insert(0, os.path.dirname(os.path.abspath(sys.argv[0])))
    runpy.run_path(sys.argv[0], run_name="__main__")
