"""What each of gpuenv's own formats demands of a file, beyond its types."""

import json

import pytest

from gpuenv._catalog.catalog import SHIPPED
from gpuenv._catalog.lockfiles import load_recipes, load_superseded, load_transient
from gpuenv._environment.ledger import Ledger, Written
from gpuenv._machine.model import Machine, load_machine
from gpuenv.errors import InputError
from support.wheels import sha256, write


@pytest.mark.parametrize(
    ("load", "old", "new", "words"),
    [
        (load_recipes, "math =", "maths =", r"cuda11\.maths: is not a known key"),
        (load_recipes, "math =", "target =", r"cuda11\.target: is not a known key"),
        (load_superseded, "\nnote =", "\nnotes =", r"release\[0\]\.notes: is not a known key"),
        (load_transient, "\nunpacked-into =", "\nunpacked_into =", r"\]\.unpacked_into: is not a known key"),
        (load_transient, "schema = 1", "schema = 2", "schema: 2 is newer"),
    ],
)
def test_a_catalogs_list_refuses_what_it_does_not_know(tmp_path, load, old, new, words):
    shipped = SHIPPED / "lockfiles" / f"{load.__name__.removeprefix('load_')}.toml"
    assert load(shipped)
    with pytest.raises(InputError, match=words):
        load(write(tmp_path / "list.toml", shipped.read_text().replace(old, new)))


def machine_file(folder, changes):
    machine = {"system": " linux", "cpu": "X86_64", "glibc": "2.34.1", "from_a_later_release": 1} | changes
    return write(folder / "node.json", json.dumps({"schema": 1, "machine": machine}))


def test_a_machine_file_may_be_brief_and_have_more_keys(tmp_path):
    assert load_machine(machine_file(tmp_path, {})) == Machine(glibc="2.34")


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"cpu": None}, "machine.cpu: is missing"),
        ({"gpus": [{"vendor": "amd", "name": "a", "arch": "sm_90"}]}, r"gpus\[0\].arch: sm_90 is not .* AMD"),
        ({"nvidia_driver": {"version": "new"}}, "machine.nvidia_driver.version: 'new': expected"),
    ],
)
def test_a_malformed_machine_file_names_its_key(tmp_path, changes, words):
    with pytest.raises(InputError, match=words):
        load_machine(machine_file(tmp_path, changes))


@pytest.mark.parametrize("damage", [{"pristine": "AAAA"}, {"pristine": "A"}, {"patches": None}, {"after": 1}])
def test_a_damaged_record_of_the_ledger_is_as_good_as_none(tmp_path, damage):
    ledger = Ledger(tmp_path)
    record = Written(path="a.py", after=sha256(b"new"), pristine=b"old\xff", patches=frozenset({"mine"}))
    ledger.add("alpha", [record])
    assert ledger.records("alpha") == [record]
    (file,) = tmp_path.rglob("*.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | damage))
    assert ledger.records("alpha") == []
