"""Runs in the VM, as root under systemd, for test_systemd.py. Prints what it saw, a case a line."""
import contextlib
import json
import os
import pathlib
import signal
import subprocess
import time

ROOT = pathlib.Path("/sys/fs/cgroup")
MANAGER = ROOT / "user.slice/user-1500.slice/user@1500.service"
RUNTIME = pathlib.Path("/run/user/1500")
USER = "setpriv --reuid 1500 --regid 1500 --clear-groups"
AS_CLIENT = f"{USER} env XDG_RUNTIME_DIR={RUNTIME}"
USER_SCOPE = f"{AS_CLIENT} systemd-run -q --user --scope"
BATCH = "/given/sbx batch --policy /given/policy.conf"
SERVED = "--policy /given/served.conf"


def shell(command):
    return subprocess.run(command.split(), stdout=subprocess.PIPE, text=True).stdout.strip()


def eventually(check, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := check()) and time.monotonic() < deadline:
        time.sleep(0.1)
    return value


def cgroup_of(pid):
    return pathlib.Path(f"/proc/{pid}/cgroup").read_text().strip().removeprefix("0::")


def descendants(pid):
    with contextlib.suppress(OSError):
        for child in pathlib.Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            yield int(child)
            yield from descendants(child)


def named(name, ancestor):
    for pid in descendants(ancestor):
        with contextlib.suppress(OSError):
            if pathlib.Path(f"/proc/{pid}/comm").read_text() == name + "\n":
                return pid


def session(number):
    """The start of a command line that runs the rest in a login session, as logind makes them."""
    return f"systemd-run -q --scope --slice user-1500 --unit session-{number} {USER}"


def start(command):
    return subprocess.Popen(command.split(), stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                            stderr=subprocess.PIPE, text=True)


def send(batch, code):
    print(json.dumps({"language": "shell", "code": code}), file=batch.stdin, flush=True)


def status(batch):
    return json.loads(batch.stdout.readline() or "{}").get("status")


def places(batch, ancestor=None):
    """The cgroups of a program in a box, and of the command that runs it."""
    send(batch, "sleep 99; exit 0")
    program = eventually(lambda: named("sleep", ancestor or batch.pid))
    seen = {"box": cgroup_of(program), "owner": cgroup_of(batch.pid)}
    os.kill(program, signal.SIGKILL)
    return {**seen, "status": status(batch)}


def finish(batch):
    return {"stderr": batch.communicate(timeout=30)[1], "exit": batch.returncode}


def in_batch(command):
    batch = start(f"{command} {BATCH}")
    return {**places(batch), **finish(batch)}


def in_service(command, unit):
    batch = start(f"{command} -q --pipe --unit {unit} {BATCH}")
    return {**places(batch, 1), **finish(batch)}


def unmark(folder):
    """As a systemd older than 251 looks to an ordinary user."""
    for name in os.listxattr(folder):
        if name.startswith("user."):
            os.removexattr(folder, name)


def leftovers():
    def found():
        files = [*ROOT.rglob("sbx-*"), *RUNTIME.glob("systemd/transient/sbx-*")]
        return [str(path) for path in files] + ["a process"] * bool(named("sbx", 1))

    def settled():
        with contextlib.suppress(OSError):
            return not found()

    return [] if eventually(settled, 10) else found()


def login():
    batch = start(f"{session(1)} env XDG_RUNTIME_DIR=/no DBUS_SESSION_BUS_ADDRESS=no {BATCH}")
    seen = places(batch)
    send(batch, "tail /dev/zero" if "sbx-box-" in seen["box"] else "")
    seen["flood"] = status(batch)
    seen["later"] = places(batch)
    send(batch, "sleep 99")
    eventually(lambda: named("sleep", batch.pid))
    batch.kill()
    return {**seen, **finish(batch), "left": leftovers()}


