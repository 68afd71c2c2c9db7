"""Real inputs, mutated. Each reader must give a value or its own error. GPUENV_FUZZ=20000 digs deeper."""

import contextlib
import json
import os
import random
import re
import sys
from pathlib import Path

import pytest

from gpuenv._catalog.catalog import MAX_ENTRIES, load_catalog
from gpuenv._catalog.defects import load_advisory, load_patch
from gpuenv._catalog.lockfiles import load_allowlist, load_recipes, load_superseded
from gpuenv._environment.environment import describe_venv
from gpuenv._environment.receipt import read_receipt
from gpuenv._environment.record import parse_record
from gpuenv._index.pages import parse_page
from gpuenv._locks.formats import load_lock
from gpuenv._locks.platform import Platform
from gpuenv._logs.explain import explain_log
from gpuenv._logs.reader import read_log
from gpuenv._machine.choice import choose_target
from gpuenv._machine.model import load_machine
from gpuenv._probes.results import SearchPathResult
from gpuenv._probes.runner import MAX_PROBE_BYTES, run_probe
from gpuenv._sources.manifest import parse_manifest
from gpuenv._support.fields import MAX_DEPTH, load_json, load_toml
from gpuenv.errors import GpuenvError, InputError
from gpuenv.fleet.merge import merge_reports
from support.bundles import MANIFEST, Bundles
from support.commands import CHECKOUT, gpuenv_json
from support.index import JSON_FORM, Index
from support.sandbox import FORMS, Sandbox
from support.wheels import make_wheel, write, write_patch

ROUNDS = int(os.environ.get("GPUENV_FUZZ", "300"))
VALUES = [
    b'""',
    b"[]",
    b"{}",
    b"-1",
    b"9" * 5000,
    b"1e999",
    b"true",
    b"null",
    b'"\\u0000"',
    b'"\\ud800"',
    b'"../.."',
    b'"http://["',
    b"[[]]",
    b'"' + b"9" * 5000 + b'"',
]
SPLINTERS = [*VALUES, *(bytes([byte]) for byte in b"\0\n\r\\\"'[]{}=;,#@%*/ \xff"), "\u0663\u00b2".encode()]


def mutated(data, chance):
    for _ in range(chance.choice((1, 1, 2, 4))):
        at, lines = chance.randrange(len(data) + 1), data.splitlines(True) or [b""]
        line = chance.randrange(len(lines))
        value = chance.choice(list(re.finditer(rb'"[^"\n]*"|\d+|$', data)))
        data = chance.choice(
            (
                data[:at] + chance.choice(SPLINTERS) + data[at + chance.randrange(3) :],
                data[: value.start()] + chance.choice(VALUES) + data[value.end() :],
                data[: value.start() + 1] + chance.choice(SPLINTERS) + data[value.start() + 1 :],
                b"".join(lines[:line] + lines[line + 1 :]),
                b"".join([*lines[:line], chance.choice(lines), *lines[line:]]),
                data[:at] if chance.random() < 0.2 else data,
            )
        )
    return data


