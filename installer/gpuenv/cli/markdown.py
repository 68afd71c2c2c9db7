"""A report to paste into a bug tracker, without what identifies or authenticates the user."""

import contextlib
import os
import platform
import pwd
import re
from collections.abc import Iterator

from gpuenv import __version__
from gpuenv._support.secrets import redact_foreign
from gpuenv._support.text import printable
from gpuenv.cli.terminal import Line, plain_text
from gpuenv.cli.views import finding_lines, verdict
from gpuenv.report import Report

_ANY_HOME = re.compile(r"(/home/|/[Uu]sers/|\\Users\\)[^/\\\s:'\"]+")


def markdown_lines(report: Report) -> Iterator[Line]:
    facts = {
        "gpuenv": __version__,
        "CuPy": report.cupy,
        "environment": report.environment,
        "Python": report.python,
        "system": None if report.log else platform.platform(),
        "driver": report.driver,
        "GPUs": ", ".join(report.gpus),
        "digest": report.digest,
    }
    sections = {
        "gpuenv diagnose": [
            verdict(report)[0],
            *(f"{name + ':':<13}{value}" for name, value in facts.items() if value),
        ],
        "Findings": [plain_text(line) for line in finding_lines(report.findings)],
        "Checks": [f"{check.status:<12}{check.id:<11}{check.detail}" for check in report.checks],
        "Patches": [f"{patch.state:<12}{patch.id}" for patch in report.patches],
        "Changes": list(report.changes),
    }
    for title, lines in sections.items():
        if lines:
            # Inside a fence that is longer than any run of backticks, everything is plain text.
            body = [printable(anonymised(line)) for line in lines]
            fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", "".join(body))))
            yield from ((text,) for text in (f"### {title}", "", f"{fence}text", *body, fence, ""))


def anonymised(text: str) -> str:
    text = redact_foreign(text)
    homes, users = {os.environ.get("HOME", "")}, {os.environ.get(name, "") for name in ("USER", "LOGNAME")}
    with contextlib.suppress(KeyError):
        account = pwd.getpwuid(os.getuid())
        homes.add(account.pw_dir)
        users.add(account.pw_name)
    folders = {form.rstrip("/") for home in homes if home for form in (home, os.path.realpath(home))}
    for home in sorted(filter(None, folders), key=len, reverse=True):
        text = re.sub(rf"(?<![\w/]){re.escape(home)}(?![\w.-])", "~", text)
    text = _ANY_HOME.sub(r"\1USER", text)
    # `root` is nobody in particular, and is also a word that findings use.
    for user in users - {"", "root"}:
        text = re.sub(rf"(?<![^\W_]){re.escape(user)}(?![^\W_])", "USER", text)
    return text
