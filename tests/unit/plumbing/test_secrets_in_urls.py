"""The one parser of the secrets in URLs."""

import re

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from gpuenv._support.secrets import masked, redact, redact_foreign, unmasked, without_secrets

SECRET = "Zq8s3cr3tXw"
ODD = st.text("ab1@:/?#'\"%&=+!$(),;[]<>`é", max_size=6)
AROUND = st.sampled_from(
    ["{}", "--index-url {}", "tiny @ {} ; python_version > '3'", "see (`{}`), then stop"]
)


@given(ODD, ODD, AROUND)
def test_a_password_is_hidden_whatever_it_holds(before, after, around):
    # After an @, a slash ends the host, as in a git URL with a branch.
    assume(not re.search("@.*/", before + after))
    text = around.format(f"https://me:x{before}{SECRET}{after}@index.example/simple")
    for hide in (masked, redact, redact_foreign, without_secrets):
        assert SECRET not in hide(text)
        assert "index.example/simple" in hide(text)


@given(
    st.from_regex(r"(X-[A-Za-z]{1,8}=|token=|sig=|v=1&key=|)", fullmatch=True),
    st.text("ab1%-_~+/.", max_size=5),
)
def test_a_masked_query_comes_back_from_its_original(key, start):
    line = f"tiny @ https://me:{SECRET}@files.example/tiny.whl?{key}{start}{SECRET}"
    assert SECRET not in masked(line) + without_secrets(line)
    assert unmasked(masked(line), line) == line


@given(st.text("ab:/@?=&#$ {}\n*", max_size=30))
def test_any_text_can_be_masked(text):
    assert SECRET not in masked(f"{text} https://{SECRET}@host.example/ {text}")


@pytest.mark.parametrize(
    "text",
    [
        "https://index.example:8080/simple and write to me@example.org",
        "git+https://git.example/group/tiny.git@v1.0#subdirectory=python",
        "git+ssh://git@git.example/tiny.git@main",
        "https://me:${TOKEN}@index.example/tiny.whl?token=${TOKEN}&v=2",
        "file:///home/me@site/tiny.whl",
    ],
)
def test_a_url_without_a_secret_stays_as_it_is(text):
    assert (masked(text), without_secrets(text)) == (text, text)
