"""Machines that are described in a file, and targets that are only a row."""

import json
import shutil

import pytest

from support.commands import CHECKOUT, gpuenv_json
from support.wheels import make_wheel, write


def test_detect_output_decides_for_another_machine(tmp_path):
    document = gpuenv_json("detect", code=None).report
    rocm = {"root": "/opt/rocm", "found_by": "/opt/rocm", "version": "7.0.2", "major": 7}
    gpus = [{"vendor": "amd", "name": "node", "arch": "gfx90a"}]
    document["machine"] |= {"gpus": gpus, "rocm": rocm, "cpu": "x86_64"}
    file = write(tmp_path / "node.json", json.dumps(document))
    report = gpuenv_json("install", "--machine", file, "--dry-run", cwd=tmp_path).report
    assert (report["target"], report["archs"]) == ("rocm7", ["gfx90a"])
    assert "apply roctx-coloured-ranges" in report["changes"]

    rocm["major"] = 6
    write(file, json.dumps(document))
    assert gpuenv_json("install", "--machine", file, cwd=tmp_path, code=1).errors == ["no-wheel"]
    assert gpuenv_json("detect", "--machine", file, code=1).report["machine"]["rocm"] == rocm
    assert not (tmp_path / ".venv").exists()

    gpus[0]["arch"] = 90
    write(file, json.dumps(document))
    assert "node.json: machine.gpus[0].arch" in gpuenv_json("detect", "--machine", file, code=2).out


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "distribution", "row", "machine"),
    [
        (
            "cuda14",
            "cupy-cuda14x",
            'vendor=NVIDIA, major=14, minimum_driver="640", capabilities=range(80, 141)',
            {
                "gpus": [{"vendor": "nvidia", "name": "made up", "arch": "sm_140"}],
                "nvidia_driver": {"version": "641.1"},
            },
        ),
        (
            "rocm8",
            "cupy-rocm-8-0",
            "vendor=AMD, major=8",
            {
                "gpus": [{"vendor": "amd", "name": "made up", "arch": "gfx1300"}],
                "rocm": {"root": "/opt/rocm", "found_by": "/opt/rocm", "major": 8},
            },
        ),
    ],
)
def test_a_made_up_target_is_one_row_and_one_lock(sandbox, tmp_path, name, distribution, row, machine):
    copy = tmp_path / "checkout"
    for folder in ("installer", "lockfiles", "patches"):
        shutil.copytree(CHECKOUT / folder, copy / folder)
    vendors, start = copy / "installer/gpuenv/_machine/vendors.py", "_TARGET_ROWS = (\n"
    write(
        vendors,
        vendors.read_text().replace(
            start, f'{start}    Target(name="{name}", distribution="{distribution}", {row}),\n'
        ),
    )
    wheel = make_wheel(distribution, "99.0.0", {"cupy/__init__.py": ""})
    sandbox.index.publish(wheel)
    write(copy / f"lockfiles/{name}.txt", wheel.requirement)

    node = write(
        tmp_path / "node.json",
        json.dumps({"schema": 1, "machine": {"system": "Linux", "cpu": "x86_64", **machine}}),
    )
    assert gpuenv_json("detect", "--machine", node, code=1).errors == ["no-wheel"]
    environ, options = (
        {**sandbox.env, "PYTHONPATH": copy / "installer"},
        ("--level=files", "--venv", sandbox.venv),
    )
    report = gpuenv_json("install", "--machine", node, *options, env=environ).report
    assert (report["target"], report["changes"]) == (name, [f"install {distribution} 99.0.0"])
    assert gpuenv_json("check", "--target", name, *options, env=environ).report["digest"] == report["digest"]
    gpuenv_json("lock", "audit", "--target", name, env=environ)
