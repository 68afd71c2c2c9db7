"""The tutorial works as typed, and prints what it shows."""

import re

import pytest

from support.commands import CHECKOUT, run
from support.manual import tutorial_blocks

END_OF_STEP = "=== end of step ==="
# What differs between machines, Python versions and runs.
VARIABLE = (
    r" \([\d.]+ s\)",
    r"sha256:\w+",
    r"[\d,]+ files",
    r"python3\.\d+",
    r"numpy [\d.]+",
)


def steps():
    """Each block of commands, with the output that the tutorial shows after it."""
    found = []
    for language, text in tutorial_blocks():
        if language == "sh":
            found.append((text, ""))
        else:
            found[-1] = (found[-1][0], text)
    return found


def stable_lines(output):
    lines = re.sub("|".join(VARIABLE), "", output).splitlines()
    return [line for line in lines if line.strip() not in ("", "...")]


@pytest.mark.slow
def test_the_tutorial_works_as_typed(tmp_path):
    venv, failures = tmp_path / "gpu", tmp_path / "failures"
    script = 'exec 2>&1\ntrap \'echo "$? $BASH_COMMAND" >> "$FAILURES"\' ERR\n'
    for commands, _ in steps():
        script += commands.replace("/tmp/gpu", str(venv)) + f"echo '{END_OF_STEP}'\n"
    environ = {"FAILURES": failures, "XDG_CACHE_HOME": tmp_path / "cache", "CUDA_VISIBLE_DEVICES": None}
    transcript = run("bash", "-c", script, cwd=CHECKOUT, env=environ).out.replace(str(venv), "/tmp/gpu")
    if re.search(r"passed +smoke", transcript):
        pytest.skip("the tutorial shows a machine with no GPU")

    assert failures.read_text().splitlines() == ["1 gpuenv check --level gpu", "1 gpuenv diagnose"], (
        transcript
    )
    outputs = transcript.split(END_OF_STEP)[:-1]
    for (commands, shown), printed in zip(steps(), outputs, strict=True):
        # Searching an iterator consumes it, so the lines must also come in the order shown.
        remaining = iter(stable_lines(printed))
        for line in stable_lines(shown):
            assert line in remaining, f"{commands}did not print {line!r}, but:\n{printed}"
    digests = re.findall(r"digest (sha256:\w+)", transcript)
    assert digests[0] == digests[-1]
    assert not venv.exists()
