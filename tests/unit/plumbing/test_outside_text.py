"""Reading text from outside, and showing it safely."""

import io
import random
import sys
import tracemalloc
from pathlib import Path

import pytest

from gpuenv._support import process, text
from gpuenv._support.secrets import redact
from gpuenv.errors import InputError


def test_an_endless_file_is_refused(tmp_path):
    (tmp_path / "zeros").symlink_to("/dev/zero")
    with pytest.raises(InputError, match="64 MiB"):
        text.read_text(tmp_path / "zeros")


@pytest.mark.parametrize("limit", [0, 1, 2**18, 2**18 + 1, 2**20, 2**21])
def test_a_read_gives_all_up_to_its_limit(limit):
    data = random.Random(0).randbytes(2**20)
    assert text.read_at_most(io.BytesIO(data), limit) == data[:limit]


@pytest.mark.parametrize(
    "read",
    [lambda: text.read_text(Path(__file__)), lambda: process.run([sys.executable, "--version"]).stdout],
    ids=["file", "output"],
)
def test_a_little_text_takes_little_memory(read):
    tracemalloc.start()
    try:
        assert read()
        assert tracemalloc.get_traced_memory()[1] < 4 * 2**20
    finally:
        tracemalloc.stop()


def test_credentials_and_control_codes_are_not_shown():
    assert (
        redact("at https://me:p@ss@host/x?token=t&a=b end") == "at https://****@host/x?token=****&a=**** end"
    )
    assert text.printable("a\x1b[2J\nb") == "a\\x1b[2J\\nb"
