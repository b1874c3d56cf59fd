"""Private Docker and Podman engines for tests. They need root.

Each has its own mount, network and PID namespaces. So it cannot meet an engine that was already
there or reach a registry, its bridge is not the host's, and whatever it started ends with it.
"""

import concurrent.futures
import contextlib
import ctypes
import glob
import http.client
import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest

import harness
from hosts import images

IMAGE = "localhost/sbx-test:full"
ADDRESS = "192.0.2.1"  # of the engine's host, as a container with an open network sees it
REGISTRY_PORT = 5000  # on that host's loopback, where plain HTTP is allowed
ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}
CLONE_NEWNET = 0x40000000

# PID 1 of the namespaces. It hides the host's engine settings and state behind empty folders, then
# reaps orphans until its stdin closes, which happens even if the tests are killed.
HOLDER = f"""
set -e
for folder in /run /dev/shm /opt /var/lib /etc/docker /etc/cni /etc/containers; do
    if [ -d $folder ]; then mount -t tmpfs -o mode=755 private $folder; fi
done
ip link set lo up
ip address add {ADDRESS}/32 dev lo
echo ready
cat
exit
"""


def only_child(pid):
    return int(harness.eventually(Path(f"/proc/{pid}/task/{pid}/children").read_text))


def own_cgroup():
    lines = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    paths = {controllers: path for _, controllers, path in lines}
    return paths.get("memory") or paths[""]


class Engine:
    """A running engine, as a context manager. `options` points sbx's plugin at it."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.socket = str(self.folder / "api.sock")
        self.cgroup = os.path.join(own_cgroup(), f"sbx-test-{secrets.token_hex(4)}")
        self.options = {"socket": self.socket, "image": IMAGE, "cgroup_parent": self.cgroup,
                        "pull": False}

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            self.folder.mkdir(parents=True, exist_ok=True)
            stack.callback(shutil.rmtree, self.folder / "data", ignore_errors=True)
            stack.callback(self.remove_cgroups)
            holder = stack.enter_context(subprocess.Popen(
                ["unshare", "--mount", "--net", "--pid", "--fork", "--mount-proc", "bash", "-c",
                 HOLDER], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=ENVIRONMENT))
            assert holder.stdout.readline() == b"ready\n", "cannot make the engine's namespaces"
            self.init = only_child(holder.pid)
            self.start()
            stack.callback(self.stop)
            self.exit_stack = stack.pop_all()
        return self

    def __exit__(self, *exception):
        self.exit_stack.close()

    @contextlib.contextmanager
    def as_backend(self):
        """Runs the engine with the full image, for the harness. Its `engine` leads back here."""
        if not harness.IS_ROOT:
            pytest.skip("a container engine needs root")
        with self:
            self.add_image()
            backend = harness.Backend(f"sbx_{self.name}.so", self.options, self.leftovers,
                                      lacks=frozenset({"open_network"}))  # to the tests' host
            backend.engine = self
            yield backend

    def inside(self, *command):
        """A command line that runs `command` in the engine's namespaces."""
        return ["nsenter", f"--target={self.init}", "--mount", "--net", "--pid", *map(str, command)]

    def start(self):
        with open(self.folder / "log", "ab") as log:
            self.daemon = subprocess.Popen(self.inside(*self.daemon_command()), env=ENVIRONMENT,
                                           stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        assert harness.eventually(self.answers, 60), "the engine did not start"

    def answers(self):
        assert self.daemon.poll() is None, (self.folder / "log").read_text()
        with contextlib.suppress(OSError):
            return self.request("GET", "/_ping")

    def send_signal(self, number):
        os.kill(only_child(self.daemon.pid), number)
        if number == signal.SIGCONT:  # nsenter stops whenever its child does
            self.daemon.send_signal(number)

    def stop(self, number=signal.SIGKILL):
        if self.daemon.poll() is None:
            self.send_signal(number)
            self.daemon.wait()

    def remove_cgroups(self):
        for top in glob.glob(f"/sys/fs/cgroup{self.cgroup}") + glob.glob(
                f"/sys/fs/cgroup/*{self.cgroup}"):
            for folder, _, _ in os.walk(top, topdown=False):
                os.rmdir(folder)

    def request(self, method, path, body=None):
        with contextlib.closing(http.client.HTTPConnection("engine")) as connection:
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.settimeout(120)
            connection.sock.connect(self.socket)
            connection.request(method, path, body and json.dumps(body),
                               {"Content-Type": "application/json"})
            reply = connection.getresponse()
            content = reply.read()
        assert reply.status < 300, f"{method} {path}: {reply.status} {content}"
        return content

    def get(self, path):
        return json.loads(self.request("GET", path))

    def run(self, *arguments):
        """Runs the engine's own command line."""
        return subprocess.run([*self.client(), *map(str, arguments)], env=ENVIRONMENT, check=True,
                              stdout=subprocess.PIPE, text=True).stdout

    def add_image(self, name=IMAGE, tar=None, changes=()):
        flags = [f"--change={change}" for change in changes]
        self.run("import", *flags, tar or images.full(), name)
        return name

    def containers(self):
        return [entry["Names"][0].lstrip("/") for entry in self.get("/containers/json?all=1")]

    def volumes(self):
        return [entry["Name"] for entry in self.get("/volumes")["Volumes"] or []]

    def leftovers(self):
        """Everything that runs have left, but for the cached guest."""
        return self.containers() + [name for name in self.volumes()
                                    if not name.startswith("sbx-guest-")]

    def listen(self, port=0):
        """A TCP listener on every address of the engine's private network namespace."""
        def make():
            with open(f"/proc/{self.init}/ns/net") as namespace:
                if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), CLONE_NEWNET):
                    raise OSError(ctypes.get_errno(), "setns")
            return socket.create_server(("0.0.0.0", port))

        with concurrent.futures.ThreadPoolExecutor(1) as thread:
            return thread.submit(make).result()


