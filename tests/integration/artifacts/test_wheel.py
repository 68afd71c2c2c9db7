"""`gpuenv wheel`, on small wheels: what it writes, what it refuses, and what gpuenv makes of the result."""

import base64
import codecs
import hashlib
import io
import json
import os
import shlex
import shutil
import stat
import sys
import zipfile

import pytest

from support.commands import GPUENV, UV, gpuenv, gpuenv_json, run, snapshot
from support.sandbox import pyproject
from support.wheels import Wheel, allowlist_entry, make_wheel, sha256, write, write_allowlist, write_patch

CORE = "".join(f"line_{number} = {number}\n" for number in range(20))
FIRST, SECOND = CORE.replace("= 1\n", "= 'first'\n"), CORE.replace("= 18\n", "= 'second'\n")
FILES = {"cupy/__init__.py": "", "cupy/core.py": CORE, "cupy_rocm_7_0-90.0.data/data/share/é.txt": "data"}
CUPY = make_wheel("cupy-rocm-7-0", "90.0", FILES | {"cupy_rocm_7_0-90.0.dist-info/licenses/LICENSE": "MIT"})
OWN_PYTHON = f"3.{sys.version_info.minor}"


def remade(wheel, filename=None, **members):
    """Compressed, as real wheels are, and perhaps with more members."""
    buffer = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(wheel.content)) as old,
        zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as new,
    ):
        for name in old.namelist():
            new.writestr(zipfile.ZipInfo(name), old.read(name), zipfile.ZIP_DEFLATED)
        for entry, content in members.values():
            new.writestr(entry, content)
    return Wheel(filename or wheel.filename, buffer.getvalue())


class Site:
    def __init__(self, sandbox):
        self.sandbox, self.folder, self.out = sandbox, sandbox.folder, sandbox.folder / "my wheels"
        self.original = self.lock(remade(CUPY))
        self.patch("first", FIRST)

    def lock(self, wheel):
        self.sandbox.index.publish(wheel)
        write(self.folder / "lock.txt", wheel.requirement)
        return wheel

    def patch(self, patch_id, after):
        write_patch(self.sandbox.catalog, patch_id, CUPY, {"cupy/core.py": (CORE, after)})

    def arguments(self, *source):
        source = source or ("--lock", self.folder / "lock.txt")
        return ("wheel", "-o", self.out, "--catalog", self.sandbox.catalog, *source)

    def wheel(self, *source, code=0):
        return gpuenv_json(*self.arguments(*source), env=self.sandbox.env, code=code)

    def built(self, *source):
        (name,) = self.wheel(*source).report["wheels"]
        return self.out / name

    def install_with_uv(self, *arguments):
        self.sandbox.uv("venv", "--clear", self.sandbox.venv)
        self.sandbox.uv_pip("install", *arguments, "cupy-rocm-7-0==90.0")


@pytest.fixture
def site(sandbox):
    return Site(sandbox)


def test_the_wheel_is_honest(site):
    site.patch("second", SECOND)
    path = site.built()
    stem = "-".join(path.name.split("-")[:2])
    assert stem.startswith("cupy_rocm_7_0-90.0+gpuenv.")
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
        assert archive.getinfo("cupy/__init__.py").compress_type == zipfile.ZIP_DEFLATED
    record = members.pop(f"{stem}.dist-info/RECORD").decode().splitlines()
    encoded = {
        n: base64.urlsafe_b64encode(hashlib.sha256(c).digest()).decode().rstrip("=")
        for n, c in members.items()
    }
    assert set(record) == {f"{n},sha256={encoded[n]},{len(c)}" for n, c in members.items()} | {
        f"{stem}.dist-info/RECORD,,"
    }
    assert members["cupy/core.py"].decode() == FIRST.replace("= 18\n", "= 'second'\n")
    assert (members[f"{stem}.dist-info/licenses/LICENSE"], members[f"{stem}.data/data/share/é.txt"]) == (
        b"MIT",
        b"data",
    )
    assert f"Version: {stem.partition('-')[2]}\n" in members[f"{stem}.dist-info/METADATA"].decode()
    note = json.loads(members[f"{stem}.dist-info/gpuenv.json"])
    assert (note["original_sha256"], [patch["id"] for patch in note["patches"]]) == (
        site.original.hash,
        ["first", "second"],
    )


@pytest.mark.slow
def test_the_version_changes_with_the_input_and_the_patches_and_nothing_else(site):
    first = site.built()
    manifest = site.sandbox.catalog / "patches/first/patch.toml"
    manifest.write_text(manifest.read_text().replace('"test"', '"reworded"'))
    elsewhere = site.folder / "elsewhere"
    script = 'umask 077; TZ=Asia/Tokyo exec "$@"'
    run("sh", "-c", script, "sh", *GPUENV, *site.arguments(), "-o", elsewhere, env=site.sandbox.env, cwd="/")
    assert (elsewhere / first.name).read_bytes() == first.read_bytes()
    assert site.wheel().report["changes"] == []

    site.patch("first", SECOND)
    changed = site.built()
    site.lock(site.original.repacked())
    repacked = site.built()
    site.patch("more", FIRST)
    more = site.built()
    assert len({first, changed, repacked, more}) == 4
    site.install_with_uv("--find-links", site.out)
    assert (site.sandbox.site / f"{'-'.join(more.name.split('-')[:2])}.dist-info").is_dir()
    assert site.wheel("--lock", site.folder / "lock.txt", "--skip-patch=more").findings("wheel-outranked")


def test_the_folder_is_an_index_with_hashes_that_keeps_what_it_had(site):
    other = make_wheel("other")
    write(site.out / "notes.txt", "mine").with_name(other.filename).write_bytes(other.content)
    path = site.built()
    assert (
        sha256(path.read_bytes()).replace(":", "=")
        in (site.out / "simple/cupy-rocm-7-0/index.html").read_text()
    )
    site.install_with_uv("--default-index", (site.out / "simple").as_uri(), "other")
    assert (site.sandbox.site / "cupy/core.py").read_text() == FIRST
    write(site.out / "simple/other/index.html", "mine")
    assert "was not written by gpuenv" in site.wheel(code=2).out


def test_a_wheel_is_verified_first(site):
    changed = site.original.repacked()
    site.sandbox.index.publish(changed)
    (file := site.folder / changed.filename).write_bytes(changed.content)
    assert site.wheel(code=3).errors == ["hash-mismatch"]
    assert site.wheel(file, "--lock", site.folder / "lock.txt", code=3).errors == ["hash-mismatch"]
    assert site.wheel(file, code=3).errors == ["no-hash"]
    assert site.wheel("--lock", write(site.folder / "bare.txt", "cupy-rocm-7-0==90.0\n"), code=3).errors == [
        "no-hash"
    ]
    write_allowlist(site.sandbox.catalog, allowlist_entry(site.original, changed, "bad"))
    assert site.wheel(file, code=3).errors == ["known-bad-wheel"]
    assert not site.out.exists()
    write_allowlist(site.sandbox.catalog, allowlist_entry(site.original, changed))
    assert site.wheel().report["hash_repairs"]
    assert site.wheel(file).report["changes"] == []
    assert "patched already" in site.wheel(site.built(), code=2).out


def test_a_patch_that_does_not_fit_and_a_package_with_no_patch(site):
    site.lock(make_wheel("cupy-rocm-7-0", "90.0", {"cupy/core.py": "other"}))
    assert site.wheel(code=1).errors == ["patch-conflict"]
    site.lock(make_wheel("other"))
    assert site.wheel().finding("nothing-to-patch")
    assert not site.out.exists()


def link(name):
    entry = zipfile.ZipInfo(name)
    entry.external_attr = (stat.S_IFLNK | 0o777) << 16
    return entry


@pytest.mark.slow
@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ("/etc/absolute", "not a plain relative path"),
        ("cupy/../../up", "not a plain relative path"),
        (link("cupy/link"), "is a link"),
        ("cupy/unlisted.py", "RECORD does not have"),
    ],
)
def test_unsafe_members_are_refused(site, entry, words):
    site.lock(remade(CUPY, extra=(entry, b"x")))
    assert words in site.wheel(code=2).finding("bad-input")["summary"]
    assert not site.out.exists()


@pytest.mark.slow
def test_a_full_disk_and_a_kill_leave_the_folder_as_it_was(site):
    site.built()
    before = snapshot(site.out)
    site.patch("second", SECOND)
    for ending in ("raise OSError(28, 'No space left on device')", "os.kill(os.getpid(), 9)"):
        # The wheel's bytes are written, and are about to be made lasting.
        program = f"import os, sys\ndef fail(file): {ending}\nos.fsync = fail\nfrom gpuenv.cli.main import main\nsys.exit(main())"
        assert run(
            sys.executable, "-c", program, *site.arguments(), env=site.sandbox.env, code=None
        ).code in (1, -9)
        assert {p: c for p, c in snapshot(site.out).items() if p.suffix != ".gpuenv-part"} == before
    site.built()
    assert not list(site.out.glob(".*part"))


@pytest.mark.slow
def test_a_really_full_disk(site):
    site.lock(make_wheel("cupy-rocm-7-0", "90.0", FILES | {"cupy/big": "x" * 2**20}))
    site.out.mkdir()
    script = 'mount -t tmpfs -o size=256k none "$0" && "$@"; code=$?; ls -A "$0"; exit $code'
    command = (
        "unshare",
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        script,
        site.out,
        *GPUENV,
        *site.arguments(),
    )
    result = run(*command, env=site.sandbox.env, code=1)
    assert "No space left" in result.err
    assert set(result.out.split()) <= {".gpuenv.lock"}


