import py_compile

import pytest

from gpuenv._support import files as atomic
from support.commands import gpuenv_json, rewrite, run, site_of, snapshot
from support.wheels import make_wheel, write, write_patch

MAIN, OTHER = "A = 1\nB = 1\nC = 1\n", "D = 1\n"
ALPHA = make_wheel("alpha", files={"alpha/__init__.py": MAIN, "alpha/other.py": OTHER})
BOTH = {"alpha/__init__.py": (MAIN, MAIN.replace("A = 1", "A = 2")), "alpha/other.py": (OTHER, "D = 2\n")}
HEADER = "cupy/_core/include/cupy/hip_workaround.cuh"


@pytest.fixture
def installed(sandbox):
    sandbox.lock(ALPHA)
    sandbox.install()
    return sandbox


@pytest.mark.parametrize("link_mode", ["hardlink", "symlink", "copy"])
@pytest.mark.slow
def test_apply_and_revert_leave_the_cache_alone_and_record_true(sandbox, link_mode):
    sandbox.env["UV_LINK_MODE"] = link_mode
    sandbox.lock(ALPHA)
    digest = sandbox.install().report["digest"]
    record = sandbox.site / "alpha-1.0.dist-info/RECORD"
    cache, recorded = snapshot(sandbox.cache), record.read_bytes()
    write_patch(sandbox.catalog, "both", ALPHA, BOTH)
    assert sandbox.patch("status").patches == {"both": "needed"}
    assert sandbox.patch("apply", "--dry-run").patches == {"both": "needed"}
    assert sandbox.patch("apply").patches == {"both": "applied"}
    assert (sandbox.site / "alpha/other.py").read_text() == "D = 2\n"
    assert sandbox.check("--catalog", sandbox.catalog).report["digest"] != digest
    assert sandbox.patch("revert").patches == {"both": "needed"}
    assert (sandbox.check().report["digest"], record.read_bytes(), snapshot(sandbox.cache)) == (
        digest,
        recorded,
        cache,
    )


def test_stale_bytecode_does_not_outlive_a_patch(installed):
    python, source = installed.venv / "bin/python", installed.site / "alpha/__init__.py"
    mode = f"py_compile.{py_compile.PycInvalidationMode.UNCHECKED_HASH}"
    run(
        python,
        "-c",
        f"import py_compile, sys; py_compile.compile(sys.argv[1], invalidation_mode={mode})",
        source,
    )
    write_patch(installed.catalog, "both", ALPHA, BOTH)
    installed.patch("apply")
    assert run(python, "-c", "import alpha; print(alpha.A)").out == "2\n"


def test_one_unknown_file_keeps_all_of_them_untouched(installed):
    write_patch(installed.catalog, "both", ALPHA, BOTH)
    rewrite(installed.site / "alpha/other.py", b"D = 'mine'\n")
    before = snapshot(installed.site)
    for verb in ("apply", "revert"):
        assert installed.patch(verb, code=1).patches == {"both": "conflict"}
    assert snapshot(installed.site) == before


@pytest.mark.slow
def test_patches_to_one_file_compose_in_any_subset(installed):
    for name in "ABC":
        write_patch(
            installed.catalog,
            name.lower(),
            ALPHA,
            {"alpha/__init__.py": (MAIN, MAIN.replace(f"{name} = 1\n", f"#\n{name} = 2\n"))},
        )
    applied = set()
    for name in "abacaba":  # a Gray code, which visits every subset
        result = installed.patch("revert" if name in applied else "apply", name)
        applied ^= {name}
        assert result.patches == {name: "applied" if name in applied else "needed"}
        expected = "".join(f"#\n{n} = 2\n" if n.lower() in applied else f"{n} = 1\n" for n in "ABC")
        assert (installed.site / "alpha/__init__.py").read_text() == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("change.diff", "+D = 2", "+D = 3"),
        ("change.diff", "@@ -1 +1 @@", "@@ -2 +2 @@"),
        ("change.diff", "+D = 2\n", ""),
        ("patch.toml", "alpha/other.py", "../other.py"),
        ("patch.toml", "alpha/other.py", "/etc/other.py"),
    ],
)
def test_a_faulty_patch_changes_nothing(installed, file, old, new):
    path = write_patch(installed.catalog, "both", ALPHA, BOTH) / file
    write(path, path.read_text().replace(old, new))
    before = snapshot(installed.site)
    installed.patch("apply", code=2)
    assert snapshot(installed.site) == before


