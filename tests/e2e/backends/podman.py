"""The podman backend, on a private Podman engine."""
from hosts import engines


def start(folder):
    return engines.Podman(folder).as_backend()
