"""The SBOM that `install --sbom` and `check --sbom` write."""

import json

import pytest
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator

from support.commands import gpuenv_json, rewrite, run, site_of
from support.sandbox import write_package
from support.wheels import allowlist_entry, make_wheel, sha256, write, write_allowlist, write_patch

BEFORE, AFTER = "VALUE = 1\n", "VALUE = 2\n"
ALPHA, BETA = make_wheel("alpha", files={"alpha/__init__.py": BEFORE}), make_wheel("my-beta", "2.0+site.1")
SCHEMA = JsonStrictValidator(SchemaVersion.V1_6)


def components_of(path):
    assert SCHEMA.validate_str(path.read_text()) is None
    document = json.loads(path.read_text())
    components = {component["name"]: component for component in document["components"]}
    return {"": document["metadata"]["component"], **components}


def properties(component):
    return {entry["name"].removeprefix("gpuenv:"): entry["value"] for entry in component["properties"]}


@pytest.fixture
def sbom(sandbox):
    """Where it goes, for a site with a patch to alpha and a republished my-beta."""
    sandbox.lock(ALPHA, BETA)
    sandbox.index.publish(BETA.repacked())
    note = "From https://me:secret@mirror.example/simple"
    write_allowlist(sandbox.catalog, allowlist_entry(BETA, BETA.repacked(), note=note))
    write_patch(sandbox.catalog, "alpha-value", ALPHA, {"alpha/__init__.py": (BEFORE, AFTER)})
    return sandbox.folder / "new folder/sbom.json"


def test_repairs_and_patches_appear_in_a_valid_document(sandbox, sbom):
    report = sandbox.install("--sbom", sbom).report
    found = components_of(sbom)
    assert found.keys() == {"", "alpha", "my-beta"}
    assert properties(found[""]).items() >= {"digest": report["digest"], "proven-level": "files"}.items()

    (patch,) = found["alpha"]["pedigree"]["patches"]
    assert patch["resolves"][0]["id"] == "alpha-value"
    assert patch["diff"]["text"]["content"].endswith(f"-{BEFORE}+{AFTER}")
    assert properties(found["alpha"])["patched-file"].split()[1:] == [
        sha256(t.encode()) for t in (BEFORE, AFTER)
    ]

    repair = properties(found["my-beta"])
    assert (repair["hash-repair:locked"], repair["hash-repair:served"]) == (BETA.hash, BETA.repacked().hash)
    assert f"sha256:{found['my-beta']['hashes'][0]['content']}" == BETA.repacked().hash
    assert found["my-beta"]["purl"] == "pkg:pypi/my-beta@2.0%2Bsite.1"
    assert "secret" not in sbom.read_text()
    assert SCHEMA.validate_str(sbom.read_text().replace('"unofficial"', '"homemade"')) is not None


@pytest.mark.slow
def test_check_writes_the_same_and_finds_a_patch_without_its_catalog(sandbox, sbom, monkeypatch):
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "86400")
    sandbox.install("--sbom", sbom)
    first = sbom.read_text()
    sbom.unlink()
    sandbox.check("--sbom", sbom, "--catalog", sandbox.catalog)
    assert sbom.read_text() == first
    assert json.loads(first)["metadata"]["timestamp"] == "1970-01-02T00:00:00Z"
    sandbox.check("--sbom", sbom)
    assert components_of(sbom)["alpha"]["pedigree"]["patches"][0]["diff"]["text"]["content"].endswith(AFTER)


def test_it_claims_no_more_than_is_there(sandbox, sbom):
    sandbox.install("--skip-patch=alpha-value")
    sandbox.uv_pip("install", write_package(sandbox.folder / "mine", "mine"))
    sandbox.check("--sbom", sbom, "--catalog", sandbox.catalog, "--level=compile", code=1)
    found = components_of(sbom)
    assert properties(found[""])["proven-level"] == "none"
    assert not {"pedigree", "hashes"} & found["alpha"].keys()
    assert properties(found["alpha"]) == {"from-lock": "true", "patch-not-applied": "alpha-value"}
    assert properties(found["mine"]) == {"from-lock": "false"}
    assert "purl" not in found["mine"]


def test_neither_a_dry_run_nor_a_damaged_environment_gets_one(sandbox, sbom):
    sandbox.install("--sbom", sbom, "--dry-run")
    sandbox.install()
    rewrite(sandbox.site / "alpha/__init__.py", b"")
    assert sandbox.check("--sbom", sbom, code=1).finding("sbom-not-written")
    assert not sbom.exists()


