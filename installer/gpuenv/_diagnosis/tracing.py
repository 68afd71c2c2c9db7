"""Causes of a trace that is missing or wrong, whichever check asked for it.

The checks name these causes themselves, in `Outcome.trace_error`. The rows add the wording and the fix.
"""

import shlex
from collections.abc import Iterator

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from gpuenv._checks.events import TraceCause, TraceError
from gpuenv._checks.outcome import Outcome
from gpuenv._diagnosis.causes import Cause, Diagnosis
from gpuenv._diagnosis.evidence import Evidence
from gpuenv._machine.vendors import AMD, VENDORS
from gpuenv._resolve.cuda_wheels import is_of_toolkit
from gpuenv._support.text import last_lines
from gpuenv.report import Finding


def explain_trace(evidence: Evidence, outcome: Outcome) -> Finding | None:
    for cause in CAUSES:
        for diagnosis in _trace_error(cause, evidence, outcome):
            return diagnosis.finding
    return None


def require_command(evidence: Evidence, requirement: str) -> str:
    """Adds a package that no target's lock holds. The user's own lock must list it, or an install removes it."""
    if not (evidence.receipt and evidence.from_target_lock):
        return evidence.add_command(requirement)
    name = canonicalize_name(Requirement(requirement).name)
    if name not in evidence.receipt.packages_by_name:
        return evidence.uv_command("install", requirement)
    # The next install would move it back to the target's lock.
    with_cupy = {name, *(distribution.name for distribution in evidence.stack)}
    # A site's lock for a target can hold more than a resolution would bring.
    others = [
        each
        for each in evidence.receipt.packages_by_name
        if each not in with_cupy and not is_of_toolkit(each)
    ]
    return evidence.install_command_adding(requirement, *others)


def _trace_error(cause: Cause, evidence: Evidence, outcome: Outcome) -> Iterator[Diagnosis]:
    error = outcome.trace_error
    if error is None or error.cause != cause.id:
        return
    facts = [outcome.check.detail, *error.facts]
    if error.cause in ("trace-empty", "collector-wrong-version"):
        facts += last_lines(outcome.log, 4)  # the collector's own messages
    fix = _fix(evidence, outcome, error)
    yield cause.found(facts=facts, fix=fix, severity="error" if outcome.failed else "warning")


def _fix(evidence: Evidence, outcome: Outcome, error: TraceError) -> str:
    again = evidence.command("check")
    match error.cause:
        case _ if outcome.check.id == "opencl":
            return f"this OpenCL driver's times cannot be trusted; try another device: PYOPENCL_CTX=PLATFORM:DEVICE {again}"
        case "no-collector" | "collector-wrong-version":
            return _install_collector(evidence)
        case "injection-path-bogus":
            return "unset NVTX_INJECTION64_PATH"
        case "profiler-attached":
            unset = "".join(f"-u {setting.partition('=')[0]} " for setting in error.facts)
            return f"run outside the other profiler or debugger: {f'env {unset}' if unset else ''}{again}"
        case "collector-late" | "unbalanced-ranges" | "range-lost":
            return (
                "find what uses CuPy's ranges as Python starts (sitecustomize, or a .pth file):\n"
                f"{shlex.quote(str(evidence.environment.python))} -X importtime -c pass"
            )
        case "cupti-refused":
            return (
                "CUPTI needs a driver of its own CUDA release, and refuses some virtual and confidential GPUs;\n"
                f"to check the rest: {evidence.command('check', '--level', 'compile')}"
            )
        case "trace-empty" | "trace-malformed" | "kernel-not-traced":
            return f"make sure that TMPDIR has room, and read what the collector prints: {evidence.command('check', '-v')}"
        case _:
            return f"run it again while nothing else uses the GPU, and update the driver if it fails again: {again}"


def _install_collector(evidence: Evidence) -> str:
    target = evidence.target
    if target is None:
        collectors = " or ".join(vendor.collector for vendor in VENDORS.values())
        return f"install {collectors}, of the release that CuPy was built with"
    if target.vendor is AMD:
        root = evidence.machine.rocm.root if evidence.machine.rocm else "ROCm's folder"
        return f"install {AMD.collector} into {root}; from AMD's repository: sudo apt-get install rocprofiler-sdk"
    return evidence.add_command(f"cuda-toolkit[cupti]=={target.major}.*")


_EXPLANATIONS: dict[TraceCause, str] = {
    "no-collector": "there is a GPU, but no collector is installed that can trace its kernels",
    "collector-wrong-version": "the trace collector is from another CUDA or ROCm release than CuPy",
    "collector-late": "a range was sent before the collector was attached, and NVTX looks for a collector only once",
    "injection-path-bogus": "NVTX_INJECTION64_PATH does not name a collector, so your programs' ranges are lost without an error",
    "profiler-attached": "another profiler is attached, and only one can record at a time",
    "cupti-refused": "CUPTI refuses to trace on this machine",
    "trace-empty": "rocprofv3 ran the program and recorded nothing",
    "trace-malformed": "the recorded trace is damaged, or does not match what ran",
    "records-dropped": "the collector dropped records, so profiles from this machine are incomplete",
    "range-lost": "a range was sent, and never reached the collector",
    "unbalanced-ranges": "ranges were opened and not closed, or closed and not opened",
    "zero-timestamps": "the collector recorded events without their times",
    "kernel-not-traced": "the collector receives ranges, but no kernels",
    "kernel-outside-range": "a kernel was recorded outside the range that it ran in, so the host's and the GPU's clocks disagree",
}
CAUSES = tuple(Cause(name, text, on_any_failure=_trace_error) for name, text in _EXPLANATIONS.items())