@pytest.mark.slow
def test_gpuenv_knows_its_own_wheel(site):
    sandbox, catalog = site.sandbox, ("--catalog", site.sandbox.catalog)
    path = site.built()
    site.install_with_uv("--find-links", site.out)
    for options in (catalog, ()):
        checked = sandbox.check(*options, "--sbom", site.folder / "sbom.json")
        assert (checked.patches, checked.report["cupy"]["version"]) == ({"first": "applied"}, "90.0")
        (component,) = json.loads((site.folder / "sbom.json").read_text())["components"]
        assert component["purl"] == "pkg:pypi/cupy-rocm-7-0@90.0"
        assert "+line_1 = 'first'" in component["pedigree"]["patches"][0]["diff"]["text"]["content"]
        assert component["pedigree"]["ancestors"][0]["hashes"][0]["content"] in site.original.hash
    assert sandbox.patch("status").patches == {"first": "applied"}
    before = snapshot(sandbox.site)
    assert "reinstalling" in sandbox.patch("revert", code=1).finding("patch-built-in")["summary"]
    assert snapshot(sandbox.site) == before

    lock = write(
        site.folder / "own.txt", f"cupy-rocm-7-0 @ {path.as_uri()} --hash={sha256(path.read_bytes())}\n"
    )
    assert not {"known-bad-release", "wheel-outdated"} & {
        f["id"] for f in sandbox.audit("--lock", lock).report["findings"]
    }
    site.patch("second", SECOND)
    sandbox.index.publish(served := Wheel(path.name, path.read_bytes()))
    diagnosed = gpuenv_json("diagnose", "--level=files", "--venv", sandbox.venv, *catalog)
    by_name = write(site.folder / "named.txt", served.requirement)
    for result in (
        diagnosed,
        sandbox.patch("status"),
        sandbox.audit("--lock", lock),
        sandbox.audit("--lock", by_name),
    ):
        assert result.finding("wheel-outdated")["evidence"] == ["second: test"]
    assert sandbox.patch("apply").patches == {"first": "applied", "second": "applied"}
    assert sandbox.patch("revert", "second").patches == {"second": "needed"}
    assert snapshot(sandbox.site) == before

    site.patch("first", CORE.replace("= 1\n", "= 'better'\n"))
    assert "first: it has changed since" in sandbox.check(*catalog).finding("wheel-outdated")["evidence"]
    assert sandbox.install_own("--lock", lock).patches == {"first": "applied", "second": "applied"}


def test_the_advice_for_a_damaged_patched_wheel_repairs_it(site):
    """--fix cannot know where the wheel came from, so its refusal must not lead back to --fix."""
    site.built()
    site.install_with_uv("--link-mode=copy", "--find-links", site.out)
    write(site.sandbox.site / "cupy/__init__.py", "edited = True\n")
    diagnose = ("diagnose", "--level=files", "--venv", site.sandbox.venv, "--fix", "--yes")
    fix = gpuenv_json(*diagnose, env=site.sandbox.env, code=1).finding("fix-refused")["fix"]
    assert "--fix" not in fix
    command = fix.replace("YOUR_FOLDER_OF_PATCHED_WHEELS", shlex.quote(str(site.out)))
    path = f"{os.path.dirname(UV)}:{os.environ['PATH']}"
    run("sh", "-c", command, env=site.sandbox.env | {"PATH": path})
    assert site.sandbox.check("--catalog", site.sandbox.catalog).patches == {"first": "applied"}


def for_python(python, wheel=CUPY):
    tag = f"cp{python.replace('.', '')}"
    return remade(
        wheel, wheel.filename.replace("py3-none-any", f"{tag}-none-manylinux2014_{os.uname().machine}")
    ).repacked(tag.encode())


