"""Runs gpuenv and uv as a user would."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from uv import find_uv_bin

CHECKOUT = Path(__file__).resolve().parents[2]
GPUENV = (sys.executable, "-m", "gpuenv")
UV = find_uv_bin()
# What `run` starts in place of GPUENV. The coverage plugin replaces it.
gpuenv_launcher = GPUENV


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def text(self):
        return self.out + self.err

    @property
    def report(self):
        return json.loads(self.out)

    @property
    def statuses(self):
        return {check["id"]: check["status"] for check in self.report["checks"]}

    @property
    def patches(self):
        return {patch["id"]: patch["state"] for patch in self.report["patches"]}

    @property
    def errors(self):
        return [finding["id"] for finding in self.report["findings"] if finding["severity"] == "error"]

    def detail(self, check_id):
        return next(check["detail"] for check in self.report["checks"] if check["id"] == check_id)

    def findings(self, finding_id):
        return [finding for finding in self.report["findings"] if finding["id"] == finding_id]

    def finding(self, finding_id):
        (finding,) = self.findings(finding_id)
        return finding


def environ_with(variables):
    """This process's environment with these variables, as text for a child. A None unsets."""
    return {name: str(value) for name, value in {**os.environ, **variables}.items() if value is not None}


def run(*command, env=None, cwd=None, code=0):
    """`code` is the exit code that the test expects; None accepts any. A None in `env` unsets."""
    if command[0] in ("gcc", "openssl") and not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    if command[0] == "unshare" and command[1] in ("--user", "--map-root-user"):
        require_user_namespaces()
    if command[: len(GPUENV)] == GPUENV:
        command = (*gpuenv_launcher, *command[len(GPUENV) :])
    environ = environ_with(env or {})
    done = subprocess.run(
        list(map(str, command)), env=environ, cwd=cwd, capture_output=True, text=True, timeout=900
    )
    result = Result(done.returncode, done.stdout, done.stderr)
    assert code in (None, result.code), result.text
    return result


def gpuenv(*arguments, command=GPUENV, **options):
    result = run(*command, *arguments, **options)
    assert "Traceback" not in result.err, result.err
    return result


def gpuenv_json(*arguments, **options):
    result = gpuenv(*arguments, "--json", **options)
    assert result.report["ok"] == (result.code == 0)
    return result


def require_user_namespaces():
    """Containers and some distributions forbid them."""
    trial = ["unshare", "--map-root-user", "--mount", "true"]
    if not shutil.which("unshare") or subprocess.run(trial, capture_output=True).returncode:
        pytest.skip("this machine does not allow user namespaces")


def require_wheel(cupy_release):
    release = tuple(map(int, str(cupy_release).split(".")[:2]))
    if release < {13: (13, 4), 14: (14, 0)}.get(sys.version_info.minor, ()):
        pytest.skip(f"CuPy {cupy_release} has no wheel for this Python")


def site_of(venv):
    return next(Path(venv).glob("lib/python3*/site-packages"))


def snapshot(folder):
    return {
        path: path.read_bytes()
        for path in Path(folder).rglob("*")
        if path.is_file() and not path.is_symlink()
    }


def rewrite(path, content):
    """As `sed -i` does it: a new file, so that uv's cache stays as it is."""
    path.unlink()
    path.write_bytes(content)


def build_library(source, output, *options):
    output.parent.mkdir(parents=True, exist_ok=True)
    run("gcc", "-shared", "-fPIC", *options, "-o", output, CHECKOUT / "tests/standins" / source)
    return output


def commands_with_credentials(result):
    """Of the commands in a -v log, which masks credentials, those that would show some in the process list."""
    commands = [line for line in result.err.splitlines() if line.startswith("run: ")]
    assert commands
    return [command for command in commands if "****" in command]


def follow(finding, env, more=""):
    """Runs the printed fix as it stands."""
    line = finding["fix"][finding["fix"].index("gpuenv ") :]
    return run(
        "sh", "-c", f'gpuenv() {{ "$0" -m gpuenv "$@"; }}; {line} {more}', sys.executable, env=env, code=None
    )


def git(folder, *arguments):
    identity = ("-c", "user.name=test", "-c", "user.email=test@localhost")
    return run("git", *identity, *arguments, cwd=folder).out.strip()


def commit(folder):
    for command in ("init -b trunk", "add .", "commit -m all"):
        git(folder, *command.split())
    return git(folder, "rev-parse", "HEAD")


def create_conda_prefix(prefix, *arguments):
    options = ("--yes", "--quiet", "--override-channels", "--channel=conda-forge", "--prefix", prefix)
    run("micromamba", "create", *options, *arguments, env={"CONDA_OVERRIDE_CUDA": "12.9"})
    return prefix