def test_files_behind_a_linked_folder_are_not_patched(installed):
    write_patch(installed.catalog, "both", ALPHA, BOTH)
    elsewhere = (installed.site / "alpha").rename(installed.folder / "elsewhere")
    (installed.site / "alpha").symlink_to(elsewhere)
    assert installed.patch("apply", code=1).patches == {"both": "conflict"}
    assert (elsewhere / "other.py").read_text() == OTHER


@pytest.mark.slow
def test_a_half_applied_patch_fails_check_and_is_finished(installed):
    write_patch(installed.catalog, "both", ALPHA, BOTH)
    rewrite(installed.site / "alpha/other.py", b"D = 2\n")
    write(installed.site / f"alpha/__init__.py{atomic.TEMPORARY_SUFFIX}", "A =")
    installed.check(code=1)
    installed.patch("apply")
    assert (
        installed.check("--catalog", installed.catalog).report["digest"]
        == installed.install(venv=installed.folder / "fresh").report["digest"]
    )


@pytest.mark.slow
def test_a_patch_lost_to_a_reinstall_fails_check_even_without_its_catalog(installed):
    write_patch(installed.catalog, "both", ALPHA, BOTH)
    digest = installed.install().report["digest"]
    assert installed.check().patches == {"both": "applied"}
    installed.uv_pip("install", "--reinstall", "alpha")
    assert installed.check(code=1).errors == ["patch-missing"]
    result = installed.install()
    assert (result.report["changes"], result.report["digest"]) == (["apply both"], digest)


@pytest.mark.slow
@pytest.mark.parametrize("command", ["install", "apply", "revert"])
def test_a_patch_that_changed_in_the_catalog_is_applied_anew(installed, command):
    write_patch(installed.catalog, "both", ALPHA, BOTH)
    installed.install()
    write_patch(installed.catalog, "both", ALPHA, {"alpha/other.py": (OTHER, "D = 3\n")})
    assert installed.check("--catalog", installed.catalog).finding("patch-changed")
    result = installed.install() if command == "install" else installed.patch(command)
    assert result.report["changes"] == ["revert both" if command == "revert" else "apply both"]
    assert [(installed.site / path).read_text() for path in BOTH] == [
        MAIN,
        OTHER if command == "revert" else "D = 3\n",
    ]
    assert not installed.check(code=None).findings("files-damaged")


def test_a_file_with_a_patch_from_an_absent_catalog_is_not_rebuilt(installed):
    other = installed.folder / "other catalog"
    write_patch(other, "a", ALPHA, {"alpha/__init__.py": (MAIN, MAIN.replace("A = 1", "A = 2"))})
    installed.patch("apply", "--catalog", other)
    write_patch(installed.catalog, "c", ALPHA, {"alpha/__init__.py": (MAIN, MAIN.replace("C = 1", "C = 2"))})
    assert installed.patch("apply", code=1).patches == {"c": "conflict"}
    assert installed.patch("apply", "--catalog", other).patches == {"a": "applied", "c": "applied"}


def test_a_patch_that_does_not_fit_its_release_fails_the_install(installed):
    write_patch(installed.catalog, "other-build", ALPHA, {"alpha/other.py": ("D = 0\n", "D = 2\n")})
    assert installed.install(code=1).errors == ["patch-conflict"]
    assert installed.install("--skip-patch=other-build").finding("patch-skipped")


@pytest.mark.parametrize(
    "line", ["#if 1", "#if 1  // Patched: force mask-stripping for all ROCm versions (CuPy 14.0.1 bug)"]
)
@pytest.mark.slow
def test_the_known_sed_lines_become_our_patch(real_venv, line):
    venv = real_venv("rocm7", "--cupy", "14.0.1")
    header = site_of(venv) / HEADER
    ours = header.read_bytes()
    gpuenv_json("patch", "revert", "hip-warp-sync", "--venv", venv)
    run(
        "sed",
        "-i",
        f"s@#if (HIP_VERSION < 60200000) || defined(HIP_DISABLE_WARP_SYNC_BUILTINS)@{line}@",
        header,
    )
    status = gpuenv_json("patch", "status", "hip-warp-sync", "--venv", venv).report["patches"][0]
    assert (status["state"], "by hand" in status["detail"]) == ("needed", True)
    assert gpuenv_json("check", "--level=files", "--venv", venv, code=1).errors[0] == "hand-edited"
    gpuenv_json("patch", "apply", "--venv", venv)
    assert header.read_bytes() == ours
    gpuenv_json("check", "--level=files", "--venv", venv)
