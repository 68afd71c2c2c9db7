"""An earlier release of gpuenv, taken from git, for the tests of compatibility with it."""

import os
import shutil
import sys

from support.commands import CHECKOUT, UV, gpuenv_json, run

COMMIT = "d3ad752e37eabf4ce1af3659cf58dc3dafb5bdd8"  # of 0.1
COMMIT_OF_0_2 = "2a4f529be953841a2614f3332c88edc8eb01ad18"


def why_no_history():
    if not shutil.which("git") or run("git", "cat-file", "-e", COMMIT, cwd=CHECKOUT, code=None).code:
        return f"this checkout lacks commit {COMMIT[:7]}; in a shallow clone, run `git fetch --unshallow`"
    return None


class OldRelease:
    """The commit's files, and an environment that holds its gpuenv with the dependencies that it pinned."""

    def __init__(self, folder, commit=COMMIT):
        self.checkout, self.python = folder / "checkout", folder / "venv/bin/python"
        self.checkout.mkdir()
        run("git", "archive", "--output", folder / "release.tar", commit, cwd=CHECKOUT)
        run("tar", "-xf", folder / "release.tar", "-C", self.checkout)
        run(UV, "venv", "--no-project", "--python", os.path.realpath(sys.executable), folder / "venv")
        install = (UV, "pip", "install", "--python", self.python)
        run(*install, "--require-hashes", "-r", self.checkout / "scripts/requirements/bootstrap.txt")
        run(*install, "--no-deps", "--no-build-isolation", "--no-cache", self.checkout)

    def gpuenv(self, *arguments, **options):
        return gpuenv_json(*arguments, command=(self.python, "-I", "-m", "gpuenv"), **options)
