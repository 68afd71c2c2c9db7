"""What changes the code that runs although every installed file has its hash: strays, modes and bytecode."""

import math
import os
import re
import tempfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PurePath

from gpuenv._environment.distributions import Distribution
from gpuenv._environment.environment import Environment
from gpuenv._environment.inventory import Inventory
from gpuenv._probes.results import BytecodeResult
from gpuenv._probes.runner import run_probe
from gpuenv._support.files import names_in
from gpuenv._support.parallel import map_in_threads

_MODULE_FILE = re.compile(r"(?P<name>.+?)(?P<package>/__init__)?(?P<suffix>\.pyc?|(\.[\w-]+)?\.so)")
_STARTUP_FILE = re.compile(r"[^/]+\.pth|(site|user)customize([./].*)?")
_FILES_FOR_A_PROBE = 150  # starting another Python takes as long as compiling this many
_MOST_PROBES = 8
# Installers write the second form where the path is long or has a space. /usr is no environment.
_SCRIPTS_PYTHON = re.compile(
    r"""#!(/bin/sh\n'{3}exec' ['"]?)?(?P<root>/(?!usr/)[^\n'"]+)/bin/python[\d.t]*\b"""
)


def hiding_files(inventory: Inventory) -> dict[str, Distribution]:
    """The strays that Python would import in place of an installed module, each with that module's package."""
    modules = {}
    for distribution in inventory.distributions if inventory.strays else ():
        for path in distribution.locations:
            if module := _MODULE_FILE.fullmatch(path):
                modules[distribution.site, module["name"]] = _precedence(module), distribution
                # A folder without __init__.py is a namespace package, which any module hides.
                for folder in PurePath(module["name"]).parents[:-1]:
                    modules.setdefault(
                        (distribution.site, str(folder)), ((False, False, False), distribution)
                    )
    hiding = {}
    for location, path in inventory.strays.items():
        is_linked_package = bool(next(Path(location).glob("__init__.*"), None))
        if stray := _MODULE_FILE.fullmatch(f"{path}/__init__.py" if is_linked_package else path):
            precedence, owner = modules.get((Path(location.removesuffix(path)), stray["name"]), (None, None))
            only_completes_a_namespace = (
                stray["package"] and not is_linked_package and precedence and not any(precedence)
            )
            if owner and precedence and _precedence(stray) > precedence and not only_completes_a_namespace:
                hiding[location] = owner
    return hiding


def _precedence(module: re.Match[str]) -> tuple[bool, bool, bool]:
    """Python takes a package before a module, and an extension before source, and source before bytecode."""
    return bool(module["package"]), module["suffix"].endswith(".so"), module["suffix"] != ".pyc"


def startup_files(inventory: Inventory) -> list[str]:
    """The strays that Python runs or obeys every time that it starts."""
    return [location for location, path in inventory.strays.items() if _STARTUP_FILE.fullmatch(path)]


def programs_of(distribution: Distribution) -> tuple[str, ...]:
    """The paths of its files that can be run now. Libraries work without the permission, and are left out."""
    candidates = (
        path for path in distribution.locations if "." not in path.rpartition("/")[2] or path.endswith(".sh")
    )
    return tuple(path for path in candidates if os.access(distribution.locations[path], os.X_OK))


def programs_that_cannot_run(distribution: Distribution, recorded: Collection[str]) -> Iterator[str]:
    """Its scripts in `bin`, and the `recorded` programs, where they have lost the permission to be run."""
    for path, location in distribution.locations.items():
        is_script = path.startswith("../") and os.path.dirname(location).endswith("/bin")
        if (
            (is_script or path in recorded)
            and os.path.isfile(location)
            and not os.stat(location).st_mode & 0o111
        ):
            yield location


def other_environment_of(distribution: Distribution, environment: Environment) -> str | None:
    """The folder whose Python its scripts start, if that is not this environment's."""
    for path, location in distribution.locations.items():
        if path.startswith("../") and os.path.dirname(location).endswith("/bin"):
            with suppress(OSError), open(location, "rb") as script:
                named = _SCRIPTS_PYTHON.match(os.fsdecode(script.read(4096)))
                if named and os.path.realpath(named["root"]) != environment.real_root:
                    return named["root"]
    return None


def bytecode_of(locations: Iterable[str]) -> Iterator[str]:
    stems: dict[str, set[str]] = {}
    for location in locations:
        if location.endswith(".py"):
            folder, name = os.path.split(location)
            stems.setdefault(f"{folder}/__pycache__", set()).add(name.removesuffix(".py"))
    for cache, modules in stems.items():
        yield from (f"{cache}/{name}" for name in names_in(cache) if name.partition(".")[0] in modules)


def wrong_bytecode(environment: Environment, cached: Sequence[str], *, recompile: bool) -> list[str]:
    """Those of the files that Python would use, and that it cannot load.

    With `recompile`, also those that hold other code than their sources give, which takes longer.
    """
    tag = f".cpython-{environment.python_version.major}{environment.python_version.minor}"
    own = [location for location in cached if re.search(rf"{tag}(\.opt-[12])?\.pyc$", location)]
    count = min(_MOST_PROBES, len(os.sched_getaffinity(0)), math.ceil(len(own) / _FILES_FOR_A_PROBE))

    def verify(share: list[str]) -> list[str]:
        with tempfile.NamedTemporaryFile(prefix="gpuenv-") as listing:
            listing.write(b"\0".join(map(os.fsencode, share)))
            listing.flush()
            observation = run_probe(
                environment.python,
                BytecodeResult,
                {"listing": listing.name, "recompile": recompile},
                isolated=True,
            )
        if observation.failure and len(share) > 1 and not observation.timed_out:
            # Damaged bytecode can crash the Python that loads it.
            return verify(share[::2]) + verify(share[1::2])
        return share if observation.failure else observation.result.wrong

    shares = [own[start::count] for start in range(count)]
    return sorted(location for wrong in map_in_threads(verify, shares, threads=count) for location in wrong)
