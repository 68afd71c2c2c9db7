"""A lock file of the user's own: `pylock.toml` or pinned requirements."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial

from packaging.specifiers import SpecifierSet

from gpuenv._catalog.catalog import Catalog
from gpuenv._index.uv import Uv
from gpuenv._locks.completeness import require_complete
from gpuenv._locks.pins import Lock, Pin
from gpuenv._locks.platform import Platform
from gpuenv._machine.choice import TargetChoice
from gpuenv._machine.model import Machine
from gpuenv._sources.additions import with_additions, with_compiler
from gpuenv._sources.extras import ExtraPicker
from gpuenv._sources.selection import Destination, Selection, Source
from gpuenv._spec import InstallSpec
from gpuenv._support.secrets import masked
from gpuenv.errors import InputError, bad_input
from gpuenv.report import Finding


class LockSource(Source):
    """The pins of the user's lock, with the extra that brings the right CuPy if the user named none."""

    def __init__(
        self,
        spec: InstallSpec,
        catalog: Catalog,
        machine: Machine,
        lock: Lock,
        picked_for: TargetChoice | None = None,
    ) -> None:
        """`picked_for` says why the lock was taken from a folder of several."""
        super().__init__(
            replace(spec, target=picked_for.target.name) if picked_for else spec, catalog, machine
        )
        self.lock, self._picked_for = lock, picked_for
        self.pythons &= SpecifierSet(lock.requires_python)
        self._require_known("extra", spec.extras, lock.extras)
        groups = (*spec.groups, *spec.no_groups, *spec.only_groups)
        self._require_known("group", groups, (*lock.groups, *lock.default_groups))

    def select(self, uv: Uv, destination: Destination) -> Selection:
        selection = self._select_locked(uv, destination.platform)
        needs_compiler = self._needs_compiler(selection, destination)
        if (needs_compiler or self.spec.with_packages or self.spec.math_libs) and not selection.unusable:
            selection = (with_compiler if needs_compiler else with_additions)(
                selection, self, uv, destination
            )
        if self.lock.format == "requirements" and destination.kept_lock != masked(self.lock.text):
            require_complete(self.lock, selection.pins.values(), uv, destination.uv_options)
        return selection

    def _needs_compiler(self, selection: Selection, destination: Destination) -> bool:
        """Whether to add the compiler's wheels unasked."""
        return False

    def _select_locked(self, uv: Uv, platform: Platform) -> Selection:
        spec = self.spec
        picker = ExtraPicker(spec, self.machine, cache(partial(self._pins, uv, platform)))
        picked = picker.pick(self.lock.extras)
        if picked.choice and self._picked_for:
            reasons = (*self._picked_for.reasons, f"using {self.lock.name}")
            picked = replace(picked, choice=replace(self._picked_for, reasons=reasons))
        findings = picked.findings
        if picked.choice:
            uv.observer.announce(picked.choice.headline, picked.choice.reasons)
        elif spec.target != "auto":
            summary = f"the selection holds no CuPy, so --target {spec.target} had no effect"
            findings += (Finding("target-unused", "warning", summary),)
        pins, unusable = {}, {}
        for name, pin in picked.pins.items():
            try:
                pins[name] = replace(pin.narrowed(platform), marker=None)
            except InputError as error:
                unusable[name] = error.findings[0]
        went_without_cupy = picked.choice is None and bool(self.lock.extras)
        return Selection(
            lock=self.lock,
            pins=pins,
            choice=picked.choice,
            spec=replace(
                spec,
                extras=picked.extras,
                all_extras=False,
                auto_extra=spec.auto_extra and not went_without_cupy,
            ),
            extras=picked.extras,
            findings=findings,
            unusable=unusable,
        )

    def _pins(self, uv: Uv, platform: Platform, extras: Sequence[str]) -> dict[str, Pin]:
        spec = self.spec
        defaults = [group for group in self.lock.default_groups if not (spec.no_dev and group == "dev")]
        groups = set(spec.only_groups or (*defaults, *spec.groups)) - set(spec.no_groups)
        return self.lock.select(platform.markers, extras, groups)

    def _require_known(self, kind: str, asked: Sequence[str], known: Sequence[str]) -> None:
        for name in asked:
            if name not in known:
                raise bad_input(
                    f"{self.lock.name} has no {kind} {name}", [f"it has: {', '.join(known) or 'none'}"]
                )
