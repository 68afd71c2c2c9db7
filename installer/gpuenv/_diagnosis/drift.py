"""Causes in an environment that gpuenv built, and that no longer matches its receipt."""

from collections.abc import Iterator
from contextlib import suppress

from packaging.utils import parse_wheel_filename

from gpuenv._catalog.catalog import read_allowlists
from gpuenv._diagnosis.causes import Cause, Diagnosis, Remedy
from gpuenv._diagnosis.evidence import Evidence
from gpuenv._environment.hazards import other_environment_of, startup_files
from gpuenv._environment.patches import pristine_hashes
from gpuenv._environment.receipt import Receipt
from gpuenv._locks.pins import Pin
from gpuenv._locks.verdicts import bad_file_findings
from gpuenv._machine.vendors import is_cupy
from gpuenv._sources.project_settings import catalog_settings
from gpuenv._support.text import counted, some_of
from gpuenv.errors import InputError


def _bad_wheels(cause: Cause, evidence: Evidence) -> Iterator[Diagnosis]:
    """By today's allowlists, with those that the install was given."""
    receipt, spec, installed = evidence.receipt, evidence.spec, evidence.inventory.distributions
    if receipt is None:
        return
    sites = list(spec.catalogs)
    with suppress(InputError):  # the project may be gone
        sites += catalog_settings(spec.project)[0]
    releases = {(d.name, d.release) for d in installed if d.name in receipt.packages_by_name}
    for entry in dict.fromkeys((*evidence.catalog.allowlist, *read_allowlists(sites))):
        name, version, _, _ = parse_wheel_filename(entry.filename.lower())
        if entry.verdict != "bad" or (name, version) not in releases:
            continue
        pin = evidence.locked_pins.get(name) or Pin(name=name, version=version)
        if repair := receipt.repair_of(name):
            pin = Pin(name=name, version=version, hashes=(repair.served,))
        yield from map(Diagnosis, bad_file_findings([pin], [entry], evidence.environment.platform))


def _replaced_contents(cause: Cause, evidence: Evidence) -> Iterator[Diagnosis]:
    inventory, receipt = evidence.inventory, evidence.receipt
    if receipt is None:
        return
    unpatched = _hashes_before_patching(evidence, receipt)
    damaged = {damage.distribution.name for damage in inventory.damage}
    for package in receipt.packages:
        found = next(iter(inventory.named(package.name)), None)
        if found is None or found.version != package.version or found.name in damaged:
            continue
        if found.rows and inventory.fingerprint(found, unpatched) != package.contents:
            pin = evidence.locked_pins.get(found.name)
            is_built = pin.is_built if pin else not package.reproducible
            # uv builds a project's own packages again whenever it sees a reason to.
            if is_built and (evidence.from_project or found.is_editable):
                continue
            yield cause.found(found, fix=evidence.install_command, remedy=Remedy(from_lock=True))


def _hashes_before_patching(evidence: Evidence, receipt: Receipt) -> dict[str, str]:
    inventory, hashes = evidence.inventory, pristine_hashes(evidence.snapshot.surveys)
    for patch in receipt.patches:
        for distribution in inventory.named(patch.distribution):
            for file in patch.files:
                location = distribution.locations.get(file.path, "")
                if inventory.hashes.get(location) == file.after:
                    hashes[location] = file.before
    return hashes


def _removed_names(evidence: Evidence) -> list[str]:
    # A project's environment is also uv's, which removes uv.lock's packages whenever the selection changes.
    receipt = evidence.receipt
    if receipt is None or (evidence.from_project and not evidence.inventory.cupy):
        return []
    locked = receipt.added if evidence.from_project else receipt.packages_by_name
    return [name for name in locked if not evidence.inventory.named(name) and not is_cupy(name)]


def _removed_packages(cause: Cause, evidence: Evidence) -> Iterator[Diagnosis]:
    if names := _removed_names(evidence):
        yield cause.found(
            ", ".join(some_of(names)), fix=evidence.install_command, remedy=Remedy(from_lock=True)
        )


def _behind_the_lock(cause: Cause, evidence: Evidence) -> Iterator[Diagnosis]:
    yield from map(Diagnosis, evidence.project.lock_findings if evidence.project else ())
    if evidence.project and evidence.project.behind:
        yield cause.found(facts=some_of(evidence.project.behind), fix=evidence.install_command)


