"""Writing a patch with `patch edit` and `patch save`, and what becomes of it."""

import codecs
import re
import tomllib

import pytest

from gpuenv.patch_authoring import edit_patch, save_patch
from support.commands import UV, gpuenv, gpuenv_json, rewrite, run, site_of
from support.sandbox import pyproject
from support.wheels import make_wheel, write, write_patch

MAIN = "A = 1\nB = 1\nC = 1"
FILES = {"alpha/__init__.py": MAIN, "alpha/dos.txt": "one\r\ntwo\r\n", "alpha/native.so": "\0"}
ALPHA = make_wheel("alpha", files=FILES, script=True)


@pytest.fixture
def copy(sandbox):
    sandbox.lock(ALPHA)
    sandbox.install()
    sandbox.patch("edit", "Alpha", "--into", sandbox.folder / "copy")
    return sandbox.folder / "copy"


def save(sandbox, folder, *arguments, code=0):
    return gpuenv_json(
        "patch", "save", folder, "--id=mine", "--catalog", sandbox.catalog, *arguments, code=code
    )


@pytest.mark.slow
def test_a_real_package_from_edit_to_repair(tmp_path):
    project = write(tmp_path / "pyproject.toml", pyproject("study", ["six==1.17.0"], buildable=False)).parent
    run(UV, "lock", cwd=project)
    gpuenv_json("install", "--project", project)
    gpuenv_json("patch", "edit", "six", "--into", "copy", cwd=project)
    write(project / "copy/six.py", (project / "copy/six.py").read_text() + "PATCHED = True\n")
    gpuenv_json("patch", "save", "copy", "--id", "six-flag", "--catalog", "site", cwd=project)
    settings = (project / "pyproject.toml").read_text() + '[tool.gpuenv]\ncatalogs = ["site"]\n'
    write(project / "pyproject.toml", settings)
    uses_the_patch = (UV, "run", "--locked", "python", "-c", "from six import PATCHED")

    digest = gpuenv_json("install", "--project", project).report["digest"]
    run(*uses_the_patch, cwd=project)
    run(UV, "sync", "--locked", "--reinstall", cwd=project)
    run(*uses_the_patch, cwd=project, code=1)
    checked = gpuenv_json("check", cwd=project, code=1)
    assert (checked.errors, len(checked.report["catalogs"])) == (["patch-missing"], 1)
    assert gpuenv_json("install", "--project", project).report["digest"] == digest
    run(*uses_the_patch, cwd=project)

    write(project / "pyproject.toml", settings + 'skip-patches = ["six-flag"]\n')
    assert gpuenv_json("install", "--project", project).report["changes"] == ["revert six-flag"]
    assert gpuenv_json("patch", "apply", "--project", project).patches == {"six-flag": "needed"}
    assert "PATCHED" not in (site_of(project / ".venv") / "six.py").read_text()
    for wrong, words in (
        ('skip-patches = ["typo"]', "no catalog has the patch typo"),
        ("skip = []", "tool.gpuenv.skip"),
    ):
        write(project / "pyproject.toml", settings + wrong)
        assert words in gpuenv_json("install", "--project", project, code=2).out


@pytest.mark.slow
@pytest.mark.parametrize(
    "as_saved",
    [
        str.encode,
        lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-16"),
    ],
    ids=["clean", "BOM and CRLF", "UTF-16"],
)
def test_only_the_edit_is_saved_whatever_the_editor_did(sandbox, copy, as_saved):
    (copy / "alpha/__init__.py").write_bytes(as_saved(MAIN.replace("C = 1", "C = 2")))
    write(copy / "alpha/dos.txt", "one\n2\n")
    write(copy / "alpha/__init__.py~", "a backup")
    save(sandbox, copy, "--summary", 'with "quotes"\n[[change]]')
    sandbox.patch("apply")
    assert (sandbox.site / "alpha/__init__.py").read_bytes() == b"A = 1\nB = 1\nC = 2"
    assert (sandbox.site / "alpha/dos.txt").read_bytes() == b"one\r\n2\r\n"


def test_the_copy_is_pristine_even_without_the_patchs_catalog(sandbox, copy):
    write(copy / "alpha/__init__.py", "patched")
    save(sandbox, copy)
    sandbox.patch("apply")
    again = sandbox.folder / "again"
    gpuenv_json("patch", "edit", "alpha", "--into", again, "--venv", sandbox.venv)
    assert (again / "alpha/__init__.py").read_text() == MAIN
    assert sorted(path.name for path in (again / "alpha").iterdir()) == ["__init__.py", "dos.txt"]


