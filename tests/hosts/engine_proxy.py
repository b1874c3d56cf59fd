"""Servers that stand between sbx and a test's engine, or behind that engine."""

import contextlib
import dataclasses
import gzip
import hashlib
import http.server
import json
import platform
import socket
import socketserver
import threading


@dataclasses.dataclass
class Request:
    method: str
    path: str
    headers: dict
    body: bytes
    client: socket.socket
    upstream: str

    @contextlib.contextmanager
    def passed_on(self):
        # HTTP/1.0 keeps chunks out of the reply, so that a test can edit it.
        fields = {**self.headers, "Content-Length": len(self.body)}
        head = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
        with socket.socket(socket.AF_UNIX) as engine:
            engine.connect(self.upstream)
            engine.sendall(f"{self.method} {self.path} HTTP/1.0\r\n{head}\r\n".encode() + self.body)
            yield engine

    def ask_engine(self):
        """The engine's reply, as its head and its body."""
        with self.passed_on() as engine, engine.makefile("rb") as stream:
            head, _, body = stream.read().partition(b"\r\n\r\n")
        return head + b"\r\n\r\n", body

    def splice(self):
        with self.passed_on() as engine:
            upward = threading.Thread(target=carry, args=(self.client, engine), daemon=True)
            upward.start()
            carry(engine, self.client)
            upward.join()


def carry(source, sink):
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


def reply(status, body):
    text = body if isinstance(body, bytes) else json.dumps(body).encode()
    return b"HTTP/1.0 %d Reply\r\n\r\n%s" % (status, text)


@contextlib.contextmanager
def running(server):
    server.daemon_threads = True
    with server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def proxy(path, upstream, meddle):
    """Serves `path`. meddle(request) may change the request, and may give the whole reply."""
    class Handler(http.server.BaseHTTPRequestHandler):
        def serve(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            request = Request(self.command, self.path, dict(self.headers), body, self.connection,
                              upstream)
            answer = meddle(request)
            if answer is None:
                request.splice()
            else:
                with contextlib.suppress(OSError):
                    self.wfile.write(answer)

        do_GET = do_POST = do_PUT = do_DELETE = serve

    return running(socketserver.ThreadingUnixStreamServer(str(path), Handler))


def digest(content):
    return "sha256:" + hashlib.sha256(content).hexdigest()


def registry(listener, name, tar, settings, before_layer):
    """Serves one image, as NAME:latest. before_layer() may hold up its download."""
    kind = "application/vnd.docker."
    layer = gzip.compress(tar, 0)
    config = json.dumps({"architecture": {"x86_64": "amd64"}.get(platform.machine(), "arm64"),
                         "os": "linux", "config": settings,
                         "rootfs": {"type": "layers", "diff_ids": [digest(tar)]}}).encode()

    def entry(media, content):
        return {"mediaType": kind + media, "size": len(content), "digest": digest(content)}

    manifest_type = kind + "distribution.manifest.v2+json"
    manifest = json.dumps({"schemaVersion": 2, "mediaType": manifest_type,
                           "config": entry("container.image.v1+json", config),
                           "layers": [entry("image.rootfs.diff.tar.gzip", layer)]}).encode()
    contents = {"/v2/": b"{}", **{f"/v2/{name}/{path}": content for path, content in {
        "manifests/latest": manifest, f"manifests/{digest(manifest)}": manifest,
        f"blobs/{digest(config)}": config, f"blobs/{digest(layer)}": layer}.items()}}

    class Handler(http.server.BaseHTTPRequestHandler):
        def handle(self):
            # Engines try TLS first, and then plain HTTP.
            with contextlib.suppress(OSError):
                if self.connection.recv(1, socket.MSG_PEEK).isalpha():
                    super().handle()

        def do_GET(self):
            content = contents.get(self.path, b'{"errors": [{"code": "MANIFEST_UNKNOWN"}]}')
            if content is layer:
                before_layer()
            self.send_response(200 if self.path in contents else 404)
            self.send_header("Content-Type",
                             manifest_type if content is manifest else "application/json")
            self.send_header("Content-Length", str(len(content)))
            self.send_header("Docker-Content-Digest", digest(content))
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(content)

        do_HEAD = do_GET

    server = socketserver.ThreadingTCPServer(None, Handler, bind_and_activate=False)
    server.socket.close()
    server.socket = listener
    return running(server)
