"""What the user asked to have installed."""

import os
import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from gpuenv._machine.choice import parse_archs, parse_target
from gpuenv._machine.vendors import parse_arch
from gpuenv._support.fields import Table
from gpuenv._support.locations import with_absolute_path
from gpuenv._support.secrets import without_secrets
from gpuenv.errors import bad_input

_LISTS = {
    "--requirements": "requirements",
    "--with": "with_packages",
    "--extra": "extras",
    "--group": "groups",
    "--no-group": "no_groups",
    "--only-group": "only_groups",
    "--arch": "archs",
    "--catalog": "catalogs",
    "--skip-patch": "skip_patches",
}
_SWITCHES = {
    "--math-libs": ("math_libs", True),
    "--all-extras": ("all_extras", True),
    "--no-dev": ("no_dev", True),
    "--no-auto-extra": ("auto_extra", False),
    "--inexact": ("exact", False),
    "--require-hashes": ("require_hashes", True),
}


@dataclass(frozen=True, kw_only=True)
class InstallSpec:
    """The options of `install` and `bundle` that decide which packages and patches an environment gets.

    The receipt stores it as data. `diagnose --fix` and the commands in printed fixes come from there.
    """

    target: str = "auto"
    archs: tuple[str, ...] = ()
    cupy: str | None = None
    math_libs: bool = False
    project: Path | None = None
    lock: Path | None = None
    bundle: Path | None = None
    requirements: tuple[Path, ...] = ()
    with_packages: tuple[str, ...] = ()
    upgrade: bool = False
    upgrade_packages: tuple[str, ...] = ()
    extras: tuple[str, ...] = ()
    all_extras: bool = False
    groups: tuple[str, ...] = ()
    no_groups: tuple[str, ...] = ()
    only_groups: tuple[str, ...] = ()
    no_dev: bool = False
    auto_extra: bool = True
    locked: bool = False
    exact: bool | None = None
    require_hashes: bool = False
    catalogs: tuple[Path, ...] = ()
    skip_patches: tuple[str, ...] = ()

    @property
    def names_a_file(self) -> bool:
        return bool(self.project or self.lock or self.bundle or self.requirements)

    @property
    def uses_target_lock(self) -> bool:
        return not (self.names_a_file or self.with_packages)

    @property
    def resolves_everything(self) -> bool:
        """The lock is made from the user's requirements, and kept with the receipt."""
        return not (self.uses_target_lock or self.project or self.lock or self.bundle)

    @property
    def removes_unlocked(self) -> bool:
        """By default only a project loses the packages that its lock does not hold, as with `uv sync`."""
        return self.project is not None if self.exact is None else self.exact

    def validated(self) -> "InstallSpec":
        """With names in their standard spelling. Raises InputError for options that contradict each other."""
        parse_target(self.target)
        self._require_one_source()
        self._require_options_that_apply()
        return replace(
            self,
            archs=parse_archs(self.archs),
            requirements=tuple(
                Path("/dev/stdin") if str(path) == "-" else path for path in self.requirements
            ),
            with_packages=tuple(dict.fromkeys(map(_one_line, self.with_packages))),
            extras=_canonical(self.extras),
            groups=_canonical(self.groups),
            no_groups=_canonical(self.no_groups),
            only_groups=_canonical(self.only_groups),
        )

    def _require_one_source(self) -> None:
        if self.project and self.lock:
            raise bad_input("--project and --lock both name the lock: give one")
        if self.requirements and (self.project or self.lock):
            summary = "-r makes a new lock, and --project or --lock names one that exists: give one"
            raise bad_input(summary, fix="to add packages to your lock's, name them with --with")

    def _require_options_that_apply(self) -> None:
        own_lock, upgrades = self.project or self.lock, self.upgrade or self.upgrade_packages
        of_pyproject = self.extras or self.all_extras or self.groups
        of_own_lock = self.no_dev or self.no_groups or self.only_groups
        chooses = own_lock or self.requirements or self.with_packages or self.cupy or self.math_libs
        if self.bundle and (
            chooses or upgrades or of_pyproject or of_own_lock or self.locked or not self.auto_extra
        ):
            summary = "a bundle fixes its own packages, so the options that choose them do not apply"
            raise bad_input(summary, fix="give such options to `gpuenv bundle`")
        if own_lock and self.cupy:
            raise bad_input("your lock decides CuPy's release, so --cupy does not apply")
        if self.locked and not self.project:
            raise bad_input("--locked needs --project DIR")
        if of_pyproject and not (own_lock or self.requirements):
            raise bad_input(
                "--extra, --all-extras and --group need --project DIR, --lock FILE or -r pyproject.toml"
            )
        if of_own_lock and not own_lock:
            raise bad_input("--no-dev, --no-group and --only-group need --project DIR or --lock FILE")
        if self.only_groups and of_pyproject:
            raise bad_input(
                "--only-group leaves out all else, so --extra, --all-extras and --group do not apply"
            )
        if upgrades and not (self.requirements or self.with_packages or (own_lock and self.math_libs)):
            fix = "upgrade a lock with the command that made it, such as `gpuenv lock create --upgrade` or `uv lock --upgrade`"
            raise bad_input("--upgrade and --upgrade-package need -r FILE or --with REQUIREMENT", fix=fix)

    def for_receipt(self) -> "InstallSpec":
        """Valid from any folder. --exact, --locked and --upgrade hold for one run, so that no printed fix repeats them."""
        project, lock, bundle = (
            path and Path(os.path.abspath(path)) for path in (self.project, self.lock, self.bundle)
        )
        return replace(
            self,
            project=project,
            lock=lock,
            bundle=bundle,
            requirements=tuple(Path(os.path.abspath(path)) for path in self.requirements),
            with_packages=tuple(without_secrets(with_absolute_path(text)) for text in self.with_packages),
            catalogs=tuple(catalog.resolve() for catalog in self.catalogs),
            exact=False if self.exact is False else None,
            locked=False,
            upgrade=False,
            upgrade_packages=(),
        )

    def from_kept_lock(self, lock: Path) -> "InstallSpec":
        """For when the files that the lock came from cannot be read again."""
        if not self.requirements:
            return replace(self, lock=lock)
        same = ("target", "archs", "exact", "require_hashes", "catalogs", "skip_patches")
        return InstallSpec(lock=lock, **{name: getattr(self, name) for name in same})

    def command_for(self, venv: Path | str) -> str:
        return shlex.join(["gpuenv", "install", "--venv", str(venv), *self.to_arguments()])

    def to_arguments(self) -> list[str]:
        """The options with which `gpuenv install` builds the same again."""
        if not (self.project or self.lock or self.bundle):
            arguments = [] if self.target == "auto" else ["--target", self.target]
            arguments += ["--cupy", self.cupy] if self.cupy else []
        else:
            places = {"--project": self.project, "--lock": self.lock, "--bundle": self.bundle}
            arguments = [f"{flag}={path}" for flag, path in places.items() if path]
            arguments += [] if self.target == "auto" else [f"--target={self.target}"]
        for flag, name in _LISTS.items():
            arguments += [f"{flag}={item}" for item in getattr(self, name)]
        return arguments + [flag for flag, (name, value) in _SWITCHES.items() if getattr(self, name) is value]


