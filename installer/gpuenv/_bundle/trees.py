"""Lays out the source trees that a bundle's wheels are built in: copies of folders, commits and archives.

Build backends write into the tree that they build, and setuptools packs what an earlier build left there.
So no build runs in the user's own folder.
"""

import os
import shutil
import tarfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from gpuenv._index.git_logins import GitLogins
from gpuenv._sources.manifest import MANIFEST, UNFINISHED
from gpuenv._support import process
from gpuenv._support.text import last_lines
from gpuenv.errors import GpuenvError, failure

# A folder that holds one of these is an environment, a cache or a bundle.
_NO_SOURCE_BESIDE = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG", MANIFEST, UNFINISHED)
# With the objects, which are borrowed, these are what `git describe --dirty` reads.
_GIT_STATE = (
    "HEAD",
    "index",
    "sharedindex.*",
    "config",
    "packed-refs",
    "refs",
    "reftable",
    "shallow",
    "info",
)
# Set inside a git hook, where they would turn every command to the user's repository.
_GIT_PLACES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY")


@dataclass
class Mirror:
    """Copies of the user's folders, at their own paths below `root`, so that paths between them still hold."""

    root: Path
    _done: set[Path] = field(default_factory=set)
    _links: list[Path] = field(default_factory=list)

    def add(self, folder: Path) -> Path:
        """Copies the folder, and the tracked files and git state of the checkout that it is part of."""
        folder = folder.resolve()
        if folder not in self._done:
            checkout = _checkout_of(folder)
            if checkout and checkout / ".git" not in self._done:
                self._add_checkout(checkout)
            ignored = _listed(folder, "--others", "--ignored", "--exclude-standard", "--directory")
            for file in list(self._sources_in(folder, set(ignored) if checkout else set())):
                self._copy(file)
            self._mend_links()
            self._twin(folder).mkdir(parents=True, exist_ok=True)
            self._done.add(folder)
        return self._twin(folder)

    def _twin(self, path: Path) -> Path:
        return self.root / path.relative_to("/")

    def _add_checkout(self, checkout: Path) -> None:
        """Backends take the version, and the list of data files, from git."""
        for file in _listed(checkout, "--cached", "--recurse-submodules"):
            self._copy(file)
        # A linked worktree keeps some of its state apart from the repository's.
        common, own = (
            checkout / _git(checkout, "rev-parse", option) for option in ("--git-common-dir", "--git-dir")
        )
        state = self._twin(checkout) / ".git"
        (state / "objects/info").mkdir(parents=True, exist_ok=True)
        (state / "objects/info/alternates").write_bytes(os.fsencode(common / "objects"))
        for part in (path for place in (common, own) for name in _GIT_STATE for path in place.glob(name)):
            if part.is_dir():
                shutil.copytree(part, state / part.name, dirs_exist_ok=True)
            else:
                shutil.copy2(part, state / part.name)
        _git(checkout, "config", "--file", state / "config", "core.bare", "false")
        _git(checkout, "config", "--file", state / "config", "core.worktree", state.parent)
        self._done.add(checkout / ".git")

    def _sources_in(self, folder: Path, ignored: set[Path], *, in_package: bool = False) -> Iterator[Path]:
        """What git ignores is mostly data. Within a package, it may be generated code."""
        in_package = in_package or (folder / "__init__.py").exists()
        for path in folder.iterdir():
            if path.name == ".git" or (path in ignored and not in_package and not _is_code(path)):
                continue
            if path.is_symlink() or not path.is_dir():
                yield path
            elif not _is_generated(path) and path != self.root and os.access(path, os.R_OK | os.X_OK):
                yield from self._sources_in(path, ignored, in_package=in_package)

    def _copy(self, file: Path) -> None:
        twin = self._twin(file)
        if os.path.lexists(twin) or not (file.is_symlink() or file.is_file()):
            return
        twin.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(file, twin, follow_symlinks=False)
        if file.is_symlink():
            self._links.append(file)

    def _mend_links(self) -> None:
        """A link to something that was not copied must lead to the original."""
        for link in self._links:
            twin = self._twin(link)
            if os.path.exists(link) and not os.path.exists(twin):
                twin.unlink()
                twin.symlink_to(link.resolve())


def check_out(url: str, revision: str, tree: Path, *, offline: bool) -> str:
    """Clones with history and tags, from which a backend may take the version. Returns the commit."""
    # As uv does when it is set to be offline.
    settings = {"GIT_ALLOW_PROTOCOL": "file"} if offline else {}
    logins = GitLogins()
    url = logins.take_from_url(url)
    settings |= logins.variables()
    _git(tree.parent, "clone", "--quiet", "--no-checkout", "--", url, tree, **settings)
    find = ("rev-parse", "--verify", "--end-of-options")
    try:
        commit = _git(tree, *find, f"{revision}^{{commit}}")
    except GpuenvError:
        # A branch other than the default, or a commit that is on none, such as a pull request's.
        _git(tree, "fetch", "--quiet", "--", "origin", revision, **settings)
        commit = _git(tree, *find, "FETCH_HEAD^{commit}")
    _git(tree, "checkout", "--quiet", "--detach", commit, **settings)
    if (tree / ".gitmodules").exists():
        _git(tree, "submodule", "update", "--quiet", "--init", "--recursive", **settings)
    return commit


def unpack(archive: Path, tree: Path) -> Path:
    """Returns the archive's one top folder, if it has only that."""
    # Python has had the filter since 3.11.4.
    if tarfile.is_tarfile(archive) and hasattr(tarfile, "data_filter"):
        with tarfile.open(archive) as opened:
            opened.extractall(tree, filter="data")
    else:
        shutil.unpack_archive(archive, tree)
    entries = list(tree.iterdir())
    return entries[0] if len(entries) == 1 else tree


def _is_code(path: Path) -> bool:
    return path.suffix == ".py" or os.path.exists(path / "__init__.py")


def _is_generated(folder: Path) -> bool:
    if folder.name == "build" and any(folder.glob("bdist.*")):
        return True
    if folder.name == "__pycache__" or folder.suffix == ".egg-info":
        return True
    return any(os.path.exists(folder / name) for name in _NO_SOURCE_BESIDE)


def _checkout_of(folder: Path) -> Path | None:
    """None unless git tracks something in the folder: a home folder under git is not the project's checkout."""
    return Path(_git(folder, "rev-parse", "--show-toplevel")) if _listed(folder, "--cached") else None


def _listed(folder: Path, *options: str) -> list[Path]:
    """Nothing where there is no git, or no repository."""
    try:
        return [folder / name for name in _git(folder, "ls-files", "-z", *options).split("\0") if name]
    except GpuenvError:
        return []


def _git(folder: Path, *arguments: str | Path, **settings: str) -> str:
    environ = {name: value for name, value in os.environ.items() if name not in _GIT_PLACES}
    finished = process.run(["git", *arguments], cwd=folder, env=environ | settings)
    if finished.returncode:
        raise failure("cannot-run", f"git {arguments[0]} failed", last_lines(finished.stderr))
    return finished.stdout.removesuffix("\n")
