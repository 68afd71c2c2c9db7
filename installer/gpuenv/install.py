"""The function behind `gpuenv install`."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gpuenv._change.rocm_devel import with_devel_unpacked
from gpuenv._change.sync import Sync
from gpuenv._checks.options import parse_check_options, require_own_files, require_replaceable
from gpuenv._diagnosis.examine import examine
from gpuenv._environment.environment import DEFAULT_VENV, machine_for
from gpuenv._environment.state import note_result
from gpuenv._export.sbom import with_sbom
from gpuenv._index.uv import Uv
from gpuenv._machine.detect import detect_machine
from gpuenv._probes.runner import DEFAULT_TIMEOUT
from gpuenv._sources.open import open_source
from gpuenv._sources.project_settings import member_folder, venv_for
from gpuenv._spec import InstallSpec
from gpuenv._support.files import install_scratch
from gpuenv._support.locations import StrPath, as_path
from gpuenv._support.set_aside import moved_notices, naming_moves_on_failure
from gpuenv.errors import bad_input
from gpuenv.observer import SILENT, Observer
from gpuenv.report import Report, with_warnings_as_errors

__all__ = ["install"]


@naming_moves_on_failure()
def install(
    *,
    venv: StrPath | None = None,
    python: str | None = None,
    target: str = "auto",
    archs: Sequence[str] = (),
    machine: StrPath | None = None,
    cupy: str | None = None,
    math_libs: bool = False,
    requirements: Sequence[StrPath] = (),
    with_packages: Sequence[str] = (),
    upgrade: bool = False,
    upgrade_packages: Sequence[str] = (),
    project: StrPath | None = None,
    lock: StrPath | None = None,
    bundle: StrPath | None = None,
    package: str | None = None,
    extras: Sequence[str] = (),
    all_extras: bool = False,
    groups: Sequence[str] = (),
    no_groups: Sequence[str] = (),
    only_groups: Sequence[str] = (),
    no_dev: bool = False,
    auto_extra: bool = True,
    require_hashes: bool = False,
    write_lock: bool = False,
    locked: bool = False,
    exact: bool | None = None,
    rehash: bool = False,
    catalogs: Sequence[StrPath] = (),
    skip_patches: Sequence[str] = (),
    level: str = "auto",
    expect_digest: str | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    timeline: StrPath | None = None,
    sbom: StrPath | None = None,
    dry_run: bool = False,
    strict: bool = False,
    observer: Observer = SILENT,
) -> Report:
    """Build or repair an environment from a lock, patch it, and check it.

    The files in `requirements`, and the requirements in `with_packages`, are resolved together with CuPy.
    With `project` or `lock`, `with_packages` are added to the locked packages.
    `exact` removes the packages that the lock does not hold. By default only a project loses them.
    With `strict`, warnings count as errors.
    """
    machine, timeline, sbom = map(as_path, (machine, timeline, sbom))
    options = parse_check_options(level, target, archs, machine, expect_digest, timeout, timeline)
    spec = InstallSpec.from_keywords(locals(), project=member_folder(as_path(project), package))
    outputs = {"--timeline": timeline, "--sbom": sbom}
    require_own_files(outputs, [machine, spec.lock, *spec.requirements])
    if write_lock and not (project or lock):
        raise bad_input("--write-lock needs --project DIR or --lock FILE")
    here = detect_machine()
    folder = venv_for(spec.project, as_path(venv), None) or DEFAULT_VENV
    source = open_source(spec, machine_for(folder, options.machine or here, is_here=not machine), observer)
    if source.machine.cpu != here.cpu:
        raise bad_input(
            f"{machine} describes {source.machine.cpu}, and an environment for that cannot be built on {here.cpu}"
        )

    root = Path(os.path.abspath(venv or source.default_venv))
    require_replaceable(root, outputs)

    with install_scratch() as scratch:
        uv = Uv(scratch, observer, spec.for_receipt().project, offline=bundle is not None)
        sync = Sync(
            root=root,
            source=source,
            uv=uv,
            python=python and os.fspath(python),
            rehash=rehash,
            write_lock=write_lock,
            must_compile=options.level != "files",
        )
        if dry_run:
            return with_warnings_as_errors(sync.preview()) if strict else sync.preview()
        synced = sync.run()

    choice = synced.selection.choice
    options = replace(
        options, target=None, recall_failures=False, archs=choice.archs if choice else options.archs
    )
    snapshot = with_devel_unpacked(synced.snapshot, here, observer)
    report = examine(snapshot, here, options, observer).report
    note_result(root, report)
    report = synced.added_to(report)
    advice = list(source.closing_advice(synced.selection, root))
    if level == "files" and synced.selection.compiler_wheels(source.catalog):
        # No check has looked for the compiler, and the machines that run the environment may have it.
        lacking = synced.selection.foreseeable_problems(source.machine, source.catalog)
        advice += [replace(finding, severity="info") for finding in lacking]
    report = replace(report, findings=(*report.findings, *moved_notices(), *advice))
    report = with_warnings_as_errors(report) if strict else report
    return with_sbom(report, sbom, snapshot) if sbom else report
