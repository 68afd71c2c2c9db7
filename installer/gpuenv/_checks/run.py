"""The table of checks, and the function that runs them."""

import operator
import os
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from gpuenv._checks.collectors import profile_command
from gpuenv._checks.compile_level import (
    check_compile,
    check_import,
    check_markers,
    early_probes,
    needs_import,
    needs_one_cupy,
)
from gpuenv._checks.context import CheckContext
from gpuenv._checks.files_level import hash_files
from gpuenv._checks.gpu_level import check_smoke, check_trace, needs_gpu, needs_gpu_level
from gpuenv._checks.gt4py import check_gt4py
from gpuenv._checks.numba_cuda import check_numba_cuda
from gpuenv._checks.opencl import check_opencl
from gpuenv._checks.outcome import CheckRun, Outcome, not_checked
from gpuenv._support.parallel import map_in_threads
from gpuenv.observer import Observer
from gpuenv.report import CHECKS_BY_LEVEL, Level


@dataclass(frozen=True, kw_only=True)
class CheckSpec:
    """One check that runs a probe. One that has a level is also named in `report.CHECKS_BY_LEVEL`."""

    id: str
    run: Callable[[CheckContext], Outcome]  # runs the probe, and judges its result
    level: Level | None = None  # None for a framework's check, which proves no level
    package: str | None = None  # the framework, without which the report does not list the check
    # Each returns the reason why the check cannot run, or None.
    needs: tuple[Callable[[CheckContext], str | None], ...] = ()
    step: str | None = None  # what the progress display says when the check begins
    # It is slow, so these parts of it run beside the import check and do not wait for it. The slowest come first.
    head_start: Callable[[CheckContext], list[Callable[[], None]]] = lambda context: []


CHECKS = (
    CheckSpec(id="import", level="compile", run=check_import, needs=(needs_one_cupy,)),
    CheckSpec(
        id="compile", level="compile", run=check_compile, needs=(needs_import,), head_start=early_probes
    ),
    CheckSpec(id="markers", level="compile", run=check_markers, needs=(needs_import,)),
    CheckSpec(
        id="smoke",
        level="gpu",
        run=check_smoke,
        needs=(needs_import, needs_gpu_level),
        step="running the smoke test, if there is a GPU",
    ),
    CheckSpec(id="trace", level="gpu", run=check_trace, needs=(needs_gpu,), step="tracing the stencil"),
    CheckSpec(id="gt4py", package="gt4py", run=check_gt4py),
    CheckSpec(id="opencl", package="pyopencl", run=check_opencl),
    CheckSpec(id="numba-cuda", package="numba-cuda", run=check_numba_cuda),
)


def run_checks(context: CheckContext, observer: Observer) -> CheckRun:
    """Hash the files, and run every probe that the options and the machine allow."""
    context = replace(context, outcomes={}, compiled={}, early_passes={})
    first, *others = (spec for spec in CHECKS if spec.level)
    jobs: list[Callable[[], Any]] = [
        partial(_run_in_turn, [first], context, observer),
        partial(hash_files, context.snapshot),
    ]
    if needs_one_cupy(context):
        *_, hashing_seconds = (job() for job in jobs)
    else:
        observer.step("importing CuPy, compiling kernels and sending ranges")
        # More threads than cores would slow the slowest probe down, and all wait for that one.
        threads = max(2, len(os.sched_getaffinity(0)))
        early = [job for spec in others for job in spec.head_start(context)]
        *_, hashing_seconds = map_in_threads(operator.call, [*early, *jobs], threads=threads)
    _run_in_turn(others, context, observer)
    outcomes = tuple(context.outcomes[spec.id] for spec in CHECKS if spec.level)
    frameworks = _check_frameworks(context, observer)
    return CheckRun(
        level=context.options.level or level_in_reach(outcomes),
        outcomes=outcomes,
        frameworks=frameworks,
        archs=context.archs if context.outcomes["import"].passed else (),
        profile_command=_profile_command(context),
        hashing_seconds=hashing_seconds,
    )


def passes_with(check_id: str, context: CheckContext, run: CheckRun, environ: Mapping[str, str]) -> bool:
    """Run one check of `run` again under other environment variables. False for the slow checks on a GPU."""
    spec = next(spec for spec in CHECKS if spec.id == check_id)
    outcomes = {outcome.check.id: outcome for outcome in run.outcomes}
    return spec.level == "compile" and spec.run(replace(context, environ=environ, outcomes=outcomes)).passed


def level_in_reach(outcomes: Sequence[Outcome]) -> Level:
    """The highest level at which a check failed, or up to which every check ran."""
    reached: Level = "files"
    all_ran = True
    for level, check_ids in CHECKS_BY_LEVEL.items():
        statuses = [outcome.check.status for outcome in outcomes if outcome.check.id in check_ids]
        all_ran = all_ran and "not-checked" not in statuses
        if all_ran or "failed" in statuses:
            reached = level
    return reached


def _check_frameworks(context: CheckContext, observer: Observer) -> tuple[Outcome, ...]:
    """One after another, and beside nothing else, so that their times are not disturbed."""
    if context.options.level == "files" or context.snapshot.unfinished:
        return ()
    specs = []
    for spec in CHECKS:
        if spec.package and (package := context.installed(spec.package)):
            specs.append(replace(spec, step=f"checking {package}"))
    _run_in_turn(specs, context, observer)
    return tuple(context.outcomes[spec.id] for spec in specs)


def _run_in_turn(specs: Sequence[CheckSpec], context: CheckContext, observer: Observer) -> None:
    for spec in specs:
        skipped = _skipped(spec, context)
        if spec.step and not skipped:
            observer.step(spec.step)
        context.outcomes[spec.id] = skipped or spec.run(context)


def _skipped(spec: CheckSpec, context: CheckContext) -> Outcome | None:
    for need in spec.needs:
        if reason := need(context):
            return not_checked(spec.id, reason)
    return None


def _profile_command(context: CheckContext) -> str | None:
    passed = {check_id for check_id, outcome in context.outcomes.items() if outcome.passed}
    return shlex.join(profile_command(context)) if passed & {"trace", "gt4py"} else None
