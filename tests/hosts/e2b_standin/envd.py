"""The data plane: the proxy that routes by header, and envd behind it."""

import base64
import binascii
import email.parser
import os
import posixpath
import queue
import signal
import time

from .machine import USERS
from .wire import Refusal, Reply, Violation, expect_header, expect_query, frame, parse, unframe

START = {"process": {"cmd": str, "args": [str], "envs": {str: str}, "cwd": str}, "stdin": bool}
SELECTOR = {"process": {"pid": int}}
SIGNALS = {"SIGNAL_SIGKILL": signal.SIGKILL, "SIGNAL_SIGTERM": signal.SIGTERM}


def decode(text):
    try:
        return base64.b64decode(text, validate=True)
    except binascii.Error as error:
        raise Violation(f"bad base64: {error}") from error


def known_user(name):
    if name not in USERS:
        raise Violation(f"the user {name!r} is unknown", 401)
    return name


def rpc_user(request):
    scheme, _, credentials = request.headers.get("Authorization", "Basic dXNlcjo=").partition(" ")
    if scheme != "Basic":
        raise Violation("the user must be named by basic authentication", 401)
    return known_user(decode(credentials).decode().removesuffix(":"))


def file_path(request):
    expect_query(request, "path", "username")
    if "path" not in request.query:
        raise Violation("the path is missing")
    home = USERS[known_user(request.query.get("username", "user"))][1]
    return posixpath.join(home, request.query["path"])


def form_file(request):
    head = email.parser.HeaderParser()
    boundary = request.headers.get_boundary("").encode()
    parts = (b"\r\n" + request.body).split(b"\r\n--" + boundary)
    if not boundary or len(parts) != 3 or parts[0] or parts[2].strip() != b"--":
        raise Violation("the form must have exactly one part")
    headers, _, contents = parts[1].lstrip(b"\r\n").partition(b"\r\n\r\n")
    if head.parsestr(headers.decode()).get_param("name", header="Content-Disposition") != "file":
        raise Violation("the form's part must be named `file`")
    return contents


def ending(status):
    """Go's words for a wait status. Protobuf's JSON leaves out what is zero or false."""
    if status == 0:
        return {"exited": True, "status": "exit status 0"}
    if status > 0:
        words = f"exit status {status}"
        return {"exitCode": status, "exited": True, "status": words, "error": words}
    words = f"signal: {signal.strsignal(-status).lower()}"
    return {"exitCode": -1, "status": words, "error": words}


def failed_stream(code, message):
    yield frame({"error": {"code": code, "message": message}}, last=True)


def process_stream(machine, process, keepalive, deadline):
    try:
        yield frame({"event": {"start": {"pid": process.child.pid}}})
        spoke = time.monotonic()
        while not machine.destroyed:
            if time.monotonic() > deadline:
                process.signal(signal.SIGKILL)
                yield from failed_stream("deadline_exceeded", "context deadline exceeded")
                return
            try:
                kind, value = process.events.get(timeout=0.05)
            except queue.Empty:
                if time.monotonic() - spoke < keepalive:
                    continue
                yield frame({"event": {"keepalive": {}}})
            else:
                if kind == "end":
                    yield frame({"event": {"end": ending(value)}})
                    yield frame({}, last=True)
                    return
                yield frame({"event": {"data": {kind: base64.b64encode(value).decode()}}})
            spoke = time.monotonic()
        raise ConnectionError("a dead VM ends no stream")
    finally:
        process.listened_to = False


