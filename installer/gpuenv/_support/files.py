"""Files and folders: atomic writes, forgiving reads, and gpuenv's own folders."""

import os
import re
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

STATE_FOLDER = ".gpuenv"  # gpuenv's own, within each folder that it writes
TEMPORARY_SUFFIX = ".gpuenv-new"
BACKUP_SUFFIX = ".gpuenv-old"

_ABANDONED_AFTER = 3 * 24 * 3600


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """The error of a failed write, as on a full disk, names no file by itself."""
    try:
        yield
    except OSError as error:
        error.filename = error.filename or str(path)
        raise


def write(path: Path, content: str | bytes) -> Path:
    """For a file of gpuenv's own, which nobody else is reading."""
    with naming(path):
        path.write_bytes(content if isinstance(content, bytes) else content.encode(errors="surrogateescape"))
    return path


def replace_files(contents: Mapping[Path, bytes]) -> None:
    """Replace all the files, in order, or none. The caller keeps other writers out.

    Installed files are links into uv's cache, so a write in place would change other environments too.
    """
    replaced = []
    try:
        for path, content in contents.items():
            _stage(path, content)
        for path in contents:
            os.replace(_beside(path, TEMPORARY_SUFFIX), path)
            replaced.append(path)
    except BaseException:
        for path in replaced:
            if os.path.lexists(_beside(path, BACKUP_SUFFIX)):
                os.replace(_beside(path, BACKUP_SUFFIX), path)
            else:
                path.unlink()
        raise
    finally:
        for path in contents:
            discard_leftovers(path)


def is_leftover(path: str) -> bool:
    return path.endswith((TEMPORARY_SUFFIX, BACKUP_SUFFIX))


def discard_leftovers(path: Path) -> None:
    for suffix in (TEMPORARY_SUFFIX, BACKUP_SUFFIX):
        with suppress(OSError):
            _beside(path, suffix).unlink()


def _stage(path: Path, content: bytes) -> None:
    discard_leftovers(path)
    temporary = _beside(path, TEMPORARY_SUFFIX)
    with naming(path), temporary.open("xb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    if path.exists():
        shutil.copymode(path, temporary)
        try:
            os.link(path, _beside(path, BACKUP_SUFFIX), follow_symlinks=False)
        except OSError:
            shutil.copy2(path, _beside(path, BACKUP_SUFFIX), follow_symlinks=False)


def _beside(path: Path, suffix: str) -> Path:
    return path.with_name(path.name + suffix)


def config_folder() -> Path | None:
    """None for a user with no home folder, as under `docker run --user 12345`."""
    try:
        return platformdirs.user_config_path("gpuenv")
    except RuntimeError:
        return None


@contextmanager
def install_scratch() -> Iterator[Path]:
    """A temporary folder, beside uv's cache where possible, so that uv links and does not copy."""
    try:
        # scripts/bootstrap.sh keeps its copies of gpuenv in the same folder.
        cache = platformdirs.user_cache_path("gpuenv")
        cache.mkdir(parents=True, exist_ok=True)
        _remove_abandoned(cache)
        folder = tempfile.TemporaryDirectory(prefix="scratch-", dir=cache, ignore_cleanup_errors=True)
    except (OSError, RuntimeError):  # the second is for a user with no home folder
        folder = tempfile.TemporaryDirectory(prefix="gpuenv-", ignore_cleanup_errors=True)
    with folder as name, naming(Path(name)):
        yield Path(name)


def _remove_abandoned(cache: Path) -> None:
    """A killed run cannot remove its own."""
    for folder in cache.glob("scratch-*"):
        with suppress(OSError):
            if time.time() - folder.stat().st_mtime > _ABANDONED_AFTER:
                shutil.rmtree(folder)


def read(path: Path) -> str:
    """Missing and unreadable files are common under /sys and /proc: both give no text."""
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""


def first_match(pattern: str, path: Path) -> str | None:
    match = re.search(pattern, read(path), re.MULTILINE)
    return match[1] if match else None


def matching(folder: Path, pattern: str) -> list[Path]:
    """Matches in natural order, so that node 10 follows node 9."""
    try:
        paths = list(folder.glob(pattern))
    except OSError:
        return []
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda number: number[0].zfill(9), str(path)))


def walk(top: Path, follow: Callable[[str], bool] = lambda link: False) -> Iterator[tuple[str, str]]:
    """Every file and link below a folder, with its path from there. A linked folder is entered only if `follow` says so."""
    pending, start = [str(top)], len(str(top)) + 1
    while pending:
        with suppress(OSError), os.scandir(pending.pop()) as entries:
            for entry in list(entries):
                if entry.is_dir(follow_symlinks=False) or (entry.is_symlink() and follow(entry.path)):
                    pending.append(entry.path)
                else:
                    yield entry.path, entry.path[start:]


def names_in(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []
