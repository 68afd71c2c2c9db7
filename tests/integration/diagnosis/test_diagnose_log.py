"""`diagnose --log` and `--markdown`, on real and on large logs."""

import os
import re
import subprocess
import sys
import tracemalloc

import pytest

from gpuenv._catalog.catalog import load_catalog
from gpuenv._logs.explain import explain_log
from gpuenv._logs.reader import read_log
from support.commands import GPUENV, gpuenv, gpuenv_json, run
from support.logs import dressed
from support.wheels import allowlist_entry, make_wheel, write, write_allowlist

CATALOG = load_catalog()


@pytest.mark.parametrize("tool", ["uv", pytest.param("pip", marks=pytest.mark.slow)])
def test_a_real_hash_mismatch_is_looked_up(sandbox, tool):
    old = make_wheel("alpha")
    new = old.repacked()
    sandbox.index.publish(new)
    requirements = write(
        sandbox.folder / "requirements.txt", f"alpha==1.0 --hash={old.hash} --hash=sha256:{'0' * 64}\n"
    )
    run(os.path.realpath(sys.executable), "-m", "venv", *(["--without-pip"] * (tool == "uv")), sandbox.venv)
    if tool == "uv":
        failed = sandbox.uv("pip", "install", "--python", sandbox.venv, "-r", requirements, code=1)
    else:
        failed = run(
            sandbox.venv / "bin/pip",
            "--isolated",
            "install",
            "-i",
            sandbox.index.url,
            "-r",
            requirements,
            code=1,
        )
    log = sandbox.folder / "log"
    log.write_text(dressed(failed.text, ["CI", "colour"], 50), encoding="utf-16")

    def finding():
        (only,) = gpuenv_json("diagnose", "--log", log, "--catalog", sandbox.catalog, code=1).report[
            "findings"
        ]
        return only

    assert finding()["id"] == "unvouched-wheel"
    assert finding()["summary"].startswith("alpha")
    assert {f"served: {new.hash}", f"locked: {old.hash}"} < set(finding()["evidence"])
    write_allowlist(sandbox.catalog, allowlist_entry(old, new))
    assert finding()["id"] == "republished-wheel"
    write_allowlist(sandbox.catalog, allowlist_entry(old, new, "bad"))
    assert "calls bad" in finding()["summary"]


def test_the_amd_cupy_mismatch_from_standard_input():
    (entry,) = CATALOG.allowlist
    # In uv's layout, with the hashes that icon4py reported.
    log = f"Hash mismatch for `amd-cupy==13.5.1`\n\nExpected:\n  {entry.locked}\n\nComputed:\n  {entry.served}\n"
    done = subprocess.run([*GPUENV, "diagnose", "--log", "-"], input=log, capture_output=True, text=True)
    assert (done.returncode, "republished (rebuilt)" in done.stdout) == (1, True)


@pytest.mark.slow
@pytest.mark.parametrize("line_end", ["\n", " "])
def test_a_large_log_is_read_in_bounded_memory(tmp_path, line_end):
    piece = f"{'x' * 1023}{line_end}" * 1024
    with (tmp_path / "log").open("w") as log:
        # The message lies across two of the pieces that are read.
        log.writelines([piece] * 14 + [piece[10:], "The mask must be a 64-bit integer\n"] + [piece] * 15)
    tracemalloc.start()
    findings = explain_log(read_log(tmp_path / "log"), CATALOG)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert ([finding.id for finding in findings], peak < 10 * 2**20) == (["known-defect"], True)


def test_markdown_keeps_text_as_text_and_secrets_out(tmp_path):
    lines = [
        "error in /scratch/homes/jdoe/work and /home/other/x, run by jdoe",
        "error at https://me:hunter22@example.org/simple?key=s3cret",
        "error: password=swordfish Authorization: Bearer abcdef DB_PASS=hunter22 curl -u bob:hunter22",
        "error with opaque-value-1 ``` <b> @team",
    ]
    user = {"HOME": "/scratch/homes/jdoe", "USER": "jdoe", "MY_TOKEN": "opaque-value-1"}
    out = gpuenv(
        "diagnose", "--markdown", "--log", write(tmp_path / "log", "\n".join(lines)), env=user, code=1
    ).out
    assert re.findall("jdoe|other|hunter22|s3cret|swordfish|abcdef|opaque", out) == []
    assert re.search(r"^````text\n.*~/work.*``` <b> @team.*\n````$", out, re.DOTALL | re.MULTILINE)