class Envd:
    def __init__(self, control):
        self.control = control
        self.routes = [
            ("health", "GET", "/health", lambda request, sandbox: Reply(204)),
            ("upload", "POST", "/files", self.upload),
            ("download", "GET", "/files", self.download),
            ("start", "POST", "/process.Process/Start", self.start),
            ("input", "POST", "/process.Process/SendInput", self.send_input),
            ("close_stdin", "POST", "/process.Process/CloseStdin", self.close_stdin),
            ("signal", "POST", "/process.Process/SendSignal", self.send_signal),
        ]

    def admit(self, request):
        """Gives the arguments that every route of this plane takes after the request."""
        if self.control.key.encode() in bytes(request.headers) + request.body:
            raise Violation("the API key was sent to a sandbox")
        expect_header(request, "E2b-Sandbox-Port", "49983")
        sandbox_id = request.headers.get("E2b-Sandbox-Id")
        if not sandbox_id:
            raise Violation("E2b-Sandbox-Id is missing")
        sandbox = self.control.sandboxes.get(sandbox_id)
        if not sandbox or sandbox.machine.destroyed:
            raise Refusal(502, "The sandbox was not found", sandboxId=sandbox_id)
        if request.route != "health" and request.headers.get("X-Access-Token") != sandbox.token:
            raise Violation("the access token is missing or wrong", 401)
        if request.path.startswith("/process."):
            expect_header(request, "Connect-Protocol-Version", "1")
            expect_query(request)
        return (sandbox,)

    def upload(self, request, sandbox):
        path = file_path(request)
        raw = request.headers.get_content_type() == "application/octet-stream"
        try:
            sandbox.machine.write_file(path, request.body if raw else form_file(request))
        except (IsADirectoryError, PermissionError) as error:
            raise Refusal(400, f"cannot write {path}") from error
        return Reply(200, [{"name": posixpath.basename(path), "path": path, "type": "file"}])

    def download(self, request, sandbox):
        path = file_path(request)
        try:
            contents = sandbox.machine.locate(path).read_bytes()
        except (FileNotFoundError, PermissionError) as error:
            raise Refusal(404, f"path '{path}' does not exist") from error
        return Reply(200, contents, {"Content-Type": "application/octet-stream"})

    def start(self, request, sandbox):
        expect_header(request, "Content-Type", "application/connect+json")
        asked = parse(unframe(request.body), START, "process")
        config, user, machine = asked["process"], rpc_user(request), sandbox.machine
        keepalive = int(request.headers.get("Keepalive-Ping-Interval", 90))
        allowed = int(request.headers.get("Connect-Timeout-Ms", 0)) / 1000 or float("inf")
        if keepalive <= 0 or "cmd" not in config:
            raise Violation("Start needs a command, and a keepalive interval above zero")

        cwd = config.get("cwd", USERS[user][1])
        if cwd == "/" or os.path.isdir(machine.folder / cwd.lstrip("/")):
            environment = {**sandbox.asked.get("envVars", {}), **config.get("envs", {})}
            process = machine.start([config["cmd"], *config.get("args", [])], user, environment,
                                    cwd, asked.get("stdin", True))
            chunks = process_stream(machine, process, keepalive, time.monotonic() + allowed)
        else:
            chunks = failed_stream("invalid_argument", f"cwd '{cwd}' does not exist")
        return Reply(200, headers={"Content-Type": "application/connect+json"}, chunks=chunks)

    def select(self, request, sandbox, **more):
        """The process that a unary call names, and the call's fields."""
        expect_header(request, "Content-Type", "application/json")
        asked = parse(request.body, {**SELECTOR, **more}, "process", *more)
        pid = asked["process"].get("pid")
        process = sandbox.machine.processes.get(pid)
        if not process or process.reaped.is_set():
            raise Refusal(404, f"process with pid {pid} not found", "not_found")
        return process, asked

    def send_input(self, request, sandbox):
        process, asked = self.select(request, sandbox, input={"stdin": str})
        data = decode(asked["input"].get("stdin", ""))
        if self.control.key.encode() in data:
            raise Violation("the API key was sent to a process")
        try:
            process.write(data)
        except (AttributeError, OSError, ValueError) as error:
            raise Refusal(500, f"error writing to stdin: {error}", "internal") from error
        return Reply(200, {})

    def close_stdin(self, request, sandbox):
        process, _ = self.select(request, sandbox)
        if process.child.stdin:
            process.child.stdin.close()
        return Reply(200, {})

    def send_signal(self, request, sandbox):
        process, asked = self.select(request, sandbox, signal=str)
        if asked["signal"] not in SIGNALS:
            raise Violation("envd sends only SIGKILL and SIGTERM")
        process.signal(SIGNALS[asked["signal"]])
        return Reply(200, {})
