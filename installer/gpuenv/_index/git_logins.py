"""Hands git its passwords in variables. uv would put them into git's arguments, which every user can read."""

import os
import re
from dataclasses import dataclass, field
from urllib.parse import unquote

from gpuenv._support.secrets import URL, joined, with_variables

_HELPER = '!f() {{ printf "password=%s\\n" "${}"; }}; f'


@dataclass
class GitLogins:
    """The logins that were taken out of git URLs, each as it was written, by its repository."""

    _logins: dict[str, str] = field(default_factory=dict)

    def take_from_url(self, url: str) -> str:
        return self.take_from(f"git+{url}").removeprefix("git+")

    def take_from(self, text: str) -> str:
        """Requirements, or a pyproject.toml, without the logins of its repositories."""
        return "".join(map(self._take_from_line, text.splitlines(keepends=True)))

    def put_back(self, text: str) -> str:
        def with_login(url: re.Match[str]) -> str:
            login = self._logins.get(_repository(url))
            return joined(url, login, url["query"]) if login else url[0]

        return URL.sub(with_login, text)

    def variables(self) -> dict[str, str]:
        """A login also serves the rest of its server, for submodules, unless a repository has its own."""
        servers = {"/".join(place.split("/")[:3]): login for place, login in self._logins.items()}
        variables, settings = {}, []
        for number, (place, login) in enumerate((servers | self._logins).items()):
            user, _, password = map(unquote, with_variables(login).partition(":"))
            variables[name := f"GPUENV_GIT_PASSWORD_{number}"] = password
            # An empty helper switches the user's own off, which would store the password.
            helpers = ["", _HELPER.format(name)] if password else [_HELPER.format(name)]
            settings.append((f"credential.{place}.username", user))
            settings += [(f"credential.{place}.helper", helper) for helper in helpers]
        count = os.environ.get("GIT_CONFIG_COUNT", "")
        for number, (key, value) in enumerate(settings, start=int(count) if count.isdecimal() else 0):
            variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
            variables["GIT_CONFIG_COUNT"] = str(number + 1)
        return variables

    def _take_from_line(self, line: str) -> str:
        whole = with_variables(line)
        written = {with_variables(url["login"]): url["login"] for url in URL.finditer(line) if url["login"]}

        def without_login(url: re.Match[str]) -> str:
            is_git = url["scheme"].startswith("git+") or re.search(r"\bgit\s*=\s*.$", whole[: url.start()])
            if not (is_git and url["login"] and "http" in url["scheme"]):
                return url[0]
            self._logins[_repository(url)] = written.get(url["login"], url["login"])
            return joined(url, None, url["query"])

        bare = URL.sub(without_login, whole)
        return line if bare == whole else bare


def _repository(url: re.Match[str]) -> str:
    return f"{url['scheme'].removeprefix('git+')}://{url['place'].partition('@')[0]}"
