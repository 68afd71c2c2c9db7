"""Brings an environment to a source's lock: choose the Python, select, plan, apply, write the receipt."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from gpuenv._catalog.catalog import defect_findings
from gpuenv._change.apply import apply_plan, forecast_set_aside
from gpuenv._change.delivery import Installer
from gpuenv._change.freshness import outdated_packages
from gpuenv._change.plan import Plan, plan_changes, plan_new_environment, unwanted_packages
from gpuenv._environment import state
from gpuenv._environment.environment import Environment, sites_in
from gpuenv._environment.hazards import programs_of
from gpuenv._environment.patch_findings import dropped_patches
from gpuenv._environment.python import ChosenPython, choose_python, venv_stamp
from gpuenv._environment.receipt import (
    KEPT_ADDITIONS,
    KEPT_LOCK,
    InstalledPackage,
    Receipt,
    read_intact,
    read_kept_lock,
    usable_receipt,
    write_receipt,
)
from gpuenv._environment.snapshot import Snapshot
from gpuenv._environment.venv_files import read_settings
from gpuenv._index.uv import Uv
from gpuenv._locks.completeness import incomplete, lacking
from gpuenv._locks.pins import Lock, Pin
from gpuenv._locks.rewrite import write_repairs
from gpuenv._locks.verdicts import allowlist_forecast, allowlisted_names, repair_notice
from gpuenv._sources.selection import Destination, Selection, Source
from gpuenv._support.files import STATE_FOLDER, is_leftover
from gpuenv._support.hashing import Hasher, sha256
from gpuenv._support.locations import is_lasting
from gpuenv._support.secrets import masked
from gpuenv.errors import InputError, bad_input, failure
from gpuenv.report import CHECK_IDS, Check, Finding, HashRepair, Report


@dataclass(frozen=True, kw_only=True)
class Synced:
    """An environment that holds its lock, and what the install has to say about getting it there."""

    snapshot: Snapshot
    selection: Selection
    changes: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()
    written_to_lock: tuple[HashRepair, ...] = ()

    def added_to(self, report: Report) -> Report:
        report = replace(
            report,
            hash_repairs=(*report.hash_repairs, *self.written_to_lock),
            findings=(*report.findings, *self.findings),
            changes=self.changes,
        )
        return self.selection.added_to(report)


@dataclass(frozen=True, kw_only=True)
class Sync:
    """One install of a source into the folder `root`."""

    root: Path
    source: Source
    uv: Uv
    python: str | None
    rehash: bool
    write_lock: bool
    must_compile: bool

    def preview(self) -> Report:
        python, before, selection = self._prepare(self._hasher(), dry_run=True)
        plan, catalog, pins = (
            self._plan(before, selection, python.environment),
            self.source.catalog,
            selection.pins.values(),
        )
        rewrites = (
            f"write the hash of {name} to {selection.lock.name}, if it was republished"
            for name in sorted(plan.refetch)
        )
        report = Report(
            cupy=selection.cupy,
            checks=tuple(Check(check_id, "not-checked", "this is a dry run") for check_id in CHECK_IDS),
            findings=(
                *self._forecast(plan, python, before, selection),
                *defect_findings(((pin.name, pin.version) for pin in pins), catalog),
                *allowlist_forecast(selection.lock, pins, catalog),
            ),
            environment=str(self.root),
            python=python.platform.markers["python_full_version"],
            catalogs=catalog.names,
            changes=(*plan.describe(), *rewrites),
            dry_run=True,
        )
        return selection.added_to(report)

    def run(self) -> Synced:
        hasher = self._hasher()
        while True:
            # A refused selection must leave no trace, so it is made before the environment's lock is taken.
            stamp = venv_stamp(self.root)
            python, before, selection = self._prepare(hasher, dry_run=False)
            # With nothing to do it takes no lock and writes nothing, so that a thousand jobs can ask at once.
            if before and self._is_done(before, selection):
                return Synced(snapshot=before, selection=selection)
            with state.exclusive(self.root, self.uv.observer):
                # Otherwise another install has made the environment anew meanwhile.
                if venv_stamp(self.root) == stamp and python.environment:
                    before = before and before.again()
                    start = before or Snapshot(python.environment, self.source.catalog, hasher)
                    synced = self._change(
                        self._plan(before, selection, python.environment),
                        start,
                        selection,
                        create=before is None,
                    )
                    return replace(synced, findings=(*python.findings, *synced.findings))

    def _hasher(self) -> Hasher:
        return Hasher(None if self.rehash else state.recall_hashes(self.root))

    def _forecast(
        self, plan: Plan, python: ChosenPython, before: Snapshot | None, selection: Selection
    ) -> Iterator[Finding]:
        yield from python.findings
        if python.environment and (plan.describe() or before is None):
            start = before or Snapshot(python.environment, self.source.catalog)
            yield from forecast_set_aside(
                plan, start, Installer(self.uv, selection.lock), create_at=None if before else self.root
            )
        elif python.environment is None and (sites := sites_in(self.root)):
            summary = "whatever no installer wrote in these folders would be set aside"
            yield Finding("edits-set-aside", "info", summary, tuple(map(str, sites)))
        yield from selection.foreseeable_problems(self.source.machine, self.source.catalog)

    def _prepare(self, hasher: Hasher, *, dry_run: bool) -> tuple[ChosenPython, Snapshot | None, Selection]:
        """The snapshot is None where the environment has to be made, or made anew."""
        source = self.source
        state.require_venv_or_vacant(self.root)
        receipt = usable_receipt(self.root)
        if receipt:
            self._require_same_kind_of_lock(receipt)
        request = self.python or source.pinned_python(self.uv)
        python = choose_python(self.uv, self.root, request, source.pythons, dry_run=dry_run, receipt=receipt)
        environment = python.environment
        before = Snapshot(environment, source.catalog, hasher) if environment and python.reused else None
        destination = Destination(
            platform=python.platform,
            python=environment.python if environment else None,
            must_compile=self.must_compile,
        )
        if receipt:
            kept = read_intact(self.root, KEPT_LOCK, receipt.lock_sha256)
            destination = replace(
                destination,
                kept_name=receipt.lock_name if kept else "",
                kept_lock=kept,
                installed={d.name: d.release for d in before.distributions} if before else {},
                kept_additions=read_intact(self.root, KEPT_ADDITIONS, receipt.additions_sha256),
            )
        selection = source.select(self.uv, destination)
        if selection.unusable:
            raise InputError(*selection.unusable.values())
        selection = selection.vetted(source.catalog, python.platform)
        if before:
            outdated = outdated_packages(selection.pins.values(), before, Installer(self.uv, selection.lock))
            selection = replace(selection, outdated=outdated)
        return python, before, selection

    def _require_same_kind_of_lock(self, receipt: Receipt) -> None:
        spec = self.source.spec
        forgot_file = receipt.spec.names_a_file and not spec.names_a_file
        forgot_packages = spec.uses_target_lock and not receipt.spec.uses_target_lock
        if spec.target == "auto" and (forgot_file or forgot_packages):
            again = receipt.spec_for(self.root).command_for(self.root)
            summary = f"{self.root} was built from {receipt.lock_name}, which you did not name this time"
            raise bad_input(summary, fix=f"{again}\nor, to replace its packages, pass --target")

    def _plan(
        self, before: Snapshot | None, selection: Selection, new_python: Environment | None = None
    ) -> Plan:
        pins, catalog = selection.pins, self.source.catalog
        # A warm cache would hide the repairs that --write-lock is meant to write.
        refetch = allowlisted_names(pins.values(), catalog) if self.write_lock else set()
        exact = self.source.spec.removes_unlocked
        if before:
            return plan_changes(pins, before, exact=exact, refetch=refetch, outdated=selection.outdated)
        plan = plan_new_environment(pins.values(), catalog, refetch)
        if new_python is None or state.is_vacant(self.root):
            return plan
        # A new link to the same minor version of Python finds the old packages again.
        old = Snapshot(new_python.twin_at(self.root), catalog)
        return replace(plan, remove=unwanted_packages(pins, old, exact=exact))

    def _is_done(self, snapshot: Snapshot, selection: Selection) -> bool:
        if snapshot.receipt is None or snapshot.unfinished or self.write_lock:
            return False
        plan, inventory = self._plan(snapshot, selection), snapshot.inventory
        if plan.describe() or inventory.damage or any(map(is_leftover, inventory.strays)):
            return False
        if any(
            read_kept_lock(self.root, name) != masked(lock.text) for name, lock in _kept(selection).items()
        ):
            return False
        has_news = snapshot.hasher.identities_of(inventory.hashes).keys() - snapshot.hasher.remembered.keys()
        if has_news and os.access(snapshot.environment.state, os.W_OK):
            return False  # the new hashes are worth remembering
        return (
            _receipt_for(snapshot, selection, plan.kept_repairs) == snapshot.receipt and snapshot.is_current()
        )

    def _change(self, plan: Plan, before: Snapshot, selection: Selection, *, create: bool) -> Synced:
        earlier = None if create else before.receipt
        installer = Installer(self.uv, selection.lock)
        applied = apply_plan(plan, before, installer, create_at=self.root if create else None)
        after, repairs = applied.snapshot, (*plan.kept_repairs, *applied.repairs)
        finish(after, _receipt_for(after, selection, repairs), _kept(selection))
        findings = (*applied.findings, *_unmet_needs(after, selection, plan))
        if earlier:
            findings += tuple(dropped_patches(earlier, after.inventory, after.catalog))
        synced = Synced(snapshot=after, selection=selection, changes=plan.describe(), findings=findings)
        return self._write_lock(synced, repairs) if self.write_lock else synced

    def _write_lock(self, synced: Synced, repairs: Sequence[HashRepair]) -> Synced:
        selection, name = synced.selection, synced.selection.lock.name
        if not repairs:
            unchanged = Finding("lock-unchanged", "info", f"no hash needed repair, so {name} stays as it is")
            return replace(synced, findings=(*synced.findings, unchanged))
        lock = write_repairs(selection.lock, repairs, self.uv.project or Path.cwd())
        # The lock itself holds the hashes of those files now, so the receipt lists no repair.
        served = {repair.locked: repair.served for repair in repairs}
        pins = {pin.name: pin.with_hashes_replaced(served) for pin in selection.pins.values()}
        selection = replace(selection, lock=lock, pins=pins)
        finish(synced.snapshot, _receipt_for(synced.snapshot, selection, ()), _kept(selection))
        return replace(
            synced,
            changes=(
                *synced.changes,
                *(f"write the hash of {repair.filename} to {name}" for repair in repairs),
            ),
            findings=(*synced.findings, *map(repair_notice, repairs)),
            written_to_lock=tuple(repairs),
        )


def finish(snapshot: Snapshot, receipt: Receipt, kept: Mapping[str, Lock]) -> None:
    """Writes the receipt, and beside it the locks that are new. Only then does the change count as done."""
    write_receipt(snapshot.environment, receipt, kept)
    state.remember_hashes(snapshot.environment.root, snapshot.sound_identities())
    state.mark_finished(snapshot.environment.root)
    snapshot.finished_with(receipt)


def _kept(selection: Selection) -> dict[str, Lock]:
    return {KEPT_LOCK: selection.lock} | (
        {KEPT_ADDITIONS: selection.additions} if selection.additions else {}
    )


def _unmet_needs(snapshot: Snapshot, selection: Selection, plan: Plan) -> Iterator[Finding]:
    """A hashed lock is taken at its word, so only the wheels themselves can show that it is incomplete."""
    if selection.spec.lock and selection.lock.format == "requirements" and plan.install:
        needed = [need.name for need in snapshot.needs if need.by.name in selection.pins]
        if missing := lacking(needed, {d.name for d in snapshot.distributions}):
            yield incomplete(selection.lock, missing, "warning")


def installed_package(pin: Pin, snapshot: Snapshot) -> InstalledPackage:
    for found in snapshot.inventory.named(pin.name):
        if pin.version in (None, found.release) or pin.kind == "directory":
            return InstalledPackage(
                name=pin.name,
                version=found.version,
                locked=pin.fingerprint,
                contents=snapshot.unpatched_fingerprint(found),
                reproducible=bool(pin.hashes) and not pin.is_built,
            )
    raise failure("not-installed", f"uv reported success, but {pin} is not in the environment")


def _receipt_for(snapshot: Snapshot, selection: Selection, repairs: Iterable[HashRepair]) -> Receipt:
    choice, spec = selection.choice, selection.spec.for_receipt()
    if not all(map(is_lasting, filter(None, (spec.lock, *spec.requirements)))):
        # A pipe cannot be read again, and the kept copy can.
        spec = spec.from_kept_lock(Path(snapshot.environment.real_root, STATE_FOLDER, KEPT_LOCK))
    return Receipt(
        target=choice.target.name if choice else None,
        archs=choice.archs if choice else selection.spec.archs,
        python=str(snapshot.environment.python_version),
        root=snapshot.environment.real_root,
        spec=spec,
        lock_name=selection.lock.name,
        lock_sha256=sha256(selection.lock.text.encode()),
        additions_sha256=sha256(selection.additions.text.encode()) if selection.additions else None,
        added=tuple(pin.name for pin in selection.additions.pins) if selection.additions else (),
        packages=tuple(installed_package(pin, snapshot) for pin in selection.pins.values()),
        hash_repairs=tuple(sorted(repairs, key=lambda repair: repair.filename)),
        patches=snapshot.applied_patches(),
        skipped_patches=tuple(sorted(snapshot.catalog.skipped)),
        digest=snapshot.inventory.digest(),
        venv_settings=read_settings(snapshot.environment),
        programs={d.name: paths for d in snapshot.distributions if (paths := programs_of(d))},
    )
