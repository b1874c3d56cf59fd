"""The subprocess backend, as whoever runs the tests. Root has cgroups."""
import contextlib
import pathlib

import harness


def own_cgroups():
    for line in pathlib.Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        yield pathlib.Path("/sys/fs/cgroup", controllers, path.lstrip("/"))


def leftovers():
    """The empty cgroups. One with processes may be someone else's, and tests find their own."""
    found = []
    for box in (box for cgroup in own_cgroups() for box in cgroup.glob("sbx-box-*")):
        with contextlib.suppress(OSError):
            if not (box / "cgroup.procs").read_text():
                found.append(box)
    return found


@contextlib.contextmanager
def start(folder):
    yield harness.Backend("sbx_subprocess.so", leftovers=leftovers)
