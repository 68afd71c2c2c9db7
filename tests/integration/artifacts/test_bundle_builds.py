"""Bundles of folders, source archives and commits, whose wheels uv builds."""

import io
import json
import tarfile

import pytest

from support.bundles import MANIFEST, Bundles
from support.commands import commands_with_credentials, commit, git, run, site_of, snapshot
from support.sandbox import write_package
from support.wheels import Wheel, make_wheel, write, write_patch

BETA = make_wheel("beta")
# Like setuptools with a version plugin, it writes into its source tree, and it asks git.
BACKEND = """
import pathlib, subprocess, zipfile

def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    name, version, tag = {name!r}, {version!r}, {tag!r}
    with open({log!r}, "a") as log:
        print(name, file=log)
    {code}
    described = subprocess.run(["git", "describe", "--tags", "--dirty"], capture_output=True, text=True)
    pathlib.Path(name, "version.txt").write_text(described.stdout.strip())
    pathlib.Path(name, "seen.txt").write_text(" ".join(sorted(map(str, pathlib.Path().iterdir()))))
    info, filename = f"{{name}}-{{version}}.dist-info", f"{{name}}-{{version}}-{{tag}}.whl"
    with zipfile.ZipFile(f"{{wheel_directory}}/{{filename}}", "w") as wheel:
        for file in pathlib.Path(name).iterdir():
            wheel.write(file)
        wheel.writestr(f"{{info}}/METADATA", f"Metadata-Version: 2.1\\nName: {{name}}\\nVersion: {{version}}\\n")
        wheel.writestr(f"{{info}}/WHEEL", f"Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: {{tag}}\\n")
        paths = [*wheel.namelist(), f"{{info}}/RECORD"]
        wheel.writestr(f"{{info}}/RECORD", "".join(f"{{path}},,\\n" for path in paths))
    return filename
"""


@pytest.fixture
def bundles(sandbox):
    return Bundles(sandbox)


def write_source(sandbox, folder, name, *, version="1.0", tag="py3-none-any", code="", requires=()):
    """A package whose every build is noted in builds.log."""
    folder, log = sandbox.folder / folder, str(sandbox.folder / "builds.log")
    write(folder / "backend.py", BACKEND.format(name=name, version=version, tag=tag, code=code, log=log))
    write(folder / f"{name}/__init__.py", "")
    write(
        folder / "pyproject.toml",
        f'[build-system]\nrequires = {list(requires)}\nbuild-backend = "backend"\nbackend-path = ["."]\n'
        f'[project]\nname = "{name}"\nversion = "{version}"\n',
    )
    return folder


def builds(sandbox):
    log = sandbox.folder / "builds.log"
    return log.read_text().split() if log.exists() else []


def archive_of(folder, filename):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        archive.add(folder, filename.removesuffix(".tar.gz"))
    return Wheel(filename, buffer.getvalue())


def lock_of(sandbox, *lines):
    return "--lock", write(sandbox.folder / "lock.txt", "\n".join(lines) + "\n")


def built_from(bundles):
    files = json.loads((bundles.folder / MANIFEST).read_text())["files"]
    return {f["path"].split("/")[1].split("-")[0]: f["built_from"] for f in files if f["built_from"]}


def installed(bundles, path):
    return (site_of(bundles.venv) / path).read_text()


