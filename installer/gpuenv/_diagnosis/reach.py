"""What a result does not cover: a level out of reach, checks that were left out, and absent math libraries."""

from collections.abc import Iterator
from pathlib import Path

from gpuenv._checks.options import CheckOptions
from gpuenv._checks.outcome import CheckRun, Outcome
from gpuenv._diagnosis.evidence import Evidence
from gpuenv._diagnosis.patches import patch_against
from gpuenv._diagnosis.surroundings import folders_searched_first, unresolved_libraries
from gpuenv._environment.distributions import Distribution
from gpuenv._environment.state import checks_failed_before
from gpuenv._machine import rocm_wheels
from gpuenv._machine.vendors import AMD, NVIDIA, Vendor, vendor_of_distribution
from gpuenv._machine.visibility import visibility
from gpuenv._probes.results import ImportResult, SmokeResult
from gpuenv._support.text import some_of
from gpuenv.report import Finding, Level, checks_up_to


def reach_findings(run: CheckRun, asked: Level | None) -> Iterator[Finding]:
    if any(outcome.failed for outcome in run.outcomes):
        return
    required = checks_up_to(asked or "files")
    checks = (outcome.check for outcome in run.outcomes)
    if skipped := [check for check in checks if check.id in required and check.status == "not-checked"]:
        summary = f"level {asked} cannot be checked here: {skipped[0].detail}"
        fix = "run it on a machine that has what is missing, or lower --level"
        yield Finding("level-out-of-reach", "error", summary, fix=fix)


def collector_findings(evidence: Evidence, trace: Outcome) -> Iterator[Finding]:
    """A collector that is absent fails no check, so no failure leads to its cause."""
    if trace.trace_error and not trace.failed:
        from gpuenv._diagnosis.tracing import explain_trace  # most checks never need that family

        if finding := explain_trace(evidence, trace):
            yield finding


def earlier_failure_findings(evidence: Evidence, run: CheckRun, options: CheckOptions) -> Iterator[Finding]:
    """The checks that failed at the end of the last install, where this run did not repeat them."""
    ran = {
        outcome.check.id
        for outcome in (*run.outcomes, *run.frameworks)
        if outcome.check.status != "not-checked"
    }
    failed = (
        checks_failed_before(evidence.environment.root, evidence.inventory.digest())
        if options.recall_failures
        else {}
    )
    if left := {check: detail for check, detail in failed.items() if check not in ran}:
        summary = f"the last install failed its check of {', '.join(left)}, which this run did not repeat"
        fix = f"`gpuenv diagnose` finds the cause; once that is gone, run: {evidence.install_command}"
        facts = tuple(f"{check}: {detail}" for check, detail in left.items())
        yield Finding("last-install-failed", "error" if options.quick else "warning", summary, facts, fix)


def gate_findings(evidence: Evidence) -> Iterator[Finding]:
    """What is wrong with this shell, seen in a few milliseconds and without importing CuPy."""
    yield from _hidden_packages(evidence)
    yield from _missing_toolkit(evidence)


def _hidden_packages(evidence: Evidence) -> Iterator[Finding]:
    for folder in folders_searched_first():
        if Path(folder.path) in evidence.environment.sites:
            return
        for name, package in evidence.stack_packages.items():
            if name in folder.modules:
                summary = f"`import {name}` gives {folder.modules[name]}, which hides the installed {package}"
                reason = f"Python looks in {folder.path} first, because it is {folder.origin}"
                yield Finding("shadowed-module", "warning", summary, (reason,), evidence.command("diagnose"))


def _missing_toolkit(evidence: Evidence) -> Iterator[Finding]:
    cupy, target = evidence.cupy, evidence.target
    if cupy is None or target is None:
        return
    vendor = target.vendor
    if vendor is AMD:
        lacking = _lacking_of_rocm(evidence, cupy)
    else:
        has_wheel = any(d.name.startswith(vendor.compiler_wheel) for d in evidence.inventory.distributions)
        toolkit = evidence.machine.toolkit_of(vendor)
        lacking = (
            [] if has_wheel or (toolkit and toolkit.major == target.major) else [vendor.runtime_compiler]
        )
    if lacking:
        summary = f"{cupy} needs {vendor.toolkit} {target.major}, and this shell does not find {', '.join(some_of(lacking))}"
        fix = f"load {vendor.toolkit} {target.major} first, as with `module load {vendor.toolkit.lower()}`"
        yield Finding("toolkit-missing", "warning", summary, fix=fix)


def _lacking_of_rocm(evidence: Evidence, cupy: Distribution) -> list[str]:
    unresolved = unresolved_libraries(evidence.environment, cupy, "cupy_backends/cuda/api/runtime.")
    is_patched = patch_against("rocm-wheels-not-loaded", evidence, "applied")
    wheels = rocm_wheels.library_folders(evidence.machine.rocm) if is_patched else []
    lacking = sorted({name for name, _ in unresolved if not any((lib / name).exists() for lib in wheels)})
    if rocm_wheels.lacks_headers(evidence.machine.rocm):
        lacking.append("an unpacked rocm[devel]")
    return lacking if wheels or evidence.environment.which(AMD.compiler) else [*lacking, AMD.compiler]


def default_device_findings(evidence: Evidence, run: CheckRun) -> Iterator[Finding]:
    """The checks leave an integrated GPU out, and the user's own program does not."""
    if not (evidence.target and run.outcome_of("smoke").result_as(SmokeResult).results):
        return
    seen = visibility(evidence.machine, evidence.target.vendor)
    if seen.gpus and seen.gpus[0] in seen.left_out:
        summary = (
            f"CuPy computes on device 0 unless told otherwise, and that is the integrated {seen.gpus[0]}"
        )
        yield Finding("integrated-gpu-first", "warning", summary, fix=f"export {seen.setting}")


def math_findings(evidence: Evidence, run: CheckRun) -> Iterator[Finding]:
    if evidence.cupy is None:
        return
    vendor = vendor_of_distribution(evidence.cupy.name)
    has_wheels = any(d.name.startswith("nvidia-cublas") for d in evidence.inventory.distributions)
    absent = run.outcomes[0].result_as(ImportResult).math_absent
    fix = "" if vendor is NVIDIA and has_wheels else _how_to_add(evidence, vendor)
    if absent:
        summary = f"math libraries are absent ({', '.join(absent)}), so calls that need them will fail"
        if has_wheels:
            yield Finding("math-libraries-absent", "warning", summary, tuple(absent.values()), fix)
        else:
            yield Finding("math-libraries-absent", "info", summary, fix=fix)
    elif absent is None and vendor is NVIDIA and not has_wheels:
        summary = "the math libraries (BLAS, solver, sparse, random, FFT) are absent from the environment"
        yield Finding("math-libraries-absent", "info", summary, fix=fix)


def _how_to_add(evidence: Evidence, vendor: Vendor | None) -> str:
    if vendor is None:
        return ""
    if vendor is AMD and rocm_wheels.library_folders(evidence.machine.rocm):
        return "install rocm[libraries] from AMD's index, in the version of rocm-sdk-core"
    if vendor is AMD:
        return "install ROCm's hipBLAS, rocSOLVER, hipSPARSE, hipRAND and hipFFT"
    if evidence.from_bundle:
        return "bundle again with --math-libs"
    if evidence.receipt:
        return f"{evidence.install_command} --math-libs"
    return "add CuPy's extra [ctk] to your dependencies"
