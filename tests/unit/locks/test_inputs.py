"""Reading the user's requirements, and the lock that is kept for them."""

import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuenv._resolve.inputs import MAX_FILES, read_inputs
from gpuenv._support.secrets import without_secrets
from gpuenv.errors import InputError
from support.wheels import write

PIECES = [
    "-r ",
    "-c",
    "-e ",
    "-f ",
    "--index-url=",
    "a.txt",
    "numpy",
    ">=1",
    " @ ",
    "file:///",
    "${X}",
    "[",
    ";",
    "'",
]
PIECES += [
    " --hash=sha256:",
    "0" * 64,
    "\\",
    "\n",
    "#",
    "\0",
    "é",
    "://",
    ":x",
    "# /// script\n",
    "# ///\n",
    "# a = ",
    ".",
]


@given(st.lists(st.sampled_from(PIECES), max_size=12), st.sampled_from(["a.txt", "a.toml", "a.py"]))
def test_mangled_files_raise_only_input_errors(tmp_path_factory, pieces, name):
    file = write(tmp_path_factory.getbasetemp() / "inputs" / name, "".join(pieces))
    with contextlib.suppress(InputError):
        assert read_inputs([file]).files[0].path == file


def test_files_that_include_each_other_are_read_once(tmp_path):
    write(tmp_path / "sub/b.txt", "beta\n-r ../a.txt\n--extra-index-url https://b.example\n")
    inputs = read_inputs([write(tmp_path / "a.txt", "Alpha_One\n--requirement=sub/b.txt\n")])
    assert [requirement.name for requirement in inputs.direct] == ["alpha-one", "beta"]
    assert inputs.options == [("--extra-index-url", "https://b.example")]


def test_a_chain_of_files_has_a_limit(tmp_path):
    for number in range(MAX_FILES + 1):
        write(tmp_path / f"{number}.txt", f"-r {number + 1}.txt\n")
    with pytest.raises(InputError, match="which is the limit"):
        read_inputs([tmp_path / "0.txt"])


@pytest.mark.parametrize(
    ("url", "kept"),
    [
        ("https://me:p@ss@a.example/x@1", "https://a.example/x@1"),
        ("https://token@a.example", "https://a.example"),
        ("https://me:${TOKEN}@a.example", "https://me:${TOKEN}@a.example"),
        ("git+ssh://git@a.example/x@1", "git+ssh://git@a.example/x@1"),
    ],
)
def test_only_secrets_are_taken_out_of_a_url(url, kept):
    assert without_secrets(url) == kept
