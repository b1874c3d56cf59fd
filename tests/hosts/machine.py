"""A throwaway copy of this host, in which a test may install packages, add users and write /etc.

Its root is an overlay on the host's, with every change kept in memory. It has its own processes,
network, /dev, /run and /tmp, and cannot see the source tree. Its init is the real systemd, with
none of the host's units, in a cgroup beneath the one that the tests run in. It cannot change the
kernel's settings.
"""
import contextlib
import fcntl
import functools
import os
import pathlib
import re
import signal
import subprocess
import tempfile

import harness

NAMESPACES = ["--mount", "--pid", "--net", "--ipc", "--uts", "--cgroup"]
HARMLESS = ["setpriv", "--bounding-set",
            "-sys_module,-sys_time,-sys_boot,-sys_rawio,-mac_admin,-audit_control,-audit_write"]
ENVIRONMENT = {"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
               "LANG": "C.UTF-8", "HOME": "/root"}

BOOT = r"""
mount -t tmpfs tmpfs "$1"
cd "$1"
mkdir upper work root
mount -t overlay -o lowerdir=/,upperdir=upper,workdir=work overlay root
cd root

for folder in dev run tmp root home usr/local etc/systemd/system lib/systemd/system \
        lib/systemd/system-generators ".$2"; do
    mkdir -p $folder
    mount -t tmpfs -o mode=755 tmpfs $folder
done
chmod 1777 tmp
for device in null zero full random urandom tty; do
    touch dev/$device
    mount --bind /dev/$device dev/$device
done
mkdir dev/pts dev/shm
mount -t devpts -o newinstance,ptmxmode=666 devpts dev/pts
ln -s pts/ptmx dev/ptmx
ln -s /proc/self/fd dev/fd
mount -t sysfs -o ro sysfs sys
mount -t cgroup2 cgroup2 sys/fs/cgroup
mount -t proc proc proc
mount --bind -o ro proc/sys proc/sys
test ! -w proc/sys/kernel/core_pattern

# A box may mount a /proc only if one with nothing over it can be seen somewhere.
mkdir -p run/whole/proc
chmod 700 run/whole
mount -t proc proc run/whole/proc

for target in default basic sysinit sockets multi-user shutdown; do
    printf '[Unit]\nDefaultDependencies=no\n' >lib/systemd/system/$target.target
done
mkdir old
pivot_root . old
umount --lazy /old

# Container images keep dpkg from installing manuals and starting services.
rm -rf /etc/sbx /etc/dpkg/dpkg.cfg.d /usr/sbin/policy-rc.d /var/lib/man-db/auto-update
container=test exec /lib/systemd/systemd --system --log-target=null
"""


class Machine:
    def __init__(self, init):
        self.init = init

    def attempt(self, script, user="root", input=b"", timeout=600):
        """Runs a bash script, which stops at its first failure. Output is bytes."""
        become = [] if user == "root" else [
            "setpriv", "--reuid", user, "--regid", user, "--init-groups",
            "env", f"HOME=/home/{user}"]
        return subprocess.run(
            ["nsenter", "--target", str(self.init), *NAMESPACES, *HARMLESS, *become,
             "bash", "-e", "-o", "pipefail", "-c", f"cd; umask 022\n{script}"],
            env=ENVIRONMENT, input=input, capture_output=True, timeout=timeout)

    def __call__(self, script, **how):
        """The output of a script that must succeed."""
        done = self.attempt(script, **how)
        assert done.returncode == 0, (done.stdout[-4000:] + done.stderr[-4000:]).decode()
        return done.stdout.decode()

    def refusal(self, script, **how):
        """What sbx says when it refuses, having run nothing."""
        done = self.attempt(script, **how)
        assert (done.returncode, done.stdout) == (125, b""), done
        return done.stderr.decode()

    def write(self, path, contents):
        self(f"mkdir -p $(dirname {path}); cat >{path}",
             input=contents.encode() if isinstance(contents, str) else contents)

    def read(self, path):
        done = self.attempt(f"cat {path}")
        assert done.returncode == 0, done.stderr
        return done.stdout

    def has(self, path):
        return self.attempt(f"test -e {path} || test -L {path}").returncode == 0

    def add_user(self, name, *groups):
        for group in groups:
            self(f"groupadd --force {group}")
        self(f"useradd --no-log-init --create-home --user-group -G '{','.join(groups)}' {name}")
        return int(self(f"id -u {name}"))

    def clone_source(self, path):
        """A git clone of the source tree as it is now, with any changes not yet committed."""
        with tempfile.TemporaryDirectory() as folder:
            git = ["git", f"--git-dir={folder}", f"--work-tree={harness.SOURCE}",
                   "-c", "user.name=test", "-c", "user.email=test@localhost"]
            for command in (["init", "-q"], ["add", "--all"], ["commit", "-qm", "Snapshot"]):
                subprocess.run([*git, *command], env=ENVIRONMENT, cwd=harness.SOURCE, check=True)
            self("mkdir /tmp/origin; tar -xC /tmp/origin --no-same-owner",
                 input=subprocess.check_output(["tar", "-cC", folder, "."]))
        self(f"git clone file:///tmp/origin {path}; rm -r /tmp/origin")

    def install_package(self):
        self.write("/tmp/sbx.deb", package())
        self("dpkg --install /tmp/sbx.deb")


