"""What the end-to-end tests share: running sbx under a policy, as root or as an ordinary user."""
import contextlib
import dataclasses
import json
import os
import pathlib
import shutil
import socket
import subprocess
import tempfile
import time
from typing import Callable

import pytest

SOURCE = pathlib.Path(__file__).resolve().parents[2]
BUILD = pathlib.Path(os.environ.get("SBX_BUILD", SOURCE / "build")).resolve()
PYTHON = "/usr/bin/python3"

# It needs no account, and has no cgroup.
ORDINARY_UID = 1500
IS_ROOT = os.geteuid() == 0

needs_root = pytest.mark.skipif(not IS_ROOT, reason="needs root")


def needs_client(name):
    installed = (SOURCE / "tests/clients" / name / "node_modules").exists()
    return pytest.mark.skipif(not installed, reason="tests/run installs it, given Node 20")


@dataclasses.dataclass
class Backend:
    """What backends/NAME.py yields from its start(folder)."""

    module: str
    options: dict = dataclasses.field(default_factory=dict)
    leftovers: Callable[[], list] = list
    uid: "int | None" = None  # whom sbx runs as, if not the user who runs the tests
    lacks: frozenset = frozenset()  # of "loopback", "read_only" and "this_host"


def libconfig(value):
    if isinstance(value, dict):
        return "{ " + "".join(f"{key} = {libconfig(item)}; " for key, item in value.items()) + "}"
    if isinstance(value, (list, tuple)):
        return "[ " + ", ".join(libconfig(item) for item in value) + " ]"
    return json.dumps(str(value) if isinstance(value, os.PathLike) else value, ensure_ascii=False)


def policy_text(policy):
    return "".join(f"{key} = {libconfig(value)};\n" for key, value in policy.items())


def as_user(uid, groups=()):
    """The start of a command line that runs the rest as `uid`."""
    if uid is None or uid == os.geteuid():
        return []
    extra = ["--groups", ",".join(map(str, groups))] if groups else ["--clear-groups"]
    return ["setpriv", "--reuid", str(uid), "--regid", str(uid), *extra]


def eventually(check, seconds=20):
    """Waits for `check()` to be true, and returns its last value."""
    deadline = time.monotonic() + seconds
    while not (value := check()) and time.monotonic() < deadline:
        time.sleep(0.02)
    return value


def processes_with(mark):
    """The processes on this machine that have `mark` in their command line."""
    found = []
    for path in pathlib.Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if mark.encode() in path.read_bytes():
                found.append(int(path.parent.name))
    return found


def descendants(pid):
    found = []
    for path in pathlib.Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            for child in map(int, path.read_text().split()):
                found += [child, *descendants(child)]
    return found


def is_alive(pid):
    try:
        return pathlib.Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def accepts(path):
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(str(path)) == 0


class Sbx:
    """sbx with a policy whose default tier, "test", uses one backend."""

    def __init__(self, program, folder, backend):
        self.program = pathlib.Path(program)
        self.folder = pathlib.Path(folder)
        self.backend = backend
        self.uid = backend.uid
        self.policy = self.folder / "policy.conf"
        self.configure()

    def configure(self, plugins=None, options=None, top=None, **tier):
        """Rewrites the policy: more plugins, backend options, top-level keys and tier keys."""
        box = {"module": self.backend.module, **self.backend.options, **(options or {})}
        top = dict(top or {})
        self.policy.write_text(
            policy_text(
                {
                    "default_tier": "test",
                    "plugins": {"box": box, **(plugins or {})},
                    "tiers": {"test": {"backend": "box", **tier}, **top.pop("tiers", {})},
                    **top,
                }
            )
        )
        self.policy.chmod(0o644)
        return self

    def argv(self, command, *args):
        return [
            *as_user(self.uid),
            str(self.program),
            command,
            "--policy",
            str(self.policy),
            *map(str, args),
        ]

    def __call__(self, command, *args, input=b"", timeout=120, **popen):
        """Runs a command to its end. Output is bytes unless text=True."""
        if "stdin" not in popen:
            popen["input"] = input or ("" if popen.get("text") else b"")
        popen = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "cwd": self.folder, **popen}
        return subprocess.run(self.argv(command, *args), timeout=timeout, **popen)

    def start(self, command, *args, **popen):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen(self.argv(command, *args), **{"cwd": self.folder, **pipes, **popen})

    def result(self, *args, **popen):
        """The result of `sbx run --json ARGS`."""
        done = self("run", "--json", *args, **popen)
        result = json.loads(done.stdout)
        assert done.returncode == (125 if result["status"] in ("error", "denied") else 0)
        return result

    def run(self, code, *options, args=(), **popen):
        return self.result(*options, "-c", code, *args, **popen)

    def output(self, code, *options, **more):
        """The stdout of a program that must succeed, silently."""
        result = self.run(code, *options, **more)
        assert (result["status"], result["exit_code"], result["stderr"]) == (
            "exited",
            0,
            "",
        ), result
        return result["stdout"]

    @contextlib.contextmanager
    def serving(self, socket_path):
        """Runs `sbx serve`, for a policy that names this socket. Its stderr goes to broker.log."""
        with open(self.folder / "broker.log", "ab") as log:
            broker = self.start("serve", stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        try:
            assert eventually(lambda: broker.poll() is not None or accepts(socket_path))
            assert broker.poll() is None, (self.folder / "broker.log").read_text()
            yield broker
        finally:
            broker.terminate()
            try:
                broker.wait(30)
            finally:
                broker.kill()


@contextlib.contextmanager
def open_folder():
    """A temporary folder with a short path, which every user may enter and write in."""
    with tempfile.TemporaryDirectory(prefix="sbx-test-", dir="/tmp") as folder:
        os.chmod(folder, 0o1777)
        yield pathlib.Path(folder)


def copy_build(folder, build=BUILD):
    """Copies sbx and its plugins to where any user can run them. Gives the program's path."""
    shutil.copy(build / "sbx", folder)
    shutil.copytree(build / "lib", folder / "lib")
    for path in (folder / "sbx", folder / "lib", *(folder / "lib").iterdir()):
        path.chmod(0o755)
    return folder / "sbx"
