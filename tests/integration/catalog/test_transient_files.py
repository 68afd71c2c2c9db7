"""Packages that delete their own files. The wheels and their unpacking are STAND-INS, made from AMD's source."""

import pytest

from support.wheels import make_wheel, write

ARCHIVE = "rocm_sdk_devel/_devel.tar"
DEVEL = make_wheel("rocm-sdk-devel", files={"rocm_sdk_devel/__init__.py": "", ARCHIVE: "archive"})
DEVICE = make_wheel("rocm-sdk-device-gfx942")


def unpack(site):
    write(site / "_rocm_sdk_devel/lib/llvm/clang", "program")
    write(site / "_rocm_sdk_devel/gfx942.kpack", "kernels")
    (site / "_rocm_sdk_devel/llvm").symlink_to("lib/llvm")
    for wheel, paths in ((DEVEL, ["lib/llvm/clang", "llvm"]), (DEVICE, ["gfx942.kpack"])):
        with (site / f"{wheel.name.replace('-', '_')}-1.0.dist-info/RECORD").open("a") as record:
            record.writelines(f"_rocm_sdk_devel/{path},,\n" for path in paths)
    (site / ARCHIVE).unlink()


@pytest.mark.slow
def test_unpacking_rocm_devel_is_not_damage(sandbox):
    sandbox.lock(DEVEL, DEVICE)
    sandbox.install()
    unpack(sandbox.site)
    unpacked = sandbox.check()
    assert "no hash is recorded for 3 files" in unpacked.detail("files")
    sandbox.check("--quick")
    assert sandbox.install().report["changes"] == []
    assert not (sandbox.site / ARCHIVE).exists()

    clang = write(sandbox.site / "_rocm_sdk_devel/lib/llvm/clang", "another program")
    assert sandbox.check().report["digest"] != unpacked.report["digest"]
    clang.unlink()
    assert sandbox.check(code=1).errors == ["files-damaged"]


def test_an_archive_that_is_gone_without_being_unpacked_is_damage(sandbox):
    sandbox.lock(DEVEL)
    sandbox.install()
    (sandbox.site / ARCHIVE).unlink()
    assert sandbox.check(code=1).errors == ["files-damaged"]


def test_a_sites_catalog_lets_a_file_be_absent_but_not_changed(sandbox):
    sandbox.lock(make_wheel("tool", files={"tool/__init__.py": "", "tool/first-run": "mark"}))
    entry = 'schema = 1\n[[files]]\ndistribution = "Tool"\npaths = ["tool/first-run"]\n'
    listing = write(sandbox.catalog / "lockfiles/transient.toml", entry)
    digest = sandbox.install().report["digest"]
    (sandbox.site / "tool/first-run").unlink()
    sandbox.check("--catalog", sandbox.catalog, "--expect-digest", digest)
    write(sandbox.site / "tool/first-run", "changed")
    assert sandbox.check("--catalog", sandbox.catalog, code=1).errors == ["files-damaged"]

    write(listing, entry.replace('["tool/first-run"]', "3"))
    assert "transient.toml: files[0].paths" in sandbox.check("--catalog", sandbox.catalog, code=2).out
