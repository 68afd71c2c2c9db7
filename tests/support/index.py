"""A package index on the loopback address, which can be made to misbehave."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

JSON_FORM = "application/vnd.pypi.simple.v1+json"


class Index(ThreadingHTTPServer):
    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.scheme = "https" if tls else "http"
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.wheels = {}
        self.advertised = {}  # filename: a hash to list in place of the true one, or "" for none
        self.faults = {}  # filename: what its next downloads get: a status, "cut", other bytes, or a function to call halfway
        self.ranges = None  # make it a list, and ranges are served and noted there
        self.yanked = {}  # filename: reason
        self.login = None  # "user:password"
        self.speaks_json = True
        self.cache_control = "no-cache"
        self.files = {}  # a path, with or without a query: the bytes to serve there
        self.token = None  # what the query of every request must hold
        self.requests = []
        self.on_request = lambda: None
        threading.Thread(target=self.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()

    @property
    def url(self):
        return f"{self.scheme}://127.0.0.1:{self.server_port}/simple"

    def url_of(self, path, login=""):
        return f"{self.scheme}://{login and f'{login}@'}127.0.0.1:{self.server_port}/{path}"

    def publish(self, *wheels):
        self.wheels.update((wheel.filename, wheel) for wheel in wheels)

    def handle_error(self, request, client_address):
        """Clients that are killed, or that give up, are part of the tests."""


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        index = self.server
        index.requests.append(self.path)
        index.on_request()
        path, _, query = self.path.partition("?")
        name = path.rstrip("/").rpartition("/")[2]
        expected = index.login and "Basic " + base64.b64encode(index.login.encode()).decode()
        if expected and self.headers.get("Authorization") != expected:
            self._answer(401)
        elif index.token and index.token not in query:
            self._answer(403)
        elif (content := index.files.get(self.path[1:], index.files.get(path[1:]))) is not None:
            self._answer(200, content, "text/html" if path.endswith(".html") else "text/plain")
        elif wheels := [wheel for wheel in index.wheels.values() if wheel.name == name]:
            self._list(name, wheels)
        elif name in index.wheels:
            self._download(index.wheels[name])
        else:
            self._answer(404)

    do_HEAD = do_GET

    def _list(self, name, wheels):
        index, files = self.server, []
        for wheel in wheels:
            digest = index.advertised.get(wheel.filename, wheel.hash).removeprefix("sha256:")
            files.append(
                {
                    "filename": wheel.filename,
                    "url": f"../../files/{wheel.filename}",
                    "hashes": {"sha256": digest} if digest else {},
                    "size": len(wheel.content),
                    "upload-time": "2020-01-01T00:00:00Z",
                    "yanked": index.yanked.get(wheel.filename, False),
                }
            )
        if index.speaks_json and JSON_FORM in self.headers.get("Accept", ""):
            page = {"meta": {"api-version": "1.1"}, "name": name, "files": files}
            self._answer(200, json.dumps(page).encode(), JSON_FORM)
            return
        page = ""
        for file in files:
            fragment = "".join(f"#sha256={digest}" for digest in file["hashes"].values())
            yanked = f' data-yanked="{file["yanked"]}"' if file["yanked"] else ""
            page += f'<a href="{file["url"]}{fragment}"{yanked}>{file["filename"]}</a>\n'
        self._answer(200, page.encode(), "text/html")

    def _download(self, wheel):
        faults = self.server.faults.get(wheel.filename)
        fault = faults.pop(0) if faults and self.command == "GET" else wheel.content
        if isinstance(fault, int):
            self._answer(fault)
        elif fault == "cut":
            self._answer(200, wheel.content[: len(wheel.content) // 2], length=len(wheel.content))
        elif callable(fault):
            self._answer(200, wheel.content[: len(wheel.content) // 2], length=len(wheel.content))
            fault()
            self.wfile.write(wheel.content[len(wheel.content) // 2 :])
        elif self.server.ranges is not None and "Range" in self.headers:
            start = int(self.headers["Range"].removeprefix("bytes=").rstrip("-"))
            self.server.ranges.append(start)
            span = f"bytes {start}-{len(fault) - 1}/{len(fault)}"
            self._answer(206, fault[start:], span=span) if start < len(fault) else self._answer(416)
        else:
            self._answer(200, fault)

    def _answer(self, status, body=b"", kind="application/octet-stream", length=None, span=None):
        self.send_response(status)
        if status == 401:
            self.send_header("WWW-Authenticate", 'Basic realm="tests"')
        if span:
            self.send_header("Content-Range", span)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(length or len(body)))
        self.send_header("Cache-Control", self.server.cache_control)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass
