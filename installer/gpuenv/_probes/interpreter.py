"""Probes that describe the Python itself. One runs on every command, so this module imports little."""

from __future__ import annotations

import os
import platform
import site
import sys
import sysconfig
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .results import InterpreterResult, SearchPathResult


def describe(result: InterpreterResult) -> None:
    is_venv = sys.prefix != sys.base_prefix
    sites = [sysconfig.get_path("purelib"), sysconfig.get_path("platlib")]
    if not is_venv:
        sites = [site.getusersitepackages(), *site.getsitepackages(), *sites]
    result.markers = _markers()
    result.prefix = sys.prefix
    result.is_venv = is_venv
    result.free_threaded = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
    result.base = os.path.realpath(getattr(sys, "_base_executable", sys.executable))
    result.sites = list(dict.fromkeys(os.path.realpath(path) for path in sites if os.path.isdir(path)))


def search_path(result: SearchPathResult) -> None:
    result.path = sys.path
    result.user_site = site.getusersitepackages()


def _markers() -> dict[str, str]:
    """PEP 508's, without the time that importing `packaging` takes."""
    system, version = os.uname(), sys.implementation.version
    prerelease = "" if version.releaselevel == "final" else f"{version.releaselevel[0]}{version.serial}"
    return {
        "implementation_name": sys.implementation.name,
        "implementation_version": f"{version.major}.{version.minor}.{version.micro}{prerelease}",
        "os_name": os.name,
        "platform_machine": system.machine,
        "platform_release": system.release,
        "platform_system": system.sysname,
        "platform_version": system.version,
        "python_full_version": platform.python_version(),
        "platform_python_implementation": platform.python_implementation(),
        "python_version": f"{sys.version_info.major}.{sys.version_info.minor}",
        "sys_platform": sys.platform,
    }
