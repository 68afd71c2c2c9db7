"""A rerun gives what the request says now."""

import os
import shutil

import pytest

from support.commands import commit, gpuenv, snapshot
from support.sandbox import pyproject, write_package
from support.stack import stack_fixture  # noqa: F401
from support.wheels import make_wheel, write

slow = pytest.mark.slow


def marked(name, mark, version="1.0"):
    return make_wheel(name, version, {f"{name}/mark": mark})


def mark_of(sandbox, name):
    return (sandbox.site / name / "mark").read_text()


def write_with_old_time(path, text):
    os.utime(write(path, text), (10**9, 10**9))


@pytest.mark.parametrize("name", ["k.cl", pytest.param("data/settings.yaml", marks=slow)])
def test_any_file_of_a_folder_counts(stack, name):
    source = write_package(stack.folder / "pk", "pk") / "src/pk" / name
    for text in ("one", "two"):
        write_with_old_time(source, text)
        stack.install("--with", "./pk")
        assert (stack.sandbox.site / "pk" / name).read_text() == text
    assert stack.install("--with", "./pk").report["changes"] == []
    source.unlink()
    stack.install("--with", "./pk")
    assert not (stack.sandbox.site / "pk" / name).exists()


@pytest.mark.parametrize("editable", [pytest.param("", marks=slow), "-e "])
def test_a_folders_new_dependency_is_installed(stack, editable):
    stack.publish("tiny")
    requirements = stack.file(f"{editable}./pk\n")
    for dependencies in ([], ["tiny"], []):
        write_package(stack.folder / "pk", "pk", dependencies)
        stack.install("-r", requirements)
        assert ("tiny" in stack.installed()) == bool(dependencies)


def test_another_query_is_another_file(stack):
    for number in "12":
        path = f"files/tiny-1.0-py3-none-any.whl?v={number}"
        stack.index.files[path] = marked("tiny", number).content
        stack.install("--with", f"tiny @ {stack.index.url_of(path)}")
        assert mark_of(stack.sandbox, "tiny") == number


@pytest.mark.parametrize("where", ["path", pytest.param("url", marks=slow)])
def test_a_wheel_that_a_lock_names_without_a_hash_is_taken_anew(sandbox, where):
    for mark in ("one", "two"):
        wheel = marked("tiny", mark)
        sandbox.index.publish(wheel)
        wheel.save(sandbox.folder)
        os.utime(path := sandbox.folder / wheel.filename, (10**9, 10**9))
        place = path if where == "path" else sandbox.index.url_of(f"files/{wheel.filename}")
        sandbox.install_own("--lock", lock := write(sandbox.folder / "lock.txt", f"tiny @ {place}\n"))
        assert mark_of(sandbox, "tiny") == mark
    assert sandbox.install_own("--lock", lock).report["changes"] == []


@slow
def test_a_rebuilt_wheel_in_the_requirements_is_taken_anew(stack):
    for mark in ("one", "two"):
        marked("tiny", mark).save(stack.folder)
        stack.install("--with", "./tiny-1.0-py3-none-any.whl")
        assert mark_of(stack.sandbox, "tiny") == mark


@slow
def test_a_branch_is_followed_in_requirements_and_refused_in_a_lock(stack):
    repository = write_package(stack.folder / "repository", "pk")
    file = stack.file(f"pk @ git+{repository.as_uri()}@trunk\n")
    for mark in ("one", "two"):
        write(repository / "src/pk/mark", mark)
        commit(repository)
        stack.install("-r", file)
        assert mark_of(stack.sandbox, "pk") == mark
    assert "install -r" in stack.install("--lock", file, code=2).finding("bad-input")["fix"]


@pytest.mark.parametrize(
    "setting",
    ['constraint-dependencies = ["tiny<2"]', pytest.param('override-dependencies = ["tiny<2"]', marks=slow)],
)
def test_uvs_settings_count(stack, setting):
    stack.publish("tiny", "1.0"), stack.publish("tiny", "2.0")
    stack.install("--with", "tiny")
    stack.file(setting, "uv.toml")
    stack.install("--with", "tiny")
    assert stack.installed()["tiny"] == "1.0"


def test_a_variable_in_a_url_may_name_another_release(stack):
    requirements = stack.file(f"tiny @ {stack.index.url_of('files/tiny-${TV}-py3-none-any.whl')}\n")
    for version in ("1.0", "2.0"):
        stack.publish("tiny", version)
        stack.install("-r", requirements, env={"TV": version})
        assert stack.installed()["tiny"] == version


@slow
def test_a_variable_or_a_server_may_change_an_included_file(stack):
    requirements = stack.file(f"-r ${{MORE}}\n-r {stack.index.url_of('served.txt')}\n")
    for local, served in (("a", "b"), ("c", "b"), ("c", "d")):
        stack.publish(local), stack.publish(served)
        stack.index.files["served.txt"] = served.encode()
        stack.install("-r", requirements, env={"MORE": stack.file(local, f"{local}.txt")})
        assert stack.installed().keys() & set("abcd") == {local, served}


