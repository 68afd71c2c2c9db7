"""Prints the names that each CuPy release removed and added, from its real wheels. `diagnose --log` reads the result.

    .tools/bin/python scripts/cupy_names.py > installer/gpuenv/findings/cupy_names.json

The wheels are read and never imported, so this needs no GPU. It cannot see into extension modules.
"""

import ast
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from uv import find_uv_bin

# Oldest first: the release, a distribution that has it, and a Python that it has a wheel for.
RELEASES = (
    ("7.8.0", "cupy-cuda102", "3.8"),
    ("8.6.0", "cupy-cuda102", "3.8"),
    ("9.6.0", "cupy-cuda112", "3.9"),
    ("10.6.0", "cupy-cuda112", "3.9"),
    ("11.6.0", "cupy-cuda11x", "3.11"),
    ("12.3.0", "cupy-cuda11x", "3.11"),
    ("13.0.0", "cupy-cuda11x", "3.11"),
    ("13.6.0", "cupy-cuda11x", "3.11"),
    ("14.0.1", "cupy-cuda12x", "3.11"),
    ("14.2.0", "cupy-cuda12x", "3.11"),
)
_UNKNOWN = "*"  # stands for the names of a module that cannot be listed


def names_in(site: Path) -> set[str]:
    """The dotted name of each public module, and of each public name in one.

    A module is also listed with a final dot, which tells it from a function of the same name.
    """
    names = set()
    for path in (*site.glob("cupy*/**/*.py"), *site.glob("cupy*/**/*.so")):
        parts = [*path.relative_to(site).parts[:-1], path.name.partition(".")[0]]
        module = ".".join(parts).removesuffix(".__init__")
        if "._" in module or parts[0] not in ("cupy", "cupyx"):
            continue
        bound = _bound(ast.parse(path.read_bytes())) if path.suffix == ".py" else [_UNKNOWN]
        names |= {module, f"{module}.", *(f"{module}.{name}" for name in bound if not name.startswith("_"))}
    return names


def _bound(node: ast.AST) -> Iterator[str]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.FunctionDef) and child.name == "__getattr__":
            yield from _served_lazily(child, node)
        elif isinstance(child, ast.FunctionDef | ast.ClassDef):
            yield child.name
        elif isinstance(child, ast.ImportFrom):
            if child.level or str(child.module).startswith(("cupy", "numpy", "builtins")):
                yield from (alias.asname or alias.name for alias in child.names)
        elif isinstance(child, ast.Name) and isinstance(child.ctx, ast.Store):
            yield child.id
        else:
            yield from _bound(child)


def _served_lazily(function: ast.FunctionDef, module: ast.AST) -> Iterator[str]:
    """The strings in a module's `__getattr__`, and in the tables that it reads."""
    used = {node.id for node in ast.walk(function) if isinstance(node, ast.Name)}
    tables = [n for n in ast.iter_child_nodes(module) if isinstance(n, ast.Assign) and used & set(_bound(n))]
    for node in (node for tree in (function, *tables) for node in ast.walk(tree)):
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and node.value.isidentifier():
            yield node.value


def history(releases: Mapping[str, set[str]]) -> list[dict[str, object]]:
    """How each release differs from the one before. A removed module stands for all that it held.

    To keep the file small, only the names directly in `cupy` are listed as added.
    """
    versions = list(releases)
    rows: list[dict[str, object]] = []
    for at, version in enumerate(versions):
        earlier = set().union(*(releases[other] for other in versions[:at]))
        later = set().union(*(releases[other] for other in versions[at:]))
        removed = [
            name
            for name in (releases[versions[at - 1]] - later if at else ())
            if f"{(parent := name.rpartition('.')[0])}." in releases[version]
            and f"{parent}.{_UNKNOWN}" not in later
            and name[-1] not in f".{_UNKNOWN}"
        ]
        added = [name for name in releases[version] - earlier if re.fullmatch(r"cupy\.\w+", name)]
        rows.append({"release": version, "removed": sorted(removed), "added": sorted(added)})
    return rows


def _read(version: str, distribution: str, python: str) -> set[str]:
    with tempfile.TemporaryDirectory() as site:
        command = [find_uv_bin(), "pip", "install", "--quiet", "--no-deps", "--no-build", "--no-cache"]
        command += [f"--python={sys.executable}", f"--python-version={python}", "--python-platform=linux"]
        subprocess.run([*command, f"--target={site}", f"{distribution}=={version}"], check=True)
        return names_in(Path(site))


if __name__ == "__main__":
    print(json.dumps(history({row[0]: _read(*row) for row in RELEASES}), indent=0))
