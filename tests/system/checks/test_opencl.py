"""PyOpenCL on PoCL, which really runs the stencil on the CPU. With it, the profile and the timeline."""

import json
import os
import re

import pytest

from support.commands import create_conda_prefix, gpuenv, gpuenv_json
from support.frameworks import lock_of, slices_of

ON_POCL = {"PYOPENCL_CTX": "portable"}

pytestmark = pytest.mark.conda


@pytest.fixture(scope="module", autouse=True)
def _pocl(tmp_path_factory):
    """conda-forge's, since the one on PyPI does not know recent processors."""
    prefix = create_conda_prefix(tmp_path_factory.mktemp("pocl") / "conda", "pocl-cpu")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OCL_ICD_VENDORS", str(prefix / "etc/OpenCL/vendors"))
        yield


def install(folder, *requirements):
    gpuenv_json(
        "install", "--lock", lock_of(folder, *requirements), "--level=files", "--venv", folder / "venv"
    )
    return folder / "venv"


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    return install(tmp_path_factory.mktemp("opencl"), "pyopencl")


def check(venv, *arguments, env=None, **options):
    return gpuenv_json("check", "--venv", venv, *arguments, env={**ON_POCL, **(env or {})}, **options)


def test_it_passes_with_real_times_and_proves_no_gpu(venv, tmp_path):
    home, timeline = tmp_path / "home", tmp_path / "my timeline.json"
    home.mkdir()
    result = check(
        venv, "--timeline", timeline, env={"HOME": home, "XDG_CACHE_HOME": None, "PYTHONOPTIMIZE": 2}
    )
    assert (result.report["level"], result.statuses["opencl"]) == ("files", "passed")
    assert "Portable Computing Language); that is no GPU" in result.detail("opencl")
    assert "confirmed" not in result.out
    assert (result.report["profile_command"], list(home.iterdir())) == (None, [])

    (profile,) = result.report["profiles"]
    (kernel,) = profile["kernels"]
    launches = [event for event in slices_of(timeline.read_text()) if event["cat"] == "kernel"]
    durations = [round(event["dur"] * 1000) for event in launches]
    assert {event["name"] for event in launches} == {kernel["name"]} == {"gpuenv_stencil"}
    assert (kernel["calls"], kernel["min_ns"], kernel["max_ns"]) == (5, min(durations), max(durations))
    assert len(set(durations)) > 1
    traffic = 4 * (2000 * 1950 + 1998 * 1948)
    assert kernel["gigabytes_per_second"] == pytest.approx(traffic / kernel["mean_ns"], abs=0.001)


def test_it_does_not_reach_level_gpu(venv):
    result = check(venv, "--level=gpu", code=1)
    assert (result.statuses["opencl"], result.errors) == ("passed", ["level-out-of-reach"])


def test_the_terminal_shows_the_kernel_under_its_range(venv):
    text = gpuenv("check", "--venv", venv, env=ON_POCL).out
    assert re.search(r"kernel +calls +min +mean +max +GB/s\n +gpuenv_stencil +5 ", text)
    assert re.search(r"\n  gpuenv-opencl +\|=.*\n    gpuenv_stencil +\|.*#", text)


def test_a_wrong_kernel_fails(venv):
    wrong = {**ON_POCL, "PYOPENCL_BUILD_OPTIONS": "-Dget_global_id=get_local_id"}
    result = check(venv, env=wrong, code=1)
    assert (result.statuses["opencl"], result.errors) == ("failed", ["framework-wrong-values"])
    last_line = gpuenv("check", "--venv", venv, env=wrong, code=1).out.splitlines()[-1]
    assert last_line == "Not proven: opencl failed. No other check did."


@pytest.mark.parametrize(
    ("environ", "finding"),
    [
        ({"PYOPENCL_CTX": "no such platform"}, "opencl-bad-choice"),
        ({"PATH": os.devnull}, "opencl-no-linker"),
        ({"PYOPENCL_BUILD_OPTIONS": "-Drows=+"}, "unexplained"),
    ],
)
def test_what_stops_it_is_named(venv, environ, finding):
    assert check(venv, env=environ, code=1).errors == [finding]


def test_without_a_driver_it_is_not_checked(tmp_path):
    (tmp_path / "vendors").mkdir()
    environ = {"OCL_ICD_VENDORS": tmp_path / "vendors", "PYOPENCL_CTX": None}
    result = check(install(tmp_path, "pyopencl"), env=environ)
    assert result.statuses["opencl"] == "not-checked"
    assert "conda-forge's pocl" in result.finding("opencl-no-device")["fix"]


def test_level_files_runs_no_framework_and_replaces_an_old_timeline(venv, tmp_path):
    timeline = tmp_path / "timeline.json"
    timeline.write_text('{"traceEvents": ["of an earlier run"]}')
    result = check(venv, "--level=files", "--timeline", timeline)
    assert "opencl" not in result.statuses
    assert result.finding("timeline-empty")["severity"] == "warning"
    assert json.loads(timeline.read_text())["traceEvents"] == []


def test_install_writes_the_timeline_too_but_not_in_a_dry_run(venv, tmp_path):
    timeline = tmp_path / "timeline.json"
    arguments = (
        "install",
        "--lock",
        venv.parent / "requirements.txt",
        "--venv",
        venv,
        "--timeline",
        timeline,
    )
    gpuenv_json(*arguments, "--dry-run", env=ON_POCL)
    assert not timeline.exists()
    gpuenv_json(*arguments, env=ON_POCL)
    assert len(slices_of(timeline.read_text())) == 10


def test_a_full_disk_keeps_the_report(venv):
    result = check(venv, "--timeline=/dev/full", code=1)
    assert (result.statuses["opencl"], result.errors) == ("passed", ["timeline-not-written"])


def test_twice_verbose_times_each_step_and_child(venv):
    result = check(venv, "-vv")
    entered = re.findall(r"^ *\d+ ms  >> (step: .*|child \d+)", result.err, re.MULTILINE)
    left = re.findall(r"^ *\d+ ms  << (step: .*|child \d+).* \(\d+\.\d{3} s\)$", result.err, re.MULTILINE)
    assert sorted(entered) == sorted(left)
    assert re.search(r">> step: checking pyopencl.*opencl_stencil.*<< child.*<< step", result.err, re.DOTALL)
    assert ">>" not in check(venv, "-v").err
