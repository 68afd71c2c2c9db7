"""Kills, Ctrl-C, a full disk and a read-only one. GPUENV_KILLS and GPUENV_SMALL_KILLS count the random ones."""

import itertools
import os
import random
import shutil
import signal
import subprocess
import sys
import time

import pytest

from support.commands import CHECKOUT, GPUENV, gpuenv_json, require_user_namespaces, run
from support.faults import OPERATIONS, marked, operation
from support.wheels import make_wheel, write, write_patch

pytestmark = pytest.mark.slow
KILLS = {
    "real": int(os.environ.get("GPUENV_KILLS", "6")),
    "small": int(os.environ.get("GPUENV_SMALL_KILLS", "12")),
}
REAL = {"target": "rocm7", "distribution": "cupy-rocm-7-0", "old": "14.0.1", "new": "14.1.1"}


@pytest.fixture
def small(sandbox, monkeypatch):
    return two_releases(sandbox, monkeypatch)


def two_releases(sandbox, monkeypatch, more_files=()):
    """Of a small CuPy, each with a patch to two files."""
    sandbox.export(monkeypatch)
    for release in ("98.0.0", "99.0.0"):
        files = {
            f"cupy/{name}.py": f"# {release}\n" for name in ("__init__", "_version", "a", "b", release[:2])
        }
        wheel = make_wheel("cupy-cuda12x", release, files | dict(more_files))
        sandbox.index.publish(wheel)
        write(sandbox.catalog / f"lockfiles/cuda12-{release}.txt", wheel.requirement)
        write_patch(
            sandbox.catalog,
            f"for-{release}",
            wheel,
            {f"cupy/{n}.py": (f"# {release}\n", "mended\n") for n in "ab"},
        )
    return {
        "target": "cuda12",
        "distribution": "cupy-cuda12x",
        "old": "98.0.0",
        "new": "99.0.0",
        "catalogs": [sandbox.catalog],
    }


@pytest.mark.parametrize("name", OPERATIONS)
def test_a_kill_before_each_step(sandbox, small, name):
    work = operation(name, sandbox.venv, **small)
    for step in itertools.count(1):
        work.start()
        killer = (sys.executable, "-P", CHECKOUT / "tests/support/die_at_step.py", step, sandbox.venv)
        result = run(*killer, *work.arguments, env=marked(sandbox.venv), code=None)
        if result.code != -signal.SIGKILL:
            break
        print("killed before step", step)
        work.assert_recovers()
    assert (result.code, step > 2) == (0, True), result.text


def quick_digest(venv):
    result = gpuenv_json("check", "--quick", "--venv", venv, code=None) if venv.exists() else None
    return result.report["digest"] if result and result.code == 0 else None


@pytest.mark.parametrize("wheels", KILLS)
@pytest.mark.parametrize("name", OPERATIONS)
def test_kills_and_interrupts_at_random_instants(sandbox, monkeypatch, name, wheels):
    venv, chance = sandbox.venv, random.Random(name)
    large = {"cupy/large.so": "x" * 2**20}  # so that hashing takes a thread
    work = operation(name, venv, **REAL if wheels == "real" else two_releases(sandbox, monkeypatch, large))
    work.start()
    started = time.monotonic()
    run(*GPUENV, *work.arguments)
    duration, hits = time.monotonic() - started, 0
    while hits < -(-KILLS[wheels] // len(OPERATIONS)):
        work.start()
        number = signal.SIGINT if hits % 4 == 1 else signal.SIGKILL
        child = subprocess.Popen(
            [*GPUENV, *work.arguments], env=marked(venv), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
        )
        # The first part of a run only starts Python.
        time.sleep(duration * chance.uniform(0.3, 1))
        child.send_signal(number)
        child.communicate()
        if child.returncode:
            hits += 1
            duration *= 1.02  # or a long series would drift to the start of the run
            assert quick_digest(venv) in work.whole_states
            work.assert_recovers()
        else:
            duration *= 0.9
            assert duration > 0.01, f"{number.name} never stopped the run"


@pytest.fixture
def disk(sandbox):
    """Runs a command where `sandbox.folder/disk` is a file system of its own."""
    require_user_namespaces()
    if not shutil.which("mount"):
        pytest.skip("mount is not installed")
    (folder := sandbox.folder / "disk").mkdir()
    script = 'mount -t tmpfs none "$0" && echo mounted && read -r _'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"mounted\n"
        yield "nsenter", f"--target={holder.pid}", "--user", "--mount", "--preserve-credentials"


def test_a_disk_that_fills_at_any_point_or_is_read_only(sandbox, small, disk):
    folder = sandbox.folder / "disk"
    place = (f"--venv={folder}/venv", "--level=files")

    def install(release, code=0):
        options = ("--target=cuda12", "--cupy", release, "--catalog", sandbox.catalog, *place)
        return gpuenv_json("install", *options, command=(*disk, *GPUENV), code=code)

    def remount(option):
        run(*disk, "mount", "--options-mode=ignore", "-o", f"remount,{option}", folder)

    digests = {release: install(release).report["digest"] for release in ("99.0.0", "98.0.0")}
    remount("ro")
    assert "Read-only file system" in install("99.0.0", code=1).out
    assert install("98.0.0").report["digest"] == digests["98.0.0"]
    for spare in itertools.count(0, 8):
        remount("rw,size=64m")
        install("98.0.0")
        used = int(run(*disk, "df", "--output=used", "-k", folder).out.split()[-1])
        remount(f"size={used + spare}k")
        if (result := install("99.0.0", code=None)).code == 0:
            break
        assert "No space left" in result.out
        checked = gpuenv_json("check", *place, command=(*disk, *GPUENV), code=None)
        assert checked.code or checked.report["digest"] in digests.values()
        remount("size=64m")
        assert install("99.0.0").report["digest"] == digests["99.0.0"]
    assert spare > 0
