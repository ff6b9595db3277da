"""A model hub on the loopback, with a second server for large files, and the program that asks it.

It answers as the public hub does: a small file by a redirect within the hub, and a large one by a
redirect to a signed link elsewhere.
"""

import contextlib
import hashlib
import os
import subprocess
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pytest

from harness import call

MODEL = "owner/model"
SIGNATURE = "signature-of-a-link"


def is_large(name):
    return name.endswith((".safetensors", ".bin"))


def hash_of(name, content):
    if is_large(name):
        return hashlib.sha256(content).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


@dataclass
class Seen:
    server: str
    method: str
    path: str
    headers: dict


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with contextlib.suppress(OSError):  # The client may hang up at any time.
            super().handle()

    def reply(self, status, headers=None, body=b"", *, sent=None):
        """Sends only `sent` bytes of the body, if that is given, and then hangs up."""
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
            if value is not None:
                self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[:sent])
        self.close_connection = sent is not None

    def send_file(self, content, headers=None, *, sent=None):
        headers = headers or {}
        if wanted := self.headers.get("Range"):
            first = int(wanted.removeprefix("bytes=").removesuffix("-"))
            if first >= len(content):
                return self.reply(416)
            headers["Content-Range"] = f"bytes {first}-{len(content) - 1}/{len(content)}"
            return self.reply(206, headers, content[first:], sent=sent)
        return self.reply(200, headers, content, sent=sent)

    def do_GET(self):
        hub, role = self.server.hub, self.server.role
        hub.seen.append(Seen(role, self.command, self.path, dict(self.headers)))
        if faults := hub.faults.get(role):
            faults.pop(0)(self)
        else:
            hub.answer(self, role)

    def do_HEAD(self):
        self.do_GET()


class Hub:
    """`faults["hub"]` and `faults["cdn"]` are functions that take the next requests' handlers."""

    def __init__(self, tls=None):
        self.commits, self.refs, self.seen = {}, {}, []
        self.faults = {"hub": [], "cdn": []}
        self.mirror = False  # A mirror redirects nowhere, and gives no reason for a 404.
        self.ended = threading.Event()
        self.servers = []
        self.url, self.cdn = self.serve("hub", tls), self.serve("cdn", None)

    def serve(self, role, tls):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.hub, server.role = self, role
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        self.servers.append(server)
        return f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"

    def close(self):
        self.ended.set()
        for server in self.servers:
            server.shutdown()
            server.server_close()

    def publish(self, files, revision="main"):
        commit = hashlib.sha1(b"%d" % len(self.commits)).hexdigest()
        self.commits[commit] = {"config.json": b"{}"} | files
        self.refs[revision] = commit
        return commit

    def hang(self, _):
        self.ended.wait(60)

    def downloads(self):
        return [seen for seen in self.seen if seen.method == "GET" and "/resolve/" not in seen.path]

    def answer(self, request, role):
        path = urlsplit(request.path).path
        owner, model, route, revision, name = map(unquote, path[1:].split("/", 4))
        commit = self.refs.get(revision, revision)

        def missing(status, code, **headers):
            if self.mirror:
                return request.reply(404)
            return request.reply(status, {"X-Error-Code": code} | headers)

        if f"{owner}/{model}" != MODEL:
            return missing(401, None)
        if commit not in self.commits:
            return missing(404, "RevisionNotFound")
        stated = {"X-Repo-Commit": commit}
        if name not in self.commits[commit]:
            return missing(404, "EntryNotFound", **stated)
        content = self.commits[commit][name]
        tag = f'"{hash_of(name, content)}"'
        if role == "cdn":
            return request.send_file(content, {"ETag": f'"{"0" * 64}"'})
        if self.mirror or route == "stored":
            return request.send_file(content, stated | {"ETag": f"W/{tag}"})
        link = f"/{MODEL}/stored/{commit}/{path.split('/', 5)[5]}"
        stated["X-Linked-Etag"] = tag
        if is_large(name):
            stated |= {"X-Linked-Size": len(content), "Location": f"{self.cdn}{link}?{SIGNATURE}"}
            return request.reply(302, stated, b"Found")
        return request.reply(307, stated | {"Location": link}, b"Moved")


class Driver:
    """tests/trainer/pretrained/main.cpp, with a cache of its own and short pauses."""

    def __init__(self, program, folder, hub):
        self.program = program.parents[1] / "tests/hub-driver"
        if not self.program.is_file():
            pytest.skip(f"{self.program} is not built: run scripts/setup --tests")
        self.folder = folder
        self.cache = folder / "home/.cache/huggingface/hub"
        self.model = self.cache / "models--owner--model"
        self.env = {"PATH": os.environ["PATH"], "HOME": str(folder / "home")}
        self.env["HF_ENDPOINT"] = hub.url

    def words(self, steps, source):
        return [str(self.program), str(source), "first_pause=1", *steps]

    def __call__(self, *steps, source=MODEL, expect=0, wrapper=(), **variables):
        words = [*wrapper, *self.words(steps, source)]
        run = call(*words, expect=expect, env=self.env | variables, cwd=self.folder)
        assert expect == 0 or "\n  fix: " in run.stderr, run.stderr
        return run

    def start(self, *steps):
        words = self.words(steps, MODEL)
        return subprocess.Popen(words, env=self.env, stdout=subprocess.PIPE, text=True)


def lines(run, kind):
    """What follows `kind` in the driver's lines that start with it."""
    rows = (line.partition(" ") for line in run.stdout.splitlines())
    return [rest for first, _, rest in rows if first == kind]
