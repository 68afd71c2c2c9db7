"""An environment's `.gpuenv/` folder: its lock, the mark of unfinished work and known hashes."""

import contextlib
import json
import os
import pwd
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from gpuenv._environment.receipt import RECEIPT
from gpuenv._support.fields import load_json
from gpuenv._support.files import STATE_FOLDER, replace_files
from gpuenv.errors import InputError, bad_input
from gpuenv.observer import Observer
from gpuenv.report import Report, node_name

_UNFINISHED, _FAILED = "unfinished.json", "failed-checks.json"
_PATIENCE = 0.5  # seconds between looks at who holds the lock

_IDENTITIES, _IDENTITIES_SCHEMA = "identities.json", 2


def is_vacant(root: Path) -> bool:
    return not os.path.lexists(root) or (root.is_dir() and set(os.listdir(root)) <= {STATE_FOLDER})


def require_venv_or_vacant(root: Path) -> None:
    # In the order in which another install moves the folder on, so that no state of its work slips between.
    if is_vacant(root):
        return
    if (
        is_unfinished(root)
        or (root / "pyvenv.cfg").is_file()
        or os.path.isfile(root / STATE_FOLDER / RECEIPT)
    ):
        return
    raise bad_input(
        f"{root} exists and is not a virtual environment, so it stays as it is",
        fix="name another folder with --venv",
    )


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


def is_unfinished(root: Path) -> bool:
    return os.path.exists(root / STATE_FOLDER / _UNFINISHED)


def mark_unfinished(root: Path, strays: Iterable[str]) -> None:
    """`strays` are the unowned files from before, so that a rerun can tell them from a kill's debris."""
    if not is_unfinished(root):
        replace_files({root / STATE_FOLDER / _UNFINISHED: json.dumps({"strays": sorted(strays)}).encode()})


def strays_before_interruption(root: Path) -> set[str]:
    try:
        return set(load_json(root / STATE_FOLDER / _UNFINISHED).each("strays", str))
    except InputError:
        return set()


def mark_finished(root: Path) -> None:
    (root / STATE_FOLDER / _UNFINISHED).unlink(missing_ok=True)


def note_result(root: Path, report: Report) -> None:
    """Remembers the checks that an install or a repair failed, for later checks that do not run them."""
    failed = {check.id: check.detail for check in report.checks[1:] if check.status == "failed"}
    with contextlib.suppress(OSError):  # a user who may only read can run `install` too
        if failed:
            replace_files(
                {
                    root / STATE_FOLDER / _FAILED: json.dumps(
                        {"digest": report.digest, "checks": failed}
                    ).encode()
                }
            )
        elif report.digest:
            (root / STATE_FOLDER / _FAILED).unlink(missing_ok=True)


def checks_failed_before(root: Path, digest: str) -> dict[str, str]:
    """The detail of each, by its id. Nothing, if the environment has changed since."""
    try:
        document = load_json(root / STATE_FOLDER / _FAILED)
        checks = document.table("checks")
        return (
            {name: checks.get(name, str) for name in checks.data}
            if document.get("digest", str) == digest
            else {}
        )
    except InputError:
        return {}


def recall_hashes(root: Path) -> dict[str, str]:
    """Those that `install` took. A damaged file only costs the time that it would have saved."""
    file = root / STATE_FOLDER / _IDENTITIES
    try:
        document = json.loads(file.read_bytes())
        # Under a clock that has gone back, a write can get a ctime that is on record.
        if document["schema"] == _IDENTITIES_SCHEMA and file.stat().st_mtime <= time.time():
            return {identity: digest for identity, digest in document["files"].items() if type(digest) is str}
    except (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError):
        pass
    return {}


def remember_hashes(root: Path, hashes: Mapping[str, str]) -> None:
    document = {"schema": _IDENTITIES_SCHEMA, "files": hashes}
    replace_files({root / STATE_FOLDER / _IDENTITIES: json.dumps(document).encode()})