def serve():
    broker = start(f"{session(2)} /given/sbx serve {SERVED}")
    broker.stderr.readline()
    batch = start(f"{USER} /given/sbx batch {SERVED}")
    seen = places(batch, broker.pid)
    finish(batch)
    seen["session"] = shell("systemctl is-active session-2.scope")
    shell("systemctl stop session-2.scope")
    return {**seen, **finish(broker), "left": leftovers()}


def silent_manager():
    manager = int((MANAGER / "init.scope/cgroup.procs").read_text().split()[0])
    os.kill(manager, signal.SIGSTOP)
    try:
        return in_batch(session(3))
    finally:
        os.kill(manager, signal.SIGCONT)


def one_run(command, prepare=lambda folder: None):
    """`sbx run`, alone in a unit that is prepared before it starts."""
    run = start(f"{command} /bin/sh /given/run")
    pid = int(run.stdout.readline())
    prepare(ROOT / cgroup_of(pid)[1:])
    print(file=run.stdin, flush=True)
    program = eventually(lambda: named("sleep", pid))
    seen = {"box": cgroup_of(program)}
    os.kill(program, signal.SIGKILL)
    return {**seen, **finish(run)}


def served_by_unit_file(unit):
    shell(f"{AS_CLIENT} systemctl --user start {unit}")
    eventually(lambda: shell(f"{USER} /given/sbx run {SERVED} --exec /bin/echo up"))
    batch = start(f"{USER} /given/sbx batch {SERVED}")
    seen = {**places(batch, 1), **finish(batch)}
    shell(f"{AS_CLIENT} systemctl --user stop {unit}")
    return seen


def root_service():
    batch = start(f"systemd-run -q --pipe --unit plain {BATCH}")
    seen = places(batch, 1)
    folder = ROOT / "system.slice/plain.service"
    seen["controllers"] = (folder / "cgroup.subtree_control").read_text().strip()
    seen["children"] = [path.name for path in folder.iterdir() if path.is_dir()]
    return {**seen, **finish(batch)}


def explicit_parent():
    (ROOT / "boxes").mkdir()
    batch = start(f"{BATCH} -t placed")
    return {**places(batch), **finish(batch)}


CASES = {
    "login": login,
    "serve": serve,
    "user service": lambda: in_service(f"{AS_CLIENT} systemd-run --user", "agent"),
    "delegated": lambda: in_batch(f"{USER_SCOPE} --unit given -p Delegate=yes"),
    "limited": lambda: in_batch(f"{USER_SCOPE} --unit limited -p MemoryMax=1G"),
    "system service": lambda: in_service("systemd-run --uid 1500 --slice user-1500", "daemon"),
    "root service": root_service,
    "root delegated": lambda: one_run("systemd-run -q --scope --unit top -p Delegate=yes"),
    "explicit parent": explicit_parent,
    "plain scope": lambda: one_run(f"{USER_SCOPE} --unit plain"),
    "delegated scope": lambda: one_run(f"{USER_SCOPE} --unit lone -p Delegate=yes"),
    "old systemd": lambda: one_run(
        "systemd-run -q --pipe --unit old --uid 1500 -p Delegate=yes", unmark),
    "plain unit file": lambda: served_by_unit_file("delegate-no"),
    "delegated unit file": lambda: served_by_unit_file("delegate-yes"),
    "silent manager": silent_manager,
}

os.makedirs("/etc/systemd/user")
for value in ("no", "yes"):
    pathlib.Path(f"/etc/systemd/user/delegate-{value}.service").write_text(
        f"[Service]\nExecStart=/given/sbx serve {SERVED}\nDelegate={value}\n")
shell("systemctl start user@1500")

# The first call starts the user's bus, which an emulated machine may not do within sbx's patience.
shell(f"{AS_CLIENT} busctl --user tree --list org.freedesktop.DBus")
for case, function in CASES.items():
    began = time.monotonic()
    print(json.dumps({"case": case, **function(), "took": time.monotonic() - began}), flush=True)
print(json.dumps({"case": "end", "left": leftovers()}))
