"""A machine's network, and the outside that it can reach. They need root.

Each is a network namespace with no link to the host's, so a machine may change its own firewall.
"""

import concurrent.futures
import ctypes
import os
import subprocess

MACHINE_ADDRESS = "192.0.2.2"
OUTSIDE_ADDRESS = "192.0.2.1"
CLONE_NEWNET = 0x40000000
LIBC = ctypes.CDLL(None, use_errno=True)


def in_new_thread(action):
    with concurrent.futures.ThreadPoolExecutor(1) as thread:
        return thread.submit(action).result()


class Namespace:
    def __init__(self):
        def make():
            if LIBC.unshare(CLONE_NEWNET):
                raise OSError(ctypes.get_errno(), "unshare")
            return os.open("/proc/thread-self/ns/net", os.O_RDONLY)

        self.fd = in_new_thread(make)
        self.path = f"/proc/{os.getpid()}/fd/{self.fd}"

    def call(self, function, *arguments, **options):
        """The sockets and processes that the function makes are in this namespace."""
        def enter():
            if LIBC.setns(self.fd, CLONE_NEWNET):
                raise OSError(ctypes.get_errno(), "setns")
            return function(*arguments, **options)

        return in_new_thread(enter)

    def ip(self, *commands):
        self.call(subprocess.run, ["ip", "-batch", "-"], input="\n".join(commands), text=True,
                  check=True)


class Network:
    """As at E2B, the outside has a route to the machine's one address and to nothing behind it."""

    def __init__(self):
        self.machine, self.outside = Namespace(), Namespace()
        self.machine.ip(f"link add eth0 type veth peer name tap0 netns {self.outside.path}",
                        f"address add {MACHINE_ADDRESS}/30 dev eth0", "link set eth0 up",
                        "link set lo up", f"route add default via {OUTSIDE_ADDRESS}")
        self.outside.ip(f"address add {OUTSIDE_ADDRESS}/30 dev tap0", "link set tap0 up")

    def close(self):
        os.close(self.machine.fd)
        os.close(self.outside.fd)
