"""Moves a user's file into `.gpuenv/set-aside/`, and says so however the run ends."""

import itertools
import os
import shutil
import stat
import tempfile
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

from gpuenv._support.files import STATE_FOLDER, replace_files, walk
from gpuenv._support.text import counted, some_of
from gpuenv.report import Finding

_MOST_FILES_NAMED = 20
SET_ASIDE = "edits-set-aside"
_STARTED = time.strftime("%Y%m%dT%H%M%S")


class _Move(NamedTuple):
    """A file that left `location` in the folder `root` for `kept`."""

    root: str
    location: str
    kept: Path


_moves: ContextVar[list[_Move]] = ContextVar("moves")


def set_aside(root: str, location: str, *, as_copy: bool = False) -> None:
    """Moves a file, link or folder out of the way, and never onto one that was set aside before."""
    folder = _folder(root)
    for attempt in itertools.count(1):
        kept = folder / (f"again-{attempt}" if attempt > 1 else "") / path_within(root, location)
        with suppress(FileExistsError, NotADirectoryError):
            if not any(parent.is_symlink() for parent in kept.parents if parent.is_relative_to(folder)):
                kept.parent.mkdir(parents=True, exist_ok=True)
                if not os.path.lexists(kept):
                    # Noted first, since Ctrl-C can come right after the move.
                    _moves.get([]).append(_Move(root, location, kept))
                    (shutil.copy2 if as_copy else shutil.move)(location, kept)
                    _copy_hard_links(kept)
                    return


@contextmanager
def naming_moves_on_failure() -> Iterator[None]:
    """A failure brings no report, so the `findings` of the exception, of any class, name what was set aside."""
    token = _moves.set([])
    try:
        yield
    except BaseException as error:
        vars(error)["findings"] = (*getattr(error, "findings", ()), *moved_notices())
        raise
    finally:
        _moves.reset(token)


def moved_notices() -> Iterator[Finding]:
    """For the report of a command: what it has set aside."""
    if moves := [move for move in _moves.get([]) if os.path.lexists(move.kept)]:
        summary = f"{counted(len(moves), 'file')} that no installer wrote had to be moved out of the way; see {_folder(moves[0].root)}"
        yield notice(summary, (move.location for move in moves), moves[0].root)


def forecast_notice(locations: Collection[str], root: Path | str) -> Finding:
    summary = f"{counted(len(locations), 'file')} that no installer wrote would be set aside"
    return notice(summary, locations, root)


def notice(summary: str, locations: Iterable[str], root: Path | str) -> Finding:
    paths = sorted(path_within(root, location) for location in locations)
    return Finding(SET_ASIDE, "warning", summary, some_of(paths, _MOST_FILES_NAMED))


def replace_keeping(root: Path, contents: Mapping[Path, bytes], is_ours: Callable[[Path], bool]) -> None:
    """As `replace_files`, but each file that gpuenv did not write like this is set aside first."""
    for path in contents:
        if path.is_file() and path.stat().st_size and not is_ours(path):
            set_aside(str(root), str(path), as_copy=True)
    replace_files({path.resolve(): content for path, content in contents.items()})


def path_within(root: Path | str, location: str) -> str:
    """For a folder that was moved elsewhere and linked, the whole path without its first slash."""
    return location.removeprefix(f"{os.path.realpath(root)}/").removeprefix(f"{root}/").lstrip("/")


def _copy_hard_links(kept: Path) -> None:
    """An edit in place is shared with uv's cache and other environments, where a write would erase it here too."""
    is_folder = kept.is_dir() and not kept.is_symlink()
    for path in [location for location, _ in walk(kept)] if is_folder else [str(kept)]:
        status = os.lstat(path)
        if stat.S_ISREG(status.st_mode) and status.st_nlink > 1:
            with tempfile.TemporaryDirectory(dir=kept.parent) as scratch:
                os.replace(shutil.copy2(path, scratch), path)


def _folder(root: Path | str) -> Path:
    return Path(root, STATE_FOLDER, "set-aside", f"{_STARTED}-{os.getpid()}")
