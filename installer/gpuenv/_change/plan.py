"""Compares an environment with a lock, and says what must change."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from gpuenv._catalog.builds import is_other_build, may_reach
from gpuenv._catalog.catalog import Catalog
from gpuenv._catalog.defects import Patch
from gpuenv._catalog.own_wheels import is_own
from gpuenv._change.clearing import removable_bytecode
from gpuenv._environment.distributions import Distribution
from gpuenv._environment.installed_lock import is_intact
from gpuenv._environment.patches import statuses
from gpuenv._environment.receipt import InstalledPackage
from gpuenv._environment.snapshot import Snapshot
from gpuenv._locks.pins import Pin
from gpuenv._locks.verdicts import look_up
from gpuenv._machine.vendors import is_cupy
from gpuenv._support.text import counted, some_of
from gpuenv.report import HashRepair


@dataclass(frozen=True, kw_only=True)
class Plan:
    """What will be added, removed and patched. `--dry-run` shows it; `install` and `diagnose --fix` apply it."""

    install: tuple[Pin, ...] = ()
    remove: tuple[Distribution, ...] = ()
    patches: tuple[str, ...] = ()
    catalog: Catalog | None = None  # if given, the packages in `install` also get all that it has for them
    reverts: tuple[str, ...] = ()
    set_aside: tuple[str, ...] = ()  # the locations of files that are in Python's way
    make_executable: tuple[str, ...] = ()
    downgrades: Mapping[str, str] = field(
        default_factory=dict
    )  # the version that is installed now, by package
    refetch: frozenset[str] = frozenset()  # to be fetched from the index, whatever uv's cache holds
    kept_repairs: tuple[HashRepair, ...] = ()  # of the packages that stay

    def describe(self) -> tuple[str, ...]:
        changes = [f"remove {old}" for old in self.remove]
        for pin in self.install:
            newer = self.downgrades.get(pin.name)
            changes.append(f"install {pin} (a downgrade from {newer})" if newer else f"install {pin}")
        changes += self.describe_single_files()
        changes += [f"revert {patch}" for patch in self.reverts]
        changes += [f"apply {patch}" for patch in self.named_patches()]
        changes += [f"patch {pin} wherever its files have known hashes" for pin in self._patched_by_hash()]
        return tuple(changes)

    def named_patches(self) -> Iterator[str]:
        """`patches`, and those that name a release in `install`."""
        yield from self.patches
        for pin in self.install:
            if self.catalog and not is_own(pin.version):
                for defect in self.catalog.defects_of(pin.name):
                    fits = isinstance(defect, Patch) and defect.files_for(pin.name, pin.version)
                    if fits and defect.id not in self.catalog.skipped:
                        yield defect.id

    def _patched_by_hash(self) -> Iterator[Pin]:
        """Only their files, once installed, tell which patches fit."""
        for pin in self.install:
            if self.catalog and (is_own(pin.version) or _may_be_reached(pin, self.catalog)):
                yield pin

    def describe_single_files(self) -> Iterator[str]:
        if self.set_aside:
            names = some_of(sorted(map(os.path.basename, self.set_aside)))
            folders = sum(map(os.path.isdir, self.set_aside))
            counts = {"leftover file": len(self.set_aside) - folders, "leftover folder": folders}
            what = " and ".join(counted(count, noun) for noun, count in counts.items() if count)
            yield f"set aside {what}: {', '.join(names)}"
        if self.make_executable:
            yield f"make {counted(len(self.make_executable), 'program')} executable again"


def plan_new_environment(pins: Iterable[Pin], catalog: Catalog, refetch: Collection[str] = ()) -> Plan:
    return Plan(install=tuple(pins), catalog=catalog, refetch=frozenset(refetch))


def _may_be_reached(pin: Pin, catalog: Catalog) -> bool:
    wanted = (patch for patch in catalog.patches if patch.id not in catalog.skipped)
    return is_other_build(pin.name) and any(may_reach(patch, pin.name, pin.version) for patch in wanted)


def plan_changes(
    pins: Mapping[str, Pin],
    snapshot: Snapshot,
    *,
    exact: bool,
    refetch: Collection[str] = (),
    spare: Collection[str] = (),
    outdated: Collection[str] = (),
) -> Plan:
    """`exact` removes every package that is neither in `pins` nor in `spare`."""
    catalog, receipt = snapshot.catalog, snapshot.receipt
    locked_before = receipt.packages_by_name if receipt else {}
    remove = tuple(old for old in unwanted_packages(pins, snapshot, exact=exact) if old.name not in spare)
    renewed = {*outdated, *(d.name for d in sharing_files_with(remove, snapshot.distributions))}
    install, kept_repairs = [], []
    for pin in pins.values():
        package, repair = locked_before.get(pin.name), receipt.repair_of(pin.name) if receipt else None
        entry = look_up(catalog.allowlist, pin, repair.filename, repair.served) if repair else None
        if package is None or not _came_from(pin, package, snapshot) or pin.name in renewed:
            install.append(pin)
        elif entry and entry.verdict != "bad":
            kept_repairs.append(entry.as_repair())
        elif repair or pin.name in refetch:
            install.append(pin)
    plan = plan_new_environment(install, catalog, refetch)
    staying = {*pins, *spare} - {pin.name for pin in install}
    missing = [s.id for s in statuses(snapshot.surveys) if s.state == "needed" and s.distribution in staying]
    return replace(
        plan,
        remove=remove,
        set_aside=(
            *(at for at, owner in snapshot.hiding_files.items() if owner.name in pins),
            *removable_bytecode(snapshot.wrong_bytecode),
        ),
        make_executable=tuple(snapshot.programs_that_cannot_run),
        downgrades=dict(_downgrades(install, snapshot)),
        patches=tuple(patch for patch in missing if patch not in catalog.skipped),
        reverts=tuple(sorted(filter(snapshot.holds_patch, catalog.skipped))),
        kept_repairs=tuple(kept_repairs),
    )


def unwanted_packages(pins: Collection[str], snapshot: Snapshot, *, exact: bool) -> tuple[Distribution, ...]:
    """Those that left the lock, and a second CuPy. With `exact`, the user's own too."""
    locked_before = snapshot.receipt.packages_by_name if snapshot.receipt else {}
    wants_cupy = any(map(is_cupy, pins))
    return tuple(
        old
        for old in snapshot.distributions
        if old.name not in pins and (exact or old.name in locked_before or (wants_cupy and is_cupy(old.name)))
    )


def _downgrades(pins: Iterable[Pin], snapshot: Snapshot) -> Iterator[tuple[str, str]]:
    for pin in pins:
        for old in snapshot.inventory.named(pin.name):
            if pin.version and old.release and pin.version < old.release:
                yield pin.name, old.version


def sharing_files_with(
    removed: Iterable[Distribution], installed: Iterable[Distribution]
) -> list[Distribution]:
    """Removing a distribution takes along the files that it shares with these."""
    doomed = {location for distribution in removed for location in distribution.locations.values()}
    return [d for d in installed if not doomed.isdisjoint(d.locations.values())]


def _came_from(pin: Pin, package: InstalledPackage, snapshot: Snapshot) -> bool:
    """A package stays only if the receipt shows that these very files came from this very lock entry."""
    if package.locked != pin.fingerprint or not is_intact(package, snapshot):
        return False
    return pin.version in (None, snapshot.inventory.named(pin.name)[0].release)