def test_edit_refuses_what_it_cannot_do_safely(sandbox, copy):
    assert "not an empty folder" in sandbox.patch("edit", "alpha", "--into", copy, code=2).out
    assert "not installed" in sandbox.patch("edit", "beta", "--into", copy / "new", code=2).out
    rewrite(sandbox.site / "alpha/dos.txt", b"changed")
    assert sandbox.patch("edit", "alpha", "--into", copy / "new", code=1).errors == ["files-damaged"]
    assert not (copy / "new").exists()


def test_save_refuses_what_is_no_patch(sandbox, copy):
    assert "nothing was changed" in save(sandbox, copy, code=2).out
    assert "not a copy" in save(sandbox, sandbox.folder, code=2).out
    write(copy / "alpha/__init__.py", MAIN.replace("B = 1", "B = 2"))
    assert "only letters" in save(sandbox, copy, "--id=../up", code=2).out
    write_patch(
        sandbox.catalog,
        "theirs",
        ALPHA,
        {"alpha/__init__.py": (MAIN + "\n", MAIN.replace("B = 1", "B = 3") + "\n")},
    )
    assert "collides with the patch theirs" in save(sandbox, copy, code=2).out
    (copy / "alpha/dos.txt").rename(copy / "alpha/new.txt")
    assert save(sandbox, copy, code=2).finding("bad-input")["evidence"] == [
        "added: alpha/new.txt",
        "removed: alpha/dos.txt",
    ]
    assert not (sandbox.catalog / "patches/mine").exists()


@pytest.mark.slow
def test_after_an_upgrade_a_patch_is_reported_until_it_is_ported_or_fixed(sandbox, copy):
    write(copy / "alpha/__init__.py", "patched")
    save(sandbox, copy, "--fixed-in=3.0")
    manifest = sandbox.catalog / "patches/mine/patch.toml"
    write(manifest, "# why we need it\n" + manifest.read_text())
    sandbox.install()
    sandbox.lock(make_wheel("alpha", "2.0"))
    for result in (
        sandbox.install("--dry-run"),
        sandbox.install(),
        sandbox.install(),
        sandbox.patch("status"),
    ):
        assert "mine is not applied" in result.finding("patch-not-ported")["summary"]

    sandbox.patch("edit", "alpha", "--into", ported := sandbox.folder / "ported")
    write(ported / "alpha/__init__.py", "ported")
    save(sandbox, ported)
    assert sandbox.install().patches == {"mine": "applied"}
    assert [change["versions"] for change in tomllib.loads(manifest.read_text())["change"]] == [
        ["2.0"],
        ["1.0"],
    ]
    assert manifest.read_text().startswith("# why we need it\n")

    sandbox.lock(make_wheel("alpha", "3.0"))
    findings = sandbox.install().report["findings"]
    assert [(finding["id"], finding["severity"]) for finding in findings] == [("patch-dropped", "info")]


@pytest.mark.slow
def test_a_patch_whose_catalog_lost_it_is_taken_out_aloud(sandbox, copy):
    write(copy / "alpha/__init__.py", "patched")
    save(sandbox, copy)
    sandbox.install()
    (sandbox.catalog / "patches").rename(sandbox.folder / "gone")
    assert sandbox.install().finding("patch-dropped")["severity"] == "warning"
    assert (sandbox.site / "alpha/__init__.py").read_text() == MAIN


def test_an_advisory_is_shown_with_the_first_fixed_release(sandbox):
    advisory = 'schema = 1\nsummary = "It loses data"\nfixed-in = "1.1"\n[[affects]]\ndistributions = ["Alpha"]\nversions = ["1.0"]\n'
    write(sandbox.catalog / "patches/loses-data/advisory.toml", advisory)
    lock = sandbox.lock(ALPHA)
    for result in (
        sandbox.install(),
        sandbox.check("--catalog", sandbox.catalog),
        sandbox.audit("--lock", lock),
    ):
        finding = result.finding("advisory")
        assert (finding["severity"], finding["summary"]) == (
            "warning",
            "alpha 1.0: It loses data (loses-data)",
        )
        assert "upgrade to 1.1" in finding["fix"]
    sandbox.lock(make_wheel("alpha", "1.1"))
    assert sandbox.install().findings("advisory") == []


