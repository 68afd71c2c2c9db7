"""Recognising, reading and rewriting lock files."""

import contextlib
import copy
import json
import re
import tomllib
from itertools import cycle
from pathlib import Path

import pytest
import tomli_w
from hypothesis import given
from hypothesis import strategies as st

from gpuenv._index.pages import JSON_FORM, parse_page
from gpuenv._locks.formats import load_lock, parse_lock
from gpuenv._locks.pylock import format_pylock, parse_pylock
from gpuenv._locks.rewrite import Served, rewrite_lock
from gpuenv._locks.uvlock import parse_uv_lock
from gpuenv._support.fields import Table
from gpuenv.errors import GpuenvError, InputError
from support.wheels import sha256, write

OLD, NEW, OTHER = sha256(b"old"), sha256(b"new"), sha256(b"other")
URL = "http://localhost/a-1-py3-none-any.whl"
# Made from the formats' documentation.
PYLOCK = {
    "lock-version": "1.0",
    "packages": [
        {
            "name": "a",
            "version": "1",
            "wheels": [{"url": URL, "size": 5, "hashes": {"sha256": h[7:]}} for h in (OTHER, OLD)],
        },
        {"name": "b", "vcs": {"type": "git", "url": "http://localhost/b", "commit-id": "0" * 40}},
        {"name": "c", "directory": {"path": "c", "editable": True}},
        {"name": "d", "archive": {"path": "d-1.tar.gz", "hashes": {"sha256": OTHER[7:]}}},
    ],
}
UV_LOCK = {
    "version": 1,
    "requires-python": ">=3.11",
    "package": [
        {
            "name": "a",
            "version": "1",
            "source": {"registry": "http://localhost"},
            "wheels": [{"url": URL, "hash": OLD, "size": 5}],
        },
        {"name": "b", "source": {"git": "http://localhost/b?tag=v1#" + "0" * 40}},
        {"name": "d", "source": {"url": URL}, "wheels": [{"hash": OTHER}]},
    ],
}
PAGE = {
    "meta": {"api-version": "1.0"},
    "files": [{"filename": "a", "url": "a", "hashes": {"sha256": OLD[7:]}, "yanked": True}],
}
junk = st.one_of(
    st.text(max_size=6),
    st.integers(),
    st.sampled_from([True, [], {}, [1], "http://[", "http://a:b/", "x.whl", "\0"]),
)


@st.composite
def mangled(draw, document):
    """The document with one value replaced or removed."""
    document = node = copy.deepcopy(document)
    while True:
        key = draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
        if isinstance(node[key], dict | list) and draw(st.integers(0, 4)):
            node = node[key]
        elif draw(st.integers(0, 4)):
            node[key] = draw(junk)
            return document
        else:
            del node[key]
            return document


@given(mangled(PYLOCK), mangled(UV_LOCK))
def test_mangled_locks_raise_only_input_errors(pylock, uv_lock):
    for parse, document in ((parse_pylock, pylock), (parse_uv_lock, uv_lock)):
        with contextlib.suppress(InputError):
            assert all(pin.name for pin in parse(Table(document, Path("/lock.toml")), "").pins)


@given(
    mangled(PAGE),
    st.lists(
        st.sampled_from(["<a ", "href=", '"', "x#sha256=", OLD[7:], ">", "<!", "[", "<base ", "http://["])
    ),
)
def test_mangled_pages_raise_only_value_errors(page, html):
    for body, kind in ((json.dumps(page), JSON_FORM), ("".join(html), "text/html")):
        with contextlib.suppress(ValueError):
            assert all(
                isinstance(file.filename, str)
                for file in parse_page(body.encode(), kind, "http://localhost/a/")
            )


def test_what_is_handed_to_uv_says_the_same():
    pins = parse_pylock(Table(PYLOCK, Path("/lock.toml")), "").pins
    again = parse_pylock(Table(tomllib.loads(format_pylock(pins)), Path("/elsewhere/pylock.toml")), "").pins
    assert [pin.fingerprint for pin in again] == [pin.fingerprint for pin in pins]


