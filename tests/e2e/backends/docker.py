"""The docker backend, on a private Docker engine."""
from hosts import engines


def start(folder):
    return engines.Docker(folder).as_backend()
