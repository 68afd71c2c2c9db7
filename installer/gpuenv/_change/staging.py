"""Gets packages into a staging folder, and compares every file there with its wheel's RECORD."""

import json
import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from gpuenv._change.delivery import Delivery, Installer, add_reason, cache_notice, deliver
from gpuenv._environment.environment import sites_in
from gpuenv._environment.record import update_record
from gpuenv._environment.snapshot import Snapshot
from gpuenv._locks.pins import Pin
from gpuenv._support.files import replace_files
from gpuenv._support.hashing import sha256
from gpuenv._support.secrets import redacted
from gpuenv._support.text import some_of
from gpuenv.errors import GpuenvError, failure


@contextmanager
def staged(
    installer: Installer,
    destination: Snapshot,
    pins: Sequence[Pin],
    folder: Path,
    refetch: Collection[str] = (),
) -> Iterator[tuple[Snapshot, Delivery]]:
    """The verified packages, in `folder` for the length of the block. The destination does not change."""
    try:
        stage, delivery = _fill(installer, destination, pins, folder, refetch)
        # uv trusts its unpacked cache, which a write in place in any environment can poison.
        changed = {damage.path: [damage.distribution.name] for damage in stage.inventory.damage}
        # It lists all of a wheel's files in RECORD, so any other one was added to the cache.
        changed |= {path: [pin.name for pin in pins] for path in stage.inventory.strays.values()}
        if names := {name for suspects in changed.values() for name in suspects}:
            poisoned = [pin for pin in pins if pin.name in names]
            try:
                stage, delivery = _fill(installer, destination, pins, folder, {*refetch, *names})
            except GpuenvError as error:
                reason = "uv's cache holds a changed {}, so its package had to be fetched again"
                add_reason(error, some_of(map(reason.format, changed)))
                raise
            delivery.findings += [cache_notice(pin, "uv's cache holds changed files") for pin in poisoned]
        if damage := stage.inventory.damage:
            summary = "a wheel's files do not have the hashes in its own RECORD, so it was not installed"
            fix = "lock another release, or tell its publisher"
            raise failure("files-damaged", summary, some_of(map(str, damage)), fix)
        yield stage, delivery
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _fill(
    installer: Installer, destination: Snapshot, pins: Sequence[Pin], folder: Path, refetch: Collection[str]
) -> tuple[Snapshot, Delivery]:
    environment, catalog = destination.environment, destination.catalog
    shutil.rmtree(folder, ignore_errors=True)
    # Red Hat's Pythons put compiled packages under lib64, which a virtual environment links to lib.
    (folder / "lib").mkdir(parents=True)
    (folder / "lib64").symlink_to("lib")
    delivery = deliver(replace(installer, prefix=folder), environment, pins, catalog.allowlist, refetch)
    stage = replace(environment, root=folder, sites=tuple(sites_in(folder)))
    for note in folder.glob("lib/*/site-packages/*.dist-info/direct_url.json"):
        _remove_secrets(note)
    installer.uv.observer.step("verifying the new files")
    return Snapshot(stage, catalog, destination.hasher), delivery


def _remove_secrets(note: Path) -> None:
    """uv notes where a package came from, and leaves out only the login."""
    origin, record = json.loads(note.read_bytes()), note.with_name("RECORD")
    if (safe := redacted(origin)) != origin:
        content = json.dumps(safe).encode()
        rows = update_record(
            record.read_bytes(), {f"{note.parent.name}/{note.name}": (sha256(content), len(content))}
        )
        replace_files({note: content, record: rows})
