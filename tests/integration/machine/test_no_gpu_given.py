"""A container without GPUs on a host that has them. The driver's files are made from their descriptions."""

import json

import pytest

from support.commands import GPUENV, gpuenv_json
from support.wheels import write

HOST_WITH_GPUS = """mount -t tmpfs none /proc/driver && mkdir -p /proc/driver/nvidia/gpus/0 && cd /proc/driver/nvidia &&
echo 'NVRM version: NVIDIA UNIX x86_64 Kernel Module  580.65.06  Sun' >version &&
echo 'Model: NVIDIA H100' >gpus/0/information && cd - >/dev/null &&
mount -t tmpfs none "$0" && for name in null urandom; do touch "$0/$name" && mount --bind "/dev/$name" "$0/$name"; done &&
mount --rbind "$0" /dev && exec "$@" """


@pytest.mark.slow
def test_it_is_a_machine_with_no_gpu(real_venv, tmp_path):
    (tmp_path / "dev").mkdir()
    container = (
        "unshare",
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        HOST_WITH_GPUS,
        tmp_path / "dev",
        *GPUENV,
    )
    result = gpuenv_json("check", "--venv", real_venv("cuda12"), command=container)
    assert (result.report["level"], result.report["gpus"]) == ("compile", [])
    assert result.detail("smoke").endswith(
        "the host has NVIDIA GPUs, but the container was started without them"
    )

    detected = gpuenv_json("detect", command=container).report
    file = write(tmp_path / "machine.json", json.dumps(detected))
    assert gpuenv_json("detect", "--machine", file).report == detected
