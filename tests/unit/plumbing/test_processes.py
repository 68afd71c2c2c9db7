"""Child processes and threads."""

import os
import select
import subprocess
import sys

import pytest

from gpuenv._support import process
from gpuenv._support.parallel import attempt_all, map_in_threads
from gpuenv.errors import failure


def test_no_python_code_runs_between_fork_and_exec(monkeypatch):
    """With threads running, as they do in `check`, that can deadlock."""
    started, popen = [], subprocess.Popen
    monkeypatch.setattr(
        subprocess, "Popen", lambda *command, **options: started.append(options) or popen(*command, **options)
    )
    assert map_in_threads(lambda word: process.run(["echo", word]).stdout, "ab", threads=2) == ["a\n", "b\n"]
    assert [options.get("preexec_fn") for options in started] == [None, None]


def test_children_and_grandchildren_die_when_gpuenv_is_killed():
    script = "sleep 600 & echo $$ $! >&2; wait"
    program = f"from gpuenv._support import process; process.run(['sh', '-c', {script!r}], on_stderr=print)"
    with subprocess.Popen([sys.executable, "-u", "-c", program], stdout=subprocess.PIPE) as parent:
        family = [os.pidfd_open(int(pid)) for pid in parent.stdout.readline().split()]
        assert select.select(family, [], [], 0)[0] == []
        parent.kill()
    assert [select.select([member], [], [], 60)[0] for member in family] == [[family[0]], [family[1]]]


def test_results_keep_their_order_and_the_first_failure_is_raised():
    assert map_in_threads(lambda number: number * 2, range(50), threads=4) == list(range(0, 100, 2))
    with pytest.raises(ValueError, match="'x'"):
        map_in_threads(int, ["1", "x", "y"], threads=3)


def test_attempt_all_tells_every_failure():
    def work(number):
        if number % 2:
            raise failure("odd", str(number))
        return number

    results, errors = attempt_all(work, range(5))
    assert (results, list(map(str, errors))) == ([0, 2, 4], ["1", "3"])