@given(st.integers(1, 10**12), st.booleans())
def test_rewriting_a_reformatted_lock_finds_the_right_size(tmp_path_factory, size, upper):
    # Expanded tables put the other wheel's equal size nearer to the hash than its own.
    text = tomli_w.dumps(PYLOCK).replace(OLD[7:], OLD[7:].upper() if upper else OLD[7:])
    path = write(tmp_path_factory.getbasetemp() / "pylock.toml", text)
    rewritten = tomllib.loads(rewrite_lock(path, {OLD: Served(NEW, size)}, is_toml=True).decode())
    wheels = [(wheel["size"], wheel["hashes"]["sha256"]) for wheel in rewritten["packages"][0]["wheels"]]
    assert wheels == [(5, OTHER[7:]), (size, NEW[7:])]


@pytest.mark.parametrize(
    ("filename", "text", "expected"),
    [
        ("pylock.toml", tomli_w.dumps(PYLOCK), "pylock"),
        ("renamed.txt", tomli_w.dumps(PYLOCK), "pylock"),
        ("uv.lock", tomli_w.dumps(UV_LOCK), "uv"),
        ("renamed.toml", tomli_w.dumps(UV_LOCK), "uv"),
        ("requirements.lock", "version==1.0\n", "requirements"),
    ],
)
def test_a_lock_is_recognised_whatever_its_name(filename, text, expected):
    lock = parse_lock(text, Path("/", filename))
    assert (lock.format, lock.path) == (expected, Path("/", filename))


# Made from the formats' documentation, with HASH and SIZE for what a repair changes.
LAYOUTS = {
    "requirements": f"# was {OLD}\na==1 \\\n  --hash=sha256:HASH  # {OLD}\nb @ {URL}#sha256=HASH",
    "inline": f"""# was {OLD}
[[package]]
wheels = [
    {{ hash = "{OTHER}", size = 5 }},  # first
    {{ url = "{URL}#{OLD[7:]}", hash = "sha256:HASH", size = SIZE }},
    {{size=SIZE,hashes={{md5='0',sha256='HASH'}}}},
    {{ hashes.sha256 = "HASH" , size = SIZE }}
]
""",
    "tables": f"""[[packages]]
[[packages.wheels]]
  "size"  =  SIZE   # bytes

  [packages.wheels.hashes]
  SHA256 = '''HASH'''  # was {OLD}

# The source
[packages.sdist]
hashes.sha256 = "HASH"
hashes.md5 = "0"
size = SIZE""",
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [("", "utf-8"), ("", "utf-16-be"), *(("\ufeff", name) for name in ("utf-8", "utf-16-le", "utf-16-be"))],
)
@pytest.mark.parametrize("endings", [["\n"], ["\r\n"], ["\r"], ["\r\n", "\n"]], ids=repr)
def test_rewriting_changes_only_hashes_and_sizes(tmp_path, layout, mark, encoding, endings):
    def saved(digest, size):
        text, ending = LAYOUTS[layout].replace("HASH", digest[7:]).replace("SIZE", size), cycle(endings)
        return (mark + re.sub("\n", lambda _: next(ending), text)).encode(encoding)

    (path := tmp_path / "lock").write_bytes(saved(OLD, "1_000"))
    served = {OLD: Served(NEW, 77), NEW: Served(OTHER, 1)}
    assert rewrite_lock(path, served, is_toml=layout != "requirements") == saved(NEW, "77")


@pytest.mark.parametrize(
    "text",
    [
        f'[[packages]]\nhash = "{OLD}"\n[tool.mine]\nkey = 1\n[[packages]]\n',
        f'[[packages]]\nhash = "sha256\\u003a{OLD[7:]}"\n',
    ],
    ids=["a table amid the packages", "an escape in the hash"],
)
def test_a_layout_that_would_change_is_refused(tmp_path, text):
    with pytest.raises(GpuenvError, match="left as it is") as raised:
        rewrite_lock(write(tmp_path / "lock", text), {OLD: Served(NEW)}, is_toml=True)
    assert NEW in raised.value.findings[0].evidence[0]


def test_a_uv_lock_in_utf_16_is_refused_by_name(tmp_path):
    (path := tmp_path / "uv.lock").write_text(tomli_w.dumps(UV_LOCK), encoding="utf-8-sig")
    assert load_lock(path).format == "uv"
    path.write_text(tomli_w.dumps(UV_LOCK), encoding="utf-16")
    with pytest.raises(InputError, match=r"uv\.lock is in UTF-16") as raised:
        load_lock(path)
    assert raised.value.findings[0].fix == "save it as UTF-8"
