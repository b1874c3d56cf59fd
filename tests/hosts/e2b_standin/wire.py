"""HTTP/1.1 and Connect framing, and the checks that both planes make of a request."""

import http.server
import json
import socket
import struct
import threading
import time
import urllib.parse
from dataclasses import dataclass, field
from email.message import Message
from typing import Iterable, Optional, Union


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: Message
    body: bytes
    connection: tuple  # the client's address and port
    size: int  # as it travelled
    arrived: float
    answered: Optional[float] = None
    route: str = ""


@dataclass
class Reply:
    """A dict or a list is sent as JSON. With `chunks`, the body is streamed."""

    status: int
    body: Union[bytes, dict, list] = b""
    headers: dict = field(default_factory=dict)
    chunks: Optional[Iterable[bytes]] = None


class Refusal(Exception):
    """An error that a correct client can meet. `code` is Connect's name for it, in an RPC."""

    def __init__(self, status, message, code=None, **more):
        super().__init__(message)
        self.reply = Reply(status, {"code": code or status, "message": message, **more})


class Violation(Refusal):
    """A request that no correct client makes."""

    def __init__(self, message, status=400):
        super().__init__(status, message)


def frame(message, last=False):
    text = json.dumps(message, separators=(",", ":")).encode()
    return struct.pack(">BI", 2 if last else 0, len(text)) + text


def unframe(body):
    if len(body) < 5 or struct.unpack(">BI", body[:5]) != (0, len(body) - 5):
        raise Violation("the request is not exactly one frame")
    return body[5:]


def conform(value, shape, where):
    """A shape is a type, [shape], {str: shape} for a map, or {name: shape} for a record."""
    if type(value) is not (shape if isinstance(shape, type) else type(shape)):
        raise Violation(f"{where} has the wrong type")
    if isinstance(shape, list):
        for item in value:
            conform(item, shape[0], f"{where}[]")
    elif isinstance(shape, dict):
        for name, member in value.items():
            if name not in shape and str not in shape:
                raise Violation(f"{where}.{name} is an unknown field")
            conform(member, shape.get(name, shape.get(str)), f"{where}.{name}")


def parse(text, shape, *required):
    try:
        value = json.loads(text)
    except ValueError as error:
        raise Violation(f"the body is not JSON: {error}") from error
    conform(value, shape, "body")
    for name in required:
        if name not in value:
            raise Violation(f"body.{name} is missing")
    return value


def expect_header(request, name, value):
    if request.headers.get(name) != value:
        raise Violation(f"{name} must be {value}")


def expect_query(request, *names):
    for name in request.query.keys() - names:
        raise Violation(f"{name} is an unknown parameter")


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def read_body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            length = int(self.headers.get("Content-Length", 0))
            body = self.rfile.read(length)
            if len(body) < length:
                raise ConnectionError("the client left")
            return body
        body = b""
        while size := int(self.rfile.readline() or "0", 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def read_request(self):
        url = urllib.parse.urlsplit(self.path)
        body = self.read_body()
        head = len(self.raw_requestline) + 2
        head += sum(len(f"{name}: {value}\r\n") for name, value in self.headers.items())
        query = dict(urllib.parse.parse_qsl(url.query, keep_blank_values=True))
        return Request(self.command, url.path, query, self.headers, body, self.client_address,
                       head + len(body), time.monotonic())

    def write_reply(self, reply):
        body, headers = reply.body, dict(reply.headers)
        if not isinstance(body, bytes):
            body = json.dumps(body).encode()
            headers.setdefault("Content-Type", "application/json")
        if reply.chunks is not None:
            headers["Transfer-Encoding"] = "chunked"
        elif reply.status != 204:
            headers["Content-Length"] = len(body)

        self.send_response(reply.status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if reply.chunks is None:
            self.wfile.write(body)
            return
        for chunk in reply.chunks:
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")

    def exchange(self):
        self.write_reply(self.server.answer(self.read_request()))

    do_GET = do_POST = do_PUT = do_DELETE = exchange

    def handle(self):
        """Raising ConnectionError, in answer() or in a stream, drops the connection."""
        self.server.connections.add(self.connection)
        try:
            super().handle()
        except ConnectionError:
            pass
        finally:
            self.server.connections.discard(self.connection)


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, answer):
        super().__init__(("127.0.0.1", 0), Handler)
        self.answer = answer
        self.connections = set()
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self.shutdown()
        self.server_close()
        for connection in list(self.connections):
            try:
                connection.shutdown(socket.SHUT_RDWR)
            except OSError:
                pass  # its client had just closed it