@pytest.mark.slow
def test_a_project_with_a_member_an_archive_and_a_commit(sandbox, bundles):
    root = sandbox.folder / "my project"
    write(write_source(sandbox, "old", "old") / "old/__init__.py", "A = 1\n")
    old = archive_of(sandbox.folder / "old", "old-1.0.tar.gz")
    sandbox.index.publish(BETA, old)
    write_patch(sandbox.catalog, "two", old, {"old/__init__.py": ("A = 1\n", "A = 2\n")})
    repository = write_package(sandbox.folder / "repository/python", "fromgit").parent
    locked = commit(repository)
    member = write_package(root / "model/common", "common", ["beta", "old"]) / "src/common"
    write(member / "gone.py", "")
    write(root / "src/study/__init__.py", "")
    settings = f"""
[build-system]
requires = ["uv_build"]
build-backend = "uv_build"
[tool.uv.workspace]
members = ["model/*"]
[tool.uv.sources]
common = {{workspace = true}}
fromgit = {{git = "{repository.as_uri()}", branch = "trunk", subdirectory = "python"}}
"""
    option = ("--project", sandbox.project(["common", "fromgit"], settings))
    write(repository / "python/src/fromgit/__init__.py", "LATER = True\n")
    commit(repository)

    result = bundles.make(*option)
    assert sorted(result.report["wheels"]) == bundles.wheels
    assert built_from(bundles) == {
        "study": {"kind": "editable", "id": None, "verified": True},
        "common": {"kind": "editable", "id": None, "verified": True},
        "fromgit": {"kind": "git", "id": locked, "verified": True},
        "old": {"kind": "archive", "id": old.hash, "verified": True},
    }
    lock, manifest = ((bundles.folder / name).read_text() for name in ("lock.txt", MANIFEST))
    for path, content in snapshot(bundles.folder / "wheels").items():
        wheel = Wheel(path.name, content)
        assert f"{wheel.name}==1.0 \\\n    --hash={wheel.hash}\n" in lock
    assert "://" not in lock + manifest
    assert str(sandbox.folder) not in lock + manifest
    install = bundles.install("--require-hashes")
    for each in (result, install):
        assert each.finding("editable-copied")["summary"].endswith(": study, common")
    assert (installed(bundles, "fromgit/__init__.py"), installed(bundles, "old/__init__.py")) == (
        "",
        "A = 2\n",
    )

    (member / "gone.py").unlink()
    write(member / "__init__.py", "EDITED = True\n")
    bundles.make(*option)
    assert "install common 1.0" in bundles.install().report["changes"]
    assert installed(bundles, "common/__init__.py") == "EDITED = True\n"
    assert not (site_of(bundles.venv) / "common/gone.py").exists()


@pytest.mark.slow
def test_a_checkout_is_built_as_it_is_now_and_stays_unchanged(sandbox, bundles):
    checkout = write_source(sandbox, "checkout/python", "mine").parent
    write(checkout / ".gitignore", "data/\nstubs/\ngenerated.py\nversion.txt\n")
    write(checkout / "README.md", "")
    commit(checkout)
    git(checkout, "tag", "v7")
    git(checkout, "worktree", "add", "--detach", sandbox.folder / "linked")
    for name in ("data/large.nc", "mine/generated.py", "mine/new.py", "mine/version.txt", "env/pyvenv.cfg"):
        write(checkout / "python" / name, "mine")
    write(checkout / "python/stubs/__init__.py", "")
    (checkout / "python/mine/grid.nc").symlink_to("../data/large.nc")
    bundles.folder = checkout / "python/bundle"

    def outside_the_bundle():
        return {path: content for path, content in snapshot(checkout).items() if "bundle" not in path.parts}

    before = outside_the_bundle()
    assert not bundles.make(*lock_of(sandbox, "./checkout/python")).findings("editable-copied")
    assert outside_the_bundle() == before
    bundles.install()
    assert [installed(bundles, f"mine/{name}") for name in ("generated.py", "new.py", "grid.nc")] == [
        "mine"
    ] * 3
    assert (
        installed(bundles, "mine/seen.txt").replace("__pycache__ ", "")
        == "backend.py mine pyproject.toml stubs"
    )
    assert installed(bundles, "mine/version.txt") == "v7"

    write(sandbox.folder / "linked/README.md", "edited")
    bundles.make(*lock_of(sandbox, "./linked/python"))
    assert outside_the_bundle() == before
    bundles.install()
    assert installed(bundles, "mine/version.txt") == "v7-dirty"


def test_nothing_is_built_in_a_dry_run_or_before_every_archive_is_verified(sandbox, bundles):
    write_source(sandbox, "mine", "mine")
    old = archive_of(write_source(sandbox, "old", "old"), "old-1.0.tar.gz")
    changed = archive_of(write_source(sandbox, "old", "old", code="pass"), old.filename)
    sandbox.index.publish(changed, BETA)
    option = lock_of(sandbox, "-e ./mine", old.requirement, BETA.requirement)
    assert bundles.make(*option, "--dry-run").report["changes"] == [
        f"build mine from {sandbox.folder / 'mine'}",
        "build old 1.0 from old-1.0.tar.gz",
        f"bundle {BETA.filename}",
    ]
    assert (bundles.downloads, bundles.folder.exists()) == ([], False)
    assert f"served: {changed.hash}" in bundles.make(*option, code=3).finding("hash-mismatch")["evidence"]
    assert builds(sandbox) == []


