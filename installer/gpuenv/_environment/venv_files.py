"""The files that make a folder a virtual environment: reading its settings, and making it anew."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from gpuenv._environment.environment import Environment
from gpuenv._support.files import read, walk
from gpuenv._support.hashing import hash_file

_SYSTEM_SITE = "include-system-site-packages"
_KEYS_THAT_UV_WRITES = {"home", "implementation", "uv", "version_info", _SYSTEM_SITE}
# Older versions of uv, and virtualenv, have Python run these as it starts.
VIRTUALENV_FILES = ("_virtualenv.py", "_virtualenv.pth")


def read_config(root: Path) -> dict[str, str]:
    pairs = (line.partition("=") for line in read(root / "pyvenv.cfg").splitlines() if line.strip())
    return {key.strip().lower(): value.strip() for key, _, value in pairs}


def read_settings(environment: Environment) -> dict[str, str]:
    """What decides which Python runs and where it looks for packages, by the name of the setting or file."""
    config, python = read_config(environment.root), environment.root / "bin/python"
    settings = {key: config.get(key, "") for key in ("home", _SYSTEM_SITE)}
    settings["bin/python"] = os.readlink(python) if python.is_symlink() else "a file of its own"
    for site in environment.sites[:1]:
        settings |= {name: hash_file(f"{site}/{name}") or "absent" for name in VIRTUALENV_FILES}
    return settings


def changed_settings(environment: Environment, recorded: Mapping[str, str]) -> list[str]:
    now = read_settings(environment)
    return [
        f"{name} was {value}, and is now {now.get(name, 'absent')}"
        for name, value in recorded.items()
        if now.get(name, "absent") != value
    ]


def options_to_keep(recorded: Mapping[str, str]) -> list[str]:
    """Those with which `uv venv` makes the same kind of environment again."""
    return ["--system-site-packages"] if recorded.get(_SYSTEM_SITE, "").lower() == "true" else []


def own_files(root: Path, model: Environment, built_at: str) -> dict[str, str | None]:
    """The files that `uv venv` would write at `root`, as it did for `model`.

    Each has its present hash if it is still what uv wrote when the environment lay at `built_at`, else None.
    """
    real_root, files = os.path.realpath(root), {}
    for fresh, path in walk(Path(model.real_root)):
        if not path.startswith("lib"):
            expected = read(Path(fresh)).replace(str(model.root), built_at)
            is_uvs = (
                _is_uvs_config(root)
                if path == "pyvenv.cfg"
                else not os.path.islink(fresh)
                and _for_any_python(read(root / path)) == _for_any_python(expected)
            )
            files[f"{real_root}/{path}"] = hash_file(f"{real_root}/{path}") if is_uvs else None
    return files


def _for_any_python(script: str) -> str:
    return re.sub(r"/python3\.\d+t?/", "/python3/", script)


def _is_uvs_config(root: Path) -> bool:
    config = read_config(root)
    return config.keys() <= _KEYS_THAT_UV_WRITES and config.get(_SYSTEM_SITE) == "false"
