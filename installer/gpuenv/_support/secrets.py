"""The one parser of the secrets in URLs: logins, the values of queries, and the values of variables."""

import os
import re
from collections.abc import Mapping
from typing import Any

MASK = "****"
_VARIABLE = r"\$\{([A-Z0-9_]+)\}"
# People paste passwords unescaped, so a login may hold anything. Only a port tells a host from a user.
_LOGIN = r"""[^\s/]*|[^\s/:@\[]*:(?!\s|(?:\d+|\$\{\w+\})(?:[\s/?#`'",;).:]|$))[^\n@]{0,300}[^\s/]{0,300}"""
URL = re.compile(
    rf"""(?P<scheme>[\w+]{{1,20}})://(?:(?P<login>{_LOGIN})@)?"""
    r"""(?P<place>(?P<server>[^\s/?#`'"<>]*)(?P<path>[^\s?#`'"<>]*))"""
    r"""(?:\?(?P<query>[^\s#`"<>]*(?<![)',;:.])))?"""
)
_LOGIN_FROM_VARIABLE = re.compile(rf"([^:]*:)?{_VARIABLE}|{_VARIABLE}:(x-oauth-basic)?")
_HARMLESS_PAIR = re.compile(r"(?i)(v|version|rev|ref|tag|branch|subdirectory|raw|download)=.*|id=\d+")
_HEADER = r"authorization['\"]?\s*[:=]\s*(?:b?['\"])?(?:(?:basic|bearer|token|digest|negotiate)\s+)?"
_SECRET_NAME = r"(?:password|passwd|(?<![a-z])(?:pass|pwd)(?![a-z])|secret|token|api[_-]?key|access[_-]?key|credentials?)"
_HEADER_VALUE = re.compile(rf"({_HEADER})[^\s'\"]+", re.IGNORECASE)
_NAMED_VALUE = re.compile(
    rf"({_SECRET_NAME}\w*['\"]?\s*[=:]\s*|--{_SECRET_NAME}\s+|(?:-u|--user) (?=\S+:)|\bbearer\s+|cookie:\s*)"
    r"""(?:'[^']*'|"[^"]*"|\S+)""",
    re.IGNORECASE,
)
_SHORTEST_SECRET = 6

# What `with_variables` has filled in, with the variable that stands for it. It may be a token in a URL's path.
_filled_in: dict[str, str] = {}


def with_variables(text: str, defaults: Mapping[str, str] | None = None) -> str:
    """As uv fills them in. One that is not set stays as it is written."""

    def fill_in(variable: re.Match[str]) -> str:
        value = os.environ.get(variable[1], (defaults or {}).get(variable[1], variable[0]))
        secret = url["path"].strip("/") if (url := URL.match(value)) else value
        if len(secret) >= _SHORTEST_SECRET:
            _filled_in[secret] = variable[0]
        return value

    return re.sub(_VARIABLE, fill_in, text)


def joined(url: re.Match[str], login: str | None, query: str | None) -> str:
    """The URL with this login and this query in place of its own."""
    return f"{url['scheme']}://{f'{login}@' if login else ''}{url['place']}{f'?{query}' if query else ''}"


def masked(text: str) -> str:
    """For the copy of a lock, which `unmasked` can make usable again."""
    return URL.sub(lambda url: _replaced(url, MASK, MASK), text) if "://" in text else text


def unmasked(text: str, originals: str = "") -> str:
    """With the secrets of the same URLs in `originals`. For a login that is not there, uv looks in its settings."""
    known = list(URL.finditer(originals))

    def restored(url: re.Match[str]) -> str:
        if MASK not in url[0]:
            return url[0]
        logins = (each["login"] for each in known if each["login"] and each["server"] == url["server"])
        same = (each[0] for each in known if each["place"] == url["place"])
        return next(same, joined(url, next(logins, None), url["query"]))

    return URL.sub(restored, text)


def without_secrets(text: str) -> str:
    """For text that must stay usable: a login is left to uv's settings, and a query names a variable."""
    return URL.sub(lambda url: _replaced(url, None, None), text)


def without_login(text: str) -> str:
    return URL.sub(lambda url: joined(url, None, url["query"]), text)


def redact(text: str) -> str:
    """For all that is shown."""

    def with_names(url: re.Match[str]) -> str:
        path = url["path"]
        for value, variable in () if url["scheme"] == "file" else tuple(_filled_in.items()):
            path = path.replace(value, variable)
        return url[0].replace(url["place"], url["server"] + path, 1)

    text = _HEADER_VALUE.sub(rf"\1{MASK}", masked(text))
    return URL.sub(with_names, text) if _filled_in else text


def redact_foreign(text: str) -> str:
    """For what other programs printed, where anything that is named like a secret may be one."""
    text = _NAMED_VALUE.sub(rf"\1{MASK}", redact(text))
    for name, value in os.environ.items():
        if len(value) >= 8 and name != "PWD" and re.search(_SECRET_NAME, name, re.IGNORECASE):
            text = text.replace(value, MASK)
    return text


def redacted(document: Any) -> Any:
    """Every text in a document that is about to become JSON."""
    if isinstance(document, dict):
        return {key: redacted(item) for key, item in document.items()}
    if isinstance(document, list | tuple):
        return [redacted(item) for item in document]
    return redact(document) if isinstance(document, str) else document


def _replaced(url: re.Match[str], secret_login: str | None, secret_value: str | None) -> str:
    """Without `secret_value`, each gives way to a variable that is named after its key."""
    login, pairs = url["login"] or "", []
    is_ssh_user = url["scheme"].endswith("ssh") and ":" not in login
    if login and not (is_ssh_user or _LOGIN_FROM_VARIABLE.fullmatch(login)):
        login = secret_login or ""
    for pair in (url["query"] or "").split("&"):
        key, equals, value = pair.partition("=") if "=" in pair.rstrip("=") else ("", "", pair)
        if value and not _HARMLESS_PAIR.fullmatch(pair) and not re.fullmatch(_VARIABLE, value):
            value = secret_value or f"${{{re.sub('[^A-Z0-9]', '_', key.upper()) or 'TOKEN'}}}"
        pairs.append(key + equals + value)
    return joined(url, login, "&".join(pairs))