def own_cgroup():
    """This process's folder in the cgroup v2 tree, which a v1 host mounts too."""
    mounts = map(str.split, pathlib.Path("/proc/self/mounts").read_text().splitlines())
    tree = next(fields[1] for fields in mounts if fields[2] == "cgroup2")
    return tree + pathlib.Path("/proc/self/cgroup").read_text().rpartition("0::")[2].strip()


def remove_cgroup(path):
    with contextlib.suppress(OSError):
        for folder, _, _ in os.walk(path, topdown=False):
            os.rmdir(folder)
    return not os.path.exists(path)


@contextlib.contextmanager
def start():
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="sbx-machine-"))
        said = stack.enter_context(tempfile.TemporaryFile())
        cgroup = tempfile.mkdtemp(prefix="sbx-machine-", dir=own_cgroup())
        os.chmod(cgroup, 0o755)
        stack.callback(harness.eventually, lambda: remove_cgroup(cgroup))
        holder = stack.enter_context(subprocess.Popen(
            ["sh", "-ec", 'echo $$ >"$0"/cgroup.procs; exec "$@"', cgroup, *HARMLESS,
             "--pdeathsig", "KILL", "unshare", *NAMESPACES, "--kill-child",
             "sh", "-ec", BOOT, "boot", folder, harness.SOURCE],
            env=ENVIRONMENT, stdin=subprocess.DEVNULL, stdout=said, stderr=said))
        stack.callback(holder.send_signal, signal.SIGKILL)

        # Until systemd's socket shows, init's root may still be the host's.
        def booted():
            init = harness.descendants(holder.pid)[:1]
            return init and os.path.exists(f"/proc/{init[0]}/root/run/whole") and os.path.exists(
                f"/proc/{init[0]}/root/run/systemd/private") and init

        init = harness.eventually(lambda: holder.poll() is not None or booted())
        assert init and holder.poll() is None, os.pread(said.fileno(), 4000, 0).decode()
        yield Machine(init[0])


def build_package():
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run([harness.SOURCE / "conf/make-deb", folder], env=ENVIRONMENT,
                              stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        assert done.returncode == 0, done.stdout[-6000:]
        (built,) = pathlib.Path(folder).iterdir()
        return built.read_bytes()


@functools.cache
def package():
    """The Debian package, built once for all of xdist's workers, unless SBX_PACKAGE names one."""
    if "SBX_PACKAGE" in os.environ:
        return pathlib.Path(os.environ["SBX_PACKAGE"]).read_bytes()
    this_run = os.environ.get("PYTEST_XDIST_TESTRUNUID")
    if not this_run:
        return build_package()

    shared = harness.BUILD / "tested.deb"
    with open(harness.BUILD / "tested.deb.lock", "a+") as built_for:
        fcntl.flock(built_for, fcntl.LOCK_EX)
        built_for.seek(0)
        if built_for.read() != this_run:
            shared.write_bytes(build_package())
            built_for.truncate(0)
            built_for.write(this_run)
        return shared.read_bytes()


def commands_in(page):
    """The shell blocks of a page of the manual."""
    return re.findall(r"^```sh\n(.*?)^```", (harness.SOURCE / page).read_text(), re.M | re.S)
