"""A catalog's defect says itself when a log shows it."""

import re
import shutil

import pytest

from gpuenv._catalog.catalog import SHIPPED, load_catalog
from gpuenv._logs.explain import explain_log
from gpuenv.errors import InputError
from support.wheels import write

ADVISORY = """schema = 1
summary = "Alpha bends its widgets"
symptom = "the widget is bent"
{}
[[affects]]
distributions = ["alpha"]
versions = ["1.0"]
"""
CONDITIONS = (
    '[conditions]\nvendor = "amd"\nnear = ["bend", "fold"]\nnote = "so does beta"\nadvice = "straighten it"\n'
)
BENT = 'File "run.py", line 1, in {}\nValueError: the widget is bent'


def catalog_with(folder, conditions):
    write(folder / "patches/bent/advisory.toml", ADVISORY.format(conditions))
    return load_catalog([folder])


@pytest.mark.parametrize(
    ("conditions", "log", "cause"),
    [
        ("", BENT.format("cut"), "known-defect"),
        (CONDITIONS, BENT.format("fold"), "known-defect"),
        (CONDITIONS, "the widget is bent", "known-defect"),
        (CONDITIONS, BENT.format("cut"), "unexplained"),
        (CONDITIONS, "/usr/local/cuda\n" + BENT.format("fold"), "unexplained"),
    ],
)
def test_a_defect_is_reported_only_under_its_conditions(tmp_path, conditions, log, cause):
    assert [finding.id for finding in explain_log([log], catalog_with(tmp_path, conditions))] == [cause]


def test_a_defect_adds_its_own_note_and_advice(tmp_path):
    (finding,) = explain_log(["the widget is bent"], catalog_with(tmp_path, CONDITIONS))
    assert (finding.evidence[-1], finding.fix.splitlines()[-1]) == ("so does beta", "straighten it")


@pytest.mark.parametrize("key", ['vendor = "intel"', 'near = "bend"', 'colour = "red"'])
def test_a_wrong_condition_is_named(tmp_path, key):
    with pytest.raises(InputError, match=rf"conditions\.{key.split()[0]}"):
        catalog_with(tmp_path, f"[conditions]\n{key}\n")


def test_a_copy_from_before_conditions_keeps_those_of_the_shipped_defect(tmp_path):
    manifest = (
        shutil.copytree(SHIPPED / "patches/fuse-inf-constant", tmp_path / "patches/fuse-inf-constant")
        / "advisory.toml"
    )
    old, count = re.subn(r"\[conditions\]\n.*\n", "", manifest.read_text())
    manifest.write_text(old)
    catalog, log = load_catalog([tmp_path]), 'File "run.py", line 1, in {}\nValueError: "inf" is undefined'
    causes = [explain_log([log.format(function)], catalog)[0].id for function in ("fuse", "other")]
    assert (count, causes) == (1, ["known-defect", "unexplained"])


def test_shipped_patches_name_the_findings_whose_rules_offer_them():
    named = {name: patch.id for patch in load_catalog().patches for name in patch.conditions.findings}
    assert named == {
        "rocm-wheels-not-loaded": "hip-rocm-wheels",
        "cache-unwritable": "unwritable-kernel-cache",
        "gt4py-profiler-start": "hip-profiler-start",
        "gt4py-ranges-lost": "roctx-coloured-ranges",
    }
