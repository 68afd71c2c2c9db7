"""`gpuenv report`, run as a command."""

import pytest

from gpuenv.report import Finding
from support.commands import gpuenv, gpuenv_json, rewrite
from support.node_reports import text_of
from support.wheels import make_wheel, write


@pytest.fixture
def folder(tmp_path):
    for node in ("n1", "n2", "n10"):
        write(tmp_path / f"{node}.json", text_of(node))
    return tmp_path


@pytest.mark.slow
def test_real_reports_are_grouped_and_the_damaged_node_is_named(sandbox, tmp_path):
    sandbox.lock(make_wheel("alpha"))
    sandbox.install()
    for node, code in (("n1", 0), ("n2", 0), ("n3", 1)):
        if code:
            rewrite(sandbox.site / "alpha/__init__.py", b"")
        arguments = ("check", "--level=files", "--venv", sandbox.venv)
        result = gpuenv_json(*arguments, env={"SLURMD_NODENAME": node}, code=code)
        write(tmp_path / f"reports/{node}.json", result.out)
    result = gpuenv_json("report", tmp_path / "reports", "--nodes=n[1-4]", code=1)
    assert [group["nodes"] for group in result.report["groups"]] == [["n1", "n2"], ["n3"]]
    assert (result.report["odd"], result.report["silent"], result.report["level"]) == (["n3"], ["n4"], None)
    assert result.errors == ["files-damaged", "nodes-silent"]
    assert result.finding("files-damaged")["summary"].startswith("n3: the install is damaged: in alpha 1.0,")


def test_equal_nodes_pass_and_the_last_line_says_what_was_not_seen(folder):
    verdict = "Proven to level gpu on 3 nodes, with one digest."
    lines = gpuenv("report", folder, "--nodes", "n[1-2,10]").out.splitlines()
    assert lines[:2] == [
        "passed  3 nodes: n[1-2,10]",
        "        level gpu; driver NVIDIA 580.1; GPUs 4 x Test GPU sm_90",
    ]
    assert lines[-1] == verdict
    assert gpuenv("report", "-q", *folder.iterdir()).out.startswith(f"{verdict} Without --nodes")


def test_what_nodes_say_stays_text_and_a_long_result_is_cut(folder):
    for number in range(30):
        error = Finding("unexplained", "error", f"\x1b[2J{number} https://me:secret@host.example")
        write(folder / f"x{number}.json", text_of(f"x{number}", findings=(error,)))
    text = gpuenv("report", folder, code=1).out
    assert "\x1b" not in text
    assert "secret" not in text + gpuenv_json("report", folder, code=1).out
    assert "and 11 more groups" in text
    assert "Odd: x[0-29]." in text


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["missing.json"], "no file or folder missing.json"),
        (["."], "no report to merge"),
        ([".", "--nodes="], "names no node"),
        ([".", "--nodes=n[1-4"], "brackets"),
        ([".", "--nodes=n[4-1]"], "rising range"),
        ([".", "--nodes=n[1-9999]x[1-9999]"], "more than 1,000,000"),
    ],
)
def test_bad_usage_exits_2(tmp_path, arguments, words):
    assert words in gpuenv_json("report", *arguments, cwd=tmp_path, code=2).out
