"""The one rule for destroying holds in bundles, locks and reports too."""

import shutil
import sys

import pytest

from support.bundles import Bundles
from support.cases import contents_below
from support.commands import CHECKOUT, GPUENV, gpuenv, rewrite, run, site_of
from support.stack import stack_fixture  # noqa: F401
from support.wheels import make_wheel, write

CUPY = make_wheel("cupy-cuda12x", "99.0")
slow = pytest.mark.slow


def set_aside_in(folder):
    return sorted(contents_below(folder / ".gpuenv/set-aside").values())


@pytest.fixture
def bundles(sandbox):
    sandbox.lock(CUPY, make_wheel("tiny", "1.0"))
    bundles = Bundles(sandbox)
    bundles.make()
    return bundles


def test_a_bundle_keeps_what_was_added_to_it_or_edited_in_it(bundles):
    own = {"wheels/mine-1.0-py3-none-any.whl": "wheel", "install.sh": "script", "catalogs/9/notes": "notes"}
    for name, text in own.items():
        write(bundles.folder / name, text)
    bundles.sandbox.lock(CUPY, make_wheel("tiny", "2.0"))
    shown = gpuenv(*bundles.arguments("-q"), env=bundles.sandbox.env).text
    assert all(name in shown for name in own), shown
    assert set_aside_in(bundles.folder) == [b"notes", b"script", b"wheel"]
    assert "install tiny 2.0" in bundles.install().report["changes"]


@slow
@pytest.mark.parametrize("stop", ["SIGINT", "SIGKILL"])
def test_a_bundle_that_is_stopped_at_any_step_of_its_swap_still_installs(bundles, stop):
    sandbox, earlier = bundles.sandbox, shutil.copytree(bundles.folder, bundles.sandbox.folder / "earlier")
    sandbox.lock(CUPY, make_wheel("tiny", "2.0"))
    seen, dying = set(), (sys.executable, CHECKOUT / "tests/support/die_at_step.py")
    settings = sandbox.env | {"DIE_BY": stop, "DIE_AT": "os.rename,shutil.rmtree"}
    for step in range(1, 100):
        shutil.rmtree(bundles.folder)
        shutil.copytree(earlier, bundles.folder)
        if run(*dying, step, bundles.folder, *bundles.arguments(), env=settings, code=None).code == 0:
            break
        bundles.install()
        seen |= {info.name for info in site_of(bundles.venv).glob("tiny-*")}
    assert seen == {"tiny-1.0.dist-info", "tiny-2.0.dist-info"}


@pytest.mark.parametrize("option", ["--sbom", "--timeline"])
def test_a_report_never_overwrites_an_included_file_or_other_data(stack, option):
    stack.publish("tiny")
    included = stack.file("tiny\n", "inc.txt")
    result = stack.install("-r", stack.file("-r inc.txt\n"), option, "inc.txt", code=2)
    assert ("inc.txt" in result.report["findings"][0]["summary"], included.read_text()) == (True, "tiny\n")
    stack.install("--with=tiny", option, data := stack.file("{}", "results.json"), code=2)
    assert data.read_text() == "{}"


@slow
@pytest.mark.parametrize("added", ["# b stays until the paper is out", "mine==1.0"])
def test_an_edited_lock_is_set_aside_and_a_plain_one_is_not(stack, added):
    stack.publish("a"), stack.publish("b"), stack.publish("c")
    locks = stack.folder / "locks"
    for text in ("a\n", "a\nb\n"):
        assert not stack.lock(stack.file(text), "-o", locks).findings("edits-set-aside")
    edited = write(locks / "rocm7.txt", f"{(locks / 'rocm7.txt').read_text()}{added}\n").read_bytes()
    assert stack.lock(stack.file("c\n"), "-o", locks).finding("edits-set-aside")["evidence"] == ["rocm7.txt"]
    assert set_aside_in(locks) == [edited]


def test_a_quiet_install_says_what_it_set_aside(sandbox):
    sandbox.lock(make_wheel("tiny"))
    sandbox.install()
    rewrite(sandbox.site / "tiny/__init__.py", b"mine")
    shown = gpuenv(*sandbox.install_arguments(), "-q", env=sandbox.env).text
    assert ("tiny/__init__.py" in shown, ".gpuenv/set-aside" in shown) == (True, True)


FILL = 'mount -t tmpfs -o size=256k none "$0" && mkdir "$0/out" && { cat /dev/zero >"$0/filler" 2>/dev/null; "$@"; }'


@pytest.mark.parametrize(
    "command",
    [
        "install --with tiny --level=files --venv {}",
        pytest.param("install --with tiny --level=files --venv venv --sbom {}/sbom.json", marks=slow),
        pytest.param("lock create requirements.txt -o {}", marks=slow),
        pytest.param("bundle {} --with tiny", marks=slow),
    ],
)
def test_a_full_disk_is_named(stack, command):
    stack.publish("tiny")
    stack.file("tiny\n")
    (disk := stack.folder / "disk").mkdir()
    arguments = (*command.format(disk / "out").split(), "--target=rocm7", "--catalog", stack.sandbox.catalog)
    mounted = ("unshare", "--map-root-user", "--mount", "sh", "-c", FILL, disk)
    result = run(*mounted, *GPUENV, *arguments, cwd=stack.folder, env=stack.sandbox.env, code=None)
    (line, *_) = (line for line in result.text.splitlines() if "No space left" in line)
    assert (result.code > 0, str(disk) in line) == (True, True), result.text
