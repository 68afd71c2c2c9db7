"""Generates the targets' locks from the catalog's recipes."""

import re
import shlex
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from packaging.version import Version

from gpuenv._catalog.catalog import SHIPPED, Catalog
from gpuenv._catalog.lockfiles import Recipe
from gpuenv._index.uv import Uv
from gpuenv._locks.listing import Listings
from gpuenv._locks.pins import Lock, Pin
from gpuenv._locks.requirements import format_requirements, is_as_written, parse_requirements
from gpuenv._locks.shipped import read_catalog_lock
from gpuenv._resolve.trusted_hashes import HashJudge
from gpuenv._support.files import install_scratch
from gpuenv._support.set_aside import moved_notices, replace_keeping
from gpuenv._support.text import read_text
from gpuenv.errors import GpuenvError, InputError, bad_input
from gpuenv.observer import Observer
from gpuenv.report import Finding, Report

_HEADER = "# Written by `gpuenv lock update` from recipes.toml.\n"
_OLDEST_PYTHON = "3.10"


def regenerate_locks(
    catalog: Catalog,
    targets: Sequence[str],
    into: Path | None,
    observer: Observer,
    *,
    check: bool,
    dry_run: bool,
) -> Report:
    if into is None and not dry_run and not (SHIPPED / "pyproject.toml").exists():
        raise bad_input(
            "this gpuenv is not a source checkout, so its own locks cannot be rewritten",
            fix="name the catalog to write to with --into DIR",
        )
    folder = (into or SHIPPED) / "lockfiles"
    outdated = {
        folder / name: text.encode()
        for name, text in _generate_all(catalog, targets, folder, observer).items()
        if not (folder / name).exists() or read_text(folder / name) != text
    }
    findings = []
    if outdated and not dry_run:
        folder.mkdir(parents=True, exist_ok=True)
        replace_keeping(folder, outdated, lambda path: is_as_written(path, _HEADER))
    if outdated and check:
        fix = f"gpuenv lock update --into {shlex.quote(str(into))}" if into else "gpuenv lock update"
        names = tuple(path.name for path in outdated)
        findings.append(
            Finding("lock-outdated", "error", "these locks differ from what their recipes give", names, fix)
        )
    return Report(
        changes=tuple(f"write {path}" for path in outdated),
        findings=(*findings, *moved_notices()),
        catalogs=catalog.names,
        dry_run=dry_run,
    )


def _generate_all(
    catalog: Catalog, targets: Sequence[str], folder: Path, observer: Observer
) -> dict[str, str]:
    """The text of each lock, by file name."""
    if missing := [name for name in targets if name not in catalog.recipes]:
        raise bad_input(
            f"no catalog has a recipe for {missing[0]}, so gpuenv cannot generate its lock",
            fix=f"add a [{missing[0]}] table to lockfiles/recipes.toml",
        )
    locks: dict[str, Sequence[Pin]] = {}
    with install_scratch() as scratch:
        uv = Uv(scratch, observer)
        for name, recipe in catalog.recipes.items():
            if not targets or name in targets:
                observer.step(f"resolving the locks of {name}")
                locks |= _generate(uv, recipe, catalog.releases(recipe.target.distribution))
        return {
            name: _HEADER + format_requirements(_vetted(name, pins, catalog, folder, uv))
            for name, pins in locks.items()
        }


def _vetted(name: str, pins: Iterable[Pin], catalog: Catalog, folder: Path, uv: Uv) -> Iterator[Pin]:
    """A file that was republished since the lock was last written goes through the allowlist."""
    earlier = Lock(name=name, text="", pins=())
    with suppress(InputError):  # it is new, or writing it again repairs it
        earlier = read_catalog_lock(folder / name)
    judge = HashJudge(
        given=(),
        earlier=earlier.pins,
        allowlist=catalog.allowlist,
        platforms=(),
        files_of=Listings(earlier, uv).files,
    )
    return (replace(pin, hashes=judge.hashes_for(pin, is_upgraded=True)) for pin in pins)


def _generate(uv: Uv, recipe: Recipe, releases: set[Version]) -> dict[str, Sequence[Pin]]:
    locks = {release: _resolve(uv, recipe, release) for release in sorted({recipe.cupy, *releases})}
    pins: dict[str, Sequence[Pin]] = {lock.name: lock.pins for lock in locks.values()}
    if recipe.math:
        # The math libraries do not depend on CuPy's release, so one file adds them to any of the others.
        base = {pin.name for pin in locks[recipe.cupy].pins}
        added = (pin for pin in _resolve(uv, recipe, recipe.cupy, math=True).pins if pin.name not in base)
        pins[recipe.math_filename] = tuple(added)
    return pins


def _resolve(uv: Uv, recipe: Recipe, release: Version, *, math: bool = False) -> Lock:
    name = recipe.lock_filename(release)

    def resolve_from(oldest_python: str) -> Lock:
        text = uv.resolve(
            f"resolve {name}",
            recipe.requirements(release, math=math),
            "--universal",
            f"--python={sys.executable}",  # naming a Python keeps uv from downloading the oldest one
            f"--exclude-newer={recipe.exclude_newer.isoformat()}",
            f"--python-version={oldest_python}",
        )
        return parse_requirements(text, name)

    try:
        return resolve_from(_OLDEST_PYTHON)
    except GpuenvError as error:
        # The release may have dropped that Python. uv then names the oldest that it supports.
        message = " ".join(error.findings[0].evidence)
        if needed := re.search(r"does\s+not\s+satisfy\s+Python>=(3\.\d+)", message):
            return resolve_from(needed[1])
        raise
