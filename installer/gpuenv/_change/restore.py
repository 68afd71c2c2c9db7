"""Brings an environment back to what its receipt holds, whatever has become of the user's lock since."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.utils import canonicalize_version

from gpuenv._catalog.catalog import read_catalogs
from gpuenv._change.apply import apply_plan
from gpuenv._change.delivery import Installer
from gpuenv._change.plan import Plan, is_intact, plan_changes
from gpuenv._change.sync import finish, installed_package
from gpuenv._environment.environment import Environment
from gpuenv._environment.receipt import KEPT_ADDITIONS, KEPT_LOCK, Receipt, read_kept_lock
from gpuenv._environment.snapshot import Snapshot
from gpuenv._index.uv import Uv
from gpuenv._locks.formats import load_lock, parse_lock
from gpuenv._locks.naming import ask_for_name
from gpuenv._locks.pins import Lock, Pin
from gpuenv._locks.requirements import parse_requirements
from gpuenv._resolve.inputs import read_inputs
from gpuenv._resolve.kept import open_kept
from gpuenv._sources.project_settings import catalog_for
from gpuenv._sources.selection import ADDED
from gpuenv._spec import InstallSpec
from gpuenv._support.hashing import sha256
from gpuenv._support.secrets import unmasked
from gpuenv._support.text import some_of
from gpuenv.errors import GpuenvError, InputError, bad_input
from gpuenv.observer import Observer
from gpuenv.report import Finding


@dataclass(frozen=True, kw_only=True)
class Restoration:
    """A Plan that leads back to the receipt, with the lock and the catalogs that it needs."""

    plan: Plan
    before: Snapshot
    receipt: Receipt
    lock: Lock

    def apply(self, scratch: Path, observer: Observer) -> tuple[Finding, ...]:
        """The caller holds the environment's lock."""
        receipt, spec = self.receipt, self.receipt.spec
        project = spec.project if spec.project and spec.project.is_dir() else None
        uv = Uv(scratch, observer, project, offline=spec.bundle is not None)
        applied = apply_plan(self.plan, self.before, Installer(uv, self.lock))
        after = applied.snapshot
        renewed = {pin.name: installed_package(pin, after) for pin in self.plan.install}
        repairs = {r.filename: r for r in (*receipt.hash_repairs, *applied.repairs)}
        receipt = replace(
            receipt,
            packages=tuple(renewed.get(package.name, package) for package in receipt.packages),
            hash_repairs=tuple(repairs[filename] for filename in sorted(repairs)),
            patches=after.applied_patches(),
            digest=after.inventory.digest(),
        )
        finish(after, receipt, kept={})
        return applied.findings


def plan_restoration(
    snapshot: Snapshot, receipt: Receipt, observer: Observer, leave: Collection[str] = ()
) -> Restoration:
    """The packages in `leave` stay as they are. Raises GpuenvError where something needed is gone.

    It uses the install's catalogs and the snapshot's.
    """
    environment, spec = snapshot.environment, receipt.spec
    if receipt.python.split(".")[:2] != str(environment.python_version).split(".")[:2]:
        raise bad_input(
            f"the environment was built on Python {receipt.python}, and now has {environment.python_version}"
        )
    if spec.bundle:
        from gpuenv._sources.bundle import open_bundle

        contents = open_bundle(spec.bundle, observer)
        lock, own_catalog = contents.lock, contents.catalog_with(spec)
    else:
        lock, own_catalog = installed_lock(environment, receipt), catalog_for(spec.project, spec.catalogs)
    lock = _with_additions(lock, environment, receipt)
    added = [root for root in snapshot.catalog.roots if root not in own_catalog.roots]
    catalog = replace(
        read_catalogs([*own_catalog.roots, *added]), skipped=frozenset(snapshot.skipped_patches)
    )
    before = Snapshot(environment, catalog, snapshot.hasher)

    pins = {name: pin for name, pin in _pins_of(receipt, lock, before).items() if name not in leave}
    unmatched = [package for package in receipt.packages if package.name not in pins]
    if lost := [
        f"{package.name} {package.version}"
        for package in unmatched
        if package.name not in leave and not is_intact(package, before)
    ]:
        raise bad_input(f"{lock.name} no longer holds the {', '.join(some_of(lost))} that was installed")
    return Restoration(
        plan=plan_changes(pins, before, exact=False, spare=[package.name for package in unmatched]),
        before=before,
        receipt=replace(receipt, spec=replace(spec, catalogs=(*spec.catalogs, *added))),
        lock=lock,
    )


def installed_pins(snapshot: Snapshot, receipt: Receipt) -> dict[str, Pin]:
    """The entry of the lock that each package came from, as far as that lock can still be read."""
    with suppress(GpuenvError):
        lock = _with_additions(installed_lock(snapshot.environment, receipt), snapshot.environment, receipt)
        return _pins_of(receipt, lock, snapshot)
    return {}


def _with_additions(lock: Lock, environment: Environment, receipt: Receipt) -> Lock:
    text = read_kept_lock(environment.root, KEPT_ADDITIONS) if receipt.additions_sha256 else None
    additions = _open_resolved(text, ADDED, receipt.spec) if text else None
    return replace(lock, pins=(*lock.pins, *additions.pins)) if additions else lock


def installed_lock(environment: Environment, receipt: Receipt) -> Lock:
    """The user's own file while it is unchanged, since only that has credentials. Otherwise the kept copy."""
    path, spec = Path(receipt.lock_name), receipt.spec
    if spec.project or spec.lock:
        with suppress(InputError):
            if (
                path.is_file()
                and sha256((lock := load_lock(path, ask_for_name)).text.encode()) == receipt.lock_sha256
            ):
                return lock
    kept = read_kept_lock(environment.root)
    if kept is None:
        raise bad_input(
            f"{environment.state / KEPT_LOCK}, the copy of the lock that was installed, cannot be read"
        )
    if spec.uses_target_lock:
        return parse_requirements(kept, receipt.lock_name)
    if resolved := _open_resolved(kept, receipt.lock_name, spec):
        return resolved
    return parse_lock(unmasked(kept), path, ask_for_name)


def _open_resolved(text: str, name: str, spec: InstallSpec) -> Lock | None:
    try:
        inputs = read_inputs(spec.requirements)
    except GpuenvError:
        inputs = read_inputs(())  # they are read only for their credentials
    return open_kept(text, name, inputs)


def _pins_of(receipt: Receipt, lock: Lock, snapshot: Snapshot) -> dict[str, Pin]:
    """Each package's entry in the lock, known by the fingerprint of its hashes."""
    pins = {}
    for entry in lock.pins:
        package = receipt.packages_by_name.get(entry.name)
        if package is None:
            continue
        try:
            pin = replace(entry.narrowed(snapshot.environment.platform), marker=None)
        except InputError:
            continue  # it is the entry for another Python
        if pin.kind == "directory":
            # A folder has no hash, and is built again only if its package is damaged.
            is_wanted = not is_intact(package, snapshot)
        else:
            same_version = pin.version is None or canonicalize_version(pin.version) == canonicalize_version(
                package.version
            )
            is_wanted = same_version and pin.fingerprint == package.locked
        if is_wanted:
            pins[pin.name] = pin
    return pins
