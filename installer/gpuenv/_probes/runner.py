"""Starts a probe in another Python and collects what it saw, even when it crashes or hangs."""

import contextlib
import json
import os
import signal
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar, get_args

from gpuenv._support import process
from gpuenv._support.secrets import redact
from gpuenv._support.text import last_lines

if TYPE_CHECKING:
    from gpuenv._probes.results import ProbeResult

DEFAULT_TIMEOUT = 300.0
MAX_PROBE_BYTES = 16 * 2**20
_LAUNCHER = Path(__file__).parent / "launch.py"
# Without these, a probe would write into the home folder, and rocprofv3 into the current one.
_SCRATCH_VARIABLES = ("CUPY_CACHE_DIR", "CUDA_CACHE_PATH", "AMD_COMGR_CACHE_DIR", "ROCPROF_TMPDIR", "TMPDIR")
Result = TypeVar("Result", bound="ProbeResult")
Result_co = TypeVar("Result_co", bound="ProbeResult", covariant=True)


@dataclass(frozen=True, kw_only=True)
class Observation(Generic[Result_co]):
    """One run of a probe: what it saw, and how it ended."""

    result: Result_co
    failure: str | None = None  # why the probe did not run to its end, in one line
    log: str = ""
    seconds: float = 0.0
    timed_out: bool = False


def run_probe(
    python: Path,
    kind: type[Result],
    arguments: Mapping[str, object] | None = None,
    *,
    timeout: float = DEFAULT_TIMEOUT,
    environ: Mapping[str, str] = os.environ,
    wrapper: Sequence[str] = (),
    isolated: bool = False,
) -> Observation[Result]:
    """Run the probe that fills in `kind`, a class of `results`.

    The probe gets an empty kernel cache, and leaves no file behind. An `isolated` one reads only its Python's
    environment, or the machine.
    """
    started = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="gpuenv-", ignore_cleanup_errors=True) as scratch:
        journal = Path(scratch, "results.jsonl")
        flags = ("-B", "-I") if isolated else ("-B",)
        own_folders = dict.fromkeys(_SCRATCH_VARIABLES, scratch)
        child = process.run(
            [*wrapper, python, *flags, _LAUNCHER, kind.probe, json.dumps(arguments or {}), journal],
            env={**environ, **own_folders},
            timeout=timeout,
        )
        values = _read_journal(journal)
    result = _build_result(kind, values)
    return Observation(
        result=result,
        failure=_failure(child, result, timeout),
        log=redact(f"{child.stderr}\n{result.traceback}".strip()),
        seconds=time.monotonic() - started,
        timed_out=child.timed_out,
    )


def _read_journal(journal: Path) -> dict[str, Any]:
    values: dict[str, Any] = {}
    # A crash can leave no file, or cut its last line short.
    with (
        contextlib.suppress(FileNotFoundError, ValueError, TypeError, RecursionError),
        journal.open() as lines,
    ):
        if journal.stat().st_size > MAX_PROBE_BYTES:
            return {"exception": f"the probe wrote more than the limit of {MAX_PROBE_BYTES >> 20} MiB"}
        for line in lines:
            values.update(json.loads(line))
    return values


def _build_result(kind: type[Result], values: Mapping[str, Any]) -> Result:
    result = kind()
    for declared in fields(kind):
        if declared.name not in values:
            continue
        value = values[declared.name]
        # A list of dataclasses arrives as a list of JSON objects.
        item_type: Any = next(iter(get_args(declared.type)), None)
        if isinstance(item_type, type) and is_dataclass(item_type):
            value = [item_type(**item) for item in value]
        setattr(result, declared.name, value)
    return result


def _failure(child: process.Finished, result: "ProbeResult", timeout: float) -> str | None:
    stage = f" while {result.stage}" if result.stage else ""
    if child.timed_out and result.finished:
        return f"the probe did its work, and its process had not ended after {timeout:g} s"
    if child.timed_out:
        # A profiler's launcher can lie between gpuenv and the probe's own Python.
        programs = dict.fromkeys(name for name in child.still_running if not name.startswith("python"))
        waiting = f", waiting for {', '.join(programs)}" if programs else ""
        return f"no answer after {timeout:g} s{stage}{waiting}"
    if result.exception:
        return redact(result.exception)
    if child.returncode < 0:
        number = -child.returncode
        name = signal.Signals(number).name if number in tuple(signal.Signals) else f"signal {number}"
        return f"Python died of {name}{stage}"
    if child.returncode or not result.finished:
        return ": ".join((f"exited with status {child.returncode}{stage}", *last_lines(child.stderr, 1)))
    return None
