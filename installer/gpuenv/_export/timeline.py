"""Writes a report's profiles in Chrome's trace event format, which Perfetto opens."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from gpuenv.report import Finding, Profile, Report, Span, root_causes_first


def with_timeline(report: Report, path: Path) -> Report:
    """An empty timeline is written too, so that an earlier run's is never taken for this one's."""
    try:
        path.write_text(json.dumps(chrome_trace(report.profiles), indent=1) + "\n")
    except OSError as error:
        finding = Finding("timeline-not-written", "error", f"cannot write {path}: {error.strerror}")
    else:
        finding = _written(report, path)
    return replace(report, findings=root_causes_first((*report.findings, finding)))


def chrome_trace(profiles: Sequence[Profile]) -> dict[str, Any]:
    """Each profile is a process. Their clocks are unrelated, so each begins at zero."""
    events = [event for pid, profile in enumerate(profiles, 1) for event in _process(pid, profile)]
    return {"displayTimeUnit": "ns", "traceEvents": events}


def _written(report: Report, path: Path) -> Finding:
    if not report.profiles:
        summary = f"no check captured a range or a kernel, so {path} is an empty timeline"
        fix = "leave out --quick and --level files; a timeline also needs CuPy, or PyOpenCL with a device"
        return Finding("timeline-empty", "warning", summary, fix=fix)
    has_kernels = any(profile.kernels for profile in report.profiles)
    held = "ranges and kernels" if has_kernels else "ranges and no kernel"
    return Finding("timeline-written", "info", f"{path} holds {held}; open it in Perfetto")


def _process(pid: int, profile: Profile) -> Iterator[dict[str, Any]]:
    yield {"ph": "M", "name": "process_name", "pid": pid, "tid": 0, "args": {"name": profile.title}}
    tracks: list[list[Span]] = []
    for span in profile.spans:
        number = next((n for n, track in enumerate(tracks) if _fits(span, track)), len(tracks))
        # Viewers take a thread's id to be unique across processes.
        place = {"pid": pid, "tid": 1000 * pid + number}
        if number == len(tracks):
            tracks.append([])
            yield {"ph": "M", "name": "thread_name", **place, "args": {"name": f"{span.kind}s"}}
        tracks[number].append(span)
        times = {"ts": span.start_ns / 1000, "dur": span.duration_ns / 1000}
        yield {"ph": "X", "cat": span.kind, "name": span.name, **place, **times}


def _fits(span: Span, track: Sequence[Span]) -> bool:
    """Events on one track must nest or be apart, and one kernel is never part of another."""
    return all(
        earlier.kind == span.kind
        and (earlier.end_ns <= span.start_ns or (span.kind == "range" and span.end_ns <= earlier.end_ns))
        for earlier in track
    )
