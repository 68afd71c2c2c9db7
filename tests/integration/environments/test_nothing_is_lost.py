"""gpuenv deletes only an installer's bytes. GPUENV_SCATTERS=100 runs the property test with that many seeds."""

import os
import random
import shutil

import pytest

from support.cases import SIX, TINY, contents_below, in_python, install, set_aside
from support.commands import gpuenv_json, run
from support.sandbox import write_package
from support.wheels import make_wheel, write, write_patch

SEEDS = int(os.environ.get("GPUENV_SCATTERS", "16"))


def named(result):
    return [path for finding in result.findings("edits-set-aside") for path in finding["evidence"]]


@pytest.mark.slow
def test_a_script_of_the_users_is_named_in_a_dry_run_and_set_aside(sandbox):
    install(sandbox)
    write(sandbox.venv / "bin/tiny", "MINE")
    write(sandbox.venv / "bin/other", "MINE TOO")
    # Until uv has the wheel, nobody knows which files it holds.
    assert named(install(sandbox, "1.0", "--dry-run")) == ["bin/other", "bin/tiny"]
    assert named(install(sandbox, "1.0")) == ["bin/tiny"]
    assert set_aside(sandbox) == [b"MINE"]
    assert run(sandbox.venv / "bin/tiny").out == "tiny 1.0\n"

    sandbox.index.cache_control = "max-age=3600"
    install(sandbox)
    write(sandbox.venv / "etc/tiny.conf", "MY SETTINGS")
    assert named(install(sandbox, "1.0", "--dry-run")) == ["etc/tiny.conf"]


def test_the_script_of_a_projects_own_package_overwrites_nothing(sandbox):
    install(sandbox)
    del sandbox.env["UV_DEFAULT_INDEX"]
    folder = write_package(
        sandbox.folder / "study", "study", more='[project.scripts]\ntrain = "study:main"\n'
    )
    write(sandbox.venv / "bin/train", "MINE")
    sandbox.install_own("--lock", write(sandbox.folder / "own.txt", f"-e {folder}\n"))
    assert set_aside(sandbox) == [b"MINE"]
    assert (
        in_python(sandbox, "import study; print(study.__file__)").out == f"{folder}/src/study/__init__.py\n"
    )


def test_nothing_is_written_through_a_link_that_leaves_the_environment(sandbox):
    install(sandbox)
    mine = write(sandbox.folder / "etc/tiny.conf", "MINE")
    (sandbox.venv / "etc").symlink_to(mine.parent)
    assert install(sandbox, "1.0", code=1).errors == ["linked-folder"]
    assert mine.read_text() == "MINE"
    sandbox.check()


@pytest.mark.slow
@pytest.mark.parametrize("folder", ["lib", "etc"])
def test_a_whole_folder_may_be_moved_to_another_disk(sandbox, folder):
    digest = install(sandbox, "1.0").report["digest"]
    decoy = write(sandbox.folder / "disk/bin/tiny", "MINE")
    (sandbox.venv / folder).symlink_to((sandbox.venv / folder).rename(sandbox.folder / "disk" / folder))
    assert sandbox.check().report["digest"] == digest
    assert not named(install(sandbox, "2.0"))
    assert (run(sandbox.venv / "bin/tiny").out, (sandbox.venv / "etc/tiny.conf").read_text()) == (
        "tiny 2.0\n",
        "2.0",
    )
    assert (decoy.read_text(), (sandbox.venv / folder).is_symlink()) == ("MINE", True)
    (sandbox.site / "six.py").unlink()
    assert gpuenv_json(
        "diagnose", "--fix", "--yes", "--level=files", "--venv", sandbox.venv, env=sandbox.env
    ).report["changes"]


def test_a_rebuild_keeps_the_users_folders_and_names_what_it_sets_aside(sandbox):
    install(sandbox, "1.0")
    helper = write(sandbox.venv / "lib/python3-helpers/a.py", "MINE")
    write(sandbox.venv / "lib/python3.8/site-packages/mymod.py", "OLD")
    with (sandbox.venv / "bin/activate").open("a") as file:
        file.write("module load rocm\n")
    sandbox.venv = sandbox.venv.rename(sandbox.folder / "renamed")
    expected = ["bin/activate", "lib/python3.8/site-packages/mymod.py"]
    assert named(install(sandbox, "1.0", "--dry-run")) == expected
    assert named(install(sandbox, "1.0")) == expected
    assert (sandbox.venv / "lib/python3-helpers" / helper.name).read_text() == "MINE"


def test_a_note_in_the_metadata_folder_does_not_break_an_upgrade(sandbox):
    install(sandbox, "1.0")
    write(sandbox.site / "tiny-1.0.dist-info/notes.txt", "MINE")
    install(sandbox, "2.0")
    assert (set_aside(sandbox), [path.name for path in sandbox.site.glob("tiny-*")]) == (
        [b"MINE"],
        ["tiny-2.0.dist-info"],
    )


@pytest.mark.slow
def test_an_output_may_not_take_the_place_of_a_part_of_the_environment(sandbox):
    install(sandbox, "1.0")
    before = contents_below(sandbox.venv)
    for option, path in [
        ("--sbom", sandbox.site / "six.py"),
        ("--timeline", "pyvenv.cfg"),
        ("--sbom", "etc/tiny.conf"),
        ("--sbom", sandbox.site / "new.pth"),
    ]:
        assert (
            "would change the environment" in install(sandbox, "1.0", option, sandbox.venv / path, code=2).out
        )
    sandbox.check("--sbom", sandbox.site / "six.py", code=2)
    assert contents_below(sandbox.venv) == before
    for _ in range(2):
        sandbox.check("--sbom", sandbox.venv / "sbom.json")


