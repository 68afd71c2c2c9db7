"""Lays out a finding from a log: a short summary, its usual causes below that, and one sentence of advice per line.

The tables write a summary as sentences and a fix as clauses with semicolons, as the rows that the checks share do.
So each clause must be a whole sentence, and must start with `then`, `or` or `if` unless it stands alone.
"""

import re
from dataclasses import replace

from gpuenv._support.secrets import redact_foreign
from gpuenv.report import Finding

_LONGEST_SUMMARY = 150
_LONGEST_QUOTE = 240
_CLAUSE = re.compile(r'(?:`[^`\n]*`|"[^"\n]*"|[^;\n])+')
_SENTENCE_END = re.compile(r"\. (?=[A-Z])")
_COMMON_WORD = re.compile(r"(?!Python|Windows|Numba|Dask|Ray|Microsoft)[A-Z][a-z]*\b")


def clauses_of(fix: str) -> list[str]:
    return list(dict.fromkeys(filter(None, map(str.strip, _CLAUSE.findall(fix)))))


def laid_out(finding: Finding) -> Finding:
    summary, *rest = _SENTENCE_END.split(redact_foreign(finding.summary))
    if len(summary) > _LONGEST_SUMMARY and ": " in summary:
        summary, detail = summary.split(": ", 1)
        rest.insert(0, detail)
    causes = [s[0].lower() + s[1:] if _COMMON_WORD.match(s) else s for s in rest]
    first, *others = clauses_of(finding.fix) or [""]
    return replace(
        finding,
        summary=summary,
        evidence=tuple(map(redact_foreign, (*finding.evidence[:1], *causes, *finding.evidence[1:]))),
        fix="\n".join((first, *map(_as_a_later_line, others))),
    )


def _as_a_later_line(clause: str) -> str:
    if clause.startswith("or "):
        return f"alternatively, {clause[3:]}"
    return f"if that does not help, {clause}" if clause.startswith("run `gpuenv") else clause


def shortened(line: str) -> str:
    """A long line loses whole words from its middle, since a verdict is often at the end."""
    line = redact_foreign(line)  # first, since a secret is known by the label before it
    if len(line) <= _LONGEST_QUOTE:
        return line
    start = line[:100].rpartition(" ")[0]
    end = line[-135:].partition(" ")[2]
    return f"{start} ... {end}".strip() if start or end else f"{line[:_LONGEST_QUOTE]} ..."
