"""`gpuenv lock audit`, against a loopback index."""

import pytest

from gpuenv.audit import audit_lock
from support.sandbox import FORMS, write_package
from support.wheels import Wheel, allowlist_entry, make_wheel, write_allowlist

ALPHA, BETA = make_wheel("alpha"), make_wheel("beta")
NEW_ALPHA = ALPHA.repacked()


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("speaks_json", [True, False])
def test_republished_yanked_and_known_bad(sandbox, form, speaks_json):
    _, option = sandbox.own_lock(form, ALPHA, BETA, make_wheel("cupy-rocm-7-0", "14.0.1"))
    sandbox.index.speaks_json = speaks_json
    clean = sandbox.audit(*option)
    assert "compared 3 of 3 releases" in clean.detail("audit")
    assert "hip-warp-sync; or upgrade to 14.1.0" in str(clean.findings("known-bad-release"))

    sandbox.index.publish(NEW_ALPHA)
    sandbox.index.yanked[BETA.filename] = "it eats files"
    result = sandbox.audit(*option, code=3)
    assert f"served: {NEW_ALPHA.hash}" in result.finding("hash-mismatch")["evidence"]
    assert result.finding("yanked")["summary"] == "beta 1.0 was yanked: it eats files"
    write_allowlist(sandbox.catalog, allowlist_entry(ALPHA, NEW_ALPHA))
    assert sandbox.audit(*option).report["hash_repairs"][0]["served"] == NEW_ALPHA.hash
    del sandbox.index.wheels[BETA.filename]
    assert sandbox.audit(*option, code=1).errors == ["release-gone"]


def test_the_bytes_are_hashed_when_the_listing_is_silent_or_not_trusted(sandbox):
    _, option = sandbox.own_lock("uv.lock", ALPHA)
    sandbox.index.publish(NEW_ALPHA)
    sandbox.index.advertised[ALPHA.filename] = ALPHA.hash
    assert "1 file by the hash that the index lists, 0 by download" in sandbox.audit(*option).detail("audit")
    sandbox.audit(*option, "--download", code=3)
    sandbox.index.advertised[ALPHA.filename] = ""
    sandbox.audit(*option, code=3)


def test_a_file_added_after_locking_is_no_mismatch(sandbox):
    _, option = sandbox.own_lock("requirements.txt", ALPHA)
    sandbox.index.publish(Wheel("alpha-1.0-cp315-cp315-win_amd64.whl", NEW_ALPHA.content))
    assert sandbox.audit(*option).report["findings"] == []


def test_a_superseded_release_gets_the_exact_change_and_no_swap(sandbox):
    sandbox.index.publish(make_wheel("amd-cupy", "13.5.1"), make_wheel("numpy", "1.26.4"))
    extra = "[project.optional-dependencies]\nrocm7_0 = ['amd_cupy>=13.0']"
    member = (
        write_package(sandbox.folder / "my project/common", "common", ["numpy>=1.23,<2"], extra)
        / "pyproject.toml"
    )
    settings = f"""[tool.uv.workspace]\nmembers = ["common"]\n[tool.uv.sources]\namd-cupy = {{index = "amd"}}
[[tool.uv.index]]\nname = "amd"\nurl = "{sandbox.index.url}"\n"""
    project = sandbox.project(["numpy>=1.23"], settings)
    finding = sandbox.audit("--project", project).finding("superseded")
    assert finding["evidence"] == ["cupy-rocm-7-0 needs numpy>=2, and the lock has numpy 1.26.4"]
    assert finding["fix"].splitlines() == [
        f"in {project}/pyproject.toml, tool.uv.sources: remove amd-cupy",
        f'in {member}, project.dependencies: replace "numpy>=1.23,<2" with "numpy>=2"',
        f'in {member}, project.optional-dependencies.rocm7_0: replace "amd_cupy>=13.0" with "cupy-rocm-7-0>=14.1.1", "numpy>=2"',
        f"uv lock --project '{project}' --upgrade-package numpy",
    ]
    installed = sandbox.install_own("--project", member.parent, "--target=rocm7")
    assert (installed.report["cupy"]["distribution"], installed.finding("superseded")) == (
        "amd-cupy",
        finding,
    )


def test_the_api_takes_paths_as_text(sandbox, monkeypatch):
    lock, _ = sandbox.own_lock("requirements.txt", ALPHA)
    sandbox.export(monkeypatch)
    for named in ({"lock": str(lock)}, {"project": str(lock.parent)}):
        assert audit_lock(**named, catalogs=[str(sandbox.catalog)]).ok
