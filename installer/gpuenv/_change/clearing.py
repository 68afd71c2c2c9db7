"""The one rule for destroying: only an installer's bytes are deleted, and everything else is set aside.

uv never writes into an environment that holds anything. It installs into a staging folder, and each file is
moved from there to a place that this module has cleared.
"""

import os
import re
import shutil
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from gpuenv._environment.distributions import Distribution
from gpuenv._environment.hazards import bytecode_of
from gpuenv._environment.snapshot import Snapshot
from gpuenv._support.files import STATE_FOLDER, walk
from gpuenv._support.hashing import hash_file
from gpuenv._support.set_aside import set_aside
from gpuenv.errors import failure

# A link in the place of one of these means that the user moved the folder, as to a bigger disk.
_MOVABLE_FOLDERS = ("bin", "lib", "lib64", STATE_FOLDER)


class Clearing:
    """Frees places in one environment for new files, and keeps what it does not know to be an installer's."""

    def __init__(self, snapshot: Snapshot, new_sites: Iterable[Path] = ()) -> None:
        self._root, self._hasher = snapshot.environment.real_root, snapshot.hasher
        self._sites = tuple(map(str, (*snapshot.environment.own_sites, *new_sites)))
        self._known: dict[str, str | None] = {}
        self._learn_from(snapshot)

    def _learn_from(self, snapshot: Snapshot) -> None:
        """Bytes are an installer's if a RECORD has their hash, or if they are a wheel's file with known patches."""
        inventory = snapshot.inventory
        damaged = {damage.distribution.locations[damage.path] for damage in inventory.damage}
        for distribution in inventory.distributions:
            for row in distribution.rows:
                location = distribution.locations[row.path]
                if location not in damaged and (row.hash or location == f"{distribution.info}/RECORD"):
                    self._known[location] = inventory.hashes.get(location)
        self._known |= {location: inventory.hashes[location] for location in snapshot.unpatched_hashes}

    def learn(self, hashes: Mapping[str, str | None]) -> None:
        """For the files that an installer wrote, and that no RECORD describes."""
        self._known |= hashes

    def at_risk(self, outgoing: Iterable[str], incoming: Mapping[str, str]) -> list[str]:
        """What `remove` and `place` would set aside. Raises GpuenvError for a link that they would pass through."""
        leaving, incoming_folders = self._inside(outgoing), self._folders_above(self._inside(incoming))
        emptied = self._folders_above(leaving)
        self._refuse_links(emptied | incoming_folders)
        in_the_way = [at for at in incoming_folders if not os.path.isdir(at)]
        in_the_way += [at for at in incoming if at not in emptied and not _same_bytes(at, incoming[at])]
        return sorted(self.unknown({*leaving, *in_the_way}))

    def remove(self, locations: Iterable[str], *, keep_all: bool = False) -> None:
        """Afterwards these places are empty, and the folders that this emptied are gone."""
        inside = self._inside(locations)
        folders = self._folders_above(inside)
        self._refuse_links(folders)
        self._clear(inside, set(inside) if keep_all else self.unknown(inside))
        for folder in sorted(folders, key=len, reverse=True):
            with suppress(OSError):
                os.rmdir(folder)

    def place(self, staged: str, destination: str) -> None:
        """Moves a staged file or folder in, merging it with a folder that is already there."""
        if os.path.isdir(staged) and os.path.isdir(destination):
            # A package counts as installed once its metadata is there, so that goes last.
            for name in sorted(os.listdir(staged), key=lambda name: name.endswith(".dist-info")):
                self.place(f"{staged}/{name}", f"{destination}/{name}")
            return
        if _same_bytes(destination, staged):
            self._known[destination] = hash_file(staged)
        self._clear([destination], self.unknown([destination]))
        shutil.move(staged, destination)

    def _clear(self, locations: Sequence[str], unknown: Collection[str]) -> None:
        for location in locations:
            if location in unknown and os.path.lexists(location):
                set_aside(self._root, location)
            elif os.path.lexists(location):
                os.unlink(location)

    def unknown(self, locations: Iterable[str]) -> set[str]:
        """Those of these places that hold anything but an installer's bytes."""
        present = [location for location in locations if os.path.lexists(location)]
        # Hashed now, since a file can have been edited while uv was downloading.
        hashes = self._hasher.hash_all(location for location in present if location in self._known)
        known = {
            location for location, digest in hashes.items() if digest and digest == self._known[location]
        }
        return {location for location in present if location not in known and not _is_pythons_own(location)}

    def _inside(self, locations: Iterable[str]) -> list[str]:
        """A RECORD can name any path."""
        roots = tuple(
            f"{folder}/" for folder in (self._root, *(os.path.dirname(site) for site in self._sites))
        )
        return [location for location in locations if location.startswith(roots)]

    def _folders_above(self, locations: Iterable[str]) -> set[str]:
        """Up to, and without, site-packages or the environment's own folder."""
        folders: set[str] = set()
        tops = {self._root, *self._sites, *map(os.path.dirname, self._sites)}
        for location in locations:
            while (location := os.path.dirname(location)) not in tops and location not in folders:
                folders.add(location)
        return folders

    def _refuse_links(self, folders: Iterable[str]) -> None:
        for folder in sorted(folders):
            if os.path.islink(folder) and os.path.isdir(folder) and not self._was_moved(folder):
                summary = (
                    f"{folder} is a link to {os.path.realpath(folder)}, whose files the install would change"
                )
                raise failure("linked-folder", summary, fix="remove the link, or put a copy in its place")

    def _was_moved(self, link: str) -> bool:
        """Whether the link stands for a whole top-level folder of the environment, with installed files in it."""
        parent, name = os.path.split(link)
        holds_installed_files = any(
            at.startswith(f"{link}/") and digest for at, digest in self._known.items()
        )
        return parent == self._root and (name in _MOVABLE_FOLDERS or holds_installed_files)


def files_of(distributions: Iterable[Distribution], staying: Iterable[Distribution] = ()) -> list[str]:
    """What leaves with these distributions: their files and bytecode, and last their metadata folders' content."""
    shared = {location for distribution in staying for location in distribution.locations.values()}
    files, metadata = [], []
    for distribution in distributions:
        own = [
            at
            for at in distribution.locations.values()
            if at not in shared and not at.startswith(f"{distribution.info}/")
        ]
        files += [*own, *removable_bytecode(bytecode_of(own))]
        # Anything left in there would count as a second, broken install of the package.
        in_metadata = [location for location, _ in walk(distribution.info)]
        metadata += sorted(in_metadata, key=lambda location: location.endswith("/RECORD"))
    return list(dict.fromkeys([*files, *metadata]))


def removable_bytecode(cached: Iterable[str]) -> list[str]:
    """Of a `__pycache__` that is a link, it is the link that goes."""
    return list(
        dict.fromkeys(os.path.dirname(at) if os.path.islink(os.path.dirname(at)) else at for at in cached)
    )


def _is_pythons_own(location: str) -> bool:
    """Bytecode, which Python writes again; or the link to the base Python, which holds no bytes."""
    folder, name = os.path.split(location)
    if os.path.islink(location):
        return folder.endswith("/bin") and re.fullmatch(r"python(3(\.\d+)?t?)?", name) is not None
    if not (folder.endswith("/__pycache__") and name.endswith(".pyc") and os.path.isfile(location)):
        return False
    with open(location, "rb") as file:
        return file.read(4).endswith(b"\r\n")


def _same_bytes(location: str, staged: str) -> bool:
    return (
        os.path.isfile(location) and not os.path.islink(location) and hash_file(location) == hash_file(staged)
    )