def test_a_place_that_cannot_be_written_is_named(sandbox, sbom):
    assert "is a folder" in sandbox.install("--sbom", sandbox.folder, code=2).out
    assert not sandbox.venv.exists()
    below_a_file = write(sandbox.folder / "file", "") / "sbom.json"
    assert sandbox.install("--sbom", below_a_file, code=1).errors == ["sbom-not-written"]


@pytest.mark.slow
def test_the_diffs_of_a_real_environment_turn_the_wheels_files_into_the_installed_ones(real_venv, tmp_path):
    venv = real_venv("rocm7", "--cupy=14.0.1", "--sbom", tmp_path / "sbom.json")
    patches = components_of(tmp_path / "sbom.json")["cupy-rocm-7-0"]["pedigree"]["patches"]
    applied = gpuenv_json("patch", "status", "--venv", venv)
    assert {patch["resolves"][0]["id"] for patch in patches} == applied.patches.keys() > {"hip-warp-sync"}
    gpuenv_json("patch", "revert", "--venv", venv)
    for patch in patches:
        diff = write(tmp_path / "change.diff", patch["diff"]["text"]["content"])
        run("git", "apply", diff, cwd=site_of(venv), env={"GIT_CEILING_DIRECTORIES": venv})
    assert gpuenv_json("patch", "status", "--venv", venv).patches == applied.patches


@pytest.mark.parametrize("has_catalog", [True, False])
def test_the_diffs_of_two_patches_to_one_file_apply_in_turn(sandbox, has_catalog):
    path, before = "gamma/__init__.py", "A = 1\nB = 1\n"
    wheel = make_wheel("gamma", files={path: before})
    sandbox.lock(wheel)
    write_patch(sandbox.catalog, "first", wheel, {path: (before, "A = 2\nB = 1\n")})
    write_patch(sandbox.catalog, "second", wheel, {path: (before, "A = 1\nB = 2\n")})
    sbom = sandbox.folder / "sbom.json"
    sandbox.install("--sbom", sbom)
    if not has_catalog:
        sandbox.check("--sbom", sbom)
    patches = components_of(sbom)["gamma"]["pedigree"]["patches"]
    assert [patch["resolves"][0]["id"] for patch in patches] == ["first", "second"]

    copy, states = write(sandbox.folder / "copy" / path, before), []
    for patch in patches:
        if "diff" in patch:
            diff = write(sandbox.folder / "change.diff", patch["diff"]["text"]["content"])
            run("git", "apply", diff, cwd=copy.parents[1], env={"GIT_CEILING_DIRECTORIES": sandbox.folder})
        states.append(copy.read_text())
    # Without their catalog the two cannot be told apart, so the first has the whole change.
    assert states == ["A = 2\nB = 1\n" if has_catalog else "A = 2\nB = 2\n", "A = 2\nB = 2\n"]


def test_licences_and_dependencies(sandbox):
    headers = {
        "spdx": "License-Expression: MIT OR Apache-2.0",
        "classified": "License: the whole text\nClassifier: License :: OSI Approved :: BSD License",
        "worded": "License: Ours, version 2",
    }
    # A further header rides on the last requirement's line.
    wheels = [
        make_wheel(name, requires=[f"absent ; extra == 'x'\n{header}"]) for name, header in headers.items()
    ]
    kit = make_wheel("kit", requires=["spdx ; extra == 'asked'", "worded ; extra == 'not-asked'"])
    sandbox.lock(
        *wheels, kit, make_wheel("app", requires=["kit[asked]", "cupy"]), make_wheel("cupy-cuda12x", "99.0")
    )
    sandbox.install("--sbom", sbom := sandbox.folder / "sbom.json")
    found = components_of(sbom)
    assert found["spdx"]["licenses"][0]["expression"] == "MIT OR Apache-2.0"
    assert [found[name]["licenses"][0]["license"]["name"] for name in ("classified", "worded")] == [
        "BSD License",
        "Ours, version 2",
    ]
    assert "licenses" not in found["kit"]
    edges = {entry["ref"]: entry["dependsOn"] for entry in json.loads(sbom.read_text())["dependencies"]}
    assert (edges["app@1.0"], edges["kit@1.0"], edges["spdx@1.0"]) == (
        ["cupy-cuda12x@99.0", "kit@1.0"],
        ["spdx@1.0"],
        [],
    )