def parse_spec(table: Table) -> InstallSpec:
    return InstallSpec(
        target=table.optional("target", str) or "auto",
        archs=table.each("archs", parse_arch),
        cupy=table.optional("cupy", str),
        math_libs=bool(table.optional("math_libs", bool)),
        project=table.optional_parsed("project", _path),
        lock=table.optional_parsed("lock", _path),
        bundle=table.optional_parsed("bundle", _path),
        requirements=table.each("requirements", _path),
        with_packages=table.each("with_packages", str),
        extras=table.each("extras", str),
        all_extras=bool(table.optional("all_extras", bool)),
        groups=table.each("groups", str),
        no_groups=table.each("no_groups", str),
        only_groups=table.each("only_groups", str),
        no_dev=bool(table.optional("no_dev", bool)),
        auto_extra=table.optional("auto_extra", bool) is not False,
        exact=table.optional("exact", bool),
        require_hashes=bool(table.optional("require_hashes", bool)),
        catalogs=table.each("catalogs", _path),
        skip_patches=table.each("skip_patches", str),
    )


def spec_from_arguments(receipt: Table) -> InstallSpec:
    """For the receipts of gpuenv 0.1, which hold the options only as a command line."""
    data: dict[str, Any] = {name: [] for name in _LISTS.values()}
    words = iter(receipt.each("arguments", str))
    for word in words:
        flag, has_value, value = word.partition("=")
        if flag in _SWITCHES:
            data.update([_SWITCHES[flag]])
        elif flag in _LISTS:
            data[_LISTS[flag]].append(value)
        else:
            data[flag.removeprefix("--")] = value if has_value else next(words, None)
    return parse_spec(Table(data, receipt.file, "arguments: "))


def _canonical(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(canonicalize_name, names)))


def _one_line(requirement: str) -> str:
    text = requirement.strip()
    if not text or not text.isprintable() or (text.startswith("-") and not re.match(r"-e\s", text)):
        fix = "give one requirement, such as 'scipy>=1.14'; options and lists belong in a file for -r"
        raise bad_input(f"--with {requirement!r} is not a requirement", fix=fix)
    return text


def _path(text: str) -> Path:
    if not os.path.isabs(text) or b"\0" in os.fsencode(text):
        raise ValueError("expected an absolute path")
    return Path(text)