def test_archives_from_everywhere_and_the_locks_own_index(sandbox, bundles, start_index):
    site = start_index()
    sources = {name: write_source(sandbox, name, name, requires=["beta"]) for name in ("asked", "late")}
    asked, late = (archive_of(folder, f"{name}-1.0.tar.gz") for name, folder in sources.items())
    # Two archives of one name, and one with its package in a subdirectory.
    far = archive_of(write_package(sandbox.folder / "far/python", "far").parent, "v-1.tar.gz")
    near = archive_of(write_source(sandbox, "near", "near"), far.filename)
    near.save(sandbox.folder)
    site.publish(BETA, asked, late, far, make_wheel("asked"), make_wheel("late"))
    site.login, url = "me:s3cret", site.url.replace("://", "://me:s3cret@")
    del sandbox.env["UV_DEFAULT_INDEX"]
    result = bundles.make(
        *lock_of(
            sandbox,
            f"--index-url {url}\n--no-binary asked",
            f"asked==1.0 --hash={asked.hash} --hash={make_wheel('asked').hash}",
            late.requirement,
            f"far @ {url.replace('simple', 'files')}/{far.filename}#subdirectory=python --hash={far.hash}",
            f"near @ {(sandbox.folder / near.filename).as_uri()} --hash={near.hash}",
        ),
        "-v",
    )
    hashes = {"asked": asked.hash, "late": late.hash, "far": far.hash, "near": near.hash}
    assert {name: origin["id"] for name, origin in built_from(bundles).items()} == hashes
    assert "s3cret" not in result.text
    assert commands_with_credentials(result) == []
    assert not [path for path, content in snapshot(bundles.folder).items() if b"s3cret" in content]


def test_a_build_gets_its_tools_from_every_place_that_the_lock_names(sandbox, bundles, start_index):
    lines = []
    for name in ("first", "second"):
        private, linked = start_index(), make_wheel(f"{name}linked")
        private.login = "me:s3cret"
        private.publish(make_wheel(name))
        folder = sandbox.folder / f"{name} wheels, mine"
        linked.save(folder)
        lines += [
            f"--extra-index-url {private.url.replace('://', '://me:s3cret@')}",
            f'--find-links "{folder}"',
        ]
    source = write_source(sandbox, "app", "app", requires=["first", "second", "firstlinked", "secondlinked"])
    result = bundles.make(*lock_of(sandbox, *lines, f"app @ {source.as_uri()}"), "-v")
    assert builds(sandbox) == ["app"]
    assert commands_with_credentials(result) == []


@pytest.mark.slow
def test_a_source_that_the_lock_does_not_pin_stays_unverified(sandbox, bundles):
    repository = write_source(sandbox, "repository", "fromgit")
    commit(repository)
    git(repository, "tag", "v7")
    git(repository, "switch", "--create", "topic")
    write(repository / "fromgit/__init__.py", "A = 1\n")
    head = commit(repository)
    git(repository, "switch", "trunk")
    sandbox.index.publish(archive_of(write_source(sandbox, "old", "old"), "old-1.0.tar.gz"))
    option = lock_of(sandbox, f"fromgit @ git+{repository.as_uri()}@topic", "old==1.0")
    for result in (bundles.make(*option), bundles.install()):
        assert "no hash for 2 packages" in result.finding("no-hash")["summary"]
    assert built_from(bundles)["fromgit"] == {"kind": "git", "id": head, "verified": False}
    assert installed(bundles, "fromgit/version.txt").startswith("v7-1-g")
    assert bundles.install("--require-hashes", code=3).errors == ["no-hash"]

    git(repository, "branch", "--force", "topic", "trunk")
    bundles.make(*option)
    bundles.install()
    assert installed(bundles, "fromgit/__init__.py") == ""


