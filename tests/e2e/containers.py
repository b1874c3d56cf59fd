"""Fixtures for the tests of the docker and podman backends."""
import contextlib
import os

import pytest

import harness
from hosts import engine_proxy

ENGINES = [name for name in ("docker", "podman")
           if name in os.environ.get("SBX_BACKENDS", name).split(",")]


class ContainerTests:
    """A base for test classes, whose tests then run on each engine."""

    @pytest.fixture(params=ENGINES)
    def box(self, request, sbx_on):
        box = sbx_on(request.param)
        yield box
        assert harness.eventually(lambda: not box.backend.leftovers()), box.backend.leftovers()

    @pytest.fixture
    def engine(self, box):
        return box.backend.engine

    @pytest.fixture
    def through_proxy(self, box, engine):
        """Sends the box's requests through meddle(request), which engine_proxy describes."""
        with contextlib.ExitStack() as stack:
            def start(meddle, options=None, **tier):
                path = box.folder / "proxy.sock"
                stack.enter_context(engine_proxy.proxy(path, engine.socket, meddle))
                box.configure(options={"socket": path, **(options or {})}, **tier)

            yield start
            harness.eventually(lambda: not keepers(box))


def keepers(box):
    """sbx, and the processes that it leaves to clean up."""
    return harness.processes_with(str(box.policy))


def failure(box, *options):
    """The message of a run that must be refused before its program starts."""
    result = box.run("print('ran')", *options)
    assert (result["status"], result["stdout"]) == ("error", ""), result
    return result["message"]


@contextlib.contextmanager
def waiting_run(box):
    """An sbx whose program has started, and waits for a line on stdin."""
    with box.start("run", "-c", "print('up'); input()") as process:
        try:
            assert process.stdout.readline() == b"up\n", process.stderr.read()
            yield process
        finally:
            process.kill()
