"""Compares a project's environment with what its `uv.lock` holds today."""

import re
from dataclasses import replace
from pathlib import Path

from packaging.version import Version

from gpuenv._diagnosis.evidence import ProjectState
from gpuenv._environment.installed_lock import installed_pins
from gpuenv._environment.snapshot import Snapshot
from gpuenv._index.uv import Uv
from gpuenv._locks.formats import load_project_lock
from gpuenv._locks.pins import Pin
from gpuenv._machine.model import Machine
from gpuenv._sources.project import ProjectSource
from gpuenv._spec import InstallSpec
from gpuenv._support.files import install_scratch
from gpuenv.observer import SILENT


def compare_with_lock(snapshot: Snapshot, machine: Machine, project: Path) -> ProjectState:
    """With the extras and groups of the install. Without a receipt, only what every selection needs is required."""
    receipt, lock = snapshot.receipt, load_project_lock(project)
    earlier = (
        receipt.spec_for(snapshot.environment.root) if receipt and receipt.spec.project else InstallSpec()
    )
    spec = replace(
        earlier,
        project=project,
        extras=tuple(extra for extra in earlier.extras if extra in lock.extras),
        groups=tuple(group for group in earlier.groups if group in lock.groups),
        no_groups=tuple(group for group in earlier.no_groups if group in lock.groups),
        only_groups=tuple(group for group in earlier.only_groups if group in lock.groups),
    ).for_receipt()
    with install_scratch() as scratch:
        source, uv = (
            ProjectSource(spec, snapshot.catalog, machine, project),
            Uv(scratch, SILENT, spec.project),
        )
        needed = source.needed_today(
            uv, snapshot.environment.platform, default_groups=earlier.project is not None
        )
        findings = tuple(source.lock_findings(uv, snapshot.environment.python))
        pinned = source.pinned_python(uv) or ""

    has_pinned = f"{snapshot.environment.python_version}.".startswith(f"{pinned}.")
    other_python = pinned if re.fullmatch(r"3(\.\d+)+", pinned) and not has_pinned else None
    installed = {d.name: d for d in snapshot.distributions}
    versions: dict[str, list[Version | None]] = {}
    for pin in lock.pins:
        if needed.get(pin.name, pin).version == pin.version:
            versions.setdefault(pin.name, []).append(None if pin.kind == "directory" else pin.version)
    behind, current = [], set()
    for name, package in installed.items():
        if name in versions and (None in versions[name] or package.release in versions[name]):
            current.add(name)
        elif name in versions:
            behind.append(f"{package} is installed, and the lock has {' or '.join(map(str, versions[name]))}")
    # What the install had and uv removed since, as for another selection, is a cause of its own.
    had = receipt.packages_by_name if receipt else {}
    behind += [
        f"{pin} is in the lock, and is not installed"
        for name, pin in needed.items()
        if name not in installed and name not in had
    ]
    for name, old in installed_pins(snapshot, receipt).items() if receipt else ():
        is_replaced = name in current and _file_of(needed.get(name, old)) != _file_of(old)
        if is_replaced and snapshot.unpatched_fingerprint(installed[name]) == had[name].contents:
            behind.append(f"{installed[name]} was installed from another file or commit than the lock has")
    return ProjectState(
        spec=spec,
        behind=tuple(behind),
        locked=frozenset((*versions, *(receipt.added if receipt else ()))),
        current=frozenset(current),
        other_python=other_python,
        lock_findings=findings,
    )


def _file_of(pin: Pin) -> object:
    return (
        (pin.artifacts[0].hash or pin.artifacts[0].location) if pin.artifacts else pin.origin.get("commit-id")
    )
