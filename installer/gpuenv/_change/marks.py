"""What a run that changes an environment writes into `.gpuenv/`: its lock, the mark of unfinished work and known hashes."""

import contextlib
import json
import os
import pwd
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from gpuenv._environment.state import FAILED, IDENTITIES, IDENTITIES_SCHEMA, UNFINISHED, is_unfinished
from gpuenv._support.fields import load_json
from gpuenv._support.files import STATE_FOLDER, replace_files
from gpuenv.errors import InputError
from gpuenv.observer import Observer
from gpuenv.report import Report, node_name

_PATIENCE = 0.5  # seconds between looks at who holds the lock


@contextlib.contextmanager
def exclusive(root: Path, observer: Observer) -> Iterator[None]:
    """uv's own lock gives up after a while and goes on without, so gpuenv holds one too."""
    from filelock import FileLock, Timeout

    (root / STATE_FOLDER).mkdir(parents=True, exist_ok=True)
    lock, note = FileLock(root / STATE_FOLDER / "writer.lock"), root / STATE_FOLDER / "writer.json"
    announced = None
    while not lock.is_locked:
        try:
            lock.acquire(timeout=_PATIENCE)
        except Timeout:
            holder = _read_holder(note) or announced or "another gpuenv"
            if holder != announced:
                observer.step(f"waiting for {holder}, which is changing {root}")
            announced = holder
    try:
        # The note only informs. One that a killed run left holds nobody up, and is replaced here.
        replace_files({note: json.dumps({"holder": _this_process()}).encode()})
        yield
    finally:
        with contextlib.suppress(OSError):
            note.unlink()
        lock.release()


def _this_process() -> str:
    try:
        user = pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        user = f"user {os.getuid()}"
    job = f"Slurm job {job_id}, " if (job_id := os.environ.get("SLURM_JOB_ID")) else ""
    return f"process {os.getpid()} of {user} on {node_name()} ({job}since {time.strftime('%F %T %Z')})"


def _read_holder(note: Path) -> str | None:
    try:
        return load_json(note).get("holder", str)[:300]
    except InputError:
        return None


def mark_unfinished(root: Path, strays: Iterable[str]) -> None:
    """`strays` are the unowned files from before, so that a rerun can tell them from a kill's debris."""
    if not is_unfinished(root):
        replace_files({root / STATE_FOLDER / UNFINISHED: json.dumps({"strays": sorted(strays)}).encode()})


def mark_finished(root: Path) -> None:
    (root / STATE_FOLDER / UNFINISHED).unlink(missing_ok=True)


def note_result(root: Path, report: Report) -> None:
    """Remembers the checks that an install or a repair failed, for later checks that do not run them."""
    failed = {check.id: check.detail for check in report.checks[1:] if check.status == "failed"}
    with contextlib.suppress(OSError):  # a user who may only read can run `install` too
        if failed:
            replace_files(
                {
                    root / STATE_FOLDER / FAILED: json.dumps(
                        {"digest": report.digest, "checks": failed}
                    ).encode()
                }
            )
        elif report.digest:
            (root / STATE_FOLDER / FAILED).unlink(missing_ok=True)


def remember_hashes(root: Path, hashes: Mapping[str, str]) -> None:
    document = {"schema": IDENTITIES_SCHEMA, "files": hashes}
    replace_files({root / STATE_FOLDER / IDENTITIES: json.dumps(document).encode()})
