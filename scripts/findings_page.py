"""Prints docs/findings.md, from installer/gpuenv/findings/ids.toml."""

import tomllib
from collections.abc import Iterator

from gpuenv._logs.rows import FOLDER

INTRODUCTION = """# Findings

A **finding** is an error, a warning or a note in gpuenv's output. Each has one of the ids below, which you can see with `--json`.
The ids are stable, but the wording is not. The fixes here are general; the `fix` in the finding itself is written for your
environment. A warning becomes an error if it explains a failed check.

`scripts/findings_page.py` writes this page from `installer/gpuenv/findings/ids.toml`.
"""


def page() -> Iterator[str]:
    yield INTRODUCTION
    for title, findings in tomllib.loads((FOLDER / "ids.toml").read_text(encoding="utf-8"))["ids"].items():
        yield f"## {title}\n\n| Id | Cause | Fix |\n|---|---|---|"
        yield from (
            f"| `{name}` | {finding['cause']} | {finding['fix']} |" for name, finding in findings.items()
        )
        yield ""


if __name__ == "__main__":
    print("\n".join(page()).rstrip())
