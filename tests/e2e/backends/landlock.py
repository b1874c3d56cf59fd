"""The landlock backend, as an ordinary user."""
import contextlib

import harness

# The box shows the host's own accounts, so its user must have one.
NOBODY = 65534


@contextlib.contextmanager
def start(folder):
    yield harness.Backend("sbx_landlock.so", {"scratch": folder}, lambda: list(folder.iterdir()),
                          uid=NOBODY if harness.IS_ROOT else None, lacks=frozenset({"loopback"}))
