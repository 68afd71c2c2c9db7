import pytest

from support.commands import run, snapshot
from support.wheels import Wheel, allowlist_entry, make_wheel, write_allowlist

ALPHA, BETA = make_wheel("alpha"), make_wheel("beta")
NEW_ALPHA, NEW_BETA = ALPHA.repacked(), BETA.repacked()


@pytest.mark.parametrize(
    "entry",
    [
        "",
        allowlist_entry(ALPHA, NEW_BETA),
        allowlist_entry(ALPHA, NEW_ALPHA, locked=BETA.hash),
        allowlist_entry(ALPHA, NEW_ALPHA, filename="alpha-1.0-cp312-none-any.whl"),
    ],
    ids=["no entry", "other served hash", "other locked hash", "other file"],
)
def test_only_the_exact_triple_vouches(sandbox, entry):
    sandbox.lock(ALPHA)
    sandbox.index.publish(NEW_ALPHA)
    write_allowlist(sandbox.catalog, entry)
    sandbox.env["UV_NO_VERIFY_HASHES"] = "1"
    finding = sandbox.install(code=3).finding("hash-mismatch")
    assert ALPHA.filename in finding["summary"]
    assert {f"locked: {ALPHA.hash}", f"served: {NEW_ALPHA.hash}"} < set(finding["evidence"])
    assert not (sandbox.site / "alpha").exists()
    sandbox.check(code=1)


@pytest.mark.slow
@pytest.mark.parametrize(("verdict", "severity"), [("same-content", "info"), ("rebuilt", "warning")])
def test_a_repair_is_recorded_and_lasts_while_the_allowlist_does(sandbox, verdict, severity):
    lock = sandbox.lock(ALPHA, BETA)
    text = lock.read_text()
    sandbox.index.publish(NEW_ALPHA)
    write_allowlist(sandbox.catalog, allowlist_entry(ALPHA, NEW_ALPHA, verdict))
    for result in (sandbox.install(), sandbox.install(), sandbox.check()):
        (repair,) = result.report["hash_repairs"]
        assert (repair["locked"], repair["served"], repair["verdict"]) == (
            ALPHA.hash,
            NEW_ALPHA.hash,
            verdict,
        )
        assert result.finding("hash-repaired")["severity"] == severity
    assert lock.read_text() == text
    write_allowlist(
        sandbox.catalog, allowlist_entry(ALPHA, NEW_ALPHA, verdict), allowlist_entry(ALPHA, NEW_ALPHA, "bad")
    )
    assert "A note from the site." in sandbox.install(code=3).finding("known-bad-wheel")["summary"]


def test_a_refusal_names_every_wheel_and_leaves_the_environment_as_it_was(sandbox):
    sandbox.lock(make_wheel("alpha", "0.9"), make_wheel("gamma"))
    sandbox.install()
    before = snapshot(sandbox.venv)
    sandbox.lock(ALPHA, BETA)
    sandbox.index.publish(NEW_ALPHA, NEW_BETA)
    assert sandbox.install(code=3).errors == ["hash-mismatch"] * 2
    assert snapshot(sandbox.venv) == before


def test_an_index_that_only_advertises_the_allowlisted_hash_is_refused(sandbox):
    sandbox.lock(ALPHA)
    forged = make_wheel("alpha", files={"alpha/__init__.py": "forged = 1\n"})
    sandbox.index.publish(forged)
    sandbox.index.advertised[ALPHA.filename] = NEW_ALPHA.hash
    write_allowlist(sandbox.catalog, allowlist_entry(ALPHA, NEW_ALPHA))
    assert f"served: {forged.hash}" in sandbox.install(code=3).finding("hash-mismatch")["evidence"]


@pytest.mark.slow
@pytest.mark.parametrize("link_mode", ["hardlink", "symlink"])
def test_a_poisoned_cache_is_bypassed_and_left_alone(sandbox, link_mode):
    sandbox.env["UV_LINK_MODE"] = link_mode
    sandbox.index.cache_control = "max-age=31536000, immutable"
    sandbox.lock(ALPHA)
    digest = sandbox.install().report["digest"]
    poisoned = sandbox.site / "alpha/__init__.py"
    poisoned.write_text("written in place\n")
    result = sandbox.install(venv=sandbox.folder / "second")
    assert (result.report["digest"], result.finding("cache-bypassed")["fix"]) == (
        digest,
        "uv cache clean alpha",
    )
    assert poisoned.read_text() == "written in place\n"


def test_a_stale_cache_entry_needs_no_allowlist(sandbox):
    sandbox.index.cache_control = "max-age=31536000, immutable"
    sandbox.lock(NEW_ALPHA)
    sandbox.install(venv=sandbox.folder / "earlier")
    sandbox.lock(ALPHA)
    result = sandbox.install()
    assert (result.report["hash_repairs"], result.finding("cache-bypassed")["fix"]) == (
        [],
        "uv cache clean alpha",
    )


@pytest.mark.slow
def test_a_real_cupy_wheel_repacked(sandbox, real_venv, tmp_path):
    tools = tmp_path / "pip"
    run(real_venv("rocm7", name="reference") / "bin/python", "-m", "venv", tools)
    run(tools / "bin/pip", "download", "--no-deps", "--dest", tmp_path, "cupy-rocm-7-0==14.0.1")
    file = next(tmp_path.glob("cupy_rocm*.whl"))
    locked = Wheel(file.name, file.read_bytes())
    served = locked.repacked()
    sandbox.lock(locked)
    sandbox.index.publish(served)
    refused = sandbox.install(code=3)
    assert locked.hash in refused.out
    assert served.hash in refused.out
    write_allowlist(sandbox.catalog, allowlist_entry(locked, served))
    result = sandbox.install()
    assert [repair["filename"] for repair in result.report["hash_repairs"]] == [file.name]
    assert result.patches["hip-warp-sync"] == "applied"
