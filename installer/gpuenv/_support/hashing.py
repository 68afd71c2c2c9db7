"""Hashes of bytes and files, written as `sha256:<hex>`."""

import hashlib
import os
import re
import stat
import time
from collections.abc import Iterable, Mapping

from gpuenv._support.parallel import map_in_threads

_CHUNK = 2**20
_MOST_THREADS = 8
_LARGE = 2**18  # handing a smaller file to a thread costs more than hashing it
_KERNEL_TICK = 0.01  # the longest that Linux can be built with
_MOST_CLOCK_SKEW = 600  # seconds between this machine and its file server

_DIGITS = {"sha256": 64, "sha512": 128, "sha384": 96, "md5": 32}
ALGORITHMS = tuple(_DIGITS)  # in the order in which a file's hashes are preferred


def parse_sha256(text: str) -> str:
    match = re.fullmatch(r"(?:sha256:)?([0-9a-f]{64})", text.strip().lower())
    if match is None:
        raise ValueError("expected sha256: and 64 hexadecimal digits")
    return f"sha256:{match[1]}"


class Hasher:
    """Hashes many files at once, and each unchanged file only once.

    A file's identity is its name, size, inode and two times. Every write moves ctime, which no user can set.
    """

    def __init__(self, remembered: Mapping[str, str] | None = None) -> None:
        """`remembered` holds an earlier run's hashes, by identity. Without it, every file is read."""
        self.trusts_nothing, self.remembered = remembered is None, remembered or {}
        self._hashed: dict[str, str | None] = {}  # by identity
        self._identities: dict[str, str] = {}  # by path; none for a file whose identity proves nothing

    def hash_all(self, paths: Iterable[str]) -> dict[str, str | None]:
        """None stands for a file that is missing or unreadable."""
        hashes: dict[str, str | None] = dict.fromkeys(paths)
        small: list[str] = []
        large: list[str] = []
        pause = 0.0
        for path in hashes:
            self._identities.pop(path, None)
            if status := _status_of(path):
                # A clock that has gone back will show a ctime of the future a second time.
                if status.st_ctime <= time.time():
                    self._identities[path] = _identity(path, status)
                hashes[path] = self._known(path)
                if not hashes[path]:
                    pause = max(pause, _rest_of_tick(status))
                    (large if status.st_size >= _LARGE else small).append(path)
        time.sleep(pause)

        def read(batch: list[str]) -> None:
            for path in batch:
                hashes[path] = hash_file(path)
                if path in self._identities:
                    self._hashed[self._identities[path]] = hashes[path]

        batches = [small, *([path] for path in large)]
        map_in_threads(read, batches, threads=1 + min(_MOST_THREADS, len(os.sched_getaffinity(0))))
        return hashes

    def trusted(self, path: str) -> bool:
        """Whether the file was not read, because an earlier run had hashed it."""
        return self._identities.get(path) in self.remembered

    def identities_of(self, paths: Iterable[str]) -> dict[str, str]:
        return {self._identities[path]: digest for path in paths if (digest := self._known(path))}

    def _known(self, path: str) -> str | None:
        identity = self._identities.get(path, "")
        return self.remembered.get(identity) or self._hashed.get(identity)


def _rest_of_tick(status: os.stat_result) -> float:
    """For how long a further write could still get this file's ctime. Lustre and old ext4 count whole seconds."""
    if status.st_ctime < time.time() - _MOST_CLOCK_SKEW:
        return 0.0
    return 2 * _KERNEL_TICK + (0 if status.st_ctime_ns % 10**9 else 1)


def hash_file(path: str, algorithm: str = "sha256") -> str | None:
    try:
        digest, file = hashlib.new(algorithm), os.open(path, os.O_RDONLY)
        try:
            while chunk := os.read(file, _CHUNK):
                digest.update(chunk)
        finally:
            os.close(file)
        return f"{algorithm}:{digest.hexdigest()}"
    except (OSError, ValueError, TypeError):
        return None


def _status_of(path: str) -> os.stat_result | None:
    """None for what is no regular file."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status if stat.S_ISREG(status.st_mode) else None


def _identity(path: str, status: os.stat_result) -> str:
    """Each node numbers a shared device anew, and a staged file's folder moves, so both are left out."""
    return f"{status.st_size} {status.st_ino} {status.st_mtime_ns} {status.st_ctime_ns} {path.rpartition('/')[2]}"


def sha256(content: bytes) -> str:
    return "sha256:" + hashlib.sha256(content).hexdigest()


def parse_hash(text: str) -> str:
    algorithm, _, digits = text.strip().lower().partition(":")
    if algorithm not in _DIGITS:
        raise ValueError(f"expected a hash that starts with one of {', '.join(_DIGITS)}")
    if not re.fullmatch(f"[0-9a-f]{{{_DIGITS[algorithm]}}}", digits):
        raise ValueError(f"expected {algorithm}: and {_DIGITS[algorithm]} hexadecimal digits")
    return f"{algorithm}:{digits}"