def _other_python(cause: Cause, evidence: Evidence) -> Iterator[Diagnosis]:
    if evidence.project and evidence.project.other_python:
        yield cause.found(evidence.project.other_python, fix=evidence.install_command)


def _other_versions(cause: Cause, evidence: Evidence) -> Iterator[Diagnosis]:
    receipt, project = evidence.receipt, evidence.project
    if receipt is None or _removed_names(evidence) or (project and project.behind):
        return
    if not evidence.inventory.cupy and any(map(is_cupy, receipt.packages_by_name)):
        return  # the rest left together with CuPy
    changes = []
    for package in receipt.packages:
        found = next(iter(evidence.inventory.named(package.name)), None)
        if project and (package.name in project.current or package.name not in project.locked):
            continue
        if found is None:
            changes.append(f"{package.name} {package.version} is gone")
        elif found.version != package.version:
            changes.append(f"{package.name} {package.version} is now {found.version}")
    if changes:
        yield cause.found(
            facts=some_of(changes),
            fix=f"unless you made that change on purpose, undo it: {evidence.install_command}",
        )


def _moved(cause: Cause, evidence: Evidence) -> Iterator[Diagnosis]:
    if evidence.receipt and evidence.receipt.root != evidence.environment.real_root:
        yield cause.found(evidence.receipt.root, fix=evidence.install_command)
    elif evidence.receipt:
        # An install writes the scripts of the locked packages anew, and leaves those of the user's own.
        added = [
            d for d in evidence.inventory.distributions if d.name not in evidence.receipt.packages_by_name
        ]
        places = {d.name: place for d in added if (place := other_environment_of(d, evidence.environment))}
        if places:
            facts = [f"this holds only for the scripts of {', '.join(some_of(places))}"]
            yield cause.found(min(places.values()), facts, fix=evidence.reinstall_command(places))


def _unowned_files(cause: Cause, evidence: Evidence) -> Iterator[Diagnosis]:
    named_already = {*evidence.snapshot.hiding_files, *startup_files(evidence.inventory)}
    strays = {at: path for at, path in evidence.inventory.strays.items() if at not in named_already}
    if evidence.receipt and strays:
        yield cause.found(counted(len(strays), "file"), some_of(sorted(strays.values())))


def _added_packages(cause: Cause, evidence: Evidence) -> Iterator[Diagnosis]:
    if evidence.receipt is None:
        return
    locked = evidence.project.locked if evidence.project else evidence.receipt.packages_by_name
    added = ", ".join(some_of(str(d) for d in evidence.inventory.distributions if d.name not in locked))
    if added and evidence.from_project and not evidence.project:
        fix = f"to see whether uv.lock has them: {evidence.command('check', f'--project={evidence.spec.project}')}"
        yield cause.found(f"were added after the install: {added}", fix=fix)
    elif added:
        yield cause.found(
            f"are not in the lock: {added}", fix=f"to remove them: {evidence.install_command} --exact"
        )


CAUSES = (
    Cause("known-bad-wheel", "the allowlist calls an installed wheel bad", in_files=_bad_wheels),
    Cause(
        "contents-replaced",
        "{} has its locked version, but not the files that were installed from the lock",
        in_files=_replaced_contents,
    ),
    Cause("behind-lock", "the environment is behind the project's uv.lock", in_files=_behind_the_lock),
    Cause(
        "python-differs",
        "the project asks for Python {}, so the next `uv run` will make the environment anew, without the patches",
        severity="warning",
        in_files=_other_python,
    ),
    Cause("packages-missing", "locked packages were removed: {}", in_files=_removed_packages),
    Cause(
        "lock-drift",
        "the installed packages no longer match the lock",
        severity="warning",
        in_files=_other_versions,
    ),
    Cause(
        "environment-moved",
        "the environment was moved from {}, and its scripts and editable packages still point there",
        severity="warning",
        in_files=_moved,
    ),
    Cause(
        "unowned-files",
        "site-packages holds {} that no package owns; the digest includes them",
        severity="info",
        in_files=_unowned_files,
    ),
    Cause(
        "unlocked-packages",
        "the digest includes packages that {}",
        severity="info",
        in_files=_added_packages,
    ),
)