@pytest.mark.slow
def test_builds_that_give_no_usable_wheel_are_named_together(sandbox, bundles):
    write_source(sandbox, "native", "native", tag="py3-none-linux_x86_64")
    write(write_source(sandbox, "hidden", "hidden") / "hidden/libfast.so.1", "")
    write_source(sandbox, "broken", "broken", code="raise SystemExit('no Fortran compiler')")
    write_source(sandbox, "ancient", "ancient", tag="py2-none-any")
    write_package(sandbox.folder / "other", "other")
    newer = archive_of(write_source(sandbox, "newer", "newer", version="2.0"), "v2.tar.gz")
    sandbox.index.publish(BETA, Wheel("newer-1.0.tar.gz", newer.content))
    lines = ["./native", "./hidden", "./broken", "./ancient", f"named @ {sandbox.folder.as_uri()}/other"]
    option = lock_of(sandbox, *lines, f"newer==1.0 --hash={newer.hash}", BETA.requirement)
    reasons = {
        "native": "not pure Python",
        "hidden": "libfast.so.1",
        "broken": "no Fortran compiler",
        "ancient": "cannot use",
        "named": "gave other 1.0",
        "newer": "2.0",
    }
    findings = bundles.make(*option, code=2).findings("cannot-bundle")
    for finding, (name, reason) in zip(findings, reasons.items(), strict=True):
        assert reason in " ".join([finding["summary"], *finding["evidence"]])
        assert finding["fix"].endswith(f"--leave-out {name}")
    assert BETA.filename not in bundles.downloads
    bundles.make(*option, *(f"--leave-out={name}" for name in reasons))
    assert bundles.wheels == [BETA.filename]


def test_only_the_locked_commit_is_built(sandbox, bundles):
    repository = write_source(sandbox, "repository", "fromgit")
    head, address = commit(repository), f"git+{repository.as_uri()}"
    git(repository, "tag", "--annotate", "--message=seven", "v7")
    lines = (
        f"absent @ {address}@{'0' * 40}",
        f"outside @ {address}@{head}#subdirectory=..",
        f"fromgit @ {address}@{git(repository, 'rev-parse', 'v7')}",
    )
    result = bundles.make(*lock_of(sandbox, *lines), code=3)
    assert result.errors == ["hash-mismatch", "cannot-bundle", "cannot-bundle"]
    assert builds(sandbox) == []


@pytest.mark.slow
def test_the_projects_settings_for_builds_apply(sandbox, bundles):
    sandbox.index.publish(BETA, make_wheel("beta", "2.0"), make_wheel("undeclared"))
    code = "import beta, undeclared; pathlib.Path(name, 'got.txt').write_text(beta.VERSION + config_settings['mode'])"
    write_source(sandbox, "my project/common", "common", code=code, requires=["beta"])
    sandbox.index.publish(
        archive_of(write_source(sandbox, "old", "old", code=code, requires=["beta"]), "old-1.0.tar.gz")
    )
    settings = """
[tool.uv]
build-constraint-dependencies = ["beta<2"]
extra-build-dependencies = {common = ["undeclared"], old = ["undeclared"]}
config-settings = {mode = "fast"}
workspace = {members = ["common"]}
sources = {common = {workspace = true}}
"""
    bundles.make("--project", sandbox.project(["common", "old"], settings))
    bundles.install()
    assert [installed(bundles, f"{name}/got.txt") for name in ("common", "old")] == ["1.0fast"] * 2


@pytest.mark.slow
def test_a_build_without_isolation_runs_in_the_projects_environment(sandbox, bundles):
    sandbox.index.publish(BETA)
    write_source(sandbox, "my project/common", "common", code="import beta")
    settings = """
[tool.uv]
no-build-isolation-package = ["common"]
sources = {common = {path = "common"}}
"""
    project = sandbox.project(["common"], settings)
    assert "No module named 'beta'" in bundles.make("--project", project, code=2).out
    sandbox.uv("venv", project / ".venv")
    sandbox.uv("pip", "install", "--python", project / ".venv", "beta")
    assert bundles.make("--project", project).report["wheels"] == ["common-1.0-py3-none-any.whl"]


@pytest.mark.slow
def test_submodules_are_part_of_a_commit_and_of_a_folder(sandbox, bundles):
    # git takes a submodule from a local path only when it is told to.
    sandbox.env |= {
        "GIT_CONFIG_COUNT": 1,
        "GIT_CONFIG_KEY_0": "protocol.file.allow",
        "GIT_CONFIG_VALUE_0": "always",
    }
    inner = write(sandbox.folder / "inner/table.txt", "1 2 3").parent
    commit(inner)
    repository = write_source(
        sandbox, "repository", "outer", code="assert pathlib.Path('inner/table.txt').exists()"
    )
    commit(repository)
    run("git", "submodule", "add", inner, cwd=repository, env=sandbox.env)
    head = commit(repository)
    for line in (f"outer @ git+{repository.as_uri()}@{head}", "./repository"):
        bundles.make(*lock_of(sandbox, line))
    assert builds(sandbox) == ["outer", "outer"]