@pytest.mark.slow
def test_a_project_adopts_the_wheels(site):
    sandbox = site.sandbox
    sandbox.index.wheels.clear()
    sandbox.index.publish(
        for_python(OWN_PYTHON), for_python("3.14"), make_wheel("solver", requires=["cupy-rocm-7-0"])
    )
    project = sandbox.project(
        ["solver"], "[tool.uv]  # mine\npackage = false\n\n# about ruff\n[tool.ruff]\nfix = true\n"
    )
    sandbox.index.publish(make_wheel("solver", "2.0", requires=["cupy-rocm-7-0"]))
    file, site.out = project / "pyproject.toml", project / "wheels"
    file.write_bytes(original := codecs.BOM_UTF8 + file.read_bytes().replace(b"\n", b"\r\n"))

    shown = site.wheel("--project", project).finding("project-unchanged")["evidence"]
    assert file.read_bytes() == original
    assert len(site.wheel("--project", project, "--write").report["wheels"]) == 2
    lines = file.read_bytes().decode().split("\r\n")
    added = [line[1:] for line in shown if line.startswith("+")]
    assert [line for line in lines if line and line not in added] == list(
        filter(None, original.decode().split("\r\n"))
    )
    assert lines[lines.index("[tool.ruff]") - 1] == "# about ruff"
    assert site.wheel("--project", project, "--write").report["changes"] == []
    assert not site.wheel("--project", project, "--python=3.14").findings("wheels-unpatched")
    assert not sandbox.audit("--project", project).findings("known-bad-release")
    before = snapshot(site.out)
    shutil.rmtree(site.out)
    site.wheel("--project", project)
    assert snapshot(site.out) == before

    for core in (FIRST, SECOND):
        sandbox.uv("sync", "--locked", "--reinstall", cwd=project)
        assert (sandbox.site / "cupy/core.py").read_text() == core
        assert (sandbox.site / "solver-1.0.dist-info").is_dir()
        site.patch("first", SECOND)
        site.wheel("--project", project, "--write")
    assert file.read_text().count("path = ") == 2
    assert sandbox.install_own("--project", project).patches == {"first": "applied"}
    sandbox.check("--project", project)


def test_a_project_moves_to_another_release(site):
    sandbox, newer = site.sandbox, make_wheel("cupy-rocm-7-0", "91.0", {"cupy/core.py": CORE})
    sandbox.index.wheels.clear()
    sandbox.index.publish(for_python(OWN_PYTHON), for_python(OWN_PYTHON, newer))
    write_patch(sandbox.catalog, "later", newer, {"cupy/core.py": (CORE, SECOND)})
    project = sandbox.project(["cupy-rocm-7-0==90.0"])
    site.wheel("--project", project, "--write")
    file = project / "pyproject.toml"
    file.write_text(file.read_text().replace("==90.0", "==91.0"))
    sandbox.uv("lock", cwd=project)
    site.wheel("--project", project, "--write")
    sandbox.uv("sync", "--locked", cwd=project)
    assert (sandbox.site / "cupy/core.py").read_text() == SECOND


@pytest.mark.slow
def test_a_skipped_patch_is_remembered_and_a_new_one_is_written_for_the_original(site):
    sandbox = site.sandbox
    site.patch("second", SECOND)
    site.built("--lock", site.folder / "lock.txt", "--skip-patch=second")
    site.install_with_uv("--find-links", site.out)
    assert sandbox.check("--catalog", sandbox.catalog).finding("patch-skipped")
    assert not sandbox.patch("status").findings("wheel-outdated")

    sandbox.patch("edit", "cupy-rocm-7-0", "--into", work := site.folder / "work")
    assert (work / "cupy/core.py").read_text() == CORE
    write(work / "cupy/__init__.py", "MINE = 1\n")
    gpuenv_json("patch", "save", work, "--id=mine", "--summary=mine", "--catalog", sandbox.catalog)
    assert site.wheel().patches["mine"] == "applied"


def test_a_projects_own_source_goes_on_serving_other_machines(site):
    sandbox = site.sandbox
    sandbox.index.wheels.clear()
    sandbox.index.publish(for_python(OWN_PYTHON), for_python("3.14"))
    more = f'[tool.uv.sources]\nCuPy_ROCm_7_0 = {{ index = "amd" }}\n[[tool.uv.index]]\nname = "amd"\nurl = "{sandbox.index.url}"\n'
    project = sandbox.project(["cupy-rocm-7-0"], more)
    options = ("--project", project, "--python", OWN_PYTHON, "--write")
    assert "cp314" in site.wheel(*options).finding("wheels-unpatched")["evidence"][0]
    assert 'index = "amd"' in (project / "pyproject.toml").read_text()
    assert site.wheel(*options).report["changes"] == []
    assert (
        "no wheel to patch for Python 3.10" in site.wheel("--project", project, "--python=3.10", code=2).out
    )


def test_a_project_whose_lock_is_behind_stays_as_it_was(site):
    project = site.sandbox.project(["cupy-rocm-7-0"])
    site.sandbox.index.publish(make_wheel("other"))
    write(project / "pyproject.toml", pyproject("study", ["cupy-rocm-7-0", "other"], buildable=False))
    before = snapshot(project)
    assert site.wheel("--project", project, "--write", code=1).errors == ["lock-outdated"]
    assert snapshot(project) == before


def test_the_output_ends_with_the_commands(site):
    lines = gpuenv(*site.arguments(), env=site.sandbox.env).out.splitlines()
    assert [line.split()[0] for line in lines[-4:-1]] == ["pip", "uv", "poetry"]
    assert "needs --project" in site.wheel("--write", code=2).out