def refusing_with_value_error(parse):
    def read(path):
        with contextlib.suppress(ValueError):
            parse(path.read_bytes())

    return read


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """By name: a file as the real tools write it, and its reader."""
    import requests

    folder, index, wheel = tmp_path_factory.mktemp("fuzz"), Index(), make_wheel("alpha")
    site, catalog = Sandbox(folder, index), load_catalog()
    site.lock(wheel)
    patch = write_patch(site.catalog, "mine", wheel, {"alpha/__init__.py": ("VERSION = '1.0'\n", "mended\n")})
    report = site.install().out
    environment = describe_venv(site.venv)
    Bundles(site).make()

    def copy(name):
        return write(folder / "copies" / name, (CHECKOUT / name).read_text())

    def select(path):
        for pin in load_lock(path).select(environment.markers).values():
            pin.narrowed(Platform(environment.markers))

    def page(form):
        body = requests.get(f"{index.url}/alpha/", headers={"Accept": form}, timeout=60).text
        return write(folder / form[-4:], body), refusing_with_value_error(
            lambda data: parse_page(data, form, index.url)
        )

    machine = json.loads(gpuenv_json("detect").out)
    machine["machine"] |= {
        "gpus": [{"vendor": "nvidia", "name": "H100", "arch": "sm_90"}],
        "nvidia_driver": {"version": "580.65.06"},
    }
    found = {form: (site.own_lock(form, wheel)[0], select) for form in FORMS} | {
        "allowlist": (copy("lockfiles/allowlist.toml"), load_allowlist),
        "recipes": (copy("lockfiles/recipes.toml"), load_recipes),
        "superseded": (copy("lockfiles/superseded.toml"), load_superseded),
        "advisory": (
            copy("patches/fuse-inf-constant/advisory.toml"),
            lambda path: load_advisory(path.parent),
        ),
        "patch": (patch / "patch.toml", lambda path: load_patch(path.parent)),
        "diff": (patch / "change.diff", lambda path: load_patch(path.parent)),
        "receipt": (site.venv / ".gpuenv/receipt.json", lambda path: read_receipt(environment)),
        "record": (site.site / "alpha-1.0.dist-info/RECORD", refusing_with_value_error(parse_record)),
        "machine": (
            write(folder / "node.json", json.dumps(machine, indent=1)),
            lambda path: choose_target(load_machine(path)),
        ),
        "report": (write(folder / "n1.json", report), lambda path: merge_reports(files=[path])),
        "bundle": (folder / "bundle" / MANIFEST, lambda path: parse_manifest(load_json(path))),
        "json page": page(JSON_FORM),
        "html page": page("text/html"),
        "log": (copy("docs/known-bad-releases.md"), lambda path: explain_log(read_log(path), catalog)),
    }
    index.shutdown()
    index.server_close()
    return found


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        *FORMS,
        "allowlist",
        "recipes",
        "superseded",
        "advisory",
        "patch",
        "diff",
        "receipt",
        "record",
        "machine",
        "report",
        "bundle",
        "json page",
        "html page",
        "log",
    ],
)
def test_a_mutated_input_gives_a_value_or_a_clear_error(inputs, name):
    (path, read), chance = inputs[name], random.Random(name)
    original = path.read_bytes()
    read(path)
    try:
        for _ in range(ROUNDS):
            path.write_bytes(data := mutated(original, chance))
            try:
                read(path)
            except GpuenvError:
                pass
            except Exception as error:
                error.add_note(
                    f"the input: {[line[:200] for line in data.splitlines() if line not in original]}"
                )
                raise
    finally:
        path.write_bytes(original)


@pytest.mark.parametrize(
    ("load", "nested"),
    [
        (load_json, lambda depth: '{"a":' * depth + "1" + "}" * depth),
        (load_toml, lambda depth: "a = " + "[" * (depth - 1) + "]" * (depth - 1)),
        (load_toml, lambda depth: "a" + ' . "a"' * (depth - 1) + " = 1"),
    ],
)
def test_the_limit_on_nesting(tmp_path, load, nested):
    assert load(write(tmp_path / "file", nested(MAX_DEPTH))).data
    for depth in (MAX_DEPTH + 1, 1_000_000):
        with pytest.raises(InputError, match="nested too deeply"):
            load(write(tmp_path / "file", nested(depth)))


@pytest.mark.slow
def test_the_limit_on_catalog_entries(tmp_path):
    for number in range(MAX_ENTRIES):
        os.makedirs(f"{tmp_path}/patches/{number}")
    with pytest.raises(InputError, match="the limit is"):
        load_catalog([tmp_path])


def test_the_limit_on_a_probes_output(tmp_path):
    write(tmp_path / "sitecustomize.py", f"import sys\nsys.path.append('x' * {MAX_PROBE_BYTES})\n")
    observation = run_probe(Path(sys.executable), SearchPathResult, environ={"PYTHONPATH": str(tmp_path)})
    assert "more than the limit" in observation.failure
