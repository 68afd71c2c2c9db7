"""The commands and links that the docs show, and the command line's own help."""

import argparse
import json
import re
import sys
from pathlib import Path

import pytest

from gpuenv.cli.parser import build_parser
from support.commands import CHECKOUT, UV, gpuenv, gpuenv_json, run
from support.sandbox import pyproject
from support.wheels import make_wheel, write

PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").glob("*.md"))]
# These need more than a shell, and run in the tests named.
ELSEWHERE = {
    "docker ": "test_images.py",
    "sbatch ": "test_slurm.py",
    "scripts/bootstrap.sh": "test_packaging.py",
    "scripts/test.sh": "test_manual.py",
    "scripts/rocm-lab ": "test_rocm.py",
    ".tools/bin/python scripts/sweep": "test_sweep.py",
    "scripts/hardware-check ": "test_hardware.py",
}
# No GPU is visible, a log always shows a failure, and python3 has no CuPy.
FAIL_HERE = ("--level gpu", "--log ", "--python python3")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(page):
    return [
        line
        for block in blocks(page, "sh")
        for line in block.splitlines()
        if not line.startswith(tuple(ELSEWHERE))
    ]


@pytest.fixture
def reader(tmp_path, monkeypatch):
    """A folder with the project, environment and files that the pages speak of."""
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{tmp_path}/bin", prepend=":")
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "bin/srun", '#!/bin/sh\n# STAND-IN for srun.\nexec "$@"\n').chmod(0o755)
    write(tmp_path / "pyproject.toml", pyproject("study", ["six==1.17.0"], buildable=False))
    run(UV, "lock")
    report = gpuenv_json("install", "--target=cuda12", "--level=files").report
    run(UV, "pip", "install", "--python=.venv", "six==1.17.0")
    for number in range(1, 65):
        write(tmp_path / f"reports/{number}.json", json.dumps(report | {"node": f"n{number:02}"}))
    write(tmp_path / "job.log", "The mask must be a 64-bit integer")
    wheel = make_wheel("alpha")
    for folder, file in (("old", wheel), ("new", wheel.repacked())):
        write(tmp_path / folder / file.filename, "").write_bytes(file.content)
    return {
        "NAME.whl": wheel.filename,
        "/tmp/": "./",
        "/shared/": "./",
        "~/": "./",
        "--python 3.12": f"--python 3.{sys.version_info.minor}",
    }


@pytest.mark.parametrize(
    "page", [page for page in PAGES if commands(page) or blocks(page, "python")], ids=lambda page: page.name
)
def test_the_commands_of_a_page_run(reader, page):
    for command in commands(page):
        for shown, here in reader.items():
            command = command.replace(shown, here)
        result = run("bash", "-c", command, code=int(any(words in command for words in FAIL_HERE)))
        assert "Traceback" not in result.err
    for program in blocks(page, "python"):
        assert run(sys.executable, "-c", program).out.startswith("True")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings
        ]


def parsers(parser):
    yield parser
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for child in action.choices.values():
                yield from parsers(child)


def test_every_option_has_help_and_is_in_the_manual():
    manual = "".join(page.read_text() for page in PAGES)
    for parser in parsers(build_parser()):
        assert parser.description in " ".join(parser.format_help().split())
        for action in parser._actions:
            assert action.help or isinstance(action, argparse._SubParsersAction), (parser.prog, action.dest)
            assert not action.option_strings or any(option in manual for option in action.option_strings), (
                action.option_strings
            )


def test_bash_completes_commands_options_and_choices(tmp_path):
    script = write(tmp_path / "completion", gpuenv("completion", "bash").out)

    def completed(*words):
        program = (
            'source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _shtab_gpuenv; echo "${COMPREPLY[*]}"'
        )
        return run("bash", "-c", program, script, "gpuenv", *words).out.split()

    assert completed("check", "--venv", str(tmp_path / "comp")) == [str(script)]
    assert completed("dia") == ["diagnose"]
    assert completed("check", "--qui") == ["--quiet", "--quick"]
    assert completed("install", "--target", "ro") == ["rocm7"]
