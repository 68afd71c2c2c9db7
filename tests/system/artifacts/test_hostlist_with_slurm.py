"""Lists of nodes, compared with Slurm's own reading of them."""

import pytest

from gpuenv._fleet import hostlist
from support.commands import run
from support.wheels import write


@pytest.mark.slurm
@pytest.mark.parametrize("text", ["n[8-11]", "gpu[098-101,7],login1", "r[1-2]n[01-02]", "a,b0,b1"])
def test_lists_mean_what_they_mean_to_slurm(tmp_path, text):
    environ = {"SLURM_CONF": write(tmp_path / "slurm.conf", "ClusterName=test\nSlurmctldHost=localhost\n")}
    names = hostlist.expand(text)
    for form in (text, hostlist.compress(names)):
        assert sorted(run("scontrol", "show", "hostnames", form, env=environ).out.split()) == sorted(names)
