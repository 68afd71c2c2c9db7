"""The requests that uv cannot make for us, with time limits and bounded retries.

uv has no command that downloads a file without installing it. Nor can it list a release: its output leaves
out which files are yanked and those for older Pythons, and it downloads a file to fill in a missing hash.
"""

import hashlib
import os
import re
import ssl
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

import requests
import urllib3

from gpuenv import __version__
from gpuenv._index.pages import JSON_FORM, ListedFile, parse_page
from gpuenv._index.settings import Settings
from gpuenv._index.troubles import CUT_SHORT, OFFLINE, UNREACHABLE, UNTRUSTED, Trouble, trouble_for_status
from gpuenv._support.locations import local_path
from gpuenv._support.secrets import redact, without_login
from gpuenv._support.text import MAX_FILE_BYTES, read_bytes
from gpuenv.errors import GpuenvError, failure

T = TypeVar("T")
Progress = Callable[[int, int], None]  # the bytes held, and the size of the file or 0

MAX_DOWNLOAD_BYTES = 32 * 2**30
_SLOWEST_BYTES_PER_SECOND = 10_000
_LONGEST_PAUSE = 30.0
_CHUNK = 2**16
_ANY_FILE = "*/*"


class Client:
    """Reads pages and files, from a server or a local folder. It has no cache, and threads may share it."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._local = threading.local()
        self._unreachable: dict[str, GpuenvError] = {}

    def files(self, index_url: str, project: str) -> list[ListedFile]:
        """The files on the project's page, if there is one. A flat index lists other projects' files too."""
        if path := local_path(index_url):
            return _local_files(path / project if (path / project).is_dir() else path)
        index = self._settings.index_at(index_url)
        url = index.url if index.flat else f"{index.url.rstrip('/')}/{project}/"

        def read(response: requests.Response) -> list[ListedFile]:
            body = b"".join(self._chunks(response, MAX_FILE_BYTES))
            try:
                return parse_page(body, response.headers.get("Content-Type", ""), response.url)
            except ValueError as error:
                summary = f"{redact(url)} is not a page of the simple API: {error}"
                raise failure("bad-index-page", summary) from error

        return self._get(url, read, f"{JSON_FORM}, text/html;q=0.1", if_missing=[])

    def content(self, url: str) -> bytes:
        return self._get(url, lambda response: b"".join(self._chunks(response, MAX_FILE_BYTES)), _ANY_FILE)

    def measure(self, location: str, algorithm: str = "sha256") -> tuple[str, int]:
        """The hash and the size of a file, which is streamed and never kept."""

        def digest(chunks: Iterator[bytes]) -> tuple[str, int]:
            hasher, size = hashlib.new(algorithm), 0
            for chunk in chunks:
                hasher.update(chunk)
                size += len(chunk)
            return f"{algorithm}:{hasher.hexdigest()}", size

        if path := local_path(location):
            return digest(_local_chunks(path))
        return self._get(
            location, lambda response: digest(self._chunks(response, MAX_DOWNLOAD_BYTES)), _ANY_FILE
        )

    def download(self, location: str, file: Path, progress: Progress, *, resume: bool) -> None:
        """With `resume`, what `file` holds is taken for the beginning, so the caller must verify the whole."""

        def held() -> int:
            return file.stat().st_size if resume and file.exists() else 0

        def read(response: requests.Response) -> None:
            if response.status_code == 416:
                return  # nothing lies beyond what is held
            served = re.match(r"bytes ([0-9]{1,18})-", response.headers.get("Content-Range", ""))
            start = min(int(served[1]), held()) if served and response.status_code == 206 else 0
            length = response.headers.get("Content-Length", "")
            size = start + int(length) if re.fullmatch("[0-9]{1,18}", length) else 0
            if size > MAX_DOWNLOAD_BYTES:
                raise _too_large(response.url, MAX_DOWNLOAD_BYTES)
            _write(self._chunks(response, MAX_DOWNLOAD_BYTES - start), file, start, size, progress)

        if path := local_path(location):
            _write(_local_chunks(path), file, 0, path.stat().st_size if path.exists() else 0, progress)
        else:
            self._get(location, read, _ANY_FILE, offset=held)

    def _get(
        self,
        url: str,
        read: Callable[[requests.Response], T],
        accept: str,
        if_missing: T | None = None,
        offset: Callable[[], int] = lambda: 0,
    ) -> T:
        """Calls `read` on a good response. `offset` says at which byte each attempt is to start."""
        server = urlsplit(without_login(url)).netloc
        if self._settings.offline:
            raise failure(OFFLINE.id, f"{server} {OFFLINE.what}", fix=OFFLINE.fix)
        for attempt in range(self._settings.retries + 1):
            # A server that is down fails every package in the same way, and slowly.
            if server in self._unreachable:
                raise self._unreachable[server]
            pause, start = 0.25 * 2**attempt, offset()
            try:
                with self._request(url, accept, start) as response:
                    if response.status_code in ((200, 206, 416) if start else (200,)):
                        return read(response)
                    if response.status_code == 404 and if_missing is not None:
                        return if_missing
                    trouble, detail = trouble_for_status(response.status_code), redact(url)
                    wait = response.headers.get("Retry-After", "")
                    pause = float(wait) if wait.isdecimal() else pause
            except (requests.RequestException, urllib3.exceptions.HTTPError, OSError) as error:
                trouble, detail = _trouble_for_error(error), redact(f"{url}: {type(error).__name__}")
            if not trouble.temporary:
                break
            if attempt < self._settings.retries:
                time.sleep(min(pause, _LONGEST_PAUSE))
        problem = failure(trouble.id, f"{server} {trouble.what}", [detail], trouble.fix)
        if trouble is UNREACHABLE:
            raise self._unreachable.setdefault(server, problem)
        raise problem

    def _request(self, url: str, accept: str, start: int) -> requests.Response:
        if not hasattr(self._local, "session"):
            self._local.session = requests.Session()
        session: requests.Session = self._local.session
        authorization = self._settings.authorization(url)

        def sign(request: requests.PreparedRequest) -> requests.PreparedRequest:
            request.headers["Authorization"] = authorization or ""
            return request

        bare, proxies = without_login(url), dict(self._settings.proxies)
        if requests.utils.should_bypass_proxies(bare, proxies.get("no_proxy")):
            proxies = {"no_proxy": urlsplit(bare).hostname or ""}
        headers = {"Accept": accept, "Cache-Control": "max-age=0", "User-Agent": f"gpuenv/{__version__}"}
        if accept == _ANY_FILE:
            headers["Accept-Encoding"] = "identity"
        if start:
            headers["Range"] = f"bytes={start}-"
        return session.get(
            bare,
            headers=headers,
            auth=sign if authorization else None,
            proxies=proxies,
            verify=self._trusted_certificates(bare),
            cert=os.environ.get("SSL_CLIENT_CERT") or None,
            timeout=self._settings.timeout,
            stream=True,
        )

    def _trusted_certificates(self, url: str) -> str | bool:
        """As requests takes it: a file or folder, True for its own list, or False for no verification."""
        parts = urlsplit(url)
        insecure = {host.rpartition("://")[2].rstrip("/") for host in self._settings.insecure_hosts}
        if insecure & {parts.hostname, parts.netloc, "*"}:
            warnings.simplefilter("ignore", urllib3.exceptions.InsecureRequestWarning)
            return False
        places = [os.environ.get("SSL_CERT_FILE"), *os.environ.get("SSL_CERT_DIR", "").split(":")]
        if self._settings.system_certificates:
            places += ssl.get_default_verify_paths()[:2]
        return next((place for place in places if place and os.path.exists(place)), True)

    def _chunks(self, response: requests.Response, limit: int) -> Iterator[bytes]:
        started, size = time.monotonic(), 0
        # read1 returns whatever has arrived, so a server that drips bytes cannot outlast the limit.
        while chunk := response.raw.read1(_CHUNK, decode_content=True):
            size += len(chunk)
            if size > limit:
                raise _too_large(response.url, limit)
            if time.monotonic() - started > self._settings.timeout + size / _SLOWEST_BYTES_PER_SECOND:
                raise requests.Timeout
            yield chunk


def _too_large(url: str, limit: int) -> GpuenvError:
    return failure("too-large", f"{redact(url)} is larger than the limit of {limit >> 20} MiB")


def _local_chunks(path: Path) -> Iterator[bytes]:
    try:
        with path.open("rb") as file:
            yield from iter(lambda: file.read(_CHUNK), b"")
    except OSError as error:
        raise failure("download-failed", f"cannot read {path}: {error.strerror}") from error


def _write(chunks: Iterator[bytes], path: Path, start: int, size: int, progress: Progress) -> None:
    with _writing(path):
        file = path.open("ab", buffering=0)
    with file:
        file.truncate(start)
        for chunk in chunks:
            start += len(chunk)
            progress(start, size)
            with _writing(path):
                while chunk:
                    chunk = chunk[file.write(chunk) :]


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    """A full disk must not be taken for a failing server."""
    try:
        yield
    except OSError as error:
        raise failure("cannot-write", f"cannot write {path}: {error.strerror}") from error


def _trouble_for_error(error: Exception) -> Trouble:
    if isinstance(error, requests.exceptions.SSLError):
        return UNTRUSTED
    return CUT_SHORT if isinstance(error, urllib3.exceptions.ProtocolError) else UNREACHABLE


def _local_files(path: Path) -> list[ListedFile]:
    page = path if path.is_file() else path / "index.html"
    if page.is_file():
        return parse_page(read_bytes(page), "text/html", page.absolute().as_uri())
    files = filter(Path.is_file, sorted(path.glob("*")))
    return [ListedFile(filename=file.name, location=str(file)) for file in files]
