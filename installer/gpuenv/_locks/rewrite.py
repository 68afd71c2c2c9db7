"""Writes the hashes that the allowlist repaired into the user's lock, and leaves the rest of it as it is."""

import contextlib
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from gpuenv._index.settings import load_settings
from gpuenv._locks.formats import load_lock
from gpuenv._locks.pins import Lock
from gpuenv._locks.verdicts import Mismatch, refusal
from gpuenv._support.files import replace_files
from gpuenv._support.text import decoded, encoded_like, read_bytes
from gpuenv.errors import RefusedError, failure
from gpuenv.report import HashRepair

_DIGITS = "[0-9a-fA-F]{64}"
_HASH_OR_SIZE = re.compile(rf"""{_DIGITS}|\bsize["']?\s*=\s*[\w+]+""")


class Served(NamedTuple):
    """A file as the index has it now."""

    hash: str
    size: int | None = None

    @property
    def digits(self) -> str:
        return self.hash.removeprefix("sha256:")


def write_repairs(lock: Lock, repairs: Sequence[HashRepair], settings_folder: Path) -> Lock:
    path = Path(lock.name)
    served = {
        repair.locked: Served(repair.served, _served_size(lock, repair, settings_folder))
        for repair in repairs
    }
    if load_lock(path).text != lock.text:
        raise failure("lock-not-written", f"{path} changed during the install, and was left as it is")
    content = rewrite_lock(path, served, is_toml=lock.format in ("pylock", "uv"))
    real = Path(os.path.realpath(path))
    owner = real.stat()
    replace_files({real: content})
    # An image build runs as root on a user's checkout.
    with contextlib.suppress(PermissionError):
        os.chown(real, owner.st_uid, owner.st_gid)
    return load_lock(path)


def rewrite_lock(path: Path, served: Mapping[str, Served], *, is_toml: bool) -> bytes:
    """The lock's new content. `served` is by locked hash."""
    content = read_bytes(path)
    text = decoded(content, path)
    text = _rewrite_toml(text, served, path) if is_toml else _rewrite_lines(text, served)
    # No edit adds or removes a line, so each gets its own ending back.
    endings = iter(re.findall(r"\r\n?|\n", decoded(content, path, newline="")))
    return encoded_like(content, re.sub("\n", lambda _: next(endings), text))


def _served_size(lock: Lock, repair: HashRepair, settings_folder: Path) -> int | None:
    """None if the lock states no size. Neither uv nor the allowlist tells it, so the file is downloaded."""
    from gpuenv._index.client import Client

    for pin in lock.pins:
        for artifact in pin.artifacts:
            if artifact.hash == repair.locked and artifact.size is not None:
                served, size = Client(load_settings(settings_folder)).measure(artifact.location)
                if served != repair.served:
                    mismatch = Mismatch(
                        pin=pin, filename=artifact.filename, served=served, source=artifact.location
                    )
                    raise RefusedError(refusal(mismatch, None))
                return size
    return None


def _rewrite_lines(text: str, served: Mapping[str, Served]) -> str:
    def repaired(match: re.Match[str]) -> str:
        file = served.get(f"sha256:{match[0].lower()}")
        return file.digits if file else match[0]

    # Comments are matched too, so that a hash inside one is passed over.
    return re.sub(rf"(?<!\S)#.*|(?<=sha256[:=]){_DIGITS}", repaired, text, flags=re.IGNORECASE)


def _rewrite_toml(text: str, served: Mapping[str, Served], path: Path) -> str:
    import tomlkit  # it is slow to import

    def repair(node: Any) -> None:
        if isinstance(node, dict):
            # pylock.toml has a table of hashes, and uv.lock has one key.
            hashes = node["hashes"] if isinstance(node.get("hashes"), dict) else node
            for key in [key for key in hashes if key.lower() in ("hash", "sha256")]:
                if file := served.get(f"sha256:{str(hashes[key])[-64:].lower()}"):
                    start = hashes[key].as_string()
                    quotes = {"literal": start[0] == "'", "multiline": start[0] == start[1]}
                    hashes[key] = tomlkit.string(hashes[key][:-64] + file.digits, **quotes)
                    if file.size and "size" in node:
                        node["size"] = file.size
            node = [value for key, value in node.items() if key != "hashes" or hashes is node]
        for child in node if isinstance(node, list) else ():
            repair(child)

    with contextlib.suppress(tomlkit.exceptions.TOMLKitError):
        repair(document := tomlkit.parse(text))
        # tomlkit moves some tables that are written out of order.
        if _HASH_OR_SIZE.sub("", edited := document.as_string()) == _HASH_OR_SIZE.sub("", text):
            return edited
    raise failure(
        "lock-not-written",
        f"{path} is laid out in a way that gpuenv cannot keep, so it was left as it is",
        [f"{locked} is now {file.hash}" for locked, file in served.items()],
        "change the hashes and sizes by hand, or make the lock again",
    )