def test_unchanged_requirements_move_no_version_and_need_no_network_or_cache(stack):
    stack.publish("tiny", "1.0", "small"), stack.publish("small")
    stack.file("small<3", "limits.txt")
    stack.install("-r", requirements := stack.file("tiny\n-c limits.txt\n"), target="cuda12")
    stack.publish("tiny", "2.0"), stack.publish("small", "2.0")
    shutil.rmtree(stack.sandbox.cache)
    stack.index.requests.clear()
    assert stack.install("-r", requirements, target="cuda12").report["changes"] == []
    assert stack.index.requests == []


def test_a_change_to_the_lock_or_to_a_variable_is_seen(sandbox):
    sandbox.index.publish(tiny := make_wheel("tiny"), make_wheel("small"))
    sandbox.install_own(
        "--lock", lock := write(sandbox.folder / "lock.txt", tiny.requirement + "small==1.0\n")
    )
    sandbox.env["UV_REQUIRE_HASHES"] = "1"
    assert sandbox.install_own("--lock", lock, code=3).errors == ["no-hash"]
    write(lock, tiny.requirement)
    assert sandbox.install_own("--lock", lock).report["changes"] == ["remove small 1.0"]


@slow
def test_a_project_whose_lock_is_behind_is_not_proven(sandbox):
    sandbox.index.publish(make_wheel("tiny"), make_wheel("small"))
    project = sandbox.project(["tiny"])
    sandbox.install_own("--project", project)
    settings = project / "pyproject.toml"
    write(settings, settings.read_text().replace('["tiny"]', '["tiny", "small"]'))
    options = ("--project", project, "--venv", sandbox.venv, "--level=files")
    for command, code in (("install", 2), ("check", 1)):
        shown = gpuenv(command, *options, env=sandbox.env, code=code).text
        assert ("uv lock" in shown, "Proven" in shown) == (True, False), shown
    sandbox.uv("lock", cwd=project)
    assert sandbox.install_own("--project", project).report["changes"] == ["install small 1.0"]


@pytest.mark.parametrize(
    "command", [("install", "tiny==2.0"), pytest.param(("uninstall", "tiny"), marks=slow)]
)
def test_an_environment_that_differs_from_its_lock_is_not_proven(sandbox, command):
    sandbox.lock(make_wheel("tiny"), make_wheel("small"))
    sandbox.install()
    check = ("check", "--level=files", "--venv", sandbox.venv)
    assert "Proven" in gpuenv(*check).out
    sandbox.index.publish(make_wheel("tiny", "2.0"))
    sandbox.uv_pip(*command)
    for options in ((), ("--quick",)):
        assert "Proven" not in gpuenv(*check, *options, code=None).text


@pytest.mark.parametrize("road", ["path", "url", "lock create"])
@slow
def test_the_same_version_from_another_place_is_another_file(stack, road):
    stack.index.publish(marked("tiny", "index"))
    (other := marked("tiny", "other")).save(stack.folder)
    stack.index.files[f"other/{other.filename}"] = other.content
    place = f"./{other.filename}" if road == "path" else stack.index.url_of(f"other/{other.filename}")
    for line, mark in (("tiny", "index"), (f"tiny @ {place}", "other"), ("tiny", "index")):
        options = ("-r", stack.file(line))
        if road == "lock create":
            stack.lock(options[1], "-o", "locks")
            options = ("--lock", "locks")
        stack.install(*options)
        assert mark_of(stack.sandbox, "tiny") == mark


@slow
def test_what_an_earlier_build_left_in_a_setuptools_folder_is_not_installed(sandbox):
    del sandbox.env["UV_DEFAULT_INDEX"]  # for the real setuptools
    folder = write(sandbox.folder / "pk/pyproject.toml", pyproject("pk", buildable=False)).parent
    lock, left = write(sandbox.folder / "lock.txt", "./pk\n"), write(folder / "build/lib/pk/left.py", "")
    write(folder / "src/pk/__init__.py", "A = 1\n")
    old = write(folder / "src/pk/old.py", "")
    sandbox.install_own("--lock", lock)
    old.unlink()
    write_with_old_time(folder / "src/pk/__init__.py", "A = 2\n")
    sandbox.install_own("--lock", lock)
    assert {file.name: file.read_text() for file in (sandbox.site / "pk").iterdir()} == {
        "__init__.py": "A = 2\n"
    }
    assert list(snapshot(folder / "build")) == [left]


@slow
def test_check_sees_that_a_projects_lock_names_another_file_of_the_same_version(sandbox):
    for mark in ("one", "two"):
        (wheel := marked("tiny", mark)).save(sandbox.folder / mark)
        project = sandbox.project(
            ["tiny"], f'[tool.uv.sources]\ntiny = {{path = "../{mark}/{wheel.filename}"}}'
        )
        if mark == "two":
            assert sandbox.check("--project", project, code=1).errors == ["behind-lock"]
        sandbox.install_own("--project", project)
        sandbox.check("--project", project)


@slow
def test_check_sees_a_swapped_wheel_for_which_a_project_has_no_hash(sandbox):
    for mark in ("one", "two"):
        (wheel := marked("tiny", mark)).save(sandbox.folder / mark)
    project = sandbox.project(["tiny"], '[tool.uv]\nfind-links = ["../one"]\nno-index = true')
    for _ in range(2):
        assert sandbox.install_own("--project", project).findings("no-hash")
    sandbox.uv_pip("install", "--reinstall", sandbox.folder / "two" / wheel.filename)
    assert sandbox.check("--project", project, code=1).errors == ["contents-replaced"]
