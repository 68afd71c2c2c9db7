"""Merges the reports that `gpuenv check --json` wrote on many nodes."""

from collections.abc import Sequence

from gpuenv._fleet import hostlist
from gpuenv._fleet.groups import Fleet, merge
from gpuenv._support.locations import StrPath, as_paths
from gpuenv.errors import bad_input

__all__ = ["Fleet", "merge_reports"]


def merge_reports(*, files: Sequence[StrPath], nodes: str | None = None) -> Fleet:
    """Group equal nodes, and list those that failed, differ from the rest, or sent no report.

    `files` may name folders. `nodes` lists the nodes that should have reported, as Slurm writes such a list.
    """
    try:
        expected = None if nodes is None else set(hostlist.expand(nodes))
    except ValueError as error:
        summary = f"--nodes {str(nodes)[:80]!r}: {error}"
        raise bad_input(summary, fix="write it like n[01-64],login1") from error
    return merge(as_paths(files), expected)