class Docker(Engine):
    name = "docker"

    # On new kernels, Debian's gVisor takes every network namespace for the host's, and refuses it.
    RUNTIMES = {"gvisor": {"path": "runsc", "runtimeArgs": ["--network=none"]}}

    def daemon_command(self):
        (self.folder / "daemon.json").write_text(json.dumps({
            "hosts": [f"unix://{self.socket}"], "data-root": str(self.folder / "data"),
            "cgroup-parent": self.cgroup, "exec-opts": ["native.cgroupdriver=cgroupfs"],
            "iptables": False, "ip-forward": False, "ip-masq": False, "runtimes": self.RUNTIMES}))
        return ["dockerd", "--config-file", self.folder / "daemon.json"]

    def client(self):
        return ["/usr/bin/docker", "--config", str(self.folder), "--host", f"unix://{self.socket}"]


class Podman(Engine):
    name = "podman"

    CONFIGURATION = {
        # crun refuses a mixed cgroup layout, and Podman's own ulimits can be above the hard ones.
        "containers.conf": """
            [containers]
            default_ulimits = ["nofile=1024:1024", "nproc=4096:4096"]
            [engine]
            runtime = "runc"
            cgroup_manager = "cgroupfs"
            events_logger = "file"
        """,
        "registries.conf": f"""
            [[registry]]
            location = "127.0.0.1:{REGISTRY_PORT}"
            insecure = true
        """,
        "mounts.conf": "",
        "policy.json": '{"default": [{"type": "insecureAcceptAnything"}]}',
    }

    def __init__(self, folder, program=os.environ.get("SBX_TEST_PODMAN", "/usr/bin/podman")):
        super().__init__(folder)
        self.program = program
        self.files = self.CONFIGURATION

    @contextlib.contextmanager
    def configured(self, mounts="", containers=""):
        """Restarts the service with a mounts.conf, and more settings under [containers]."""
        def restart(files):
            assert harness.eventually(lambda: not self.leftovers()), self.leftovers()
            self.stop()
            self.files = files
            self.start()

        usual = self.CONFIGURATION
        more = usual["containers.conf"].replace("[containers]", f"[containers]\n{containers}")
        try:
            restart({**usual, "mounts.conf": mounts, "containers.conf": more})
            yield
        finally:
            restart(usual)

    def daemon_command(self):
        for name, text in self.files.items():
            Path(f"/proc/{self.init}/root/etc/containers/{name}").write_text(text)
        return [*self.podman(), "system", "service", "--time=0", f"unix://{self.socket}"]

    def podman(self):
        # Some builds look for their configuration in another place.
        return ["env", "CONTAINERS_CONF=/etc/containers/containers.conf", self.program,
                "--root", self.folder / "data", "--storage-driver", "overlay"]

    def client(self):
        return self.inside(*self.podman())
