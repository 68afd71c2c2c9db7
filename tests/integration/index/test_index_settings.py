"""`lock audit` and `bundle` reach an index under uv's settings."""

import html
import ssl

import pytest

from support.bundles import Bundles
from support.commands import run
from support.wheels import Wheel, make_wheel, write

ALPHA, BETA = make_wheel("alpha"), make_wheel("beta")


@pytest.mark.slow
def test_retries_are_bounded(sandbox):
    _, option = sandbox.own_lock("pylock.toml", ALPHA)
    sandbox.env["UV_HTTP_RETRIES"] = 2
    sandbox.index.faults[ALPHA.filename] = [500, "cut"]
    sandbox.audit(*option, "--download")
    sandbox.index.faults[ALPHA.filename] = faults = [429] * 5
    sandbox.audit(*option, "--download", code=1)
    assert faults == [429] * 2


@pytest.mark.slow
def test_a_silent_server_and_offline_mode(sandbox):
    _, option = sandbox.own_lock("requirements.txt", ALPHA, BETA)
    sandbox.index.shutdown()  # it still accepts connections, and never answers
    sandbox.env["UV_HTTP_TIMEOUT"] = 1
    result = sandbox.audit(*option, code=1)
    assert (result.errors, "compared 0 of 2" in result.detail("audit")) == (["index-unreachable"], True)
    sandbox.env["UV_OFFLINE"] = 1
    assert sandbox.audit(*option, code=1).errors == ["offline"]


@pytest.mark.slow
@pytest.mark.parametrize("where", ["variables", "netrc", "uv auth"])
def test_uvs_credentials_go_to_their_own_server_only(sandbox, start_index, where):
    lock = write(sandbox.folder / "r.txt", ALPHA.requirement + BETA.requirement)
    private = start_index()
    private.publish(ALPHA)
    private.login = "me:secret"
    sandbox.index.publish(BETA)
    config = write(sandbox.folder / "uv.toml", f'[[index]]\nname = "my-site"\nurl = "{private.url}"\n')
    sandbox.env |= {"UV_CONFIG_FILE": config, "UV_CREDENTIALS_DIR": sandbox.folder / "store"}
    assert sandbox.audit("--lock", lock, code=1).errors == ["index-login"]
    if where == "variables":
        sandbox.env |= {"UV_INDEX_MY_SITE_USERNAME": "me", "UV_INDEX_MY_SITE_PASSWORD": "secret"}
    elif where == "netrc":
        sandbox.env["NETRC"] = write(sandbox.folder / "netrc", "machine 127.0.0.1 login me password secret\n")
    else:
        sandbox.uv("auth", "login", private.url, "--username=me", "--password=secret")
    sandbox.audit("--lock", lock)
    if where != "netrc":  # which knows hosts, and not ports
        sandbox.index.login = private.login
        assert sandbox.audit("--lock", lock, code=1).errors == ["index-login"]


@pytest.mark.parametrize("where", ["variable", "uv.toml"])
def test_the_proxy_is_used(sandbox, start_index, where):
    proxy = start_index()
    proxy.publish(ALPHA)
    address = proxy.url.removesuffix("/simple")
    sandbox.env |= {
        "NO_PROXY": None,
        "no_proxy": None,
        "http_proxy": None,
        "HTTP_PROXY": address if where == "variable" else None,
    }
    if where == "uv.toml":
        sandbox.env["UV_CONFIG_FILE"] = write(sandbox.folder / "uv.toml", f'http-proxy = "{address}"\n')
    sandbox.audit("--lock", write(sandbox.folder / "r.txt", ALPHA.requirement))
    # uv asks for the page, and then gpuenv does.
    assert (proxy.requests, sandbox.index.requests) == ([f"{sandbox.index.url}/alpha/"] * 2, [])


@pytest.mark.slow
def test_the_sites_certificate_is_used(sandbox, start_index):
    key, certificate = sandbox.folder / "key.pem", sandbox.folder / "certificate.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    request += " -addext basicConstraints=CA:FALSE"  # uv takes no authority's certificate for a server's
    run("openssl", *request.split(), "-keyout", key, "-out", certificate)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    secure = start_index(tls=tls)
    secure.publish(ALPHA)
    sandbox.env["UV_DEFAULT_INDEX"] = secure.url
    option = ("--lock", write(sandbox.folder / "r.txt", ALPHA.requirement))
    assert (
        sandbox.audit(*option, code=1).errors
        == sandbox.install_own(*option, code=1).errors
        == ["index-untrusted"]
    )
    sandbox.env["SSL_CERT_FILE"] = certificate
    sandbox.audit(*option)