def scatter(sandbox, chance, outside):
    """Puts files, edits and links all over the environment. Returns the bytes that must survive."""
    venv, site, mine = sandbox.venv, sandbox.site, []
    installed = [
        path
        for path in sorted(venv.rglob("*"))
        if path.is_file()
        and not path.is_symlink()
        and ".gpuenv" not in path.parts
        and "lib64" not in path.parts
    ]
    installed = [path for path in installed if path.name != "pyvenv.cfg"]
    free = [
        site / name
        for name in (
            "tiny/only_2.py",
            "tiny/notes",
            "tiny-1.0.dist-info/mine",
            "tiny-2.0.dist-info/RECORD",
            "tiny/__pycache__/only_1.mine",
            "idna/core/__init__.py",
            "mine.py",
        )
    ]
    free += [
        venv / name
        for name in (
            "bin/mine",
            "bin/python3-mine",
            "etc/mine",
            "lib/python3.8/site-packages/old.py",
            "lib/python3-mine/a.py",
            "mine.txt",
            ".gpuenv/mine",
        )
    ]
    for number, path in enumerate(chance.sample(installed, 4) + chance.sample(free, 5)):
        content = f"# the user's {number}\n".encode()
        kind = chance.choice(["edit", "edit", "link", "hard link", "folder", "linked folder"])
        path.parent.mkdir(parents=True, exist_ok=True)
        # Bytecode with a valid header counts as Python's own, and is deleted with its source.
        if kind == "edit" and path.exists() and path.suffix != ".pyc":
            content = path.read_bytes() + content
        path.unlink(missing_ok=True)
        if kind == "edit":
            path.write_bytes(content)
        elif kind == "folder":
            write(path / "inside", content.decode())
        else:
            target = write(outside / str(number) / "file", content.decode())
            if kind == "hard link":
                path.hardlink_to(target)
            else:
                path.symlink_to(target.parent if kind == "linked folder" else target)
                content = os.fsencode(os.readlink(path))
        mine.append(content)
    return mine


def rebuild_after_a_move(sandbox):
    sandbox.venv = sandbox.venv.rename(sandbox.folder / "moved")
    return install(sandbox, "2.0", code=None)


def rebuild_without_activate(sandbox):
    (sandbox.venv / "bin/activate").rename(sandbox.venv / "my-activate")
    return install(sandbox, "1.0", code=None)


def fix(sandbox, *, keep_receipt):
    if not keep_receipt:
        shutil.move(sandbox.venv / ".gpuenv/receipt.json", sandbox.folder)
    return gpuenv_json(
        "diagnose", "--fix", "--yes", "--level=files", "--venv", sandbox.venv, env=sandbox.env, code=None
    )


WRITERS = [
    lambda sandbox: install(sandbox, "2.0", code=None),
    rebuild_after_a_move,
    lambda sandbox: install(sandbox, "1.0", "--rehash", code=None),
    lambda sandbox: fix(sandbox, keep_receipt=True),
    lambda sandbox: install(sandbox, None, "--exact", code=None),
    rebuild_without_activate,
    lambda sandbox: fix(sandbox, keep_receipt=False),
    lambda sandbox: sandbox.patch("revert", code=None),
]


@pytest.mark.parametrize(
    "seed", [pytest.param(seed, marks=[pytest.mark.slow] if seed > 1 else []) for seed in range(SEEDS)]
)
def test_every_byte_of_the_users_survives_any_command_that_writes(sandbox, seed):
    chance, outside = random.Random(seed), sandbox.folder / "outside"
    sandbox.env["UV_LINK_MODE"] = chance.choice(["hardlink", "copy", "symlink"])
    write_patch(sandbox.catalog, "ours", SIX, {"six.py": ("WHO = 'six'\n", "WHO = 'patched'\n")})
    sandbox.index.publish(*TINY.values())
    install(sandbox, "1.0")
    in_python(sandbox, "import six, idna, tiny.only_1")
    mine = scatter(sandbox, chance, outside)
    before = contents_below(outside)

    result = WRITERS[seed % len(WRITERS)](sandbox)
    print(result.out)
    found = contents_below(sandbox.venv).values()
    assert [content for content in mine if content not in found] == []
    assert contents_below(outside) == before
    assert "system-error" not in result.errors


def test_a_stray_in_the_place_of_the_next_releases_file(sandbox):
    install(sandbox)
    write(sandbox.site / "six/__init__.py", "MINE")
    package = make_wheel("six", "2.0", {"six/__init__.py": "WHO = 2\n"})
    sandbox.index.publish(package)
    sandbox.install_own("--lock", write(sandbox.folder / "next.txt", package.requirement))
    assert (set_aside(sandbox), in_python(sandbox, "import six; print(six.WHO)").out) == ([b"MINE"], "2\n")


@pytest.mark.slow
def test_a_build_without_isolation_finds_a_wheel_of_the_same_install(sandbox):
    install(sandbox)
    built, tool = make_wheel("built"), make_wheel("tool")
    backend = f"""import pathlib, tool
def build_wheel(folder, *arguments, **options):
    pathlib.Path(folder, {built.filename!r}).write_bytes({built.content!r})
    return {built.filename!r}
"""
    source = write(sandbox.folder / "built-1.0/backend.py", backend).parent
    write(
        source / "pyproject.toml",
        '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n',
    )
    archive = shutil.make_archive(source, "gztar", source.parent, source.name)
    sandbox.index.publish(tool)
    sandbox.env["UV_NO_BUILD_ISOLATION"] = 1
    sandbox.install_own(
        "--lock", write(sandbox.folder / "next.txt", f"{tool.requirement}built @ file://{archive}\n")
    )
    assert in_python(sandbox, "import built, tool").code == 0
