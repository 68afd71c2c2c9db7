"""One reading of an environment, which everything that judges or plans shares."""

import contextlib
import os
from functools import cached_property
from pathlib import Path

from gpuenv._catalog.catalog import Catalog
from gpuenv._environment.distributions import Distribution, Need, find_distributions, needs_of
from gpuenv._environment.environment import Environment
from gpuenv._environment.hazards import (
    bytecode_of,
    hiding_files,
    programs_that_cannot_run,
    wrong_bytecode,
)
from gpuenv._environment.inventory import Inventory, take_inventory
from gpuenv._environment.ledger import Ledger
from gpuenv._environment.patches import PatchSurvey, pristine_hashes, survey_patches
from gpuenv._environment.receipt import AppliedPatch, Receipt, read_receipt
from gpuenv._environment.state import is_unfinished
from gpuenv._machine.vendors import is_cupy
from gpuenv._support.hashing import Hasher
from gpuenv.errors import InputError, NewerFormatError


class Snapshot:
    """An environment's distributions, files, receipt and patches. Each part is read once, when first needed.

    A reader takes no lock: it may have no right to write, and a thousand of them must not hold up an
    install. It asks `is_current` at the end instead.
    """

    def __init__(self, environment: Environment, catalog: Catalog, hasher: Hasher | None = None) -> None:
        self.environment, self.catalog, self.hasher = environment, catalog, hasher or Hasher()
        self.unfinished = is_unfinished(environment.root)
        self._stamps = _record_stamps(environment)

    def again(self) -> "Snapshot":
        """A new reading, which hashes only the files that have changed since this one."""
        return Snapshot(self.environment, self.catalog, self.hasher)

    def is_current(self) -> bool:
        """Whether nothing was installed, removed or patched since the reading began."""
        same_packages = _record_stamps(self.environment) == self._stamps
        return same_packages and is_unfinished(self.environment.root) == self.unfinished

    def finished_with(self, receipt: Receipt) -> None:
        """Takes note of the end of an install, which changes no package, so that the rest stays valid."""
        self.unfinished, self._receipt = False, receipt

    @cached_property
    def distributions(self) -> tuple[Distribution, ...]:
        return find_distributions(self.environment)

    @cached_property
    def inventory(self) -> Inventory:
        return take_inventory(self.environment, self.hasher, self.distributions, self.catalog.transient)

    @cached_property
    def surveys(self) -> list[PatchSurvey]:
        if not self.distributions:
            return []  # without reading the catalog's patches
        return survey_patches(self.distributions, self.catalog.patches, Ledger(self.environment.state))

    @cached_property
    def needs(self) -> tuple[Need, ...]:
        return tuple(need for d in self.distributions for need in needs_of(d, self.environment.markers))

    @cached_property
    def hiding_files(self) -> dict[str, Distribution]:
        return hiding_files(self.inventory)

    @cached_property
    def programs_that_cannot_run(self) -> list[str]:
        recorded = self.receipt.programs if self.receipt else {}
        return [
            at for d in self._looked_after for at in programs_that_cannot_run(d, recorded.get(d.name, ()))
        ]

    @cached_property
    def _bytecode(self) -> dict[str, str | None]:
        """Hashed before it is judged, so that a later write cannot pass under the identity that was judged."""
        sources = (at for d in self._looked_after for at in d.locations.values())
        return self.hasher.hash_all(bytecode_of(sources)) if self.inventory.bytecode else {}

    @cached_property
    def wrong_bytecode(self) -> list[str]:
        """A quick reading passes over the files that an install found sound, and compiles none again."""
        cached = [location for location in self._bytecode if not self.hasher.trusted(location)]
        # Another release of Python can compile the same source differently.
        same_python = self.receipt is not None and self.receipt.python == str(self.environment.python_version)
        return wrong_bytecode(self.environment, cached, recompile=self.hasher.trusts_nothing and same_python)

    def sound_identities(self) -> dict[str, str]:
        """What a later run may take from this one."""
        return self.hasher.identities_of(
            [*self.inventory.hashes, *self._bytecode.keys() - self.wrong_bytecode]
        )

    @property
    def _looked_after(self) -> list[Distribution]:
        """In an environment that gpuenv did not build, only CuPy and NumPy."""
        return [d for d in self.distributions if self.receipt or is_cupy(d.name) or d.name == "numpy"]

    @cached_property
    def unpatched_hashes(self) -> dict[str, str]:
        return pristine_hashes(self.surveys)

    def unpatched_fingerprint(self, distribution: Distribution) -> str:
        return self.inventory.fingerprint(distribution, self.unpatched_hashes)

    def holds_patch(self, patch_id: str) -> bool:
        return any(survey.holds(patch_id) for survey in self.surveys)

    def applied_patches(self) -> tuple[AppliedPatch, ...]:
        return tuple(patch for survey in self.surveys for patch in survey.applied())

    @property
    def receipt(self) -> Receipt | None:
        """None where gpuenv did not build the environment, and where the receipt is damaged."""
        return self._receipt if isinstance(self._receipt, Receipt) else None

    @property
    def receipt_error(self) -> InputError | None:
        return self._receipt if isinstance(self._receipt, InputError) else None

    @property
    def skipped_patches(self) -> set[str]:
        of_wheels = (
            patch for survey in self.surveys if survey.built_in for patch in survey.built_in.note.skipped
        )
        return {*self.catalog.skipped, *of_wheels, *(self.receipt.skipped_patches if self.receipt else ())}

    @cached_property
    def _receipt(self) -> Receipt | InputError | None:
        try:
            return read_receipt(self.environment)
        except NewerFormatError:
            raise
        except InputError as error:
            return error


def _record_stamps(environment: Environment) -> dict[Path, tuple[int, ...]]:
    """Every install and every patch writes a new RECORD, or links one into a new folder.

    RECORD's own ctime says nothing, since conda links the same file into other environments.
    """
    stamps: dict[Path, tuple[int, ...]] = {}
    for site in environment.sites:
        for info in site.glob("*.dist-info"):
            with contextlib.suppress(OSError):
                record = os.stat(info / "RECORD")
                stamps[info] = (os.stat(info).st_ctime_ns, record.st_ino, record.st_mtime_ns, record.st_size)
    return stamps
