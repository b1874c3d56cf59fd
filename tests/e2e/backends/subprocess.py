"""The subprocess backend, as whoever runs the tests. Root has cgroups."""
import contextlib
import pathlib

import harness


def own_cgroups():
    for line in pathlib.Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        yield pathlib.Path("/sys/fs/cgroup", controllers, path.lstrip("/"))


def leftovers():
    return [box for cgroup in own_cgroups() for box in cgroup.glob("sbx-box-*")]


@contextlib.contextmanager
def start(folder):
    yield harness.Backend("sbx_subprocess.so", leftovers=leftovers)
