"""The subprocess backend, as an ordinary user with no cgroup."""
import contextlib

import harness


@contextlib.contextmanager
def start(folder):
    yield harness.Backend(
        "sbx_subprocess.so", uid=harness.ORDINARY_UID if harness.IS_ROOT else None
    )
