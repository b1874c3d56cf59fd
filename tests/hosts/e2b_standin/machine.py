"""What stands for a VM: a folder of its own, and bubblewrap around each of its processes."""

import glob
import os
import queue
import shutil
import signal
import subprocess
import threading
from pathlib import Path, PurePosixPath

from .network import Network

USERS = {"root": (0, "/root"), "user": (1000, "/home/user")}
WRITABLE = ("/tmp", "/root", "/home/user")
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

# The host's programs serve as the template's. None of its data is shown.
SYSTEM = (
    "/usr", "/bin", "/sbin", "/lib*", "/etc/alternatives", "/etc/ld.so.*", "/etc/fonts",
    "/etc/java*", "/etc/matplotlibrc", "/etc/python3*", "/etc/ssl/certs", "/etc/ssl/openssl.cnf",
    "/var/cache/fontconfig",
)
ETC = {
    "passwd": "root:x:0:0::/root:/bin/bash\nuser:x:1000:1000::/home/user:/bin/bash\n"
              "nobody:x:65534:65534::/nonexistent:/usr/sbin/nologin\n",
    "group": "root:x:0:\nuser:x:1000:\nnogroup:x:65534:\n",
    "hosts": "127.0.0.1 localhost\n::1 localhost\n",
}


def system_mounts():
    for path in (path for pattern in SYSTEM for path in glob.glob(pattern)):
        if os.path.islink(path):
            yield from ("--symlink", os.readlink(path), path)
        else:
            yield from ("--ro-bind", path, path)


def becoming(user):
    """The end of bubblewrap's command. Without root, every user is the one who runs the tests."""
    if os.geteuid() != 0:
        return ["--"]
    uid = str(USERS[user][0])
    # For root, bubblewrap covers parts of /proc, and the kernel then refuses the jail its own.
    return ["--", "sh", "-c", 'mount -n -t proc proc /proc && exec "$@"', "sh",
            "setpriv", "--reuid", uid, "--regid", uid, "--clear-groups"]


class Process:
    """`events` gives ("stdout" or "stderr", bytes), and at last ("end", status as in Popen)."""

    def __init__(self, command, stdin):
        self.events = queue.Queue(64)
        self.listened_to = True
        self.writing = threading.Lock()
        self.reaped = threading.Event()
        started = queue.Queue()
        threading.Thread(target=self.run, args=(command, stdin, started), daemon=True).start()
        self.child = started.get(timeout=60)

    def run(self, command, stdin, started):
        """bubblewrap dies with the thread that started it, so this one lasts as long."""
        pipe = subprocess.PIPE
        with subprocess.Popen(command, bufsize=0, env={"PATH": PATH}, start_new_session=True,
                              stdin=pipe if stdin else subprocess.DEVNULL,
                              stdout=pipe, stderr=pipe) as child:
            started.put(child)
            errors = threading.Thread(target=self.copy, args=("stderr", child.stderr), daemon=True)
            errors.start()
            self.copy("stdout", child.stdout)
            errors.join()
            child.wait()
        self.reaped.set()
        self.emit("end", child.returncode)

    def copy(self, name, pipe):
        while data := pipe.read(32 * 1024):
            self.emit(name, data)

    def emit(self, *event):
        """As in envd, a slow listener stalls the process, and with none its output is lost."""
        while self.listened_to:
            try:
                return self.events.put(event, timeout=0.05)
            except queue.Full:
                pass

    def write(self, data):
        with self.writing:
            rest = memoryview(data)
            while rest:
                rest = rest[self.child.stdin.write(rest):]

    def signal(self, number):
        # The group, since a signal to bubblewrap alone would miss a box that is half made.
        try:
            if self.child.returncode is None:
                os.killpg(self.child.pid, number)
        except ProcessLookupError:
            pass


class Machine:
    def __init__(self, folder, internet, template):
        self.folder = Path(folder)
        self.network = Network() if internet and os.geteuid() == 0 else None
        self.personality = template.personality
        self.broken = template.broken
        self.processes = {}
        self.destroyed = False
        self.lock = threading.Lock()
        for path in WRITABLE:
            self.locate(path).mkdir(parents=True)
            self.locate(path).chmod(0o700 if path == "/root" else 0o1777)
        for name, text in ETC.items():
            (self.folder / name).write_text(text)
            (self.folder / name).chmod(0o644)

    def locate(self, path):
        """Where a path in the machine is on the host."""
        located = (self.folder / PurePosixPath(path).relative_to("/")).resolve()
        if not any(located.is_relative_to(self.folder.resolve() / top[1:]) for top in WRITABLE):
            raise PermissionError(f"only {', '.join(WRITABLE)} hold files here")
        return located

    def command(self, argv, user, environment, cwd):
        box = ["bwrap", "--die-with-parent", "--unshare-pid", "--unshare-ipc", "--unshare-uts",
               "--proc", "/proc", "--dev", "/dev", "--dir", "/etc", "--dir", "/etc/ssl",
               "--dir", "/home", "--dir", "/run", "--dir", "/var", "--dir", "/var/cache",
               "--dir", "/sys", *system_mounts(), "--chdir", cwd]
        if self.network:
            box = ["nsenter", f"--net={self.network.machine.path}", *box]
        else:
            box.append("--unshare-net")
        for name in self.broken:
            box += ["--ro-bind", "/dev/null", os.path.realpath(shutil.which(name, path=PATH))]
        for path in WRITABLE:
            box += ["--bind", str(self.locate(path)), path]
        for name in ETC:
            box += ["--ro-bind", str(self.folder / name), f"/etc/{name}"]
        variables = {"PATH": PATH, "HOME": USERS[user][1], "USER": user, "LOGNAME": user,
                     "E2B_SANDBOX": "true", **environment}
        return [*box, *becoming(user), *(["setarch", self.personality] if self.personality else []),
                "env", "-i", *(f"{name}={value}" for name, value in variables.items()),
                "/bin/sh", "-c", 'exec "$@"', "--", *argv]

    def start(self, argv, user, environment, cwd, stdin):
        with self.lock:
            if self.destroyed:
                raise ConnectionError("the machine is gone")
            process = Process(self.command(argv, user, environment, cwd), stdin)
            self.processes[process.child.pid] = process
        return process

    def write_file(self, path, contents):
        with self.lock:
            if self.destroyed:
                raise ConnectionError("the machine is gone")
            self.locate(path).parent.mkdir(parents=True, exist_ok=True)
            self.locate(path).write_bytes(contents)

    def destroy(self):
        with self.lock:
            self.destroyed = True
        for process in self.processes.values():
            process.listened_to = False
            process.signal(signal.SIGKILL)
        for process in self.processes.values():
            process.reaped.wait()
        if self.network:
            self.network.close()
        shutil.rmtree(self.folder)
