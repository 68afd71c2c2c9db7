"""Merging the reports of many nodes, which are made with gpuenv's own type."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuenv._fleet import hostlist
from gpuenv.errors import InputError
from gpuenv.fleet.merge import merge_reports
from gpuenv.report import Check
from support.node_reports import USUAL, text_of
from support.wheels import sha256, write


@pytest.fixture
def folder(tmp_path):
    for node in ("n1", "n2", "n10"):
        write(tmp_path / f"{node}.json", text_of(node))
    return tmp_path


@pytest.mark.parametrize(
    ("changes", "finding", "ok"),
    [
        ({"digest": sha256(b"other")}, "odd-digest", False),
        ({"level": "compile"}, "odd-level", False),
        ({"driver": "NVIDIA 570.1"}, "odd-driver", True),
        ({"gpus": USUAL.gpus[:3]}, "odd-gpus", True),
    ],
)
def test_a_node_that_passes_and_differs_is_odd(folder, changes, finding, ok):
    write(folder / "n3.json", text_of("n3", **changes))
    fleet = merge_reports(files=[folder])
    assert (fleet.odd, fleet.ok, [found.id for found in fleet.findings]) == (("n3",), ok, [finding])
    tied = merge_reports(files=[folder / "n1.json", folder / "n3.json"])
    assert (tied.odd, tied.ok) == (("n1", "n3"), ok)
    assert "no majority" in tied.findings[0].summary


def test_the_api_takes_paths_as_text(folder):
    assert merge_reports(files=[str(folder)]).reported == merge_reports(files=str(folder)).reported == 3


def test_neither_a_second_report_nor_the_word_ok_hides_a_failure(folder):
    failed = text_of("n1", checks=(Check("smoke", "failed", ""),)).replace('"ok": false', '"ok": true')
    write(folder / "earlier.json", failed)
    fleet = merge_reports(files=[folder, folder / "n2.json"])
    assert (fleet.ok, fleet.reported, fleet.odd) == (False, 3, ("n1",))
    assert [finding.summary[-16:] for finding in fleet.findings] == ["n1: smoke failed", "eport counts: n1"]


def test_nodes_are_matched_without_their_domain_and_strangers_are_named(folder):
    write(folder / "any name.json", text_of("n3.cluster.example"))
    write(folder / "n4.json", text_of(""))
    fleet = merge_reports(files=[folder], nodes="n[1-4]")
    assert (fleet.ok, fleet.silent, fleet.findings[0].summary) == (True, (), "n10: not in --nodes")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (text_of("n3")[:300], "is cut short"),
        (text_of("n3")[:-3], "is cut short"),
        (text_of("n1") + text_of("n3")[:40], "is cut short"),
        ("", "is empty"),
        ("\0" * 512, "is empty"),
        ("sh: gpuenv: not found\n", "it begins 'sh: gpuenv: not found'"),
        (text_of("n3").replace('"ok": true', '"ok": yes'), "is not valid JSON"),
        ('{"schema": 1, "ok": true, "machine": {}}', "is not a report of"),
        ("[" * 100_000, "holds no JSON report"),
        (text_of("n3").replace('"schema": 1', '"schema": 2'), "newer than this gpuenv"),
        (text_of("n3", gpus=(1,)), "gpus[0]: expected text"),
        (text_of("n3", level=None), "proves nothing"),
        (text_of("n3", checks=USUAL.checks[:-1]), "does not show that trace passed"),
    ],
    ids=lambda value: value[:30] if value.strip("\0")[:1].isalpha() else "",
)
def test_a_file_that_is_no_use_is_named_and_the_rest_is_merged(folder, text, words):
    write(folder / "n3.json", text)
    fleet = merge_reports(files=[folder], nodes="n[1-3,10]")
    (unusable,) = fleet.unusable
    assert (fleet.exit_code, fleet.reported, fleet.silent) == (1, 3, ("n3",))
    assert unusable.problem.startswith(str(folder / "n3.json"))
    assert words in unusable.problem


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("form", ["... importing CuPy\n{}[prolog] done\n{}", "[{},{}]"])
def test_reports_in_one_file_and_as_windows_saves_them(tmp_path, encoding, form):
    text = form.format(text_of("n1"), text_of("n2")).replace("\n", "\r\n")
    (tmp_path / "job.out").write_bytes(text.encode(encoding))
    fleet = merge_reports(files=[tmp_path / "job.out"], nodes="n1 n2")
    assert (fleet.level, fleet.findings) == ("gpu", ())


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["id", "status", "severity"]), inner)
    ),
    max_leaves=6,
)


@given(key=st.sampled_from(sorted(USUAL.to_json())), value=JSON)
def test_any_value_in_a_report_gives_a_result_or_a_clear_error(tmp_path_factory, key, value):
    file = write(tmp_path_factory.getbasetemp() / "any.json", json.dumps(USUAL.to_json() | {key: value}))
    fleet = merge_reports(files=[file], nodes="n1")
    assert fleet.reported + len(fleet.unusable) == 1


@given(st.integers(0, len(text_of("n1")) - 2))
def test_no_beginning_of_a_report_passes(tmp_path_factory, length):
    file = write(tmp_path_factory.getbasetemp() / "cut.json", text_of("n1")[:length])
    with pytest.raises(InputError) as raised:
        merge_reports(files=[file])
    assert raised.value.findings[0].evidence[0].endswith("is cut short" if length else "is empty")


@given(st.sets(st.from_regex(r"(n|gpu-|r[12]n)(0{0,2}(8|9|10|11|99|100))?", fullmatch=True), min_size=1))
def test_a_compressed_list_expands_to_the_same_nodes(names):
    assert sorted(hostlist.expand(hostlist.compress(names))) == sorted(names)


@given(st.text("n01-,[] ", max_size=10))
def test_any_list_gives_names_or_a_clear_error(text):
    try:
        names = hostlist.expand(text)
    except ValueError as error:
        assert str(error).startswith(("its brackets", "it names", "expected a number"))  # noqa: PT017
    else:
        assert all(name and not set(name) & set("[], ") for name in names)


def test_a_report_that_is_cut_short_hides_none_that_follow_it(tmp_path):
    log = write(tmp_path / "job.out", f"{text_of('n1')}\n{text_of('n2')[:300]}\n{text_of('n3')}")
    merged = merge_reports(files=[log], nodes="n[1-3]").to_json()
    assert (list(merged["silent"]), merged["reported"]) == (["n2"], 2)


@pytest.mark.parametrize("labels", [("0: ", "1: "), (" 9: ", "10: "), ("P0 0: ", "P1 0: ")])
def test_the_mixed_lines_of_srun_label_are_sorted_by_task(tmp_path, labels):
    reports = [text_of("n1").splitlines(), text_of("n2", digest=sha256(b"other")).splitlines()]
    mixed = [
        label + line
        for lines in zip(*reports, strict=True)
        for label, line in zip(labels, lines, strict=True)
    ]
    mixed.insert(5, "srun: a note of Slurm's own")
    fleet = merge_reports(files=[write(tmp_path / "job.out", "\n".join(mixed))])
    assert (fleet.odd, [found.id for found in fleet.findings]) == (("n1", "n2"), ["odd-digest"])


def test_a_stray_line_in_a_task_s_report_is_named_by_task_and_line(tmp_path):
    lines = [f"{task}: {line}" for task in (0, 1) for line in text_of(f"n{task}").splitlines()]
    lines.insert(-3, "1: a warning")
    fleet = merge_reports(files=[write(tmp_path / "job.out", "\n".join(lines))])
    (unusable,) = fleet.unusable
    assert fleet.reported == 1
    assert "task 1 in" in unusable.problem
    assert f"line {lines.index('1: a warning') + 1} of the file" in unusable.problem