def test_minor_advisories_fold_into_one_line_except_in_json(sandbox):
    for name, severity in (("slow", "info"), ("ugly", "info"), ("lossy", "warning")):
        affects = '[[affects]]\ndistributions = ["alpha"]\nversions = ["1.0"]\n'
        advisory = f'schema = 1\nsummary = "It is {name}"\nseverity = "{severity}"\n{affects}'
        write(sandbox.catalog / f"patches/{name}/advisory.toml", advisory)
    sandbox.lock(ALPHA)
    assert len(sandbox.install().findings("advisory")) == 3

    def shown(*options):
        return gpuenv(*sandbox.install_arguments(), *options, env=sandbox.env).out

    assert re.findall("It is .*|info: .*", shown()) == [
        "It is lossy (lossy)",
        "info: 2 minor known defects not shown; add --advisories to this command for the list",
    ]
    assert re.findall(r"It is (\w+)", shown("--advisories")) == ["lossy", "slow", "ugly"]


@pytest.mark.slow
def test_a_patch_is_amended_and_never_lost_by_accident(sandbox, copy):
    first, second = MAIN.replace("A = 1", "A = 2"), MAIN.replace("C = 1", "C = 2")
    write(copy / "alpha/__init__.py", first)
    assert "another catalog" in save(sandbox, copy, "--id=hip-warp-sync", code=2).out
    save(sandbox, copy)
    write(copy / "alpha/__init__.py", second)
    assert "alpha/__init__.py: A = 2" in save(sandbox, copy, code=2).finding("bad-input")["evidence"]
    sandbox.patch("edit", "alpha", "--id=mine", "--into", again := sandbox.folder / "again")
    assert (again / "alpha/__init__.py").read_text() == first
    write(again / "alpha/__init__.py", first + "\ndef (")
    assert save(sandbox, again).finding("patch-breaks-syntax")
    save(sandbox, copy, "--replace")
    sandbox.install()
    assert (sandbox.site / "alpha/__init__.py").read_text() == second
    unaware = gpuenv_json("patch", "revert", "--venv", sandbox.venv)
    assert f"--catalog={sandbox.catalog}" in unaware.finding("catalog-not-given")["fix"]
    sandbox.install("--skip-patch=mine")
    assert sandbox.patch("apply").finding("patch-skipped")


def test_an_upstream_link_keeps_its_query_and_loses_its_password(sandbox, copy):
    write(copy / "alpha/__init__.py", "patched")
    save(
        sandbox, copy, "--upstream=http://localhost/?id=1", "--upstream=http://me:p@ss@localhost/bug?id=2#top"
    )
    manifest = tomllib.loads((sandbox.catalog / "patches/mine/patch.toml").read_text())
    assert manifest["upstream"] == ["http://localhost/?id=1", "http://localhost/bug?id=2#top"]


def test_saving_again_loses_no_comment(sandbox, copy):
    write(copy / "alpha/__init__.py", "patched")
    save(sandbox, copy)
    manifest = sandbox.catalog / "patches/mine/patch.toml"
    by_hand = (
        "schema = 1  # it's inline\n"
        "  # indented\n"
        'symptom = """\n#error "inside a string" """\n'
        "upstream = [\n    'http://localhost/#anchor',  # in a list\n]\n"
    )
    write(manifest, manifest.read_text().replace("schema = 1\n", by_hand) + "# no newline")
    before = tomllib.loads(manifest.read_text())
    for _ in range(2):
        save(sandbox, copy)
        assert tomllib.loads(manifest.read_text()) == before
        assert re.findall("^#.*", manifest.read_text(), re.MULTILINE) == [
            "# it's inline (about: schema = 1)",
            "# indented",
            "# in a list (about: 'http://localhost/#anchor',)",
            "# no newline",
        ]


def test_the_api_takes_paths_as_strings(sandbox, copy):
    again, catalog = sandbox.folder / "again", str(sandbox.catalog)
    assert edit_patch(distribution="alpha", into=str(again), venv=str(sandbox.venv), catalogs=[catalog]).ok
    write(again / "alpha/__init__.py", "patched")
    assert save_patch(folder=str(again), id="mine", catalog=catalog).ok
    assert sandbox.install().patches == {"mine": "applied"}
