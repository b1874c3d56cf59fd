"""Both planes, each on a port of its own, with a record of requests and a way to inject faults."""

import collections
import contextlib
import re
import secrets
import subprocess
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from .control import Control
from .envd import Envd
from .wire import Refusal, Server, Violation

CLIENTS = Path(__file__).resolve().parents[2] / "clients/e2b"


@dataclass
class Template:
    cores: int = 8
    megabytes: int = 8192
    personality: str = ""  # for setarch, to look like another CPU
    broken: tuple = ()  # programs that cannot be run


class StandIn(contextlib.ExitStack):
    """Serves from its making to the end of its `with` block.

    `delay` is added to each request before it is carried out, so that it holds back the output
    that the request causes as well as the reply, as a network would.
    """

    def __init__(self, folder, delay=0.0):
        super().__init__()
        self.folder = Path(folder)
        self.delay = delay
        self.key = "e2b_" + secrets.token_hex(20)
        self.key_file = self.folder / "e2b.key"
        self.key_file.write_text(self.key + "\n")
        self.templates = {"base": Template()}
        self.requests = []
        self.violations = []
        self.faults = collections.defaultdict(collections.deque)
        self.stopping = threading.Event()

        self.control = Control(self.folder, self.key, self.templates)
        self.callback(self.kill_all)
        self.api_url = self.serve(self.control)
        self.sandbox_url = self.serve(Envd(self.control))
        self.callback(self.stopping.set)

    def serve(self, plane):
        server = Server(lambda request: self.answer(plane, request))
        self.callback(server.stop)
        return server.url

    def options(self):
        """The plugin's options that lead here."""
        return {"api_url": self.api_url, "sandbox_url": self.sandbox_url,
                "api_key_file": str(self.key_file)}

    def sandboxes(self):
        return list(self.control.sandboxes)

    def kill_all(self):
        for sandbox_id in self.sandboxes():
            self.control.kill(sandbox_id)

    def inject(self, route, fault, times=1):
        """The route's next requests get fault(serve), where serve() carries one out as usual."""
        self.faults[route].extend([fault] * times)

    def seen(self, route):
        return [request for request in self.requests if request.route == route]

    def round_trips(self):
        """The longest chain of requests in which each came after the reply to the one before."""
        chains = []
        for request in sorted(self.requests, key=lambda request: request.arrived):
            before = [length for answered, length in chains if answered <= request.arrived]
            chains.append((request.answered or float("inf"), max(before, default=0) + 1))
        return max(length for _, length in chains)

    def behind_tls(self):
        """Puts TLS and HTTP/2 in front, as the hosted service has. Gives the plugin's options."""
        key, certificate = self.folder / "tls.key", self.folder / "tls.crt"
        subprocess.run(["openssl", "req", "-x509", "-nodes", "-days", "1", "-subj", "/CN=stand-in",
                        "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
                        "-addext", "subjectAltName=IP:127.0.0.1",
                        "-keyout", key, "-out", certificate], check=True, capture_output=True)
        gateway = self.enter_context(subprocess.Popen(
            ["node", Path(__file__).with_name("gateway.mjs"), key, certificate,
             self.api_url, self.sandbox_url], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
            text=True))
        api_url, sandbox_url = gateway.stdout.readline().split()
        return {**self.options(), "api_url": api_url, "sandbox_url": sandbox_url,
                "ca_file": str(certificate)}

    def run_sdk(self, script):
        """Runs one of the official SDK's scripts against this service. Gives what it prints."""
        return subprocess.run(["node", CLIENTS / script, self.api_url, self.sandbox_url,
                               self.key_file], stdout=subprocess.PIPE, text=True, check=True,
                              timeout=120).stdout

    def answer(self, plane, request):
        request.route, action = self.resolve(plane, request)
        self.requests.append(request)
        time.sleep(self.delay)

        def serve():
            try:
                return action()
            except Refusal as refusal:
                if isinstance(refusal, Violation):
                    self.violations.append(f"{request.method} {request.path}: {refusal}")
                return refusal.reply

        faults = self.faults[request.route]
        reply = faults.popleft()(serve) if faults else serve()
        request.answered = time.monotonic()
        if request.route in ("upload", "input"):
            request.body = b""  # too large to keep for a whole session of tests
        return reply

    @staticmethod
    def resolve(plane, request):
        for name, method, pattern, handler in plane.routes:
            if method == request.method and (match := re.fullmatch(pattern, request.path)):
                return name, lambda: handler(request, *plane.admit(request), *match.groups())

        def unknown():
            raise Violation("no such operation", 404)

        return "unknown", unknown
