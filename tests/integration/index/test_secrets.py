"""A secret reaches its server, and no file, output or process list."""

import contextlib
from pathlib import Path
from urllib.parse import quote

import pytest

from support.commands import commit, gpuenv, run, snapshot
from support.sandbox import write_package
from support.stack import stack_fixture  # noqa: F401
from support.wheels import make_wheel, write

SECRET = "Zq8s3cr3tXw"
TINY = make_wheel("tiny")
slow = pytest.mark.slow


@pytest.fixture
def private(start_index):
    """A server that notes every command line with the secret, while a client waits for its answer."""
    server = start_index()
    server.publish(TINY)
    server.exposed = set()

    def look_at_processes():
        for file in Path("/proc").glob("[0-9]*/cmdline"):
            with contextlib.suppress(OSError):
                command = file.read_bytes()
                # What the user typed is the user's own choice.
                if SECRET.encode() in command and b"--catalog" not in command:
                    server.exposed.add(command)

    server.on_request = look_at_processes
    return server


def assert_kept_secret(private, result, *folders):
    assert private.requests
    assert (private.exposed, SECRET in result.text) == (set(), False), result.text
    files = {path: content for folder in folders for path, content in snapshot(folder).items()}
    assert [path for path, content in files.items() if SECRET.encode() in content] == []


@pytest.mark.parametrize(
    "query",
    [
        f"token={SECRET}",
        "token=${TOKEN}",
        pytest.param(f"v=1&X-Amz-Signature={SECRET}", marks=slow),
        pytest.param(SECRET, marks=slow),
    ],
    ids=["value", "variable", "second value", "no key"],
)
def test_a_token_in_a_query(stack, private, query):
    private.token = SECRET
    line = f"tiny @ {private.url_of(f'files/{TINY.filename}?{query}')}"
    options = ("--with", line, "-v", "--sbom", stack.folder / "out/sbom.json")
    (stack.folder / "out").mkdir()
    assert_kept_secret(
        private, stack.install(*options, env={"TOKEN": SECRET}), stack.venv, stack.folder / "out"
    )
    assert "tiny" in stack.installed()
    assert stack.install(*options, env={"TOKEN": SECRET}).report["changes"] == []
    stack.sandbox.check()


@slow
def test_a_variable_in_a_path(stack, private):
    line = f"tiny @ {private.url_of('${TOKEN}/' + TINY.filename)}"
    assert_kept_secret(private, stack.install("--with", line, "-v", env={"TOKEN": SECRET}), stack.venv)
    private.wheels.clear()
    stack.sandbox.uv("cache", "clean")
    failed = stack.install("--with", line, "--upgrade", "-v", env={"TOKEN": SECRET}, code=None)
    assert failed.code
    assert_kept_secret(private, failed, stack.venv)


@slow
@pytest.mark.parametrize("odd", ["@", "'", ":", "!$&(", "%2F", "/", "#"])
def test_a_password_with_odd_characters(stack, private, odd):
    """Whether or not uv can read such a URL."""
    private.login = f"me:{SECRET}{odd.replace('%2F', '/')}{SECRET}"
    index = private.url_of("simple", f"me:{SECRET}{odd}{SECRET}")
    result = stack.install("-r", stack.file(f"--extra-index-url {index}\ntiny\n"), "-v", code=None)
    private.requests.append("an index that uv cannot read gets no request")
    assert_kept_secret(private, result, stack.venv)
    assert result.code == 0 or odd in ("/", "#")


@slow
@pytest.mark.parametrize("form", ["tiny @ {}files/tiny-1.0-py3-none-any.whl", "--find-links {}links.html"])
def test_a_lock_names_a_variable_or_is_refused_with_the_line_to_write(stack, private, form):
    private.files["links.html"] = f'<a href="files/{TINY.filename}">{TINY.filename}</a>'.encode()
    line, locks = form.format(private.url_of("")), stack.folder / "locks"
    refused = stack.lock(stack.file(f"{line}?token={SECRET}\ntiny\n"), "-o", locks, code=2)
    assert (SECRET in refused.text, locks.exists()) == (False, False)
    advised = refused.report["findings"][0]["fix"].splitlines()[-1]
    assert advised == f"{line}?token=${{TOKEN}}"
    result = stack.lock(stack.file(f"{advised}\ntiny\n"), "-o", locks, "-v", env={"TOKEN": SECRET})
    assert_kept_secret(private, result, locks)
    stack.sandbox.uv("cache", "clean")
    assert_kept_secret(private, stack.install("--lock", locks, "-v", env={"TOKEN": SECRET}), stack.venv)
    assert "tiny" in stack.installed()


def serve_repository(server, folder):
    head = commit(write_package(folder, "pk"))
    run("git", "update-server-info", cwd=folder)
    files = snapshot(folder / ".git").items()
    server.files |= {f"pk.git/{path.relative_to(folder / '.git')}": content for path, content in files}
    return head


@pytest.mark.parametrize(
    ("login", "road"),
    [
        ("me:${TOKEN}", "requirements"),
        pytest.param(f"me:{quote(f'{SECRET}/@', safe='')}", "requirements", marks=slow),
        pytest.param("me:${TOKEN}", "lock", marks=slow),
        pytest.param("me:${TOKEN}", "lock create", marks=slow),
    ],
    ids=["variable", "written out", "lock", "lock create"],
)
def test_a_password_in_a_git_url(stack, private, login, road):
    head = serve_repository(private, stack.folder / "repository")
    private.login = f"me:{SECRET}" + ("" if "$" in login else "/@")
    file, options = (
        stack.file(f"pk @ git+{private.url_of('pk.git', login)}@{head}\n"),
        {"env": {"TOKEN": SECRET}},
    )
    if road == "lock create":
        result = stack.lock(file, "-o", file := stack.folder / "locks", "-v", **options)
        assert_kept_secret(private, result, file)
        stack.sandbox.uv("cache", "clean")
    result = stack.install("-r" if road == "requirements" else "--lock", file, "-v", **options)
    assert_kept_secret(private, result, stack.venv)
    assert "pk" in stack.installed()


def test_a_log_is_quoted_without_its_secrets(tmp_path):
    said = (
        f"Authorization: Bearer {SECRET}",
        f"{{'authorization': 'Basic {SECRET}'}}",
        f"curl -u me:{SECRET} https://me:{SECRET}@index.example/simple?key={SECRET}",
        f"HF_TOKEN={SECRET} --password {SECRET}",
    )
    for text in said:
        log = write(
            tmp_path / "log.txt", f"ImportError: libcudart.so.12: cannot open shared object file {text}\n"
        )
        shown = gpuenv("diagnose", "--log", log, "--json", cwd=tmp_path, code=None).text
        assert ("****" in shown, SECRET in shown) == (True, False), shown