@pytest.fixture(params=["audit", "bundle"])
def ask_for_alpha(request, sandbox):
    """Runs one of the two commands on hashed requirements, which name no index. Returns the errors."""
    lock = write(sandbox.folder / "r.txt", ALPHA.requirement)

    def ask(code=0):
        if request.param == "audit":
            return sandbox.audit("--lock", lock, code=code).errors
        return Bundles(sandbox).make("--lock", lock, "--dry-run", code=code).errors

    return ask


@pytest.mark.slow
def test_the_index_strategy_is_followed(sandbox, start_index, ask_for_alpha):
    first = start_index()
    first.publish(make_wheel("alpha", "0.5"))
    sandbox.index.publish(ALPHA)
    sandbox.env["UV_INDEX"] = first.url
    assert ask_for_alpha(code=1) == ["release-gone"]
    sandbox.env["UV_INDEX_STRATEGY"] = "unsafe-best-match"
    assert ask_for_alpha() == []


@pytest.mark.slow
def test_an_indexs_ignored_error_codes_are_ignored(sandbox, start_index, ask_for_alpha):
    first = start_index()
    first.login = "me:secret"
    sandbox.index.publish(ALPHA)
    setting = f'[[index]]\nurl = "{first.url}"\n'
    sandbox.env["UV_CONFIG_FILE"] = write(sandbox.folder / "uv.toml", setting)
    assert ask_for_alpha(code=1) == ["index-login"]
    write(sandbox.folder / "uv.toml", f"{setting}ignore-error-codes = [401]\n")
    assert ask_for_alpha() == []


def test_finding_the_index_downloads_nothing(sandbox, ask_for_alpha):
    """uv would download a file whose hash is not listed, if it were asked for hashes."""
    other_platform = Wheel("alpha-1.0-cp312-cp312-win_amd64.whl", ALPHA.repacked().content)
    sandbox.index.publish(ALPHA, other_platform)
    sandbox.index.advertised[other_platform.filename] = ""
    settings = '[pip]\ngenerate-hashes = true\nno-annotate = true\noutput-file = "mine.txt"\n'
    sandbox.env["UV_CONFIG_FILE"] = write(sandbox.folder / "uv.toml", settings)
    assert ask_for_alpha() == []
    assert set(sandbox.index.requests) == {"/simple/alpha/"}


def test_a_warm_cache_does_not_choose_the_index(sandbox, start_index):
    first = start_index()
    first.cache_control = "max-age=3600, immutable"
    first.publish(ALPHA)
    sandbox.env["UV_INDEX"] = first.url
    lock = write(sandbox.folder / "r.txt", ALPHA.requirement)
    sandbox.uv("pip", "compile", lock)
    first.wheels.clear()
    sandbox.index.publish(ALPHA.repacked())
    assert sandbox.audit("--lock", lock, code=3).errors == ["hash-mismatch"]


def test_a_release_is_found_whatever_python_and_platform_it_is_for(sandbox):
    files = {"old-1.0-cp39-cp39-win_amd64.whl": ">=3.9,<3.10", "new-1.0.tar.gz": ">=3.50"}
    requirements = ""
    for filename, pythons in files.items():
        file = Wheel(filename, filename.encode())
        link = f"{filename}#{file.hash.replace(':', '=')}"
        page = f'<a href="{link}" data-requires-python="{html.escape(pythons)}">{filename}</a>'
        write(sandbox.folder / "simple" / file.name / "index.html", page)
        requirements += file.requirement
    sandbox.env["UV_DEFAULT_INDEX"] = (sandbox.folder / "simple").as_uri()
    result = sandbox.audit("--lock", write(sandbox.folder / "r.txt", requirements))
    assert "compared 2 of 2 releases" in result.detail("audit")


def test_a_page_of_links_serves_as_an_index(sandbox):
    sandbox.index.publish(ALPHA)
    sandbox.index.login = "me:secret"
    links = sandbox.index.url.replace("://", "://me:secret@").replace("simple", "links/alpha")
    lock = write(sandbox.folder / "r.txt", f"--no-index\n--find-links {links}\n{ALPHA.requirement}")
    assert "1 by download" in sandbox.audit("--lock", lock, "--download").detail("audit")
    assert set(sandbox.index.requests) == {"/links/alpha", f"/files/{ALPHA.filename}"}


def test_a_page_that_is_not_an_indexs_is_named(sandbox, ask_for_alpha):
    # The server answers with the file that has the project's name.
    sandbox.index.wheels["alpha"] = BETA
    assert ask_for_alpha(code=1) == ["bad-index-page"]
